//! The history of the manifests that controllers have applied from their manifest paths.

use crate::model::Time;

pub const MAX_SYNC_ENTRIES: usize = 20;

/// Identifies one rendered manifest that a controller has read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncedManifest {
    /// The hash of the `ServiceSpec`.
    pub fingerprint: String,
    pub origin: ManifestOrigin,
}

/// The documents that a `ServiceSpec` was rendered from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManifestOrigin {
    /// The hash of the service's own document, without `Defaults`.
    pub manifest_hash: String,
    /// The identifier of each `Defaults` document that applied to the service.
    pub defaults: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SyncHistory {
    /// The origin of the last element of `entries`.
    pub origin: ManifestOrigin,
    /// Oldest first. A reverted manifest repeats an earlier fingerprint.
    pub entries: Vec<SyncEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncEntry {
    pub fingerprint: String,
    pub applied_at: Time,
}
