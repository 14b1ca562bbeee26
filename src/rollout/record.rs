//! The record of a service, and the queries on it.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::generation::{DesiredState, HistoryEntry, Rollout, RolloutState};
use super::revision::Revision;
use super::sync::SyncHistory;
use crate::model::{
    CanaryStep, DefinitionArn, Document, IdempotencyToken, Labels, PreDeploy, RevisionId,
    RolloutOutcome, RolloutTrigger, Scheduler, ServiceKey, has_digest_conflict,
};

/// The desired state of a service and its rollout history, which cannot be derived from AWS.
///
/// Dereferences to [`RecordData`] for reading. Only `apply_event` produces a modified record.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceRecord(RecordData);

/// The fields of a [`ServiceRecord`].
#[derive(Clone, Debug, PartialEq)]
pub struct RecordData {
    pub key: ServiceKey,
    pub scheduler: Scheduler,
    pub labels: Labels,
    /// The fingerprint of the last manifest that a controller applied from its manifest path.
    pub synced_fingerprint: Option<String>,
    pub sync_history: Option<SyncHistory>,
    /// Maps `LogOptions::compute_id` to the task definition that stores those options in plaintext.
    pub log_option_definitions: BTreeMap<String, DefinitionArn>,
    /// Ordered from least to most recently used.
    pub revisions: Vec<Revision>,
    /// The desired state of the last successful rollout, which a rollback restores.
    pub stable_state: Option<DesiredState>,
    pub current_rollout: Rollout,
    /// The most recent earlier generations, oldest first.
    pub history: Vec<HistoryEntry>,
    /// Stored fields that a later version wrote. They are written back unchanged.
    pub unknown_fields: Document,
}

impl Deref for ServiceRecord {
    type Target = RecordData;

    fn deref(&self) -> &RecordData {
        &self.0
    }
}

impl ServiceRecord {
    /// Wraps decoded or simulated `record_data`. To change a stored record, use `apply_event`.
    pub fn from_data(record_data: RecordData) -> ServiceRecord {
        ServiceRecord(record_data)
    }

    pub fn into_data(self) -> RecordData {
        self.0
    }

    pub(super) fn get_data_mut(&mut self) -> &mut RecordData {
        &mut self.0
    }

