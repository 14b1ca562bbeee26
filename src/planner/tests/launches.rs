use itertools::Itertools;

use super::builder::{InputBuilder, find_outcome, get_direct_actions};
use crate::inventory::test_tasks::{NOW, build_launch};
use crate::inventory::{LaunchState, Placement};
use crate::model::{
    AwsVpcConfiguration, Capacity, LaunchType, NetworkConfiguration, RolloutOutcome, Subnet,
};
use crate::planner::plan::Plan;
use crate::rollout::RolloutEvent;
use crate::rollout::test_records::edit_record;

fn observe_mismatches(
    builder: &mut InputBuilder,
    mismatch_count: u32,
    has_revision_tasks: bool,
) -> Plan {
    for _ in 0..mismatch_count {
        builder.observations.observe_constraint_mismatch("ATTRIBUTE", 0, has_revision_tasks);
    }
    builder.compute_plan()
}

/// Builds a service with no tasks, and with one subnet in each of zones `a` and `b`.
fn build_two_zone_service(replicas: u32) -> InputBuilder {
    let mut builder = InputBuilder::new(0, 0)
        .with_rollout(|rollout| rollout.desired_state.replicas = Some(replicas));
    for name in ["a", "b"] {
        let subnet = Subnet {
            id: name.into(),
            vpc: String::new(),
            zone: name.into(),
            available_address_count: 100,
        };
        builder.resources.subnets.insert(name.into(), subnet);
    }
    let awsvpc = AwsVpcConfiguration {
        subnets: vec!["a".into(), "b".into()],
        ..AwsVpcConfiguration::default()
    };
    builder.record = edit_record(&builder.record, |record_data| {
        for revision in &mut record_data.revisions {
            revision.fields.network_configuration =
                Some(NetworkConfiguration { awsvpc_configuration: Some(awsvpc.clone()) });
        }
    });
    builder
}

fn list_drafts(plan: &Plan) -> Vec<(&str, u32)> {
    let drafts = get_direct_actions(plan).launches.drafts.iter();
    drafts
        .map(|draft| (draft.placement.subnet.as_ref().unwrap().as_str(), draft.count))
        .sorted()
        .collect()
}

#[test]
fn limits_launches_to_max_surge() {
    assert_eq!(InputBuilder::new(4, 0).compute_plan().actions.get_launch_count(), 4);
    assert_eq!(
        InputBuilder::new(4, 0).with_rolling_update(1, 0).compute_plan().actions.get_launch_count(),
        1
    );
    assert_eq!(
        InputBuilder::new(4, 1).with_rolling_update(1, 0).compute_plan().actions.get_launch_count(),
        0
    );
}

#[test]
fn counts_an_unconfirmed_launch_towards_max_total_and_resends_it() {
    let mut builder = InputBuilder::new(4, 0).with_rolling_update(3, 0);
    builder.inventory.launches.push(build_launch(2, LaunchState::Unconfirmed { since: NOW }));
    let plan = builder.compute_plan();
    let launches = &get_direct_actions(&plan).launches;
    assert_eq!((launches.task_count, launches.resend_tokens.len()), (1, 1));
}

#[test]
fn does_not_resend_a_launch_planned_for_more_replicas() {
    let mut builder =
        InputBuilder::new(4, 0).with_rollout(|rollout| rollout.desired_state.replicas = Some(3));
    builder.inventory.launches.push(build_launch(2, LaunchState::Unconfirmed { since: NOW }));
    assert!(get_direct_actions(&builder.compute_plan()).launches.resend_tokens.is_empty());
}

#[test]
fn balances_launches_across_zones_in_batches_of_at_most_ten() {
    assert_eq!(
        list_drafts(&build_two_zone_service(24).compute_plan()),
        [("a", 2), ("a", 10), ("b", 2), ("b", 10)]
    );
}

#[test]
fn skips_a_subnet_that_is_in_backoff() {
    let mut builder = build_two_zone_service(4);
    let placement =
        Placement { capacity: Capacity::LaunchType(LaunchType::Fargate), subnet: Some("a".into()) };
    builder.inventory.placement_backoff.record_failure(placement, "no capacity", NOW, NOW);
    assert_eq!(list_drafts(&builder.compute_plan()), [("b", 4)]);
}

#[test]
fn fails_after_three_consecutive_constraint_mismatches() {
    let mut builder = InputBuilder::new(4, 0);
    assert_eq!(observe_mismatches(&mut builder, 2, false).events, []);
    builder.observations.observe_launch_success();
    assert_eq!(observe_mismatches(&mut builder, 2, false).events, []);
    assert!(matches!(
        find_outcome(&observe_mismatches(&mut builder, 1, false)),
        Some(RolloutOutcome::Failed { .. })
    ));
}

#[test]
fn tolerates_constraint_mismatches_if_a_task_of_the_revision_was_placed() {
    assert_eq!(observe_mismatches(&mut InputBuilder::new(4, 1), 3, true).events, []);
}

#[test]
fn reports_constraint_mismatches_as_a_warning_after_the_rollout_has_finished() {
    let mut builder =
        InputBuilder::new(0, 0).with_event(RolloutEvent::from_outcome(RolloutOutcome::Succeeded));
    let plan = observe_mismatches(&mut builder, 3, false);
    assert!(plan.events.is_empty() && plan.warning.is_some());
}
