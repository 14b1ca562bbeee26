//! Runs `apply`: preflight, submission, waiting for the rollouts, then pruning.

use std::ops::ControlFlow;

use futures::future::join_all;
use itertools::Itertools;

use super::intent::ServiceIntent;
use super::preflight::run_preflight;
use super::request::ApplyRequest;
use super::submit::{SubmissionOutcome, Submitter};
use super::tags::has_unchecked_latest_tag;
use crate::commands::action::Action;
use crate::commands::identity::verify_identity;
use crate::commands::result::{CommandReport, ServiceOutcome};
use crate::commands::rollout::prune_service;
use crate::commands::wait::{RolloutMonitor, WaitOptions, report_registration_delay};
use crate::controller::{Controller, Role};
use crate::executor::{Context, run_until_cancelled};
use crate::model::{Diagnostic, Event, ServiceStatus};
use crate::rollout::ServiceRecord;
use crate::store::Versioned;

/// Applies `request`. An `Err` means that nothing was changed.
pub async fn apply_manifests(
    cx: Context,
    request: ApplyRequest,
    wait_options: WaitOptions,
) -> Result<CommandReport, Vec<Diagnostic>> {
    let identity = match cx.run_until_interrupted(verify_identity(&cx)).await {
        Some(identity) => identity.map_err(|diagnostic| vec![diagnostic])?,
        None => return Ok(CommandReport::new_interrupted(&request.services)),
    };
    let monitor = RolloutMonitor::new(Controller::new(&cx, identity, Role::Command), wait_options);
    monitor.emit_target(request.services.iter().map(|spec| &spec.key.cluster));
    for spec in &request.services {
        monitor.reports.add_service(&spec.key, spec.scheduler);
    }
    match monitor.run_with_timeout(run_apply(&monitor, request)).await {
        ControlFlow::Continue(Err(diagnostics)) => Err(diagnostics),
        ControlFlow::Continue(Ok(())) => Ok(monitor.finish_command(None).await),
        ControlFlow::Break(outcome) => Ok(monitor.finish_command(Some(outcome)).await),
    }
}

async fn run_apply(monitor: &RolloutMonitor, request: ApplyRequest) -> Result<(), Vec<Diagnostic>> {
    let services =
        request.services.iter().map(|spec| (spec.key.clone(), spec.scheduler)).collect_vec();
    let (preflight, controller_check) = futures::join!(
        run_preflight(&monitor.controller, request),
        monitor.check_controller_running(services.iter().map(|(key, scheduler)| (key, *scheduler)))
    );
    let mut preflight = controller_check.map_err(|diagnostic| vec![diagnostic]).and(preflight)?;
    // Only `plan` uses the inventories, so their memory is released before the rollouts start.
    preflight.inventories.clear();

    for (key, diagnostic) in preflight.unreadable_records {
        monitor.reports.set_failure(&key, diagnostic);
    }
    if !preflight.prunable_records.is_empty() {
        monitor.require_serving();
    }
    for intent in &preflight.intents {
        let autoscaling_note = intent
            .describe_autoscaling()
            .filter(|_| intent.initial_replicas != Some(intent.get_desired_replicas()));
        monitor.reports.update_report(&intent.spec.key, |report| {
            report.has_unchecked_latest_tag =
                has_unchecked_latest_tag(intent, &preflight.tag_digests);
            report.notes = intent.notes.iter().cloned().chain(autoscaling_note).collect();
        });
    }

    let submitter = Submitter::new(&monitor.controller, &preflight.intents);
    join_all(preflight.intents.iter().map(|intent| submit_and_wait(monitor, &submitter, intent)))
        .await;
    if !preflight.prunable_records.is_empty() {
        prune_services(monitor, preflight.prunable_records).await;
    }
    Ok(())
}

async fn submit_and_wait(monitor: &RolloutMonitor, submitter: &Submitter, intent: &ServiceIntent) {
    let (controller, reports, key) = (&monitor.controller, &monitor.reports, &intent.spec.key);
    if intent.action != Action::NoChange {
        // Acquires the lease concurrently with the registration of the task definition.
        controller.join_cluster(&key.cluster);
    }
    let get_queue_position = || submitter.get_queue_position(key);
    let submission = run_until_cancelled(
        report_registration_delay(
            &controller.cx,
            reports,
            intent.build_initial_status(),
            get_queue_position,
        ),
        submitter.submit_intent(intent, None),
    )
    .await;
    match submission {
        Some(Ok(SubmissionOutcome::Started(record, generation))) => {
            reports.set_outcome(key, monitor.wait_for_rollout(*record, generation, false).await)
        }
        Some(Ok(SubmissionOutcome::Unchanged(revision))) => {
            let status = intent.status.clone().map(|status| ServiceStatus { revision, ..status });
            if let Some(status) = &status {
                controller.cx.emit_event(Event::StatusChanged(status.clone()));
            }
            reports.update_report(key, |report| {
                (report.revision, report.status) = (Some(revision), status)
            });
            reports.set_outcome(key, ServiceOutcome::Unchanged);
        }
        Some(Ok(SubmissionOutcome::Blocked(dependency))) => {
            reports.set_outcome(key, ServiceOutcome::Blocked { dependency })
        }
        Some(Err(diagnostic)) => reports.set_failure(key, diagnostic),
        None => {}
    }
}

/// Deletes the services of `records` only if every applied service is available, because any of
/// those may be the replacement of a pruned service.
async fn prune_services(monitor: &RolloutMonitor, records: Vec<Versioned<ServiceRecord>>) {
    let unavailable_service = monitor.find_unavailable_service().await;
    for record in &records {
        monitor.reports.add_service(&record.value.key, record.value.scheduler);
    }
    if let Some(dependency) = unavailable_service {
        for record in &records {
            let outcome = ServiceOutcome::Blocked { dependency: dependency.clone() };
            monitor.reports.set_outcome(&record.value.key, outcome);
        }
        return;
    }
    join_all(records.into_iter().map(|record| prune_service(monitor, record))).await;
}
