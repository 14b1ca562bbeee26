//! Checks that a record reports availability only when the desired tasks serve.

use super::violations::{get_observation_cutoff, iter_recently_lost_tasks, record_violation};
use crate::model::{RolloutOutcome, RolloutTrigger, Scheduler};
use crate::rollout::{DeploymentRef, RolloutState, ServiceRecord};
use crate::sim::state::{AccountState, Invariant, SimTask};

/// Checks `record`, with which a client is replacing `previous_record`, if it newly reports that the
/// desired tasks serve.
pub fn check_outcome(
    account: &mut AccountState,
    previous_record: &ServiceRecord,
    record: &ServiceRecord,
) {
    let get_reported_availability = |record: &ServiceRecord| {
        let outcome = record.current_rollout.get_outcome();
        let is_finished =
            matches!(outcome, Some(RolloutOutcome::Succeeded | RolloutOutcome::RolledBack { .. }));
        (is_finished || record.current_rollout.has_been_available && outcome.is_none())
            .then_some((record.current_rollout.generation, is_finished))
    };
    let availability = get_reported_availability(record);
    let is_new =
        availability.is_some() && availability != get_reported_availability(previous_record);
    let Some(desired_state) = record.get_desired_state().filter(|_| is_new) else { return };
    let key = &record.key;
    let is_desired = |task: &&SimTask| {
        let release = task.membership.as_ref().map_or("", |membership| &membership.release);
        match (record.scheduler, &record.current_rollout.deployment) {
            (Scheduler::Direct, _) => *release == *desired_state.revision,
            (Scheduler::Native, Some(DeploymentRef::Linked(id))) if *release != **id => false,
            (Scheduler::Native, _) => record
                .find_revision(&desired_state.revision)
                .is_some_and(|revision| revision.has_definition(&task.view.definition)),
        }
    };
    let expected_count = match record.scheduler {
        Scheduler::Direct => desired_state.replicas.unwrap_or(0),
        Scheduler::Native => get_expected_native_count(account, record),
    };
    let serving_tasks = account.iter_alive_tasks(key).filter(|task| task.serving_since.is_some());
    let serving_count =
        serving_tasks.chain(iter_recently_lost_tasks(account, key)).filter(is_desired).count();
    if serving_count < expected_count as usize {
        let detail = format!(
            "{key} was recorded as available with {serving_count} of {expected_count} tasks serving"
        );
        record_violation(account, Invariant::FalseSuccess, detail);
    }
}

/// Returns how many tasks must serve before the `native` service of `record` is available: the
/// requested count, or ECS's `desiredCount` if the rollout does not control it.
fn get_expected_native_count(account: &AccountState, record: &ServiceRecord) -> u32 {
    let rollout = &record.current_rollout;
    let service_ground_truth = account.ground_truth.get(&record.key);
    let Some(service_ground_truth) =
        service_ground_truth.filter(|_| rollout.trigger != RolloutTrigger::Delete)
    else {
        return 0;
    };
    let is_rolled_back = matches!(rollout.state, RolloutState::RollingBack(_))
        || matches!(rollout.get_outcome(), Some(RolloutOutcome::RolledBack { .. }));
    let is_updated_externally = service_ground_truth.externally_updated_at
        >= rollout.started_at - account.checker.max_observation_lag;
    let requested_count =
        rollout.desired_state.replicas.filter(|_| !is_rolled_back && !is_updated_externally);
    requested_count.unwrap_or_else(|| {
        service_ground_truth.get_min_desired_count(get_observation_cutoff(account))
    })
}
