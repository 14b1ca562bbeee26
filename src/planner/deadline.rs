//! The progress deadline: its timer, its suspension and its failure message.

use std::time::Duration;

use super::crash_loop::find_latest_task_failure;
use super::input::PlanningInput;
use super::plan::Plan;
use super::quotas;
use crate::model::{Diagnostic, RolloutFailure, TaskCounts, Time, WaitReason, seconds, timing};

/// Measures the time since a rollout last made progress, excluding waits that the revision did not cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProgressTimer {
    /// The maximum ready count and the minimum old count so far. A launch is not progress, because a
    /// crash loop would then never time out.
    progress_watermark: Option<(u32, u32)>,
    accumulated_duration: Duration,
    /// `None` while the deadline is suspended.
    running_since: Option<Time>,
}

impl ProgressTimer {
    pub fn get_time_without_progress(&self, now: Time) -> Duration {
        self.accumulated_duration
            + self.running_since.map_or(Duration::ZERO, |running_since| now - running_since)
    }

    /// Resets the timer if the task counts of `plan` show progress. Suspends it if the plan's wait
    /// reason does, if another rollout uses the exhausted quota, or if `has_admission_delay`: a rate
    /// limit, a failing API or the state table delays the plan's calls.
    pub fn record_plan(&mut self, plan: &Plan, has_admission_delay: bool, now: Time) {
        let TaskCounts { ready_count, old_count, .. } = plan.counts;
        let progress_watermark = (self.progress_watermark).map_or(
            (ready_count, old_count),
            |(max_ready_count, min_old_count)| {
                (max_ready_count.max(ready_count), min_old_count.min(old_count))
            },
        );
        let has_progressed = self.progress_watermark != Some(progress_watermark);
        self.accumulated_duration =
            if has_progressed { Duration::ZERO } else { self.get_time_without_progress(now) };
        self.progress_watermark = Some(progress_watermark);
        let is_suspended =
            plan.is_deadline_suspended || plan.is_waiting_for_other_rollout || has_admission_delay;
        self.running_since = (!is_suspended).then_some(now);
    }
}

/// Returns a failure if `progressDeadlineSeconds` has elapsed. Otherwise schedules a plan for that time.
pub fn check_progress_deadline(input: &PlanningInput, plan: &mut Plan) -> Option<RolloutFailure> {
    let PlanningInput { record, time_without_progress, now, .. } = *input;
    let progress_timeout = seconds(input.get_policy().progress_deadline_seconds);
    if record.current_rollout.get_outcome().is_some()
        || plan.is_deadline_suspended
        || plan.wait_reason.is_none()
    {
        return None;
    }
    if time_without_progress < progress_timeout {
        plan.schedule_replan(
            now + (progress_timeout - time_without_progress).max(timing::MAX_POLL_INTERVAL),
        );
        return None;
    }
    let task_failure = record
        .get_desired_state()
        .and_then(|desired_state| find_latest_task_failure(input, &desired_state.revision));
    let (cause, hint) = describe_stall(plan);
    let task_detail = task_failure
        .map(|failure| format!("; the latest task {}", failure.description))
        .unwrap_or_default();
    let message = format!(
        "no progress for {} s, with {} of {} tasks ready: {cause}{task_detail}",
        progress_timeout.as_secs(),
        plan.counts.ready_count,
        plan.replicas
    );
    Some(RolloutFailure {
        failed_container: task_failure.and_then(|failure| failure.failed_container.clone()),
        ..Diagnostic { hint, ..Diagnostic::new(message) }.into()
    })
}

/// Returns the cause and the hint for the plan's `wait_reason`.
fn describe_stall(plan: &Plan) -> (String, Option<String>) {
    let build_capacity_hint = |hint: String| {
        let alternative_hint = "set strategy.rollingUpdate.maxUnavailable above 0, so that old tasks stop before new tasks launch";
        Some(if plan.counts.old_count > 0 {
            format!("{hint}, or {alternative_hint}")
        } else {
            hint
        })
    };
    let deadline_hint =
        Some("if the tasks need more time, increase progressDeadlineSeconds".to_owned());
    match &plan.wait_reason {
        Some(WaitReason::Quota { limit, scope, .. }) => (
            format!("{} is exhausted", quotas::format_quota_name(*limit, scope)),
            build_capacity_hint(quotas::format_quota_hint(*limit)),
        ),
        Some(WaitReason::Capacity { reason }) => (
            format!("ECS found no capacity ({reason})"),
            build_capacity_hint("add container instances or Availability Zones".to_owned()),
        ),
        Some(WaitReason::CrashLoop { .. }) => ("new tasks are in a crash loop".to_owned(), None),
        Some(WaitReason::Starting { tasks: task_count }) => {
            (format!("new tasks have not started ({task_count} starting)"), deadline_hint)
        }
        Some(WaitReason::HealthChecks { tasks: task_count }) => (
            format!("tasks have not passed their health checks ({task_count} pending)"),
            deadline_hint,
        ),
        Some(WaitReason::Registration { tasks: task_count }) => {
            (format!("new tasks could not be registered ({task_count} unregistered)"), None)
        }
        Some(WaitReason::Scheduler { event: Some(event) }) => {
            (format!("the latest ECS service event is \"{event}\""), None)
        }
        _ => ("the ECS deployment has not completed".to_owned(), deadline_hint),
    }
}
