//! Detects a crash loop or a failed revision from the failures of its tasks.

use itertools::Itertools;

use super::input::PlanningInput;
use crate::inventory::{Readiness, TaskFailure, TrackedTask};
use crate::model::{Diagnostic, RevisionId, RolloutFailure, TaskStatus, Time, timing};

/// A revision fails when at least this many of its tasks have failed and they outnumber the surviving tasks.
const FAILURE_THRESHOLD: usize = 3;

/// Limits launches to one task at a time, with the next launch at or after `until`.
pub struct CrashLoopBackoff {
    pub until: Time,
    pub reason: String,
}

fn list_task_failures<'a>(
    input: &PlanningInput<'a>,
    revision_id: &'a RevisionId,
) -> impl Iterator<Item = &'a TaskFailure> {
    input.inventory.task_failures.values().filter(move |failure| failure.revision == *revision_id)
}

/// Returns the revision's tasks that were launched in the failure window and have not failed.
fn list_evaluated_tasks<'a>(
    input: &PlanningInput<'a>,
    revision_id: &'a RevisionId,
) -> impl Iterator<Item = &'a TrackedTask> {
    let inventory = input.inventory;
    inventory.tasks.values().filter(move |tracked_task| {
        tracked_task.readiness > Readiness::Unhealthy
            && tracked_task.revision == *revision_id
            && tracked_task.launched_at >= inventory.failure_window_start
    })
}

/// Counts the tasks that are ready, or older than the median age of `failures`. Younger tasks are not
/// counted, because they may still fail; the median keeps a few early crashes among many launches from
/// forming a majority. If every failed task reached RUNNING, ages are measured from RUNNING instead of
/// from the launch, so that a slow image pull does not count as survival.
fn count_surviving_tasks(
    input: &PlanningInput,
    revision_id: &RevisionId,
    failures: &[&TaskFailure],
) -> usize {
    let is_age_from_running = failures.iter().all(|failure| failure.running_since.is_some());
    let get_start_time = |launched_at, running_since| {
        if is_age_from_running { running_since } else { Some(launched_at) }
    };
    let failure_ages = (failures.iter()).filter_map(|failure| {
        Some(failure.failed_at - get_start_time(failure.launched_at, failure.running_since)?)
    });
    let Some(median_age) = failure_ages.sorted_unstable().nth(failures.len() / 2) else { return 0 };
    let has_survived = |tracked_task: &&TrackedTask| {
        let is_older_than_median =
            get_start_time(tracked_task.launched_at, tracked_task.running_since).is_some_and(
                |started_at| {
                    input.now - started_at >= median_age && tracked_task.is_fresh(input.now)
                },
            );
        tracked_task.readiness == Readiness::Ready
            || (tracked_task.task.status > TaskStatus::Provisioning && is_older_than_median)
    };
    list_evaluated_tasks(input, revision_id).filter(has_survived).count()
}

/// Returns the backoff if the majority of the revision's recent launches have failed, including
/// failures that AWS caused.
pub fn compute_crash_loop_backoff(
    input: &PlanningInput,
    revision_id: &RevisionId,
) -> Option<CrashLoopBackoff> {
    list_task_failures(input, revision_id).next()?;
    // A ready task resets the backoff: failures before its launch are ignored.
    let ready_tasks = list_evaluated_tasks(input, revision_id)
        .filter(|tracked_task| tracked_task.readiness == Readiness::Ready);
    let reset_at =
        ready_tasks.map(|tracked_task| tracked_task.launched_at).max().unwrap_or(Time::EPOCH);
    let failures = list_task_failures(input, revision_id)
        .filter(|failure| failure.failed_at > reset_at)
        .collect_vec();
    let latest_failure = failures.iter().max_by_key(|failure| failure.failed_at)?;
    let failure_count = failures.len().try_into().unwrap_or(u32::MAX);
    (failures.len() > count_surviving_tasks(input, revision_id, &failures)).then(|| {
        CrashLoopBackoff {
            until: latest_failure.failed_at
                + timing::compute_backoff(timing::CRASH_LOOP_BACKOFF_RANGE, failure_count),
            reason: latest_failure.description.clone(),
        }
    })
}

/// Returns a failure if the revision has caused at least `FAILURE_THRESHOLD` task failures and they
/// outnumber its surviving tasks.
pub fn detect_revision_failure(
    input: &PlanningInput,
    revision_id: &RevisionId,
) -> Option<RolloutFailure> {
    let failures = list_task_failures(input, revision_id)
        .filter(|failure| failure.is_caused_by_revision)
        .collect_vec();
    if failures.len() < FAILURE_THRESHOLD {
        return None;
    }
    let surviving_task_count = count_surviving_tasks(input, revision_id, &failures);
    // Wait for an exit code to include in the message. ECS reports it about a second after the stop.
    let first_failure = failures
        .iter()
        .filter(|failure| !failure.is_exit_code_pending)
        .min_by_key(|failure| failure.failed_at)?;
    (failures.len() > surviving_task_count).then(|| {
        let total_count = failures.len() + surviving_task_count;
        let message =
            format!("{} of {total_count} new tasks {}", failures.len(), first_failure.description);
        RolloutFailure {
            failed_container: first_failure.failed_container.clone(),
            ..Diagnostic::new(message).into()
        }
    })
}

/// Returns the revision's latest task failure, preferring one whose exit code is not pending.
pub fn find_latest_task_failure<'a>(
    input: &PlanningInput<'a>,
    revision_id: &'a RevisionId,
) -> Option<&'a TaskFailure> {
    list_task_failures(input, revision_id)
        .max_by_key(|failure| (!failure.is_exit_code_pending, failure.failed_at))
}
