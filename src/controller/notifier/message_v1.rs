//! Version 1 of the SNS message format, which `docs/notifications.md` specifies.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::model::api::SnsMessage;
use crate::model::{Labels, RolloutOutcome, RolloutTrigger, Scheduler, TaskId, Time};
use crate::rollout::{RolloutState, ServiceRecord};

/// Incremented only when a field is removed or changes its meaning.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MessageBodyV1<'a> {
    version: u32,
    id: &'a str,
    event: &'static str,
    time: Time,
    account: &'a str,
    region: &'a str,
    cluster: &'a str,
    service: &'a str,
    labels: &'a Labels,
    scheduler: Scheduler,
    generation: u64,
    #[serde(rename = "cause")]
    trigger: TriggerV1,
    #[serde(rename = "by")]
    requested_by: &'a str,
    started_at: Time,
    revision: Option<u32>,
    task_definition: Option<&'a str>,
    replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<FailureV1<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rolled_back_to: Option<u32>,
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
    fn from(trigger: RolloutTrigger) -> TriggerV1 {
        match trigger {
            RolloutTrigger::Apply => TriggerV1::Apply,
            RolloutTrigger::Undo => TriggerV1::Undo,
            RolloutTrigger::Restart => TriggerV1::Restart,
            RolloutTrigger::Scale => TriggerV1::Scale,
            RolloutTrigger::Delete => TriggerV1::Delete,
        }
    }
}

#[derive(Serialize)]
struct FailureV1<'a> {
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<&'a TaskId>,
}

/// The message for the current rollout of `record`. `None` for a state that is not published.
pub fn build_message(account: &str, region: &str, record: &ServiceRecord) -> Option<SnsMessage> {
    let rollout = &record.current_rollout;
    let (event, time, failure, rolled_back_to) = match &rollout.state {
        RolloutState::Progressing => ("started", rollout.started_at, None, None),
        RolloutState::RollingBack(_) => return None,
        RolloutState::Finished { outcome, timestamp } => match outcome {
            RolloutOutcome::Succeeded => ("succeeded", *timestamp, None, None),
            RolloutOutcome::Failed { failure } => ("failed", *timestamp, Some(failure), None),
            RolloutOutcome::RolledBack { failure, to_revision } => {
                ("rolledBack", *timestamp, Some(failure), Some(*to_revision))
            }
            RolloutOutcome::Superseded { .. } => return None,
        },
    };
    // Hashed, because the names can exceed SNS's length limits for deduplication and group IDs.
    let service_path = format!("{account}/{region}/{}", record.key);
    let id = compute_digest(&format!("{service_path}/{}/{event}", rollout.generation));
    let revision = record.find_revision(&rollout.desired_state.revision);
    let body = MessageBodyV1 {
        version: FORMAT_VERSION,
        id: &id,
        event,
        time,
        account,
        region,
        cluster: &record.key.cluster,
        service: &record.key.name,
        labels: &record.labels,
        scheduler: record.scheduler,
        generation: rollout.generation,
        trigger: rollout.trigger.into(),
        requested_by: &rollout.requested_by,
        started_at: rollout.started_at,
        revision: revision.map(|revision| revision.number),
        task_definition: revision.map(|revision| revision.definition.as_str()),
        replicas: rollout.desired_state.replicas,
        failure: failure.map(|failure| FailureV1 {
            message: &failure.diagnostic.message,
            hint: failure.diagnostic.hint.as_deref(),
            task: failure.failed_container.as_ref().map(|container| &container.task),
        }),
        rolled_back_to,
    };
    let body = serde_json::to_string(&body).ok()?;
    Some(SnsMessage { id, group: compute_digest(&service_path), body })
}

fn compute_digest(hash_input: &str) -> String {
    hex::encode(&Sha256::digest(hash_input)[..16])
}
