//! Transfers a stopped task's target to the task of the same service that reuses its address.

use std::collections::BTreeSet;

use super::registration::{Registration, RegistrationAction, RegistrationState};
use super::resources::Resources;
use super::tasks::TaskInventory;
use super::tracked_task::TrackedTask;
use crate::model::{TargetHealth, Time, timing};

/// Moves each registered target of a terminating task to the live task at the same address, which may
/// already receive traffic through it. If the target is unhealthy or the live task was just launched,
/// the target is not moved, because a new registration is faster.
pub fn transfer_reused_targets(inventory: &mut TaskInventory, resources: &Resources, now: Time) {
    let can_route_traffic = |registration: &Registration| {
        let is_unhealthy = matches!(registration.get_health(), Some(TargetHealth::Unhealthy(_)));
        registration.is_in_target_group()
            && registration.pending_action.is_none()
            // A deregister call with an unknown outcome may have left the target registered.
            && matches!(registration.state, RegistrationState::Registered(_) | RegistrationState::Unconfirmed(_))
            && !(is_unhealthy && now - registration.observed_at <= timing::MAX_OBSERVATION_AGE)
    };
    let to_endpoint = |(_, registration): (&TrackedTask, &Registration)| {
        (registration.traffic_source.clone(), registration.target.clone())
    };
    let orphaned_endpoints: BTreeSet<_> = (inventory.iter_registrations())
        .filter(|(tracked_task, registration)| {
            tracked_task.is_terminating() && can_route_traffic(registration)
        })
        .map(to_endpoint)
        .collect();
    if orphaned_endpoints.is_empty() {
        return;
    }
    let is_possibly_serving = |(tracked_task, registration): &(&TrackedTask, &Registration)| {
        !tracked_task.is_terminating()
            && (now - tracked_task.launched_at > timing::MAX_OBSERVATION_AGE
                || registration.get_last_action().is_some())
    };
    let reused_endpoints: Vec<_> = (inventory.iter_registrations())
        .filter(is_possibly_serving)
        .map(to_endpoint)
        .filter(|endpoint| orphaned_endpoints.contains(endpoint))
        .collect();
    for (traffic_source, target) in reused_endpoints {
        let live_tasks =
            inventory.tasks.values_mut().filter(|tracked_task| !tracked_task.is_terminating());
        let Some(live_registration) = live_tasks
            .flat_map(|tracked_task| &mut tracked_task.registrations)
            .find(|registration| registration.has_endpoint(&traffic_source, &target))
        else {
            continue;
        };
        live_registration.has_never_had_traffic = false;
        live_registration.health_valid_from =
            now + resources.get_unhealthy_detection_time(&traffic_source);
        if matches!(
            live_registration.state,
            RegistrationState::NeverRegistered | RegistrationState::Registered(_)
        ) {
            live_registration.state = RegistrationState::Unconfirmed(RegistrationAction::Register);
        }
        for tracked_task in
            inventory.tasks.values_mut().filter(|tracked_task| tracked_task.is_terminating())
        {
            tracked_task
                .registrations
                .retain(|registration| !registration.has_endpoint(&traffic_source, &target));
        }
    }
}
