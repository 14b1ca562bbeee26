//! Container health checks.

use std::time::Duration;

use super::update::schedule_transition;
use crate::model::TaskId;
use crate::sim::services::elb::health::reschedule_endpoint_checks;
use crate::sim::state::{AccountState, LaunchSpec, TaskTransition};
use crate::sim::timings::DurationRange;

/// One passing check makes a container healthy. It is unhealthy after `retries` failures that
/// follow the start period.
pub fn schedule_health_checks(
    account: &mut AccountState,
    id: &TaskId,
    launch_spec: &LaunchSpec,
    unhealthy_duration: Option<Duration>,
) {
    let started_at = account.get_task(id).and_then(|view| view.started_at).unwrap_or(account.now);
    for (index, spec) in launch_spec.containers.iter().enumerate() {
        let Some(health_check) = spec.health_check else { continue };
        let remaining_start_period = (started_at + health_check.start_period) - account.now;
        let time_to_unhealthy = remaining_start_period
            .saturating_add(health_check.interval.saturating_mul(health_check.retries));
        let check_delay = match unhealthy_duration {
            None => health_check.interval,
            Some(delay) if delay >= time_to_unhealthy => time_to_unhealthy,
            Some(_) => continue,
        };
        schedule_transition(
            account,
            id,
            DurationRange::from_duration(check_delay),
            TaskTransition::HealthCheck(index),
        );
    }
}

pub fn set_task_unhealthy(account: &mut AccountState, id: &TaskId, is_unhealthy: bool) {
    let Some(task) = account.tasks.get_mut(id) else { return };
    if !task.view.is_running()
        || std::mem::replace(&mut task.is_unhealthy, is_unhealthy) == is_unhealthy
    {
        return;
    }
    let (endpoints, launch_spec) =
        (task.endpoints.clone(), account.task_definitions.get_launch_spec(&task.view.definition));
    schedule_health_checks(account, id, &launch_spec, is_unhealthy.then_some(Duration::MAX));
    reschedule_endpoint_checks(account, &endpoints);
}
