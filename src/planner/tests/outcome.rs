use super::builder::{InputBuilder, build_failure, find_outcome, find_rollback_message};
use crate::inventory::LaunchState;
use crate::inventory::test_tasks::{NOW, build_launch, build_target_group};
use crate::model::{Diagnostic, Phase, RolloutOutcome, WaitReason, seconds};
use crate::rollout::RolloutEvent;

#[test]
fn becomes_available_with_old_tasks_left_and_succeeds_without_them() {
    let plan = InputBuilder::new(1, 4).compute_plan();
    assert_eq!((plan.phase, plan.events), (Phase::Serving, vec![RolloutEvent::BecameAvailable]));
    assert_eq!(
        find_outcome(&InputBuilder::new(0, 4).compute_plan()),
        Some(&RolloutOutcome::Succeeded)
    );
}

#[test]
fn does_not_succeed_on_a_stale_observation() {
    let mut builder = InputBuilder::new(0, 4);
    builder.inventory.tasks[0].observed_at = Some(NOW - seconds(21));
    let plan = builder.compute_plan();
    assert_eq!((plan.events, plan.wait_reason), (vec![], Some(WaitReason::Inventory)));
    assert!(plan.is_deadline_suspended);
}

#[test]
fn does_not_succeed_while_untracked_tasks_may_exist() {
    let mut builder = InputBuilder::new(0, 4);
    builder.observations.has_possible_untracked_tasks = true;
    assert_eq!(find_outcome(&builder.compute_plan()), None);
}

#[test]
fn rolls_back_on_a_fatal_error_only_if_a_task_may_have_been_launched() {
    let cases = [
        (
            LaunchState::Persisted,
            vec![RolloutEvent::from_outcome(RolloutOutcome::Failed { failure: build_failure() })],
        ),
        (LaunchState::InFlight, vec![]),
        (
            LaunchState::Unconfirmed { since: NOW },
            vec![RolloutEvent::RollbackStarted(build_failure())],
        ),
    ];
    for (launch_state, expected_events) in cases {
        let mut builder = InputBuilder::new(4, 0);
        builder.observations.fatal_error = Some(build_failure());
        builder.inventory.launches.push(build_launch(1, launch_state));
        assert_eq!(builder.compute_plan().events, expected_events, "{launch_state:?}");
    }
}

#[test]
fn finishes_a_rollback_when_only_stable_tasks_remain() {
    let compute_rollback_plan = |new_count| {
        InputBuilder::new(4, new_count)
            .with_event(RolloutEvent::RollbackStarted(build_failure()))
            .compute_plan()
    };
    assert_eq!(find_outcome(&compute_rollback_plan(1)), None);
    assert!(matches!(
        find_outcome(&compute_rollback_plan(0)),
        Some(RolloutOutcome::RolledBack { .. })
    ));
}

#[test]
fn reports_both_errors_when_the_rollback_fails() {
    let mut builder =
        InputBuilder::new(3, 0).with_event(RolloutEvent::RollbackStarted(build_failure()));
    builder.observations.fatal_error = Some(Diagnostic::new("denied").into());
    let plan = builder.compute_plan();
    let Some(RolloutOutcome::Failed { failure }) = find_outcome(&plan) else { panic!("{plan:?}") };
    assert_eq!(failure.diagnostic.message, "test failure; the rollback failed too: denied");
}

#[test]
fn rolls_back_when_the_target_group_is_deleted() {
    let mut builder = InputBuilder::new(4, 1);
    builder.resources.missing_traffic_sources.insert(build_target_group());
    assert_eq!(
        find_rollback_message(&builder.compute_plan()),
        Some("target group web no longer exists")
    );
}
