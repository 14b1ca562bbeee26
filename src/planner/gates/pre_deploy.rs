//! Blocks a rollout until each `preDeploy` task of its revision has succeeded.

use super::status::GateStatus;
use crate::model::WaitReason;
use crate::planner::actions::{PreDeployAction, PreDeployDraft};
use crate::planner::capacity::select_one_off_capacity;
use crate::planner::input::PlanningInput;
use crate::planner::observations::{PreDeployObservation, PreDeployStatus};
use crate::planner::plan::Plan;
use crate::rollout::RolloutEvent;

/// Waits for every pending `preDeploy` task, and for a running task of an earlier generation. Fails if
/// a task of the current generation has failed.
pub fn evaluate_gate(input: &PlanningInput) -> GateStatus {
    let (record, observation) = (input.record, input.observations.pre_deploy.as_ref());
    if let Some(PreDeployObservation { run, status: PreDeployStatus::Failed(failure) }) =
        observation
        && run.generation == record.current_rollout.generation
        && record.current_rollout.get_outcome().is_none()
    {
        let wait_reason = WaitReason::PreDeploy { name: run.name.clone() };
        return GateStatus::Fail { failure: failure.clone(), wait_reason };
    }
    let running_name =
        observation.filter(|_| record.is_new_release()).map(|observation| &observation.run.name);
    match running_name.or(record.find_pending_pre_deploy().map(|pre_deploy| &pre_deploy.name)) {
        Some(name) => GateStatus::Wait(WaitReason::PreDeploy { name: name.clone() }),
        None => GateStatus::Pass,
    }
}

/// Returns `PreDeploySucceeded` if the record lacks the observed success. This applies to a run of any
/// generation, so that a later rollout of the same revision does not repeat the task.
pub fn find_event(input: &PlanningInput) -> Option<RolloutEvent> {
    let PreDeployObservation { run, status } = input.observations.pre_deploy.as_ref()?;
    let revision = input.record.find_revision(&run.launch_intent.revision)?;
    (*status == PreDeployStatus::Succeeded
        && !revision.completed_pre_deploy_names.contains(&run.name))
    .then(|| RolloutEvent::PreDeploySucceeded {
        revision: revision.id.clone(),
        name: run.name.clone(),
    })
}

/// Returns the worker's next step. A run is released from the claim only after the record contains its
/// result, so that the next owner process never launches it again.
pub fn select_action(input: &PlanningInput, plan: &Plan) -> Option<PreDeployAction> {
    let Some(observation) = &input.observations.pre_deploy else {
        // Another wait reason means that an earlier gate blocks the rollout.
        let can_start = matches!(plan.wait_reason, Some(WaitReason::PreDeploy { .. }))
            && input.observations.fatal_error.is_none()
            && !plan.has_desired_state_change();
        return can_start.then(|| draft_run(input)).flatten().map(PreDeployAction::Start);
    };
    let is_result_committed = observation.status != PreDeployStatus::Running
        && find_event(input).is_none()
        && evaluate_gate(input).into_failure().is_none();
    Some(if is_result_committed { PreDeployAction::Release } else { PreDeployAction::Monitor })
}

fn draft_run(input: &PlanningInput) -> Option<PreDeployDraft> {
    let record = input.record;
    let pre_deploy = record.find_pending_pre_deploy()?;
    let revision = record.find_revision(&record.current_rollout.desired_state.revision)?;
    let default_strategy = input.get_cluster().map_or(&[][..], |cluster| &cluster.default_strategy);
    Some(PreDeployDraft {
        generation: record.current_rollout.generation,
        name: pre_deploy.name.clone(),
        container: pre_deploy.container.clone(),
        revision: revision.id.clone(),
        definition: revision.get_launch_definition().clone(),
        capacity: select_one_off_capacity(&revision.fields, default_strategy),
    })
}
