//! A uniform view of the past and current rollouts in a `ServiceRecord`.

use std::collections::BTreeMap;

use crate::model::Time;
use crate::model::{RolloutOutcome, RolloutTrigger};
use crate::rollout::{Revision, RolloutState, ServiceRecord};

pub struct HistoryRow<'a> {
    pub generation: u64,
    pub trigger: RolloutTrigger,
    pub requested_by: &'a str,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    pub replicas: Option<u32>,
    pub outcome: Option<&'a RolloutOutcome>,
    /// `None` if the revision has been trimmed from the record.
    pub revision: Option<&'a Revision>,
}

impl<'a> HistoryRow<'a> {
    pub fn get_revision_number(&self) -> Option<u32> {
        self.revision.map(|revision| revision.number)
    }

    pub fn get_images_by_container(&self) -> BTreeMap<&'a str, &'a str> {
        (self.revision.into_iter())
            .flat_map(|revision| &revision.definition_summary.containers)
            .map(|container| (container.name.as_str(), &*container.image))
            .collect()
    }
}

/// Returns one row per rollout of `record`, oldest first.
pub fn list_history_rows(record: &ServiceRecord) -> Vec<HistoryRow<'_>> {
    let history_rows = record.history.iter().map(|entry| HistoryRow {
        generation: entry.generation,
        trigger: entry.trigger,
        requested_by: &entry.requested_by,
        started_at: entry.started_at,
        finished_at: Some(entry.finished_at),
        replicas: entry.replicas,
        outcome: Some(&entry.outcome),
        revision: record.find_revision(&entry.revision),
    });
    let rollout = &record.current_rollout;
    let current_row = HistoryRow {
        generation: rollout.generation,
        trigger: rollout.trigger,
        requested_by: &rollout.requested_by,
        started_at: rollout.started_at,
        finished_at: match rollout.state {
            RolloutState::Finished { timestamp, .. } => Some(timestamp),
            RolloutState::Progressing | RolloutState::RollingBack(_) => None,
        },
        replicas: rollout.desired_state.replicas,
        outcome: rollout.get_outcome(),
        revision: record.find_revision(&rollout.desired_state.revision),
    };
    history_rows.chain([current_row]).collect()
}
