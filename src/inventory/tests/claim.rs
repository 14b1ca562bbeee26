use std::time::Duration;

use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, OLD_REVISION, build_inventory, build_launch, build_ready_task,
    build_routed_record, build_running_task, build_target,
};
use crate::inventory::{
    LaunchState, RegistrationAction, RegistrationState, Resources, TaskInventory, assess_tasks,
    build_claim, has_unpersisted_intents, mark_persisted, resolve_absent_registrations,
    restore_from_claim,
};
use crate::model::{Scheduler, seconds, timing};
use crate::rollout::Claim;

/// Builds an inventory with one drafted launch and one target that is not persisted.
fn build_unpersisted_inventory() -> TaskInventory {
    let mut inventory = build_inventory([build_running_task(0, NEW_REVISION)]);
    inventory.launches.push(build_launch(2, LaunchState::Drafted));
    assess_tasks(
        &mut inventory,
        &build_routed_record(Scheduler::Direct),
        &Resources::default(),
        NOW,
    );
    inventory
}

fn restore_claim_after_delay(delay: Duration) -> TaskInventory {
    let claim = Claim {
        written_at: NOW,
        ..build_claim(&build_unpersisted_inventory(), &Claim::default(), NOW)
    };
    let mut inventory = TaskInventory::default();
    restore_from_claim(&mut inventory, &claim, NOW + delay);
    inventory
}

#[test]
fn marks_only_the_intents_in_the_written_claim_as_persisted() {
    let mut inventory = build_unpersisted_inventory();
    mark_persisted(&mut inventory, &Claim::default());
    assert_eq!(inventory.launches[0].state, LaunchState::Drafted);
    assert!(!inventory.tasks[0].registrations[0].is_persisted);
    let claim = build_claim(&inventory, &Claim::default(), NOW);
    mark_persisted(&mut inventory, &claim);
    assert_eq!(inventory.launches[0].state, LaunchState::Persisted);
    assert!(!has_unpersisted_intents(&inventory));
}

#[test]
fn restores_launches_and_targets_as_unconfirmed() {
    let inventory = restore_claim_after_delay(seconds(1));
    assert!(inventory.launches[0].is_unconfirmed());
    let registration = &inventory.tasks[0].registrations[0];
    assert_eq!(registration.target, build_target(0));
    assert_eq!(registration.state, RegistrationState::Unconfirmed(RegistrationAction::Register));
}

#[test]
fn discards_launches_whose_tokens_may_have_expired_but_keeps_targets() {
    let inventory = restore_claim_after_delay(timing::MAX_CLOCK_SKEW);
    assert!(inventory.launches.is_empty());
    assert_eq!(inventory.iter_registrations().count(), 1);
}

#[test]
fn treats_an_absent_target_as_never_registered_only_if_the_claim_lacks_it() {
    let deregistered_state =
        RegistrationState::Deregistered { since: NOW + timing::READ_CONSISTENCY_DELAY };
    for (is_persisted, expected_state) in
        [(true, deregistered_state), (false, RegistrationState::NeverRegistered)]
    {
        let mut inventory = build_inventory([build_ready_task(0, OLD_REVISION)]);
        let registration = &mut inventory.tasks[0].registrations[0];
        registration.state = RegistrationState::Deregistered { since: NOW };
        registration.is_persisted = is_persisted;
        resolve_absent_registrations(
            &mut inventory,
            &build_routed_record(Scheduler::Direct),
            &Resources::default(),
        );
        assert_eq!(inventory.tasks[0].registrations[0].state, expected_state);
    }
}
