//! Removes the registrations of stopped tasks, whose addresses other tasks can reuse.

use std::collections::{BTreeMap, BTreeSet};

use crate::inventory::{
    AddressOwner, Readiness, Registration, RegistrationAction, TrackedTask, TrafficSource,
};
use crate::model::{Target, TargetHealth, TaskStatus, timing};
use crate::planner::actions::{DirectActions, RegistrationStep};
use crate::planner::input::PlanningInput;

pub type Endpoint<'a> = (&'a TrafficSource, &'a Target);

enum OrphanAction {
    Deregister,
    /// Another task now uses the target, so it is removed from the inventory and stays registered.
    Disown,
    LookUpAddressOwner,
    Wait,
}

/// Adds the actions for the registrations of terminating tasks. Returns the endpoints of those registrations.
pub fn plan_orphaned_targets<'a>(
    input: &PlanningInput<'a>,
    actions: &mut DirectActions,
) -> BTreeSet<Endpoint<'a>> {
    let inventory = input.inventory;
    let to_endpoint =
        |registration: &'a Registration| (&registration.traffic_source, &registration.target);
    let terminating_tasks = inventory
        .tasks
        .values()
        .filter(|tracked_task| tracked_task.readiness == Readiness::Terminating);
    let orphaned_endpoints: BTreeSet<_> = terminating_tasks
        .clone()
        .flat_map(|tracked_task| &tracked_task.registrations)
        .map(to_endpoint)
        .collect();
    if orphaned_endpoints.is_empty() {
        return orphaned_endpoints;
    }
    let reused_endpoints: BTreeMap<Endpoint, &Registration> = (inventory.iter_registrations())
        .filter(|(tracked_task, registration)| {
            tracked_task.readiness != Readiness::Terminating
                && registration.is_in_target_group()
                && orphaned_endpoints.contains(&to_endpoint(registration))
        })
        .map(|(_, registration)| (to_endpoint(registration), registration))
        .collect();
    for tracked_task in terminating_tasks {
        let idle_registrations = tracked_task
            .registrations
            .iter()
            .enumerate()
            .filter(|(_, registration)| registration.pending_action.is_none());
        for (index, registration) in idle_registrations {
            let is_registered = registration.is_call_required(RegistrationAction::Deregister);
            let action = match reused_endpoints.get(&to_endpoint(registration)) {
                // `transfer_reused_targets` did not move the target, so the live task registers it again.
                Some(live_registration)
                    if live_registration.get_last_action().is_none() && is_registered =>
                {
                    OrphanAction::Deregister
                }
                Some(_) => OrphanAction::Disown,
                None if is_registered => select_orphan_action(input, tracked_task, registration),
                None => OrphanAction::Wait,
            };
            let build_step = || {
                RegistrationStep::new(tracked_task, registration, RegistrationAction::Deregister)
            };
            match action {
                OrphanAction::Deregister => actions.registration_steps.push(build_step()),
                OrphanAction::Disown => {
                    actions.disowned_registrations.push((tracked_task.task.id.clone(), index))
                }
                OrphanAction::LookUpAddressOwner => actions.address_lookups.push(build_step()),
                OrphanAction::Wait => {}
            }
        }
    }
    orphaned_endpoints
}

/// Selects the action for a target whose address another service's task in the same group may have reused.
fn select_orphan_action(
    input: &PlanningInput,
    stopped_task: &TrackedTask,
    registration: &Registration,
) -> OrphanAction {
    let is_shared = input.inventory.is_shared(&registration.traffic_source, input.now);
    let is_possibly_reused = is_shared && stopped_task.task.status == TaskStatus::Stopped;
    // `is_shared` is unreliable after a gap in observations: every target of another service may have
    // moved to the addresses of stopped tasks.
    if !registration.is_in_target_group()
        || (!is_possibly_reused && stopped_task.has_confirmed_address(input.now))
    {
        return OrphanAction::Deregister;
    }
    let Some((address_owner, requested_at)) = registration.address_owner else {
        return OrphanAction::LookUpAddressOwner;
    };
    let is_responding =
        matches!(registration.get_health(), Some(TargetHealth::Healthy | TargetHealth::Initial));
    match address_owner {
        AddressOwner::GroupMember => OrphanAction::Disown,
        // Instance targets are excluded: only a task of the same cluster can reuse a container instance's port.
        AddressOwner::Unassigned { since }
            if is_responding && is_shared && !registration.target.is_instance_target() =>
        {
            // A target that is still healthy at `deadline` belongs to a task outside the cluster.
            let deadline =
                since + input.resources.get_unhealthy_detection_time(&registration.traffic_source);
            match (registration.observed_at >= deadline, requested_at >= deadline) {
                (false, _) => OrphanAction::Wait,
                (true, false) => OrphanAction::LookUpAddressOwner,
                (true, true) => OrphanAction::Disown,
            }
        }
        _ if input.now - requested_at > timing::MAX_OBSERVATION_AGE => {
            OrphanAction::LookUpAddressOwner
        }
        _ => OrphanAction::Deregister,
    }
}
