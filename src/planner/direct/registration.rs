//! Plans each task's next step: register a retained task, or deregister, drain and stop an excess task.

use super::orphaned_targets::plan_orphaned_targets;
use super::task_selection::TaskSelection;
use crate::inventory::{
    Registration, RegistrationAction, RegistrationState, Resources, StopState, TrackedTask,
    find_undescribed_instance,
};
use crate::model::{RolloutPolicy, Time, timing};
use crate::planner::actions::{DirectActions, RegistrationStep};
use crate::planner::input::PlanningInput;
use crate::planner::plan::Plan;

pub fn plan_registrations(
    input: &PlanningInput,
    selection: &TaskSelection,
    scale_down_tasks: &[&TrackedTask],
    actions: &mut DirectActions,
    plan: &mut Plan,
) {
    let orphaned_endpoints = plan_orphaned_targets(input, actions);
    for tracked_task in selection
        .iter_retained_tasks()
        .filter(|tracked_task| tracked_task.has_confirmed_address(input.now))
    {
        let steps = (tracked_task.registrations.iter())
            .filter(|registration| {
                registration.is_call_required(RegistrationAction::Register)
                    && can_register(input, tracked_task, registration)
                    && !orphaned_endpoints
                        .contains(&(&registration.traffic_source, &registration.target))
            })
            .map(|registration| {
                RegistrationStep::new(tracked_task, registration, RegistrationAction::Register)
            });
        actions.registration_steps.extend(steps);
    }
    if selection.excess_tasks.iter().any(|tracked_task| tracked_task.has_possibly_stale_reads()) {
        plan.schedule_replan(input.now + timing::MAX_POLL_INTERVAL);
    }
    // A task with no recent observation may have stopped, and a task with unresolved endpoints may be
    // receiving its target's traffic. Tasks with unresolved endpoints are not stopped until that is known.
    let has_unconfirmed_targets = |tracked_task: &TrackedTask| {
        !tracked_task.has_confirmed_address(input.now) && !tracked_task.registrations.is_empty()
    };
    let is_unresolved_stop_deferred =
        scale_down_tasks.iter().any(|tracked_task| !tracked_task.has_resolved_endpoints)
            && selection.iter().any(has_unconfirmed_targets);
    for tracked_task in scale_down_tasks {
        if tracked_task.has_resolved_endpoints || !is_unresolved_stop_deferred {
            plan_task_shutdown(input, tracked_task, actions, plan);
        }
    }
}

fn can_register(
    input: &PlanningInput,
    tracked_task: &TrackedTask,
    registration: &Registration,
) -> bool {
    if registration.is_in_target_group() {
        return registration.is_persisted;
    }
    // Cloud Map does not check an instance's health, so the containers and targets must be healthy first.
    let revision = input.record.find_revision(&tracked_task.revision);
    let mut targets =
        tracked_task.registrations.iter().filter(|registration| registration.is_in_target_group());
    revision
        .is_some_and(|revision| tracked_task.has_healthy_containers(&revision.definition_summary))
        && targets.all(Registration::is_passing)
}

/// Deregisters `tracked_task`, and stops it once no traffic source can send it traffic.
fn plan_task_shutdown(
    input: &PlanningInput,
    tracked_task: &TrackedTask,
    actions: &mut DirectActions,
    plan: &mut Plan,
) {
    if tracked_task.has_confirmed_address(input.now) {
        let steps = (tracked_task.registrations.iter())
            .filter(|registration| registration.is_call_required(RegistrationAction::Deregister))
            .map(|registration| {
                RegistrationStep::new(tracked_task, registration, RegistrationAction::Deregister)
            });
        actions.registration_steps.extend(steps);
    }
    // An inherited task's registrations are unknown until the task and its container instance are
    // described. If it has no address after that, it cannot have been registered.
    let has_undescribed_instance = || {
        let revision = input.record.find_revision(&tracked_task.revision);
        revision.is_some_and(|revision| {
            find_undescribed_instance(tracked_task, revision, input.resources).is_some()
        })
    };
    let has_unknown_registrations = tracked_task.is_inherited
        && !tracked_task.has_resolved_endpoints
        && (tracked_task.observed_at.is_none() || has_undescribed_instance());
    let reused_address_end_time = input.inventory.released_addresses.get_traffic_end_time(
        tracked_task,
        input.resources,
        input.get_policy(),
    );
    let stoppable_at = (tracked_task.registrations.iter())
        .map(|registration| get_traffic_end_time(registration, input))
        .chain(reused_address_end_time)
        .fold(tracked_task.stoppable_at, Time::max);
    if stoppable_at > input.now {
        plan.schedule_replan(stoppable_at);
    } else if tracked_task.stop_state != StopState::InFlight
        && !has_unknown_registrations
        && !tracked_task.has_possibly_stale_reads()
    {
        actions.stops.push(tracked_task.task.id.clone());
    }
}

/// Returns when `registration` can no longer route traffic, or `Time::NEVER` if that is not known yet.
fn get_traffic_end_time(registration: &Registration, input: &PlanningInput) -> Time {
    match registration.state {
        _ if registration.pending_action.is_some() => Time::NEVER,
        RegistrationState::NeverRegistered => Time::EPOCH,
        _ if registration.is_deregistered_without_traffic() => Time::EPOCH,
        RegistrationState::Deregistered { since } => (input.resources)
            .get_min_drain_duration(&registration.traffic_source, input.get_policy())
            .map_or(Time::NEVER, |min_duration| since + min_duration),
        RegistrationState::Unconfirmed(_)
        | RegistrationState::Registered(_)
        | RegistrationState::Draining { .. } => Time::NEVER,
    }
}

/// Returns the start time and the expected end time of draining, if `registration` is deregistered.
pub fn get_drain_interval(
    registration: &Registration,
    resources: &Resources,
    policy: &RolloutPolicy,
) -> Option<(Time, Time)> {
    let traffic_source = &registration.traffic_source;
    let get_min_duration =
        || resources.get_min_drain_duration(traffic_source, policy).unwrap_or_default();
    match registration.state {
        RegistrationState::Draining { since } => {
            let delay = resources.get_deregistration_delay(traffic_source).unwrap_or_default();
            Some((since, since + get_min_duration().max(delay)))
        }
        RegistrationState::Deregistered { since } => Some((since, since + get_min_duration())),
        _ => None,
    }
}
