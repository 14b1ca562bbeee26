use super::builder::{InputBuilder, build_failure, get_direct_actions, list_step_tasks};
use crate::inventory::test_tasks::{NOW, build_ready_task, edit_task};
use crate::inventory::{RegistrationAction, RegistrationState, TrackedTask};
use crate::model::{RolloutOutcome, TargetHealth, WaitReason, seconds, timing};
use crate::rollout::{Revision, RolloutEvent};

fn list_deregistered_tasks(builder: &mut InputBuilder) -> Vec<String> {
    let plan = builder.compute_plan();
    list_step_tasks(&plan, RegistrationAction::Deregister).into_iter().map(str::to_owned).collect()
}

fn mark_unhealthy(tracked_task: &mut TrackedTask) {
    tracked_task.registrations[0].state =
        RegistrationState::Registered(TargetHealth::Unhealthy(String::new()));
}

#[test]
fn scales_down_only_the_ready_tasks_above_min_available() {
    for (new_count, unavailable_count, expected_count) in
        [(0, 0, 0), (1, 0, 1), (0, 1, 1), (2, 1, 3), (4, 0, 4)]
    {
        let mut builder = InputBuilder::new(4, new_count).with_rolling_update(4, unavailable_count);
        assert_eq!(
            list_deregistered_tasks(&mut builder).len(),
            expected_count,
            "{new_count} new, {unavailable_count} unavailable"
        );
    }
}

#[test]
fn does_not_count_a_task_with_a_stale_observation_as_available() {
    let mut builder = InputBuilder::new(4, 1);
    builder.inventory.tasks[4].observed_at = Some(NOW - seconds(21));
    assert!(list_deregistered_tasks(&mut builder).is_empty());
}

#[test]
fn defers_scale_down_while_reads_after_takeover_may_be_stale() {
    let mut builder = InputBuilder::new(4, 4);
    builder.inventory.mark_initial_reads_stale(NOW);
    assert!(list_deregistered_tasks(&mut builder).is_empty());
}

#[test]
fn scales_down_an_unhealthy_task_before_a_ready_one_and_only_after_its_replacement_is_ready() {
    for (new_count, expected_task_ids) in [(0, vec![]), (1, vec!["t1"])] {
        let mut builder = InputBuilder::new(4, new_count);
        mark_unhealthy(&mut builder.inventory.tasks[1]);
        assert_eq!(list_deregistered_tasks(&mut builder), expected_task_ids);
    }
}

#[test]
fn scales_down_an_unhealthy_task_early_if_its_replacement_is_blocked_by_quota() {
    let mut builder = InputBuilder::new(4, 0).with_vcpu_limit(4);
    mark_unhealthy(&mut builder.inventory.tasks[1]);
    assert_eq!(list_deregistered_tasks(&mut builder), ["t1"]);
}

#[test]
fn scales_down_the_zone_with_the_most_ready_tasks_first() {
    let mut builder = InputBuilder::new(4, 1);
    for index in [0, 2] {
        edit_task(&mut builder.inventory.tasks[index], |task| task.zone = Some("b".into()));
    }
    assert_eq!(list_deregistered_tasks(&mut builder), ["t3"]);
}

#[test]
fn scales_down_a_superseded_revision_before_the_stable_one() {
    let mut builder = InputBuilder::new(4, 0).with_task(build_ready_task(4, "r0"));
    builder.record = crate::rollout::test_records::edit_record(&builder.record, |record_data| {
        record_data
            .revisions
            .push(Revision { id: "r0".into(), ..record_data.revisions[0].clone() });
    });
    assert_eq!(list_deregistered_tasks(&mut builder), ["t4"]);
}

#[test]
fn reregisters_draining_stable_tasks_on_rollback_instead_of_launching() {
    let mut builder =
        InputBuilder::new(4, 1).with_event(RolloutEvent::RollbackStarted(build_failure()));
    builder.inventory.tasks[0].registrations[0].state = RegistrationState::Draining { since: NOW };
    let plan = builder.compute_plan();
    assert_eq!(list_step_tasks(&plan, RegistrationAction::Register), ["t0"]);
    assert_eq!(plan.actions.get_launch_count(), 0);
}

#[test]
fn replaces_at_most_a_tenth_of_the_unhealthy_stable_tasks_at_once() {
    let mut builder =
        InputBuilder::new(0, 4).with_event(RolloutEvent::from_outcome(RolloutOutcome::Succeeded));
    for tracked_task in builder.inventory.tasks.values_mut() {
        tracked_task.launched_at = NOW - timing::FAILURE_WINDOW * 2;
        mark_unhealthy(tracked_task);
    }
    assert_eq!(builder.compute_plan().actions.get_launch_count(), 1);
}

#[test]
fn stops_and_launches_nothing_while_a_task_has_an_unrecorded_revision() {
    let unrecorded_task =
        TrackedTask { launched_at: NOW - seconds(7200), ..build_ready_task(9, "unknown") };
    let plan = InputBuilder::new(4, 0).with_task(unrecorded_task).compute_plan();
    let actions = get_direct_actions(&plan);
    assert!(
        actions.registration_steps.is_empty()
            && actions.stops.is_empty()
            && actions.launches.drafts.is_empty()
    );
    assert_eq!(plan.wait_reason, Some(WaitReason::UnrecordedTasks { tasks: 1 }));
}
