//! Formats the events of a process in a form that is stable enough for snapshot tests.

use std::collections::BTreeMap;

use ecs_roll::model::{Event, RolloutOutcome, TaskCounts, Time, WaitReason};

/// Formats one line for each change of a service's phase or wait reason label, and for each rollout
/// outcome, note and warning.
pub fn format_transcript(events: &[(Time, Event)]) -> String {
    let started_at = events.first().map_or(Time::EPOCH, |(timestamp, _)| *timestamp);
    let mut last_states = BTreeMap::new();
    let lines = events.iter().filter_map(|(timestamp, event)| {
        let line = match event {
            Event::StatusChanged(status) => {
                let state = (status.phase, status.wait_reason.as_ref().map(WaitReason::get_label));
                if last_states.insert(status.key.clone(), state) == Some(state) {
                    return None;
                }
                let TaskCounts {
                    ready_count,
                    starting_count,
                    unhealthy_count,
                    old_count,
                    draining_count,
                } = status.tasks;
                let other_counts = [
                    (starting_count, "starting"),
                    (unhealthy_count, "unhealthy"),
                    (old_count, "old"),
                    (draining_count, "draining"),
                ];
                let other_counts: String = other_counts
                    .iter()
                    .filter(|(task_count, _)| *task_count > 0)
                    .map(|(task_count, label)| format!(", {task_count} {label}"))
                    .collect();
                let wait_suffix =
                    state.1.map(|label| format!("; wait reason: {label}")).unwrap_or_default();
                format!(
                    "{} {}: {ready_count}/{} ready{other_counts}{wait_suffix}",
                    status.key.name, status.phase, status.replicas
                )
            }
            Event::RolloutStarted { service, trigger, revision } => {
                format!("{} started {trigger} of revision {revision}", service.name)
            }
            Event::RollbackStarted { service, diagnostic } => {
                format!("{} started rollback: {diagnostic}", service.name)
            }
            Event::RolloutFinished { service, outcome, .. } => match outcome {
                RolloutOutcome::Succeeded => format!("{} succeeded", service.name),
                RolloutOutcome::Failed { failure } => {
                    format!("{} failed: {}", service.name, failure.diagnostic)
                }
                RolloutOutcome::RolledBack { to_revision, .. } => {
                    format!("{} rolled back to revision {to_revision}", service.name)
                }
                RolloutOutcome::Superseded { .. } => format!("{} was superseded", service.name),
            },
            Event::Note { text, .. } => format!("note: {text}"),
            Event::Warning { diagnostic, .. } => format!("warning: {diagnostic}"),
            Event::LeadershipChanged { is_leader, .. } => {
                (if *is_leader { "elected leader" } else { "on standby" }).to_owned()
            }
            _ => return None,
        };
        Some(format!("{:>5} s  {line}\n", (*timestamp - started_at).as_secs()))
    });
    lines.collect()
}
