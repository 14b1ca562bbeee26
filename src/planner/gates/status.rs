//! The result of evaluating a gate.

use crate::model::{RolloutFailure, WaitReason};

#[derive(Clone, Debug, PartialEq)]
pub enum GateStatus {
    Pass,
    Wait(WaitReason),
    /// The rollout must fail. The gate keeps blocking, with `wait_reason`, until `failure` is committed.
    Fail {
        failure: RolloutFailure,
        wait_reason: WaitReason,
    },
}

impl GateStatus {
    /// Returns `None` only for `Pass`.
    pub fn into_wait_reason(self) -> Option<WaitReason> {
        match self {
            GateStatus::Pass => None,
            GateStatus::Wait(wait_reason) | GateStatus::Fail { wait_reason, .. } => {
                Some(wait_reason)
            }
        }
    }

    pub fn into_failure(self) -> Option<RolloutFailure> {
        match self {
            GateStatus::Pass | GateStatus::Wait(_) => None,
            GateStatus::Fail { failure, .. } => Some(failure),
        }
    }
}
