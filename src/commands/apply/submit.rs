//! Registers each service's task definition and persists its request, dependencies before
//! dependents.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::intent::ServiceIntent;
use super::record_update::{RequestInputs, compute_requested_record};
use crate::commands::action::Action;
use crate::commands::definitions::DefinitionRegistrar;
use crate::commands::generation::build_request_metadata;
use crate::commands::log_options::LogOptionStore;
use crate::controller::Controller;
use crate::executor::Signal;
use crate::model::{Diagnostic, ServiceKey};
use crate::rate_limit::Priority;
use crate::rollout::{DependencyRef, ServiceRecord, SyncedManifest};
use crate::store::SERVICES;

pub struct Submitter {
    controller: Rc<Controller>,
    registrar: DefinitionRegistrar,
    /// Per service: its position in the queue of task definition registrations, and its state.
    progress: RefCell<BTreeMap<ServiceKey, (usize, SubmissionState)>>,
    registered_count: Cell<usize>,
    progress_changed: Signal,
}

#[derive(Clone, Copy, PartialEq)]
enum SubmissionState {
    Pending,
    /// Contains the generation that dependents must wait for, if any.
    Written(Option<u64>),
    Failed,
}

pub enum SubmissionOutcome {
    /// The persisted record, and the generation to wait for.
    Started(Box<ServiceRecord>, u64),
    /// Contains the number of the desired revision.
    Unchanged(u32),
    Blocked(ServiceKey),
}

impl Submitter {
    pub fn new(controller: &Rc<Controller>, intents: &[ServiceIntent]) -> Submitter {
        let mut registration_count = 0;
        let progress = intents.iter().map(|intent| {
            registration_count += usize::from(intent.find_reusable_definition().is_none());
            (intent.spec.key.clone(), (registration_count, SubmissionState::Pending))
        });
        Submitter {
            controller: controller.clone(),
            registrar: DefinitionRegistrar::default(),
            progress: RefCell::new(progress.collect()),
            registered_count: Default::default(),
            progress_changed: Signal::default(),
        }
    }

    /// The number of pending task definition registrations, up to and including that of `key`.
    pub fn get_queue_position(&self, key: &ServiceKey) -> u32 {
        self.progress
            .borrow()
            .get(key)
            .map_or(0, |(position, _)| position.saturating_sub(self.registered_count.get()))
            as u32
    }

    pub async fn submit_intent(
        &self,
        intent: &ServiceIntent,
        synced_manifest: Option<&SyncedManifest>,
    ) -> Result<SubmissionOutcome, Diagnostic> {
        let outcome = self.write_request(intent, synced_manifest).await;
        let new_state = match &outcome {
            Ok(SubmissionOutcome::Started(_, generation)) => {
                SubmissionState::Written(Some(*generation))
            }
            Ok(SubmissionOutcome::Unchanged(_)) => SubmissionState::Written(None),
            Ok(SubmissionOutcome::Blocked(_)) | Err(_) => SubmissionState::Failed,
        };
        if let Some((_, state)) = self.progress.borrow_mut().get_mut(&intent.spec.key) {
            *state = new_state;
        }
        self.progress_changed.notify_all();
        outcome
    }

