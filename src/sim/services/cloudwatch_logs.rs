//! CloudWatch Logs, and the lines that containers write to it.

use super::handler::HandleRequest;
use crate::model::api::{DescribeLogGroups, FilterLogEvents, GetLogEvents};
use crate::model::{Limit, TaskId, Time};
use crate::sim::response::ServiceResult;
use crate::sim::state::{AccountState, LogLine};

/// Maximum number of lines in the whole account. The oldest are discarded.
const MAX_LINES: usize = 10_000;

pub fn add_log_group(account: &mut AccountState, group: &str) {
    account.logs.groups.insert(group.to_owned());
}

/// Writes `message` to the log stream of `container` in task `id`, if it uses the awslogs driver.
pub fn write_log(account: &mut AccountState, id: &TaskId, container: &str, message: &str) {
    let Some(task) = account.tasks.get(id) else { return };
    let launch_spec = account.task_definitions.get_launch_spec(&task.view.definition);
    let mut specs = launch_spec.summary.containers.iter().zip(&launch_spec.containers);
    let spec = specs.find(|(summary, _)| summary.name.as_str() == container);
    let Some(log_config) = spec.and_then(|(_, spec)| spec.log_config.as_ref()) else { return };
    let stream = match &log_config.stream_prefix {
        Some(prefix) => format!("{prefix}/{container}/{id}"),
        // Without a prefix, the stream name is Docker's container ID, which does not identify the
        // task.
        None => format!("{:064x}", task.serial),
    };
    let lines = &mut account.logs.lines;
    let serial = lines.back().map_or(0, |line| line.serial + 1);
    let (group, message) = (log_config.group.clone(), message.to_owned());
    lines.push_back(LogLine { serial, group, stream, timestamp: account.now, message });
    lines.drain(..lines.len().saturating_sub(MAX_LINES));
}

pub fn write_start_log(account: &mut AccountState, id: &TaskId) {
    let Some(task) = account.tasks.get(id) else { return };
    let (view, command, container_index) =
        (task.view.clone(), task.command.clone(), task.behavior_container_index);
    for (index, container) in view.containers.iter().enumerate() {
        let message = match command.as_ref().filter(|_| index == container_index) {
            Some(command) => format!("running {}", command.join(" ")),
            None => format!("starting {}", container.image),
        };
        write_log(account, id, &container.name, &message);
    }
}

pub fn write_exit_log(account: &mut AccountState, id: &TaskId, exit_code: i32) {
    let Some(task) = account.tasks.get(id) else { return };
    let Some(container) = task.view.containers.get(task.behavior_container_index) else {
        return;
    };
    let message = match (exit_code, &task.command) {
        (0, _) => "done".to_owned(),
        (_, Some(_)) => format!("error: the command exited with code {exit_code}"),
        (_, None) => "error: simulated crash".to_owned(),
    };
    write_log(account, id, &container.name.clone(), &message);
}

impl HandleRequest for DescribeLogGroups {
    const RATE_LIMITS: &[Limit] = &[Limit::LogGroupRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.logs.list_groups(self)
    }
}

impl HandleRequest for FilterLogEvents {
    const RATE_LIMITS: &[Limit] = &[Limit::LogRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.logs.filter_events(self)
    }
}

impl HandleRequest for GetLogEvents {
    const RATE_LIMITS: &[Limit] = &[Limit::LogRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.logs.get_last_events(self)
    }
}
