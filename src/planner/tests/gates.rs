use std::time::Duration;

use super::builder::{
    InputBuilder, build_failure, find_outcome, find_rollback_message, get_direct_actions,
};
use crate::inventory::test_tasks::{NEW_REVISION, NOW, OLD_REVISION};
use crate::model::{
    Alarm, CanaryStep, Diagnostic, Phase, PreDeploy, RolloutOutcome, RolloutTrigger, ServiceKey,
    WaitReason, seconds,
};
use crate::planner::actions::PreDeployAction;
use crate::planner::gates::start::find_blocking_gate;
use crate::planner::gates::status::GateStatus;
use crate::planner::gates::{alarms, bake, dependencies, pre_deploy};
use crate::planner::observations::{DependencyObservation, PreDeployStatus};
use crate::rollout::test_records::edit_record;
use crate::rollout::{DependencyRef, Rollout, RolloutEvent, RolloutState};

fn build_dependency_key(name: &str) -> ServiceKey {
    ServiceKey { cluster: "prod".into(), name: name.into() }
}

/// Builds a rollout that depends on generation 2 of each service in `names`.
fn build_dependent(names: &[&str]) -> InputBuilder {
    let dependencies = names
        .iter()
        .map(|name| DependencyRef { service: build_dependency_key(name), generation: 2 });
    InputBuilder::new(4, 0)
        .with_rollout(|rollout| rollout.pending_dependencies = dependencies.collect())
}

fn observe_dependency(
    builder: &mut InputBuilder,
    name: &str,
    apply_edit: impl FnOnce(&mut Rollout),
) {
    let record = InputBuilder::new(0, 0).with_rollout(apply_edit).record;
    assert!(
        builder.observations.observe_dependency_record(&build_dependency_key(name), Some(&record))
    );
    assert!(
        !builder.observations.observe_dependency_record(&build_dependency_key(name), Some(&record))
    );
}

fn add_pre_deploy(builder: InputBuilder) -> InputBuilder {
    let pre_deploy =
        PreDeploy { name: "migrate".to_owned(), container: "app".into(), command: Vec::new() };
    builder.with_policy(|policy| policy.pre_deploy = vec![pre_deploy])
}

/// Builds a rollout whose `preDeploy` run is in the claim, with `status`.
fn build_started_pre_deploy(status: PreDeployStatus) -> InputBuilder {
    let mut builder = add_pre_deploy(InputBuilder::new(4, 0));
    let Some(PreDeployAction::Start(draft)) = builder.compute_plan().pre_deploy else {
        panic!("expected Start")
    };
    builder.observations.observe_pre_deploy_run(Some(&draft.into_run("token".into())));
    builder.observations.observe_pre_deploy_status(status);
    builder
}

fn build_canary(
    new_count: u32,
    step_index: usize,
    pause_duration: Option<Duration>,
) -> InputBuilder {
    InputBuilder::new(4, new_count)
        .with_policy(|policy| {
            policy.canary = vec![CanaryStep::SetWeight(30), CanaryStep::Pause(pause_duration)]
        })
        .with_rollout(|rollout| rollout.canary_step_index = step_index)
}

/// Builds a rollout that monitors one alarm, which was read at `NOW`.
fn build_monitored_rollout(old_count: u32, new_count: u32, is_firing: bool) -> InputBuilder {
    let mut builder = InputBuilder::new(old_count, new_count)
        .with_policy(|policy| policy.rollback_on_alarms = vec!["errors".to_owned()]);
    builder.observations.alarms =
        Some((vec![Alarm { name: "errors".to_owned(), is_firing, ..Alarm::default() }], NOW));
    builder
}

#[test]
fn pause_blocks_new_launches_and_scale_down() {
    let plan = InputBuilder::new(4, 2).with_event(RolloutEvent::Paused).compute_plan();
    assert_eq!((plan.phase, &plan.wait_reason), (Phase::Paused, &Some(WaitReason::Paused)));
    assert_eq!(plan.actions.get_launch_count(), 0);
    assert!(get_direct_actions(&plan).registration_steps.is_empty());
    assert!(plan.is_deadline_suspended && plan.is_idle());
}

#[test]
fn pause_still_replaces_missing_stable_tasks() {
    let plan = InputBuilder::new(3, 0).with_event(RolloutEvent::Paused).compute_plan();
    let [draft] = &get_direct_actions(&plan).launches.drafts[..] else { panic!("{plan:?}") };
    assert_eq!((draft.revision.as_str(), draft.count), (OLD_REVISION, 1));
}

#[test]
fn pause_prevents_success() {
    assert_eq!(InputBuilder::new(0, 4).with_event(RolloutEvent::Paused).compute_plan().events, []);
}

