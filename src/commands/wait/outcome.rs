//! Derives a service's outcome from its record and the wait condition.

use super::options::WaitCondition;
use crate::commands::result::ServiceOutcome;
use crate::model::{CanaryStep, Diagnostic, RolloutOutcome, ServiceStatus, TaskCounts};
use crate::rollout::{DeploymentRef, RolloutState, ServiceRecord};

/// The outcome of `generation` of `record`, or `None` while `condition` is not met. With
/// `stops_at_pause`, a canary pause that requires `promote` also ends the wait.
pub fn evaluate_outcome(
    record: &ServiceRecord,
    generation: u64,
    condition: WaitCondition,
    stops_at_pause: bool,
) -> Option<ServiceOutcome> {
    if let Some(outcome) = find_rollout_outcome(record, generation) {
        if let RolloutOutcome::Failed { failure } = &outcome
            && let Some(dependency) = &failure.failed_dependency
        {
            return Some(ServiceOutcome::Blocked { dependency: dependency.clone() });
        }
        return Some(ServiceOutcome::Finished(outcome));
    }
    let rollout = &record.current_rollout;
    let awaits_promotion =
        record.get_canary_steps().get(rollout.canary_step_index) == Some(&CanaryStep::Pause(None));
    match condition {
        WaitCondition::Serving
            if rollout.state == RolloutState::Progressing && rollout.has_been_available =>
        {
            Some(ServiceOutcome::Serving)
        }
        WaitCondition::None if matches!(rollout.deployment, Some(DeploymentRef::Linked(_))) => {
            Some(ServiceOutcome::Accepted)
        }
        _ => (stops_at_pause && awaits_promotion).then_some(ServiceOutcome::Accepted),
    }
}

/// `None` if `generation` is unfinished. A generation trimmed from the history counts as
/// superseded.
fn find_rollout_outcome(record: &ServiceRecord, generation: u64) -> Option<RolloutOutcome> {
    if record.current_rollout.generation == generation {
        return record.current_rollout.get_outcome().cloned();
    }
    Some(match record.history.iter().find(|entry| entry.generation == generation) {
        Some(entry) => entry.outcome.clone(),
        None => RolloutOutcome::Superseded {
            superseded_by: record.current_rollout.requested_by.clone(),
        },
    })
}

/// The outcome if `diagnostic` prevents this process from finishing a rollout. The message includes
/// the task counts of `status`, if it is known.
pub fn build_unfinished_outcome(
    diagnostic: Diagnostic,
    status: Option<ServiceStatus>,
) -> ServiceOutcome {
    let task_summary = status.map(|status| {
        let TaskCounts { ready_count, starting_count, unhealthy_count, old_count, draining_count } =
            status.tasks;
        format!(
            "; the rollout is unfinished, with {} new and {} old tasks left running",
            ready_count + starting_count + unhealthy_count,
            old_count + draining_count
        )
    });
    let message = format!("{diagnostic}{}", task_summary.unwrap_or_default());
    ServiceOutcome::from_error(Diagnostic { message, ..diagnostic })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Scheduler;
    use crate::rollout::test_records::{build_record, edit_record};

    #[test]
    fn available_rollout_meets_only_serving_condition() {
        let progressing_record = build_record(Scheduler::Direct);
        let available_record = edit_record(&progressing_record, |record_data| {
            record_data.current_rollout.has_been_available = true
        });
        assert_eq!(evaluate_outcome(&progressing_record, 2, WaitCondition::Serving, false), None);
        assert_eq!(evaluate_outcome(&available_record, 2, WaitCondition::Done, false), None);
        assert_eq!(
            evaluate_outcome(&available_record, 2, WaitCondition::Serving, false),
            Some(ServiceOutcome::Serving)
        );
    }

    #[test]
    fn reads_outcome_of_earlier_generation_from_history() {
        let record = build_record(Scheduler::Direct);
        assert_eq!(
            evaluate_outcome(&record, 1, WaitCondition::Done, false),
            Some(ServiceOutcome::Finished(RolloutOutcome::Succeeded))
        );
    }

    #[test]
    fn treats_trimmed_generation_as_superseded() {
        let record = edit_record(&build_record(Scheduler::Direct), |record_data| {
            record_data.history.clear()
        });
        let expected_outcome = RolloutOutcome::Superseded { superseded_by: "user".to_owned() };
        assert_eq!(
            evaluate_outcome(&record, 1, WaitCondition::Done, false),
            Some(ServiceOutcome::Finished(expected_outcome))
        );
    }
}
