//! The events that the account schedules for itself.

use serde::{Deserialize, Serialize};

use crate::model::{
    ClusterName, IdempotencyToken, OperationId, ProviderName, ServiceKey, Target, TargetGroupArn,
    TaskId,
};

/// A state change that the account has scheduled.
#[derive(Clone, Serialize, Deserialize)]
pub enum SimulationEvent {
    #[serde(rename = "Task")]
    TaskTransition(TaskId, TaskTransition),
    #[serde(rename = "Target")]
    TargetHealthTransition(TargetGroupArn, Target),
    #[serde(rename = "OperationEnds")]
    OperationCompleted(OperationId),
    #[serde(rename = "OperationExpires")]
    OperationExpired(OperationId),
    #[serde(rename = "TokenExpires")]
    TokenExpired(ClusterName, IdempotencyToken),
    #[serde(rename = "HostsArrive")]
    ScaleOutCompleted(ClusterName, ProviderName),
    #[serde(rename = "Scheduler")]
    SchedulerWakeup(ServiceKey),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum TaskTransition {
    Provisioned,
    Start,
    /// The task fails to start, with this `stoppedReason`.
    Fail(String),
    /// The wait for a container instance times out.
    #[serde(rename = "GiveUp")]
    PlacementTimeout,
    /// The application starts (`true`) or stops (`false`) failing health checks.
    #[serde(rename = "Sicken")]
    SetUnhealthy(bool),
    /// The health status of the container with this index is updated.
    #[serde(rename = "Check")]
    HealthCheck(usize),
    Crash(i32),
    /// The containers exit after a stop request.
    Exit,
    Stopped,
    #[serde(rename = "Forget")]
    Expire,
}
