//! Assembles the planner's input from the cache.

use std::time::Duration;

use super::launch_feedback::record_start_failure;
use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::controller::coordination::Role;
use crate::executor::Context;
use crate::inventory::assess_tasks;
use crate::model::{ServiceStatus, WaitReason};
use crate::planner::{Plan, PlanningInput, compute_plan};
use crate::rollout::ServiceRecord;

/// Derives each task's readiness from its observations, and records the failure of each task that
/// failed to start.
pub fn assess_inventory(cx: &Context, cache: &AwsCache, inventory: &ServiceInventory) {
    let record = inventory.get_record();
    let failed_tasks = inventory
        .update_tasks(|tasks| assess_tasks(tasks, &record, &cache.get_resources(), cx.now()));
    failed_tasks
        .iter()
        .for_each(|tracked_task| record_start_failure(cx, cache, inventory, tracked_task));
}

/// Plans from an assessed `inventory`, without side effects.
pub fn compute_service_plan(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    role: Role,
    time_without_progress: Duration,
) -> Plan {
    cx.with_rate_limiter(|rate_limiter| {
        compute_plan(&PlanningInput {
            record: &inventory.get_record(),
            inventory: &inventory.get_tasks(),
            resources: &cache.get_resources(),
            quota_usage: &cache.get_quota_cache().get_usage(),
            rate_limiter,
            observations: &inventory.get_observations(),
            time_without_progress,
            is_rebalancing_enabled: role == Role::Controller,
            now: cx.now(),
        })
    })
}

/// `admission_delay` takes precedence over the wait reason of `plan`.
pub fn build_status(
    record: &ServiceRecord,
    plan: &Plan,
    admission_delay: Option<WaitReason>,
) -> ServiceStatus {
    ServiceStatus {
        key: record.key.clone(),
        scheduler: record.scheduler,
        generation: record.current_rollout.generation,
        revision: record.get_desired_revision().map_or(0, |revision| revision.number),
        phase: plan.phase,
        replicas: plan.replicas,
        tasks: plan.counts,
        wait_reason: admission_delay.or_else(|| plan.wait_reason.clone()),
    }
}