#[test]
fn dependencies_are_watched_in_order_and_pass_only_after_the_event_is_committed() {
    let mut builder = build_dependent(&["db", "api"]);
    for name in ["db", "api"] {
        observe_dependency(&mut builder, name, |_| {});
        assert_eq!(builder.compute_plan().pending_dependency, Some(build_dependency_key(name)));
        observe_dependency(&mut builder, name, |rollout| rollout.has_been_available = true);
    }
    let plan = builder.compute_plan();
    assert_eq!(
        (&plan.events[..], plan.actions.get_launch_count()),
        (&[RolloutEvent::DependenciesMet][..], 0)
    );
    assert_eq!(
        builder.with_event(RolloutEvent::DependenciesMet).compute_plan().actions.get_launch_count(),
        4
    );
}

#[test]
fn dependency_waits_while_the_observed_record_predates_the_required_generation() {
    let mut builder = build_dependent(&["db"]);
    observe_dependency(&mut builder, "db", |rollout| {
        (rollout.generation, rollout.has_been_available) = (1, true)
    });
    assert!(matches!(dependencies::evaluate_gate(&builder.build_input()), GateStatus::Wait(_)));
    assert_eq!(builder.compute_plan().events, []);
}

#[test]
fn dependency_rollback_fails_the_rollout_even_while_paused() {
    let mut builder = build_dependent(&["db"]).with_event(RolloutEvent::Paused);
    observe_dependency(&mut builder, "db", |rollout| {
        rollout.state = RolloutState::RollingBack(build_failure())
    });
    let plan = builder.compute_plan();
    let Some(RolloutOutcome::Failed { failure }) = find_outcome(&plan) else { panic!("{plan:?}") };
    assert_eq!(failure.failed_dependency, Some(build_dependency_key("db")));
}

#[test]
fn dependency_without_a_readable_record_or_an_owner_fails_and_keeps_blocking() {
    let read_error = DependencyObservation::ReadFailed(Diagnostic::new("denied"));
    for observation in
        [DependencyObservation::RecordMissing, DependencyObservation::NoOwner, read_error]
    {
        let mut builder = build_dependent(&["db"]);
        builder.observations.dependencies.insert(build_dependency_key("db"), observation);
        assert!(matches!(
            dependencies::evaluate_gate(&builder.build_input()),
            GateStatus::Fail { .. }
        ));
        assert!(find_blocking_gate(&builder.build_input()).is_some());
    }
}

#[test]
fn pre_deploy_does_not_start_while_an_earlier_gate_blocks() {
    let paused_rollout = InputBuilder::new(4, 0).with_event(RolloutEvent::Paused);
    for builder in [paused_rollout, build_dependent(&["db"])] {
        assert_eq!(add_pre_deploy(builder).compute_plan().pre_deploy, None);
    }
}

#[test]
fn pre_deploy_blocks_launches_while_it_runs() {
    let plan = build_started_pre_deploy(PreDeployStatus::Running).compute_plan();
    assert_eq!(
        (plan.actions.get_launch_count(), plan.pre_deploy),
        (0, Some(PreDeployAction::Monitor))
    );
}

#[test]
fn pre_deploy_run_is_released_only_after_the_record_contains_its_result() {
    let expected_success = RolloutEvent::PreDeploySucceeded {
        revision: NEW_REVISION.into(),
        name: "migrate".to_owned(),
    };
    let expected_failure =
        RolloutEvent::from_outcome(RolloutOutcome::Failed { failure: build_failure() });
    let cases = [
        (PreDeployStatus::Succeeded, expected_success),
        (PreDeployStatus::Failed(build_failure()), expected_failure),
    ];
    for (status, expected_event) in cases {
        let mut builder = build_started_pre_deploy(status);
        let plan = builder.compute_plan();
        assert_eq!(
            (plan.events, plan.pre_deploy),
            (vec![expected_event.clone()], Some(PreDeployAction::Monitor))
        );
        let plan = builder.with_event(expected_event).compute_plan();
        assert_eq!((plan.events, plan.pre_deploy), (vec![], Some(PreDeployAction::Release)));
    }
}

#[test]
fn pre_deploy_of_an_earlier_generation_blocks_but_cannot_fail_the_rollout() {
    let mut builder = build_started_pre_deploy(PreDeployStatus::Failed(build_failure()))
        .with_rollout(|rollout| rollout.generation += 1)
        .with_policy(|policy| policy.pre_deploy.clear());
    builder.observations.reset_for_generation(&builder.record);
    assert!(matches!(pre_deploy::evaluate_gate(&builder.build_input()), GateStatus::Wait(_)));
    assert_eq!(builder.compute_plan().pre_deploy, Some(PreDeployAction::Release));
}

