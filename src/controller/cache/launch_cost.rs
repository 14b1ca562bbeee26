//! The rate-limit cost of launching tasks of a service's desired revision.

use crate::inventory::Resources;
use crate::model::{Capacity, CapacityPool, NetworkMode};
use crate::rate_limit::Cost;
use crate::rollout::ServiceRecord;

/// Whether a launch in `pool` consumes the account's EC2 rate limits. On container instances, ECS
/// creates and attaches an `awsvpc` task's network interface with the account's own tokens.
pub fn is_eni_rate_limited(
    record: &ServiceRecord,
    resources: &Resources,
    pool: CapacityPool,
) -> bool {
    let summary = record.get_desired_revision().map(|revision| &revision.definition_summary);
    summary.is_some_and(|summary| summary.network_mode == NetworkMode::Awsvpc)
        && (!pool.is_fargate() || resources.is_fargate_eni_rate_limited)
}

/// The cost of one RunTask call for `task_count` tasks on `capacity`.
pub fn compute_launch_cost(
    record: &ServiceRecord,
    resources: &Resources,
    capacity: &Capacity,
    task_count: u32,
) -> Cost {
    let pool = capacity.get_pool();
    Cost::from_run_task(pool, task_count, is_eni_rate_limited(record, resources, pool))
}
