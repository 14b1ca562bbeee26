//! The counters that tests and benchmarks read.

use std::collections::BTreeMap;

use super::fault_rule::InjectedFault;
use crate::model::{ApiErrorKind, ApiOperation, Limit, Time, Zone};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// The clients' calls that reached the account.
    pub calls: BTreeMap<ApiOperation, u64>,
    pub throttles: BTreeMap<ApiOperation, u64>,
    /// The calls that failed with an error other than throttling.
    pub errors: BTreeMap<ApiOperation, u64>,
    /// The number of requests that each rate limit or quota rejected.
    pub limit_hits: BTreeMap<Limit, u64>,
    pub injected_faults: BTreeMap<InjectedFault, u64>,
    /// Includes the launches of RunTask and of the ECS scheduler.
    pub launched_task_count: u64,
    /// The tasks that an accepted RunTask call requested and did not launch.
    pub rejected_task_count: u64,
    /// The tasks that stopped before they ran, without a stop request.
    pub failed_start_count: u64,
}

impl Stats {
    pub fn count_calls_to(&self, operation: ApiOperation) -> u64 {
        self.calls.get(&operation).copied().unwrap_or(0)
    }

    pub fn count_calls(&self) -> u64 {
        self.calls.values().sum()
    }

    pub fn count_throttles(&self) -> u64 {
        self.throttles.values().sum()
    }

    /// Counts the calls that modify ECS, a load balancer or Cloud Map.
    pub fn count_writes(&self) -> u64 {
        use ApiOperation::*;
        let task_operations = [RunTask, StopTask, RegisterTaskDefinition];
        let service_operations = [CreateService, UpdateService, DeleteService];
        let registration_operations =
            [RegisterTargets, DeregisterTargets, RegisterInstance, DeregisterInstance];
        task_operations
            .into_iter()
            .chain(service_operations)
            .chain(registration_operations)
            .map(|operation| self.count_calls_to(operation))
            .sum()
    }

    pub fn record_call(&mut self, operation: ApiOperation, error_kind: Option<&ApiErrorKind>) {
        *self.calls.entry(operation).or_default() += 1;
        match error_kind {
            Some(ApiErrorKind::Throttled) => *self.throttles.entry(operation).or_default() += 1,
            Some(_) => *self.errors.entry(operation).or_default() += 1,
            None => {}
        }
    }

    pub fn record_limit_hit(&mut self, limit: Limit) {
        *self.limit_hits.entry(limit).or_default() += 1;
    }
}

/// Counts of a service's tasks under either scheduler, excluding one-off tasks.
///
/// A task serves while it runs, has no stop request, passes its container health checks, and is
/// healthy in every target group and listed in every Cloud Map service of its revision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceStats {
    /// The tasks without a stop request.
    pub alive_count: u32,
    pub serving_count: u32,
    pub min_serving_count: u32,
    pub max_alive_count: u32,
    pub launched_count: u32,
    /// When all currently desired tasks first served.
    pub fully_served_at: Option<Time>,
    /// Keyed by the name that the first container's image was pushed with.
    pub serving_by_image: BTreeMap<String, u32>,
    pub serving_by_zone: BTreeMap<Zone, u32>,
}
