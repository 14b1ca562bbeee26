//! Fargate's zones and subnets, capacity provider strategies, and Spot.

use ecs_roll::model::{ApiOperation, CapacityPool, Limit, TargetHealth, seconds};
use ecs_roll::sim::{Account, InjectedFault};
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service, build_target_group_arn};

/// Returns the number of on-demand tasks and the number of Spot tasks.
fn count_tasks_by_pool(account: &Account, manifest: &Manifest) -> (usize, usize) {
    let tasks = account.list_service_tasks(&manifest.get_key());
    let spot_count =
        tasks.iter().filter(|task| task.capacity.get_pool() == CapacityPool::Spot).count();
    (tasks.len() - spot_count, spot_count)
}

#[test]
fn avoids_subnet_without_free_addresses() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 30).without_min_ready());
    harness.provision_manifest_resources(&[&web]);
    harness.set_free_addresses("subnet-a", 0);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (harness.count_serving_by_zone(&web), harness.get_stats().failed_start_count),
        (vec![15, 15], 0)
    );
}

#[test]
fn detects_and_avoids_full_subnet_when_describe_subnets_is_denied() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 30).without_min_ready());
    harness.provision_manifest_resources(&[&web]);
    harness.set_free_addresses("subnet-a", 0);
    harness.inject_fault(InjectedFault::Denied.for_operation(ApiOperation::DescribeSubnets));
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 30);
    assert!(harness.get_stats().failed_start_count <= 30, "{:?}", harness.get_stats());
}

#[test]
fn names_subnet_and_keeps_old_tasks_when_every_subnet_is_full() {
    let web = build_service("web", 6).with_field("progressDeadlineSeconds", 60);
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(10, |account| account.count_definition_revisions("web") == 2);
    for subnet in ["subnet-a", "subnet-b", "subnet-c"] {
        harness.set_free_addresses(subnet, 0);
    }
    let output = harness.wait_for_output(&apply).expect_exit_code(3);
    output.assert_waited_for("vpc.addresses");
    output.assert_diagnostic_contains("vpc.addresses of subnet-");
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 6);
}

#[test]
fn avoids_failed_zone_and_rebalances_after_it_recovers() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 12).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    let zone = "us-east-1a".into();
    harness.fail_zone(&zone);
    harness.advance_seconds(300);
    assert_eq!(harness.count_serving_by_zone(&web), [6, 6]);
    assert!(
        harness.get_manifest_stats(&web).launched_count <= 8,
        "{:?}",
        harness.get_manifest_stats(&web)
    );

    harness.restore_zone(&zone);
    harness.reset_stats();
    harness.advance_seconds(900);
    assert_eq!(
        (harness.count_serving_by_zone(&web), harness.get_manifest_stats(&web).min_serving_count),
        (vec![4, 4, 4], 12)
    );
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 4);
    harness.assert_no_leaks();
}

#[test]
fn splits_tasks_by_base_and_weight_through_updates_and_scaling() {
    let web = build_service("web", 22).without_min_ready().with_capacity_providers(json!([
        {"capacityProvider": "FARGATE", "base": 2, "weight": 1},
        {"capacityProvider": "FARGATE_SPOT", "weight": 3},
    ]));
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    assert_eq!(count_tasks_by_pool(&harness, &web), (7, 15));
    let updated_service = web.with_image("app:2").with_rolling_update(3, 0);
    for (replicas, expected_counts) in [(22, (7, 15)), (6, (3, 3)), (2, (2, 0)), (10, (4, 6))] {
        harness.run_apply(&[&updated_service.with_replicas(replicas)]).expect_exit_code(0);
        assert_eq!(count_tasks_by_pool(&harness, &web), expected_counts);
    }
}

#[test]
fn deregisters_and_replaces_interrupted_tasks_within_five_seconds() {
    let (mut harness, web) =
        (TestHarness::new(), build_service("web", 60).with_load_balancer().with_fargate_spot());
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness.list_task_ids(&web).iter().take(15).for_each(|id| harness.interrupt_task(id));
    harness.advance_seconds(5);
    let targets = harness.list_targets(&build_target_group_arn("web"));
    let draining_targets = targets.iter().filter(|(_, health)| *health == TargetHealth::Draining);
    assert_eq!(
        (draining_targets.count(), harness.get_manifest_stats(&web).launched_count),
        (15, 15)
    );
    harness.wait_for_images(&web, "60 app:1");
    harness.assert_no_leaks();
}

#[test]
fn does_not_count_spot_interruptions_as_revision_failures() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 6).with_load_balancer().with_fargate_spot(),
    );
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    for _ in 0..2 {
        harness.wait_for_images(&web, "6 app:1, 6 app:2");
        harness.list_task_ids(&web).iter().skip(6).for_each(|id| harness.interrupt_task(id));
    }
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).launched_count,
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (18, 6)
    );
}

#[test]
fn waits_and_reports_missing_spot_capacity_without_fallback() {
    let web = build_service("web", 6).with_fargate_spot().with_field("progressDeadlineSeconds", 60);
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::NoSpotCapacity.to_rule());
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(1);
    output.assert_waited_for("capacity");
    output.assert_diagnostic_contains("Capacity is unavailable at this time");
    assert_eq!(
        (count_tasks_by_pool(&harness, &web), harness.get_manifest_stats(&web).min_serving_count),
        ((0, 6), 6)
    );
}

#[test]
fn falls_back_to_on_demand_and_returns_to_spot() {
    let web = build_service("web", 12)
        .with_load_balancer()
        .with_fargate_spot()
        .with_field("spotFallback", true);
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness.inject_fault(InjectedFault::NoSpotCapacity.to_rule());
    harness.interrupt_spot_tasks(1.0);
    assert!(harness.wait_for_images(&web, "12 app:1") < seconds(15));
    harness.advance_seconds(300);
    assert_eq!(
        (count_tasks_by_pool(&harness, &web), harness.get_manifest_stats(&web).launched_count),
        ((12, 0), 12)
    );

    harness.clear_faults();
    harness.reset_stats();
    harness.advance_seconds(1200);
    assert_eq!(
        (count_tasks_by_pool(&harness, &web), harness.get_manifest_stats(&web).min_serving_count),
        ((0, 12), 12)
    );
    harness.assert_no_leaks();
}

#[test]
fn falls_back_to_on_demand_when_spot_quota_is_too_small() {
    let web = build_service("web", 12)
        .with_one_vcpu()
        .without_min_ready()
        .with_fargate_spot()
        .with_field("spotFallback", true);
    let mut harness = TestHarness::with_quick_timings();
    harness.set_quota(Limit::SpotVcpus, 8);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(count_tasks_by_pool(&harness, &web), (4, 8));
    assert!(harness.get_stats().limit_hits.is_empty());
}
