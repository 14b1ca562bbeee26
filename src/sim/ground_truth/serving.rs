//! Tracks which tasks are serving.

use super::queries::has_healthy_containers;
use crate::model::TaskId;
use crate::sim::invariants::task_counts::check_min_available;
use crate::sim::services::cloudwatch::evaluate_alarms;
use crate::sim::services::ecs::scheduler::wakeup::wake_scheduler_for_task;
use crate::sim::state::{
    AccountState, ImageBehavior, LOSS_RETENTION, SimTask, TrafficSources, is_healthy,
};

fn is_serving(account: &AccountState, task: &SimTask, sources: &TrafficSources) -> bool {
    let is_healthy_in_group = |arn| {
        let Some(group) = account.load_balancing.target_groups.get(arn) else { return false };
        let mut registrations =
            task.endpoints.iter().filter_map(|endpoint| group.targets.get(endpoint));
        registrations.any(|registration| is_healthy(&registration.health))
    };
    task.view.is_running()
        && sources.target_groups.iter().all(is_healthy_in_group)
        && sources
            .cloud_map_services
            .iter()
            .all(|service_arn| task.cloud_map_services.contains(service_arn))
        && has_healthy_containers(account, &task.view)
}

/// Re-evaluates whether task `id` serves. Call it after every change to a serving condition.
pub fn update_serving_state(account: &mut AccountState, id: &TaskId) {
    wake_scheduler_for_task(account, id);
    let Some(task) = account.tasks.get(id) else { return };
    let Some(membership) = &task.membership else { return };
    let (is_now_serving, serving_since) =
        (is_serving(account, task, &membership.traffic_sources), task.serving_since);
    if is_now_serving == serving_since.is_some() {
        return;
    }
    let (now, key) = (account.now, membership.service.clone());
    let is_alarming = task.resolved_images.iter().any(|image| image.contains("alarm"));
    let service_ground_truth = account.ground_truth.entry(key.clone()).or_default();
    service_ground_truth.adjust_serving_count(
        &membership.release,
        is_alarming,
        if is_now_serving { 1 } else { -1 },
        now,
    );
    while service_ground_truth
        .lost_tasks
        .pop_front_if(|(lost_at, _)| *lost_at < now - LOSS_RETENTION)
        .is_some()
    {}
    match serving_since {
        None => service_ground_truth.lost_tasks.retain(|(_, lost_id)| lost_id != id),
        Some(serving_since) if account.checker.is_client_call => {
            check_min_available(account, &key, id, serving_since)
        }
        Some(_) => service_ground_truth.lost_tasks.push_back((now, id.clone())),
    }
    if !is_now_serving {
        account.checker.observation_log.remove_task(id);
    }
    if let Some(task) = account.tasks.get_mut(id) {
        task.serving_since = is_now_serving.then_some(now);
    }
    if is_alarming {
        evaluate_alarms(account);
    }
}

/// Records an external failure of task `id`, if it is healthy or registering in Cloud Map but not
/// yet serving. A client observes the serving conditions separately, so it may count a task that
/// never met them all at once.
pub fn record_loss_before_serving(account: &mut AccountState, id: &TaskId) {
    let may_appear_serving = |task: &&SimTask| {
        (task.behavior == ImageBehavior::Healthy || task.traffic.instance_count > 0)
            && task.view.started_at.is_some()
    };
    let task = account
        .tasks
        .get(id)
        .filter(may_appear_serving)
        .filter(|task| task.serving_since.is_none());
    let service_ground_truth =
        task.and_then(|task| account.ground_truth.get_mut(&task.membership.as_ref()?.service));
    if let Some(service_ground_truth) = service_ground_truth.filter(|service_ground_truth| {
        service_ground_truth.lost_tasks.iter().all(|(_, lost_id)| lost_id != id)
    }) {
        service_ground_truth.lost_tasks.push_back((account.now, id.clone()));
    }
}

pub fn remove_alive_task(account: &mut AccountState, id: &TaskId) {
    account.checker.observation_log.remove_task(id);
    let Some(task) = account.tasks.get(id) else { return };
    if let Some(service_ground_truth) = task
        .membership
        .as_ref()
        .and_then(|membership| account.ground_truth.get_mut(&membership.service))
    {
        service_ground_truth.alive_tasks.remove(&task.serial);
    }
}
