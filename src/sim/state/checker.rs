//! The invariants, and the state of their checker.

use std::fmt;
use std::time::Duration;

use super::intent_log::IntentLog;
use super::observation_log::{Caller, ObservationLog};
use crate::model::{TaskId, Time, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Invariant {
    /// A deregistration or a stop left too few tasks serving.
    #[strum(serialize = "floor")]
    MinAvailable,
    /// A launch left too many tasks alive.
    #[strum(serialize = "ceiling")]
    MaxTotal,
    /// A task was stopped while it could still receive traffic.
    Traffic,
    /// The client modified a task, target or instance that it did not create.
    #[strum(serialize = "foreign")]
    Ownership,
    /// A `preDeploy` task was launched twice for one request.
    #[strum(serialize = "repeated-job")]
    RepeatedPreDeploy,
    /// A record reported tasks as available that do not serve.
    FalseSuccess,
    /// A task, target or instance remains although nothing needs it.
    Leak,
    /// A RunTask or RegisterTargets call was sent before its intent was stored in a claim.
    UnstoredIntent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub timestamp: Time,
    pub invariant: Invariant,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}: {}", self.timestamp, self.invariant, self.detail)
    }
}

#[derive(Clone)]
pub struct InvariantChecker {
    /// False in a forecast, which reads no violations and so skips the costly tracking.
    pub is_enabled: bool,
    pub violations: Vec<Violation>,
    /// True while a client's call is being handled, so that changes are attributed to the client.
    pub is_client_call: bool,
    /// The sender of the current or latest client call.
    pub caller: Caller,
    pub observation_log: ObservationLog,
    pub intent_log: IntentLog,
    pub max_observation_lag: Duration,
    /// The tasks that were not yet visible to reads when the state table lost their launch intent.
    pub undiscoverable_tasks: Vec<TaskId>,
}

impl Default for InvariantChecker {
    fn default() -> InvariantChecker {
        InvariantChecker {
            violations: Vec::new(),
            is_enabled: true,
            is_client_call: false,
            caller: Caller::default(),
            observation_log: ObservationLog::default(),
            intent_log: IntentLog::default(),
            max_observation_lag: seconds(30),
            undiscoverable_tasks: Vec::new(),
        }
    }
}
