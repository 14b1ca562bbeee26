//! The events that commands and controllers emit.

use std::time::Duration;

use super::{
    ApiOperation, ClusterName, ContainerName, Diagnostic, Limit, Rate, RolloutOutcome,
    RolloutTrigger, ServiceKey, ServiceStatus, TaskId, Time, WaitReason,
};

/// A notification from a running command. Progress output, metrics and the HTML report are computed
/// from these events.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The account, Region and clusters that the command is about to modify.
    TargetResolved { account: String, region: String, clusters: Vec<ClusterName> },
    /// The process clock has been stepped to AWS's time, so earlier timestamps are not comparable
    /// with later ones.
    ClockStepped,
    /// The preflight reads, which precede every write, are delayed.
    PreflightWaiting(WaitReason),
    /// A rollout has been recorded or resumed.
    RolloutStarted { service: ServiceKey, trigger: RolloutTrigger, revision: u32 },
    /// A service's status has changed.
    StatusChanged(ServiceStatus),
    /// A RunTask call launched `task_count` tasks.
    TasksLaunched { service: ServiceKey, task_count: u32 },
    /// A rollout has failed, and its rollback has started.
    RollbackStarted { service: ServiceKey, diagnostic: Diagnostic },
    RolloutFinished {
        service: ServiceKey,
        revision: u32,
        outcome: RolloutOutcome,
        elapsed: Duration,
    },
    /// An informational message.
    Note { service: Option<ServiceKey>, text: String },
    /// A non-fatal error.
    Warning { service: Option<ServiceKey>, diagnostic: Diagnostic },
    /// An AWS call has returned. `cost` lists the tokens that it consumed from each rate limit.
    CallCompleted { api: ApiOperation, result: CallResult, cost: Vec<(Limit, u32)> },
    /// Calls to `api` are suspended for `delay`.
    BackoffStarted { api: ApiOperation, delay: Duration },
    /// The burst and refill rate of `limit`. Emitted before its first use and after each change.
    RateChanged { limit: Limit, rate: Rate },
    /// This controller has gained or lost the leadership of `cluster`.
    LeadershipChanged { cluster: ClusterName, is_leader: bool },
    /// This controller has gained or lost its connection to the state table.
    ConnectivityChanged { cluster: ClusterName, is_connected: bool },
    /// The number of tasks of `service` whose revision is missing from its record has changed.
    UnrecordedTasks { service: ServiceKey, task_count: u32 },
    /// A line of container output, for `logs` and `run`.
    Log { task: TaskId, container: ContainerName, timestamp: Time, line: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum CallResult {
    Ok,
    Throttled,
    Unavailable,
    /// AWS returned a non-retryable error.
    #[strum(serialize = "refused")]
    Rejected,
}
