//! One generation of a service: its desired state, and the state of the rollout towards it.

use crate::model::{
    DeploymentId, Document, IdempotencyToken, RevisionId, RolloutFailure, RolloutOutcome,
    RolloutPolicy, RolloutTrigger, ServiceKey, Time,
};

#[derive(Clone, Debug, PartialEq)]
pub struct DesiredState {
    pub revision: RevisionId,
    /// `None` only under `native`, where it leaves the ECS service's `desiredCount` unchanged.
    pub replicas: Option<u32>,
    pub policy: RolloutPolicy,
    /// Stored fields that a later version wrote. They are written back unchanged.
    pub unknown_fields: Document,
}

impl DesiredState {
    pub fn new(revision: RevisionId, replicas: Option<u32>, policy: RolloutPolicy) -> DesiredState {
        DesiredState { revision, replicas, policy, unknown_fields: Document::default() }
    }
}

/// The current generation. Each request to change the service starts a new one.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    pub generation: u64,
    /// Lets the requesting command recognize its own write after a lost response.
    pub request_token: IdempotencyToken,
    pub trigger: RolloutTrigger,
    /// The ARN of the requester's IAM identity.
    pub requested_by: String,
    pub started_at: Time,
    pub desired_state: DesiredState,
    pub state: RolloutState,
    pub is_paused: bool,
    /// The rollouts of other services that must become available before this one starts.
    pub pending_dependencies: Vec<DependencyRef>,
    /// Whether all tasks of `desired_state` have been ready at the same time.
    pub has_been_available: bool,
    /// Set on failure: whether any service task of the requested revision had been launched.
    pub has_launched_tasks: bool,
    /// The index of the current canary step, which equals the number of completed steps.
    pub canary_step_index: usize,
    /// The start time of the current timed canary pause or bake.
    pub timer_started_at: Option<Time>,
    /// The alarms that were firing before the rollout started and have not recovered since.
    pub ignored_alarms: Vec<String>,
    /// Under `native`: the ECS deployment of this rollout or of its rollback.
    pub deployment: Option<DeploymentRef>,
    /// The SNS topics that receive notifications about this rollout.
    pub topic_arns: Vec<String>,
    /// The replica count before this generation, which `undo` restores.
    pub previous_replicas: Option<u32>,
    /// Describes the checks that a successful rollout could not perform.
    pub notes: Vec<String>,
    /// Stored fields that a later version wrote. They are written back unchanged.
    pub unknown_fields: Document,
}

impl Rollout {
    /// `None` until the rollout is `Finished`.
    pub fn get_outcome(&self) -> Option<&RolloutOutcome> {
        match &self.state {
            RolloutState::Finished { outcome, .. } => Some(outcome),
            RolloutState::Progressing | RolloutState::RollingBack(_) => None,
        }
    }

    /// Whether ECS has created a deployment for this rollout or its rollback.
    pub fn has_linked_deployment(&self) -> bool {
        matches!(self.deployment, Some(DeploymentRef::Linked(_)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutState {
    Progressing,
    RollingBack(RolloutFailure),
    Finished { outcome: RolloutOutcome, timestamp: Time },
}

/// One generation of a service that is listed in `dependsOn`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DependencyRef {
    pub service: ServiceKey,
    pub generation: u64,
}

/// UpdateService has no idempotency token, so the deployment that it replaces is recorded first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeploymentRef {
    /// The primary deployment before the call, if the ECS service had one.
    Replacing(Option<DeploymentId>),
    /// The deployment that the call created.
    Linked(DeploymentId),
}

/// A generation that a later one has replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct HistoryEntry {
    pub generation: u64,
    pub request_token: IdempotencyToken,
    pub trigger: RolloutTrigger,
    pub requested_by: String,
    pub started_at: Time,
    pub finished_at: Time,
    pub revision: RevisionId,
    pub replicas: Option<u32>,
    pub previous_replicas: Option<u32>,
    pub outcome: RolloutOutcome,
    /// Stored fields that a later version wrote. They are written back unchanged.
    pub unknown_fields: Document,
}
