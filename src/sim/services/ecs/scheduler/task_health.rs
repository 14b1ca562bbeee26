//! The scheduler's evaluation of a task's health.

use std::time::Duration;

use crate::model::{ContainerHealth, TargetHealth, Time};
use crate::sim::state::{AccountState, ServiceTask, SimTask};

/// ECS considers a task without any health check healthy after it has run for this duration.
const UNCHECKED_HEALTHY_DELAY: Duration = Duration::from_secs(40);

pub enum TaskHealth {
    Healthy,
    /// Undetermined until this time, or until the task changes.
    Pending(Time),
    Unhealthy(String),
}

pub fn evaluate_task_health(
    account: &AccountState,
    service_task: &ServiceTask,
    task: &SimTask,
    grace_period: Duration,
) -> TaskHealth {
    let Some(started_at) = task.view.started_at else {
        return TaskHealth::Pending(Time::NEVER);
    };
    let summary = &account.task_definitions.get_launch_spec(&task.view.definition).summary;
    let iter_essential_containers = || {
        summary
            .containers
            .iter()
            .zip(&task.view.containers)
            .filter(|(summary, _)| summary.is_essential)
    };
    let failing_group = service_task.targets.iter().find(|(arn, target)| {
        let registration = account
            .load_balancing
            .target_groups
            .get(arn)
            .and_then(|group| group.targets.get(target));
        registration
            .is_some_and(|registration| matches!(registration.health, TargetHealth::Unhealthy(_)))
    });
    let failure = if iter_essential_containers()
        .any(|(_, container)| container.health == ContainerHealth::Unhealthy)
    {
        Some("Task failed container health checks".to_owned())
    } else {
        failing_group
            .map(|(arn, _)| format!("Task failed ELB health checks in (target-group {arn})"))
    };
    let is_checked = !service_task.targets.is_empty()
        || iter_essential_containers().any(|(summary, _)| summary.has_health_check);
    match failure {
        Some(_) if account.now < started_at + grace_period => {
            TaskHealth::Pending(started_at + grace_period)
        }
        Some(reason) => TaskHealth::Unhealthy(reason),
        None if task.serving_since.is_none() => TaskHealth::Pending(Time::NEVER),
        None if !is_checked && account.now < started_at + UNCHECKED_HEALTHY_DELAY => {
            TaskHealth::Pending(started_at + UNCHECKED_HEALTHY_DELAY)
        }
        None => TaskHealth::Healthy,
    }
}
