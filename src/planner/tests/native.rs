use itertools::Itertools;

use super::builder::{InputBuilder, find_outcome, find_rollback_message};
use crate::inventory::test_tasks::{NEW_REVISION, NOW, OLD_REVISION, build_routed_record};
use crate::model::{
    Deployment, DeploymentState, EcsService, EcsServiceStatus, RolloutOutcome, Scheduler,
    WaitReason,
};
use crate::planner::actions::{Actions, MutationKind, ServiceMutation};
use crate::planner::observations::EcsServiceObservation;
use crate::rollout::{DeploymentRef, RolloutEvent};

/// Builds a `native` rollout with `deployment_ref`, whose ECS service has the primary deployment `d1` of
/// `revision_id` with 4 running tasks.
fn build_native_rollout(
    deployment_ref: Option<DeploymentRef>,
    revision_id: &str,
    state: DeploymentState,
) -> InputBuilder {
    let builder =
        InputBuilder { record: build_routed_record(Scheduler::Native), ..InputBuilder::new(0, 0) };
    let mut builder = builder.with_rollout(|rollout| rollout.deployment = deployment_ref);
    let revision = builder.record.find_revision(&revision_id.into()).unwrap();
    let deployment = Deployment {
        id: "d1".into(),
        definition: revision.definition.clone(),
        state: Some(state),
        state_reason: None,
        desired_count: 4,
        running_count: 4,
        pending_count: 0,
        failed_task_count: 0,
        created_at: Some(NOW),
    };
    let service = EcsService {
        name: builder.record.key.name.clone(),
        status: EcsServiceStatus::Active,
        definition: revision.definition.clone(),
        desired_count: 4,
        deployments: vec![deployment],
        events: Vec::new(),
        document: revision.fields.to_document(),
    };
    builder.observations.reset_for_generation(&builder.record);
    builder.observations.ecs_service = Some(EcsServiceObservation {
        service: Some(service),
        observed_at: NOW,
        tracked_deployment: None,
        missing_since: None,
    });
    builder
}

fn build_replacing_ref() -> DeploymentRef {
    DeploymentRef::Replacing(Some("d1".into()))
}

fn build_linked_ref() -> DeploymentRef {
    DeploymentRef::Linked("d1".into())
}

#[test]
fn records_the_replaced_deployment_before_it_sends_an_update() {
    let plan = build_native_rollout(None, OLD_REVISION, DeploymentState::Completed).compute_plan();
    assert_eq!(plan.events, [RolloutEvent::DeploymentLinked(build_replacing_ref())]);
    assert!(matches!(plan.actions, Actions::Native(None)));
}

#[test]
fn updates_only_the_count_and_the_fields_that_differ() {
    let plan =
        build_native_rollout(Some(build_replacing_ref()), OLD_REVISION, DeploymentState::Completed)
            .compute_plan();
    let Actions::Native(Some(ServiceMutation { kind: MutationKind::Update(fields), .. })) =
        &plan.actions
    else {
        panic!("{plan:?}")
    };
    assert_eq!(fields.keys().collect_vec(), ["desiredCount", "taskDefinition"]);
}

#[test]
fn links_the_primary_deployment_instead_of_resending_an_applied_update() {
    let plan = build_native_rollout(
        Some(build_replacing_ref()),
        NEW_REVISION,
        DeploymentState::InProgress,
    )
    .compute_plan();
    assert_eq!(plan.events, [RolloutEvent::DeploymentLinked(build_linked_ref())]);
    assert!(matches!(plan.actions, Actions::Native(None)));
}

#[test]
fn sends_no_update_while_a_gate_blocks() {
    let builder =
        build_native_rollout(Some(build_replacing_ref()), OLD_REVISION, DeploymentState::Completed);
    let plan = builder.with_rollout(|rollout| rollout.is_paused = true).compute_plan();
    assert!(matches!(
        (plan.actions, plan.wait_reason),
        (Actions::Native(None), Some(WaitReason::Paused))
    ));
}

#[test]
fn succeeds_only_when_ecs_has_completed_and_the_tasks_are_observed_ready() {
    let cases = [
        (DeploymentState::Completed, 4, true),
        (DeploymentState::Completed, 3, false),
        (DeploymentState::InProgress, 4, false),
    ];
    for (state, ready_count, should_succeed) in cases {
        let mut builder = build_native_rollout(Some(build_linked_ref()), NEW_REVISION, state);
        builder.inventory = InputBuilder::new(0, ready_count).inventory;
        assert_eq!(
            find_outcome(&builder.compute_plan()) == Some(&RolloutOutcome::Succeeded),
            should_succeed,
            "{state:?}, {ready_count} ready"
        );
    }
}

#[test]
fn rolls_back_when_ecs_fails_the_deployment() {
    let plan =
        build_native_rollout(Some(build_linked_ref()), NEW_REVISION, DeploymentState::Failed)
            .compute_plan();
    assert_eq!(find_rollback_message(&plan), Some("ECS marked the deployment as failed (ID d1)"));
}

#[test]
fn is_superseded_by_another_clients_deployment() {
    let plan = build_native_rollout(
        Some(DeploymentRef::Linked("d0".into())),
        NEW_REVISION,
        DeploymentState::InProgress,
    )
    .compute_plan();
    assert!(matches!(find_outcome(&plan), Some(RolloutOutcome::Superseded { .. })));
}
