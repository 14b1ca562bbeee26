//! Assesses the ECS deployment that is linked to the current rollout.

use itertools::Itertools;

use super::assessment::{
    DeploymentAssessment, SERVICE_DELETED_MESSAGE, link_deployment, report_scheduler_wait,
    report_wait,
};
use super::context::NativeContext;
use crate::inventory::Readiness;
use crate::model::{
    Deployment, DeploymentId, DeploymentState, Diagnostic, EcsService, RolloutFailure,
    RolloutOutcome, Time, WaitReason, seconds, timing,
};
use crate::planner::crash_loop::find_latest_task_failure;
use crate::planner::gates::alarms::is_monitoring_alarms;
use crate::planner::input::PlanningInput;
use crate::planner::observations::EcsServiceObservation;
use crate::planner::plan::Plan;
use crate::rollout::{DeploymentRef, RolloutEvent, RolloutState, ServiceRecord};

/// Whether ECS has completed the rollout of `record`, which can happen with no owner process. A rollout
/// that monitors alarms is excluded, because only an owner process can observe its bake.
pub fn has_finished(record: &ServiceRecord, service: &EcsService) -> bool {
    let primary_deployment = service
        .get_primary_deployment()
        .map(|primary_deployment| DeploymentRef::Linked(primary_deployment.id.clone()));
    record.current_rollout.state == RolloutState::Progressing
        && record.current_rollout.deployment == primary_deployment
        && service.is_steady_state()
        && !is_monitoring_alarms(record)
}

pub fn assess_deployment(
    context: &NativeContext,
    observation: &EcsServiceObservation,
    deployment_id: &DeploymentId,
    plan: &mut Plan,
) -> DeploymentAssessment {
    let PlanningInput { inventory, now, .. } = *context.input;
    let linked_primary = context
        .get_primary_deployment()
        .filter(|primary_deployment| primary_deployment.id == *deployment_id);
    let (Some(service), Some(deployment)) = (context.active_service, linked_primary) else {
        return assess_replaced_deployment(context, observation, plan);
    };
    if deployment.state == Some(DeploymentState::Failed) {
        return describe_failed_deployment(context, deployment);
    }
    // The deployment's `desiredCount` may lag a recent update of the service's.
    let desired_count = deployment.desired_count.max(service.desired_count);
    let list_tasks = |readiness| {
        inventory.tasks.values().filter(move |tracked_task| tracked_task.readiness == readiness)
    };
    let ready_count =
        list_tasks(Readiness::Ready).filter(|tracked_task| tracked_task.is_fresh(now)).count();
    let is_available = ready_count as u32 >= desired_count
        && deployment.running_count >= desired_count
        && now - observation.observed_at <= timing::MAX_OBSERVATION_AGE;
    if is_available && service.is_deployed() && deployment.running_count == desired_count {
        return DeploymentAssessment::COMPLETE;
    }
    let remaining_count =
        plan.counts.old_count.max(desired_count.saturating_sub(plan.counts.ready_count));
    plan.usage = context.compute_usage(context.compute_surge(desired_count).min(remaining_count));
    let (min_ready_count, passing_since) = list_tasks(Readiness::AwaitingMinReady).fold(
        (0, Time::EPOCH),
        |(task_count, latest_time), tracked_task| {
            (task_count + 1, latest_time.max(tracked_task.passing_since.unwrap_or(now)))
        },
    );
    if min_ready_count > 0 && plan.counts.ready_count + min_ready_count >= desired_count {
        let until = passing_since + seconds(context.desired_state.policy.min_ready_seconds);
        return report_wait(plan, WaitReason::MinReady { tasks: min_ready_count, until });
    }
    let event = context.find_latest_event(deployment.created_at);
    let is_throttled = event.is_some_and(|event| event.contains("being throttled"));
    plan.wait_reason = Some(WaitReason::Scheduler { event: event.map(str::to_owned) });
    // Once the new tasks are available, ECS only drains or bakes, for the configured duration.
    plan.is_deadline_suspended = is_available || is_throttled;
    if is_available { DeploymentAssessment::AVAILABLE } else { DeploymentAssessment::PENDING }
}

