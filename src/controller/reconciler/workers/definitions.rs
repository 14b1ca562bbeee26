//! Registers task definitions: a copy with pinned digests, because RunTask cannot override an
//! image, and a replacement for a definition that has been deregistered.

use std::rc::Rc;

use futures::future::join_all;

use crate::controller::cache::{ReconcileUrgency, ServiceInventory};
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::controller::reconciler::record_writer::RecordWriter;
use crate::controller::reconciler::worker_pool::{WorkerKey, WorkerPool};
use crate::executor::Context;
use crate::model::api::{DescribeImages, DescribeTaskDefinition, RegisterTaskDefinition};
use crate::model::{
    ApiError, ApiErrorKind, DefinitionArn, Diagnostic, EcrImage, TaskDefinition, timing,
};
use crate::rate_limit::Priority;
use crate::rollout::{Revision, RolloutEvent, ServiceRecord};

pub struct DefinitionWorker {
    cx: Context,
    inventory: Rc<ServiceInventory>,
    plan_cache: Rc<PlanCache>,
    pool: Rc<WorkerPool>,
    record_writer: Rc<RecordWriter>,
}

impl DefinitionWorker {
    pub fn new(
        cx: &Context,
        inventory: &Rc<ServiceInventory>,
        plan_cache: &Rc<PlanCache>,
        pool: &Rc<WorkerPool>,
        record_writer: &Rc<RecordWriter>,
    ) -> DefinitionWorker {
        DefinitionWorker {
            cx: cx.clone(),
            inventory: inventory.clone(),
            plan_cache: plan_cache.clone(),
            pool: pool.clone(),
            record_writer: record_writer.clone(),
        }
    }

    /// Makes one attempt to pin the plan's `revision_to_pin`. After an error, sleeps before it
    /// returns.
    pub async fn pin_revision(&self) {
        let (record, now) = (self.inventory.get_record(), self.cx.now());
        let revision_id = self.plan_cache.get_actions().get_revision_to_pin().cloned();
        let Some(revision) = revision_id.and_then(|id| record.find_revision(&id)) else { return };
        self.inventory.update_observations(|observations| {
            observations.pin_requested_at.entry(revision.id.clone()).or_insert(now);
        });
        // Unless launches are blocked on it, pinning yields to the definitions of other rollouts.
        let is_blocking =
            self.inventory.get_priority() == Priority::Critical || record.has_moved_tag(revision);
        let priority = if is_blocking { Priority::Critical } else { Priority::Background };
        if let Err(error) = self.register_pinned_copy(&record, revision, priority).await {
            self.handle_pin_error(revision, error).await;
            self.inventory.request_reconcile(ReconcileUrgency::Debounced);
        }
    }

    async fn register_pinned_copy(
        &self,
        record: &ServiceRecord,
        revision: &Revision,
        priority: Priority,
    ) -> Result<(), Diagnostic> {
        let cx = self.cx.with_priority(priority);
        // If no tag has moved, replacements need not wait for the RegisterTaskDefinition rate
        // limit.
        let unblock_healing = async {
            let is_healing =
                priority == Priority::Critical && self.inventory.has_standalone_tasks();
            if is_healing && has_current_tags(&cx, revision).await {
                self.allow_launch_by_tag(revision);
            }
        };
        let (registration_result, ()) =
            futures::join!(register_pinned_definition(&cx, record, revision), unblock_healing);
        let Some(definition) = registration_result? else {
            self.allow_launch_by_tag(revision);
            return Ok(());
        };
        let (revision, digests) = (revision.id.clone(), revision.digests.clone());
        let event = RolloutEvent::DefinitionPinned { revision, digests, definition };
        self.record_writer.commit_event(|_| Some(event.clone())).await
    }

    async fn handle_pin_error(&self, revision: &Revision, error: Diagnostic) {
        let has_moved_tag = self.inventory.get_record().has_moved_tag(revision);
        let describe_error = |message_suffix: &str| Diagnostic {
            message: format!("new tasks of revision {} {message_suffix}: {error}", revision.number),
            ..error.clone()
        };
        if error.is_transient() && (has_moved_tag || !self.inventory.has_standalone_tasks()) {
            self.cx.sleep(timing::MAX_POLL_INTERVAL).await;
        } else if has_moved_tag {
            let error = describe_error(
                "cannot be launched by digest, and the image tag resolves to a different digest",
            );
            self.inventory.report_permanent_error(error);
            self.cx.sleep(timing::MANIFEST_RETRY_INTERVAL).await;
        } else {
            let warning = describe_error("pull their images by tag");
            self.cx.emit_warning(Some(self.inventory.get_key()), warning);
            self.allow_launch_by_tag(revision);
            self.cx.sleep(timing::RESYNC_INTERVAL).await;
        }
    }

