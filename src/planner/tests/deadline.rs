use std::time::Duration;

use super::builder::{InputBuilder, find_rollback_message};
use crate::inventory::test_tasks::{NEW_REVISION, NOW, build_running_task};
use crate::model::{RolloutOutcome, ServiceKey, seconds};
use crate::planner::deadline::ProgressTimer;
use crate::planner::plan::Plan;
use crate::rollout::RolloutEvent;

/// Builds a rollout with one new task that is not registered, and no progress for `elapsed_seconds`.
fn build_stalled_rollout(elapsed_seconds: u32) -> InputBuilder {
    let builder = InputBuilder::new(4, 0).with_task(build_running_task(4, NEW_REVISION));
    InputBuilder { time_without_progress: seconds(elapsed_seconds), ..builder }
}

/// Returns the value of a new timer 10 s after it has recorded `plan`.
fn measure_after_ten_seconds(plan: &Plan, has_admission_delay: bool) -> Duration {
    let mut timer = ProgressTimer::default();
    timer.record_plan(plan, has_admission_delay, NOW);
    timer.get_time_without_progress(NOW + seconds(10))
}

#[test]
fn rolls_back_at_the_progress_deadline_and_schedules_a_plan_for_it() {
    let plan = build_stalled_rollout(590).compute_plan();
    assert_eq!((plan.events, plan.replan_at), (vec![], NOW + seconds(10)));
    assert!(
        find_rollback_message(&build_stalled_rollout(600).compute_plan())
            .unwrap()
            .starts_with("no progress for 600 s")
    );
}

#[test]
fn does_not_apply_the_deadline_to_a_paused_or_finished_rollout() {
    for event in [RolloutEvent::Paused, RolloutEvent::from_outcome(RolloutOutcome::Succeeded)] {
        assert_eq!(build_stalled_rollout(600).with_event(event).compute_plan().events, []);
    }
}

#[test]
fn resets_the_timer_only_for_a_new_maximum_of_ready_tasks_or_minimum_of_old_tasks() {
    let mut timer = ProgressTimer::default();
    let mut plan = build_stalled_rollout(0).compute_plan();
    let steps = [(1, 4, 0), (0, 4, 1), (1, 4, 2), (2, 4, 0), (2, 4, 1), (2, 3, 0)];
    for (step_index, (ready_count, old_count, expected_seconds)) in (0..).zip(steps) {
        (plan.counts.ready_count, plan.counts.old_count) = (ready_count, old_count);
        let now = NOW + seconds(step_index);
        timer.record_plan(&plan, false, now);
        assert_eq!(
            timer.get_time_without_progress(now),
            seconds(expected_seconds),
            "step {step_index}"
        );
    }
}

#[test]
fn suspends_the_timer_during_an_admission_delay_or_a_gate() {
    let plan = build_stalled_rollout(0).compute_plan();
    assert_eq!(measure_after_ten_seconds(&plan, false), seconds(10));
    assert_eq!(measure_after_ten_seconds(&plan, true), Duration::ZERO);
    let paused_plan = build_stalled_rollout(0).with_event(RolloutEvent::Paused).compute_plan();
    assert_eq!(measure_after_ten_seconds(&paused_plan, false), Duration::ZERO);
}

#[test]
fn suspends_the_timer_for_a_quota_only_while_another_rollout_will_release_it() {
    let other_service = ServiceKey { cluster: "prod".into(), name: "other".into() };
    let progressing_rollout = InputBuilder::new(4, 0);
    let paused_rollout = InputBuilder::new(4, 0).with_event(RolloutEvent::Paused);
    let blocked_rollout = InputBuilder::new(4, 0).with_vcpu_limit(4);
    for (mut other_rollout, expected_seconds) in
        [(progressing_rollout, 0), (paused_rollout, 10), (blocked_rollout, 10)]
    {
        let mut builder = InputBuilder::new(4, 0).with_vcpu_limit(8);
        other_rollout.compute_plan().publish_usage(&other_service, &mut builder.quota_usage);
        let plan = builder.compute_plan();
        assert!(plan.exhausted_quota.is_some());
        assert_eq!(measure_after_ten_seconds(&plan, false), seconds(expected_seconds));
    }
}
