use super::builder::{InputBuilder, get_direct_actions, list_step_tasks};
use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, build_running_task, build_target, build_target_group, stop_task,
};
use crate::inventory::{
    AddressOwner, Registration, RegistrationAction, RegistrationState, TargetListing, TrafficSource,
};
use crate::model::{StopCause, TargetHealth, seconds};

/// Builds an available rollout whose last old task, `t0`, has a registration in `state`.
fn build_last_old_task(state: RegistrationState) -> InputBuilder {
    let mut builder =
        InputBuilder::new(1, 4).with_policy(|policy| policy.min_drain_seconds = Some(20));
    builder.inventory.tasks[0].registrations[0].state = state;
    builder
}

/// Builds a rollout whose stopped task `t0` has a healthy target in a group shared with another service.
fn build_shared_orphan(address_owner: Option<AddressOwner>) -> InputBuilder {
    let mut builder = InputBuilder::new(4, 0);
    let health = (0..9).map(|index| (build_target(index), TargetHealth::Healthy)).collect();
    let listing =
        TargetListing { traffic_source: &build_target_group(), health, requested_at: NOW };
    builder.inventory.observe_target_group(&listing, NOW);
    stop_task(&mut builder.inventory.tasks[0], StopCause::Interrupted);
    builder.inventory.tasks[0].registrations[0].address_owner =
        address_owner.map(|owner| (owner, NOW));
    builder
}

#[test]
fn registers_a_target_only_after_the_claim_contains_it() {
    let mut builder = InputBuilder::new(4, 0).with_task(build_running_task(4, NEW_REVISION));
    assert!(list_step_tasks(&builder.compute_plan(), RegistrationAction::Register).is_empty());
    builder.inventory.tasks[4].registrations[0].is_persisted = true;
    assert_eq!(list_step_tasks(&builder.compute_plan(), RegistrationAction::Register), ["t4"]);
}

#[test]
fn registers_in_cloud_map_only_after_the_targets_are_healthy() {
    for (health, expected_task_ids) in
        [(TargetHealth::Initial, vec![]), (TargetHealth::Healthy, vec!["t4"])]
    {
        let mut builder = InputBuilder::new(4, 1);
        let registrations = &mut builder.inventory.tasks[4].registrations;
        registrations[0].state = RegistrationState::Registered(health);
        registrations.push(Registration::new(
            TrafficSource::CloudMapService("srv-1".into()),
            build_target(4),
        ));
        assert_eq!(
            list_step_tasks(&builder.compute_plan(), RegistrationAction::Register),
            expected_task_ids
        );
    }
}

#[test]
fn stops_a_task_only_after_draining_and_min_drain_seconds() {
    let cases = [
        (RegistrationState::Registered(TargetHealth::Healthy), 0),
        (RegistrationState::Unconfirmed(RegistrationAction::Deregister), 0),
        (RegistrationState::Draining { since: NOW - seconds(500) }, 0),
        (RegistrationState::Deregistered { since: NOW - seconds(19) }, 0),
        (RegistrationState::Deregistered { since: NOW - seconds(20) }, 1),
        (RegistrationState::NeverRegistered, 1),
    ];
    for (state, expected_count) in cases {
        let plan = build_last_old_task(state.clone()).compute_plan();
        assert_eq!(get_direct_actions(&plan).stops.len(), expected_count, "{state:?}");
    }
}

#[test]
fn schedules_a_plan_for_the_end_of_min_drain_seconds() {
    let plan = build_last_old_task(RegistrationState::Deregistered { since: NOW - seconds(15) })
        .compute_plan();
    assert_eq!(plan.replan_at, NOW + seconds(5));
    assert!(plan.is_deadline_suspended);
}

#[test]
fn deregisters_a_stopped_tasks_target_without_a_lookup_if_the_group_is_not_shared() {
    let mut builder = InputBuilder::new(4, 0);
    stop_task(&mut builder.inventory.tasks[0], StopCause::Interrupted);
    assert_eq!(list_step_tasks(&builder.compute_plan(), RegistrationAction::Deregister), ["t0"]);
}

#[test]
fn handles_a_stopped_tasks_target_in_a_shared_group_according_to_the_address_owner() {
    // The counts are of address lookups, disowned registrations and deregistrations.
    let cases = [
        (None, [1, 0, 0]),
        (Some(AddressOwner::GroupMember), [0, 1, 0]),
        (Some(AddressOwner::UnrelatedTask), [0, 0, 1]),
        (Some(AddressOwner::Unassigned { since: NOW }), [0, 0, 0]),
        (Some(AddressOwner::Unassigned { since: NOW - seconds(200) }), [0, 1, 0]),
    ];
    for (address_owner, expected_counts) in cases {
        let plan = build_shared_orphan(address_owner).compute_plan();
        let actions = get_direct_actions(&plan);
        let action_counts = [
            actions.address_lookups.len(),
            actions.disowned_registrations.len(),
            actions.registration_steps.len(),
        ];
        assert_eq!(action_counts, expected_counts, "{address_owner:?}");
    }
}
