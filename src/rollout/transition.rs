//! The rollout state machine.
//!
//! ```text
//! Progressing ───────────────────> Finished(outcome)
//!      └───────> RollingBack ────────────^
//! ```
//!
//! `Requested` and `DeleteRequested` start the next generation in `Progressing` from any state.

use std::collections::BTreeMap;

use super::event::RolloutEvent;
use super::generation::{Rollout, RolloutState};
use super::record::{RecordData, ServiceRecord};
use super::rejection::{RejectedEvent, RejectionReason, check_not_deleted};
use super::request::{apply_delete_request, apply_request};
use super::revision_list::insert_recovered_revisions;
use super::sync::{MAX_SYNC_ENTRIES, SyncEntry, SyncedManifest};
use crate::model::{
    DefinitionArn, Digests, RevisionId, RolloutFailure, RolloutOutcome, RolloutTrigger, Time,
};

/// Returns `record` with `event` applied at time `now`.
///
/// Returns `None` if `event` changes nothing, because it has already been applied or no longer
/// applies to the rollout's state. A writer can therefore retry after a lost response.
pub fn apply_event(
    record: &ServiceRecord,
    event: RolloutEvent,
    now: Time,
) -> Result<Option<ServiceRecord>, RejectedEvent> {
    apply_events(record, [event], now)
}

/// Applies `events` in order, as `apply_event` does. One rejected event rejects all of them.
pub fn apply_events(
    record: &ServiceRecord,
    events: impl IntoIterator<Item = RolloutEvent>,
    now: Time,
) -> Result<Option<ServiceRecord>, RejectedEvent> {
    let mut updated_record = record.clone();
    for event in events {
        validate_event(&updated_record, &event)?;
        update_record(&mut updated_record, event, now);
    }
    Ok((updated_record != *record).then_some(updated_record))
}

fn validate_event(record: &ServiceRecord, event: &RolloutEvent) -> Result<(), RejectedEvent> {
    let rollout = &record.current_rollout;
    let reject_if = |is_rejected, reason| {
        if is_rejected { Err(RejectedEvent::new(record, reason)) } else { Ok(()) }
    };
    match event {
        RolloutEvent::Requested(request) => match request.trigger {
            _ if record.find_generation(&request.metadata.token).is_some() => Ok(()),
            RolloutTrigger::Apply => Ok(()),
            RolloutTrigger::Undo => check_not_deleted(record),
            RolloutTrigger::Restart => {
                check_not_deleted(record)?;
                reject_if(record.is_applied_release(), RejectionReason::ReleaseInProgress)
            }
            RolloutTrigger::Scale => {
                check_not_deleted(record)?;
                let has_pending_pre_deploy = record.find_pending_pre_deploy().is_some();
                reject_if(has_pending_pre_deploy, RejectionReason::ReleaseInProgress)
            }
            RolloutTrigger::Delete => reject_if(true, RejectionReason::InvalidTransition),
        },
        RolloutEvent::Scaled { .. } => {
            check_not_deleted(record)?;
            reject_if(!record.can_scale_in_place(), RejectionReason::InvalidTransition)
        }
        RolloutEvent::Paused => {
            check_not_deleted(record)?;
            let is_unpausable = rollout.state == RolloutState::Progressing
                && rollout.has_linked_deployment()
                && !record.scheduler.get_capabilities().can_pause_after_start;
            reject_if(is_unpausable, RejectionReason::DeploymentStarted)
        }
        // `resume` is the command that finishes an interrupted deletion.
        RolloutEvent::Resumed if rollout.state == RolloutState::Progressing => Ok(()),
        RolloutEvent::Resumed if record.is_deleted() => Ok(()),
        RolloutEvent::Resumed | RolloutEvent::Promoted { .. } | RolloutEvent::Aborted { .. } => {
            check_not_deleted(record)
        }
        RolloutEvent::Finished { outcome, .. } => {
            let is_invalid = matches!(
                (&rollout.state, outcome),
                (RolloutState::Progressing, RolloutOutcome::RolledBack { .. })
                    | (RolloutState::RollingBack(_), RolloutOutcome::Succeeded)
            );
            reject_if(is_invalid, RejectionReason::InvalidTransition)
        }
        _ => Ok(()),
    }
}

