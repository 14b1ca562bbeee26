//! Converts between a `TaskInventory` and its `Claim`, which stores the state that the next owner
//! process cannot read from AWS.

use super::launch::{Launch, LaunchState};
use super::registration::{Registration, RegistrationState, TrafficSource};
use super::resources::Resources;
use super::tasks::TaskInventory;
use super::tracked_task::TrackedTask;
use crate::model::{Time, timing};
use crate::rollout::{Claim, ServiceRecord};

/// Returns `persisted_claim` updated with the launches, recently launched tasks and targets of `inventory`.
pub fn build_claim(inventory: &TaskInventory, persisted_claim: &Claim, now: Time) -> Claim {
    let mut claim = Claim {
        owner: persisted_claim.owner.clone(),
        written_at: persisted_claim.written_at,
        pre_deploy_run: persisted_claim.pre_deploy_run.clone(),
        launch_intents: inventory.launches.iter().map(|launch| launch.intent.clone()).collect(),
        unknown_fields: persisted_claim.unknown_fields.clone(),
        ..Claim::default()
    };
    for (task_id, tracked_task) in &inventory.tasks {
        let is_possibly_unlisted = (tracked_task.running_since)
            .is_none_or(|running_since| now - running_since < timing::READ_CONSISTENCY_DELAY);
        let has_targets = tracked_task.registrations.iter().any(Registration::is_in_target_group);
        if is_possibly_unlisted && !has_targets && !tracked_task.is_terminating() {
            claim
                .starting_tasks
                .entry(tracked_task.revision.clone())
                .or_default()
                .push(task_id.clone());
        }
        let registrations = (tracked_task.registrations.iter())
            .filter(|registration| !(tracked_task.is_terminating() && registration.is_finished()));
        for registration in registrations {
            let TrafficSource::TargetGroup(group_arn) = &registration.traffic_source else {
                continue;
            };
            let group_index = (claim.target_groups.iter())
                .position(|claimed_arn| claimed_arn == group_arn)
                .unwrap_or(claim.target_groups.len());
            if group_index == claim.target_groups.len() {
                claim.target_groups.push(group_arn.clone());
            }
            claim
                .targets
                .entry(task_id.clone())
                .or_default()
                .push((group_index, registration.target.clone()));
        }
    }
    claim.starting_tasks.values_mut().for_each(|task_ids| task_ids.sort());
    claim
}

/// Marks the launches and targets in `claim` as persisted, which allows their calls to be sent.
pub fn mark_persisted(inventory: &mut TaskInventory, claim: &Claim) {
    for launch in
        inventory.launches.iter_mut().filter(|launch| launch.state == LaunchState::Drafted)
    {
        if claim.launch_intents.iter().any(|intent| intent.token == launch.intent.token) {
            launch.state = LaunchState::Persisted;
        }
    }
    for (task_id, tracked_task) in &mut inventory.tasks {
        if tracked_task.registrations.iter().all(|registration| registration.is_persisted) {
            continue;
        }
        let claimed_targets =
            claim.targets.get(task_id).map(|targets| targets.as_slice()).unwrap_or_default();
        for registration in &mut tracked_task.registrations {
            let TrafficSource::TargetGroup(group_arn) = &registration.traffic_source else {
                continue;
            };
            registration.is_persisted |= claimed_targets.iter().any(|(group_index, target)| {
                *target == registration.target
                    && claim.target_groups.get(*group_index) == Some(group_arn)
            });
        }
    }
}

/// Adds the unconfirmed launches, tasks and targets of the previous owner's `claim`. `inventory` must
/// already contain every claimed task that DescribeTasks returned.
pub fn restore_from_claim(inventory: &mut TaskInventory, claim: &Claim, now: Time) {
    // The tokens of an older claim may have expired, and resending them would launch duplicate tasks.
    if now - claim.written_at < timing::MAX_CLOCK_SKEW {
        let state = LaunchState::Unconfirmed { since: now };
        inventory.launches = claim
            .launch_intents
            .iter()
            .map(|intent| Launch { intent: intent.clone(), state })
            .collect();
        for (revision_id, task_ids) in &claim.starting_tasks {
            for task_id in task_ids {
                let build_task = || TrackedTask::from_id(task_id.clone(), revision_id.clone(), now);
                inventory.tasks.entry(task_id.clone()).or_insert_with(build_task).is_inherited =
                    true;
            }
        }
    }
    for (task_id, targets) in &claim.targets {
        let registrations = targets.iter().filter_map(|(group_index, target)| {
            let traffic_source =
                TrafficSource::TargetGroup(claim.target_groups.get(*group_index)?.clone());
            Some(Registration {
                is_persisted: true,
                ..Registration::new_inherited(traffic_source, target.clone())
            })
        });
        let tracked_task = inventory.get_or_insert_lost_task(task_id, now);
        tracked_task.registrations.extend(registrations);
        tracked_task.is_inherited = true;
    }
}

/// Whether the restored claim may be incomplete: it lacks a live task's target, or no live task has a
/// target to compare with it.
pub fn has_possible_unclaimed_targets(inventory: &TaskInventory) -> bool {
    let live_targets = (inventory.iter_registrations()).filter(|(tracked_task, registration)| {
        registration.is_in_target_group() && !tracked_task.is_terminating()
    });
    live_targets.map(|(_, registration)| registration.is_persisted).min() != Some(true)
}

/// Classifies each inherited registration that its traffic source does not list: `NeverRegistered` if
/// the previous owner cannot have registered it, and otherwise just deregistered.
pub fn resolve_absent_registrations(
    inventory: &mut TaskInventory,
    record: &ServiceRecord,
    resources: &Resources,
) {
    for tracked_task in inventory.tasks.values_mut() {
        let has_healthy_containers =
            (record.find_revision(&tracked_task.revision)).is_none_or(|revision| {
                tracked_task.has_healthy_containers(&revision.definition_summary)
            });
        let has_persisted_targets = (tracked_task.registrations.iter())
            .all(|registration| registration.is_persisted || !registration.is_in_target_group());
        for registration in &mut tracked_task.registrations {
            let RegistrationState::Deregistered { since } = registration.state else { continue };
            // A stale listing may omit a registration that still exists.
            let since = since + timing::READ_CONSISTENCY_DELAY;
            // The previous owner's register call may still be in flight.
            registration.has_unconfirmed_register = match &registration.traffic_source {
                TrafficSource::TargetGroup(_) => registration.is_persisted,
                TrafficSource::CloudMapService(service_arn) => {
                    // A task that is unhealthy now may have been registered earlier, so DNS caches may
                    // still contain its address.
                    let ttl = resources.get_dns_ttl(service_arn).unwrap_or(timing::DEFAULT_DNS_TTL);
                    tracked_task.stoppable_at = tracked_task.stoppable_at.max(since + ttl);
                    has_healthy_containers && has_persisted_targets
                }
            };
            registration.state = if registration.has_unconfirmed_register {
                RegistrationState::Deregistered { since }
            } else {
                RegistrationState::NeverRegistered
            };
        }
    }
}

/// Whether a RunTask or RegisterTargets call is blocked until the claim is written.
pub fn has_unpersisted_intents(inventory: &TaskInventory) -> bool {
    let is_unpersisted = |(tracked_task, registration): (&TrackedTask, &Registration)| {
        registration.is_in_target_group()
            && !registration.is_persisted
            && !tracked_task.is_terminating()
    };
    inventory.launches.iter().any(|launch| launch.state == LaunchState::Drafted)
        || inventory.iter_registrations().any(is_unpersisted)
}
