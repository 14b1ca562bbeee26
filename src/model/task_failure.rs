//! Classifies the reasons for which ECS stops a task or fails to launch one.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskStop {
    pub cause: StopCause,
    /// `stoppedReason`, verbatim.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopCause {
    /// StopTask was called, or the ECS scheduler scaled in.
    Requested,
    /// A Spot interruption, a task retirement, or the loss of the container instance.
    Interrupted,
    /// An essential container exited.
    Exited,
    /// The ECS scheduler stopped the task because it failed a health check.
    Unhealthy,
    /// An error in the task definition prevented the start, such as a missing image, secret or log
    /// group.
    CannotStart,
    /// AWS had no capacity for the task.
    NoCapacity,
    /// The task's subnet had no available IP address.
    NoAddresses,
    /// The account's network interface quota was exhausted in the task's zone.
    NoInterfaces,
    /// EC2 throttled the calls that ECS makes for the task's network interface.
    InterfaceThrottled,
    /// A transient AWS error prevented the start.
    Transient,
}

impl TaskStop {
    /// Classifies a stop by its `stopCode` and `stoppedReason`.
    pub fn new(code: &str, reason: &str) -> TaskStop {
        let reason_contains_any =
            |substrings: &[&str]| substrings.iter().any(|substring| reason.contains(substring));
        let cause = match code {
            "EssentialContainerExited" => StopCause::Exited,
            "SpotInterruption" | "TerminationNotice" | "InfrastructureHealth" => {
                StopCause::Interrupted
            }
            "UserInitiated" => StopCause::Requested,
            _ if reason_contains_any(&["InsufficientFreeAddressesInSubnet"]) => {
                StopCause::NoAddresses
            }
            _ if reason_contains_any(&["NetworkInterfaceLimitExceeded"]) => StopCause::NoInterfaces,
            _ if reason_contains_any(&["Rate limit exceeded while preparing network"]) => {
                StopCause::InterfaceThrottled
            }
            _ if reason_contains_any(&[
                "failed ELB health checks",
                "failed container health checks",
            ]) =>
            {
                StopCause::Unhealthy
            }
            _ if reason_contains_any(&NO_CAPACITY_PATTERNS) => StopCause::NoCapacity,
            _ if reason_contains_any(&TRANSIENT_PATTERNS) => StopCause::Transient,
            _ if reason_contains_any(&["Host EC2", "performing maintenance"]) => {
                StopCause::Interrupted
            }
            "TaskFailedToStart" => StopCause::CannotStart,
            _ => StopCause::Requested,
        };
        TaskStop { cause, reason: reason.to_owned() }
    }
}

const NO_CAPACITY_PATTERNS: [&str; 5] = [
    "RESOURCE:",
    "TaskFailedToStart: AGENT",
    "NO ACTIVE INSTANCES",
    "EMPTY CAPACITY PROVIDER",
    "Capacity is unavailable",
];

const TRANSIENT_PATTERNS: [&str; 7] = [
    "Timeout waiting for",
    "i/o timeout",
    "Unexpected EC2 error",
    "InternalError",
    "Rate exceeded",
    "ThrottlingException",
    "toomanyrequests",
];

/// An entry of RunTask's `failures[]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunTaskFailure {
    pub cause: RunTaskFailureCause,
    /// The entry's `reason`, verbatim, followed by its `detail` if it has one.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunTaskFailureCause {
    NoCapacity,
    VcpuQuota,
    /// The launch rate limit had fewer tokens than the requested task count.
    Throttled,
    /// No container instance has the required attributes or satisfies the placement constraints.
    #[serde(rename = "Mismatch")]
    ConstraintMismatch,
}

impl RunTaskFailure {
    pub fn new(reason: &str) -> RunTaskFailure {
        // The pattern omits the preceding apostrophe, for which AWS uses two different characters.
        let cause = if reason.contains("reached the limit on the number of") {
            RunTaskFailureCause::VcpuQuota
        } else if reason.contains("Rate exceeded") {
            RunTaskFailureCause::Throttled
        } else if reason.starts_with("ATTRIBUTE") || reason.contains("MemberOf") {
            RunTaskFailureCause::ConstraintMismatch
        } else {
            RunTaskFailureCause::NoCapacity
        };
        RunTaskFailure { cause, reason: reason.to_owned() }
    }
}
