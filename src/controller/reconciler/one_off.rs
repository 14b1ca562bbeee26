//! Builds RunTask requests from a revision, and runs a one-off task to its exit code.

use serde_json::{Value, json};

use crate::executor::Context;
use crate::model::api::{DescribeTasks, RunTask, StopTask};
use crate::model::{
    ApiError, ApiErrorKind, AwsVpcConfiguration, Capacity, ClusterName, ContainerName, Diagnostic,
    Document, LaunchType, ServiceKey, StopCause, Task, TaskId, TaskStatus, timing,
};
use crate::rate_limit::Cost;
use crate::rollout::{LaunchIntent, Revision};

/// The CreateService fields that have the same meaning in RunTask.
const RUN_TASK_FIELDS: [&str; 8] = [
    "enableECSManagedTags",
    "enableExecuteCommand",
    "placementConstraints",
    "placementStrategy",
    "platformVersion",
    "propagateTags",
    "tags",
    "volumeConfigurations",
];

/// The stop reason of a task whose sidecars outlive its command. It is matched when read from ECS.
const SIDECAR_STOP_REASON: &str = "ecs-roll: its command has finished";

/// The request for `intent`. It launches service tasks or, with a `command`, a one-off task.
pub fn build_run_task_request(
    key: &ServiceKey,
    revision: &Revision,
    intent: &LaunchIntent,
    command: Option<(ContainerName, Vec<String>)>,
) -> RunTask {
    let (started_by, group) = match command {
        None => (key.format_started_by(), key.format_task_group(&revision.id)),
        Some(_) => (key.format_one_off_started_by(), key.format_one_off_group()),
    };
    let network = revision.fields.get_awsvpc_configuration().map(|awsvpc| match &intent.subnet {
        Some(subnet) => AwsVpcConfiguration { subnets: vec![subnet.clone()], ..awsvpc.clone() },
        None => awsvpc.clone(),
    });
    let mut extra_fields = select_run_task_fields(&revision.fields.other_fields);
    // ECS spreads a service's tasks over Availability Zones by default, but not those of RunTask.
    if matches!(intent.capacity, Capacity::LaunchType(LaunchType::Ec2)) {
        let spread_strategy =
            json!([{"type": "spread", "field": "attribute:ecs.availability-zone"}]);
        extra_fields.entry("placementStrategy").or_insert(spread_strategy);
    }
    RunTask {
        cluster: key.cluster.clone(),
        definition: intent.definition.clone(),
        count: intent.count,
        token: intent.token.clone(),
        started_by,
        group,
        capacity: intent.capacity.clone(),
        network,
        command,
        extra_fields,
    }
}

fn select_run_task_fields(service_fields: &Document) -> Document {
    let mut fields = Value::Object(
        (service_fields.iter())
            // RunTask rejects an empty list of tags.
            .filter(|(_, field_value)| !field_value.as_array().is_some_and(Vec::is_empty))
            .filter(|(name, _)| RUN_TASK_FIELDS.contains(&name.as_str()))
            .map(|(name, field_value)| (name.clone(), field_value.clone()))
            .collect(),
    );
    remove_service_tag_propagation(&mut fields);
    Document::from_value(fields)
}

/// `propagateTags: SERVICE` is invalid for a standalone task and for its volumes.
fn remove_service_tag_propagation(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| name != "propagateTags" || value != "SERVICE");
            fields.values_mut().for_each(remove_service_tag_propagation);
        }
        Value::Array(elements) => elements.iter_mut().for_each(remove_service_tag_propagation),
        _ => {}
    }
}

/// Launches one task. Every retry has the same token, so a lost response cannot launch a second
/// task.
pub async fn launch_one_off_task(cx: &Context, request: RunTask) -> Result<TaskId, Diagnostic> {
    let pool = request.capacity.get_pool();
    let cost = Cost::from_run_task(pool, 1, request.network.is_some() && !pool.is_fargate());
    let lookup_hint = format_lookup_hint(cx, &request);
    let definition_arn = request.definition.clone();
    let (task_id, failure_reason) = match cx.send_with_retry_and_cost(cost, request).await {
        Ok(output) => (
            output.tasks.first().map(|task| task.id.clone()),
            output.failures.into_iter().next().map(|failure| failure.reason),
        ),
        Err(ApiError { kind: ApiErrorKind::TokenInUse(task_ids), message, .. }) => {
            (task_ids.into_iter().next(), Some(message))
        }
        Err(error) if error.is_transient() => {
            return Err(Diagnostic::from(error).with_hint(lookup_hint));
        }
        Err(error) => return Err(error.into()),
    };
    task_id.ok_or_else(|| {
        let reason = failure_reason.as_deref().unwrap_or("the response has no failure reason");
        Diagnostic::new(format!("ECS did not launch the task of {definition_arn}: {reason}"))
    })
}

