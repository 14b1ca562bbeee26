//! The injectable faults, and the rules that trigger them.

use crate::model::ApiOperation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum InjectedFault {
    Throttle,
    /// The call fails with a 5xx error and has no effect.
    ServerError,
    Denied,
    ExpiredCredentials,
    /// The request never arrives, and the client times out.
    LostRequest,
    /// The call takes effect, and the client times out.
    LostReply,
    /// The request is delayed by seconds, so that later requests can arrive first.
    LateRequest,
    LateReply,
    /// Tasks, services, targets and instances are returned as they were a few seconds earlier.
    StaleRead,
    /// RunTask launches only some of its tasks, and returns one failure for the rest.
    PartialLaunch,
    /// One launch fails for lack of capacity.
    NoCapacity,
    /// One Spot launch fails for lack of capacity.
    NoSpotCapacity,
    /// One task is accepted, and then its network interface times out.
    FailedStart,
    /// Another client registers the same task definition concurrently, and its call succeeds
    /// instead.
    DefinitionRace,
    /// A Cloud Map operation is accepted, and then fails.
    FailedOperation,
    /// One entry of a PublishBatch fails.
    FailedEntry,
}

impl InjectedFault {
    /// Returns a rule that injects this fault at every opportunity, for any operation.
    pub fn to_rule(self) -> FaultRule {
        FaultRule {
            fault: self,
            operation: None,
            probability: 1.0,
            period: 1,
            remaining_count: u64::MAX,
            match_count: 0,
        }
    }

    /// Returns a rule that injects this fault into every call of `operation`.
    pub fn for_operation(self, operation: ApiOperation) -> FaultRule {
        FaultRule { operation: Some(operation), ..self.to_rule() }
    }

    /// Returns a rule that injects this fault with `probability`, for any operation.
    pub fn with_probability(self, probability: f64) -> FaultRule {
        self.to_rule().with_probability(probability)
    }
}

/// Selects when a fault is injected:
/// `InjectedFault::Throttle.for_operation(ApiOperation::RunTask).with_period(2)`.
#[derive(Clone, Debug)]
pub struct FaultRule {
    pub fault: InjectedFault,
    pub operation: Option<ApiOperation>,
    pub probability: f64,
    pub period: u64,
    pub remaining_count: u64,
    pub match_count: u64,
}

impl FaultRule {
    pub fn with_probability(self, probability: f64) -> FaultRule {
        FaultRule { probability, ..self }
    }

    pub fn with_period(self, period: u64) -> FaultRule {
        FaultRule { period, ..self }
    }

    /// Limits the rule to `max_count` injections.
    pub fn with_max_count(self, max_count: u64) -> FaultRule {
        FaultRule { remaining_count: max_count, ..self }
    }
}
