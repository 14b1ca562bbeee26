//! The output of `history`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::outcome::OutcomeV1;
use super::service::{SchedulerV1, ServiceKeyV1};
use crate::model::RolloutTrigger;
use crate::report::history_row::{HistoryRow, list_history_rows};
use crate::rollout::ServiceRecord;

#[derive(Serialize)]
pub struct HistoryV1<'a> {
    #[serde(flatten)]
    key: ServiceKeyV1<'a>,
    scheduler: SchedulerV1,
    rollouts: Vec<RolloutV1<'a>>,
}

impl<'a> From<&'a ServiceRecord> for HistoryV1<'a> {
    fn from(record: &'a ServiceRecord) -> Self {
        Self {
            key: (&record.key).into(),
            scheduler: record.scheduler.into(),
            rollouts: list_history_rows(record).into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutV1<'a> {
    generation: u64,
    cause: TriggerV1,
    #[serde(rename = "by")]
    requested_by: &'a str,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    replicas: Option<u32>,
    outcome: Option<OutcomeV1<'a>>,
    revision: Option<u32>,
    task_definition: Option<&'a str>,
    images: BTreeMap<&'a str, &'a str>,
}

impl<'a> From<HistoryRow<'a>> for RolloutV1<'a> {
    fn from(row: HistoryRow<'a>) -> Self {
        Self {
            generation: row.generation,
            cause: row.trigger.into(),
            requested_by: row.requested_by,
            started_at: row.started_at.into(),
            ended_at: row.finished_at.map(Into::into),
            replicas: row.replicas,
            outcome: row.outcome.map(Into::into),
            revision: row.get_revision_number(),
            task_definition: (row.revision)
                .map(|revision| revision.get_original_definition().as_str()),
            images: row.get_images_by_container(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum TriggerV1 {
    Apply,
    Undo,
    Restart,
    Scale,
    Delete,
}

impl From<RolloutTrigger> for TriggerV1 {
    fn from(trigger: RolloutTrigger) -> Self {
        match trigger {
            RolloutTrigger::Apply => Self::Apply,
            RolloutTrigger::Undo => Self::Undo,
            RolloutTrigger::Restart => Self::Restart,
            RolloutTrigger::Scale => Self::Scale,
            RolloutTrigger::Delete => Self::Delete,
        }
    }
}
