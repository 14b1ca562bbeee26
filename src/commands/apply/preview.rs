//! `plan`: computes the changes that `apply` would make.

use futures::future::try_join_all;

use super::canary_preview::{CanaryStepPreview, preview_canary_steps};
use super::intent::ServiceIntent;
use super::moved_tags::MovedTags;
use super::preflight::run_preflight;
use super::request::ApplyRequest;
use super::snapshot::{AccountSnapshot, take_snapshot};
use crate::commands::action::Action;
use crate::commands::definitions::describe_definition;
use crate::commands::identity::verify_identity;
use crate::controller::{Controller, Role};
use crate::ecs_schema::{diff_definitions, diff_fields};
use crate::executor::Context;
use crate::model::api::RegisteredTaskDefinition;
use crate::model::{
    ApiError, CallerIdentity, ChangeKind, Diagnostic, Document, FieldChange, RolloutPolicy,
    Scheduler, ServiceKey, TaskCounts,
};
use crate::planner::native::has_finished;
use crate::rollout::ServiceRecord;

#[derive(Clone, Debug)]
pub struct Preview {
    pub identity: CallerIdentity,
    pub region: String,
    /// Sorted by cluster and name.
    pub services: Vec<ServicePreview>,
    /// The input of the forecast. `None` if every action is `NoChange`.
    pub snapshot: Option<AccountSnapshot>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServicePreview {
    pub key: ServiceKey,
    pub scheduler: Scheduler,
    pub action: Action,
    /// `None` for a service that does not exist yet.
    pub previous_replicas: Option<u32>,
    pub replicas: u32,
    /// The differences from the deployed revision, not from the last attempted revision.
    pub changes: Vec<FieldChange>,
    /// The current task counts. Set only if `action` is `Repair`.
    pub tasks: Option<TaskCounts>,
    pub depends_on: Vec<ServiceKey>,
    /// The names of the `preDeploy` tasks that have yet to run.
    pub pre_deploy: Vec<String>,
    pub canary: Vec<CanaryStepPreview>,
    pub alarms: Vec<String>,
    pub notes: Vec<String>,
}

impl ServicePreview {
    /// Whether `apply` would modify an AWS resource. ECS completes a `native` repair by itself.
    pub fn has_changes(&self) -> bool {
        self.action != Action::NoChange
            && (self.action != Action::Repair
                || self.scheduler.get_capabilities().requires_controller)
    }
}

pub async fn preview_apply(cx: Context, request: ApplyRequest) -> Result<Preview, Vec<Diagnostic>> {
    let identity = verify_identity(&cx).await.map_err(|diagnostic| vec![diagnostic])?;
    let controller = Controller::new(&cx, identity.clone(), Role::Command);
    let started_at = cx.now();
    let preflight = run_preflight(&controller, request.clone()).await?;
    if !preflight.unreadable_records.is_empty() {
        return Err(preflight
            .unreadable_records
            .into_iter()
            .map(|(_, diagnostic)| diagnostic)
            .collect());
    }
    let previews =
        try_join_all(preflight.intents.iter().map(|intent| preview_intent(&cx, intent))).await;
    let (mut services, replaced_definitions): (Vec<_>, Vec<_>) =
        previews.map_err(|diagnostic| vec![diagnostic])?.into_iter().unzip();
    services
        .extend(preflight.prunable_records.iter().map(|record| preview_deletion(&record.value)));
    services.sort_by(|left, right| left.key.cmp(&right.key));
    let snapshot = match services.iter().any(|service| service.action != Action::NoChange) {
        true => {
            let replaced_definitions = replaced_definitions.into_iter().flatten().collect();
            let snapshot_result =
                take_snapshot(&controller, request, preflight, replaced_definitions, started_at)
                    .await;
            Some(snapshot_result.map_err(|diagnostic| vec![diagnostic])?)
        }
        false => None,
    };
    Ok(Preview { identity, region: cx.get_region().to_owned(), services, snapshot })
}

/// Returns the preview of `intent`, and the task definition that it replaces, if any.
async fn preview_intent(
    cx: &Context,
    intent: &ServiceIntent,
) -> Result<(ServicePreview, Option<RegisteredTaskDefinition>), Diagnostic> {
    let spec = &intent.spec;
    let (previous_replicas, replicas) =
        (intent.get_deployed_replicas(), intent.get_desired_replicas());
    let (changes, replaced_definition) = compute_diff(cx, intent).await?;
    let is_deployment_finished = (intent.get_record().zip(intent.get_live_service()))
        .is_some_and(|(record, live_service)| has_finished(record, &live_service.service));
    let action = if is_deployment_finished && intent.action == Action::Resume {
        Action::NoChange
    } else {
        intent.action
    };
    let is_release = matches!(action, Action::Create | Action::Update | Action::Resume);
    let policy = if is_release { &spec.policy } else { &RolloutPolicy::default() };
    let recorded_revision =
        intent.get_record().into_iter().flat_map(|record| &record.revisions).find(|revision| {
            revision.definition_hash == intent.definition_hash
                && diff_fields(&revision.fields, &intent.get_merged_fields()).is_empty()
                && revision.restart_count == intent.compute_restart_count(intent.get_record())
        });
    let pending_pre_deploy =
        policy.pre_deploy.iter().map(|task| task.name.clone()).filter(|name| {
            recorded_revision
                .is_none_or(|revision| !revision.completed_pre_deploy_names.contains(name))
        });
    let preview = ServicePreview {
        key: spec.key.clone(),
        scheduler: spec.scheduler,
        action,
        previous_replicas,
        replicas,
        changes,
        tasks: intent
            .status
            .as_ref()
            .filter(|_| intent.action == Action::Repair)
            .map(|status| status.tasks),
        depends_on: policy.depends_on.clone(),
        pre_deploy: pending_pre_deploy.collect(),
        canary: previous_replicas
            .filter(|&old_replicas| old_replicas > 0)
            .map(|old_replicas| preview_canary_steps(&policy.canary, old_replicas, replicas))
            .unwrap_or_default(),
        alarms: policy.rollback_on_alarms.clone(),
        notes: intent.notes.iter().cloned().chain(intent.describe_autoscaling()).collect(),
    };
    Ok((preview, replaced_definition))
}

/// The changes from the deployed state to `intent`, and the deployed task definition if it differs.
async fn compute_diff(
    cx: &Context,
    intent: &ServiceIntent,
) -> Result<(Vec<FieldChange>, Option<RegisteredTaskDefinition>), ApiError> {
    let (mut changes, mut replaced_definition) = (Vec::new(), None);
    let Some(deployed_state) = intent.get_deployed_state() else { return Ok((changes, None)) };
    if deployed_state.definition_hash != intent.definition_hash {
        replaced_definition = describe_definition(cx, deployed_state.definition_arn).await?;
        let old_definition = replaced_definition
            .clone()
            .map(|registered_definition| registered_definition.definition)
            .unwrap_or_default();
        changes = diff_definitions(&old_definition, &intent.spec.task_definition);
    }
    changes.extend(intent.moved_tags.iter().flat_map(MovedTags::list_digest_changes));
    changes.extend(diff_fields(deployed_state.fields, &intent.get_merged_fields()));
    if let Some(stable_state) = intent.get_record().and_then(|record| record.stable_state.as_ref())
        && intent.action != Action::NoChange
    {
        changes.extend(diff_policies(&stable_state.policy, &intent.spec.policy));
    }
    Ok((changes, replaced_definition))
}

fn diff_policies(old_policy: &RolloutPolicy, new_policy: &RolloutPolicy) -> Vec<FieldChange> {
    let to_document =
        |policy| Document::from_value(serde_json::to_value(policy).unwrap_or_default());
    let (old_policy, new_policy) = (to_document(old_policy), to_document(new_policy));
    // Only numbers and booleans are printed, because a `preDeploy` command may contain secrets.
    let format_value = |setting_value: Option<&serde_json::Value>| {
        setting_value
            .filter(|setting_value| setting_value.is_number() || setting_value.is_boolean())
            .map(ToString::to_string)
    };
    let changed_settings = new_policy
        .iter()
        .filter(|(name, setting_value)| old_policy.get(*name) != Some(setting_value));
    let build_change = |(name, setting_value): (&String, _)| FieldChange {
        path: name.clone(),
        kind: ChangeKind::Changed,
        old_value: format_value(old_policy.get(name)),
        new_value: format_value(Some(setting_value)),
    };
    changed_settings.map(build_change).collect()
}

fn preview_deletion(record: &ServiceRecord) -> ServicePreview {
    ServicePreview {
        key: record.key.clone(),
        scheduler: record.scheduler,
        action: Action::Delete,
        previous_replicas: record
            .get_desired_state()
            .and_then(|desired_state| desired_state.replicas),
        replicas: 0,
        changes: Vec::new(),
        tasks: None,
        depends_on: Vec::new(),
        pre_deploy: Vec::new(),
        canary: Vec::new(),
        alarms: Vec::new(),
        notes: Vec::new(),
    }
}
