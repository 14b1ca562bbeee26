//! What the workers have observed about the current rollout, apart from its tasks.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Alarm, Deployment, DeploymentId, Diagnostic, EcsService, RevisionId, RolloutFailure,
    ServiceKey, Time,
};
use crate::rollout::{DeploymentRef, PreDeployRun, ServiceRecord};

/// The workers' observations about the current rollout, excluding its tasks. Only the planner
/// evaluates them.
#[derive(Clone, Debug, Default)]
pub struct RolloutObservations {
    /// The latest observation of each `dependsOn` service that has been watched.
    pub dependencies: BTreeMap<ServiceKey, DependencyObservation>,
    /// The `preDeploy` run in the claim, which may belong to an earlier generation.
    pub pre_deploy: Option<PreDeployObservation>,
    /// An error that fails the rollout regardless of its tasks, such as a denied call.
    pub fatal_error: Option<RolloutFailure>,
    /// RunTask or ECS has accepted a launch of the requested revision.
    pub has_launched: bool,
    /// The states of the rollout's alarms, and when DescribeAlarms was sent.
    pub alarms: Option<(Vec<Alarm>, Time)>,
    /// When the pinned definition of each revision was first requested.
    pub pin_requested_at: BTreeMap<RevisionId, Time>,
    /// The revisions that may be launched by tag: ECR confirmed the digests, or pinning failed.
    pub unpinned_revisions: BTreeSet<RevisionId>,
    /// The claim may lack the targets of tasks that have stopped.
    pub has_possible_stale_targets: bool,
    /// RunTask reported failures. ECS can start a task that it reported as failed.
    pub has_possible_untracked_tasks: bool,
    /// `None` until the first DescribeServices response, and always under the `direct` scheduler.
    pub ecs_service: Option<EcsServiceObservation>,
    /// The deployment that CreateService or UpdateService returned, until the record contains it.
    pub created_deployment: Option<DeploymentId>,
    /// Consecutive RunTask calls that launched no task because of a constraint mismatch.
    pub(super) constraint_mismatch_count: u32,
    pub(super) latest_constraint_mismatch: Option<ConstraintMismatch>,
}

/// The result of watching the record of one `dependsOn` service.
#[derive(Clone, Debug)]
pub enum DependencyObservation {
    Record(Box<ServiceRecord>),
    RecordMissing,
    /// Reading the record failed with a permanent error.
    ReadFailed(Diagnostic),
    /// The service has had no owner process for `DEPENDENCY_OWNER_TIMEOUT`.
    NoOwner,
}

#[derive(Clone, Debug)]
pub struct PreDeployObservation {
    pub run: PreDeployRun,
    pub status: PreDeployStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PreDeployStatus {
    /// The task is being launched, or has not exited.
    Running,
    /// The run became obsolete before a task was launched.
    NotLaunched,
    Succeeded,
    Failed(RolloutFailure),
}

/// A RunTask failure because no container instance has the required attributes or satisfies the
/// placement constraints.
#[derive(Clone, Debug)]
pub struct ConstraintMismatch {
    pub reason: String,
    /// Whether the inventory contained a task of the same revision at the time of the failure.
    pub has_revision_tasks: bool,
}

/// The latest description of a `native` service.
#[derive(Clone, Debug)]
pub struct EcsServiceObservation {
    /// `None` if the cluster has no ECS service with that name.
    pub service: Option<EcsService>,
    pub observed_at: Time,
    /// The last description of the deployment that is linked to the rollout.
    pub tracked_deployment: Option<Deployment>,
    /// The time of the first consecutive read in which the linked deployment was not the primary one.
    pub missing_since: Option<Time>,
}

impl RolloutObservations {
    /// Discards the observations of the previous generation. Keeps the `preDeploy` run and the flags
    /// about untracked tasks and targets, which outlive a generation.
    pub fn reset_for_generation(&mut self, record: &ServiceRecord) {
        *self = RolloutObservations {
            has_launched: matches!(
                record.current_rollout.deployment,
                Some(DeploymentRef::Linked(_))
            ),
            pre_deploy: self.pre_deploy.take(),
            has_possible_untracked_tasks: self.has_possible_untracked_tasks,
            has_possible_stale_targets: self.has_possible_stale_targets,
            ..RolloutObservations::default()
        };
    }

    /// Discards the errors observed in the previous `RolloutState`, so that they do not fail a rollback.
    pub fn reset_for_state_change(&mut self) {
        self.fatal_error = None;
        self.latest_constraint_mismatch = None;
        self.dependencies.clear();
    }

    /// Stores the `record` of `dependency`, or its absence. Returns whether the observation changed.
    pub fn observe_dependency_record(
        &mut self,
        dependency: &ServiceKey,
        record: Option<&ServiceRecord>,
    ) -> bool {
        let observation = match (self.dependencies.get(dependency), record) {
            (Some(DependencyObservation::Record(cached_record)), Some(record))
                if **cached_record == *record =>
            {
                return false;
            }
            (Some(DependencyObservation::RecordMissing), None) => return false,
            (_, Some(record)) => DependencyObservation::Record(Box::new(record.clone())),
            (_, None) => DependencyObservation::RecordMissing,
        };
        self.dependencies.insert(dependency.clone(), observation);
        true
    }

    /// Stores the `run` that the claim now contains, with the status `Running`.
    pub fn observe_pre_deploy_run(&mut self, run: Option<&PreDeployRun>) {
        self.pre_deploy = run
            .map(|run| PreDeployObservation { run: run.clone(), status: PreDeployStatus::Running });
    }

    pub fn observe_pre_deploy_status(&mut self, status: PreDeployStatus) {
        if let Some(observation) = &mut self.pre_deploy {
            observation.status = status;
        }
    }

    /// Stores a RunTask constraint mismatch. `launched_count` is the number of tasks that the same call
    /// launched, and `has_revision_tasks` whether the inventory has a task of the call's revision.
    pub fn observe_constraint_mismatch(
        &mut self,
        reason: &str,
        launched_count: u32,
        has_revision_tasks: bool,
    ) {
        self.constraint_mismatch_count =
            self.constraint_mismatch_count.saturating_add(u32::from(launched_count == 0));
        self.latest_constraint_mismatch =
            Some(ConstraintMismatch { reason: reason.to_owned(), has_revision_tasks });
    }

    /// Resets the constraint mismatch count after RunTask has returned a task.
    pub fn observe_launch_success(&mut self) {
        self.constraint_mismatch_count = 0;
        self.latest_constraint_mismatch = None;
    }
}