fn describe_failed_deployment(
    context: &NativeContext,
    deployment: &Deployment,
) -> DeploymentAssessment {
    let state_reason = deployment
        .state_reason
        .clone()
        .filter(|_| deployment.state == Some(DeploymentState::Failed));
    let task_failure = find_latest_task_failure(context.input, &context.revision.id);
    let message_parts = [
        Some(format!("ECS marked the deployment as failed (ID {})", deployment.id)),
        state_reason,
        task_failure.map(|failure| format!("the latest task {}", failure.description)),
    ];
    DeploymentAssessment::from_failure(RolloutFailure {
        failed_container: task_failure.and_then(|failure| failure.failed_container.clone()),
        ..Diagnostic::new(message_parts.into_iter().flatten().join(": ")).into()
    })
}

/// No read returned the deployment before ECS rolled it back, so only the service events have the cause.
fn describe_unobserved_rollback(context: &NativeContext) -> DeploymentAssessment {
    let mut events = context.active_service.iter().flat_map(|service| &service.events);
    let failure_event = events.find(|event| event.message.contains("deployment failed"));
    let cause = failure_event.map(|event| format!(": {}", event.message)).unwrap_or_default();
    DeploymentAssessment::from_failure(Diagnostic::new(format!(
        "ECS rolled the deployment back{cause}"
    )))
}

/// Handles a read in which the linked deployment is not primary: the read is stale, ECS rolled back, or
/// another client replaced the deployment or deleted the service.
fn assess_replaced_deployment(
    context: &NativeContext,
    observation: &EcsServiceObservation,
    plan: &mut Plan,
) -> DeploymentAssessment {
    let PlanningInput { record, now, .. } = *context.input;
    let (primary_deployment, linked_deployment) =
        (context.get_primary_deployment(), observation.tracked_deployment.as_ref());
    let is_primary_newer = primary_deployment.zip(linked_deployment).is_some_and(
        |(primary_deployment, linked_deployment)| {
            primary_deployment.created_at > linked_deployment.created_at
        },
    );
    let timeout = if linked_deployment.is_some() {
        timing::READ_CONSISTENCY_DELAY
    } else {
        timing::KNOWN_TASK_MISSING_TIMEOUT
    };
    let is_possibly_stale =
        observation.missing_since.is_some_and(|missing_since| now - missing_since < timeout);
    if is_possibly_stale && !is_primary_newer {
        return report_scheduler_wait(plan, None);
    }
    let Some(primary_deployment) = primary_deployment else {
        return DeploymentAssessment::from_failure(Diagnostic::new(SERVICE_DELETED_MESSAGE));
    };
    let has_rollback_event = (context.active_service.iter().flat_map(|service| &service.events))
        .filter(|event| {
            Some(event.created_at)
                >= linked_deployment.and_then(|linked_deployment| linked_deployment.created_at)
        })
        .any(|event| event.message.contains("rolling back"));
    let has_linked_failed = linked_deployment
        .is_some_and(|linked_deployment| linked_deployment.state == Some(DeploymentState::Failed));
    let is_rollback = record.get_stable_revision().is_some_and(|stable_revision| {
        stable_revision.has_definition(&primary_deployment.definition)
    }) && (has_linked_failed || !is_primary_newer || has_rollback_event);
    let is_progressing = context.input.is_progressing();
    if is_rollback && is_progressing {
        return match linked_deployment {
            Some(linked_deployment) => describe_failed_deployment(context, linked_deployment),
            None => describe_unobserved_rollback(context),
        };
    }
    if is_rollback
        || (!is_progressing && context.revision.has_definition(&primary_deployment.definition))
    {
        return link_deployment(plan, DeploymentRef::Linked(primary_deployment.id.clone()));
    }
    // A stale read showed the stable deployment, so the rollback was linked to it without an update.
    let failed_revision = record.find_revision(&record.current_rollout.desired_state.revision);
    if !is_progressing
        && failed_revision
            .is_some_and(|revision| revision.definition == primary_deployment.definition)
    {
        return link_deployment(
            plan,
            DeploymentRef::Replacing(Some(primary_deployment.id.clone())),
        );
    }
    let outcome = RolloutOutcome::Superseded {
        superseded_by: format!("ECS deployment {}", primary_deployment.id),
    };
    plan.events.push(RolloutEvent::from_outcome(outcome));
    DeploymentAssessment::PENDING
}