    fn allow_launch_by_tag(&self, revision: &Revision) {
        self.inventory.update_observations(|observations| {
            observations.unpinned_revisions.insert(revision.id.clone())
        });
        self.inventory.request_reconcile(ReconcileUrgency::Immediate);
    }

    /// Handles ECS's rejection of a launch from the task definition `arn`, sent by the worker
    /// `key`. The `error` is permanent, unless the definition is INACTIVE and can be replaced.
    pub fn handle_launch_rejection(
        self: &Rc<Self>,
        key: WorkerKey,
        arn: DefinitionArn,
        error: ApiError,
    ) {
        if error.kind != ApiErrorKind::Invalid {
            return self.pool.handle_rejection(key, error);
        }
        self.pool.delay_writes(key);
        let worker = self.clone();
        self.pool.spawn_worker(WorkerKey::DefinitionReplacement, || async move {
            if worker.replace_inactive_definition(&arn).await != Ok(true) {
                worker.inventory.report_permanent_error(error);
            }
        });
    }

    /// Returns whether `arn` was INACTIVE, in which case the record now refers to a copy.
    async fn replace_inactive_definition(&self, arn: &DefinitionArn) -> Result<bool, Diagnostic> {
        let cx = self.cx.with_priority(Priority::Critical);
        let original_definition =
            cx.send_with_retry(DescribeTaskDefinition { name: arn.to_string() }).await?;
        if original_definition.is_active {
            return Ok(false);
        }
        // A rejection can arrive after the definition has been replaced.
        let is_referenced = self.inventory.get_record().revisions.iter().any(|revision| {
            revision.definition == *arn || revision.pinned_definition.as_ref() == Some(arn)
        });
        if is_referenced {
            let replacement = register_definition(&cx, original_definition.definition).await?;
            let event = RolloutEvent::DefinitionReplaced { inactive_arn: arn.clone(), replacement };
            self.record_writer.commit_event(|_| Some(event.clone())).await?;
        }
        Ok(true)
    }
}

/// Registers a copy of the task definition of `revision` that refers to images by recorded digest.
///
/// Returns `None` for a native service if ECR confirms that no tag has moved. ECS then resolves the
/// same digests for the whole deployment, and the service keeps its original definition.
pub async fn register_pinned_definition(
    cx: &Context,
    record: &ServiceRecord,
    revision: &Revision,
) -> Result<Option<DefinitionArn>, ApiError> {
    let can_use_tags =
        !record.scheduler.get_capabilities().launches_tasks && !record.has_moved_tag(revision);
    if can_use_tags && has_current_tags(cx, revision).await {
        return Ok(None);
    }
    let request = DescribeTaskDefinition { name: revision.definition.to_string() };
    let original_definition = cx.send_with_retry(request).await?;
    let images = revision.definition_summary.get_images(&revision.digests);
    register_definition(cx, original_definition.definition.with_images(&images)).await.map(Some)
}

/// Whether each tag of `revision` is in ECR and still resolves to its recorded digest.
async fn has_current_tags(cx: &Context, revision: &Revision) -> bool {
    let cx = &cx.with_retry_timeout(timing::OPTIONAL_READ_TIMEOUT);
    let check_futures = revision.digests.iter().map(async |(name, digest)| {
        let container = revision.definition_summary.find_container(name);
        match container.and_then(|container| EcrImage::parse(&container.image)) {
            Some(image) => {
                cx.send_with_retry(DescribeImages { image }).await.as_ref() == Ok(digest)
            }
            None => false,
        }
    });
    join_all(check_futures).await.into_iter().all(|is_current| is_current)
}

/// Retries the `Conflict` that a concurrent registration in the same family causes.
async fn register_definition(
    cx: &Context,
    definition: TaskDefinition,
) -> Result<DefinitionArn, ApiError> {
    loop {
        match cx.send_with_retry(RegisterTaskDefinition { definition: definition.clone() }).await {
            Err(error) if error.kind == ApiErrorKind::Conflict => {
                cx.sleep(timing::MAX_POLL_INTERVAL).await
            }
            response => return Ok(response?.arn),
        }
    }
}
