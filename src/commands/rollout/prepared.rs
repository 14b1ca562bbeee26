//! Reads what a command needs for one service, and applies the command to its record.

use super::command::RolloutCommand;
use super::definitions::{register_unpinned_definition, restore_definitions};
use super::undo::{select_replicas, select_revision};
use crate::commands::autoscaling::read_scalable_targets;
use crate::commands::generation::{build_request_metadata, create_revision};
use crate::commands::live_service::describe_active_service;
use crate::commands::live_state::LiveState;
use crate::commands::log_options::{
    LogOptionStore, check_controller_format, find_plaintext_log_options,
};
use crate::commands::running_digests::{DigestQuery, read_running_digests};
use crate::controller::Controller;
use crate::executor::Context;
use crate::model::{DefinitionArn, Diagnostic, LogOptions, RolloutTrigger};
use crate::rollout::{
    RequestMetadata, Revision, RolloutEvent, RolloutRequest, ServiceRecord, apply_event,
    check_not_deleted,
};
use crate::store::{SERVICES, Versioned};

/// One command for one service, with the state that was read to validate it.
pub struct PreparedCommand {
    pub command: RolloutCommand,
    /// The record as of `prepare_command`.
    pub record: Versioned<ServiceRecord>,
    pub metadata: RequestMetadata,
    live_state: LiveState,
    /// For `undo`: the revision to roll back to.
    undo_revision: Option<Revision>,
    /// For `undo`: the replica count to restore, if the reverted release changed it.
    restored_replicas: Option<u32>,
    /// For `restart`: a task definition pinned to digests, and its equivalent with tags.
    unpinned_definition: Option<(DefinitionArn, DefinitionArn)>,
}

/// The result of `PreparedCommand::write_record`.
pub struct WrittenRecord {
    pub record: ServiceRecord,
    /// Whether any attempt modified the record. A retry after a lost response finds it already
    /// modified.
    pub has_attempted_write: bool,
}

impl PreparedCommand {
    /// Validates `command` against `record` and the live state, using read calls only.
    pub async fn prepare_command(
        controller: &Controller,
        command: RolloutCommand,
        record: Versioned<ServiceRecord>,
    ) -> Result<PreparedCommand, Diagnostic> {
        let is_deletion = record.value.current_rollout.trigger == RolloutTrigger::Delete;
        let live_state =
            if is_deletion || command == RolloutCommand::Delete || command.is_rollout_control() {
                LiveState::new(record.value.scheduler)
            } else {
                read_live_state_with_digests(controller, &record.value).await?
            };
        controller.refresh_peers(&record.value.key.cluster).await?;
        let mut prepared_command = PreparedCommand {
            command,
            record,
            metadata: build_request_metadata(controller),
            live_state,
            undo_revision: None,
            restored_replicas: None,
            unpinned_definition: None,
        };
        let record = &prepared_command.record.value;
        if let RolloutCommand::Undo { to } = command
            && !is_deletion
        {
            let current_revision = prepared_command.get_current_revision(record);
            let undo_revision = select_revision(record, current_revision.as_ref(), to)?.clone();
            prepared_command.restored_replicas =
                prepared_command.find_restored_replicas(&controller.cx, &undo_revision).await;
            prepared_command.undo_revision = Some(undo_revision);
        }
        check_controller_format(
            controller,
            &record.key,
            &prepared_command.find_plaintext_log_options(),
        )?;
        prepared_command.compute_updated_record(record)?;
        Ok(prepared_command)
    }

