use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, OLD_REVISION, build_inventory, build_ready_task, build_routed_record,
    build_running_task, build_target, build_target_group, edit_task, stop_task,
};
use crate::inventory::{
    Readiness, RegistrationAction, Resources, StopState, TaskInventory, TrackedTask, assess_tasks,
};
use crate::model::{ContainerHealth, Scheduler, StopCause, seconds};

/// Assesses `inventory` at `NOW`, with `grace_period_seconds` set on every revision.
fn assess_with_grace_period(
    inventory: &mut TaskInventory,
    grace_period_seconds: u32,
) -> Vec<TrackedTask> {
    let record = crate::rollout::test_records::edit_record(
        &build_routed_record(Scheduler::Direct),
        |record_data| {
            for revision in &mut record_data.revisions {
                revision.fields.health_check_grace_period_seconds = Some(grace_period_seconds);
            }
        },
    );
    assess_tasks(inventory, &record, &Resources::default(), NOW)
}

fn compute_readiness(tracked_task: TrackedTask) -> Readiness {
    let mut inventory = build_inventory([tracked_task]);
    assess_with_grace_period(&mut inventory, 0);
    inventory.tasks[0].readiness
}

/// Builds a task that has passed its checks for `passing_seconds` and has not been available yet.
fn build_passing_task(revision_id: &str, passing_seconds: u32) -> TrackedTask {
    TrackedTask {
        available_since: None,
        passing_since: Some(NOW - seconds(passing_seconds)),
        ..build_ready_task(0, revision_id)
    }
}

#[test]
fn resolves_the_target_of_a_running_task_and_keeps_it_starting_until_registered() {
    let mut inventory = build_inventory([build_running_task(7, NEW_REVISION)]);
    assess_with_grace_period(&mut inventory, 0);
    assert!(
        inventory.tasks[0].registrations[0].has_endpoint(&build_target_group(), &build_target(7))
    );
    assert_eq!(inventory.tasks[0].readiness, Readiness::Starting);
}

#[test]
fn becomes_ready_after_passing_for_min_ready_seconds() {
    assert_eq!(
        compute_readiness(build_passing_task(NEW_REVISION, 29)),
        Readiness::AwaitingMinReady
    );
    assert_eq!(compute_readiness(build_passing_task(NEW_REVISION, 30)), Readiness::Ready);
}

#[test]
fn requires_an_observation_after_min_ready_seconds() {
    let tracked_task =
        TrackedTask { observed_at: Some(NOW - seconds(6)), ..build_passing_task(NEW_REVISION, 35) };
    assert_eq!(compute_readiness(tracked_task), Readiness::AwaitingMinReady);
}

#[test]
fn measures_min_ready_from_the_start_time_only_for_an_inherited_stable_task() {
    let build_inherited_task = |revision_id| TrackedTask {
        is_inherited: true,
        passing_since: None,
        ..build_passing_task(revision_id, 0)
    };
    assert_eq!(compute_readiness(build_inherited_task(OLD_REVISION)), Readiness::Ready);
    assert_eq!(compute_readiness(build_inherited_task(NEW_REVISION)), Readiness::AwaitingMinReady);
}

#[test]
fn marks_a_failing_task_unhealthy_only_after_the_grace_period() {
    for (grace_period_seconds, expected_readiness) in
        [(91, Readiness::Starting), (90, Readiness::Unhealthy)]
    {
        let mut tracked_task = build_running_task(0, NEW_REVISION);
        edit_task(&mut tracked_task, |task| task.containers[0].health = ContainerHealth::Unhealthy);
        let mut inventory = build_inventory([tracked_task]);
        assess_with_grace_period(&mut inventory, grace_period_seconds);
        assert_eq!(inventory.tasks[0].readiness, expected_readiness);
        assert_eq!(
            inventory.task_failures.len(),
            usize::from(expected_readiness == Readiness::Unhealthy)
        );
    }
}

#[test]
fn fails_a_health_check_that_has_no_result_by_the_progress_deadline() {
    for (running_seconds, expected_readiness) in
        [(600, Readiness::Starting), (601, Readiness::Unhealthy)]
    {
        let mut tracked_task = build_running_task(0, NEW_REVISION);
        edit_task(&mut tracked_task, |task| task.containers[0].health = ContainerHealth::Unknown);
        tracked_task.running_since = Some(NOW - seconds(running_seconds));
        assert_eq!(compute_readiness(tracked_task), expected_readiness);
    }
}

#[test]
fn marks_a_task_draining_as_soon_as_its_deregister_call_begins() {
    let mut tracked_task = build_ready_task(0, OLD_REVISION);
    tracked_task.registrations[0].begin_call(RegistrationAction::Deregister);
    assert_eq!(compute_readiness(tracked_task), Readiness::Draining);
}

#[test]
fn attributes_a_stop_to_the_revision_only_if_the_task_caused_it() {
    let cases = [
        (StopCause::Exited, Some(true)),
        (StopCause::CannotStart, Some(true)),
        (StopCause::Transient, Some(false)),
        (StopCause::Interrupted, None),
    ];
    for (cause, expected_attribution) in cases {
        let mut tracked_task = build_running_task(0, NEW_REVISION);
        stop_task(&mut tracked_task, cause);
        let mut inventory = build_inventory([tracked_task]);
        assert_eq!(assess_with_grace_period(&mut inventory, 0).len(), 1);
        let failure = inventory.task_failures.values().next();
        assert_eq!(
            failure.map(|failure| failure.is_caused_by_revision),
            expected_attribution,
            "{cause:?}"
        );
        assert!(inventory.tasks.is_empty());
    }
}

#[test]
fn records_no_failure_for_a_task_that_this_process_stopped() {
    let mut tracked_task =
        TrackedTask { stop_state: StopState::Accepted, ..build_running_task(0, NEW_REVISION) };
    stop_task(&mut tracked_task, StopCause::Exited);
    let mut inventory = build_inventory([tracked_task]);
    assert!(assess_with_grace_period(&mut inventory, 0).is_empty());
    assert!(inventory.task_failures.is_empty());
}

#[test]
fn counts_a_task_of_an_unknown_revision_and_resolves_no_endpoints_for_it() {
    let mut inventory = build_inventory([build_running_task(0, "unknown")]);
    assess_with_grace_period(&mut inventory, 0);
    assert_eq!(inventory.unrecorded_count, 1);
    assert!(inventory.tasks[0].registrations.is_empty());
}
