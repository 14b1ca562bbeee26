//! Queries on the ground truth about services and their tasks.

use crate::model::{ClusterName, ContainerHealth, ServiceKey, TargetGroupArn, Task, Time};
use crate::sim::state::{AccountState, ServiceMembership, ServiceStats, SimTask, TrafficSources};

/// Returns the tasks that have stopped serving after `since` for a reason other than a client's
/// call.
pub fn iter_tasks_lost_since<'a>(
    account: &'a AccountState,
    key: &ServiceKey,
    since: Time,
) -> impl Iterator<Item = &'a SimTask> {
    let lost_tasks = account
        .ground_truth
        .get(key)
        .into_iter()
        .flat_map(|service_ground_truth| service_ground_truth.lost_tasks.iter().rev());
    lost_tasks
        .take_while(move |(lost_at, _)| *lost_at >= since)
        .filter_map(|(_, id)| account.tasks.get(id))
}

pub fn has_external_stop_since(account: &AccountState, key: &ServiceKey, since: Time) -> bool {
    let Some(indexes) = account.tasks.indexes.get(&key.cluster) else { return false };
    let stopped_ids = indexes.stopped_by_family.values().flat_map(|ids| ids.values());
    stopped_ids.filter_map(|id| account.tasks.get(id)).any(|task| {
        task.externally_stopped_at
            .is_some_and(|externally_stopped_at| externally_stopped_at >= since)
            && task.membership.as_ref().is_some_and(|membership| membership.service == *key)
    })
}

pub fn list_images_serving_since<'a>(
    account: &'a AccountState,
    key: &ServiceKey,
    since: Time,
) -> Vec<&'a str> {
    let serving_tasks = account.iter_alive_tasks(key).filter(|task| task.serving_since.is_some());
    let tasks = serving_tasks.chain(iter_tasks_lost_since(account, key, since));
    tasks.filter_map(|task| Some(task.resolved_images.first()?.as_str())).collect()
}

/// Returns the membership that ecs-roll's `started_by` and `group` markers encode, if they do.
pub fn get_direct_membership(
    account: &AccountState,
    cluster: &ClusterName,
    started_by: &str,
    group: &str,
) -> Option<ServiceMembership> {
    let service = ServiceKey::new(cluster, started_by.strip_prefix("ecs-roll/")?);
    let release = group.rsplit(':').next()?;
    let revision =
        account.get_record(&service).and_then(|record| record.find_revision(&release.into()));
    let traffic_sources =
        revision.map(|revision| TrafficSources::from_fields(&revision.fields)).unwrap_or_default();
    Some(ServiceMembership { service, release: release.to_owned(), traffic_sources })
}

pub fn get_native_membership(
    account: &AccountState,
    cluster: &ClusterName,
    view: &Task,
) -> Option<ServiceMembership> {
    let service = ServiceKey::new(cluster, view.group.strip_prefix("service:")?);
    let deployments = &account.services.get(&service)?.deployments;
    let deployment =
        deployments.iter().find(|deployment| *deployment.view.id == view.started_by)?;
    Some(ServiceMembership {
        service,
        release: view.started_by.clone(),
        traffic_sources: TrafficSources::from_fields(&deployment.fields),
    })
}

pub fn has_healthy_containers(account: &AccountState, view: &Task) -> bool {
    let launch_spec = account.task_definitions.get_launch_spec(&view.definition);
    launch_spec.summary.containers.iter().zip(&view.containers).all(|(summary, container)| {
        !(summary.is_essential && summary.has_health_check)
            || container.health == ContainerHealth::Healthy
    })
}

/// Whether `task` belongs in `group`. False for a task that only reuses the address of a stopped
/// task whose target is still registered.
pub fn is_group_member(account: &AccountState, task: &SimTask, group: &TargetGroupArn) -> bool {
    let membership = task
        .membership
        .as_ref()
        .filter(|membership| account.get_record(&membership.service).is_some());
    membership.is_none_or(|membership| membership.traffic_sources.target_groups.contains(group))
}

pub fn get_service_stats(account: &AccountState, key: &ServiceKey) -> ServiceStats {
    let Some(service_ground_truth) = account.ground_truth.get(key) else {
        return ServiceStats::default();
    };
    let mut stats = ServiceStats {
        alive_count: service_ground_truth.alive_tasks.len() as u32,
        serving_count: service_ground_truth.serving_count,
        min_serving_count: service_ground_truth.min_serving_count,
        max_alive_count: service_ground_truth.max_alive_count,
        launched_count: service_ground_truth.launched_count,
        fully_served_at: service_ground_truth.fully_served_at,
        ..ServiceStats::default()
    };
    for task in account.iter_alive_tasks(key).filter(|task| task.serving_since.is_some()) {
        let image = task.resolved_images.first().cloned().unwrap_or_default();
        *stats.serving_by_image.entry(image).or_default() += 1;
        *stats.serving_by_zone.entry(task.view.zone.clone().unwrap_or_default()).or_default() += 1;
    }
    stats
}
