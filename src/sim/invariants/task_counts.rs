//! Checks the minimum number of serving tasks and the maximum number of alive tasks.

use itertools::Itertools;

use super::observations::has_caller_observed_serving;
use super::violations::{get_observation_cutoff, iter_recently_lost_tasks, record_violation};
use crate::model::{ApiOperation, ServiceKey, TaskId, Time};
use crate::rollout::{Claim, RolloutState};
use crate::sim::state::{AccountState, Bounds, Invariant};
use crate::store::{CLAIMS, ItemBody};

/// Returns the union of the bounds of all records that the client may still be using.
pub fn get_widest_bounds(account: &AccountState, key: &ServiceKey) -> Option<Bounds> {
    let service_ground_truth = account.ground_truth.get(key)?;
    let recent_bounds = service_ground_truth
        .superseded_bounds
        .iter()
        .filter(|(replaced_at, _)| *replaced_at >= get_observation_cutoff(account));
    Some(recent_bounds.fold(
        Bounds::from_record(service_ground_truth.record.as_ref()?),
        |widest_bounds, (_, bounds)| widest_bounds.union(*bounds),
    ))
}

/// A fault in a table read delays the client's observation of a changed record, so the superseded
/// bounds stay valid for longer.
pub fn extend_superseded_bounds(account: &mut AccountState, operation: ApiOperation) {
    let (now, cutoff) = (account.now, get_observation_cutoff(account));
    if matches!(operation, ApiOperation::GetItem | ApiOperation::Query) {
        let superseded_bounds = account
            .ground_truth
            .values_mut()
            .flat_map(|service_ground_truth| &mut service_ground_truth.superseded_bounds);
        superseded_bounds
            .filter(|(replaced_at, _)| *replaced_at >= cutoff)
            .for_each(|(replaced_at, _)| *replaced_at = now);
    }
}

/// Checks the serving count after a client's call has taken task `id` out of service.
pub fn check_min_available(
    account: &mut AccountState,
    key: &ServiceKey,
    id: &TaskId,
    serving_since: Time,
) {
    let (Some(service_ground_truth), Some(Bounds { min_available, .. })) =
        (account.ground_truth.get(key), get_widest_bounds(account, key))
    else {
        return;
    };
    // The client cannot have counted a task that no response has shown to be serving.
    let is_unobserved = serving_since >= get_observation_cutoff(account)
        && serving_since > service_ground_truth.succeeded_at
        && !account.tasks.get(id).is_some_and(|task| has_caller_observed_serving(account, task));
    let serving_count = service_ground_truth.serving_count;
    if !is_unobserved
        && serving_count + (iter_recently_lost_tasks(account, key).count() as u32) < min_available
    {
        let detail = format!(
            "{key}: removing task {id} left {serving_count} tasks serving, below the minimum of {min_available}"
        );
        record_violation(account, Invariant::MinAvailable, detail);
    }
}

/// Checks the number of alive tasks after a client's call has launched some.
pub fn check_max_total(account: &mut AccountState, key: &ServiceKey) {
    if let Some(Bounds { max_total, .. }) = get_widest_bounds(account, key)
        && let Some(alive_count) = count_discoverable_tasks(account, key)
        && alive_count > max_total
        && alive_count > get_max_total_during_pre_deploy(account, key).unwrap_or(0)
    {
        let detail = format!(
            "{key}: a launch left {alive_count} tasks alive, above the maximum of {max_total}"
        );
        record_violation(account, Invariant::MaxTotal, detail);
    }
}

fn count_discoverable_tasks(account: &AccountState, key: &ServiceKey) -> Option<u32> {
    let alive_tasks = &account.ground_truth.get(key)?.alive_tasks;
    let undiscoverable_tasks = account.checker.undiscoverable_tasks.iter().unique();
    let excluded_count =
        undiscoverable_tasks.filter(|id| alive_tasks.values().contains(id)).count();
    Some((alive_tasks.len() - excluded_count) as u32)
}

/// Returns the maximum task count while the claim has a `preDeploy` run. A release also waits for
/// an earlier release's run, which only the claim records.
fn get_max_total_during_pre_deploy(account: &AccountState, key: &ServiceKey) -> Option<u32> {
    let id = CLAIMS.build_key(&key.cluster, &key.name).id;
    let claim = account.table.iter_items_from(&key.cluster, &id).find(|item| item.key.id == id)?;
    Claim::decode_body(&claim.body).ok()?.pre_deploy_run?;
    let record = account
        .get_record(key)
        .filter(|record| record.current_rollout.state == RolloutState::Progressing)?;
    Some(Bounds::compute_record_bounds(record, true).max_total)
}
