//! Compares a manifest with the deployed state of its service, and classifies the difference.

use super::live_service::LiveService;
use crate::ecs_schema::{compute_field_drift, compute_revision_id};
use crate::model::{Digests, FieldChange, ServiceSpec};
use crate::rollout::{Revision, ServiceRecord};

/// Path prefixes of the ECS service fields that UpdateService changes without replacing tasks.
const IN_PLACE_FIELD_PREFIXES: [&str; 3] =
    ["deploymentConfiguration", "healthCheckGrace", "availabilityZoneReb"];

/// The change that `apply` makes to one service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Create,
    /// Replaces the tasks of the service.
    Update,
    Scale,
    /// Changes only the rollout policy, or fields that do not affect tasks.
    Configure,
    /// Continues an unfinished rollout of the same desired state.
    Resume,
    /// The desired state matches the manifest, but some tasks or registrations do not.
    Repair,
    Delete,
    #[strum(serialize = "nothing")]
    NoChange,
}

/// The state that a manifest requests. `LiveState` selects the comparison for its scheduler.
#[derive(Clone, Copy)]
pub struct RequestedState<'a> {
    pub spec: &'a ServiceSpec,
    pub definition_hash: &'a str,
    /// The requested digests, if an image tag has moved since the last deployment.
    pub moved_digests: Option<&'a Digests>,
}

impl RequestedState<'_> {
    fn has_same_digests(&self, revision: &Revision) -> bool {
        self.moved_digests.is_none_or(|digests| *digests == revision.digests)
    }

    /// Whether the manifest hashes to the ID of `revision`, and requests its digests.
    fn has_same_tasks(&self, revision: &Revision) -> bool {
        self.has_same_digests(revision)
            && revision.id
                == compute_revision_id(
                    self.definition_hash,
                    &self.spec.fields,
                    revision.restart_count,
                )
    }

    /// Whether `revision` equals the manifest of a `direct` service. The health check grace period
    /// is compared separately, because it is not part of the revision ID.
    pub fn is_direct_match(&self, revision: &Revision) -> bool {
        self.has_same_tasks(revision)
            && revision.fields.health_check_grace_period_seconds
                == self.spec.fields.health_check_grace_period_seconds
    }

    /// Whether `revision` has the task definition, and every field, that the manifest of a `native`
    /// service sets.
    pub fn is_native_match(&self, revision: &Revision) -> bool {
        self.has_same_digests(revision)
            && revision.definition_hash == self.definition_hash
            && compute_field_drift(&revision.fields, &self.spec.fields).is_empty()
    }

    /// Compares the manifest and the resolved `replicas` with `record`, which is not deleted.
    pub fn compute_direct_action(&self, record: &ServiceRecord, replicas: Option<u32>) -> Action {
        let Some((desired_state, stable_state)) =
            record.get_desired_state().zip(record.stable_state.as_ref())
        else {
            return Action::Create;
        };
        let unchanged_revision = record.find_revision(&desired_state.revision).filter(|revision| {
            self.has_same_tasks(revision) && stable_state.revision == revision.id
        });
        let Some(revision) = unchanged_revision else { return Action::Update };
        if desired_state.replicas != replicas {
            Action::Scale
        } else if desired_state.policy != self.spec.policy || !self.is_direct_match(revision) {
            Action::Configure
        } else if record.current_rollout.get_outcome().is_some() {
            Action::NoChange
        } else {
            Action::Repair
        }
    }

    /// Compares the manifest with `live_service`. `record` only shows whether a rollout is
    /// unfinished.
    pub fn compute_native_action(
        &self,
        live_service: &LiveService,
        record: Option<&ServiceRecord>,
    ) -> Action {
        let service = &live_service.service;
        let drift = compute_field_drift(&live_service.fields, &self.spec.fields);
        let is_in_place = |change: &FieldChange| {
            IN_PLACE_FIELD_PREFIXES.iter().any(|prefix| change.path.starts_with(prefix))
        };
        let is_rollout_finished =
            record.is_none_or(|record| record.current_rollout.get_outcome().is_some());
        if live_service.definition.hash != self.definition_hash
            || self.moved_digests.is_some()
            || !drift.iter().all(is_in_place)
        {
            Action::Update
        } else if self.spec.replicas.is_some_and(|replicas| replicas != service.desired_count) {
            Action::Scale
        } else if !drift.is_empty() {
            Action::Configure
        } else if !service.has_tasks_awaiting_steady_state()
            && service.is_steady_state()
            && is_rollout_finished
        {
            Action::NoChange
        } else {
            Action::Repair
        }
    }
}
