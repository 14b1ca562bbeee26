//! Blocks a rollout until the rollouts of its `dependsOn` services are available.

use super::status::GateStatus;
use crate::model::{Diagnostic, RolloutFailure, RolloutOutcome, ServiceKey, WaitReason, timing};
use crate::planner::input::PlanningInput;
use crate::planner::observations::DependencyObservation;
use crate::rollout::{DependencyRef, RolloutEvent, RolloutState, ServiceRecord};

/// Passes after `DependenciesMet` has cleared `pending_dependencies`. A later failure of a dependency
/// does not affect the rollout.
pub fn evaluate_gate(input: &PlanningInput) -> GateStatus {
    let Some(last_dependency) = get_dependencies(input).last() else { return GateStatus::Pass };
    find_unmet_dependency(input)
        .map_or_else(|| GateStatus::Wait(to_wait_reason(last_dependency)), |(_, status)| status)
}

/// Returns `DependenciesMet` when every dependency has been observed available.
pub fn find_event(input: &PlanningInput) -> Option<RolloutEvent> {
    (!get_dependencies(input).is_empty() && find_unmet_dependency(input).is_none())
        .then_some(RolloutEvent::DependenciesMet)
}

/// Returns the service whose record must be watched. Dependencies are watched one at a time, in order.
pub fn find_pending_dependency<'a>(input: &PlanningInput<'a>) -> Option<&'a ServiceKey> {
    let (dependency, status) = find_unmet_dependency(input)?;
    matches!(status, GateStatus::Wait(_)).then_some(&dependency.service)
}

fn get_dependencies<'a>(input: &PlanningInput<'a>) -> &'a [DependencyRef] {
    if input.is_progressing() { &input.record.current_rollout.pending_dependencies } else { &[] }
}

fn find_unmet_dependency<'a>(input: &PlanningInput<'a>) -> Option<(&'a DependencyRef, GateStatus)> {
    let mut statuses = get_dependencies(input)
        .iter()
        .map(|dependency| (dependency, evaluate_dependency(input, dependency)));
    statuses.find(|(_, status)| *status != GateStatus::Pass)
}

fn to_wait_reason(dependency: &DependencyRef) -> WaitReason {
    WaitReason::Dependency { service: dependency.service.clone() }
}

fn evaluate_dependency(input: &PlanningInput, dependency: &DependencyRef) -> GateStatus {
    let wait_reason = to_wait_reason(dependency);
    let failure = match input.observations.dependencies.get(&dependency.service) {
        None => return GateStatus::Wait(wait_reason),
        Some(DependencyObservation::Record(record)) => {
            match has_become_available(record, dependency.generation) {
                None => return GateStatus::Wait(wait_reason),
                Some(true) => return GateStatus::Pass,
                Some(false) => describe_unavailable_dependency(input, dependency),
            }
        }
        Some(DependencyObservation::RecordMissing) => {
            describe_unavailable_dependency(input, dependency)
        }
        Some(DependencyObservation::ReadFailed(diagnostic)) => diagnostic.clone().into(),
        Some(DependencyObservation::NoOwner) => describe_unowned_dependency(&dependency.service),
    };
    GateStatus::Fail { failure, wait_reason }
}

/// Whether the rollout of `generation` in `record`, or a rollout that superseded it, became available.
/// `None` while that is undetermined.
fn has_become_available(record: &ServiceRecord, generation: u64) -> Option<bool> {
    // The owner's cached record may predate the write of `generation`.
    if record.current_rollout.generation < generation {
        return None;
    }
    let first_outcome = (record.history.iter())
        .filter(|history_entry| history_entry.generation >= generation)
        .map(|history_entry| &history_entry.outcome)
        .chain(record.current_rollout.get_outcome())
        .find(|outcome| !matches!(outcome, RolloutOutcome::Superseded { .. }));
    match (first_outcome, &record.current_rollout.state) {
        (Some(outcome), _) => Some(*outcome == RolloutOutcome::Succeeded && !record.is_deleted()),
        (None, RolloutState::Progressing) => {
            record.current_rollout.has_been_available.then_some(true)
        }
        (None, _) => Some(false),
    }
}

fn describe_unavailable_dependency(
    input: &PlanningInput,
    dependency: &DependencyRef,
) -> RolloutFailure {
    let diagnostic = Diagnostic::new(format!(
        "rollout of {} not started: dependency {} (generation {}) did not become available",
        input.record.key, dependency.service, dependency.generation
    ));
    RolloutFailure { failed_dependency: Some(dependency.service.clone()), ..diagnostic.into() }
}

fn describe_unowned_dependency(service: &ServiceKey) -> RolloutFailure {
    Diagnostic::new(format!(
        "dependency {service} has an unfinished rollout and has had no owner process for {} s",
        timing::DEPENDENCY_OWNER_TIMEOUT.as_secs()
    ))
    .with_hint(format!(
        "apply {} again, before or together with the dependent service",
        service.name
    ))
    .into()
}
