//! Computes the plan of a `native` service.

use super::assessment::{
    DeploymentAssessment, link_deployment, report_scheduler_wait, report_wait,
};
use super::context::NativeContext;
use super::deployment::assess_deployment;
use super::mutation::plan_mutation;
use crate::inventory::Readiness;
use crate::model::{EcsService, EcsServiceStatus, RolloutTrigger, TaskCounts, WaitReason};
use crate::planner::actions::{Actions, MutationKind, ServiceMutation};
use crate::planner::gates::start::find_blocking_gate;
use crate::planner::input::PlanningInput;
use crate::planner::outcome::{derive_phase, plan_outcome};
use crate::planner::plan::Plan;
use crate::rollout::{DeploymentRef, RolloutEvent};

pub fn compute_native_plan(input: &PlanningInput) -> Plan {
    let record = input.record;
    let desired_state = record.get_latest_desired_state();
    let active_service =
        get_ecs_service(input).filter(|service| service.status == EcsServiceStatus::Active);
    let mut plan = Plan::new(resolve_replicas(input, active_service), Actions::Native(None));
    let Some(revision) = record.find_revision(&desired_state.revision) else { return plan };
    let context = NativeContext { input, desired_state, revision, active_service };
    plan.counts = count_tasks(&context);

    let DeploymentAssessment { convergence, failure } = assess_service(&context, &mut plan);
    plan.phase = derive_phase(record, convergence);
    plan.events.extend(find_new_digests(&context));
    if !plan.has_desired_state_change() {
        plan_outcome(input, convergence, failure, &mut plan);
    }
    plan
}

fn get_ecs_service<'a>(input: &PlanningInput<'a>) -> Option<&'a EcsService> {
    input.observations.ecs_service.as_ref()?.service.as_ref()
}

/// Prefers the requested count until ECS has accepted it, and the live `desiredCount` afterwards.
fn resolve_replicas(input: &PlanningInput, active_service: Option<&EcsService>) -> u32 {
    let rollout = &input.record.current_rollout;
    let requested_count = input.record.get_latest_desired_state().replicas;
    let live_count = match &input.observations.ecs_service {
        Some(_) => active_service.map(|service| service.desired_count),
        None => requested_count.or(rollout.previous_replicas),
    };
    let is_submitted = matches!(rollout.deployment, Some(DeploymentRef::Linked(_)))
        || rollout.get_outcome().is_some();
    if is_submitted { live_count.or(requested_count) } else { requested_count.or(live_count) }
        .unwrap_or(1)
}

fn assess_service(context: &NativeContext, plan: &mut Plan) -> DeploymentAssessment {
    let PlanningInput { record, observations, .. } = context.input;
    let Some(observation) = &observations.ecs_service else {
        return report_wait(plan, WaitReason::Inventory);
    };
    let service_status = observation.service.as_ref().map(|service| &service.status);
    if record.current_rollout.get_outcome().is_some() {
        assess_steady_state(context, plan)
    } else if record.current_rollout.trigger == RolloutTrigger::Delete {
        let mutation = ServiceMutation { kind: MutationKind::Delete, launches: Vec::new() };
        plan.actions = Actions::Native(context.active_service.map(|_| mutation));
        match service_status {
            None | Some(EcsServiceStatus::Inactive) => DeploymentAssessment::COMPLETE,
            Some(_) => report_scheduler_wait(plan, None),
        }
    } else if record.get_desired_state().is_none() {
        DeploymentAssessment::COMPLETE
    } else if let Some(DeploymentRef::Linked(deployment_id)) = &record.current_rollout.deployment {
        assess_deployment(context, observation, deployment_id, plan)
    } else if let Some(deployment_id) = &observations.created_deployment {
        link_deployment(plan, DeploymentRef::Linked(deployment_id.clone()))
    } else if service_status == Some(&EcsServiceStatus::Draining) {
        report_scheduler_wait(plan, Some("the deleted service of this name is still draining"))
    } else if let Some(wait_reason) = find_blocking_gate(context.input) {
        report_wait(plan, wait_reason)
    } else {
        plan_mutation(context, plan)
    }
}

fn assess_steady_state(context: &NativeContext, plan: &mut Plan) -> DeploymentAssessment {
    match context.active_service {
        Some(service) if service.is_steady_state() => DeploymentAssessment::COMPLETE,
        Some(_) => report_scheduler_wait(plan, context.find_latest_event(None)),
        None if context.input.record.is_deleted() => DeploymentAssessment::COMPLETE,
        None => report_scheduler_wait(plan, Some("the ECS service does not exist")),
    }
}

/// Counts the linked deployment's tasks from the inventory, and all others from DescribeServices.
fn count_tasks(context: &NativeContext) -> TaskCounts {
    let PlanningInput { record, inventory, .. } = context.input;
    let is_unfinished = record.current_rollout.get_outcome().is_none();
    let is_linked = is_unfinished
        && matches!(record.current_rollout.deployment, Some(DeploymentRef::Linked(_)));
    let mut task_counts = TaskCounts::default();
    for (index, deployment) in
        context.active_service.iter().flat_map(|service| service.deployments.iter().enumerate())
    {
        if index > 0 || (is_unfinished && deployment.definition != context.revision.definition) {
            task_counts.old_count += deployment.running_count + deployment.pending_count;
        } else if !is_linked {
            (task_counts.ready_count, task_counts.starting_count) =
                (deployment.running_count, deployment.pending_count);
        } else if inventory.tasks.is_empty() {
            task_counts.starting_count = deployment.running_count + deployment.pending_count;
        }
    }
    for tracked_task in inventory.tasks.values() {
        match tracked_task.readiness {
            Readiness::Ready => task_counts.ready_count += 1,
            Readiness::Starting | Readiness::AwaitingMinReady => task_counts.starting_count += 1,
            Readiness::Unhealthy => task_counts.unhealthy_count += 1,
            Readiness::Terminating | Readiness::Draining => {}
        }
    }
    task_counts
}

/// ECS resolves image tags again for each deployment, so the tasks' digests replace the recorded ones.
fn find_new_digests(context: &NativeContext) -> Option<RolloutEvent> {
    let NativeContext { input, revision, .. } = context;
    if !input.is_progressing() || revision.pinned_definition.is_some() {
        return None;
    }
    let tasks = input.inventory.tasks.values().map(|tracked_task| &*tracked_task.task);
    let digests = revision.definition_summary.get_pulled_digests(tasks);
    (!digests.is_empty() && digests != revision.digests)
        .then(|| RolloutEvent::DigestsResolved { revision: revision.id.clone(), digests })
}