    pub fn find_revision(&self, id: &RevisionId) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.id == *id)
    }

    pub(super) fn find_revision_mut(&mut self, id: &RevisionId) -> Option<&mut Revision> {
        self.0.revisions.iter_mut().find(|revision| revision.id == *id)
    }

    /// The token of the request that started `generation`, unless its history entry was trimmed.
    pub fn find_request_token(&self, generation: u64) -> Option<&IdempotencyToken> {
        self.list_requests()
            .find(|(request_generation, _)| *request_generation == generation)
            .map(|(_, token)| token)
    }

    /// The generation that the request with `token` started, if that request was written.
    pub fn find_generation(&self, token: &IdempotencyToken) -> Option<u64> {
        self.list_requests()
            .find(|(_, request_token)| *request_token == token)
            .map(|(generation, _)| generation)
    }

    fn list_requests(&self) -> impl Iterator<Item = (u64, &IdempotencyToken)> {
        let earlier_generations = self
            .history
            .iter()
            .map(|history_entry| (history_entry.generation, &history_entry.request_token));
        earlier_generations
            .chain([(self.current_rollout.generation, &self.current_rollout.request_token)])
    }

    /// The state to reconcile towards. `None` after a failure with no stable state to restore.
    pub fn get_desired_state(&self) -> Option<&DesiredState> {
        let requested_state = &self.current_rollout.desired_state;
        let is_stable_revision = self
            .stable_state
            .as_ref()
            .is_some_and(|stable_state| stable_state.revision == requested_state.revision);
        match &self.current_rollout.state {
            RolloutState::Progressing
            | RolloutState::Finished { outcome: RolloutOutcome::Succeeded, .. } => {
                Some(requested_state)
            }
            RolloutState::Finished { .. } if is_stable_revision => Some(requested_state),
            RolloutState::RollingBack(_) | RolloutState::Finished { .. } => {
                self.stable_state.as_ref()
            }
        }
    }

    /// Like `get_desired_state`, but falls back to the desired state of the failed rollout.
    pub fn get_latest_desired_state(&self) -> &DesiredState {
        self.get_desired_state().unwrap_or(&self.current_rollout.desired_state)
    }

    /// The revision of `get_latest_desired_state`.
    pub fn get_desired_revision(&self) -> Option<&Revision> {
        self.find_revision(&self.get_latest_desired_state().revision)
    }

    pub fn get_stable_revision(&self) -> Option<&Revision> {
        self.find_revision(&self.stable_state.as_ref()?.revision)
    }

    /// The stable revision, then the revision that the current generation requested.
    pub fn list_active_revisions(&self) -> impl Iterator<Item = &Revision> {
        let requested_revision = self.find_revision(&self.current_rollout.desired_state.revision);
        self.get_stable_revision().into_iter().chain(requested_revision)
    }

    pub(super) fn get_max_revision_number(&self) -> u32 {
        self.revisions.iter().map(|revision| revision.number).max().unwrap_or(0)
    }

    /// Whether `definition` is a copy to which ecs-roll added image digests.
    pub fn is_pinned_definition(&self, definition: &DefinitionArn) -> bool {
        let mut revisions = self.revisions.iter();
        revisions.any(|revision| revision.pinned_definition.as_ref() == Some(definition))
    }

    /// Whether another revision has pulled a different digest for one of the tags of `revision`.
    pub fn has_moved_tag(&self, revision: &Revision) -> bool {
        self.revisions.iter().any(|other_revision| {
            let mut digests = other_revision.digests.clone();
            digests.retain(|name, _| other_revision.find_image(name) == revision.find_image(name));
            has_digest_conflict(&digests, &revision.digests)
        })
    }

    /// Whether a `delete` has succeeded. The record is kept so that `history` can show the deletion.
    pub fn is_deleted(&self) -> bool {
        self.current_rollout.trigger == RolloutTrigger::Delete
            && self.current_rollout.get_outcome() == Some(&RolloutOutcome::Succeeded)
    }

    /// Whether the current rollout is `Progressing` towards a revision other than the stable one.
    pub fn is_new_release(&self) -> bool {
        let rollout = &self.current_rollout;
        rollout.state == RolloutState::Progressing
            && rollout.trigger != RolloutTrigger::Delete
            && (self.stable_state.as_ref())
                .is_none_or(|stable_state| stable_state.revision != rollout.desired_state.revision)
    }

    /// Whether `apply` started the new release. Only such a release runs `preDeploy` and canaries.
    pub(super) fn is_applied_release(&self) -> bool {
        self.is_new_release() && self.current_rollout.trigger == RolloutTrigger::Apply
    }

    /// The first `preDeploy` task of the current rollout that has not succeeded yet.
    pub fn find_pending_pre_deploy(&self) -> Option<&PreDeploy> {
        if !self.is_applied_release() {
            return None;
        }
        let desired_state = &self.current_rollout.desired_state;
        let completed_names =
            &self.find_revision(&desired_state.revision)?.completed_pre_deploy_names;
        desired_state.policy.pre_deploy.iter().find(|task| !completed_names.contains(&task.name))
    }

    /// The canary steps of the current rollout. Empty if there are no stable tasks to compare with.
    pub fn get_canary_steps(&self) -> &[CanaryStep] {
        let has_stable_tasks =
            self.stable_state.as_ref().is_some_and(|stable_state| stable_state.replicas != Some(0));
        if self.is_applied_release() && has_stable_tasks {
            &self.current_rollout.desired_state.policy.canary
        } else {
            &[]
        }
    }

    /// The index of the first canary pause at or after `canary_step_index`.
    pub fn find_next_pause_index(&self) -> Option<usize> {
        let steps = self.get_canary_steps().iter().enumerate();
        let mut remaining_steps = steps.skip(self.current_rollout.canary_step_index);
        remaining_steps
            .find(|(_, step)| matches!(step, CanaryStep::Pause(_)))
            .map(|(index, _)| index)
    }

    /// Whether `Scaled` can resize the unfinished rollout instead of starting a new generation.
    pub fn can_scale_in_place(&self) -> bool {
        self.scheduler.get_capabilities().can_scale_in_place
            && self.current_rollout.get_outcome().is_none()
            && self.get_desired_state().is_some()
    }
}
