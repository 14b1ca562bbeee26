//! The `stable`, `current` and `past` fields of a record.

use serde::{Deserialize, Serialize};

use super::convert::convert_all;
use super::outcome::{RolloutFailureV1, RolloutOutcomeV1};
use super::policy::RolloutPolicyV1;
use super::service::ServiceKeyV1;
use crate::model::{DeploymentId, Document, IdempotencyToken, RevisionId, RolloutTrigger, Time};
use crate::rollout::{
    DependencyRef, DeploymentRef, DesiredState, HistoryEntry, Rollout, RolloutState,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DesiredStateV1 {
    revision: RevisionId,
    replicas: Option<u32>,
    policy: RolloutPolicyV1,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<DesiredState> for DesiredStateV1 {
    fn from(state: DesiredState) -> Self {
        Self {
            revision: state.revision,
            replicas: state.replicas,
            policy: state.policy.into(),
            unknown_fields: state.unknown_fields,
        }
    }
}

impl From<DesiredStateV1> for DesiredState {
    fn from(dto: DesiredStateV1) -> Self {
        Self {
            revision: dto.revision,
            replicas: dto.replicas,
            policy: dto.policy.into(),
            unknown_fields: dto.unknown_fields,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RolloutV1 {
    generation: u64,
    #[serde(rename = "request")]
    request_token: IdempotencyToken,
    #[serde(rename = "cause")]
    trigger: RolloutTriggerV1,
    #[serde(rename = "by")]
    requested_by: String,
    started_at: Time,
    #[serde(rename = "goal")]
    desired_state: DesiredStateV1,
    state: RolloutStateV1,
    #[serde(rename = "paused")]
    is_paused: bool,
    #[serde(rename = "awaits")]
    pending_dependencies: Vec<DependencyRefV1>,
    #[serde(rename = "hasServed")]
    has_been_available: bool,
    #[serde(rename = "launched")]
    has_launched_tasks: bool,
    #[serde(rename = "canaryStep")]
    canary_step_index: usize,
    #[serde(rename = "holdingSince")]
    timer_started_at: Option<Time>,
    #[serde(rename = "excusedAlarms")]
    ignored_alarms: Vec<String>,
    deployment: Option<DeploymentRefV1>,
    #[serde(rename = "topics")]
    topic_arns: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous_replicas: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<Rollout> for RolloutV1 {
    fn from(rollout: Rollout) -> Self {
        Self {
            generation: rollout.generation,
            request_token: rollout.request_token,
            trigger: rollout.trigger.into(),
            requested_by: rollout.requested_by,
            started_at: rollout.started_at,
            desired_state: rollout.desired_state.into(),
            state: rollout.state.into(),
            is_paused: rollout.is_paused,
            pending_dependencies: convert_all(rollout.pending_dependencies),
            has_been_available: rollout.has_been_available,
            has_launched_tasks: rollout.has_launched_tasks,
            canary_step_index: rollout.canary_step_index,
            timer_started_at: rollout.timer_started_at,
            ignored_alarms: rollout.ignored_alarms,
            deployment: rollout.deployment.map(Into::into),
            topic_arns: rollout.topic_arns,
            previous_replicas: rollout.previous_replicas,
            notes: rollout.notes,
            unknown_fields: rollout.unknown_fields,
        }
    }
}

impl From<RolloutV1> for Rollout {
    fn from(dto: RolloutV1) -> Self {
        Self {
            generation: dto.generation,
            request_token: dto.request_token,
            trigger: dto.trigger.into(),
            requested_by: dto.requested_by,
            started_at: dto.started_at,
            desired_state: dto.desired_state.into(),
            state: dto.state.into(),
            is_paused: dto.is_paused,
            pending_dependencies: convert_all(dto.pending_dependencies),
            has_been_available: dto.has_been_available,
            has_launched_tasks: dto.has_launched_tasks,
            canary_step_index: dto.canary_step_index,
            timer_started_at: dto.timer_started_at,
            ignored_alarms: dto.ignored_alarms,
            deployment: dto.deployment.map(Into::into),
            topic_arns: dto.topic_arns,
            previous_replicas: dto.previous_replicas,
            notes: dto.notes,
            unknown_fields: dto.unknown_fields,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HistoryEntryV1 {
    generation: u64,
    #[serde(rename = "request")]
    request_token: IdempotencyToken,
    #[serde(rename = "cause")]
    trigger: RolloutTriggerV1,
    #[serde(rename = "by")]
    requested_by: String,
    started_at: Time,
    #[serde(rename = "endedAt")]
    finished_at: Time,
    revision: RevisionId,
    replicas: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous_replicas: Option<u32>,
    outcome: RolloutOutcomeV1,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<HistoryEntry> for HistoryEntryV1 {
    fn from(history_entry: HistoryEntry) -> Self {
        Self {
            generation: history_entry.generation,
            request_token: history_entry.request_token,
            trigger: history_entry.trigger.into(),
            requested_by: history_entry.requested_by,
            started_at: history_entry.started_at,
            finished_at: history_entry.finished_at,
            revision: history_entry.revision,
            replicas: history_entry.replicas,
            previous_replicas: history_entry.previous_replicas,
            outcome: history_entry.outcome.into(),
            unknown_fields: history_entry.unknown_fields,
        }
    }
}

impl From<HistoryEntryV1> for HistoryEntry {
    fn from(dto: HistoryEntryV1) -> Self {
        Self {
            generation: dto.generation,
            request_token: dto.request_token,
            trigger: dto.trigger.into(),
            requested_by: dto.requested_by,
            started_at: dto.started_at,
            finished_at: dto.finished_at,
            revision: dto.revision,
            replicas: dto.replicas,
            previous_replicas: dto.previous_replicas,
            outcome: dto.outcome.into(),
            unknown_fields: dto.unknown_fields,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum RolloutTriggerV1 {
    Apply,
    Undo,
    Restart,
    Scale,
    Delete,
}

impl From<RolloutTrigger> for RolloutTriggerV1 {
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

impl From<RolloutTriggerV1> for RolloutTrigger {
    fn from(dto: RolloutTriggerV1) -> Self {
        match dto {
            RolloutTriggerV1::Apply => Self::Apply,
            RolloutTriggerV1::Undo => Self::Undo,
            RolloutTriggerV1::Restart => Self::Restart,
            RolloutTriggerV1::Scale => Self::Scale,
            RolloutTriggerV1::Delete => Self::Delete,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum RolloutStateV1 {
    #[serde(rename = "rolling")]
    Progressing,
    RollingBack(RolloutFailureV1),
    #[serde(rename = "ended")]
    Finished {
        outcome: RolloutOutcomeV1,
        #[serde(rename = "at")]
        timestamp: Time,
    },
}

impl From<RolloutState> for RolloutStateV1 {
    fn from(state: RolloutState) -> Self {
        match state {
            RolloutState::Progressing => Self::Progressing,
            RolloutState::RollingBack(failure) => Self::RollingBack(failure.into()),
            RolloutState::Finished { outcome, timestamp } => {
                Self::Finished { outcome: outcome.into(), timestamp }
            }
        }
    }
}

impl From<RolloutStateV1> for RolloutState {
    fn from(dto: RolloutStateV1) -> Self {
        match dto {
            RolloutStateV1::Progressing => Self::Progressing,
            RolloutStateV1::RollingBack(failure) => Self::RollingBack(failure.into()),
            RolloutStateV1::Finished { outcome, timestamp } => {
                Self::Finished { outcome: outcome.into(), timestamp }
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DependencyRefV1 {
    service: ServiceKeyV1,
    generation: u64,
}

impl From<DependencyRef> for DependencyRefV1 {
    fn from(dependency: DependencyRef) -> Self {
        Self { service: dependency.service.into(), generation: dependency.generation }
    }
}

impl From<DependencyRefV1> for DependencyRef {
    fn from(dto: DependencyRefV1) -> Self {
        Self { service: dto.service.into(), generation: dto.generation }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum DeploymentRefV1 {
    Replacing(Option<DeploymentId>),
    #[serde(rename = "following")]
    Linked(DeploymentId),
}

impl From<DeploymentRef> for DeploymentRefV1 {
    fn from(deployment: DeploymentRef) -> Self {
        match deployment {
            DeploymentRef::Replacing(deployment_id) => Self::Replacing(deployment_id),
            DeploymentRef::Linked(deployment_id) => Self::Linked(deployment_id),
        }
    }
}

impl From<DeploymentRefV1> for DeploymentRef {
    fn from(dto: DeploymentRefV1) -> Self {
        match dto {
            DeploymentRefV1::Replacing(deployment_id) => Self::Replacing(deployment_id),
            DeploymentRefV1::Linked(deployment_id) => Self::Linked(deployment_id),
        }
    }
}
