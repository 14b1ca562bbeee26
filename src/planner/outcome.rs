//! Decides when a rollout succeeds, fails or rolls back, under either scheduler.

use super::crash_loop::detect_revision_failure;
use super::deadline::check_progress_deadline;
use super::gates::{alarms, bake, dependencies, pause};
use super::input::PlanningInput;
use super::plan::Plan;
use super::quotas;
use crate::inventory::LaunchState;
use crate::model::{
    Diagnostic, Phase, RevisionId, RolloutFailure, RolloutOutcome, RolloutTrigger, TargetHealth,
};
use crate::planner::gates::status::GateStatus;
use crate::rollout::{RolloutEvent, RolloutState, ServiceRecord};

/// How closely the running tasks match the desired state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Convergence {
    Pending,
    /// Every task of the desired state is ready.
    Available,
    /// Every task of the desired state is ready, and no other task or target remains.
    Complete,
}

pub fn derive_phase(record: &ServiceRecord, convergence: Convergence) -> Phase {
    let rollout = &record.current_rollout;
    match &rollout.state {
        _ if record.is_deleted() => Phase::Deleted,
        RolloutState::Progressing if rollout.trigger == RolloutTrigger::Delete => Phase::Deleting,
        RolloutState::Progressing if rollout.is_paused => Phase::Paused,
        RolloutState::Progressing if convergence >= Convergence::Available => Phase::Serving,
        RolloutState::Progressing => Phase::Rolling,
        RolloutState::RollingBack(_) => Phase::RollingBack,
        RolloutState::Finished { .. } if record.get_desired_state().is_none() => Phase::Failed,
        RolloutState::Finished { .. } if convergence == Convergence::Complete => Phase::Stable,
        RolloutState::Finished { .. } => Phase::Healing,
    }
}

/// Adds the events that finish or roll back the rollout, if any are due. `scheduler_failure` is a
/// failure that the scheduler-specific planner detected.
pub fn plan_outcome(
    input: &PlanningInput,
    convergence: Convergence,
    scheduler_failure: Option<RolloutFailure>,
    plan: &mut Plan,
) {
    let fatal_error = (input.observations.fatal_error.clone())
        .or_else(|| dependencies::evaluate_gate(input).into_failure())
        .or(scheduler_failure)
        .or_else(|| check_progress_deadline(input, plan));
    match &input.record.current_rollout.state {
        RolloutState::Progressing => {
            match fatal_error.or_else(|| detect_release_failure(input, plan)) {
                Some(failure) => plan.events.extend(build_failure_event(input, failure)),
                None => plan_success(input, convergence, plan),
            }
        }
        RolloutState::RollingBack(rollout_failure) => {
            let is_complete = convergence == Convergence::Complete;
            let rollback_failure = fatal_error
                .or_else(|| detect_missing_traffic_source(input).filter(|_| is_complete));
            if rollback_failure.is_some() || is_complete {
                let outcome =
                    build_rollback_outcome(input.record, rollout_failure, rollback_failure);
                plan.events.push(RolloutEvent::from_outcome(outcome));
            }
        }
        RolloutState::Finished { .. } => {}
    }
}

/// Returns `None` while a RunTask call is in flight, because its response determines whether a
/// rollback is required.
fn build_failure_event(input: &PlanningInput, failure: RolloutFailure) -> Option<RolloutEvent> {
    let is_new_release = input.record.is_new_release();
    if is_new_release && input.has_launched() {
        Some(RolloutEvent::RollbackStarted(failure))
    } else if is_new_release
        && input.inventory.launches.iter().any(|launch| launch.state == LaunchState::InFlight)
    {
        None
    } else {
        Some(RolloutEvent::from_outcome(RolloutOutcome::Failed { failure }))
    }
}

