//! Derives each task's endpoints, readiness and failure from the observations, before each plan.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::address_reuse::transfer_reused_targets;
use super::endpoints::{remove_missing_traffic_sources, resolve_endpoints};
use super::readiness::{ReadinessCriteria, update_readiness};
use super::registration::TrafficSource;
use super::resources::Resources;
use super::task_failure::{TaskFailure, detect_failure};
use super::tasks::TaskInventory;
use super::tracked_task::{Readiness, StopState, TrackedTask};
use crate::model::{Target, TaskStatus, Time, timing};
use crate::rollout::{Revision, ServiceRecord};

/// Updates the derived state of every task in `inventory`, and removes the STOPPED tasks that have no
/// registrations. Returns the tasks that began to terminate without a StopTask call from this process.
pub fn assess_tasks(
    inventory: &mut TaskInventory,
    record: &ServiceRecord,
    resources: &Resources,
    now: Time,
) -> Vec<TrackedTask> {
    let mut terminated_tasks = Vec::new();
    let Some(desired_revision) = record.get_desired_revision() else { return terminated_tasks };
    let policy = &record.get_latest_desired_state().policy;
    let stable_revision_id =
        record.stable_state.as_ref().map(|stable_state| &stable_state.revision);
    let manages_registrations = record.scheduler.get_capabilities().manages_registrations;
    let window_start = inventory.failure_window_start.max(now - timing::FAILURE_WINDOW);
    inventory.failure_window_start = window_start;
    inventory.unrecorded_count = 0;
    let mut revision: &Revision = desired_revision;
    for (task_id, tracked_task) in &mut inventory.tasks {
        if revision.id != tracked_task.revision {
            // The record may no longer contain the revision of a running task.
            revision = record.find_revision(&tracked_task.revision).unwrap_or(desired_revision);
        }
        let is_terminating = tracked_task.is_terminating();
        if !manages_registrations {
            tracked_task.has_resolved_endpoints |= !revision.fields.has_traffic_sources();
        } else if revision.id != tracked_task.revision {
            // The fields of `desired_revision` would resolve to the wrong registrations.
            inventory.unrecorded_count += u32::from(!is_terminating);
        } else if !tracked_task.has_resolved_endpoints {
            resolve_endpoints(tracked_task, revision, resources);
            mark_stale_health(tracked_task, &inventory.unhealthy_targets);
        }
        if is_terminating && manages_registrations {
            inventory.released_addresses.record_stopped_task(tracked_task, now);
        }
        remove_missing_traffic_sources(tracked_task, resources, now);
        if is_terminating {
            tracked_task
                .registrations
                .retain(|registration| manages_registrations && !registration.is_finished());
        }
        tracked_task.task.compare_digests(revision);

        let previous_readiness = tracked_task.readiness;
        let is_stable_revision = stable_revision_id == Some(&tracked_task.revision);
        update_readiness(
            tracked_task,
            &ReadinessCriteria::new(revision, policy, is_stable_revision),
            now,
        );
        if let Some(failure) = detect_failure(tracked_task, &revision.definition_summary, now)
            && tracked_task.launched_at >= window_start
        {
            let failed_at = inventory
                .task_failures
                .get(task_id)
                .map_or(now, |first_failure| first_failure.failed_at);
            inventory.task_failures.insert(task_id.clone(), TaskFailure { failed_at, ..failure });
        }
        if tracked_task.readiness == Readiness::Terminating
            && previous_readiness != Readiness::Terminating
            && tracked_task.stop_state == StopState::NotRequested
        {
            terminated_tasks.push(tracked_task.clone());
        }
    }
    transfer_reused_targets(inventory, resources, now);
    inventory.tasks.retain(|_, tracked_task| {
        tracked_task.task.status != TaskStatus::Stopped || !tracked_task.registrations.is_empty()
    });
    inventory.task_failures.retain(|_, failure| failure.launched_at >= window_start);
    inventory.released_addresses.remove_drained_targets(resources, policy, now);
    terminated_tasks
}

/// Sets `has_stale_health` on the unregistered targets of `tracked_task` that are already unhealthy.
fn mark_stale_health(
    tracked_task: &mut TrackedTask,
    unhealthy_targets: &BTreeMap<TrafficSource, FxHashSet<Target>>,
) {
    for registration in &mut tracked_task.registrations {
        if registration.get_last_action().is_none() {
            registration.has_stale_health = (unhealthy_targets.get(&registration.traffic_source))
                .is_some_and(|targets| targets.contains(&registration.target));
        }
    }
}
