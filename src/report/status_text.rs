//! The text for statuses, wait reasons and rollout outcomes, shared by all views.

use std::time::Duration;

use itertools::Itertools;

use super::format::{format_count, format_duration, strip_arn_prefix};
use super::text::Tone;
use crate::model::RolloutOutcome;
use crate::model::{ClusterName, Phase, ServiceStatus, Time, WaitReason};
use crate::planner::describe_unrecorded_tasks;

/// Formats `wait_reason`. `cluster` is that of the waiting service, or `None` during preflight.
pub fn format_wait_reason(
    wait_reason: &WaitReason,
    cluster: Option<&ClusterName>,
    now: Time,
) -> String {
    let format_remaining = |until: &Time| format_duration(*until - now);
    let format_tasks = |task_count: &u32| format_count(task_count, "task");
    match wait_reason {
        WaitReason::RateLimit { limit, until } if *until - now < Duration::from_secs(1) => {
            format!("rate limited by {limit}")
        }
        WaitReason::RateLimit { limit, until } => {
            format!("rate limited by {limit}, about {} left", format_remaining(until))
        }
        WaitReason::Backoff { api, error } => format!("backing off {api}: {error}"),
        WaitReason::Quota { limit, scope, used_units, quota } => {
            let scope = if scope.is_empty() { String::new() } else { format!(" in {scope}") };
            format!("waiting for quota {limit}{scope}, {used_units} of {quota} used")
        }
        WaitReason::Capacity { reason } => format!("waiting for capacity: {reason}"),
        WaitReason::CrashLoop { reason, until } => {
            format!("crash loop backoff, next launch in {}: {reason}", format_remaining(until))
        }
        WaitReason::Inventory => "listing tasks and registrations".to_owned(),
        WaitReason::Owner { process } => format!("waiting for owner process {process}"),
        WaitReason::StateTable => "state table is unreachable, changes are suspended".to_owned(),
        WaitReason::NoOwner => format!(
            "no process is reconciling this service: run `ecs-roll apply` or \
             `ecs-roll controller --cluster {}`",
            cluster.map_or("NAME", ClusterName::as_str)
        ),
        WaitReason::UnrecordedTasks { tasks } => {
            let running_tasks = format_count(tasks, "running task");
            format!("blocked: the state table has no record of {running_tasks}")
        }
        WaitReason::Launches { tasks } => format!("launching {}", format_tasks(tasks)),
        WaitReason::Starting { tasks } => format!("starting {}", format_tasks(tasks)),
        WaitReason::HealthChecks { tasks } => {
            format!("waiting for health checks on {}", format_tasks(tasks))
        }
        WaitReason::Registration { tasks } => format!("registering {}", format_tasks(tasks)),
        WaitReason::MinReady { tasks, until } => {
            let (tasks, remaining_text) = (format_tasks(tasks), format_remaining(until));
            format!("waiting for minReadySeconds on {tasks}, {remaining_text} left")
        }
        WaitReason::Draining { tasks, until, .. } if *until <= now => {
            format!("draining {}", format_tasks(tasks))
        }
        WaitReason::Draining { tasks, since, until } => {
            let (remaining_text, total_text) =
                (format_remaining(until), format_duration(*until - *since));
            format!("draining {}, {remaining_text} of {total_text} left", format_tasks(tasks))
        }
        WaitReason::Stopping { tasks } => format!("stopping {}", format_tasks(tasks)),
        WaitReason::Dependency { service } => format!("waiting for dependency {service}"),
        WaitReason::PreDeploy { name } => format!("running preDeploy {name}"),
        WaitReason::Canary { weight, until: Some(until) } => {
            format!("canary paused at {weight}%, {} left", format_remaining(until))
        }
        WaitReason::Canary { weight, until: None } => {
            format!("canary paused at {weight}% until promoted")
        }
        WaitReason::Paused => "paused until resumed".to_owned(),
        WaitReason::Bake { until } => {
            format!("monitoring alarms for bakeSeconds, {} left", format_remaining(until))
        }
        WaitReason::Scheduler { event: None } => "waiting for the ECS scheduler".to_owned(),
        WaitReason::Scheduler { event: Some(event) } => {
            format!("waiting for the ECS scheduler: {event}")
        }
    }
}

/// Formats `status.wait_reason`, or returns `None` if the service is not waiting.
pub fn format_service_wait(status: &ServiceStatus, now: Time) -> Option<String> {
    Some(format_wait_reason(status.wait_reason.as_ref()?, Some(&status.key.cluster), now))
}

/// Returns a hint with the commands to run, if only a user can end the wait in `status`.
pub fn format_user_action_hint(status: &ServiceStatus) -> Option<String> {
    let key = &status.key;
    let subcommand = match status.wait_reason {
        Some(WaitReason::Canary { until: None, .. }) => "promote",
        Some(WaitReason::Paused) => "resume",
        Some(WaitReason::UnrecordedTasks { tasks }) => {
            return describe_unrecorded_tasks(tasks).hint;
        }
        _ => return None,
    };
    Some(format!(
        "run `ecs-roll {subcommand} {key}` to continue, or `ecs-roll abort {key}` to roll back"
    ))
}

/// Formats the task counts and wait reason, such as `612/1000 ready, 400 old, starting 388 tasks`.
pub fn format_status(status: &ServiceStatus, now: Time) -> String {
    let tasks = status.tasks;
    let is_deleting = status.phase == Phase::Deleting && status.wait_reason.is_some();
    let ready_text =
        (!is_deleting).then(|| format!("{}/{} ready", tasks.ready_count, status.replicas));
    let other_counts = [(tasks.unhealthy_count, "unhealthy"), (tasks.old_count, "old")]
        .into_iter()
        .filter(|(task_count, _)| *task_count > 0)
        .map(|(task_count, state)| format!("{task_count} {state}"));
    ready_text.into_iter().chain(other_counts).chain(format_service_wait(status, now)).join(", ")
}

pub fn get_phase_tone(phase: Phase) -> Tone {
    match phase {
        Phase::Stable | Phase::Serving => Tone::Success,
        Phase::Rolling | Phase::Deleting => Tone::Info,
        Phase::Paused | Phase::Healing => Tone::Warning,
        Phase::RollingBack | Phase::Failed => Tone::Error,
        Phase::Deleted => Tone::Dim,
    }
}

/// Returns the tone and label of `outcome`, without the diagnostic of a failure.
pub fn format_outcome(outcome: &RolloutOutcome) -> (Tone, String) {
    match outcome {
        RolloutOutcome::Succeeded => (Tone::Success, "succeeded".to_owned()),
        RolloutOutcome::Failed { failure } if failure.failed_dependency.is_some() => {
            (Tone::Warning, "blocked".to_owned())
        }
        RolloutOutcome::Failed { .. } => (Tone::Error, "failed".to_owned()),
        RolloutOutcome::RolledBack { to_revision, .. } => {
            (Tone::Error, format!("rolled back to revision {to_revision}"))
        }
        RolloutOutcome::Superseded { superseded_by } => {
            (Tone::Warning, format!("superseded by {}", strip_arn_prefix(superseded_by)))
        }
    }
}