fn plan_success(input: &PlanningInput, convergence: Convergence, plan: &mut Plan) {
    if convergence == Convergence::Pending || pause::evaluate_gate(input) != GateStatus::Pass {
        return;
    }
    plan.events.extend(bake::find_event(input));
    match bake::evaluate_gate(input).into_wait_reason() {
        None if convergence == Convergence::Complete => {
            let notes = list_unverified_notes(input, plan.replicas);
            return plan
                .events
                .push(RolloutEvent::Finished { outcome: RolloutOutcome::Succeeded, notes });
        }
        Some(wait_reason) if plan.wait_reason.is_none() => plan.suspend_deadline(wait_reason),
        _ => {}
    }
    if !input.record.current_rollout.has_been_available {
        plan.events.push(RolloutEvent::BecameAvailable);
    }
}

/// Returns a note for each check that could not verify the current rollout.
fn list_unverified_notes(input: &PlanningInput, replicas: u32) -> Vec<String> {
    let zero_replicas_note = (replicas == 0 && input.record.is_new_release())
        .then(|| "no task verified this revision, because the service has 0 replicas".to_owned());
    zero_replicas_note.into_iter().chain(alarms::list_unverified_alarm_notes(input)).collect()
}

fn build_rollback_outcome(
    record: &ServiceRecord,
    rollout_failure: &RolloutFailure,
    rollback_failure: Option<RolloutFailure>,
) -> RolloutOutcome {
    let mut failure = rollout_failure.clone();
    match (rollback_failure, record.get_stable_revision()) {
        (Some(RolloutFailure { diagnostic, .. }), _) if diagnostic != failure.diagnostic => {
            failure.diagnostic.message =
                format!("{}; the rollback failed too: {diagnostic}", failure.diagnostic);
            failure.diagnostic.hint = diagnostic.hint.or(failure.diagnostic.hint);
            RolloutOutcome::Failed { failure }
        }
        (None, Some(stable_revision))
            if record.current_rollout.has_launched_tasks
                && !failure.diagnostic.is_access_denied() =>
        {
            RolloutOutcome::RolledBack { failure, to_revision: stable_revision.number }
        }
        _ => RolloutOutcome::Failed { failure },
    }
}

/// Checks the requested revision's traffic sources, tasks and alarms, in that order.
fn detect_release_failure(input: &PlanningInput, plan: &mut Plan) -> Option<RolloutFailure> {
    let record = input.record;
    let revision_id = &record.current_rollout.desired_state.revision;
    if record.current_rollout.trigger == RolloutTrigger::Delete {
        return None;
    }
    detect_unused_target(input, revision_id)
        .or_else(|| detect_missing_traffic_source(input))
        .or_else(|| detect_revision_failure(input, revision_id).filter(|_| record.is_new_release()))
        .or_else(|| {
            plan.events.extend(alarms::find_event(input));
            alarms::evaluate_gate(input).into_failure()
        })
}

fn detect_unused_target(input: &PlanningInput, revision_id: &RevisionId) -> Option<RolloutFailure> {
    let message =
        input.inventory.iter_registrations().find_map(|(tracked_task, registration)| {
            match registration.get_health()? {
                TargetHealth::NotInUse(reason)
                    if tracked_task.revision == *revision_id && !tracked_task.is_terminating() =>
                {
                    Some(format!(
                        "{} sends no traffic to the new tasks: {reason}",
                        registration.traffic_source
                    ))
                }
                _ => None,
            }
        })?;
    let hint = "a listener rule must forward to the target group, and the load balancer must have a \
                subnet in each of the tasks' Availability Zones";
    Some(Diagnostic::new(message).with_hint(hint).into())
}

fn detect_missing_traffic_source(input: &PlanningInput) -> Option<RolloutFailure> {
    let revision = input.record.find_revision(&input.record.get_desired_state()?.revision)?;
    let traffic_source = quotas::list_traffic_sources(&revision.fields)
        .find(|traffic_source| input.resources.missing_traffic_sources.contains(traffic_source))?;
    let diagnostic = Diagnostic::new(format!("{traffic_source} no longer exists"));
    let hint = format!("recreate {traffic_source} and set its new ARN in the manifest");
    Some(diagnostic.with_hint(hint).into())
}
