//! Reports the status of a service while a command waits for it.

use super::reports::ServiceReports;
use crate::controller::Controller;
use crate::executor::Context;
use crate::model::{
    ApiOperation, Event, Phase, RolloutOutcome, ServiceStatus, TaskCounts, WaitReason, timing,
};
use crate::rate_limit::Cost;
use crate::rollout::ServiceRecord;

/// Updates the reported status of `generation` of `record`, and emits it unless this process is the
/// owner, which emits its own. `local_status` is the last status that this process computed as the
/// owner, if it has just released the service.
pub fn update_status(
    controller: &Controller,
    reports: &ServiceReports,
    record: &ServiceRecord,
    generation: u64,
    local_status: Option<ServiceStatus>,
) {
    let key = &record.key;
    if let Some(local_status) = local_status.filter(|status| status.generation == generation) {
        reports.update_report(key, |report| report.status = Some(local_status));
    }
    let owner_status =
        controller.get_service_status(key).filter(|status| status.generation >= generation);
    let last_status = reports.get_status(key);
    let status = owner_status.unwrap_or_else(|| {
        derive_status_from_record(
            record,
            last_status.as_ref(),
            controller.get_claim_wait_reason(key),
        )
    });
    if last_status.as_ref() != Some(&status) && record.current_rollout.generation == generation {
        if !controller.is_reconciling(key) {
            controller.cx.emit_event(Event::StatusChanged(status.clone()));
        }
        reports.update_report(key, |report| report.status = Some(status));
    }
}

/// The status of a service that no owner reports as active. `last_status` supplies the values that
/// `record` lacks.
fn derive_status_from_record(
    record: &ServiceRecord,
    last_status: Option<&ServiceStatus>,
    wait_reason: WaitReason,
) -> ServiceStatus {
    let replicas = record
        .get_desired_state()
        .and_then(|desired_state| desired_state.replicas)
        .or(last_status.map(|last_status| last_status.replicas))
        .unwrap_or(0);
    let last_tasks = last_status.map(|last_status| last_status.tasks).unwrap_or_default();
    let (phase, tasks, wait_reason) = match record.current_rollout.get_outcome() {
        _ if record.is_deleted() => (Phase::Deleted, TaskCounts::default(), None),
        Some(RolloutOutcome::Succeeded | RolloutOutcome::RolledBack { .. }) => {
            (Phase::Stable, TaskCounts { ready_count: replicas, ..TaskCounts::default() }, None)
        }
        Some(_) if record.get_desired_state().is_none() => (Phase::Failed, last_tasks, None),
        Some(_) => (Phase::Healing, last_tasks, None),
        None => (
            last_status.map_or(Phase::Rolling, |last_status| last_status.phase),
            last_tasks,
            Some(wait_reason),
        ),
    };
    ServiceStatus {
        key: record.key.clone(),
        scheduler: record.scheduler,
        generation: record.current_rollout.generation,
        revision: record.get_desired_revision().map_or(0, |revision| revision.number),
        phase,
        replicas,
        tasks,
        wait_reason,
    }
}

/// Emits `status` with a wait reason while the rate limiter delays the service's
/// RegisterTaskDefinition call. Runs until it is cancelled.
pub async fn report_registration_delay(
    cx: &Context,
    reports: &ServiceReports,
    mut status: ServiceStatus,
    get_queue_position: impl Fn() -> u32,
) {
    let cost = Cost::from_operation(ApiOperation::RegisterTaskDefinition);
    let mut poll_interval = timing::MAX_POLL_INTERVAL;
    loop {
        cx.sleep(poll_interval).await;
        let wait_reason = cx.with_rate_limiter(|rate_limiter| {
            rate_limiter.get_admission_delay(&cost, get_queue_position(), cx.now())
        });
        // The interval is half the remaining delay, so services far back in the queue poll rarely.
        poll_interval = match wait_reason {
            Some(WaitReason::RateLimit { until, .. }) => {
                ((until - cx.now()) / 2).max(timing::MAX_POLL_INTERVAL)
            }
            _ => timing::MAX_POLL_INTERVAL,
        };
        if wait_reason.is_some() {
            status.wait_reason = wait_reason;
            cx.emit_event(Event::StatusChanged(status.clone()));
            reports.update_report(&status.key, |report| report.status = Some(status.clone()));
        }
    }
}
