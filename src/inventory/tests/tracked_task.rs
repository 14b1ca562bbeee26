use crate::inventory::test_tasks::{
    NEW_REVISION, NOW, OLD_REVISION, build_inventory, build_ready_task, build_running_task,
    edit_task,
};
use crate::inventory::{AddressAssignment, TrackedTask};
use crate::model::{TaskStatus, Time, seconds, timing};

#[test]
fn ignores_a_description_with_an_older_version() {
    let mut tracked_task = build_running_task(0, NEW_REVISION);
    edit_task(&mut tracked_task, |task| task.version = 3);
    edit_task(&mut tracked_task, |task| (task.version, task.status) = (2, TaskStatus::Pending));
    assert_eq!(tracked_task.task.status, TaskStatus::Running);
}

#[test]
fn marks_a_missing_task_lost_after_a_timeout_that_is_longer_for_a_new_task() {
    let new_task = TrackedTask::from_id("new".into(), NEW_REVISION.into(), NOW);
    for (mut tracked_task, timeout_seconds) in
        [(build_running_task(0, NEW_REVISION), 30), (new_task, 300)]
    {
        assert!(!tracked_task.observe_missing(NOW));
        assert!(!tracked_task.observe_missing(NOW + seconds(timeout_seconds - 1)));
        assert!(tracked_task.observe_missing(NOW + seconds(timeout_seconds)));
        assert!(tracked_task.is_terminating());
    }
}

#[test]
fn is_fresh_only_while_the_task_and_all_its_targets_were_observed_recently() {
    let mut tracked_task = build_ready_task(0, OLD_REVISION);
    assert!(tracked_task.is_fresh(NOW + timing::MAX_OBSERVATION_AGE));
    tracked_task.registrations[0].observed_at = NOW - seconds(1);
    assert!(!tracked_task.is_fresh(NOW + timing::MAX_OBSERVATION_AGE));
}

#[test]
fn is_not_fresh_until_it_is_read_again_after_a_takeover() {
    let mut inventory = build_inventory([build_ready_task(0, OLD_REVISION)]);
    inventory.mark_initial_reads_stale(NOW);
    let (tracked_task, consistent_at) =
        (&mut inventory.tasks[0], NOW + timing::READ_CONSISTENCY_DELAY);
    tracked_task.polled_at = consistent_at;
    assert!(!tracked_task.is_fresh(consistent_at));
    tracked_task.registrations[0].observed_at = consistent_at;
    assert!(tracked_task.is_fresh(consistent_at));
}

#[test]
fn counts_an_address_as_measured_only_by_a_subnet_read_after_its_assignment() {
    let launched_task = build_running_task(0, NEW_REVISION);
    assert!(!launched_task.address_assignment.is_measured(NOW - seconds(1)));
    assert!(launched_task.address_assignment.is_measured(NOW));
    let listed_task = TrackedTask::from_listing(
        launched_task.task.get_description().clone(),
        NEW_REVISION.into(),
        NOW,
    );
    assert!(listed_task.address_assignment.is_measured(NOW - seconds(1)));
    assert!(!AddressAssignment::Pending.is_measured(NOW));
}

#[test]
fn address_assignment_is_no_larger_than_an_optional_time() {
    assert!(size_of::<AddressAssignment>() <= size_of::<Option<Time>>());
}
