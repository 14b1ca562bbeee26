//! The claim on a service: its owner process, and the write-ahead log of that owner's AWS calls.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::model::{
    Capacity, ContainerName, DefinitionArn, Document, IdempotencyToken, ProcessId, RevisionId,
    SubnetId, Target, TargetGroupArn, TaskId, Time,
};

/// Identifies the process that reconciles a service, and lets the next owner recover its work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub owner: Option<ProcessId>,
    pub written_at: Time,
    /// Each intent is stored before its RunTask call is sent, and kept until the outcome is known.
    pub launch_intents: Vec<LaunchIntent>,
    /// Tasks that may be too recent to appear in ListTasks.
    pub starting_tasks: BTreeMap<RevisionId, Vec<TaskId>>,
    pub target_groups: Vec<TargetGroupArn>,
    /// Each task's targets, paired with an index into `target_groups`. A target is stored before it
    /// is registered, because AWS has no marker for the owner of a target.
    pub targets: BTreeMap<TaskId, SmallVec<(usize, Target), 1>>,
    /// The `preDeploy` task that may be running.
    pub pre_deploy_run: Option<PreDeployRun>,
    /// Stored fields that a later version wrote. They are written back unchanged.
    pub unknown_fields: Document,
}

/// The parameters needed to resend one RunTask call unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchIntent {
    pub token: IdempotencyToken,
    pub revision: RevisionId,
    pub definition: DefinitionArn,
    pub count: u32,
    pub capacity: Capacity,
    /// `None` lets ECS choose among the service's subnets.
    pub subnet: Option<SubnetId>,
    /// The desired task count of `revision` when the launch was planned.
    pub replicas: u32,
}

/// One attempt to run one `preDeploy` task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreDeployRun {
    pub generation: u64,
    pub name: String,
    pub container: ContainerName,
    pub launch_intent: LaunchIntent,
    /// `None` until RunTask has returned the task.
    pub task: Option<TaskId>,
}