    /// Registers the required task definitions, then applies the command to the stored record with
    /// a conditional write. Returns `None` if there is no record.
    pub async fn write_record(
        &mut self,
        cx: &Context,
    ) -> Result<Option<WrittenRecord>, Diagnostic> {
        let log_options = self.register_definitions(cx).await?;
        let key = &self.record.value.key;
        let mut has_attempted_write = false;
        let update_record = |record: Option<&ServiceRecord>| match record {
            None => Err(Diagnostic::new(format!(
                "the service record was deleted from the state table while updating {key}"
            ))),
            Some(record) if record.find_generation(&self.metadata.token).is_some() => Ok(None),
            // An earlier attempt, whose response was lost, may have advanced the canary step.
            Some(record)
                if self.command == RolloutCommand::Promote
                    && has_attempted_write
                    && record.current_rollout.canary_step_index
                        > self.record.value.find_next_pause_index().unwrap_or(0) =>
            {
                Ok(None)
            }
            Some(record) => {
                let Some(updated_record) = self.compute_updated_record(record)? else {
                    return Ok(None);
                };
                has_attempted_write = true;
                let hashed_record = apply_event(
                    &updated_record,
                    log_options.to_event(),
                    self.metadata.requested_at,
                )?;
                Ok(hashed_record.or(Some(updated_record)))
            }
        };
        let stored_record = SERVICES
            .update_value(cx, &key.cluster, &key.name, Some(self.record.clone()), update_record)
            .await?;
        Ok(stored_record.map(|stored_record| WrittenRecord {
            record: stored_record.value,
            has_attempted_write,
        }))
    }

    /// The revision that the service is configured to run.
    fn get_current_revision(&self, record: &ServiceRecord) -> Option<Revision> {
        match self.live_state.get_live_service() {
            Some(live_service) => Some(live_service.build_revision(Some(record))),
            None => record.get_desired_state().and(record.get_desired_revision()).cloned(),
        }
    }

    async fn find_restored_replicas(&self, cx: &Context, undo_revision: &Revision) -> Option<u32> {
        let (record, live_service) = (&self.record.value, self.live_state.get_live_service());
        let live_count = live_service
            .map(|live_service| live_service.service.desired_count)
            .or(record.get_latest_desired_state().replicas)?;
        let restored_count = Some(select_replicas(record, undo_revision, live_count))
            // Restoring 0 would drop all traffic.
            .filter(|replica_count| ![live_count, 0].contains(replica_count))?;
        // A read error counts as no autoscaler, because `live_count` is the last applied count.
        let is_autoscaled = live_service.is_some()
            && read_scalable_targets(cx, std::slice::from_ref(&record.key))
                .await
                .is_ok_and(|targets| !targets.is_empty());
        (!is_autoscaled).then_some(restored_count)
    }

    /// The log options that this command replaces with their hashes.
    fn find_plaintext_log_options(&self) -> Vec<LogOptions> {
        let live_fields =
            self.live_state.get_live_service().map(|live_service| &live_service.fields);
        if live_fields.is_none() && self.command != RolloutCommand::Delete {
            return Vec::new();
        }
        find_plaintext_log_options(live_fields, Some(&self.record.value))
    }

    /// Registers the task definitions that the next generation needs.
    async fn register_definitions(&mut self, cx: &Context) -> Result<LogOptionStore, Diagnostic> {
        let record = &self.record.value;
        let log_options = match self.live_state.get_live_service() {
            Some(live_service) => {
                let (options, template) =
                    (self.find_plaintext_log_options(), &live_service.definition.arn);
                LogOptionStore::register_definitions(cx, &options, Some(record), template).await?
            }
            None => LogOptionStore::default(),
        };
        if let Some(undo_revision) = &mut self.undo_revision {
            restore_definitions(cx, record, undo_revision).await?;
        }
        if self.command == RolloutCommand::Restart
            && let Some(revision) = self.get_current_revision(record)
            && record.is_pinned_definition(&revision.definition)
        {
            let unpinned_arn = register_unpinned_definition(cx, &revision).await?;
            self.unpinned_definition = Some((revision.definition, unpinned_arn));
        }
        Ok(log_options)
    }

    /// `record` with the command applied, or `None` if the command changes nothing.
    fn compute_updated_record(
        &self,
        record: &ServiceRecord,
    ) -> Result<Option<ServiceRecord>, Diagnostic> {
        let event = match self.command {
            RolloutCommand::Pause => RolloutEvent::Paused,
            RolloutCommand::Resume => RolloutEvent::Resumed,
            RolloutCommand::Promote => {
                RolloutEvent::Promoted { step_index: record.find_next_pause_index() }
            }
            RolloutCommand::Abort => {
                RolloutEvent::Aborted { requested_by: self.metadata.requested_by.clone() }
            }
            RolloutCommand::Delete => RolloutEvent::DeleteRequested(self.metadata.clone()),
            RolloutCommand::Scale(replicas) if record.can_scale_in_place() => {
                RolloutEvent::Scaled { replicas }
            }
            RolloutCommand::Scale(_) => self.build_request_event(record, RolloutTrigger::Scale)?,
            RolloutCommand::Restart => self.build_request_event(record, RolloutTrigger::Restart)?,
            RolloutCommand::Undo { .. } => {
                self.build_request_event(record, RolloutTrigger::Undo)?
            }
        };
        Ok(apply_event(record, event, self.metadata.requested_at)?)
    }

