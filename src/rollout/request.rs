//! Starts the next generation of a record, and bounds the record's history.

use std::collections::BTreeMap;

use super::event::{Baseline, RequestMetadata, RolloutRequest};
use super::generation::{DeploymentRef, DesiredState, HistoryEntry, Rollout, RolloutState};
use super::record::{RecordData, ServiceRecord};
use super::revision_list::{evict_unused_revisions, upsert_revision};
use crate::model::{
    Document, IdempotencyToken, Labels, RolloutOutcome, RolloutTrigger, ServiceKey,
};

pub(super) const MAX_HISTORY_ENTRIES: usize = 20;

/// The record of a new service, in which `request` is generation 1.
pub fn create_record(key: ServiceKey, request: RolloutRequest) -> ServiceRecord {
    let desired_state = build_desired_state(&request);
    let mut record = ServiceRecord::from_data(RecordData {
        key,
        scheduler: request.scheduler,
        labels: Labels::new(),
        synced_fingerprint: None,
        sync_history: None,
        log_option_definitions: BTreeMap::new(),
        revisions: Vec::new(),
        stable_state: None,
        current_rollout: build_rollout(1, &request.metadata, request.trigger, desired_state),
        history: Vec::new(),
        unknown_fields: Document::default(),
    });
    store_revisions(&mut record, &request);
    let record_data = record.get_data_mut();
    record_data.history.extend(build_adoption_entry(&request));
    configure_rollout(&mut record_data.current_rollout, request);
    record
}

pub(super) fn apply_request(record: &mut ServiceRecord, request: RolloutRequest) {
    if record.find_generation(&request.metadata.token).is_some() {
        return;
    }
    if record.current_rollout.trigger == RolloutTrigger::Delete {
        // A recreated service may use another scheduler, and runs its `preDeploy` tasks again.
        let record_data = record.get_data_mut();
        record_data.scheduler = request.scheduler;
        record_data
            .revisions
            .iter_mut()
            .for_each(|revision| revision.completed_pre_deploy_names.clear());
    }
    let mut desired_state = build_desired_state(&request);
    if request.trigger != RolloutTrigger::Apply {
        // Only a manifest replaces the whole desired state.
        desired_state.unknown_fields = record.get_latest_desired_state().unknown_fields.clone();
    }
    if request.baseline.as_ref().is_some_and(|baseline| baseline.has_completed_rollout) {
        let (outcome, timestamp) = (RolloutOutcome::Succeeded, request.metadata.requested_at);
        record.get_data_mut().current_rollout.state = RolloutState::Finished { outcome, timestamp };
    }
    store_revisions(record, &request);
    start_generation(record, &request.metadata, request.trigger, desired_state);
    configure_rollout(&mut record.get_data_mut().current_rollout, request);
}

pub(super) fn apply_delete_request(record: &mut ServiceRecord, metadata: RequestMetadata) {
    if record.find_generation(&metadata.token).is_some() {
        return;
    }
    let rollout = &record.current_rollout;
    let is_deleting =
        rollout.trigger == RolloutTrigger::Delete && rollout.state == RolloutState::Progressing;
    if !is_deleting && !record.is_deleted() {
        let desired_state = DesiredState { replicas: Some(0), ..rollout.desired_state.clone() };
        record.get_data_mut().stable_state = None;
        start_generation(record, &metadata, RolloutTrigger::Delete, desired_state);
    }
    // The record outlives the service, and no later `apply` would remove the plaintext values.
    for revision in &mut record.get_data_mut().revisions {
        revision.fields.hash_log_options();
    }
}

fn build_desired_state(request: &RolloutRequest) -> DesiredState {
    DesiredState::new(request.revision.id.clone(), request.replicas, request.policy.clone())
}

/// Imports `request.baseline` as the stable state, then adds `request.revision`.
fn store_revisions(record: &mut ServiceRecord, request: &RolloutRequest) {
    let revision_id = &request.revision.id;
    let is_already_desired = record.current_rollout.trigger != RolloutTrigger::Delete
        && record
            .get_desired_state()
            .is_some_and(|desired_state| desired_state.revision == *revision_id);
    if let Some(Baseline { stable_revision, stable_replicas, .. }) = &request.baseline {
        record.get_data_mut().stable_state = stable_revision.as_ref().map(|revision| {
            DesiredState::new(revision.id.clone(), *stable_replicas, request.policy.clone())
        });
        if let Some(revision) = stable_revision {
            upsert_revision(record, revision.clone());
        }
    }
    // Reapplying an unused revision resolves its tags again, because its image may have been fixed.
    let is_stable = record
        .stable_state
        .as_ref()
        .is_some_and(|stable_state| stable_state.revision == *revision_id);
    if request.trigger == RolloutTrigger::Apply
        && !is_already_desired
        && !is_stable
        && let Some(recorded_revision) = record.find_revision_mut(revision_id)
    {
        recorded_revision.digests.clear();
        recorded_revision.pinned_definition = None;
    }
    if let Some((deployed_id, digests)) = &request.deployed_digests
        && let Some(deployed_revision) = record.find_revision_mut(deployed_id)
        && deployed_revision.digests.is_empty()
    {
        deployed_revision.digests = digests.clone();
    }
    upsert_revision(record, request.revision.clone());
}