/// Applies an `event` that has passed `validate_event`.
fn update_record(record: &mut ServiceRecord, event: RolloutEvent, now: Time) {
    let is_new_release = record.is_new_release();
    let record_data = record.get_data_mut();
    let rollout = &mut record_data.current_rollout;
    let is_progressing = rollout.state == RolloutState::Progressing;
    let is_finished = rollout.get_outcome().is_some();
    match event {
        RolloutEvent::Requested(request) => apply_request(record, *request),
        RolloutEvent::DeleteRequested(metadata) => apply_delete_request(record, metadata),
        RolloutEvent::Scaled { replicas } => {
            for desired_state in
                record_data.stable_state.iter_mut().chain([&mut rollout.desired_state])
            {
                desired_state.replicas = Some(replicas);
            }
            rollout.previous_replicas = Some(replicas);
        }
        RolloutEvent::Paused => rollout.is_paused = is_progressing,
        RolloutEvent::Resumed => rollout.is_paused = false,
        RolloutEvent::Promoted { step_index } => promote_rollout(record, step_index),
        RolloutEvent::Aborted { requested_by } if is_new_release => {
            start_rollback(rollout, RolloutFailure::from_abort(&requested_by));
        }
        RolloutEvent::DependenciesChanged(dependencies)
            if !rollout.pending_dependencies.is_empty() =>
        {
            rollout.pending_dependencies = dependencies;
        }
        RolloutEvent::LabelsChanged(labels) => record_data.labels = labels,
        RolloutEvent::ManifestSynced(manifest) => record_sync(record_data, manifest, now),
        RolloutEvent::LogOptionsStored(definitions) => hash_log_options(record_data, definitions),
        RolloutEvent::DependenciesMet => rollout.pending_dependencies.clear(),
        RolloutEvent::PreDeploySucceeded { revision, name } => {
            if let Some(revision) = record.find_revision_mut(&revision)
                && !revision.completed_pre_deploy_names.contains(&name)
            {
                revision.completed_pre_deploy_names.push(name);
            }
        }
        RolloutEvent::TimerStarted if is_progressing => {
            rollout.timer_started_at.get_or_insert(now);
        }
        RolloutEvent::StepCompleted { step_index }
            if is_progressing && step_index == rollout.canary_step_index =>
        {
            complete_canary_step(rollout, step_index);
        }
        RolloutEvent::BecameAvailable if is_progressing => rollout.has_been_available = true,
        RolloutEvent::AlarmsRecovered(recovered_alarm_names) => {
            rollout.ignored_alarms.retain(|name| !recovered_alarm_names.contains(name));
        }
        RolloutEvent::DigestsResolved { revision, digests } => {
            if let Some(revision) = record.find_revision_mut(&revision) {
                revision.digests = digests;
            }
        }
        RolloutEvent::DefinitionPinned { revision, digests, definition } => {
            pin_definition(record, &revision, &digests, definition);
        }
        RolloutEvent::DefinitionReplaced { inactive_arn, replacement } => {
            let definition_arns = record_data.revisions.iter_mut().flat_map(|revision| {
                revision.pinned_definition.iter_mut().chain([&mut revision.definition])
            });
            definition_arns
                .filter(|arn| **arn == inactive_arn)
                .for_each(|arn| *arn = replacement.clone());
        }
        RolloutEvent::DeploymentLinked(deployment) if !is_finished => {
            rollout.deployment = Some(deployment);
        }
        RolloutEvent::RevisionsRecovered { revisions, stable_running_count } => {
            insert_recovered_revisions(record, revisions, stable_running_count);
        }
        RolloutEvent::MarkedStable if is_new_release => {
            record_data.stable_state = Some(rollout.desired_state.clone());
        }
        RolloutEvent::RollbackStarted(failure) if is_progressing => {
            start_rollback(rollout, failure);
        }
        RolloutEvent::Finished { outcome, notes } if !is_finished => {
            if outcome == RolloutOutcome::Succeeded && rollout.trigger != RolloutTrigger::Delete {
                rollout.has_been_available = true;
                record_data.stable_state = Some(rollout.desired_state.clone());
            }
            rollout.is_paused = false;
            rollout.notes = notes;
            rollout.state = RolloutState::Finished { outcome, timestamp: now };
        }
        // The guard of the event's arm above is false.
        RolloutEvent::Aborted { .. }
        | RolloutEvent::DependenciesChanged(_)
        | RolloutEvent::TimerStarted
        | RolloutEvent::StepCompleted { .. }
        | RolloutEvent::BecameAvailable
        | RolloutEvent::DeploymentLinked(_)
        | RolloutEvent::MarkedStable
        | RolloutEvent::RollbackStarted(_)
        | RolloutEvent::Finished { .. } => {}
    }
}

