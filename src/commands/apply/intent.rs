//! One manifest, combined with the record and the live state of its service.

use super::moved_tags::MovedTags;
use crate::commands::action::{Action, RequestedState};
use crate::commands::live_service::LiveService;
use crate::commands::live_state::{DeployedState, LiveState};
use crate::commands::log_options::find_plaintext_log_options;
use crate::commands::records::filter_undeleted;
use crate::ecs_schema::{compute_revision_id, hash_definition, merge_fields};
use crate::model::{
    DefinitionArn, LogOptions, Phase, RevisionId, ServiceFields, ServiceSpec, ServiceStatus,
    TaskCounts, TaskDefinitionSummary,
};
use crate::rollout::{Revision, RolloutState, ServiceRecord};
use crate::store::Versioned;

#[derive(Clone, Debug)]
pub struct ServiceIntent {
    /// The manifest, with the fields from `LiveState::add_derived_fields`.
    pub spec: ServiceSpec,
    pub definition_hash: String,
    pub summary: TaskDefinitionSummary,
    pub record: Option<Versioned<ServiceRecord>>,
    pub live_state: LiveState,
    pub action: Action,
    /// Set if the manifest is unchanged, where the status decides between `NoChange` and `Repair`.
    pub status: Option<ServiceStatus>,
    pub firing_alarms: Vec<String>,
    pub moved_tags: Option<MovedTags>,
    /// The manifest's `replicas`, if an autoscaler controls the count. `spec.replicas` is then
    /// `None`.
    pub initial_replicas: Option<u32>,
    /// Notes for the output of `plan` and `apply`.
    pub notes: Vec<String>,
}

impl ServiceIntent {
    pub fn new(
        mut spec: ServiceSpec,
        record: Option<Versioned<ServiceRecord>>,
        live_state: LiveState,
    ) -> ServiceIntent {
        live_state.add_derived_fields(&mut spec);
        let mut intent = ServiceIntent {
            definition_hash: hash_definition(&spec.task_definition),
            summary: spec.task_definition.to_summary(),
            spec,
            record,
            live_state,
            action: Action::Create,
            status: None,
            firing_alarms: Vec::new(),
            moved_tags: None,
            initial_replicas: None,
            notes: Vec::new(),
        };
        intent.update_action();
        intent
    }

    pub fn get_record(&self) -> Option<&ServiceRecord> {
        self.record.as_ref().map(|record| &record.value)
    }

    pub fn get_live_service(&self) -> Option<&LiveService> {
        self.live_state.get_live_service()
    }

