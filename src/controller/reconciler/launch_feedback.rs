//! Updates placement backoff, inferred quotas and rate limits from launches that failed.

use crate::controller::cache::{AwsCache, ReconcileUrgency, ServiceInventory};
use crate::executor::Context;
use crate::inventory::{Launch, Placement, QuotaKey, TrackedTask};
use crate::model::{Limit, RunTaskFailure, RunTaskFailureCause, StopCause, Time};
use crate::planner::quotas;

/// Handles a `failure` in the response to `launch`, which started `launched_count` of its tasks.
pub fn record_run_task_failure(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    launch: &Launch,
    sent_at: Time,
    failure: &RunTaskFailure,
    launched_count: u32,
) {
    let pool = launch.intent.capacity.get_pool();
    if failure.cause == RunTaskFailureCause::VcpuQuota
        && let Some(quota) = quotas::get_vcpu_quota(pool)
    {
        return record_quota_rejection(cache, inventory, quota);
    }
    // On Fargate, an Availability Zone that accepted part of a batch may accept the remainder.
    if launched_count == 0 || !pool.is_fargate() {
        let (placement, reason) = (launch.get_placement(), annotate_reason(&failure.reason));
        inventory.update_tasks(|tasks| {
            tasks.placement_backoff.record_failure(placement, &reason, sent_at, cx.now())
        });
    }
    if failure.cause == RunTaskFailureCause::ConstraintMismatch {
        let has_revision_tasks = (inventory.get_tasks().tasks.values())
            .any(|tracked_task| tracked_task.revision == launch.intent.revision);
        inventory.update_observations(|observations| {
            observations.observe_constraint_mismatch(
                &failure.reason,
                launched_count,
                has_revision_tasks,
            )
        });
        if launched_count == 0 {
            inventory.request_reconcile(ReconcileUrgency::Immediate);
        }
    }
}

/// Handles a launch that AWS rejected because `quota` is exhausted.
pub fn record_quota_rejection(cache: &AwsCache, inventory: &ServiceInventory, quota: QuotaKey) {
    cache.get_quota_cache().infer_limit(quota);
    inventory.request_reconcile(ReconcileUrgency::Immediate);
}

/// Handles a task that stopped for lack of capacity, IP addresses, network interfaces or EC2
/// tokens.
pub fn record_start_failure(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    tracked_task: &TrackedTask,
) {
    let (task, launched_at, now) = (&tracked_task.task, tracked_task.launched_at, cx.now());
    let Some(stop) = &task.stop else { return };
    let is_fargate = task.capacity.get_pool().is_fargate();
    let back_off_placement = |subnet, reason: &str| {
        let placement = Placement { capacity: task.capacity.clone(), subnet };
        inventory.update_tasks(|tasks| {
            tasks.placement_backoff.record_failure(placement, reason, launched_at, now)
        });
    };
    let quotas = cache.get_quota_cache();
    match (stop.cause, &task.subnet, &task.zone) {
        (StopCause::NoCapacity, subnet, _) => {
            let subnet = subnet.clone().filter(|_| is_fargate);
            back_off_placement(subnet, &annotate_reason(&stop.reason));
        }
        (StopCause::NoAddresses, None, _) => back_off_placement(None, &stop.reason),
        (StopCause::NoAddresses, Some(subnet), _) => {
            back_off_placement(Some(subnet.clone()), &stop.reason);
            let quota = QuotaKey::new(Limit::SubnetAddresses, subnet);
            quotas.update_usage(|usage| usage.mark_exhausted(quota, now));
        }
        (StopCause::NoInterfaces, _, Some(zone)) => {
            let quota = QuotaKey::new(Limit::Interfaces, zone);
            quotas.update_usage(|usage| usage.record_inferred_limit(quota, 0, now));
        }
        (StopCause::InterfaceThrottled, ..) => {
            (cache.get_resource_cache())
                .update_resources(|resources| resources.is_fargate_eni_rate_limited |= is_fargate);
            cx.with_rate_limiter(|limiter| {
                limiter.record_throttle(Limit::AttachEni, launched_at, now)
            });
        }
        _ => {}
    }
}

/// Appends an explanation to ECS's `RESOURCE:ENI` failure `reason`.
fn annotate_reason(reason: &str) -> String {
    match reason.contains("RESOURCE:ENI") {
        true => format!(
            "{reason}: no instance has a free network interface; `ecs-roll limits` shows each \
             instance's interface limit, with and without awsvpcTrunking"
        ),
        false => reason.to_owned(),
    }
}