fn promote_rollout(record: &mut ServiceRecord, step_index: Option<usize>) {
    // A retry of an earlier promotion finds another next pause, which it must not skip.
    let pause_index = record.find_next_pause_index().filter(|index| Some(*index) == step_index);
    let rollout = &mut record.get_data_mut().current_rollout;
    rollout.is_paused = false;
    if let Some(pause_index) = pause_index {
        complete_canary_step(rollout, pause_index);
    }
}

fn complete_canary_step(rollout: &mut Rollout, step_index: usize) {
    rollout.canary_step_index = step_index.saturating_add(1);
    rollout.timer_started_at = None;
}

fn start_rollback(rollout: &mut Rollout, failure: RolloutFailure) {
    rollout.state = RolloutState::RollingBack(failure);
    rollout.has_launched_tasks = true;
    rollout.is_paused = false;
    rollout.has_been_available = false;
    rollout.timer_started_at = None;
    rollout.deployment = None;
}

fn pin_definition(
    record: &mut ServiceRecord,
    revision_id: &RevisionId,
    digests: &Digests,
    definition: DefinitionArn,
) {
    // While `definition` was being registered, ECS rolled back to the task definition with unpinned image tags.
    if record.current_rollout.has_linked_deployment() {
        return;
    }
    let scheduler = record.scheduler;
    if let Some(revision) = record.find_revision_mut(revision_id)
        && revision.pinned_definition.is_none()
        && revision.digests == *digests
    {
        revision.set_pinned_definition(definition, scheduler);
    }
}

fn record_sync(record_data: &mut RecordData, manifest: SyncedManifest, now: Time) {
    let history = record_data.sync_history.get_or_insert_default();
    // A record that predates `sync_history` has a `synced_fingerprint` without an entry.
    let previous_fingerprint = record_data
        .synced_fingerprint
        .take()
        .map(|previous_fingerprint| (previous_fingerprint, record_data.current_rollout.started_at));
    for (fingerprint, applied_at) in
        previous_fingerprint.into_iter().chain([(manifest.fingerprint.clone(), now)])
    {
        if history.entries.last().is_none_or(|last_entry| last_entry.fingerprint != fingerprint) {
            history.entries.push(SyncEntry { fingerprint, applied_at });
        }
    }
    history.entries.drain(..history.entries.len().saturating_sub(MAX_SYNC_ENTRIES));
    history.origin = manifest.origin;
    record_data.synced_fingerprint = Some(manifest.fingerprint);
}

fn hash_log_options(
    record_data: &mut RecordData,
    new_definitions: BTreeMap<String, DefinitionArn>,
) {
    let mut definitions = std::mem::take(&mut record_data.log_option_definitions);
    definitions.extend(new_definitions);
    for revision in &mut record_data.revisions {
        let options_id = revision.fields.get_log_options().map(|options| options.compute_id());
        if let Some((options_id, arn)) =
            options_id.and_then(|options_id| definitions.get_key_value(&options_id))
        {
            record_data.log_option_definitions.insert(options_id.clone(), arn.clone());
            revision.fields.hash_log_options();
        }
    }
}
