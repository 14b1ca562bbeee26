//! The body of a `service#NAME` item.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::convert::convert_all;
use super::generation::{DesiredStateV1, HistoryEntryV1, RolloutV1};
use super::revision::RevisionV1;
use super::service::{SchedulerV1, ServiceKeyV1};
use crate::model::{DefinitionArn, Document, Labels, Time};
use crate::rollout::{ManifestOrigin, RecordData, ServiceRecord, SyncEntry, SyncHistory};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceRecordV1 {
    key: ServiceKeyV1,
    scheduler: SchedulerV1,
    labels: Labels,
    #[serde(rename = "syncedManifest")]
    synced_fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sync_history: Option<SyncHistoryV1>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    log_option_definitions: BTreeMap<String, DefinitionArn>,
    revisions: Vec<RevisionV1>,
    #[serde(rename = "stable")]
    stable_state: Option<DesiredStateV1>,
    #[serde(rename = "current")]
    current_rollout: RolloutV1,
    #[serde(rename = "past")]
    history: Vec<HistoryEntryV1>,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<ServiceRecord> for ServiceRecordV1 {
    fn from(record: ServiceRecord) -> Self {
        let record = record.into_data();
        Self {
            key: record.key.into(),
            scheduler: record.scheduler.into(),
            labels: record.labels,
            synced_fingerprint: record.synced_fingerprint,
            sync_history: record.sync_history.map(Into::into),
            log_option_definitions: record.log_option_definitions,
            revisions: convert_all(record.revisions),
            stable_state: record.stable_state.map(Into::into),
            current_rollout: record.current_rollout.into(),
            history: convert_all(record.history),
            unknown_fields: record.unknown_fields,
        }
    }
}

impl From<ServiceRecordV1> for ServiceRecord {
    fn from(dto: ServiceRecordV1) -> Self {
        Self::from_data(RecordData {
            key: dto.key.into(),
            scheduler: dto.scheduler.into(),
            labels: dto.labels,
            synced_fingerprint: dto.synced_fingerprint,
            sync_history: dto.sync_history.map(Into::into),
            log_option_definitions: dto.log_option_definitions,
            revisions: convert_all(dto.revisions),
            stable_state: dto.stable_state.map(Into::into),
            current_rollout: dto.current_rollout.into(),
            history: convert_all(dto.history),
            unknown_fields: dto.unknown_fields,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SyncHistoryV1 {
    origin: ManifestOriginV1,
    entries: Vec<SyncEntryV1>,
}

impl From<SyncHistory> for SyncHistoryV1 {
    fn from(history: SyncHistory) -> Self {
        Self { origin: history.origin.into(), entries: convert_all(history.entries) }
    }
}

impl From<SyncHistoryV1> for SyncHistory {
    fn from(dto: SyncHistoryV1) -> Self {
        Self { origin: dto.origin.into(), entries: convert_all(dto.entries) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManifestOriginV1 {
    manifest_hash: String,
    defaults: Vec<String>,
}

impl From<ManifestOrigin> for ManifestOriginV1 {
    fn from(origin: ManifestOrigin) -> Self {
        Self { manifest_hash: origin.manifest_hash, defaults: origin.defaults }
    }
}

impl From<ManifestOriginV1> for ManifestOrigin {
    fn from(dto: ManifestOriginV1) -> Self {
        Self { manifest_hash: dto.manifest_hash, defaults: dto.defaults }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SyncEntryV1 {
    fingerprint: String,
    #[serde(rename = "at")]
    applied_at: Time,
}

impl From<SyncEntry> for SyncEntryV1 {
    fn from(sync_entry: SyncEntry) -> Self {
        Self { fingerprint: sync_entry.fingerprint, applied_at: sync_entry.applied_at }
    }
}

impl From<SyncEntryV1> for SyncEntry {
    fn from(dto: SyncEntryV1) -> Self {
        Self { fingerprint: dto.fingerprint, applied_at: dto.applied_at }
    }
}
