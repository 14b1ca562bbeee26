//! Checks what exit code 0 guarantees, and defines convergence. The simulator checks the other
//! invariants.

use std::time::Duration;

use ecs_roll::commands::{RolloutCommand, ServiceOutcome};
use ecs_roll::model::{RevisionId, RolloutOutcome, Scheduler, ServiceKey};
use ecs_roll::rollout::ServiceRecord;

use super::campaign_run::{CampaignRun, CheckResult, MAX_OBSERVATION_LAG};
use super::issued_command::{IssuedCommand, RequestedChange};
use super::sync::has_synced_since;
use crate::scenarios::command_output::CommandOutput;

/// Maximum time after a process exits at which AWS may still apply its calls.
pub const MAX_REQUEST_DELAY: Duration = Duration::from_secs(10);

fn get_revision_image<'a>(record: &'a ServiceRecord, id: &RevisionId) -> &'a str {
    let image = record
        .find_revision(id)
        .map_or("", |revision| &revision.definition_summary.containers[0].image);
    image.split_once('@').map_or(image, |(tag, _)| tag)
}

pub fn get_desired_image(record: &ServiceRecord) -> &str {
    record
        .get_desired_state()
        .map_or("", |desired_state| get_revision_image(record, &desired_state.revision))
}

/// Returns whether a rollout of `image` has ever become available. The simulator verifies each such
/// record.
fn has_been_available(record: &ServiceRecord, image: &str) -> bool {
    let earlier_successes = record
        .history
        .iter()
        .filter(|history_entry| history_entry.outcome == RolloutOutcome::Succeeded);
    let current_revision = record
        .current_rollout
        .has_been_available
        .then_some(&record.current_rollout.desired_state.revision);
    earlier_successes
        .map(|history_entry| &history_entry.revision)
        .chain(current_revision)
        .any(|id| get_revision_image(record, id) == image)
}

/// Checks the result of each command that has exited since the previous call.
pub fn check_exited_commands(run: &mut CampaignRun) -> CheckResult {
    for index in 0..run.commands.len() {
        let command = &mut run.commands[index];
        let pid = command.process.pid;
        if command.ended_at.is_some() || run.simulation.is_running(pid) {
            continue;
        }
        command.ended_at = Some(run.simulation.now());
        let Some(result) = command.process.take_output() else {
            run.record_note(|| format!("{pid:?} was killed"));
            continue;
        };
        let output = CommandOutput { result, events: Vec::new(), elapsed: Duration::ZERO };
        command.failure = (output.get_exit_code() != 0)
            .then(|| format!("exit {}: {}", output.get_exit_code(), output.format_diagnostics()));
        run.record_note(|| {
            format!(
                "{pid:?} exits {} {}",
                output.get_exit_code(),
                output.format_diagnostics().trim()
            )
        });
        for service in output.result.iter().flat_map(|report| &report.services) {
            check_service_outcome(run, &run.commands[index], &service.key, &service.outcome)
                .map_err(|violation| {
                    format!(
                        "false exit 0: {pid:?} ended {:?} for {}: {violation}",
                        service.outcome, service.key
                    )
                })?;
        }
    }
    Ok(())
}

fn check_service_outcome(
    run: &CampaignRun,
    command: &IssuedCommand,
    key: &ServiceKey,
    outcome: &ServiceOutcome,
) -> CheckResult {
    let is_done = matches!(
        outcome,
        ServiceOutcome::Unchanged | ServiceOutcome::Finished(RolloutOutcome::Succeeded)
    );
    let request = command
        .requests
        .iter()
        .find(|(requested_key, _)| requested_key == key)
        .map(|(_, request)| request);
    let Some(request) = request.filter(|_| is_done || *outcome == ServiceOutcome::Serving) else {
        return Ok(());
    };
    let record = run.simulation.account.get_record(key).ok_or("the service has no record")?;
    if is_contended(run, command, key) {
        return match request {
            RequestedChange::Release { image, .. }
                if is_done && !run.has_lost_state && !has_been_available(record, image) =>
            {
                Err(format!("{image} never served"))
            }
            _ => Ok(()),
        };
    }
    let (image, replicas) = match request {
        RequestedChange::Release { image, replicas } => (image.as_str(), *replicas),
        RequestedChange::RolloutCommand(RolloutCommand::Delete) => ("", 0),
        RequestedChange::RolloutCommand(RolloutCommand::Scale(replicas)) => {
            (get_desired_image(record), *replicas)
        }
        // These commands guarantee nothing if no rollout is in progress.
        RequestedChange::RolloutCommand(_) if *outcome == ServiceOutcome::Unchanged => {
            return Ok(());
        }
        // Aborting a first release guarantees nothing, because there is no stable revision.
        RequestedChange::RolloutCommand(RolloutCommand::Abort)
            if record.get_desired_state().is_none() =>
        {
            return Ok(());
        }
        RequestedChange::RolloutCommand(_) => {
            (get_desired_image(record), get_desired_replicas(run, record))
        }
    };
    let account = &run.simulation.account;
    let images = account.list_images_serving_since(key, command.started_at - MAX_OBSERVATION_LAG);
    let serving_count =
        images.iter().filter(|serving_image| **serving_image == image).count() as u32;
    if serving_count < replicas {
        return Err(format!("{serving_count} of {replicas} tasks of {image} serve"));
    }
    let other_image = account
        .get_service_stats(key)
        .serving_by_image
        .into_keys()
        .find(|serving_image| serving_image != image);
    other_image
        .filter(|_| is_done)
        .map_or(Ok(()), |serving_image| Err(format!("{serving_image} still serves")))
}

/// Returns whether another command or a sync may have changed the desired state of `key` while
/// `command` ran.
fn is_contended(run: &CampaignRun, command: &IssuedCommand, key: &ServiceKey) -> bool {
    has_synced_since(run, key, command.started_at - MAX_REQUEST_DELAY)
        || run.commands.iter().any(|other_command| {
            other_command.process.pid != command.process.pid
                && other_command
                    .ended_at
                    .is_none_or(|ended_at| ended_at + MAX_REQUEST_DELAY >= command.started_at)
                && other_command.requests.iter().any(|(requested_key, request)| {
                    requested_key == key && request.can_change_desired_state()
                })
        })
}

pub fn has_requested_deletion(run: &CampaignRun) -> bool {
    let mut requests = run.commands.iter().flat_map(|command| &command.requests);
    requests.any(|(_, request)| {
        matches!(request, RequestedChange::RolloutCommand(RolloutCommand::Delete))
    })
}

fn get_desired_replicas(run: &CampaignRun, record: &ServiceRecord) -> u32 {
    match record.scheduler {
        Scheduler::Direct => {
            record.get_desired_state().and_then(|desired_state| desired_state.replicas).unwrap_or(0)
        }
        Scheduler::Native => run
            .simulation
            .account
            .get_ecs_service(&record.key)
            .map_or(0, |service| service.desired_count),
    }
}

/// Returns whether every rollout has finished, every desired state is fully served, and nothing
/// has leaked.
pub fn is_converged(run: &CampaignRun) -> bool {
    let account = &run.simulation.account;
    run.iter_records().all(|record| {
        let has_no_desired_state = record.get_desired_state().is_none() || record.is_deleted();
        record.current_rollout.get_outcome().is_some()
            && (has_no_desired_state || account.is_fully_served(&record.key))
    }) && account.find_leaks().is_empty()
}
