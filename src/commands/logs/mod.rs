//! `logs`: merges the CloudWatch log streams of a service's tasks.

mod last_lines;
mod locations;
mod tail;
mod tasks;

use std::time::Duration;

use itertools::Itertools;

pub use self::last_lines::read_last_lines;
use self::locations::LogLocationCache;
pub(super) use self::tail::LogTail;
use self::tasks::TaskFinder;
use crate::executor::Context;
use crate::model::{ContainerName, Diagnostic, RolloutOutcome, Time};
use crate::rollout::{Revision, ServiceRecord};

const DEFAULT_SINCE: Duration = Duration::from_secs(600);
const LOG_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Longer than `LOG_POLL_INTERVAL`, because listing tasks shares a rate limit with rollouts.
const TASK_POLL_INTERVAL: Duration = Duration::from_secs(10);
/// Minimum time for which ECS lists a stopped task.
const STOPPED_TASK_RETENTION: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub struct LogQuery {
    pub follow: bool,
    /// Defaults to `DEFAULT_SINCE` or, for a revision that never became stable, to the start of its
    /// last rollout if that is earlier.
    pub since: Option<Duration>,
    pub container: Option<ContainerName>,
    pub revision: Option<u32>,
}

/// Emits each line as an `Event::Log`. With `query.follow`, runs until an interrupt or an error.
pub async fn stream_logs(
    cx: &Context,
    record: &ServiceRecord,
    query: &LogQuery,
) -> Result<(), Diagnostic> {
    cx.run_until_interrupted(emit_logs(cx, record, query)).await.unwrap_or(Ok(()))
}

async fn emit_logs(
    cx: &Context,
    record: &ServiceRecord,
    query: &LogQuery,
) -> Result<(), Diagnostic> {
    let revision_filter =
        query.revision.map(|number| find_revision_by_number(record, number)).transpose()?;
    let primary_revision = revision_filter.or(record.get_desired_revision());
    let mut location_cache = LogLocationCache::new(query.container.clone());
    if let Some(revision) = primary_revision {
        let container_locations = location_cache.load_locations(cx, &revision.definition).await?;
        for diagnostic in &container_locations.unreadable_diagnostics {
            if container_locations.readable_locations.is_empty() {
                return Err(diagnostic.clone());
            }
            cx.emit_note(Some(&record.key), format!("logs not shown: {diagnostic}"));
        }
    }
    let since = match query.since {
        Some(duration) => cx.now() - duration,
        None => (cx.now() - DEFAULT_SINCE)
            .min(find_last_attempt_time(record, primary_revision).unwrap_or(Time::NEVER)),
    };
    if cx.now() - since > STOPPED_TASK_RETENTION {
        let message =
            "tasks that stopped over an hour ago are omitted, unless they caused a rollout to fail";
        cx.emit_note(Some(&record.key), message);
    }
    let (mut task_finder, mut tail) =
        (TaskFinder::new(record, revision_filter), LogTail::new(since));
    let (mut new_tasks, mut next_task_poll_at) = (task_finder.list_failed_tasks(), Time::EPOCH);
    loop {
        if cx.now() >= next_task_poll_at {
            new_tasks.extend(task_finder.list_new_tasks(cx).await?);
            next_task_poll_at = cx.now() + TASK_POLL_INTERVAL;
        }
        let task_count = new_tasks.len();
        for (task, definition) in new_tasks.drain(..) {
            for location in
                &location_cache.load_locations(cx, &definition).await?.readable_locations
            {
                tail.add_stream(&task, location);
            }
        }
        let line_count = tail.emit_new_lines(cx).await?;
        if !query.follow {
            match (task_count, line_count) {
                (0, _) => cx
                    .emit_note(Some(&record.key), "ECS lists no matching task, running or stopped"),
                (_, 0) => cx.emit_note(
                    Some(&record.key),
                    format!("no log lines since {since}; pass a longer --since"),
                ),
                _ => {}
            }
            return Ok(());
        }
        cx.sleep(LOG_POLL_INTERVAL).await;
    }
}

fn find_revision_by_number(record: &ServiceRecord, number: u32) -> Result<&Revision, Diagnostic> {
    record.revisions.iter().find(|revision| revision.number == number).ok_or_else(|| {
        let revision_numbers =
            record.revisions.iter().map(|revision| revision.number).sorted().join(", ");
        Diagnostic::from_invalid_input(format!("{} has no revision {number}", record.key))
            .with_hint(format!("recorded revisions: {revision_numbers}"))
    })
}

/// Returns the start time of the latest rollout of `revision`, unless that rollout succeeded or
/// `revision` is the stable revision.
fn find_last_attempt_time(record: &ServiceRecord, revision: Option<&Revision>) -> Option<Time> {
    let (id, current_rollout) = (&revision?.id, &record.current_rollout);
    let history_attempts = record
        .history
        .iter()
        .map(|entry| (&entry.revision, entry.started_at, Some(&entry.outcome)));
    let (_, started_at, outcome) = history_attempts
        .chain([(
            &current_rollout.desired_state.revision,
            current_rollout.started_at,
            current_rollout.get_outcome(),
        )])
        .rfind(|(revision, ..)| *revision == id)?;
    let is_stable =
        record.stable_state.as_ref().is_some_and(|stable_state| stable_state.revision == *id);
    (!is_stable && outcome != Some(&RolloutOutcome::Succeeded)).then_some(started_at)
}
