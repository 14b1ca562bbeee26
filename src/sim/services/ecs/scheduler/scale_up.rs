//! Launches the tasks that an ECS service lacks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::active_task::{ActiveTask, PLACEMENT_RETRY_DELAY};
use super::service_state::add_service_event;
use super::wakeup::wake_scheduler_at;
use crate::model::{
    ApiOperation, Capacity, CapacityPool, DeploymentState, RunTaskFailureCause, ServiceFields,
    ServiceKey, Time, Zone,
};
use crate::sim::limits::{
    ENI_RATE_LIMITS, count_tokens, get_launch_bucket, has_full_launch_rate, is_eni_rate_limited,
    is_over_provisioning_quota, try_consume_tokens,
};
use crate::sim::services::cloudtrail::record_throttle;
use crate::sim::services::ecs::launch::{LaunchRequest, launch_task, resolve_images};
use crate::sim::state::{
    AccountState, Owner, PlacementOptions, PlacementStrategy, ServiceMembership, ServiceTask,
    SimDeployment, TrafficSources, list_capacity_options,
};

/// ECS launches 500 tasks per minute, in batches of 80. Smaller Regions have a quarter of that on
/// Fargate.
const LAUNCH_BATCH_SIZE: u32 = 80;

const LAUNCH_BATCH_INTERVAL: Duration = Duration::from_millis(9600);

/// Delay before the scheduler retries when a token bucket is empty.
const THROTTLE_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Returns the capacity provider that is furthest below its base, or else below its weighted share.
fn select_next_capacity(
    fields: &ServiceFields,
    task_counts: &BTreeMap<Capacity, u32>,
) -> Option<Capacity> {
    let capacity_options = list_capacity_options(fields);
    let strategy_items = fields.get_capacity_provider_strategy().iter().zip(&capacity_options);
    let scores = strategy_items.filter_map(|(strategy_item, capacity)| {
        match task_counts.get(capacity).unwrap_or(&0).checked_sub(strategy_item.base) {
            None => Some((0, capacity)),
            Some(count_above_base) => ((u64::from(count_above_base) + 1) * 1_000_000)
                .checked_div(strategy_item.weight.into())
                .zip(Some(capacity)),
        }
    });
    scores.min().map(|(_, capacity)| capacity).or(capacity_options.first()).cloned()
}

pub fn launch_missing_tasks(
    account: &mut AccountState,
    key: &ServiceKey,
    active_tasks: &[ActiveTask],
) {
    let has_full_rate = has_full_launch_rate(account);
    let Some(service) = account.services.get_mut(key) else { return };
    let Some(primary_deployment) = service.deployments.first().cloned() else { return };
    let iter_retained_tasks = || active_tasks.iter().filter(|task| task.is_retained());
    let missing_count =
        (service.desired_count as usize).saturating_sub(iter_retained_tasks().count());
    if missing_count == 0 || primary_deployment.view.state == Some(DeploymentState::Failed) {
        return;
    }
    let headroom = service.get_task_count_bounds().1.saturating_sub(active_tasks.len());
    if headroom == 0 && active_tasks.iter().all(|task| task.is_healthy) {
        let event_message = "was unable to stop or start tasks during a deployment because of the service \
                    deployment configuration.";
        return add_service_event(account, key, event_message);
    }
    if account.now < primary_deployment.backoff_until {
        return wake_scheduler_at(account, key, primary_deployment.backoff_until);
    }
    if account.now >= service.launch_allowance.1 {
        let is_fargate = list_capacity_options(&primary_deployment.fields)
            .iter()
            .any(|capacity| capacity.get_pool().is_fargate());
        let batch_size =
            if is_fargate && !has_full_rate { LAUNCH_BATCH_SIZE / 4 } else { LAUNCH_BATCH_SIZE };
        service.launch_allowance = (batch_size, account.now + LAUNCH_BATCH_INTERVAL);
    }
    let ((allowed_count, next_batch_at), launch_count) =
        (service.launch_allowance, missing_count.min(headroom) as u32);

    let Some(mut request) = build_service_launch_request(account, key, &primary_deployment) else {
        return;
    };
    let (mut counts_by_zone, mut counts_by_capacity) = (BTreeMap::new(), BTreeMap::new());
    for task in iter_retained_tasks() {
        *counts_by_zone.entry(task.zone.clone()).or_insert(0) += 1;
        *counts_by_capacity.entry(task.capacity.clone()).or_insert(0) += 1;
    }
    let (mut started_count, mut retry_at) =
        (0, if launch_count > allowed_count { next_batch_at } else { Time::NEVER });
    while started_count < launch_count.min(allowed_count)
        && let Some(capacity) =
            select_next_capacity(&primary_deployment.fields, &counts_by_capacity)
    {
        request.capacity = capacity;
        let get_zone = |id: &_| account.network.get_subnet(id).map(|subnet| subnet.zone.clone());
        request
            .placement_options
            .subnets
            .sort_by_cached_key(|id| counts_by_zone.get(&get_zone(id)).copied());
        match launch_service_task(account, key, &request) {
            Ok(zone) => *counts_by_zone.entry(zone).or_insert(0) += 1,
            Err(retry_delay) => {
                retry_at = account.now + retry_delay;
                break;
            }
        }
        *counts_by_capacity.entry(request.capacity.clone()).or_insert(0) += 1;
        started_count += 1;
    }
    if let Some(service) = account.services.get_mut(key).filter(|_| started_count > 0) {
        service.launch_allowance.0 -= started_count;
        service.add_event(key, account.now, &format!("has started {started_count} tasks."));
    }
    wake_scheduler_at(account, key, retry_at);
}

