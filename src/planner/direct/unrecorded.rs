//! Handles tasks whose revision is not in the record, because the state table was restored or deleted.
//!
//! Their registrations are unknown, so stopping one could drop traffic. The service is blocked until an
//! `apply` or a `delete` that is newer than those tasks recovers their revisions.

use crate::inventory::TrackedTask;
use crate::model::{Diagnostic, RolloutFailure, RolloutTrigger, timing};
use crate::planner::input::PlanningInput;
use crate::rollout::{RolloutEvent, RolloutState, ServiceRecord};

pub fn describe_unrecorded_tasks(task_count: u32) -> Diagnostic {
    let plural_suffix = if task_count == 1 { "" } else { "s" };
    Diagnostic::new(format!(
        "the state table has no record of {task_count} running task{plural_suffix}, which will not be \
         stopped or replaced; the table may have been restored or deleted"
    ))
    .with_hint("run `ecs-roll apply` with the manifest that those tasks were deployed from")
}

/// Whether the current rollout was requested after all `unrecorded_tasks` were launched, and so is
/// intended to replace them. Any other rollout comes from an outdated record.
pub fn can_recover_revisions<'a>(
    record: &ServiceRecord,
    mut unrecorded_tasks: impl Iterator<Item = &'a TrackedTask>,
) -> bool {
    let rollout = &record.current_rollout;
    rollout.state == RolloutState::Progressing
        && matches!(rollout.trigger, RolloutTrigger::Apply | RolloutTrigger::Delete)
        && unrecorded_tasks.all(|tracked_task| {
            tracked_task.launched_at <= rollout.started_at + timing::CLOCK_TOLERANCE
        })
}

/// Returns a failure for a rollout that unrecorded tasks would otherwise block indefinitely.
pub fn detect_unrecorded_failure(input: &PlanningInput) -> Option<RolloutFailure> {
    let PlanningInput { record, inventory, .. } = input;
    (inventory.unrecorded_count > 0
        && !can_recover_revisions(record, inventory.find_unrecorded_tasks(record)))
    .then(|| describe_unrecorded_tasks(inventory.unrecorded_count).into())
}

/// Returns `MarkedStable` if tasks of the requested revision predate its first request, and the recorded
/// stable revision has no tasks. A canary or a rollback would otherwise restore an outdated revision.
pub fn correct_stable_revision(input: &PlanningInput) -> Option<RolloutEvent> {
    let PlanningInput { record, inventory, .. } = input;
    let (rollout, stable_state) = (&record.current_rollout, record.stable_state.as_ref()?);
    let revision_id = &rollout.desired_state.revision;
    let is_first_request = input.is_progressing()
        && stable_state.revision != *revision_id
        && record.history.iter().all(|history_entry| history_entry.revision != *revision_id);
    let list_running_tasks =
        || inventory.tasks.values().filter(|tracked_task| tracked_task.task.is_running());
    let is_older_than_request = |tracked_task: &TrackedTask| {
        tracked_task.revision == *revision_id
            && tracked_task.launched_at + timing::CLOCK_TOLERANCE < rollout.started_at
    };
    (is_first_request
        && list_running_tasks().all(|tracked_task| tracked_task.revision != stable_state.revision)
        && list_running_tasks().any(is_older_than_request))
    .then_some(RolloutEvent::MarkedStable)
}
