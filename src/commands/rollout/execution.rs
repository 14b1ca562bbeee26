//! Runs a `RolloutCommand` for the selected services, and waits for the resulting rollouts.

use futures::future::{join_all, try_join_all};

use super::command::RolloutCommand;
use super::prepared::{PreparedCommand, WrittenRecord};
use crate::commands::identity::verify_identity;
use crate::commands::lookup::{ServiceSelection, find_services};
use crate::commands::result::{CommandReport, ServiceOutcome};
use crate::commands::wait::{RolloutMonitor, WaitOptions};
use crate::controller::{Controller, Role};
use crate::executor::Context;
use crate::model::{Diagnostic, RolloutFailure, RolloutOutcome};
use crate::rollout::{RequestMetadata, ServiceRecord};
use crate::store::Versioned;

/// Runs `command` for each service of `selection`. An `Err` means that nothing was changed.
pub async fn run_rollout_command(
    cx: Context,
    selection: ServiceSelection,
    command: RolloutCommand,
    wait_options: WaitOptions,
) -> Result<CommandReport, Vec<Diagnostic>> {
    let (monitor, prepared_commands) = cx
        .run_until_interrupted(prepare_commands(&cx, &selection, command, wait_options))
        .await
        .unwrap_or_else(|| Err(Diagnostic::new("interrupted; no service was modified")))
        .map_err(|diagnostic| vec![diagnostic])?;
    for PreparedCommand { record, .. } in &prepared_commands {
        monitor.reports.add_service(&record.value.key, record.value.scheduler);
    }
    let executions = prepared_commands
        .into_iter()
        .map(|prepared_command| execute_command(&monitor, prepared_command));
    let unfinished_outcome = monitor.run_with_timeout(join_all(executions)).await.break_value();
    Ok(monitor.finish_command(unfinished_outcome).await)
}

/// Deletes the service of `record` for `apply --prune`.
pub async fn prune_service(monitor: &RolloutMonitor, record: Versioned<ServiceRecord>) {
    let key = record.value.key.clone();
    match PreparedCommand::prepare_command(&monitor.controller, RolloutCommand::Delete, record)
        .await
    {
        Ok(prepared_command) => execute_command(monitor, prepared_command).await,
        Err(diagnostic) => monitor.reports.set_failure(&key, diagnostic),
    }
}

/// Validates `command` for every selected service, so that one invalid service prevents all writes.
async fn prepare_commands(
    cx: &Context,
    selection: &ServiceSelection,
    command: RolloutCommand,
    wait_options: WaitOptions,
) -> Result<(RolloutMonitor, Vec<PreparedCommand>), Diagnostic> {
    let controller = Controller::new(cx, verify_identity(cx).await?, Role::Command);
    let monitor = RolloutMonitor::new(controller, wait_options);
    let records = find_services(cx, selection).await?;
    monitor.emit_target(records.iter().map(|record| &record.value.key.cluster));
    if !command.is_rollout_control() {
        let services = records.iter().map(|record| (&record.value.key, record.value.scheduler));
        monitor.check_controller_running(services).await?;
    }
    let prepare_command =
        |record| PreparedCommand::prepare_command(&monitor.controller, command, record);
    let prepared_commands = try_join_all(records.into_iter().map(prepare_command)).await?;
    Ok((monitor, prepared_commands))
}

async fn execute_command(monitor: &RolloutMonitor, prepared_command: PreparedCommand) {
    let key = prepared_command.record.value.key.clone();
    let result = write_record_and_wait(monitor, prepared_command).await;
    monitor.reports.set_outcome(&key, result.unwrap_or_else(ServiceOutcome::from_error));
}

async fn write_record_and_wait(
    monitor: &RolloutMonitor,
    mut prepared_command: PreparedCommand,
) -> Result<ServiceOutcome, Diagnostic> {
    let (controller, command) = (&monitor.controller, prepared_command.command);
    let Some(WrittenRecord { record, has_attempted_write }) =
        prepared_command.write_record(&controller.cx).await?
    else {
        return Ok(ServiceOutcome::Unchanged);
    };
    let key = &prepared_command.record.value.key;
    let is_pause = command == RolloutCommand::Pause;
    let new_generation = record.find_generation(&prepared_command.metadata.token);
    if new_generation.is_some() {
        controller.notifier.enqueue_notifications(&record);
    }
    monitor.reports.update_report(key, |report| {
        report.revision = record.get_desired_revision().map(|revision| revision.number)
    });
    if new_generation.is_none() {
        if !has_attempted_write && (is_pause || record.current_rollout.get_outcome().is_some()) {
            return Ok(ServiceOutcome::Unchanged);
        }
        controller.publish_change_notification(key).await?;
    }
    if command.is_rollout_control() && (is_pause || controller.has_live_owner(key).await?) {
        return Ok(ServiceOutcome::Accepted);
    }
    let generation = new_generation.unwrap_or(record.current_rollout.generation);
    let outcome = monitor.wait_for_rollout(record, generation, command.is_rollout_control()).await;
    if command == RolloutCommand::Abort && is_abort_complete(&outcome, &prepared_command.metadata) {
        return Ok(ServiceOutcome::Finished(RolloutOutcome::Succeeded));
    }
    Ok(outcome)
}

/// Whether `outcome` is the expected result of an `abort`: a rollback or, for a first release,
/// which has no stable revision, the failure that the `abort` itself recorded.
fn is_abort_complete(outcome: &ServiceOutcome, metadata: &RequestMetadata) -> bool {
    match outcome {
        ServiceOutcome::Finished(RolloutOutcome::RolledBack { .. }) => true,
        ServiceOutcome::Finished(RolloutOutcome::Failed { failure }) => {
            *failure == RolloutFailure::from_abort(&metadata.requested_by)
        }
        _ => false,
    }
}