fn build_service_launch_request(
    account: &mut AccountState,
    key: &ServiceKey,
    primary_deployment: &SimDeployment,
) -> Option<LaunchRequest> {
    let launch_spec = account.task_definitions.get_launch_spec(&primary_deployment.view.definition);
    let current_images = resolve_images(account, &launch_spec);
    let service = account.services.get_mut(key)?;
    let mut placement_options = PlacementOptions::new(
        primary_deployment.fields.get_awsvpc_configuration(),
        &service.document,
    );
    placement_options.has_distinct_instance_constraint |= service.is_daemon();
    if placement_options.strategies.is_empty() {
        placement_options.strategies.push(PlacementStrategy::SpreadZones);
    }
    let release = primary_deployment.view.id.to_string();
    Some(LaunchRequest {
        cluster: key.cluster.clone(),
        definition: primary_deployment.view.definition.clone(),
        launch_spec,
        resolved_images: service
            .deployments
            .first_mut()?
            .resolved_images
            .get_or_insert(current_images)
            .clone(),
        capacity: list_capacity_options(&primary_deployment.fields).pop()?,
        placement_options,
        started_by: release.clone(),
        group: format!("service:{}", key.name),
        owner: Owner::Other,
        token: None,
        membership: Some(ServiceMembership {
            service: key.clone(),
            release,
            traffic_sources: TrafficSources::from_fields(&primary_deployment.fields),
        }),
        command: None,
    })
}

/// Returns the new task's zone, or the delay before the next attempt.
fn launch_service_task(
    account: &mut AccountState,
    key: &ServiceKey,
    request: &LaunchRequest,
) -> Result<Option<Zone>, Duration> {
    let pool = request.capacity.get_pool();
    if pool == CapacityPool::AutoScaling && is_over_provisioning_quota(account, &key.cluster, 1) {
        let event_message = "was unable to place tasks in your cluster because the tasks provisioning \
                    capacity limit was exceeded.";
        add_service_event(account, key, event_message);
        return Err(PLACEMENT_RETRY_DELAY);
    }
    let is_eni_throttled = is_eni_rate_limited(account, &request.launch_spec, pool)
        && ENI_RATE_LIMITS.iter().any(|&limit| count_tokens(account, limit) == 0);
    if is_eni_throttled
        || try_consume_tokens(account, get_launch_bucket(pool).as_slice(), 1).is_err()
    {
        add_service_event(account, key, "operations are being throttled. Will try again later.");
        record_throttle(account, ApiOperation::RunTask, "ecs.amazonaws.com");
        return Err(THROTTLE_RETRY_DELAY);
    }
    let task = launch_task(account, request).map_err(|failure| {
        let event_message = if pool.is_fargate() || failure.cause == RunTaskFailureCause::VcpuQuota
        {
            format!("was unable to place a task. Reason: {}.", failure.reason)
        } else {
            format!(
                "was unable to place a task because no container instance met all of its \
                 requirements. Reason: {}.",
                failure.reason
            )
        };
        add_service_event(account, key, &event_message);
        PLACEMENT_RETRY_DELAY
    })?;
    if let Some(service) = account.services.get_mut(key) {
        service.tasks.insert(account.tasks.created_count, ServiceTask::new(task.id.clone()));
    }
    Ok(task.zone.clone())
}
