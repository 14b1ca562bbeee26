//! Finds the targets of tasks that stopped while no claim listed them.
//!
//! A target has no owner attribute, but ECS describes a stopped task, with its address, for at
//! least an hour. Such a task is added to the inventory, and the planner then deregisters its
//! target.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::future::try_join_all;
use itertools::Itertools;

use super::container_instances::describe_container_instances;
use crate::controller::cache::{
    ReconcileUrgency, ResourceCache, ServiceInventory, describe_tasks, list_tasks,
};
use crate::executor::Context;
use crate::inventory::{Registration, TrackedTask, TrafficSource, find_targets};
use crate::model::api::{DescribeTargetHealth, TaskFilter};
use crate::model::{
    ApiError, ApiErrorKind, Diagnostic, STOP_REASON_PREFIX, Target, TargetHealth, Task, timing,
};
use crate::rollout::ServiceRecord;

/// Runs one search. Clears `has_possible_stale_targets`, unless the search failed with a retryable
/// error.
pub async fn find_stale_targets(
    cx: &Context,
    resources: &ResourceCache,
    inventory: &ServiceInventory,
) {
    match track_stopped_target_owners(cx, resources, inventory).await {
        Err(error) if !error.is_rejection() => cx.sleep(timing::MAX_POLL_INTERVAL).await,
        search_result => {
            if let Err(error) = search_result {
                let message = format!("targets of stopped tasks may still be registered: {error}");
                cx.emit_warning(Some(inventory.get_key()), Diagnostic::new(message));
            }
            inventory.update_observations(|observations| {
                observations.has_possible_stale_targets = false
            });
        }
    }
    inventory.request_reconcile(ReconcileUrgency::Debounced);
}

async fn track_stopped_target_owners(
    cx: &Context,
    resources: &ResourceCache,
    inventory: &ServiceInventory,
) -> Result<(), ApiError> {
    let record = inventory.get_record();
    let mut unowned_targets = list_unowned_targets(cx, inventory, &record).await?;
    if unowned_targets.is_empty() {
        return Ok(());
    }
    let stopped_tasks = list_undrained_tasks(cx, inventory, &record).await?;
    let instance_arns = (stopped_tasks.iter())
        .filter(|tracked_task| tracked_task.task.ip.is_none())
        .filter_map(|tracked_task| tracked_task.task.container_instance.clone())
        .unique()
        .collect_vec();
    describe_container_instances(cx, resources, inventory, &instance_arns).await?;
    let resources = resources.get_resources();
    for mut tracked_task in stopped_tasks {
        let revisions = record.find_revision(&tracked_task.revision).into_iter();
        let revisions = revisions.chain(record.list_active_revisions());
        let targets =
            revisions.flat_map(|revision| find_targets(&tracked_task, revision, &resources));
        let terminated_instance_targets = (unowned_targets.iter())
            .filter(|(_, target)| is_on_terminated_instance(&tracked_task.task, target));
        let mut targets = targets.chain(terminated_instance_targets.cloned()).collect_vec();
        targets.retain(|target| unowned_targets.remove(target));
        tracked_task.registrations.extend(
            targets.into_iter().map(|(source, target)| Registration::new_inherited(source, target)),
        );
        if !tracked_task.registrations.is_empty() {
            inventory.update_tasks(|inventory| {
                // The task may already be tracked through its Cloud Map instance.
                let existing_task = inventory.tasks.get(&tracked_task.task.id).into_iter();
                let registrations =
                    existing_task.flat_map(|existing_task| &existing_task.registrations);
                let cloud_map_registrations =
                    registrations.filter(|registration| !registration.is_in_target_group());
                tracked_task.registrations.extend(cloud_map_registrations.cloned());
                inventory.tasks.insert(tracked_task.task.id.clone(), tracked_task)
            });
        }
    }
    Ok(())
}

/// The registered targets in the target groups of `record` that belong to no task in `inventory`.
async fn list_unowned_targets(
    cx: &Context,
    inventory: &ServiceInventory,
    record: &ServiceRecord,
) -> Result<BTreeSet<(TrafficSource, Target)>, ApiError> {
    let revisions = record.list_active_revisions();
    let mut unowned_targets = BTreeSet::new();
    for group in revisions.flat_map(|revision| revision.fields.list_target_groups()).unique() {
        let targets = match cx.send_with_retry(DescribeTargetHealth { group: group.clone() }).await
        {
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => continue,
            response => response?,
        };
        let targets = targets.into_iter().filter(|(_, health)| *health != TargetHealth::Draining);
        unowned_targets
            .extend(targets.map(|(target, _)| (TrafficSource::TargetGroup(group.clone()), target)));
    }
    for (_, registration) in inventory.get_tasks().iter_registrations() {
        if registration.get_last_action().is_some() {
            unowned_targets
                .remove(&(registration.traffic_source.clone(), registration.target.clone()));
        }
    }
    Ok(unowned_targets)
}

/// The service's stopped tasks that ecs-roll did not drain, newest first.
async fn list_undrained_tasks(
    cx: &Context,
    inventory: &ServiceInventory,
    record: &ServiceRecord,
) -> Result<Vec<TrackedTask>, ApiError> {
    let key = inventory.get_key();
    let revisions = record.list_active_revisions();
    let families = revisions.map(|revision| revision.definition_summary.family.clone()).unique();
    let listings =
        families.map(|family| list_tasks(cx, &key.cluster, TaskFilter::StoppedInFamily(family)));
    let task_ids = try_join_all(listings).await?.concat();
    let observations = describe_tasks(cx, &key.cluster, &task_ids).await?;
    let undrained_tasks = observations.into_iter().filter_map(|(task, observed_at)| {
        let (_, revision) =
            task.parse_ownership().filter(|(name, _)| *name == key.name.as_str())?;
        let is_drained = task.stop.as_ref()?.reason.starts_with(STOP_REASON_PREFIX);
        (!is_drained).then(|| TrackedTask::from_listing(task, revision, observed_at))
    });
    let has_tracked_target = |tracked_task: &TrackedTask| {
        (inventory.get_tasks().tasks.get(&tracked_task.task.id)).is_some_and(|existing_task| {
            existing_task.registrations.iter().any(Registration::is_in_target_group)
        })
    };
    Ok(undrained_tasks
        .filter(|tracked_task| !has_tracked_target(tracked_task))
        .sorted_by_key(|tracked_task| Reverse(tracked_task.launched_at))
        .collect())
}

/// ECS no longer describes a terminated container instance, but the stop reason has its EC2 ID.
fn is_on_terminated_instance(task: &Task, target: &Target) -> bool {
    let mut bindings = task.containers.iter().flat_map(|container| &container.bindings);
    target.is_instance_target()
        && task.stop.as_ref().is_some_and(|stop| stop.reason.contains(target.id.as_str()))
        && bindings.any(|binding| binding.host_port == target.port)
}
