//! The events that modify a record.

use std::collections::BTreeMap;

use super::generation::{DependencyRef, DeploymentRef};
use super::revision::Revision;
use super::sync::SyncedManifest;
use crate::model::{
    DefinitionArn, DeploymentId, Digests, IdempotencyToken, Labels, RevisionId, RolloutFailure,
    RolloutOutcome, RolloutPolicy, RolloutTrigger, Scheduler, Time,
};

/// One modification of a `ServiceRecord`. Applying an event a second time changes nothing.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(test, derive(strum::EnumDiscriminants), strum_discriminants(derive(strum::EnumIter)))]
pub enum RolloutEvent {
    // From commands.
    /// Starts the next generation, and supersedes an unfinished one.
    Requested(Box<RolloutRequest>),
    /// Starts a generation with zero replicas and no stable state, unless a deletion is in progress
    /// or has succeeded.
    DeleteRequested(RequestMetadata),
    /// Resizes the unfinished rollout. Requires `ServiceRecord::can_scale_in_place`.
    Scaled {
        replicas: u32,
    },
    Paused,
    Resumed,
    /// Resumes the rollout, and skips past the canary pause at `step_index` if there is one.
    Promoted {
        step_index: Option<usize>,
    },
    /// Rolls back a new release at the request of a user.
    Aborted {
        requested_by: String,
    },
    /// Replaces `pending_dependencies`, unless the dependencies have already been met.
    DependenciesChanged(Vec<DependencyRef>),
    LabelsChanged(Labels),
    /// A controller has applied this manifest from its manifest path.
    ManifestSynced(SyncedManifest),
    /// Maps `LogOptions::compute_id` to a task definition that now stores those options. Hashes the
    /// options of each revision that has such a definition, and drops unreferenced definitions.
    LogOptionsStored(BTreeMap<String, DefinitionArn>),

    // From the reconciler.
    /// Clears `pending_dependencies`, so that a later failure of a dependency has no effect.
    DependenciesMet,
    PreDeploySucceeded {
        revision: RevisionId,
        name: String,
    },
    /// Starts the timer of a timed canary pause or of the bake.
    TimerStarted,
    StepCompleted {
        step_index: usize,
    },
    /// All tasks of the desired state are ready.
    BecameAvailable,
    /// Removes these alarms from `ignored_alarms`, so that they fail the rollout if they fire again.
    AlarmsRecovered(Vec<String>),
    DigestsResolved {
        revision: RevisionId,
        digests: Digests,
    },
    /// `definition` is a newly registered copy of the definition of `revision` that uses `digests`.
    DefinitionPinned {
        revision: RevisionId,
        digests: Digests,
        definition: DefinitionArn,
    },
    /// `replacement` is an ACTIVE copy of the deregistered task definition `inactive_arn`.
    DefinitionReplaced {
        inactive_arn: DefinitionArn,
        replacement: DefinitionArn,
    },
    DeploymentLinked(DeploymentRef),
    /// Adds revisions that were rebuilt from running tasks, each with its running task count.
    /// `stable_running_count` is the running task count of the recorded stable revision.
    RevisionsRecovered {
        revisions: Vec<(Revision, u32)>,
        stable_running_count: u32,
    },
    /// Makes the requested state the stable one, because its tasks predate the request.
    MarkedStable,
    /// Abandons the requested state and restores the stable one.
    RollbackStarted(RolloutFailure),
    /// `notes` describes the checks that a successful rollout could not perform.
    Finished {
        outcome: RolloutOutcome,
        notes: Vec<String>,
    },
}

impl RolloutEvent {
    /// A `Finished` event without notes.
    pub fn from_outcome(outcome: RolloutOutcome) -> RolloutEvent {
        RolloutEvent::Finished { outcome, notes: Vec::new() }
    }

    /// Whether this planned event invalidates the other actions of the same plan.
    pub fn is_desired_state_change(&self) -> bool {
        matches!(
            self,
            RolloutEvent::RollbackStarted(_)
                | RolloutEvent::Finished { .. }
                | RolloutEvent::MarkedStable
        )
    }
}

/// Identifies one request and its requester.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestMetadata {
    pub token: IdempotencyToken,
    /// The ARN of the requester's IAM identity.
    pub requested_by: String,
    pub requested_at: Time,
    pub topic_arns: Vec<String>,
}

/// The parameters of a generation that `apply`, `undo`, `restart` or `scale` starts.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutRequest {
    pub metadata: RequestMetadata,
    pub trigger: RolloutTrigger,
    /// Replaces the record's scheduler only when `apply` recreates a deleted service.
    pub scheduler: Scheduler,
    pub revision: Revision,
    pub replicas: Option<u32>,
    pub policy: RolloutPolicy,
    pub dependencies: Vec<DependencyRef>,
    pub ignored_alarms: Vec<String>,
    /// Present exactly when `scheduler` uses an ECS service.
    pub baseline: Option<Baseline>,
    /// The digests that the running tasks of a revision pulled. They are stored for a rollback, if
    /// that revision has none.
    pub deployed_digests: Option<(RevisionId, Digests)>,
}

/// The state of the ECS service before a request. It replaces the recorded stable state, because
/// other tools also deploy to the service. The default value describes a missing ECS service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Baseline {
    /// Whether ECS has completed the record's `Progressing` rollout while no process reconciled it.
    pub has_completed_rollout: bool,
    /// The revision that a rollback restores.
    pub stable_revision: Option<Revision>,
    /// The replica count that a rollback restores. `None` leaves `desiredCount` unchanged.
    pub stable_replicas: Option<u32>,
    pub desired_count: Option<u32>,
    pub primary_deployment: Option<DeploymentId>,
    /// The creation time of the service's oldest deployment.
    pub deployed_at: Option<Time>,
}
