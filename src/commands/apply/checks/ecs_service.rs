//! Checks that a manifest is compatible with the existing service and its scheduler.

use crate::commands::action::Action;
use crate::commands::apply::intent::ServiceIntent;
use crate::commands::live_state::LiveState;
use crate::ecs_schema::{compute_field_drift, is_updatable};
use crate::model::{Diagnostic, EcsService, FieldChange, ServiceSpec};
use crate::planner::Bounds;
use crate::planner::native::get_deployment_percentages;
use crate::rollout::ServiceRecord;

/// Rejects a change of scheduler, and an ECS service that another deployment controller manages.
pub fn check_scheduler(
    spec: &ServiceSpec,
    record: Option<&ServiceRecord>,
    ecs_service: Option<&EcsService>,
) -> Result<(), Diagnostic> {
    let key = &spec.key;
    if let Some(current_scheduler) = LiveState::find_current_scheduler(record, ecs_service)
        && current_scheduler != spec.scheduler
    {
        let message = format!(
            "{key} runs under `scheduler: {current_scheduler}`, which cannot be changed in place"
        );
        let hint = format!(
            "apply the manifest as `{}` under a different `metadata.name`, with the same target \
             groups; when that service is available, delete {}",
            spec.scheduler, key.name
        );
        return Err(Diagnostic::from_invalid_input(message).with_hint(hint));
    }
    if let Some(deployment_controller) = ecs_service.map(EcsService::get_deployment_controller)
        && deployment_controller != "ECS"
        && spec.scheduler.get_capabilities().has_ecs_service
    {
        let message = format!(
            "{key} is deployed by the {deployment_controller} controller, which ecs-roll does not \
             support"
        );
        return Err(Diagnostic::from_invalid_input(message)
            .with_hint("set the service's `deploymentController` to ECS first"));
    }
    Ok(())
}

/// Rejects changes to the fields of an ECS service that UpdateService cannot modify.
pub fn check_immutable_fields(intent: &ServiceIntent) -> Vec<Diagnostic> {
    let drift = intent
        .get_live_service()
        .into_iter()
        .flat_map(|live_service| compute_field_drift(&live_service.fields, &intent.spec.fields));
    let build_diagnostic = |change: FieldChange| {
        let hint = match change.path.starts_with("tags") {
            true => {
                "change the tags with `aws ecs tag-resource`, or remove `tags` from the manifest"
                    .to_owned()
            }
            false => format!(
                "remove {} from the manifest, or apply the service under a different \
                 `metadata.name` and then delete {}",
                change.path, intent.spec.key
            ),
        };
        Diagnostic::from_invalid_input(format!(
            "ECS cannot change {} of a live service",
            change.path
        ))
        .with_hint(hint)
    };
    drift.filter(|change| !is_updatable(&change.path)).map(build_diagnostic).collect()
}

/// Rejects percentages that allow ECS neither to start nor to stop a task. ECS accepts them, and
/// the deployment then never progresses.
pub fn check_deployment_deadlock(intent: &ServiceIntent) -> Option<Diagnostic> {
    intent.get_live_service().filter(|_| intent.action == Action::Update)?;
    let (previous_replicas, replicas) =
        (intent.get_deployed_replicas(), intent.get_desired_replicas());
    let fields = intent.get_merged_fields();
    let (minimum_percent, maximum_percent) = get_deployment_percentages(&fields);
    let Bounds { min_available, max_total } =
        Bounds::from_percentages(replicas, minimum_percent, maximum_percent);
    let is_rolling = !fields.is_blue_green()
        && fields.other_fields.get_string("schedulingStrategy") != Some("DAEMON");
    let has_tasks = previous_replicas > Some(0) && replicas > 0;
    (is_rolling && has_tasks && max_total <= min_available).then(|| {
        let message = format!(
            "with desiredCount {replicas}, minimumHealthyPercent {minimum_percent} and \
             maximumPercent {maximum_percent} do not allow ECS to start or stop a task"
        );
        Diagnostic::from_invalid_input(message)
            .with_hint("set strategy.rollingUpdate.maxSurge to 1")
    })
}
