//! Tracks each service's desired state from writes to the state table.

use std::sync::Arc;

use crate::model::api::Item;
use crate::model::{RolloutOutcome, RolloutTrigger, Scheduler};
use crate::rollout::ServiceRecord;
use crate::sim::invariants::outcome::check_outcome;
use crate::sim::invariants::violations::get_observation_cutoff;
use crate::sim::state::{AccountState, Bounds};
use crate::store::ItemBody;

/// Returns the desired revision and task count in the `record` of a `direct` service.
fn get_desired_release(record: &ServiceRecord) -> Option<(String, u32)> {
    let desired_state = record.get_desired_state()?;
    let replicas =
        desired_state.replicas.filter(|_| record.current_rollout.trigger != RolloutTrigger::Delete);
    Some((desired_state.revision.to_string(), replicas.unwrap_or(0)))
}

pub fn observe_item_write(account: &mut AccountState, item: &Item) {
    if !item.key.id.starts_with("service#") {
        return;
    }
    let Ok(record) = ServiceRecord::decode_body(&item.body) else { return };
    let (now, cutoff) = (account.now, get_observation_cutoff(account));
    let previous_record = account
        .ground_truth
        .get(&record.key)
        .and_then(|service_ground_truth| service_ground_truth.record.clone());
    if let Some(previous_record) = previous_record.filter(|_| account.checker.is_client_call) {
        check_outcome(account, &previous_record, &record);
    }
    let service_ground_truth = account.ground_truth.entry(record.key.clone()).or_default();
    service_ground_truth.superseded_bounds.retain(|(replaced_at, _)| *replaced_at >= cutoff);
    service_ground_truth.superseded_bounds.extend(
        service_ground_truth
            .record
            .as_deref()
            .map(|previous_record| (now, Bounds::from_record(previous_record))),
    );
    let is_new = service_ground_truth
        .record
        .as_ref()
        .is_none_or(|previous_record| previous_record.current_rollout != record.current_rollout);
    if is_new && record.current_rollout.get_outcome() == Some(&RolloutOutcome::Succeeded) {
        service_ground_truth.succeeded_at = now;
    }
    if record.scheduler == Scheduler::Direct {
        service_ground_truth.set_desired_release(get_desired_release(&record), now);
    }
    service_ground_truth.record = Some(Arc::new(record));
}
