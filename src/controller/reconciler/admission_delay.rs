//! Finds what delays the pending actions and is invisible to the planner: a rate limit or a failing
//! API.

use std::collections::BTreeMap;

use super::pending_actions::PendingActions;
use crate::controller::cache::{ServiceInventory, compute_launch_cost, is_eni_rate_limited};
use crate::controller::informer::RegistrationInformer;
use crate::executor::Context;
use crate::inventory::{RegistrationAction, Resources, TrafficSource};
use crate::model::api::MAX_TARGETS_PER_CALL;
use crate::model::{ApiOperation, Capacity, WaitReason, timing};
use crate::planner::{MutationKind, ServiceMutation, is_monitoring_alarms};
use crate::rate_limit::{Cost, VirtualFinishTime};
use crate::rollout::ServiceRecord;

/// The operations that a service can depend on whatever its pending actions are.
const BACKGROUND_OPERATIONS: [ApiOperation; 6] = [
    ApiOperation::DescribeTasks,
    ApiOperation::DescribeTargetHealth,
    ApiOperation::GetOperation,
    ApiOperation::DescribeServices,
    ApiOperation::DescribeAlarms,
    ApiOperation::PutItem,
];

/// The first delay of `pending_writes` or `required_operations`. A failing API precedes a rate
/// limit.
pub fn get_admission_delay(
    cx: &Context,
    pending_writes: &[(Cost, u32)],
    required_operations: impl Iterator<Item = ApiOperation>,
) -> Option<WaitReason> {
    let now = cx.now();
    let get_delay = |operation| {
        let cost = Cost::from_operation(operation);
        cx.with_rate_limiter(|limiter| limiter.get_admission_delay(&cost, 1, now))
    };
    // Polling consumes all available tokens, so only a long wait for one is reported.
    let is_reportable = |delay: &WaitReason| match delay {
        WaitReason::RateLimit { until, .. } => *until >= now + timing::QUOTA_POLL_INTERVAL,
        _ => true,
    };
    (pending_writes.iter())
        .filter_map(|(cost, call_count)| cx.get_write_admission_delay(cost, *call_count))
        .chain(required_operations.filter_map(get_delay).filter(is_reportable))
        .min_by_key(|delay| !matches!(delay, WaitReason::Backoff { .. }))
}

/// The background operations whose outage would stall the service.
pub fn iter_required_operations(
    inventory: &ServiceInventory,
    registrations: &RegistrationInformer,
    is_active: bool,
) -> impl Iterator<Item = ApiOperation> {
    use TrafficSource::{CloudMapService, TargetGroup};
    let is_draining = (inventory.get_plan_summary().status.as_ref())
        .is_some_and(|status| status.tasks.draining_count > 0);
    BACKGROUND_OPERATIONS.into_iter().filter(move |operation| match operation {
        ApiOperation::DescribeAlarms => is_monitoring_alarms(&inventory.get_record()),
        _ if !is_active && !is_draining => false,
        ApiOperation::DescribeTargetHealth => {
            registrations.has_traffic_source(|source| matches!(source, TargetGroup(_)))
        }
        ApiOperation::GetOperation => {
            registrations.has_traffic_source(|source| matches!(source, CloudMapService(_)))
        }
        ApiOperation::DescribeServices => inventory.get_observations().ecs_service.is_some(),
        _ => true,
    })
}

/// The cost and the number of calls of each kind of write in `actions`. Launches include the calls
/// of other services that precede `finish_times` in the fair queue.
pub fn list_pending_writes(
    cx: &Context,
    record: &ServiceRecord,
    resources: &Resources,
    actions: &PendingActions,
    finish_times: &BTreeMap<Capacity, VirtualFinishTime>,
) -> Vec<(Cost, u32)> {
    let launches = actions.iter_launch_queues().map(|(capacity, task_count, launch_count)| {
        let task_count = task_count.max(1);
        let cost = compute_launch_cost(record, resources, capacity, task_count);
        let queue = cx.with_rate_limiter(|limiter| limiter.get_fair_queue(&cost));
        let finish_time = finish_times.get(capacity).copied().unwrap_or_default();
        let own_call_count =
            (launch_count as u32).max(actions.estimate_tasks_per_capacity() / task_count);
        (cost, queue.count_tasks_ahead(finish_time) / task_count + own_call_count)
    });
    let mutation = actions.get_mutation();
    let mutation = mutation.map(|mutation| (compute_mutation_cost(record, resources, mutation), 1));
    let registrations = actions.iter_registration_queues().map(|((action, source), step_count)| {
        let batch_size = match source {
            TrafficSource::TargetGroup(_) => MAX_TARGETS_PER_CALL,
            TrafficSource::CloudMapService(_) => 1,
        };
        (compute_registration_cost(*action, source), step_count.div_ceil(batch_size) as u32)
    });
    let stop_writes = (actions.has_stops())
        .then(|| (Cost::from_operation(ApiOperation::StopTask), actions.count_stops() as u32));
    launches.chain(mutation).chain(registrations).chain(stop_writes).collect()
}

pub fn compute_registration_cost(action: RegistrationAction, source: &TrafficSource) -> Cost {
    use RegistrationAction::{Deregister, Register};
    Cost::from_operation(match (source, action) {
        (TrafficSource::TargetGroup(_), Register) => ApiOperation::RegisterTargets,
        (TrafficSource::TargetGroup(_), Deregister) => ApiOperation::DeregisterTargets,
        (TrafficSource::CloudMapService(_), Register) => ApiOperation::RegisterInstance,
        (TrafficSource::CloudMapService(_), Deregister) => ApiOperation::DeregisterInstance,
    })
}

/// Includes the tokens for the first tasks that ECS launches in response to `mutation`.
pub fn compute_mutation_cost(
    record: &ServiceRecord,
    resources: &Resources,
    mutation: &ServiceMutation,
) -> Cost {
    let operation = match mutation.kind {
        MutationKind::Create(_) => ApiOperation::CreateService,
        MutationKind::Update(_) => ApiOperation::UpdateService,
        MutationKind::Delete => ApiOperation::DeleteService,
    };
    mutation.launches.iter().fold(Cost::from_operation(operation), |cost, &(pool, task_count)| {
        cost.with_launches(pool, task_count, is_eni_rate_limited(record, resources, pool))
    })
}
