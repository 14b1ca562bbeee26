//! Adds revisions to a record, and evicts the least recently used ones.

use super::generation::DesiredState;
use super::record::ServiceRecord;
use super::revision::Revision;
use crate::model::{RevisionId, RolloutOutcome, RolloutTrigger};

/// A record exceeds this limit only with revisions that may still have tasks.
pub(super) const MAX_REVISIONS: usize = 10;

/// Adds `revision` as the most recently used one. An existing revision with the same ID keeps its
/// number, its completed `preDeploy` tasks and its unknown fields. It also keeps its digests, unless
/// `revision` has any.
pub(super) fn upsert_revision(record: &mut ServiceRecord, mut revision: Revision) {
    let next_number = record.get_max_revision_number().saturating_add(1);
    let revisions = &mut record.get_data_mut().revisions;
    let index = revisions.iter().position(|existing_revision| existing_revision.id == revision.id);
    match index.map(|index| revisions.remove(index)) {
        Some(existing_revision) => {
            if revision.digests.is_empty() {
                if existing_revision.is_pinned_in_place() {
                    revision.definition = existing_revision.definition.clone();
                    revision.replaced_definition = existing_revision.replaced_definition;
                }
                let has_same_definition = existing_revision.definition == revision.definition;
                revision.pinned_definition =
                    existing_revision.pinned_definition.filter(|_| has_same_definition);
                revision.digests = existing_revision.digests;
            }
            revision.number = existing_revision.number;
            revision.completed_pre_deploy_names = existing_revision.completed_pre_deploy_names;
            revision.unknown_fields = existing_revision.unknown_fields;
        }
        None => revision.number = next_number,
    }
    revisions.push(revision);
}

/// Adds the `recovered_revisions` that `record` lacks, each paired with its running task count. The
/// one with the most tasks becomes stable if it has more than `stable_running_count`, so that a
/// rollback restores the revision that was serving traffic.
pub(super) fn insert_recovered_revisions(
    record: &mut ServiceRecord,
    mut recovered_revisions: Vec<(Revision, u32)>,
    stable_running_count: u32,
) {
    recovered_revisions.retain(|(revision, _)| record.find_revision(&revision.id).is_none());
    let largest_revision =
        recovered_revisions.iter().max_by_key(|(_, running_count)| running_count);
    if let Some((revision, running_count)) = largest_revision
        && *running_count > stable_running_count
        && record.current_rollout.trigger != RolloutTrigger::Delete
    {
        let requested_state = record.current_rollout.desired_state.clone();
        let replicas = requested_state.replicas.max(Some(*running_count));
        record.get_data_mut().stable_state =
            Some(DesiredState { revision: revision.id.clone(), replicas, ..requested_state });
    }
    for (revision, _) in recovered_revisions {
        let number = record.get_max_revision_number().saturating_add(1);
        // Revisions are ordered by use, so the revision of the current request stays last.
        let index = record.revisions.len().saturating_sub(1);
        record.get_data_mut().revisions.insert(index, Revision { number, ..revision });
    }
}

/// Removes unused revisions beyond `MAX_REVISIONS`, with their history entries.
pub(super) fn evict_unused_revisions(record: &mut ServiceRecord) {
    // The revision with the highest number is kept, so that no number is assigned twice.
    let max_number = record.get_max_revision_number();
    // Any revision since the last completed rollout may still have tasks.
    let incomplete_entries = record.history.iter().rev().take_while(|history_entry| {
        matches!(
            history_entry.outcome,
            RolloutOutcome::Superseded { .. } | RolloutOutcome::Failed { .. }
        )
    });
    let is_in_use = |revision: &Revision| {
        record.list_active_revisions().any(|active_revision| active_revision.id == revision.id)
            || incomplete_entries.clone().any(|history_entry| history_entry.revision == revision.id)
            || revision.number == max_number
    };
    let excess_count = record.revisions.len().saturating_sub(MAX_REVISIONS);
    let unused_revisions = record.revisions.iter().filter(|revision| !is_in_use(revision));
    let evicted_ids: Vec<RevisionId> =
        unused_revisions.take(excess_count).map(|revision| revision.id.clone()).collect();
    let record_data = record.get_data_mut();
    record_data.revisions.retain(|revision| !evicted_ids.contains(&revision.id));
    record_data.history.retain(|history_entry| !evicted_ids.contains(&history_entry.revision));
}
