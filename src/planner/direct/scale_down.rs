//! Selects the excess tasks that can be removed from service without violating `min_available`.

use std::collections::BTreeMap;

use super::task_selection::{TaskSelection, has_possibly_been_available};
use crate::inventory::{
    Readiness, Registration, RegistrationAction, RegistrationState, TrackedTask,
};
use crate::model::Zone;
use crate::planner::input::PlanningInput;
use crate::planner::quotas;

/// A task's contribution to availability, in scale-down order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Availability {
    /// The task is deregistered or has never been available.
    Unavailable,
    /// The task was available earlier. A load balancer with no healthy target still routes to it.
    Degraded,
    /// The task may be serving traffic, but does not count as ready.
    Unknown,
    Ready,
}

fn classify_availability(input: &PlanningInput, tracked_task: &TrackedTask) -> Availability {
    match tracked_task.readiness {
        _ if tracked_task.has_possibly_stale_reads() => Availability::Unknown,
        Readiness::Draining if has_unconfirmed_deregister(tracked_task) => Availability::Unknown,
        Readiness::Terminating | Readiness::Draining => Availability::Unavailable,
        _ if !tracked_task.is_fresh(input.now) => Availability::Unknown,
        Readiness::Ready if has_missing_traffic_source(input, tracked_task) => {
            Availability::Degraded
        }
        Readiness::Ready => Availability::Ready,
        Readiness::AwaitingMinReady => Availability::Unknown,
        Readiness::Starting
            if tracked_task.registrations.iter().any(Registration::is_possibly_passing) =>
        {
            Availability::Unknown
        }
        Readiness::Unhealthy | Readiness::Starting
            if has_possibly_been_available(input, tracked_task) =>
        {
            Availability::Degraded
        }
        Readiness::Unhealthy | Readiness::Starting => Availability::Unavailable,
    }
}

fn has_unconfirmed_deregister(tracked_task: &TrackedTask) -> bool {
    let unconfirmed_state = RegistrationState::Unconfirmed(RegistrationAction::Deregister);
    tracked_task.registrations.iter().any(|registration| registration.state == unconfirmed_state)
}

fn has_missing_traffic_source(input: &PlanningInput, tracked_task: &TrackedTask) -> bool {
    let missing_sources = &input.resources.missing_traffic_sources;
    !missing_sources.is_empty()
        && input.record.find_revision(&tracked_task.revision).is_some_and(|revision| {
            quotas::list_traffic_sources(&revision.fields)
                .any(|traffic_source| missing_sources.contains(&traffic_source))
        })
}

/// Returns the excess tasks to scale down, including those that are already draining.
///
/// A degraded task is scaled down when a ready task has replaced it. Up to `blocked_launch_count`
/// degraded tasks are scaled down earlier, because their replacements cannot be launched until they stop.
pub fn select_tasks_to_scale_down<'a>(
    input: &PlanningInput,
    selection: &TaskSelection<'a>,
    min_available: u32,
    blocked_launch_count: u32,
) -> Vec<&'a TrackedTask> {
    if selection.excess_tasks.is_empty() {
        return Vec::new();
    }
    let (mut ready_count, mut degraded_count) = (0_u32, 0_u32);
    let mut zone_ready_counts: BTreeMap<Option<&Zone>, u32> = BTreeMap::new();
    for tracked_task in selection.iter() {
        match classify_availability(input, tracked_task) {
            Availability::Ready => {
                ready_count += 1;
                *zone_ready_counts.entry(tracked_task.task.zone.as_ref()).or_default() += 1;
            }
            Availability::Degraded => degraded_count += 1,
            Availability::Unavailable | Availability::Unknown => {}
        }
    }

    // At equal availability, tasks of other revisions are scaled down before those of the stable revision.
    let mut tasks_by_priority: BTreeMap<(Availability, bool), Vec<&TrackedTask>> = BTreeMap::new();
    for &tracked_task in &selection.excess_tasks {
        let priority = (
            classify_availability(input, tracked_task),
            input.is_stable_revision(&tracked_task.revision),
        );
        tasks_by_priority.entry(priority).or_default().push(tracked_task);
    }
    let mut degraded_budget = (ready_count + degraded_count)
        .saturating_sub(min_available)
        .max(blocked_launch_count) as usize;
    let mut ready_budget = ready_count.saturating_sub(min_available) as usize;
    let mut scale_down_tasks = Vec::new();
    for ((availability, _), mut tasks) in tasks_by_priority {
        match availability {
            Availability::Unavailable => {}
            Availability::Degraded => {
                tasks.sort_by_key(|tracked_task| {
                    (tracked_task.unhealthy_since, &tracked_task.task.id)
                });
                tasks.truncate(degraded_budget);
                degraded_budget -= tasks.len();
            }
            Availability::Unknown if ready_count >= min_available => {}
            Availability::Unknown => continue,
            Availability::Ready => {
                tasks = select_from_largest_zones(tasks, ready_budget, &mut zone_ready_counts);
                ready_budget -= tasks.len();
            }
        }
        scale_down_tasks.append(&mut tasks);
    }
    scale_down_tasks
}

/// Selects up to `max_count` of `tasks`, each from the zone with the highest remaining ready count.
fn select_from_largest_zones<'a>(
    tasks: Vec<&'a TrackedTask>,
    max_count: usize,
    zone_ready_counts: &mut BTreeMap<Option<&'a Zone>, u32>,
) -> Vec<&'a TrackedTask> {
    if max_count == 0 {
        return Vec::new();
    }
    let mut tasks_by_zone: BTreeMap<Option<&Zone>, Vec<&TrackedTask>> = BTreeMap::new();
    for tracked_task in tasks {
        tasks_by_zone.entry(tracked_task.task.zone.as_ref()).or_default().push(tracked_task);
    }
    let select_next_task = || {
        let nonempty_zones =
            tasks_by_zone.iter_mut().filter(|(_, zone_tasks)| !zone_tasks.is_empty());
        let (zone, zone_tasks) =
            nonempty_zones.max_by_key(|(zone, _)| zone_ready_counts.get(*zone).copied())?;
        zone_ready_counts
            .entry(*zone)
            .and_modify(|ready_count| *ready_count = ready_count.saturating_sub(1));
        zone_tasks.pop()
    };
    std::iter::from_fn(select_next_task).take(max_count).collect()
}
