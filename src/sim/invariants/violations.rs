//! Records violations, and defines how long a change may go unobserved.

use crate::model::{ServiceKey, Time};
use crate::sim::ground_truth::queries::iter_tasks_lost_since;
use crate::sim::state::{AccountState, Invariant, SimTask, Violation};

/// One bug can cause a violation for every task, and the first ones are enough to diagnose it.
const MAX_VIOLATIONS: usize = 1000;

/// Returns the time before which a client must have observed every change.
pub fn get_observation_cutoff(account: &AccountState) -> Time {
    account.now - account.checker.max_observation_lag
}

pub fn record_violation(account: &mut AccountState, invariant: Invariant, detail: String) {
    if account.checker.is_enabled && account.checker.violations.len() < MAX_VIOLATIONS {
        account.checker.violations.push(Violation { timestamp: account.now, invariant, detail });
    }
}

/// Returns the tasks that stopped serving so recently that a client may not have observed it.
pub fn iter_recently_lost_tasks<'a>(
    account: &'a AccountState,
    key: &ServiceKey,
) -> impl Iterator<Item = &'a SimTask> {
    iter_tasks_lost_since(account, key, get_observation_cutoff(account))
}

/// Updates the checker after the state table has been restored or deleted.
pub fn handle_state_loss(account: &mut AccountState) {
    // Generation numbers repeat, so earlier runs are not duplicates.
    account
        .ground_truth
        .values_mut()
        .for_each(|service_ground_truth| service_ground_truth.pre_deploy_launches.clear());
    let alive_tasks = account.ground_truth.keys().flat_map(|key| account.iter_alive_tasks(key));
    let invisible_tasks = alive_tasks.filter(|task| task.visible_at > account.now);
    let ids: Vec<_> = invisible_tasks.map(|task| task.view.id.clone()).collect();
    account.checker.undiscoverable_tasks.extend(ids);
}