/// Generation 0: the revision that an ECS service ran before its first `apply`, so that `history`
/// shows what `undo` would restore.
fn build_adoption_entry(request: &RolloutRequest) -> Option<HistoryEntry> {
    let baseline = request.baseline.as_ref()?;
    let adopted_revision = baseline.stable_revision.as_ref()?;
    let deployed_at = baseline.deployed_at.unwrap_or(request.metadata.requested_at);
    (adopted_revision.id != request.revision.id).then(|| HistoryEntry {
        generation: 0,
        request_token: IdempotencyToken::default(),
        trigger: RolloutTrigger::Apply,
        requested_by: "(adopted)".to_owned(),
        started_at: deployed_at,
        finished_at: deployed_at,
        revision: adopted_revision.id.clone(),
        replicas: baseline.desired_count,
        previous_replicas: None,
        outcome: RolloutOutcome::Succeeded,
        unknown_fields: Document::default(),
    })
}

fn build_rollout(
    generation: u64,
    metadata: &RequestMetadata,
    trigger: RolloutTrigger,
    desired_state: DesiredState,
) -> Rollout {
    Rollout {
        generation,
        request_token: metadata.token.clone(),
        trigger,
        requested_by: metadata.requested_by.clone(),
        started_at: metadata.requested_at,
        desired_state,
        state: RolloutState::Progressing,
        is_paused: false,
        pending_dependencies: Vec::new(),
        has_been_available: false,
        has_launched_tasks: false,
        canary_step_index: 0,
        timer_started_at: None,
        ignored_alarms: Vec::new(),
        deployment: None,
        topic_arns: metadata.topic_arns.clone(),
        previous_replicas: None,
        notes: Vec::new(),
        unknown_fields: Document::default(),
    }
}

fn configure_rollout(rollout: &mut Rollout, request: RolloutRequest) {
    rollout.pending_dependencies = request.dependencies;
    rollout.ignored_alarms = request.ignored_alarms;
    if let Some(baseline) = request.baseline {
        rollout.previous_replicas = baseline.desired_count;
        rollout.deployment = Some(DeploymentRef::Replacing(baseline.primary_deployment));
    }
}

/// Moves the current rollout to the history, as `Superseded` if it is unfinished.
fn start_generation(
    record: &mut ServiceRecord,
    metadata: &RequestMetadata,
    trigger: RolloutTrigger,
    desired_state: DesiredState,
) {
    let record_data = record.get_data_mut();
    let generation = record_data.current_rollout.generation.saturating_add(1);
    let mut next_rollout = build_rollout(generation, metadata, trigger, desired_state);
    next_rollout.previous_replicas =
        record_data.stable_state.as_ref().and_then(|stable_state| stable_state.replicas);
    // A request for the same revision and canary steps continues from the current step.
    let (old_state, new_state) =
        (&record_data.current_rollout.desired_state, &next_rollout.desired_state);
    if record_data.current_rollout.state == RolloutState::Progressing
        && old_state.revision == new_state.revision
        && old_state.policy.canary == new_state.policy.canary
    {
        next_rollout.canary_step_index = record_data.current_rollout.canary_step_index;
    }
    let previous_rollout = std::mem::replace(&mut record_data.current_rollout, next_rollout);
    let (outcome, finished_at) = match previous_rollout.state {
        RolloutState::Finished { outcome, timestamp } => (outcome, timestamp),
        RolloutState::Progressing | RolloutState::RollingBack(_) => (
            RolloutOutcome::Superseded { superseded_by: metadata.requested_by.clone() },
            metadata.requested_at,
        ),
    };
    record_data.history.push(HistoryEntry {
        generation: previous_rollout.generation,
        request_token: previous_rollout.request_token,
        trigger: previous_rollout.trigger,
        requested_by: previous_rollout.requested_by,
        started_at: previous_rollout.started_at,
        finished_at,
        revision: previous_rollout.desired_state.revision,
        replicas: previous_rollout.desired_state.replicas,
        previous_replicas: previous_rollout.previous_replicas,
        outcome,
        unknown_fields: Document::default(),
    });
    evict_unused_revisions(record);
    trim_history(&mut record.get_data_mut().history);
}

fn trim_history(history: &mut Vec<HistoryEntry>) {
    while history.len() > MAX_HISTORY_ENTRIES {
        // Old `scale` entries are removed first, to keep the releases that `undo` can restore.
        let mut oldest_entries = history.iter().take(MAX_HISTORY_ENTRIES / 2);
        let index =
            oldest_entries.position(|history_entry| history_entry.trigger == RolloutTrigger::Scale);
        history.remove(index.unwrap_or(0));
    }
}
