use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, OLD_REVISION, build_inventory, build_ready_task, build_routed_record,
    build_running_task, build_target, build_target_group, edit_task, stop_task,
};
use crate::inventory::{
    RegistrationAction, RegistrationState, Resources, TargetListing, TaskInventory, TrackedTask,
    assess_tasks,
};
use crate::model::{RolloutPolicy, Scheduler, StopCause, TargetHealth, seconds, timing};

/// Builds an inventory with a stopped task whose target is registered, and a live task at its address.
fn build_reused_address(health: TargetHealth, live_task_age_seconds: u32) -> TaskInventory {
    let mut stopped_task = build_ready_task(0, OLD_REVISION);
    stopped_task.registrations[0].state = RegistrationState::Registered(health);
    stop_task(&mut stopped_task, StopCause::Interrupted);
    let mut live_task = build_running_task(1, NEW_REVISION);
    edit_task(&mut live_task, |task| task.ip.clone_from(&stopped_task.task.ip));
    live_task.launched_at = NOW - seconds(live_task_age_seconds);
    let mut inventory = build_inventory([stopped_task, live_task]);
    assess_tasks(
        &mut inventory,
        &build_routed_record(Scheduler::Direct),
        &Resources::default(),
        NOW,
    );
    inventory
}

#[test]
fn transfers_a_healthy_target_to_the_task_that_reuses_its_address() {
    let inventory = build_reused_address(TargetHealth::Healthy, 100);
    assert_eq!(inventory.tasks.len(), 1);
    let registration = &inventory.tasks[0].registrations[0];
    assert_eq!(registration.state, RegistrationState::Unconfirmed(RegistrationAction::Register));
    assert!(!registration.has_never_had_traffic);
}

#[test]
fn ignores_the_health_of_a_transferred_target_until_its_checks_could_have_failed() {
    let mut inventory = build_reused_address(TargetHealth::Healthy, 100);
    let registration = &mut inventory.tasks[0].registrations[0];
    let valid_from =
        NOW + timing::DEFAULT_UNHEALTHY_DETECTION_TIME + timing::READ_CONSISTENCY_DELAY;
    registration.observe_health(Some(&TargetHealth::Healthy), false, valid_from - seconds(1), NOW);
    assert!(!registration.is_passing() && registration.is_possibly_passing());
    registration.observe_health(Some(&TargetHealth::Healthy), false, valid_from, NOW);
    assert!(registration.is_passing());
}

#[test]
fn does_not_transfer_an_unhealthy_target_or_to_a_task_that_was_just_launched() {
    for (health, age_seconds) in
        [(TargetHealth::Unhealthy(String::new()), 100), (TargetHealth::Healthy, 5)]
    {
        let inventory = build_reused_address(health, age_seconds);
        assert_eq!(inventory.tasks.len(), 2);
        assert_eq!(inventory.tasks[1].registrations[0].state, RegistrationState::NeverRegistered);
    }
}

#[test]
fn extends_the_traffic_end_time_only_for_a_task_that_may_have_the_released_address() {
    let inventory = build_reused_address(TargetHealth::Healthy, 5);
    let get_end_time = |tracked_task: &TrackedTask| {
        inventory.released_addresses.get_traffic_end_time(
            tracked_task,
            &Resources::default(),
            &RolloutPolicy::default(),
        )
    };
    let expected_end_time = Some(NOW + timing::MAX_PLAN_AGE + timing::DEFAULT_DEREGISTRATION_DELAY);
    assert_eq!(get_end_time(&inventory.tasks[1]), expected_end_time);
    assert_eq!(
        get_end_time(&TrackedTask::from_id("new".into(), NEW_REVISION.into(), NOW)),
        expected_end_time
    );
    assert_eq!(get_end_time(&build_ready_task(2, NEW_REVISION)), None);
}

#[test]
fn marks_a_target_group_shared_when_it_lists_another_owners_target() {
    let traffic_source = build_target_group();
    let mut inventory = build_inventory([build_ready_task(0, OLD_REVISION)]);
    for (target_count, should_be_shared) in [(1, false), (2, true)] {
        let health =
            (0..target_count).map(|index| (build_target(index), TargetHealth::Healthy)).collect();
        inventory.observe_target_group(
            &TargetListing { traffic_source: &traffic_source, health, requested_at: NOW },
            NOW,
        );
        assert_eq!(inventory.is_shared(&traffic_source, NOW), should_be_shared);
    }
    assert!(!inventory.is_shared(&traffic_source, NOW + timing::RESYNC_INTERVAL));
}
