//! Discovers a service's standalone tasks with ListTasks.

use futures::TryStreamExt;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::controller::cache::{
    ClusterTaskCache, ReconcileUrgency, ServiceInventory, TaskObservation, describe_tasks,
    with_discovery_priority,
};
use crate::executor::Context;
use crate::inventory::{Launch, LaunchState};
use crate::model::api::{ListTasks, TaskFilter};
use crate::model::{ApiError, TaskId, Time, timing};

/// Describes `task_ids`, and adds the tasks that belong to the service to `inventory`.
pub async fn track_tasks(
    cx: &Context,
    inventory: &ServiceInventory,
    task_ids: &[TaskId],
) -> Result<(), ApiError> {
    let observations = describe_tasks(cx, &inventory.get_key().cluster, task_ids).await?;
    inventory.insert_observed_tasks(observations);
    Ok(())
}

/// Adds the service's tasks to `inventory`, from a listing that started at or after `since`. It
/// lists the whole cluster if that is cheaper for the `service_count` services that need a listing.
pub async fn discover_tasks(
    cx: &Context,
    cluster_tasks: &ClusterTaskCache,
    inventory: &ServiceInventory,
    since: Time,
    service_count: usize,
) -> Result<(), ApiError> {
    let key = inventory.get_key();
    let track_page = |task_ids| track_listed_tasks(cx, cluster_tasks, inventory, task_ids, since);
    if cluster_tasks.is_cluster_listing_cheaper(service_count)
        || cluster_tasks.is_listed_since(since)
    {
        cluster_tasks.refresh_tasks(since).await?;
        let observations = cluster_tasks.list_service_tasks(&key.name);
        return track_page(observations.iter().map(|(task, _)| task.id.clone()).collect()).await;
    }
    // Each page is described while the next page is requested.
    let filter = TaskFilter::StartedBy(key.format_started_by());
    let request = ListTasks { cluster: key.cluster.clone(), filter, page_token: None };
    let listing_cx = with_discovery_priority(cx);
    listing_cx.stream_pages(request).try_for_each_concurrent(None, track_page).await
}

/// Tracks `task_ids`, and describes only those that have no recent description in `cluster_tasks`.
async fn track_listed_tasks(
    cx: &Context,
    cluster_tasks: &ClusterTaskCache,
    inventory: &ServiceInventory,
    task_ids: Vec<TaskId>,
    since: Time,
) -> Result<(), ApiError> {
    let listed_ids: FxHashSet<&TaskId> = task_ids.iter().collect();
    let is_reusable = |(task, observed_at): &TaskObservation| {
        let is_recent =
            cx.now() - *observed_at < timing::ACTIVE_TARGET_POLL_INTERVAL && task.is_running();
        (is_recent || *observed_at >= since) && listed_ids.contains(&task.id)
    };
    let cached_tasks = cluster_tasks.list_service_tasks(&inventory.get_key().name);
    inventory.insert_observed_tasks(cached_tasks.into_iter().filter(is_reusable));
    let is_untracked = |id: &&TaskId| !inventory.get_tasks().tasks.contains_key(*id);
    let untracked_ids = task_ids.iter().filter(is_untracked).unique().cloned().collect_vec();
    track_tasks(cx, inventory, &untracked_ids).await
}

/// Whether a RunTask call may have started tasks that `inventory` does not track.
pub fn is_relisting_required(inventory: &ServiceInventory) -> bool {
    let is_unconfirmed = |launch: &Launch| matches!(launch.state, LaunchState::Unconfirmed { .. });
    inventory.get_observations().has_possible_untracked_tasks
        || inventory.get_tasks().launches.iter().any(is_unconfirmed)
}

/// Resolves the launches that are not retried with their token, by listing the service's tasks
/// after `LAUNCH_VISIBILITY_DELAY`.
pub async fn resolve_unconfirmed_launches(
    cx: &Context,
    cluster_tasks: &ClusterTaskCache,
    inventory: &ServiceInventory,
) {
    while is_relisting_required(inventory) {
        cx.sleep(timing::QUOTA_POLL_INTERVAL).await;
        let requested_at = cx.now();
        let is_expired = |launch: &Launch| match launch.state {
            LaunchState::Unconfirmed { since } => {
                requested_at - since >= timing::LAUNCH_VISIBILITY_DELAY
            }
            _ => false,
        };
        let is_due = {
            let tasks = inventory.get_tasks();
            let is_quiescent = inventory.get_observations().has_possible_untracked_tasks
                && tasks.launches.is_empty()
                && (tasks.tasks.values()).all(|tracked_task| {
                    tracked_task.observed_at.is_some() || tracked_task.is_terminating()
                });
            is_quiescent || tasks.launches.iter().any(is_expired)
        };
        if is_due && discover_tasks(cx, cluster_tasks, inventory, requested_at, 1).await.is_ok() {
            inventory.update_tasks(|tasks| tasks.launches.retain(|launch| !is_expired(launch)));
            inventory.update_observations(|observations| {
                observations.has_possible_untracked_tasks = false
            });
            inventory.request_reconcile(ReconcileUrgency::Debounced);
        }
    }
}
