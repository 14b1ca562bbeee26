//! The calls that a plan requests from the workers.

use crate::inventory::{Placement, Registration, RegistrationAction, TrackedTask, TrafficSource};
use crate::model::{
    Capacity, CapacityPool, ContainerName, DefinitionArn, Document, IdempotencyToken, RevisionId,
    Target, TaskId,
};
use crate::rollout::{LaunchIntent, PreDeployRun};

/// The scheduler-specific part of a plan.
#[derive(Clone, Debug)]
pub enum Actions {
    Direct(DirectActions),
    Native(Option<ServiceMutation>),
}

impl Actions {
    /// Returns the number of tasks that RunTask could launch now.
    pub(super) fn get_launch_count(&self) -> u32 {
        match self {
            Actions::Direct(actions) => actions.launches.task_count,
            Actions::Native(_) => 0,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct DirectActions {
    pub launches: LaunchPlan,
    pub registration_steps: Vec<RegistrationStep>,
    /// Registrations of stopped tasks whose addresses now belong to other tasks, as indices into
    /// `TrackedTask::registrations`. They are removed from the inventory without a deregister call.
    pub disowned_registrations: Vec<(TaskId, usize)>,
    /// Targets of stopped tasks that can be deregistered only after a lookup of the address's owner.
    pub address_lookups: Vec<RegistrationStep>,
    pub stops: Vec<TaskId>,
}

#[derive(Clone, Debug, Default)]
pub struct LaunchPlan {
    /// The unsent launches to keep. All other unsent launches are discarded.
    pub retained_tokens: Vec<IdempotencyToken>,
    pub drafts: Vec<LaunchDraft>,
    /// The unconfirmed launches to resend, because the replica targets still require their tasks.
    pub resend_tokens: Vec<IdempotencyToken>,
    /// The number of tasks that could be launched now, including those beyond `MAX_QUEUED_LAUNCHES`.
    pub task_count: u32,
}

/// A `LaunchIntent` that has no idempotency token yet.
#[derive(Clone, Debug)]
pub struct LaunchDraft {
    pub revision: RevisionId,
    pub definition: DefinitionArn,
    pub count: u32,
    pub placement: Placement,
    /// The desired task count of `revision` when the launch was planned.
    pub replicas: u32,
}

/// The registration or deregistration of one target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistrationStep {
    pub task: TaskId,
    pub traffic_source: TrafficSource,
    pub target: Target,
    pub action: RegistrationAction,
}

impl RegistrationStep {
    pub(super) fn new(
        tracked_task: &TrackedTask,
        registration: &Registration,
        action: RegistrationAction,
    ) -> RegistrationStep {
        RegistrationStep {
            task: tracked_task.task.id.clone(),
            traffic_source: registration.traffic_source.clone(),
            target: registration.target.clone(),
            action,
        }
    }
}

/// The single call that applies the desired state to an ECS service.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceMutation {
    pub kind: MutationKind,
    /// The number of tasks that ECS will launch immediately in each capacity pool.
    pub launches: Vec<(CapacityPool, u32)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MutationKind {
    Create(Document),
    Update(Document),
    Delete,
}

/// The next step of the `preDeploy` worker.
#[derive(Clone, Debug, PartialEq)]
pub enum PreDeployAction {
    /// Write a new run to the claim, then launch its task.
    Start(PreDeployDraft),
    /// Launch the run in the claim if necessary, and wait for its task to exit.
    Monitor,
    /// Remove the run from the claim. The record contains its result, or no longer requires it.
    Release,
}

/// A `PreDeployRun` that has no idempotency token yet.
#[derive(Clone, Debug, PartialEq)]
pub struct PreDeployDraft {
    pub generation: u64,
    pub name: String,
    pub container: ContainerName,
    pub revision: RevisionId,
    pub definition: DefinitionArn,
    pub capacity: Capacity,
}

impl PreDeployDraft {
    pub fn into_run(self, token: IdempotencyToken) -> PreDeployRun {
        let PreDeployDraft { generation, name, container, revision, definition, capacity } = self;
        let launch_intent = LaunchIntent {
            token,
            revision,
            definition,
            count: 1,
            capacity,
            subnet: None,
            replicas: 1,
        };
        PreDeployRun { generation, name, container, launch_intent, task: None }
    }
}
