//! One pass of the ECS service scheduler, as AWS documents it. Undocumented behavior is modeled
//! with the assumption most favorable to ECS, because it is the baseline of the benchmarks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::active_task::{ActiveTask, PLACEMENT_RETRY_DELAY};
use super::circuit_breaker::detect_deployment_failure;
use super::registration::{deregister_service_task, register_service_task};
use super::scale_up::launch_missing_tasks;
use super::service_state::{add_service_event, update_desired_release};
use super::task_health::{TaskHealth, evaluate_task_health};
use super::wakeup::wake_scheduler_at;
use crate::model::{
    DeploymentState, EcsServiceStatus, ServiceKey, TaskId, TaskStatus, TaskStop, Time, Zone,
    seconds,
};
use crate::sim::services::ecs::lifecycle::stop::begin_task_stop;
use crate::sim::state::AccountState;
use crate::sim::timings::DurationRange;

const STEADY_STATE_MESSAGE: &str = "has reached a steady state.";

/// Runs one pass over service `key`, after a change or the end of a wait.
pub fn run_scheduler(account: &mut AccountState, key: &ServiceKey) {
    let service =
        account.services.get_mut(key).filter(|service| service.wakes_at == Some(account.now));
    let Some(service) = service else { return };
    service.wakes_at = None;
    let is_counted = |id: &TaskId| {
        account.tasks.get(id).is_some_and(|task| task.view.status < TaskStatus::Stopping)
    };
    service.tasks.retain(|_, service_task| is_counted(&service_task.task_id));
    detect_deployment_failure(account, key);
    update_desired_release(account, key);
    let mut active_tasks = refresh_service_tasks(account, key);
    stop_excess_tasks(account, key, &mut active_tasks);
    launch_missing_tasks(account, key, &active_tasks);
    update_deployment_states(account, key, &active_tasks);
}

/// Adds missing registrations, stops unhealthy tasks, and returns the remaining tasks, oldest
/// first.
fn refresh_service_tasks(account: &mut AccountState, key: &ServiceKey) -> Vec<ActiveTask> {
    let Some(service) = account.services.get(key) else { return Vec::new() };
    let Some(primary_deployment) = service.deployments.first() else { return Vec::new() };
    let grace_period =
        service.document.get("healthCheckGracePeriodSeconds").and_then(|setting| setting.as_u64());
    let (grace_period, primary_deployment) =
        (Duration::from_secs(grace_period.unwrap_or(0)), primary_deployment.view.id.clone());
    let (mut active_tasks, mut unhealthy_tasks, mut recovered_tasks, mut retry_at) =
        (Vec::new(), Vec::new(), Vec::new(), Time::NEVER);
    for service_task in service.tasks.values() {
        let Some(task) = account.tasks.get(&service_task.task_id).filter(|task| task.is_alive())
        else {
            continue;
        };
        let is_primary = *primary_deployment == task.view.started_by;
        let is_healthy = match evaluate_task_health(account, service_task, task, grace_period) {
            TaskHealth::Healthy => true,
            TaskHealth::Pending(pending_until) => {
                retry_at = retry_at.min(pending_until);
                false
            }
            TaskHealth::Unhealthy(reason) => {
                unhealthy_tasks.push((service_task.task_id.clone(), reason));
                continue;
            }
        };
        recovered_tasks
            .extend((is_healthy && !service_task.was_healthy).then_some((task.serial, is_primary)));
        let container_instance =
            account.get_container_instance(&key.cluster, task.view.container_instance.as_ref());
        active_tasks.push(ActiveTask {
            id: service_task.task_id.clone(),
            is_primary,
            is_healthy,
            is_on_draining_instance: container_instance
                .is_some_and(|instance| instance.view.is_draining),
            zone: task.view.zone.clone(),
            capacity: task.view.capacity.clone(),
        });
    }
    if let Some(service) = account.services.get_mut(key) {
        for (serial, is_primary) in recovered_tasks {
            service.tasks.entry(serial).and_modify(|service_task| service_task.was_healthy = true);
            if let Some(primary_deployment) = service.deployments.first_mut().filter(|_| is_primary)
            {
                (primary_deployment.consecutive_failure_count, primary_deployment.backoff_until) =
                    (0, Time::EPOCH);
            }
        }
    }
    for (id, reason) in unhealthy_tasks {
        add_service_event(account, key, &format!("(task {id}) is unhealthy: {reason}."));
        drain_and_stop_task(account, &id, &reason);
    }
    if let Some(Err(message)) = active_tasks
        .iter()
        .filter(|task| !task.is_healthy)
        .map(|task| register_service_task(account, &task.id))
        .find(Result::is_err)
    {
        add_service_event(account, key, &message);
        retry_at = retry_at.min(account.now + PLACEMENT_RETRY_DELAY);
    }
    wake_scheduler_at(account, key, retry_at);
    active_tasks
}

/// Starts the bake timer once all new tasks are healthy. Returns whether the bake time has elapsed.
fn update_bake_timer(
    account: &mut AccountState,
    key: &ServiceKey,
    active_tasks: &[ActiveTask],
) -> bool {
    let Some(service) = account.services.get_mut(key) else { return false };
    let bake_minutes = service
        .get_deployment_setting("/bakeTimeInMinutes")
        .as_u64()
        .filter(|_| service.is_deploying());
    let bake_time =
        seconds(60).saturating_mul(bake_minutes.unwrap_or(0).try_into().unwrap_or(u32::MAX));
    let healthy_count =
        active_tasks.iter().filter(|task| task.is_retained() && task.is_healthy).count();
    let primary_deployment =
        service.deployments.first_mut().filter(|_| healthy_count >= service.desired_count as usize);
    let Some(primary_deployment) = primary_deployment else { return false };
    let ends_at = *primary_deployment.all_healthy_at.get_or_insert(account.now) + bake_time;
    if account.now < ends_at {
        wake_scheduler_at(account, key, ends_at);
    }
    account.now >= ends_at
}

