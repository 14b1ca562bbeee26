//! Selects the wait reason that a `direct` service reports.

use super::registration::get_drain_interval;
use super::task_selection::TaskSelection;
use crate::inventory::{Launch, Readiness, Registration, RegistrationAction, TrackedTask};
use crate::model::{CapacityPool, TaskStatus, Time, WaitReason, seconds};
use crate::planner::actions::DirectActions;
use crate::planner::input::PlanningInput;

const MANAGED_SCALING_REASON: &str = "managed scaling has not added instances yet; scaling is limited by \
                                      the Auto Scaling group's maximum size and ecs.instances-per-cluster";

/// The wait reason of each part of a plan, in descending priority.
pub struct WaitReasons {
    /// Why some desired tasks cannot be launched.
    pub launch: Option<WaitReason>,
    pub scale_up: Option<WaitReason>,
    pub scale_down: Option<WaitReason>,
}

impl WaitReasons {
    pub fn is_draining(&self) -> bool {
        matches!(self.scale_down, Some(WaitReason::Draining { .. }))
    }

    /// Whether the wait has a bounded duration that does not depend on the health of the revision.
    pub fn is_deadline_suspended(&self) -> bool {
        match (&self.launch, &self.scale_up) {
            // The draining tasks will release quota and capacity.
            (Some(WaitReason::Quota { .. } | WaitReason::Capacity { .. }), _) => self.is_draining(),
            (Some(_), _) => false,
            (None, Some(reason)) => {
                matches!(reason, WaitReason::MinReady { .. } | WaitReason::Launches { .. })
            }
            (None, None) => self.scale_down.is_some(),
        }
    }

    pub fn into_first_reason(self) -> Option<WaitReason> {
        self.launch.or(self.scale_up).or(self.scale_down)
    }
}

/// Returns the earliest step between launch and readiness that any desired task is at.
pub fn find_scale_up_wait_reason(
    input: &PlanningInput,
    selection: &TaskSelection,
    actions: &DirectActions,
) -> Option<WaitReason> {
    let (unconfirmed_launches, in_flight_launches): (Vec<_>, Vec<_>) =
        input.inventory.iter_sent_launches().partition(|launch| launch.is_unconfirmed());
    let count_tasks =
        |launches: &[&Launch]| launches.iter().map(|launch| launch.intent.count).sum::<u32>();
    if !unconfirmed_launches.is_empty() {
        return Some(WaitReason::Launches { tasks: count_tasks(&unconfirmed_launches) });
    }
    let mut starting_count = actions.launches.task_count + count_tasks(&in_flight_launches);
    let (mut unplaced_count, mut registering_count, mut checking_count) = (0, 0, 0);
    let (mut min_ready_count, mut min_ready_end) = (0, Time::EPOCH);
    let min_ready_duration = seconds(input.get_policy().min_ready_seconds);
    for tracked_task in selection.iter_retained_tasks() {
        match tracked_task.readiness {
            Readiness::Ready => {}
            Readiness::AwaitingMinReady => {
                min_ready_count += 1;
                min_ready_end = min_ready_end.max(
                    tracked_task
                        .get_min_ready_end(min_ready_duration)
                        .unwrap_or(input.now + min_ready_duration),
                );
            }
            _ if is_awaiting_instance(tracked_task) => unplaced_count += 1,
            _ if tracked_task.task.status < TaskStatus::Running => starting_count += 1,
            _ if is_registering(input, tracked_task) => registering_count += 1,
            _ => checking_count += 1,
        }
    }
    let steps = [
        (starting_count, WaitReason::Starting { tasks: starting_count }),
        (unplaced_count, WaitReason::Capacity { reason: MANAGED_SCALING_REASON.to_owned() }),
        (checking_count, WaitReason::HealthChecks { tasks: checking_count }),
        (registering_count, WaitReason::Registration { tasks: registering_count }),
        (min_ready_count, WaitReason::MinReady { tasks: min_ready_count, until: min_ready_end }),
    ];
    steps.into_iter().find(|(task_count, _)| *task_count > 0).map(|(_, wait_reason)| wait_reason)
}

fn is_awaiting_instance(TrackedTask { task, observed_at, .. }: &TrackedTask) -> bool {
    observed_at.is_some()
        && task.capacity.get_pool() == CapacityPool::AutoScaling
        && task.status == TaskStatus::Provisioning
        && task.container_instance.is_none()
}

fn is_registering(input: &PlanningInput, tracked_task: &TrackedTask) -> bool {
    let has_healthy_containers = (input.record.find_revision(&tracked_task.revision))
        .is_some_and(|revision| tracked_task.has_healthy_containers(&revision.definition_summary));
    let is_awaiting_call = |registration: &Registration| {
        registration.get_health().is_none()
            && (has_healthy_containers || registration.is_in_target_group())
    };
    let is_awaiting_health_check = |registration: &Registration| {
        registration.get_health().is_some() && !registration.is_passing()
    };
    !tracked_task.has_resolved_endpoints
        || (tracked_task.registrations.iter().any(is_awaiting_call)
            && !tracked_task.registrations.iter().any(is_awaiting_health_check))
}

/// Returns `Draining` while `scale_down_tasks` or terminating tasks have undrained registrations, and
/// then `Stopping` until their StopTask calls are accepted.
pub fn find_scale_down_wait_reason(
    input: &PlanningInput,
    scale_down_tasks: &[&TrackedTask],
    actions: &DirectActions,
) -> Option<WaitReason> {
    let PlanningInput { resources, inventory, now, .. } = *input;
    let terminating_tasks = inventory
        .tasks
        .values()
        .filter(|tracked_task| tracked_task.readiness == Readiness::Terminating);
    let (mut draining_count, mut last_interval) = (0, (now, now));
    for TrackedTask { registrations, .. } in
        scale_down_tasks.iter().copied().chain(terminating_tasks)
    {
        let mut last_actions =
            registrations.iter().filter_map(Registration::get_last_action).peekable();
        if last_actions.peek().is_none() {
            continue;
        }
        let task_interval = (registrations.iter())
            .filter_map(|registration| {
                get_drain_interval(registration, resources, input.get_policy())
            })
            .max_by_key(|(_, until)| *until);
        let is_drained = registrations.iter().all(Registration::is_absent)
            && task_interval.is_none_or(|(_, until)| until <= now);
        if !is_drained || last_actions.any(|action| action == RegistrationAction::Register) {
            draining_count += 1;
            last_interval = task_interval
                .filter(|(_, until)| *until >= last_interval.1)
                .unwrap_or(last_interval);
        }
    }
    let stopping_count = (scale_down_tasks.len() as u32)
        .saturating_sub(draining_count)
        .max(actions.stops.len() as u32);
    let (since, until) = last_interval;
    match (draining_count, stopping_count) {
        (0, 0) => None,
        (0, task_count) => Some(WaitReason::Stopping { tasks: task_count }),
        (task_count, _) => Some(WaitReason::Draining { tasks: task_count, since, until }),
    }
}
