//! When a task starts to receive traffic, and how long it drains before it is stopped.

use std::time::Duration;

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{ApiOperation, Target, TargetHealth, seconds};
use ecs_roll::sim::{DurationRange, ImageBehavior, InjectedFault};
use insta::assert_snapshot;

use super::harness::TestHarness;
use super::manifest::{
    Manifest, build_registry_arn, build_service, build_target_group_arn, load_specs,
};

/// Updates a one-task service, and returns the time from the first `deregister_operation` call to
/// StopTask.
fn measure_drain_time(
    mut harness: TestHarness,
    web: &Manifest,
    deregister_operation: ApiOperation,
) -> Duration {
    harness.deploy_baseline(&[web]);
    harness.simulation.record_calls();
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(web).min_serving_count, 1);
    harness.list_call_times(ApiOperation::StopTask)[0]
        - harness.list_call_times(deregister_operation)[0]
}

#[test]
fn deregisters_old_task_after_new_task_serves_for_30_seconds_by_default() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(60, |account| account.count_serving_tasks(&web.get_key()) == 2);
    let min_ready_duration = harness.wait_until(60, |account| {
        account.get_stats().count_calls_to(ApiOperation::DeregisterTargets) > 0
    });
    assert!((seconds(30)..seconds(33)).contains(&min_ready_duration), "{min_ready_duration:?}");
}

#[test]
fn drains_for_20_seconds_or_120_behind_nlb_by_default() {
    let web = build_service("web", 1);
    let cases = [
        (web.with_load_balancer(), 20),
        (web.with_target_groups(&["nlb"]), 120),
        (web.with_target_groups(&["web", "nlb"]), 120),
        (web.with_load_balancer().with_field("minDrainSeconds", 0), 5),
        (web.with_load_balancer().with_field("minDrainSeconds", 45), 45),
    ];
    for (web, min_seconds) in cases {
        let drain_duration = measure_drain_time(
            TestHarness::with_quick_timings(),
            &web,
            ApiOperation::DeregisterTargets,
        );
        assert!(
            (seconds(min_seconds)..seconds(min_seconds + 3)).contains(&drain_duration),
            "{drain_duration:?}, not {min_seconds}"
        );
    }
}

#[test]
fn waits_for_longer_deregistration_delay() {
    let drain_duration = measure_drain_time(
        TestHarness::new(),
        &build_service("web", 1).with_load_balancer(),
        ApiOperation::DeregisterTargets,
    );
    assert!((seconds(300)..seconds(303)).contains(&drain_duration), "{drain_duration:?}");
}

#[test]
fn waits_for_cloud_map_operation_and_dns_ttl_before_stop() {
    let mut harness = TestHarness::new();
    harness.get_timings_mut().operation = DurationRange::from_secs(10, 10);
    let drain_duration = measure_drain_time(
        harness,
        &build_service("web", 1).with_cloud_map(),
        ApiOperation::DeregisterInstance,
    );
    assert!((seconds(70)..seconds(75)).contains(&drain_duration), "{drain_duration:?}");
}

#[test]
fn keeps_old_task_until_new_task_is_healthy_in_every_target_group() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 1).with_target_groups(&["web", "nlb"]),
    );
    harness.deploy_baseline(&[&web]);
    harness.get_timings_mut().nlb_registration = DurationRange::from_secs(180, 180);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(200);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::DeregisterTargets), 0);
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 1);
}

#[test]
fn does_not_stop_task_while_deregistration_fails() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::DeregisterTargets));
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(300);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::StopTask), 0);
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for("backoff");
    harness.assert_no_leaks();
}

#[test]
fn registers_task_in_cloud_map_only_after_health_checks_pass() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_health_check().with_cloud_map(),
    );
    harness.deploy_baseline(&[&web]);
    let output = harness.run_apply(&[&web.with_image("app:unhealthy")]).expect_exit_code(3);
    output.assert_diagnostic_contains("failed the health check of container app");
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::RegisterInstance), 0);
}