/// Waits for `container` to exit, and returns its exit code. Transient errors are retried
/// indefinitely.
///
/// Stops the task if other containers keep it running for `SIDECAR_EXIT_TIMEOUT` after that.
pub async fn wait_for_exit_code(
    cx: &Context,
    cluster: &ClusterName,
    task_id: &TaskId,
    container: &ContainerName,
) -> Result<i32, Diagnostic> {
    let request = DescribeTasks { cluster: cluster.clone(), tasks: vec![task_id.clone()] };
    let (mut missing_since, mut exited_at) = (None, None);
    loop {
        match cx.send_with_retry(request.clone()).await.map(|mut tasks| tasks.pop()) {
            Ok(Some(task)) => {
                missing_since = None;
                if let Some(exit_result) = evaluate_exit(&task, container) {
                    return exit_result;
                }
                if let (Some(exit_code), None) = (get_exit_code(&task, container), &task.stop)
                    && cx.now() - *exited_at.get_or_insert(cx.now()) >= timing::SIDECAR_EXIT_TIMEOUT
                {
                    stop_sidecars(cx, cluster, task_id).await;
                    return Ok(exit_code);
                }
            }
            Ok(None)
                if cx.now() - *missing_since.get_or_insert(cx.now())
                    >= timing::NEW_TASK_MISSING_TIMEOUT =>
            {
                let message = format!(
                    "task {task_id} was not found in ECS, so its result is unknown: no exit code \
                     was read for container {container}"
                );
                let hint = "ECS retains a stopped task for about one hour";
                return Err(Diagnostic::new(message).with_hint(hint));
            }
            Err(error) if !error.is_transient() => {
                let error = Diagnostic::from(error);
                let message =
                    format!("cannot describe task {task_id}, which may still be running: {error}");
                return Err(Diagnostic { message, ..error });
            }
            Ok(None) | Err(_) => {}
        }
        cx.sleep(timing::MAX_POLL_INTERVAL).await;
    }
}

fn get_exit_code(task: &Task, container: &str) -> Option<i32> {
    task.find_container(container)?.exit_code
}

/// `None` while the result is undetermined. A normal exit is returned before the task is STOPPED,
/// because deprovisioning is slow.
fn evaluate_exit(task: &Task, container: &str) -> Option<Result<i32, Diagnostic>> {
    let (id, exit_code) = (&task.id, get_exit_code(task, container));
    let cause = task.stop.as_ref().map(|stop| stop.cause);
    if let (Some(exit_code), Some(StopCause::Exited)) = (exit_code, cause) {
        return Some(Ok(exit_code));
    }
    if task.status != TaskStatus::Stopped {
        return None;
    }
    let reason = task.stop.as_ref().map_or("", |stop| &stop.reason);
    let container_reason =
        task.find_container(container).and_then(|container| container.reason.as_ref());
    let container_reason = container_reason
        .map(|container_reason| format!(" ({container_reason})"))
        .unwrap_or_default();
    let message = match exit_code {
        // A program can exit with 0 on SIGTERM without completing its work.
        Some(0) if !["", SIDECAR_STOP_REASON].contains(&reason) => {
            format!(
                "task {id} was stopped before the command of container {container} had finished: {reason}"
            )
        }
        Some(exit_code) => return Some(Ok(exit_code)),
        None if task.started_at.is_none() => {
            format!("task {id} failed to start: {reason}{container_reason}")
        }
        None => format!(
            "task {id} stopped with no exit code for {container}: {reason}{container_reason}"
        ),
    };
    Some(Err(Diagnostic::new(message)))
}

async fn stop_sidecars(cx: &Context, cluster: &ClusterName, task_id: &TaskId) {
    let reason = SIDECAR_STOP_REASON.to_owned();
    let request = StopTask { cluster: cluster.clone(), task: task_id.clone(), reason };
    if let Err(error) = cx.send_with_retry(request).await {
        let message = format!("the other containers of task {task_id} are still running: {error}");
        let hint = format_stop_hint(cx, cluster, task_id);
        cx.emit_warning(None, Diagnostic::new(message).with_hint(hint));
    }
}

pub fn format_stop_hint(cx: &Context, cluster: &ClusterName, task_id: &TaskId) -> String {
    let region = cx.get_region();
    format!(
        "stop the task with `aws ecs stop-task --region {region} --cluster {cluster} --task {task_id}`"
    )
}

/// The hint for a `request` whose outcome is unknown.
pub fn format_lookup_hint(cx: &Context, request: &RunTask) -> String {
    let (region, RunTask { cluster, started_by, .. }) = (cx.get_region(), request);
    format!(
        "the task may have been launched: before retrying, check with \
         `aws ecs list-tasks --region {region} --cluster {cluster} --started-by {started_by}`"
    )
}