    async fn write_request(
        &self,
        intent: &ServiceIntent,
        synced_manifest: Option<&SyncedManifest>,
    ) -> Result<SubmissionOutcome, Diagnostic> {
        let (cx, spec) = (&self.controller.cx.with_priority(Priority::Rollout), &intent.spec);
        let (mut definition, mut dependencies) = (None, Vec::new());
        if intent.action != Action::NoChange {
            let registration = self
                .registrar
                .ensure_registered(cx, &spec.task_definition, intent.find_reusable_definition())
                .await;
            self.registered_count.set(
                self.registered_count.get()
                    + usize::from(intent.find_reusable_definition().is_none()),
            );
            definition = Some(registration?);
        }
        let mut pinned_definition = None;
        if let Some(moved_tags) = &intent.moved_tags {
            let pinned_task_definition = spec
                .task_definition
                .with_images(&intent.summary.get_images(&moved_tags.requested_digests));
            pinned_definition = Some(
                self.registrar.ensure_registered(cx, &pinned_task_definition, None).await?.arn,
            );
        }
        let template_definition = definition
            .as_ref()
            .or(intent.get_live_service().map(|live_service| &live_service.definition));
        let log_options = match template_definition {
            Some(template_definition) => {
                LogOptionStore::register_definitions(
                    cx,
                    &intent.find_plaintext_log_options(),
                    intent.get_record(),
                    &template_definition.arn,
                )
                .await?
            }
            None => LogOptionStore::default(),
        };
        for dependency in spec.policy.depends_on.iter().filter(|_| intent.is_unstarted_release()) {
            match self.wait_for_dependency(dependency).await? {
                SubmissionState::Written(generation) => {
                    dependencies.extend(generation.map(|generation| DependencyRef {
                        service: dependency.clone(),
                        generation,
                    }))
                }
                SubmissionState::Pending | SubmissionState::Failed => {
                    return Ok(SubmissionOutcome::Blocked(dependency.clone()));
                }
            }
        }

        let metadata = build_request_metadata(&self.controller);
        let inputs = RequestInputs {
            metadata: &metadata,
            definition,
            pinned_definition,
            log_options,
            dependencies,
            synced_manifest,
        };
        let update_record = |record: Option<&ServiceRecord>| match record
            .filter(|record| record.scheduler != spec.scheduler && !record.is_deleted())
        {
            Some(_) => Err(Diagnostic::new(format!(
                "service {} was applied concurrently with a different `scheduler`, not `{}`",
                spec.key, spec.scheduler
            ))),
            None => Ok(compute_requested_record(intent, &inputs, record)?),
        };
        let stored_record = SERVICES
            .update_value(
                cx,
                &spec.key.cluster,
                &spec.key.name,
                intent.record.clone(),
                update_record,
            )
            .await?;
        let record = stored_record
            .ok_or_else(|| {
                Diagnostic::new(format!(
                    "the service record was deleted from the state table while applying {}",
                    spec.key
                ))
                .with_hint("run `ecs-roll apply` again")
            })?
            .value;
        let is_requested_state =
            matches!(intent.compute_action(Some(&record)), Action::NoChange | Action::Resume);
        match (record.find_generation(&metadata.token), record.current_rollout.get_outcome()) {
            (_, Some(_)) if intent.action == Action::NoChange && is_requested_state => {
                Ok(SubmissionOutcome::Unchanged(
                    record.get_desired_revision().map_or(0, |revision| revision.number),
                ))
            }
            (Some(generation), _) => {
                self.controller.notifier.enqueue_notifications(&record);
                Ok(SubmissionOutcome::Started(Box::new(record), generation))
            }
            (None, _) if is_requested_state || intent.action == Action::Resume => {
                let generation = record.current_rollout.generation;
                Ok(SubmissionOutcome::Started(Box::new(record), generation))
            }
            (None, _) => Err(Diagnostic::new(format!(
                "another process modified the service record of {} concurrently",
                spec.key
            ))
            .with_hint("run `ecs-roll apply` again")),
        }
    }

    /// Waits until dependency `key` has been submitted. If it is not part of this submission,
    /// derives its state from its record.
    async fn wait_for_dependency(&self, key: &ServiceKey) -> Result<SubmissionState, Diagnostic> {
        let get_state = || self.progress.borrow().get(key).map(|(_, state)| *state);
        self.progress_changed.wait_until(|| get_state() != Some(SubmissionState::Pending)).await;
        if let Some(state) = get_state() {
            return Ok(state);
        }
        let record = SERVICES.get_value(&self.controller.cx, &key.cluster, &key.name).await?;
        let rollout = record
            .map(|record| record.value.into_data().current_rollout)
            .filter(|rollout| rollout.get_outcome().is_none());
        Ok(SubmissionState::Written(rollout.map(|rollout| rollout.generation)))
    }
}