fn stop_excess_tasks(
    account: &mut AccountState,
    key: &ServiceKey,
    active_tasks: &mut Vec<ActiveTask>,
) {
    let has_baked = update_bake_timer(account, key, active_tasks);
    let Some(service) = account.services.get(key) else { return };
    let Some(primary_deployment) = service.deployments.first() else { return };
    let is_blue_green = service
        .get_deployment_setting("/strategy")
        .as_str()
        .is_some_and(|strategy| strategy != "ROLLING");
    let should_retain_old_tasks = service.desired_count > 0
        && (primary_deployment.view.state == Some(DeploymentState::Failed)
            || is_blue_green && service.is_deploying() && !has_baked);
    let reason =
        format!("Scaling activity initiated by (deployment {})", primary_deployment.view.id);
    let mut healthy_headroom = active_tasks
        .iter()
        .filter(|task| task.is_healthy)
        .count()
        .saturating_sub(service.get_task_count_bounds().0);
    let mut excess_count = active_tasks
        .iter()
        .filter(|task| task.is_retained())
        .count()
        .saturating_sub(service.desired_count as usize);

    // Stops tasks that are not healthy first, and then those in the zones with the most tasks.
    let mut counts_by_zone: BTreeMap<(bool, Option<Zone>), u32> = BTreeMap::new();
    let mut ranked_tasks: Vec<(u32, ActiveTask)> = Vec::new();
    for task in active_tasks.drain(..) {
        let rank = counts_by_zone.entry((task.is_retained(), task.zone.clone())).or_default();
        *rank += 1;
        ranked_tasks.push((*rank, task));
    }
    ranked_tasks.sort_by_key(|(rank, task)| {
        (task.is_healthy, task.is_retained(), std::cmp::Reverse(*rank))
    });
    let mut stopped_count = 0;
    for (_, task) in ranked_tasks {
        let is_retained = if task.is_retained() {
            excess_count == 0
        } else {
            should_retain_old_tasks && !task.is_primary
        };
        if is_retained || (task.is_healthy && healthy_headroom == 0) {
            active_tasks.push(task);
            continue;
        }
        healthy_headroom -= usize::from(task.is_healthy);
        excess_count -= usize::from(task.is_retained());
        stopped_count += 1;
        drain_and_stop_task(account, &task.id, &reason);
    }
    if stopped_count > 0 {
        add_service_event(account, key, &format!("has stopped {stopped_count} running tasks."));
    }
}

/// Removes the deployments that have no tasks, and completes the PRIMARY deployment.
fn update_deployment_states(
    account: &mut AccountState,
    key: &ServiceKey,
    active_tasks: &[ActiveTask],
) {
    let has_baked = update_bake_timer(account, key, active_tasks);
    let Some(service) = account.services.get_mut(key) else { return };
    let tasks =
        service.tasks.values().filter_map(|service_task| account.tasks.get(&service_task.task_id));
    let mut is_primary = true;
    service.deployments.retain(|deployment| {
        std::mem::take(&mut is_primary)
            || tasks.clone().any(|task| *deployment.view.id == task.view.started_by)
    });
    if service.status == EcsServiceStatus::Draining && service.tasks.is_empty() {
        service.status = EcsServiceStatus::Inactive;
        service.deployments.clear();
    }
    let is_done = has_baked
        && service.is_deploying()
        && service.tasks.len() == service.desired_count as usize;
    if let [primary_deployment] = service.deployments.as_mut_slice()
        && is_done
    {
        let id = primary_deployment.view.id.clone();
        primary_deployment.view.state = Some(DeploymentState::Completed);
        primary_deployment.view.state_reason = Some(format!("ECS deployment {id} completed."));
        service.last_completed_deployment = Some(primary_deployment.clone());
        service.add_event(key, account.now, &format!("(deployment {id}) deployment completed."));
    }
    let is_fully_healthy = active_tasks.len() == service.desired_count as usize
        && active_tasks.iter().all(|task| task.is_healthy);
    let has_steady_state_event =
        service.events.front().is_some_and(|event| event.message.ends_with(STEADY_STATE_MESSAGE));
    let state =
        service.deployments.first().and_then(|primary_deployment| primary_deployment.view.state);
    if state == Some(DeploymentState::Completed)
        && (is_done || is_fully_healthy)
        && !has_steady_state_event
    {
        service.add_event(key, account.now, STEADY_STATE_MESSAGE);
    }
}

/// Deregisters task `id`, and stops it once its targets have drained. Does not wait for the DNS
/// TTL.
fn drain_and_stop_task(account: &mut AccountState, id: &TaskId, reason: &str) {
    let exit_delay = deregister_service_task(account, id)
        + account.rng.sample_duration(account.timings.shutdown);
    begin_task_stop(
        account,
        id,
        TaskStop::new("ServiceSchedulerInitiated", reason),
        DurationRange::from_duration(exit_delay),
    );
}
