//! The digests of a service whose image tags have moved.

use crate::model::{ChangeKind, Digests, FieldChange, RevisionId};
use crate::rollout::Revision;

/// The requested task definition is deployed, but at least one of its tags resolves to a new
/// digest.
#[derive(Clone, Debug)]
pub struct MovedTags {
    pub deployed_digests: Digests,
    pub requested_digests: Digests,
    /// The restart counts whose revision IDs are used by running tasks with other digests.
    pub reserved_restarts: Vec<u32>,
}

impl MovedTags {
    /// `resolved_digests` holds the current digests of the tags that could be resolved.
    pub fn new(deployed_digests: Digests, resolved_digests: Digests) -> MovedTags {
        let requested_digests =
            deployed_digests.clone().into_iter().chain(resolved_digests).collect();
        MovedTags { deployed_digests, requested_digests, reserved_restarts: Vec::new() }
    }

    /// Selects a restart count that gives `requested_digests` their own revision ID: that of
    /// one of `revisions` with those digests, or else the lowest that is unused and not
    /// `current_count`. `compute_id` returns the revision ID for a restart count.
    pub fn select_restart_count(
        &self,
        revisions: &[Revision],
        current_count: u32,
        compute_id: impl Fn(u32) -> RevisionId,
    ) -> u32 {
        let matching_counts = revisions
            .iter()
            .filter(|revision| revision.digests == self.requested_digests)
            .filter(|revision| revision.id == compute_id(revision.restart_count))
            .map(|revision| revision.restart_count);
        let unused_counts = (0..).filter(|restart_count| {
            *restart_count != current_count
                && revisions.iter().all(|revision| revision.restart_count != *restart_count)
        });
        let mut candidate_counts = matching_counts.chain(unused_counts);
        candidate_counts
            .find(|restart_count| !self.reserved_restarts.contains(restart_count))
            .unwrap_or(current_count)
    }

    /// One change for each container whose requested digest differs from the deployed one.
    pub fn list_digest_changes(&self) -> impl Iterator<Item = FieldChange> {
        let changed_digests = self
            .deployed_digests
            .iter()
            .filter(|(name, digest)| self.requested_digests.get(*name) != Some(digest));
        changed_digests.map(|(name, digest)| FieldChange {
            path: format!("containerDefinitions[{name}].imageDigest"),
            kind: ChangeKind::Changed,
            old_value: Some(digest.clone()),
            new_value: self.requested_digests.get(name).cloned(),
        })
    }
}