    fn build_request_event(
        &self,
        record: &ServiceRecord,
        trigger: RolloutTrigger,
    ) -> Result<RolloutEvent, Diagnostic> {
        check_not_deleted(record)?;
        let revision = match (self.undo_revision.clone(), self.get_current_revision(record)) {
            (Some(undo_revision), _) => undo_revision,
            (None, Some(current_revision)) if trigger == RolloutTrigger::Restart => {
                self.build_restarted_revision(record, current_revision)
            }
            (None, Some(current_revision)) => current_revision,
            (None, None) => {
                let message = format!("service {} has no stable revision", record.key);
                return Err(Diagnostic::from_invalid_input(message)
                    .with_hint("fix the manifest and run `ecs-roll apply`"));
            }
        };
        let desired_state = record.get_latest_desired_state();
        let owns_replica_count = record.scheduler.get_capabilities().owns_replica_count;
        let replicas = match self.command {
            RolloutCommand::Scale(replicas) => Some(replicas),
            _ => self.restored_replicas.or(desired_state.replicas.filter(|_| owns_replica_count)),
        };

        Ok(RolloutEvent::Requested(Box::new(RolloutRequest {
            metadata: self.metadata.clone(),
            trigger,
            scheduler: record.scheduler,
            revision,
            replicas,
            policy: desired_state.policy.clone(),
            dependencies: Vec::new(),
            // These commands often respond to a firing alarm, so each alarm is ignored until it has
            // been observed not firing.
            ignored_alarms: desired_state.policy.rollback_on_alarms.clone(),
            baseline: self.live_state.build_baseline(Some(record), self.restored_replicas),
            deployed_digests: None,
        })))
    }

    /// A copy of the current revision with the next restart count, which resolves its image tags again.
    fn build_restarted_revision(
        &self,
        record: &ServiceRecord,
        current_revision: Revision,
    ) -> Revision {
        let restart_counts = record.revisions.iter().map(|revision| revision.restart_count);
        let restart_count = restart_counts.max().unwrap_or(0).saturating_add(1);
        let mut definition = current_revision.to_definition_ref();
        if let Some((pinned_arn, unpinned_arn)) = &self.unpinned_definition
            && *pinned_arn == definition.arn
        {
            definition.arn = unpinned_arn.clone();
        }
        Revision {
            completed_pre_deploy_names: current_revision.completed_pre_deploy_names,
            ..create_revision(definition, current_revision.fields, restart_count)
        }
    }
}

/// Reads the ECS service of `record`, if its scheduler has one, and the digests that `record`
/// lacks.
async fn read_live_state_with_digests(
    controller: &Controller,
    record: &ServiceRecord,
) -> Result<LiveState, Diagnostic> {
    let (cx, key) = (&controller.cx, &record.key);
    if !record.scheduler.get_capabilities().has_ecs_service {
        return Ok(LiveState::new(record.scheduler));
    }
    let Some(ecs_service) = describe_active_service(cx, key).await? else {
        return Err(Diagnostic::from_invalid_input(format!(
            "the ECS service {key} does not exist"
        ))
        .with_hint("run `ecs-roll apply` to create the service again"));
    };
    let mut live_state =
        LiveState::read_live_state(cx, record.scheduler, Some(ecs_service), Some(record)).await?;
    let query = live_state
        .get_live_service()
        .filter(|live_service| !live_service.has_recorded_digests(Some(record)))
        .and_then(DigestQuery::from_live_service);
    let digests = read_running_digests(controller, &key.cluster, query.as_slice()).await?;
    live_state.set_running_digests(digests.into_iter().next().unwrap_or_default());
    Ok(live_state)
}
