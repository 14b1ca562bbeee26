use super::builder::{InputBuilder, find_rollback_message, get_direct_actions};
use crate::inventory::LaunchState;
use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, build_launch, build_running_task, stop_task,
};
use crate::model::{StopCause, WaitReason, seconds};

/// Builds a rollout with `ready_count` ready new tasks and `failure_count` that stopped with `cause` at `NOW`.
fn build_rollout_with_failures(
    ready_count: u32,
    failure_count: u32,
    cause: StopCause,
) -> InputBuilder {
    let mut builder = InputBuilder::new(4, ready_count);
    builder.observations.has_launched = true;
    (0..failure_count).fold(builder, |builder, index| {
        let mut tracked_task = build_running_task(100 + index, NEW_REVISION);
        stop_task(&mut tracked_task, cause);
        builder.with_task(tracked_task)
    })
}

#[test]
fn rolls_back_when_at_least_three_failures_outnumber_the_surviving_tasks() {
    for (ready_count, failure_count, should_roll_back) in
        [(0, 2, false), (0, 3, true), (2, 3, true), (3, 3, false)]
    {
        let plan = build_rollout_with_failures(ready_count, failure_count, StopCause::Exited)
            .compute_plan();
        assert_eq!(
            find_rollback_message(&plan).is_some(),
            should_roll_back,
            "{ready_count} ready, {failure_count} failed"
        );
    }
}

#[test]
fn reports_the_exit_code_and_cancels_launches_when_the_revision_fails() {
    let plan = build_rollout_with_failures(1, 3, StopCause::Exited).compute_plan();
    assert_eq!(
        find_rollback_message(&plan),
        Some("3 of 4 new tasks exited with code 1 (container app)")
    );
    let actions = get_direct_actions(&plan);
    assert!(actions.launches.drafts.is_empty() && actions.registration_steps.is_empty());
}

#[test]
fn backs_off_but_does_not_roll_back_for_failures_that_aws_caused() {
    let plan = build_rollout_with_failures(0, 3, StopCause::Transient).compute_plan();
    assert_eq!((plan.events.len(), plan.actions.get_launch_count()), (0, 0));
    assert!(
        matches!(plan.wait_reason, Some(WaitReason::CrashLoop { until, .. }) if until == NOW + seconds(4))
    );
}

#[test]
fn launches_one_task_at_a_time_after_the_backoff() {
    let mut builder = build_rollout_with_failures(0, 2, StopCause::Exited);
    builder.compute_plan();
    builder
        .inventory
        .task_failures
        .values_mut()
        .for_each(|failure| failure.failed_at = NOW - seconds(2));
    assert_eq!(builder.compute_plan().actions.get_launch_count(), 1);
    builder.inventory.launches.push(build_launch(1, LaunchState::InFlight));
    assert_eq!(builder.compute_plan().actions.get_launch_count(), 0);
}

#[test]
fn ends_the_backoff_when_a_task_launched_after_the_failures_is_ready() {
    let mut builder = build_rollout_with_failures(1, 2, StopCause::Exited);
    assert_eq!(builder.compute_plan().actions.get_launch_count(), 0);
    builder.inventory.tasks[4].launched_at = NOW;
    assert_eq!(builder.compute_plan().actions.get_launch_count(), 3);
}
