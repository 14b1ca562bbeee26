//! `run`: launches a one-off task with the settings of a service.

use std::cell::Cell;
use std::time::Duration;

use super::awslogs::LogLocation;
use super::identity::verify_identity;
use super::live_state::LiveState;
use super::logs::LogTail;
use crate::controller::one_off::{
    build_run_task_request, format_lookup_hint, format_stop_hint, launch_one_off_task,
    wait_for_exit_code,
};
use crate::executor::{Context, run_until_cancelled};
use crate::model::api::{DescribeClusters, DescribeTaskDefinition, RunTask};
use crate::model::{ContainerName, Diagnostic, Event, ServiceKey, TaskId, Time};
use crate::planner::select_one_off_capacity;
use crate::rollout::{LaunchIntent, ServiceRecord};

const LOG_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Short, because an error reading logs must not delay the exit code.
const LOG_RETRY_TIMEOUT: Duration = Duration::from_secs(3);
/// Maximum delay between a container's exit and the delivery of its last log lines.
const LOG_DELIVERY_DELAY: Duration = Duration::from_secs(5);
/// Maximum amount by which the local clock may be ahead of the task's clock.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(900);
/// After an interrupt, the time allowed for an in-flight RunTask call to return the task ID.
const LAUNCH_GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct OneOffOptions {
    /// The container that runs `command`. Defaults to the first essential container.
    pub container: Option<ContainerName>,
    pub command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OneOffOutcome {
    Exited {
        task: TaskId,
        exit_code: i32,
    },
    /// The task is still running. A warning with the command to stop it has been emitted.
    Interrupted {
        task: Option<TaskId>,
    },
}

/// Launches the task once, emits its output as `Event::Log`, and waits for its container to exit.
pub async fn run_one_off_task(
    cx: &Context,
    record: &ServiceRecord,
    options: &OneOffOptions,
) -> Result<OneOffOutcome, Diagnostic> {
    let key = &record.key;
    let Some(prepared_launch) = cx.run_until_interrupted(prepare_launch(cx, record, options)).await
    else {
        return Ok(OneOffOutcome::Interrupted { task: None });
    };
    let (request, container, log_location) = prepared_launch?;
    let (lookup_hint, since) = (format_lookup_hint(cx, &request), cx.now() - MAX_CLOCK_SKEW);
    let cancellation = async {
        cx.wait_for_interrupt().await;
        cx.sleep(LAUNCH_GRACE_PERIOD).await;
    };
    let Some(launch_result) =
        run_until_cancelled(cancellation, launch_one_off_task(cx, request)).await
    else {
        cx.emit_warning(
            Some(key),
            Diagnostic::new("interrupted before the RunTask response was received")
                .with_hint(lookup_hint),
        );
        return Ok(OneOffOutcome::Interrupted { task: None });
    };
    let task = launch_result?;
    cx.emit_note(Some(key), format!("launched task {task}"));

    let exited_at = Cell::new(Time::NEVER);
    let wait_for_exit = async {
        let exit_code = wait_for_exit_code(cx, &key.cluster, &task, &container).await;
        exited_at.set(cx.now());
        exit_code
    };
    let stream_output = async {
        match log_location {
            Ok(log_location) => {
                stream_task_logs(cx, key, &task, &log_location, since, &exited_at).await
            }
            Err(diagnostic) => {
                cx.emit_note(Some(key), format!("task output is not shown: {diagnostic}"))
            }
        }
    };
    let mut outcome = None;
    cx.run_until_interrupted(futures::future::join(
        async { outcome = Some(wait_for_exit.await) },
        stream_output,
    ))
    .await;
    match outcome {
        Some(exit_code) => Ok(OneOffOutcome::Exited { task, exit_code: exit_code? }),
        None => {
            let diagnostic = Diagnostic::new(format!("task {task} is still running"));
            cx.emit_warning(
                Some(key),
                diagnostic.with_hint(format_stop_hint(cx, &key.cluster, &task)),
            );
            Ok(OneOffOutcome::Interrupted { task: Some(task) })
        }
    }
}

async fn prepare_launch(
    cx: &Context,
    record: &ServiceRecord,
    options: &OneOffOptions,
) -> Result<(RunTask, ContainerName, Result<LogLocation, Diagnostic>), Diagnostic> {
    let key = &record.key;
    if options.command.is_empty() {
        let hint = format!("ecs-roll run {key} -- COMMAND…");
        return Err(
            Diagnostic::from_invalid_input("the COMMAND argument is missing").with_hint(hint)
        );
    }
    let account = verify_identity(cx).await?.account;
    let Some(revision) = LiveState::read_current_revision(cx, record).await? else {
        return Err(Diagnostic::from_invalid_input(format!("{key} has been deleted"))
            .with_hint("run `ecs-roll apply` to create the service again"));
    };
    let arn = revision.get_launch_definition().clone();
    let definition =
        cx.send_with_retry(DescribeTaskDefinition { name: arn.to_string() }).await?.definition;
    let find_main_container = || Some(definition.to_summary().find_main_container()?.name.clone());
    let container = options.container.clone().or_else(find_main_container).unwrap_or_default();
    definition.find_container(&container)?;

    let mut default_strategy = Vec::new();
    if revision.fields.launch_type.is_none()
        && revision.fields.get_capacity_provider_strategy().is_empty()
    {
        let clusters =
            cx.send_with_retry(DescribeClusters { names: vec![key.cluster.clone()] }).await?;
        default_strategy.extend(clusters.into_iter().flat_map(|cluster| cluster.default_strategy));
    }
    let launch_intent = LaunchIntent {
        token: cx.generate_token(),
        revision: revision.id.clone(),
        definition: arn,
        count: 1,
        capacity: select_one_off_capacity(&revision.fields, &default_strategy),
        subnet: None,
        replicas: 1,
    };
    let command = Some((container.clone(), options.command.clone()));
    let log_location = LogLocation::from_definition(&definition, &container, cx.get_region());
    let (region, clusters) = (cx.get_region().to_owned(), vec![key.cluster.clone()]);
    cx.emit_event(Event::TargetResolved { account, region, clusters });
    Ok((build_run_task_request(key, &revision, &launch_intent, command), container, log_location))
}

async fn stream_task_logs(
    cx: &Context,
    key: &ServiceKey,
    task: &TaskId,
    log_location: &LogLocation,
    since: Time,
    exited_at: &Cell<Time>,
) {
    let (cx, mut tail) = (cx.with_retry_timeout(LOG_RETRY_TIMEOUT), LogTail::new(since));
    tail.add_stream(task, log_location);
    loop {
        let is_last_poll = cx.now() >= exited_at.get() + LOG_DELIVERY_DELAY;
        match tail.emit_new_lines(&cx).await {
            Err(error) if is_last_poll || !error.is_transient() => {
                let diagnostic = Diagnostic::from(error);
                let message = format!("the output of task {task} cannot be read: {diagnostic}");
                return cx.emit_warning(Some(key), Diagnostic { message, ..diagnostic });
            }
            _ if is_last_poll => return,
            _ => cx.sleep(LOG_POLL_INTERVAL).await,
        }
    }
}
