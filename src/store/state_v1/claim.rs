//! The body of a `claim#NAME` item.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::convert::convert_all;
use crate::model::{
    Capacity, ContainerName, DefinitionArn, Document, IdempotencyToken, LaunchType, ProcessId,
    ProviderName, RevisionId, SubnetId, Target, TargetGroupArn, TaskId, Time,
};
use crate::rollout::{Claim, LaunchIntent, PreDeployRun};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::store) struct ClaimV1 {
    owner: Option<ProcessId>,
    written_at: Time,
    #[serde(rename = "tickets")]
    launch_intents: Vec<LaunchIntentV1>,
    #[serde(rename = "starting")]
    starting_tasks: BTreeMap<RevisionId, Vec<TaskId>>,
    #[serde(rename = "groups")]
    target_groups: Vec<TargetGroupArn>,
    targets: BTreeMap<TaskId, SmallVec<(usize, Target), 1>>,
    #[serde(rename = "job")]
    pre_deploy_run: Option<PreDeployRunV1>,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<Claim> for ClaimV1 {
    fn from(claim: Claim) -> Self {
        Self {
            owner: claim.owner,
            written_at: claim.written_at,
            launch_intents: convert_all(claim.launch_intents),
            starting_tasks: claim.starting_tasks,
            target_groups: claim.target_groups,
            targets: claim.targets,
            pre_deploy_run: claim.pre_deploy_run.map(Into::into),
            unknown_fields: claim.unknown_fields,
        }
    }
}

impl From<ClaimV1> for Claim {
    fn from(dto: ClaimV1) -> Self {
        Self {
            owner: dto.owner,
            written_at: dto.written_at,
            launch_intents: convert_all(dto.launch_intents),
            starting_tasks: dto.starting_tasks,
            target_groups: dto.target_groups,
            targets: dto.targets,
            pre_deploy_run: dto.pre_deploy_run.map(Into::into),
            unknown_fields: dto.unknown_fields,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LaunchIntentV1 {
    token: IdempotencyToken,
    revision: RevisionId,
    definition: DefinitionArn,
    count: u32,
    capacity: CapacityV1,
    subnet: Option<SubnetId>,
    replicas: u32,
}

impl From<LaunchIntent> for LaunchIntentV1 {
    fn from(intent: LaunchIntent) -> Self {
        Self {
            token: intent.token,
            revision: intent.revision,
            definition: intent.definition,
            count: intent.count,
            capacity: intent.capacity.into(),
            subnet: intent.subnet,
            replicas: intent.replicas,
        }
    }
}

impl From<LaunchIntentV1> for LaunchIntent {
    fn from(dto: LaunchIntentV1) -> Self {
        Self {
            token: dto.token,
            revision: dto.revision,
            definition: dto.definition,
            count: dto.count,
            capacity: dto.capacity.into(),
            subnet: dto.subnet,
            replicas: dto.replicas,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum CapacityV1 {
    LaunchType(LaunchType),
    Provider(ProviderName),
}

impl From<Capacity> for CapacityV1 {
    fn from(capacity: Capacity) -> Self {
        match capacity {
            Capacity::LaunchType(launch_type) => Self::LaunchType(launch_type),
            Capacity::Provider(name) => Self::Provider(name),
        }
    }
}

impl From<CapacityV1> for Capacity {
    fn from(dto: CapacityV1) -> Self {
        match dto {
            CapacityV1::LaunchType(launch_type) => Self::LaunchType(launch_type),
            CapacityV1::Provider(name) => Self::Provider(name),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreDeployRunV1 {
    generation: u64,
    name: String,
    container: ContainerName,
    #[serde(rename = "ticket")]
    launch_intent: LaunchIntentV1,
    task: Option<TaskId>,
}

impl From<PreDeployRun> for PreDeployRunV1 {
    fn from(run: PreDeployRun) -> Self {
        Self {
            generation: run.generation,
            name: run.name,
            container: run.container,
            launch_intent: run.launch_intent.into(),
            task: run.task,
        }
    }
}

impl From<PreDeployRunV1> for PreDeployRun {
    fn from(dto: PreDeployRunV1) -> Self {
        Self {
            generation: dto.generation,
            name: dto.name,
            container: dto.container,
            launch_intent: dto.launch_intent.into(),
            task: dto.task,
        }
    }
}
