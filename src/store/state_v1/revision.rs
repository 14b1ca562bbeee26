//! The `revisions` of a record.

use serde::{Deserialize, Serialize};

use super::convert::convert_all;
use crate::model::{
    ContainerName, ContainerSummary, DefinitionArn, Digests, Document, NetworkMode, RevisionId,
    ServiceFields, TaskDefinitionSummary,
};
use crate::rollout::Revision;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RevisionV1 {
    id: RevisionId,
    number: u32,
    #[serde(rename = "restarts")]
    restart_count: u32,
    definition: DefinitionArn,
    definition_hash: String,
    #[serde(rename = "shape")]
    definition_summary: TaskDefinitionSummaryV1,
    fields: ServiceFields,
    digests: Digests,
    #[serde(rename = "pinned")]
    pinned_definition: Option<DefinitionArn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced_definition: Option<DefinitionArn>,
    #[serde(rename = "prepared")]
    completed_pre_deploy_names: Vec<String>,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<Revision> for RevisionV1 {
    fn from(revision: Revision) -> Self {
        Self {
            id: revision.id,
            number: revision.number,
            restart_count: revision.restart_count,
            definition: revision.definition,
            definition_hash: revision.definition_hash,
            definition_summary: revision.definition_summary.into(),
            fields: revision.fields,
            digests: revision.digests,
            pinned_definition: revision.pinned_definition,
            replaced_definition: revision.replaced_definition,
            completed_pre_deploy_names: revision.completed_pre_deploy_names,
            unknown_fields: revision.unknown_fields,
        }
    }
}

impl From<RevisionV1> for Revision {
    fn from(dto: RevisionV1) -> Self {
        Self {
            id: dto.id,
            number: dto.number,
            restart_count: dto.restart_count,
            definition: dto.definition,
            definition_hash: dto.definition_hash,
            definition_summary: dto.definition_summary.into(),
            fields: dto.fields,
            digests: dto.digests,
            pinned_definition: dto.pinned_definition,
            replaced_definition: dto.replaced_definition,
            completed_pre_deploy_names: dto.completed_pre_deploy_names,
            unknown_fields: dto.unknown_fields,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskDefinitionSummaryV1 {
    family: String,
    network_mode: NetworkModeV1,
    cpu_units: u32,
    containers: Vec<ContainerSummaryV1>,
}

impl From<TaskDefinitionSummary> for TaskDefinitionSummaryV1 {
    fn from(summary: TaskDefinitionSummary) -> Self {
        Self {
            family: summary.family,
            network_mode: summary.network_mode.into(),
            cpu_units: summary.cpu_units,
            containers: convert_all(summary.containers),
        }
    }
}

impl From<TaskDefinitionSummaryV1> for TaskDefinitionSummary {
    fn from(dto: TaskDefinitionSummaryV1) -> Self {
        Self {
            family: dto.family,
            network_mode: dto.network_mode.into(),
            cpu_units: dto.cpu_units,
            containers: convert_all(dto.containers),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum NetworkModeV1 {
    Awsvpc,
    Bridge,
    Host,
    None,
}

impl From<NetworkMode> for NetworkModeV1 {
    fn from(mode: NetworkMode) -> Self {
        match mode {
            NetworkMode::Awsvpc => Self::Awsvpc,
            NetworkMode::Bridge => Self::Bridge,
            NetworkMode::Host => Self::Host,
            NetworkMode::None => Self::None,
        }
    }
}

impl From<NetworkModeV1> for NetworkMode {
    fn from(dto: NetworkModeV1) -> Self {
        match dto {
            NetworkModeV1::Awsvpc => Self::Awsvpc,
            NetworkModeV1::Bridge => Self::Bridge,
            NetworkModeV1::Host => Self::Host,
            NetworkModeV1::None => Self::None,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerSummaryV1 {
    name: ContainerName,
    image: String,
    #[serde(rename = "essential")]
    is_essential: bool,
    has_health_check: bool,
    #[serde(rename = "pinDigest")]
    is_digest_pinning_enabled: bool,
    ports: Vec<u16>,
}

impl From<ContainerSummary> for ContainerSummaryV1 {
    fn from(container: ContainerSummary) -> Self {
        Self {
            name: container.name,
            image: container.image,
            is_essential: container.is_essential,
            has_health_check: container.has_health_check,
            is_digest_pinning_enabled: container.is_digest_pinning_enabled,
            ports: container.ports,
        }
    }
}

impl From<ContainerSummaryV1> for ContainerSummary {
    fn from(dto: ContainerSummaryV1) -> Self {
        Self {
            name: dto.name,
            image: dto.image,
            is_essential: dto.is_essential,
            has_health_check: dto.has_health_check,
            is_digest_pinning_enabled: dto.is_digest_pinning_enabled,
            ports: dto.ports,
        }
    }
}
