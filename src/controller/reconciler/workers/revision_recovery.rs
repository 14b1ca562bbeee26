//! Rebuilds the revisions of tasks that the record lacks.
//!
//! A task's `group` contains its revision ID, which hashes the task definition, the service fields
//! and a restart count. The definition can be read from ECS. Recorded fields that reproduce the ID
//! are therefore the task's own, and identify its target groups and Cloud Map services.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::{Itertools, iproduct};

use crate::controller::cache::{ReconcileUrgency, ResourceCache, ServiceInventory};
use crate::controller::reconciler::record_writer::RecordWriter;
use crate::ecs_schema::{compute_revision_id, hash_definition};
use crate::executor::Context;
use crate::model::api::DescribeTaskDefinition;
use crate::model::{Diagnostic, RevisionId, Task, TaskDefinition, TaskDefinitionSummary, timing};
use crate::planner::{can_recover_revisions, describe_unrecorded_tasks};
use crate::rollout::{Revision, RolloutEvent, ServiceRecord};

/// The highest restart count that is tried.
const MAX_RESTART_COUNT: u32 = 1000;

pub fn is_revision_recovery_required(inventory: &ServiceInventory) -> bool {
    let (record, tasks) = (inventory.get_record(), inventory.get_tasks());
    tasks.unrecorded_count > 0
        && inventory.get_observations().fatal_error.is_none()
        && can_recover_revisions(&record, tasks.find_unrecorded_tasks(&record))
}

/// Makes one attempt, and then sleeps for `MAX_POLL_INTERVAL`.
pub async fn recover_revisions(
    cx: &Context,
    resources: &ResourceCache,
    inventory: &ServiceInventory,
    record_writer: &RecordWriter,
) {
    let record = inventory.get_record();
    let is_same_request = |latest_record: &ServiceRecord| {
        latest_record.current_rollout.request_token == record.current_rollout.request_token
    };
    let recovery_future = async {
        let event = build_recovery_event(cx, resources, inventory, &record).await?;
        record_writer
            .commit_event(|latest_record| is_same_request(latest_record).then(|| event.clone()))
            .await
    };
    if let Err(error) = recovery_future.await
        && !error.is_transient()
        && is_same_request(&inventory.get_record())
    {
        inventory.report_permanent_error(error);
    }
    cx.sleep(timing::MAX_POLL_INTERVAL).await;
    inventory.request_reconcile(ReconcileUrgency::Debounced);
}

async fn build_recovery_event(
    cx: &Context,
    resources: &ResourceCache,
    inventory: &ServiceInventory,
    record: &ServiceRecord,
) -> Result<RolloutEvent, Diagnostic> {
    let mut tasks_by_revision: BTreeMap<RevisionId, Vec<Arc<Task>>> = BTreeMap::new();
    for tracked_task in inventory.get_tasks().find_unrecorded_tasks(record) {
        if tracked_task.observed_at.is_some() {
            let task = tracked_task.task.get_description().clone();
            tasks_by_revision.entry(tracked_task.revision.clone()).or_default().push(task);
        }
    }
    let revisions = try_join_all(tasks_by_revision.iter().map(async |(id, tasks)| {
        let revision = rebuild_revision(cx, record, id, tasks).await?;
        let running_count = tasks.iter().filter(|task| task.is_running()).count() as u32;
        Ok::<_, Diagnostic>((revision, running_count))
    }))
    .await?;
    let fields = revisions.iter().map(|(revision, _)| &revision.fields).collect_vec();
    resources.load_missing_resources(&record.key.cluster, &fields).await?;
    let stable_id = record.stable_state.as_ref().map(|stable_state| &stable_state.revision);
    let stable_running_count = (inventory.get_tasks().tasks.values())
        .filter(|tracked_task| {
            tracked_task.task.is_running() && Some(&tracked_task.revision) == stable_id
        })
        .count() as u32;
    Ok(RolloutEvent::RevisionsRecovered { revisions, stable_running_count })
}

/// Searches for the definition, recorded fields and restart count that hash to `id`.
async fn rebuild_revision(
    cx: &Context,
    record: &ServiceRecord,
    id: &RevisionId,
    tasks: &[Arc<Task>],
) -> Result<Revision, Diagnostic> {
    for arn in tasks.iter().map(|task| &task.definition).unique() {
        let request = DescribeTaskDefinition { name: arn.to_string() };
        let launched_definition = cx.send_with_retry(request).await?.definition;
        let candidate_definitions =
            [remove_digests(&launched_definition, record), launched_definition.clone()];
        for definition in candidate_definitions.iter().dedup() {
            let definition_hash = hash_definition(definition);
            let fields = record.revisions.iter().rev().map(|revision| &revision.fields).dedup();
            let hash_inputs =
                iproduct!(0..=MAX_RESTART_COUNT, fields).find(|(restart_count, fields)| {
                    compute_revision_id(&definition_hash, fields, *restart_count) == *id
                });
            let Some((restart_count, fields)) = hash_inputs else { continue };
            let definition_summary = definition.to_summary();
            let definition_tasks = tasks.iter().filter(|task| task.definition == *arn);
            return Ok(Revision {
                id: id.clone(),
                number: 0,
                restart_count,
                definition: arn.clone(),
                definition_hash,
                fields: fields.clone(),
                digests: definition_summary.get_pulled_digests(definition_tasks.map(Arc::as_ref)),
                definition_summary,
                pinned_definition: (*definition != launched_definition).then(|| arn.clone()),
                replaced_definition: None,
                completed_pre_deploy_names: Vec::new(),
                unknown_fields: Default::default(),
            });
        }
    }
    Err(describe_unrecorded_tasks(tasks.len() as u32).with_hint(
        "the unrecorded tasks were launched with service fields that differ from this manifest's, \
         such as `loadBalancers` or subnets: \
         first apply the manifest that those tasks were deployed from, \
         or deregister and stop those tasks manually",
    ))
}

/// Reverses pinning, for the containers that the desired revision of `record` refers to by tag.
fn remove_digests(definition: &TaskDefinition, record: &ServiceRecord) -> TaskDefinition {
    let TaskDefinitionSummary { containers, .. } = definition.to_summary();
    let images = containers.into_iter().filter_map(|container| {
        let recorded_container =
            record.get_desired_revision()?.definition_summary.find_container(&container.name);
        let (image, _) = container.image.split_once('@')?;
        recorded_container
            .is_none_or(|recorded_container| recorded_container.is_digest_pinning_enabled)
            .then(|| (container.name, image.to_owned()))
    });
    definition.with_images(&images.collect())
}
