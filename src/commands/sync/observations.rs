//! Tracks the manifests at a controller's path, and their fingerprint history since the process
//! started.

use std::collections::BTreeMap;

use crate::manifest::Manifests;
use crate::model::{ServiceKey, ServiceSpec, Time};
use crate::rollout::{MAX_SYNC_ENTRIES, ManifestOrigin, SyncEntry, SyncedManifest};
use crate::store::fingerprint_v1::compute_fingerprint;

/// The manifests from one read of the path.
pub struct Checkout {
    pub manifests: Manifests,
    fingerprints: BTreeMap<ServiceKey, SyncedManifest>,
}

impl Checkout {
    pub fn get_manifest(&self, key: &ServiceKey) -> Option<&SyncedManifest> {
        self.fingerprints.get(key)
    }

    pub fn list_services(&self) -> impl Iterator<Item = (&ServiceSpec, &SyncedManifest)> {
        self.manifests
            .services
            .iter()
            .filter_map(|spec| Some((spec, self.get_manifest(&spec.key)?)))
    }
}

/// Per service: the fingerprints that this process has read, oldest first, each with the time it
/// was first observed. A standby controller records them too.
#[derive(Default)]
pub struct FingerprintHistory(BTreeMap<ServiceKey, Vec<SyncEntry>>);

impl FingerprintHistory {
    pub fn record_checkout(&mut self, manifests: Manifests, now: Time) -> Checkout {
        let mut fingerprints = BTreeMap::new();
        for spec in &manifests.services {
            let fingerprint = compute_fingerprint(spec);
            let entries = self.0.entry(spec.key.clone()).or_default();
            if entries.last().is_none_or(|last_entry| last_entry.fingerprint != fingerprint) {
                entries.push(SyncEntry { fingerprint: fingerprint.clone(), applied_at: now });
                entries.drain(..entries.len().saturating_sub(MAX_SYNC_ENTRIES));
            }
            let source = manifests.sources.get(&spec.key);
            let origin = source.map(|source| ManifestOrigin {
                manifest_hash: source.manifest_hash.clone(),
                defaults: source.defaults.clone(),
            });
            fingerprints.insert(
                spec.key.clone(),
                SyncedManifest { fingerprint, origin: origin.unwrap_or_default() },
            );
        }
        Checkout { manifests, fingerprints }
    }

    pub fn get_entries(&self, key: &ServiceKey) -> &[SyncEntry] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }
}