    pub fn get_deployed_state(&self) -> Option<DeployedState<'_>> {
        self.live_state.get_deployed_state(self.get_record())
    }

    /// The action relative to `record`, which may be newer than the record read by the preflight.
    pub fn compute_action(&self, record: Option<&ServiceRecord>) -> Action {
        let requested_state = RequestedState {
            spec: &self.spec,
            definition_hash: &self.definition_hash,
            moved_digests: self.moved_tags.as_ref().map(|moved_tags| &moved_tags.requested_digests),
        };
        self.live_state.compute_action(requested_state, record)
    }

    /// Recomputes `action`, for example after `moved_tags` is set.
    pub fn update_action(&mut self) {
        self.action = self.compute_action(self.get_record());
    }

    /// Whether this is a release that a failed dependency can still block.
    pub fn is_unstarted_release(&self) -> bool {
        match self.action {
            Action::Create | Action::Update => true,
            Action::Resume => self
                .get_record()
                .is_some_and(|record| !record.current_rollout.pending_dependencies.is_empty()),
            _ => false,
        }
    }

    /// The current replica count. `None` if nothing is deployed.
    pub fn get_deployed_replicas(&self) -> Option<u32> {
        self.get_deployed_state()?.replicas
    }

    /// The replica count after the rollout.
    pub fn get_desired_replicas(&self) -> u32 {
        let requested_replicas = self.live_state.resolve_replicas(&self.spec, self.get_record());
        requested_replicas.or_else(|| self.get_deployed_replicas()).unwrap_or(1)
    }

    /// The note to show if an autoscaler overrides the manifest's `replicas`.
    pub fn describe_autoscaling(&self) -> Option<String> {
        let (initial_count, desired_count) = (self.initial_replicas?, self.get_desired_replicas());
        Some(format!(
            "an autoscaler controls the desired count, now {desired_count}, so \
             `replicas: {initial_count}` is only the initial count"
        ))
    }

    /// The manifest's fields, merged over those of the ECS service if there is one.
    pub fn get_merged_fields(&self) -> ServiceFields {
        match self.get_live_service() {
            Some(live_service) => merge_fields(&live_service.fields, &self.spec.fields),
            None => self.spec.fields.clone(),
        }
    }

    pub fn find_plaintext_log_options(&self) -> Vec<LogOptions> {
        let live_fields = self.get_live_service().map(|live_service| &live_service.fields);
        find_plaintext_log_options(
            live_fields.into_iter().chain([&self.spec.fields]),
            self.get_record(),
        )
    }

    /// The revision in use that has the requested task definition. Resolved tags are compared with
    /// its digests.
    pub fn find_deployed_revision(&self) -> Option<Revision> {
        let (record, live_service) = (filter_undeleted(self.get_record()), self.get_live_service());
        let has_same_hash = |revision: &&Revision| revision.definition_hash == self.definition_hash;
        let is_progressing =
            record.is_some_and(|record| record.current_rollout.state == RolloutState::Progressing);
        let desired_revision =
            record.and_then(ServiceRecord::get_desired_revision).filter(|revision| {
                live_service.is_none() || is_progressing && !revision.digests.is_empty()
            });
        let live_service = live_service
            .filter(|live_service| live_service.definition.hash == self.definition_hash);
        (desired_revision.filter(has_same_hash).cloned())
            .or_else(|| Some(live_service?.build_revision(self.get_record())))
            .or_else(|| record?.get_stable_revision().filter(has_same_hash).cloned())
    }

    /// The restart count of the requested revision. It changes only if `moved_tags` is set.
    pub fn compute_restart_count(&self, record: Option<&ServiceRecord>) -> u32 {
        let current_count = filter_undeleted(record)
            .and_then(ServiceRecord::get_desired_revision)
            .map_or(0, |revision| revision.restart_count);
        let Some(moved_tags) = &self.moved_tags else { return current_count };
        let revisions = record.map_or(&[][..], |record| &record.revisions);
        moved_tags.select_restart_count(revisions, current_count, |restart_count| {
            self.compute_revision_id(restart_count)
        })
    }

    pub fn compute_revision_id(&self, restart_count: u32) -> RevisionId {
        compute_revision_id(&self.definition_hash, &self.get_merged_fields(), restart_count)
    }

    /// A live or recorded task definition that has the requested `definition_hash`.
    pub fn find_reusable_definition(&self) -> Option<&DefinitionArn> {
        let live_definition = self
            .get_live_service()
            .map(|live_service| (&live_service.definition.hash, &live_service.definition.arn));
        let revisions =
            self.get_record().into_iter().flat_map(|record| record.revisions.iter().rev());
        let recorded_definitions = revisions
            .map(|revision| (&revision.definition_hash, revision.get_original_definition()));
        // An update must resolve the tags again, so it cannot use a definition pinned to digests.
        let is_usable = |arn| {
            self.action != Action::Update
                || self.get_record().is_none_or(|record| !record.is_pinned_definition(arn))
        };
        live_definition
            .into_iter()
            .chain(recorded_definitions)
            .find(|(hash, arn)| **hash == self.definition_hash && is_usable(arn))
            .map(|(_, arn)| arn)
    }

    /// The status to report until the request has been persisted.
    pub fn build_initial_status(&self) -> ServiceStatus {
        let revisions = self.get_record().into_iter().flat_map(|record| &record.revisions);
        let last_revision_number = revisions.map(|revision| revision.number).max();
        ServiceStatus {
            key: self.spec.key.clone(),
            scheduler: self.spec.scheduler,
            generation: self.get_record().map_or(0, |record| record.current_rollout.generation) + 1,
            // An adopted ECS service is imported as revision 1.
            revision: last_revision_number.unwrap_or(self.get_live_service().is_some().into()) + 1,
            phase: Phase::Rolling,
            replicas: self.get_desired_replicas(),
            tasks: TaskCounts {
                old_count: self.get_deployed_replicas().unwrap_or(0),
                ..TaskCounts::default()
            },
            wait_reason: None,
        }
    }
}