#[test]
fn retries_failed_cloud_map_operations() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 9).with_cloud_map());
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::FailedOperation.to_rule().with_period(3));
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (
            harness.list_cloud_map_instances(&build_registry_arn("web")).len(),
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (9, 9)
    );
    harness.assert_no_leaks();
}

#[test]
fn reregisters_draining_tasks_on_rollback_without_launching() {
    let (mut harness, web) = (TestHarness::new(), build_service("web", 6).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let old_tasks = harness.list_task_ids(&web);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_for_images(&web, "6 app:2");
    harness.run_rollout_command(&web, RolloutCommand::Abort).expect_exit_code(0);
    let output = harness.wait_for_output(&apply).expect_exit_code(3);
    assert_eq!(
        (
            harness.list_task_ids(&web),
            harness.get_manifest_stats(&web).launched_count,
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (old_tasks, 6, 6)
    );
    harness.assert_no_leaks();
    assert_snapshot!(output.format_transcript());
}

#[test]
fn fails_rollout_immediately_when_target_is_unused() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_target_groups(&["other"])]);
    harness.wait_until(10, |account| account.get_stats().launched_task_count > 0);
    let mut detached_group =
        harness.get_target_group(&build_target_group_arn("other")).unwrap().clone();
    detached_group.load_balancers.clear();
    harness.add_target_group(detached_group, 5);
    harness.advance_seconds(10);
    assert!(
        harness.format_process_transcript(apply.pid).contains("started rollback"),
        "{}",
        harness.format_process_transcript(apply.pid)
    );
    harness
        .wait_for_output(&apply)
        .expect_exit_code(3)
        .assert_diagnostic_contains("target group other sends no traffic");
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 3);
    harness.assert_no_leaks();
}

#[test]
fn treats_disabled_health_check_as_absent() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.provision_manifest_resources(&[&web]);
    harness.disable_health_check(&build_target_group_arn("web"));
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 3);
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    harness.assert_no_leaks();
}

#[test]
fn tolerates_slow_start_only_within_grace_period() {
    let web = build_service("web", 3).with_load_balancer();
    for (grace_seconds, exit_code) in [(120, 0), (0, 3)] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.set_image_behavior("app:2", ImageBehavior::SlowStart { duration: seconds(60) });
        harness
            .run_apply(&[&web
                .with_image("app:2")
                .with_field("healthCheckGracePeriodSeconds", grace_seconds)])
            .expect_exit_code(exit_code);
        assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 3);
    }
}

#[test]
fn empties_old_target_group_when_moving_to_another() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_load_balancer().with_cloud_map(),
    );
    harness.deploy_baseline(&[&web]);
    harness
        .run_apply(&[&web
            .with_target_groups(&["other"])
            .with_field("serviceRegistries", serde_json::json!([]))])
        .expect_exit_code(0);
    assert_eq!(
        (
            harness.list_targets(&build_target_group_arn("web")).len(),
            harness.list_targets(&build_target_group_arn("other")).len()
        ),
        (0, 3)
    );
    assert!(harness.list_cloud_map_instances(&build_registry_arn("web")).is_empty());
}

#[test]
fn ignores_external_tasks_and_targets_in_shared_group_and_family() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 6).with_load_balancer());
    let legacy_service = build_service("legacy", 3)
        .with_native_scheduler()
        .with_target_groups(&["web"])
        .with_field("taskDefinition.family", "web");
    harness.provision_manifest_resources(&[&legacy_service]);
    harness.deploy_service_externally(&load_specs(&[&legacy_service])[0]).unwrap();
    let external_target = Target { id: "192.0.2.1".into(), port: 80 };
    harness.register_target_externally(&build_target_group_arn("web"), &external_target);
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
    let targets = harness.list_targets(&build_target_group_arn("web"));
    let active_targets = targets.iter().filter(|(_, health)| *health != TargetHealth::Draining);
    assert_eq!(
        (active_targets.count(), harness.get_manifest_stats(&legacy_service).min_serving_count),
        (4, 3)
    );
}
