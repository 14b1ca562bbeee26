//! Derives a task's `Readiness` from its container health checks and its registrations.

use std::time::Duration;

use super::registration::{Registration, RegistrationAction};
use super::tracked_task::{Readiness, StopState, TrackedTask, list_health_checked_containers};
use crate::model::{
    ContainerHealth, RolloutPolicy, TargetHealth, TaskDefinitionSummary, Time, seconds, timing,
};
use crate::rollout::Revision;

/// The checks and timeouts that apply to the tasks of one revision.
#[derive(Clone, Copy)]
pub struct ReadinessCriteria<'a> {
    definition: &'a TaskDefinitionSummary,
    min_ready_duration: Duration,
    grace_period: Duration,
    /// A health check fails if it has no result `health_check_timeout` after `grace_period` ends.
    health_check_timeout: Duration,
    /// If set, `min_ready_duration` of an inherited task is measured from the task's start time.
    is_stable_revision: bool,
}

impl<'a> ReadinessCriteria<'a> {
    pub fn new(revision: &'a Revision, policy: &RolloutPolicy, is_stable_revision: bool) -> Self {
        let min_timeout = if is_stable_revision {
            timing::MIN_STABLE_HEALTH_CHECK_TIMEOUT
        } else {
            Duration::ZERO
        };
        ReadinessCriteria {
            definition: &revision.definition_summary,
            min_ready_duration: seconds(policy.min_ready_seconds),
            grace_period: seconds(revision.fields.health_check_grace_period_seconds.unwrap_or(0)),
            health_check_timeout: seconds(policy.progress_deadline_seconds).max(min_timeout),
            is_stable_revision,
        }
    }
}

/// Updates `readiness`, `passing_since`, `unhealthy_since` and `available_since` of `tracked_task`.
pub fn update_readiness(tracked_task: &mut TrackedTask, criteria: &ReadinessCriteria, now: Time) {
    let is_deregistering = (tracked_task.registrations.iter())
        .any(|registration| registration.get_last_action() == Some(RegistrationAction::Deregister));
    tracked_task.readiness = if tracked_task.is_terminating() {
        Readiness::Terminating
    } else if is_deregistering || tracked_task.stop_state != StopState::NotRequested {
        // During re-registration, a task can fail the checks of one traffic source while it is still
        // deregistered from another.
        if is_failing_checks(tracked_task, criteria, now) {
            tracked_task.unhealthy_since.get_or_insert(now);
        }
        Readiness::Draining
    } else if tracked_task.has_healthy_containers(criteria.definition)
        && tracked_task.has_resolved_endpoints
        && tracked_task.registrations.iter().all(Registration::is_passing)
    {
        tracked_task.unhealthy_since = None;
        evaluate_min_ready(tracked_task, criteria, now)
    } else if is_failing_checks(tracked_task, criteria, now) {
        tracked_task.unhealthy_since.get_or_insert(now);
        Readiness::Unhealthy
    } else {
        tracked_task.unhealthy_since = None;
        Readiness::Starting
    };
    if tracked_task.readiness < Readiness::AwaitingMinReady {
        tracked_task.passing_since = None;
    }
}

fn evaluate_min_ready(
    tracked_task: &mut TrackedTask,
    criteria: &ReadinessCriteria,
    now: Time,
) -> Readiness {
    let inherited_start = tracked_task
        .running_since
        .filter(|_| tracked_task.is_inherited && criteria.is_stable_revision);
    let min_ready_end = *tracked_task.passing_since.get_or_insert(inherited_start.unwrap_or(now))
        + criteria.min_ready_duration;
    // Require an observation after `min_ready_end`, to detect a crash just before that time.
    if criteria.min_ready_duration.is_zero()
        || tracked_task.get_oldest_observation_time() >= min_ready_end
    {
        tracked_task.available_since.get_or_insert(now);
    }
    if tracked_task.available_since.is_some() {
        Readiness::Ready
    } else {
        Readiness::AwaitingMinReady
    }
}

fn is_failing_checks(tracked_task: &TrackedTask, criteria: &ReadinessCriteria, now: Time) -> bool {
    let Some(running_since) = tracked_task.running_since else { return false };
    let has_timed_out = |started_at: Time| {
        tracked_task.get_oldest_observation_time() - started_at
            > criteria.grace_period + criteria.health_check_timeout
    };
    let is_container_failing = |container| match tracked_task.get_container_health(container) {
        ContainerHealth::Healthy => false,
        ContainerHealth::Unhealthy => true,
        ContainerHealth::Unknown => has_timed_out(running_since),
    };
    let is_target_failing = |registration: &Registration| match registration.get_health() {
        Some(TargetHealth::Unhealthy(_)) => true,
        Some(TargetHealth::Initial) => has_timed_out(
            registration.changed_at.max(registration.health_valid_from).max(running_since),
        ),
        _ => false,
    };
    now - running_since >= criteria.grace_period
        && (list_health_checked_containers(criteria.definition).any(is_container_failing)
            || tracked_task.registrations.iter().any(is_target_failing))
}
