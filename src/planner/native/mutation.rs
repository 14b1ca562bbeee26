//! Builds the CreateService or UpdateService call for the desired state, once quota is available.

use serde_json::{Value, json};

use super::assessment::{
    DeploymentAssessment, SERVICE_DELETED_MESSAGE, link_deployment, report_scheduler_wait,
    report_wait,
};
use super::context::NativeContext;
use crate::ecs_schema::{compute_field_drift, extract_live_fields, is_updatable};
use crate::inventory::{QuotaConsumer, QuotaKey, Usage};
use crate::model::{DeploymentState, Diagnostic, Document, EcsService, RolloutTrigger};
use crate::planner::actions::{Actions, MutationKind, ServiceMutation};
use crate::planner::input::PlanningInput;
use crate::planner::plan::Plan;
use crate::planner::quota_headroom::QuotaHeadroom;
use crate::rollout::DeploymentRef;

/// The reported number of tasks of one service that ECS launches in one batch.
pub const LAUNCH_BATCH_SIZE: u32 = 80;

/// Derives the call from the live service, so that a lost response does not cause a second deployment.
pub fn plan_mutation(context: &NativeContext, plan: &mut Plan) -> DeploymentAssessment {
    let input = context.input;
    let rollout = &input.record.current_rollout;
    let primary_deployment = context.get_primary_deployment();
    let Some(DeploymentRef::Replacing(replaced_id)) = &rollout.deployment else {
        return link_deployment(
            plan,
            DeploymentRef::Replacing(
                primary_deployment.map(|primary_deployment| primary_deployment.id.clone()),
            ),
        );
    };
    let (mutation_kind, task_count) = match (context.active_service, primary_deployment) {
        (Some(service), Some(primary_deployment)) => {
            let is_restart = rollout.trigger == RolloutTrigger::Restart;
            let is_forced = ((is_restart && input.is_progressing())
                || primary_deployment.state == Some(DeploymentState::Failed))
                && replaced_id.as_ref() == Some(&primary_deployment.id);
            let update_fields = build_update_fields(context, service, is_forced);
            let is_scale_only = update_fields
                .keys()
                .all(|name| name == "desiredCount" || name == "deploymentConfiguration");
            // A failed restart differs from the stable revision only in its digests.
            if (!is_scale_only || is_restart) && is_pinned_definition_required(context) {
                plan.revision_to_pin = Some(context.revision.id.clone());
                let event = "registering a task definition with the recorded image digests";
                return report_scheduler_wait(plan, Some(event));
            }
            if update_fields.is_empty() {
                return link_deployment(plan, DeploymentRef::Linked(primary_deployment.id.clone()));
            }
            let task_count = if is_scale_only {
                plan.replicas.saturating_sub(service.desired_count)
            } else {
                context.compute_surge(plan.replicas)
            };
            (MutationKind::Update(update_fields), task_count)
        }
        _ if !input.is_progressing() => {
            return DeploymentAssessment::from_failure(Diagnostic::new(SERVICE_DELETED_MESSAGE));
        }
        _ => (MutationKind::Create(build_create_fields(context, plan.replicas)), plan.replicas),
    };
    let first_batch_size = task_count.min(LAUNCH_BATCH_SIZE);
    let headroom =
        QuotaHeadroom::new(input, QuotaConsumer::Surge(input.record.key.clone()), Usage::new());
    let mut first_batch_usage = context.compute_usage(first_batch_size).into_iter();
    // A rollback does not wait for quota, because ECS stops the failed tasks only after UpdateService.
    if let Some((quota, _)) =
        first_batch_usage.find(|(quota, units)| headroom.get_available_units(quota) < *units)
        && input.is_progressing()
        && is_quota_used_by_other_surge(input, &quota)
    {
        let wait_reason = headroom.to_wait_reason(&quota);
        plan.exhausted_quota = Some(quota);
        return report_wait(plan, wait_reason);
    }
    plan.usage = context.compute_usage(task_count);
    let launches = context.split_by_pool(first_batch_size).collect();
    plan.actions = Actions::Native(Some(ServiceMutation { kind: mutation_kind, launches }));
    report_scheduler_wait(plan, None)
}

/// Whether a rollback by tag could pull other images than the stable revision ran.
fn is_pinned_definition_required(context: &NativeContext) -> bool {
    let NativeContext { input, revision, .. } = context;
    !input.is_progressing()
        && revision.pinned_definition.is_none()
        && !revision.digests.is_empty()
        && !input.observations.unpinned_revisions.contains(&revision.id)
}

/// Whether another `native` rollout of this process will release part of `quota`. If none will, waiting
/// has no benefit, and ECS deploys within the remaining quota.
fn is_quota_used_by_other_surge(input: &PlanningInput, quota: &QuotaKey) -> bool {
    let PlanningInput { quota_usage, record, .. } = input;
    quota_usage
        .iter_consumers()
        .filter(
            |consumer| matches!(consumer, QuotaConsumer::Surge(service) if *service != record.key),
        )
        .any(|consumer| quota_usage.get_units_used_by(consumer, quota) > 0)
}

fn build_create_fields(context: &NativeContext, replicas: u32) -> Document {
    let mut fields = context.revision.fields.to_document();
    fields.insert("taskDefinition".into(), context.revision.definition.as_str().into());
    if fields.get_string("schedulingStrategy") != Some("DAEMON") {
        fields.insert("desiredCount".into(), replicas.into());
    }
    fields
}

/// Returns only the fields that differ from `service`, so that fields the revision omits are unchanged.
fn build_update_fields(context: &NativeContext, service: &EcsService, is_forced: bool) -> Document {
    let NativeContext { revision, desired_state, .. } = context;
    let (live_fields, mut desired_fields) =
        (extract_live_fields(service), revision.fields.to_document());
    // A revision stores the full set of fields, so a live field that it lacks was added later and is cleared.
    for (name, live_value) in live_fields.to_document().0 {
        let empty_value = match live_value {
            Value::Array(_) if name != "capacityProviderStrategy" => json!([]),
            _ if name == "serviceConnectConfiguration" => json!({"enabled": false}),
            _ => continue,
        };
        desired_fields.entry(name).or_insert(empty_value);
    }
    let has_drifted = |(name, desired_value): &(String, Value)| {
        let single_field =
            serde_json::from_value(json!({ name: desired_value })).unwrap_or_default();
        is_updatable(name) && !compute_field_drift(&live_fields, &single_field).is_empty()
    };
    let mut update_fields = Document(desired_fields.0.into_iter().filter(has_drifted).collect());
    if service.definition != revision.definition {
        update_fields.insert("taskDefinition".into(), revision.definition.as_str().into());
    }
    // `service` may be a stale read from before a recent scale, so an update always states the count.
    let is_update = context.input.is_progressing() && (is_forced || !update_fields.is_empty());
    if let Some(replicas) =
        desired_state.replicas.filter(|&replicas| is_update || replicas != service.desired_count)
    {
        update_fields.insert("desiredCount".into(), replicas.into());
    }
    // ECS rejects a change of `capacityProviderStrategy` without `forceNewDeployment`.
    if is_forced || update_fields.contains_key("capacityProviderStrategy") {
        update_fields.insert("forceNewDeployment".into(), true.into());
    }
    update_fields
}
