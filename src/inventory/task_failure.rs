//! Detects and describes the failure of one task.

use super::tracked_task::{Readiness, StopState, TrackedTask, list_health_checked_containers};
use crate::model::{
    ContainerHealth, ContainerName, FailedContainer, RevisionId, StopCause, TargetHealth, Task,
    TaskDefinitionSummary, TaskStatus, Time,
};

/// A task that failed to start, exited, or failed a health check.
#[derive(Clone, Debug)]
pub struct TaskFailure {
    pub revision: RevisionId,
    pub launched_at: Time,
    pub failed_at: Time,
    /// `None` if the task was never observed RUNNING.
    pub running_since: Option<Time>,
    /// False for an AWS failure, such as a transient error or a subnet with no addresses.
    pub is_caused_by_revision: bool,
    /// A verb phrase whose subject is the task, such as "exited with code 1".
    pub description: String,
    /// Whether ECS has not reported the exit code yet.
    pub is_exit_code_pending: bool,
    pub failed_container: Option<FailedContainer>,
}

/// Returns the failure of `tracked_task`, if it is unhealthy or stopped for a reason that is a failure.
pub fn detect_failure(
    tracked_task: &TrackedTask,
    definition: &TaskDefinitionSummary,
    now: Time,
) -> Option<TaskFailure> {
    let task = &tracked_task.task;
    let main_container = definition.find_main_container().map(|container| &container.name);
    let is_unrequested_stop = task.has_stop() && tracked_task.stop_state == StopState::NotRequested;
    let stop = is_unrequested_stop.then(|| task.stop.as_ref()).flatten();
    let (is_caused_by_revision, description, container) =
        match stop.map(|stop| (stop.cause, &stop.reason)) {
            None if tracked_task.readiness == Readiness::Unhealthy => {
                let (description, container) = describe_failed_check(tracked_task, definition);
                (true, description, container.or(main_container))
            }
            Some((StopCause::Exited, _)) => {
                let (description, container) = describe_exit(task, definition);
                (true, description, container.or(main_container))
            }
            Some((StopCause::Unhealthy, reason)) => {
                (true, format!("failed health checks: {reason}"), main_container)
            }
            Some((StopCause::CannotStart, reason)) => {
                (true, format!("could not start: {}", describe_start_failure(task, reason)), None)
            }
            Some((
                StopCause::Transient
                | StopCause::NoAddresses
                | StopCause::NoInterfaces
                | StopCause::InterfaceThrottled,
                reason,
            )) => (false, format!("could not start: {reason}"), None),
            _ => return None,
        };
    let has_exit_code = task.containers.iter().any(|container| container.exit_code.is_some());
    let has_exited = stop.is_some_and(|stop| stop.cause == StopCause::Exited);
    Some(TaskFailure {
        revision: tracked_task.revision.clone(),
        launched_at: tracked_task.launched_at,
        failed_at: now,
        running_since: tracked_task.running_since,
        is_caused_by_revision,
        description,
        is_exit_code_pending: has_exited && !has_exit_code && task.status != TaskStatus::Stopped,
        failed_container: container.map(|container| FailedContainer {
            task: task.id.clone(),
            container: container.clone(),
            definition: task.definition.clone(),
        }),
    })
}

/// Appends a container's reason to `stop_reason`, which on EC2 is only "Task failed to start".
fn describe_start_failure(task: &Task, stop_reason: &str) -> String {
    let container_reason = task.containers.iter().find_map(|container| container.reason.as_deref());
    match container_reason.filter(|container_reason| !stop_reason.contains(container_reason)) {
        Some(container_reason) => format!("{stop_reason}: {container_reason}"),
        None => stop_reason.to_owned(),
    }
}

fn describe_exit<'a>(
    task: &'a Task,
    definition: &TaskDefinitionSummary,
) -> (String, Option<&'a ContainerName>) {
    let is_essential =
        |name: &str| definition.find_container(name).is_none_or(|container| container.is_essential);
    let container_exits =
        (task.containers.iter().filter(|container| is_essential(&container.name)))
            .filter_map(|container| Some((container, container.exit_code?)));
    // When one container exits, ECS stops the others, which then exit with 0, 137 or 143.
    let first_exit = container_exits.min_by_key(|(container, exit_code)| {
        (container.reason.is_none(), matches!(exit_code, 0 | 137 | 143))
    });
    let Some((container, exit_code)) = first_exit else { return ("exited".to_owned(), None) };
    let reason = container.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    (
        format!("exited with code {exit_code} (container {}{reason})", container.name),
        Some(&container.name),
    )
}

fn describe_failed_check<'a>(
    tracked_task: &TrackedTask,
    definition: &'a TaskDefinitionSummary,
) -> (String, Option<&'a ContainerName>) {
    let unhealthy_container = list_health_checked_containers(definition)
        .find(|container| tracked_task.get_container_health(container) != ContainerHealth::Healthy);
    if let Some(container) = unhealthy_container {
        return (
            format!("failed the health check of container {}", container.name),
            Some(&container.name),
        );
    }
    let description = tracked_task.registrations.iter().find_map(|registration| match registration
        .get_health(
    )? {
        TargetHealth::Unhealthy(reason) => {
            Some(format!("failed the health checks of {}: {reason}", registration.traffic_source))
        }
        _ => None,
    });
    (description.unwrap_or_else(|| "did not pass the load balancer health checks".to_owned()), None)
}