#[test]
fn pre_deploy_does_not_run_for_a_revision_that_completed_it() {
    let mut builder = add_pre_deploy(InputBuilder::new(4, 0));
    builder.record = edit_record(&builder.record, |record_data| {
        record_data
            .revisions
            .iter_mut()
            .for_each(|revision| revision.completed_pre_deploy_names.push("migrate".to_owned()))
    });
    assert_eq!(pre_deploy::evaluate_gate(&builder.build_input()), GateStatus::Pass);
}

#[test]
fn canary_launches_its_weight_rounded_up_and_keeps_all_stable_tasks() {
    assert_eq!(build_canary(0, 0, None).compute_plan().actions.get_launch_count(), 2);
    let plan = build_canary(2, 0, None).compute_plan();
    assert_eq!(plan.events, [RolloutEvent::StepCompleted { step_index: 0 }]);
    assert!(get_direct_actions(&plan).registration_steps.is_empty());
}

#[test]
fn canary_pause_without_a_duration_waits_for_promotion() {
    let plan = build_canary(2, 1, None).compute_plan();
    assert_eq!(
        (plan.events, plan.wait_reason),
        (vec![], Some(WaitReason::Canary { weight: 30, until: None }))
    );
}

#[test]
fn canary_pause_completes_when_its_recorded_timer_expires() {
    let compute_plan_after = |elapsed_seconds: Option<u32>| {
        build_canary(2, 1, Some(seconds(60)))
            .with_rollout(|rollout| {
                rollout.timer_started_at =
                    elapsed_seconds.map(|timer_age_seconds| NOW - seconds(timer_age_seconds))
            })
            .compute_plan()
    };
    assert_eq!(compute_plan_after(None).events, [RolloutEvent::TimerStarted]);
    let plan = compute_plan_after(Some(59));
    assert_eq!((plan.events, plan.replan_at), (vec![], NOW + seconds(1)));
    assert_eq!(
        compute_plan_after(Some(60)).events,
        [RolloutEvent::StepCompleted { step_index: 1 }]
    );
}

#[test]
fn firing_alarm_starts_a_rollback_only_after_a_new_task_is_launched() {
    assert_eq!(build_monitored_rollout(4, 0, true).compute_plan().events, []);
    let plan = build_monitored_rollout(4, 1, true).compute_plan();
    assert!(find_rollback_message(&plan).unwrap().starts_with("alarm errors is firing"));
}

#[test]
fn alarm_gate_waits_without_an_observation_and_fails_for_a_deleted_alarm() {
    let mut builder = build_monitored_rollout(4, 1, false);
    builder.observations.alarms = None;
    assert!(matches!(alarms::evaluate_gate(&builder.build_input()), GateStatus::Wait(_)));
    builder.observations.alarms = Some((Vec::new(), NOW));
    assert!(find_rollback_message(&builder.compute_plan()).unwrap().contains("was not found"));
}

#[test]
fn alarm_that_fired_before_the_rollout_is_ignored_until_it_recovers() {
    let compute_events = |is_firing| {
        let builder = build_monitored_rollout(4, 1, is_firing);
        builder
            .with_rollout(|rollout| rollout.ignored_alarms = vec!["errors".to_owned()])
            .compute_plan()
            .events
    };
    assert_eq!(compute_events(true), []);
    assert_eq!(compute_events(false), [RolloutEvent::AlarmsRecovered(vec!["errors".to_owned()])]);
}

#[test]
fn alarms_do_not_apply_to_an_undo() {
    let builder = build_monitored_rollout(4, 1, true)
        .with_rollout(|rollout| rollout.trigger = RolloutTrigger::Undo);
    assert_eq!(alarms::evaluate_gate(&builder.build_input()), GateStatus::Pass);
}

#[test]
fn bake_starts_when_the_new_tasks_are_available() {
    assert_eq!(build_monitored_rollout(4, 3, false).compute_plan().events, []);
    assert_eq!(
        build_monitored_rollout(4, 4, false).compute_plan().events,
        [RolloutEvent::TimerStarted, RolloutEvent::BecameAvailable]
    );
}

#[test]
fn bake_requires_an_alarm_read_at_or_after_its_end() {
    let mut builder = build_monitored_rollout(0, 4, false)
        .with_rollout(|rollout| rollout.timer_started_at = Some(NOW - seconds(300)));
    assert_eq!(find_outcome(&builder.compute_plan()), Some(&RolloutOutcome::Succeeded));
    builder.observations.alarms.as_mut().unwrap().1 = NOW - seconds(1);
    assert_eq!(
        bake::evaluate_gate(&builder.build_input()),
        GateStatus::Wait(WaitReason::Bake { until: NOW })
    );
    assert_eq!(find_outcome(&builder.compute_plan()), None);
}
