//! Rollout outcomes and rate limiting under `scheduler: native`.

use ecs_roll::commands::{Action, ServiceOutcome};
use ecs_roll::model::{ApiOperation, Call, Limit};
use ecs_roll::sim::{CrashPoint, DurationRange, InjectedFault};
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::execution_modes::{ExecutionMode, run_in_each_mode};
use super::harness::TestHarness;
use super::manifest::{Manifest, build_numbered_services, build_service, load_specs, to_refs};

fn build_native_service() -> Manifest {
    build_service("web", 6).with_native_scheduler().with_load_balancer()
}

fn with_circuit_breaker(web: &Manifest) -> Manifest {
    web.with_field(
        "deploymentConfiguration.deploymentCircuitBreaker",
        json!({"enable": true, "rollback": true}),
    )
}

/// Returns the field names of each UpdateService call.
fn list_updated_fields(harness: &TestHarness) -> Vec<Vec<&str>> {
    let updates = harness.simulation.get_recorded_calls().iter().filter_map(|recorded_call| {
        match &recorded_call.call {
            Call::UpdateService(call) => Some(call.fields.keys().map(String::as_str).collect()),
            _ => None,
        }
    });
    updates.collect()
}

#[test]
fn sends_one_update_for_image_and_settings_change() {
    run_in_each_mode(|harness, mode| {
        harness.deploy_baseline(&[&build_native_service()]);
        harness.simulation.record_calls();
        let updated_service = build_native_service()
            .with_image("app:2")
            .with_replicas(8)
            .with_rolling_update(2, 0)
            .with_field("enableExecuteCommand", true);
        let mut release = mode.start_release(harness, &[&updated_service]);
        harness.advance_seconds(4);
        release.kill_and_restart_owner(harness);
        release.wait_for_output(harness).expect_exit_code(0);
        assert_eq!(
            list_updated_fields(harness),
            [["deploymentConfiguration", "desiredCount", "enableExecuteCommand", "taskDefinition"]]
        );
        assert_eq!(
            (
                harness.format_serving_images(&updated_service),
                harness.get_manifest_stats(&updated_service).max_alive_count
            ),
            ("8 app:2".into(), 10)
        );
        assert_eq!(harness.run_plan(&updated_service).action, Action::NoChange);
    });
}

#[test]
fn exits_3_with_cause_with_or_without_circuit_breaker() {
    let causes = [
        ("app:nopull", "CannotPullContainerError"),
        ("app:crash", "exited with code 1"),
        ("app:unhealthy", "health checks"),
    ];
    for web in [build_native_service(), with_circuit_breaker(&build_native_service())] {
        for (image, cause) in causes {
            let mut harness = TestHarness::with_quick_timings();
            harness.deploy_baseline(&[&web]);
            let output = harness.run_apply(&[&web.with_image(image)]).expect_exit_code(3);
            output.assert_diagnostic_contains(cause);
            output.assert_elapsed_under(120);
            assert_eq!(
                (
                    harness.format_serving_images(&web),
                    harness.get_manifest_stats(&web).min_serving_count
                ),
                ("6 app:1".into(), 6)
            );
            assert_eq!(harness.run_plan(&web).action, Action::NoChange);
        }
    }
}

#[test]
fn rolls_back_failing_release_in_every_execution_mode() {
    // ECS's circuit breaker can roll back within seconds, which removes the failed deployment from
    // DescribeServices.
    for (web, cause) in [
        (build_native_service(), "CannotPullContainerError"),
        (with_circuit_breaker(&build_native_service()), "start"),
    ] {
        run_in_each_mode(|harness, mode| {
            harness.deploy_baseline(&[&web]);
            let mut release = mode.start_release(harness, &[&web.with_image("app:nopull")]);
            harness.wait_until(30, |account| account.get_stats().launched_task_count > 0);
            release.kill_and_restart_owner(harness);
            release.wait_for_output(harness).expect_exit_code(3).assert_diagnostic_contains(cause);
            assert_eq!(harness.format_serving_images(&web), "6 app:1");
        });
    }
}

#[test]
fn exits_3_when_ecs_rolls_back_for_deployment_alarm() {
    let alarms = json!({"alarmNames": ["5xx"], "enable": true, "rollback": true});
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_native_service().with_field("deploymentConfiguration.alarms", alarms),
    );
    harness.deploy_baseline(&[&web]);
    let output = harness.run_apply(&[&web.with_image("app:alarm")]).expect_exit_code(3);
    assert_eq!(
        (
            harness.format_serving_images(&web),
            harness.get_stats().count_calls_to(ApiOperation::UpdateService)
        ),
        ("6 app:1".into(), 1)
    );
    assert_snapshot!(output.format_transcript());
}

#[test]
fn exits_1_on_failed_first_release_and_accepts_fix() {
    let mut harness = TestHarness::with_quick_timings();
    harness
        .run_apply(&[&build_native_service().with_image("app:nopull")])
        .expect_exit_code(1)
        .assert_diagnostic_contains("CannotPullContainerError");
    harness.run_apply(&[&build_native_service().with_image("app:nopull")]).expect_exit_code(1);
    harness.run_apply(&[&build_native_service()]).expect_exit_code(0);
}

#[test]
fn exits_4_and_keeps_external_deployment_that_supersedes_rollout() {
    for mode in [ExecutionMode::ApplyOnly, ExecutionMode::WithController] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&build_native_service()]);
        let release =
            mode.start_release(&mut harness, &[&build_native_service().with_image("app:2")]);
        harness.advance_seconds(4);
        harness
            .deploy_service_externally(
                &load_specs(&[&build_native_service().with_image("app:external")])[0],
            )
            .unwrap();
        release.wait_for_output(&mut harness).expect_exit_code(4);
        harness.advance_seconds(300);
        assert_eq!(harness.format_serving_images(&build_native_service()), "6 app:external");
    }
}

#[test]
fn supersedes_earlier_apply_and_rolls_back_to_last_available_revision() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_native_service()]);
    harness.get_timings_mut().fargate_start = DurationRange::from_secs(10, 10);
    let earlier_apply = harness.start_apply(&[&build_native_service().with_image("app:2")]);
    harness.advance_seconds(4);
    harness.run_apply(&[&build_native_service().with_image("app:nopull")]).expect_exit_code(3);
    harness.wait_for_output(&earlier_apply).expect_exit_code(4);
    assert_eq!(harness.format_serving_images(&build_native_service()), "6 app:1");
}

#[test]
fn deploys_once_and_succeeds_despite_stale_reads_and_lost_response() {
    let mut harness = TestHarness::with_quick_timings();
    harness.inject_fault(InjectedFault::StaleRead.to_rule());
    harness.inject_fault(
        InjectedFault::LostReply.for_operation(ApiOperation::CreateService).with_max_count(1),
    );
    harness.deploy_baseline(&[&build_native_service()]);
    harness.run_apply(&[&build_native_service().with_image("app:2")]).expect_exit_code(0);
    harness.inject_fault(
        InjectedFault::LostReply.for_operation(ApiOperation::UpdateService).with_max_count(1),
    );
    harness.run_apply(&[&build_native_service().with_image("app:3")]).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_stats().count_calls_to(ApiOperation::UpdateService),
            harness.get_manifest_stats(&build_native_service()).launched_count
        ),
        (2, 12)
    );
}

#[test]
fn resumes_apply_killed_at_update_service_without_second_update() {
    for crash_point in [CrashPoint::before_call(1), CrashPoint::after_call(1)] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&build_native_service()]);
        let killed_apply = harness.start_apply(&[&build_native_service().with_image("app:2")]);
        harness.simulation.set_crash_point(
            killed_apply.pid,
            crash_point.with_operation(ApiOperation::UpdateService),
        );
        assert!(harness.simulation.wait_for_exit(&killed_apply).is_none());
        harness.run_apply(&[&build_native_service().with_image("app:2")]).expect_exit_code(0);
        assert_eq!(
            (
                harness.get_stats().count_calls_to(ApiOperation::UpdateService),
                harness.get_manifest_stats(&build_native_service()).launched_count
            ),
            (1, 6)
        );
    }
}

#[test]
fn keeps_autoscaler_count_through_release_and_rollback_when_replicas_is_omitted() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_native_service().with_field("replicas", Value::Null),
    );
    harness.deploy_baseline(&[&web]);
    harness.update_service_externally(&web.get_key(), json!({"desiredCount": 9})).unwrap();
    harness.advance_seconds(60);
    harness.simulation.record_calls();
    harness.run_apply(&[&web.with_image("app:nopull")]).expect_exit_code(3);
    assert_eq!(harness.format_serving_images(&web), "9 app:1");

    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(5);
    harness.update_service_externally(&web.get_key(), json!({"desiredCount": 14})).unwrap();
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "14 app:2");
    assert_eq!(list_updated_fields(&harness), [["taskDefinition"]; 3]);

    let plan = harness.run_plan(&web.with_image("app:2").with_replicas(5));
    assert_eq!((plan.previous_replicas, plan.replicas), (Some(14), 5));
}

#[test]
fn rejects_immutable_field_change_and_keeps_omitted_field() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_native_service());
    harness.deploy_baseline(&[&web.with_field("enableExecuteCommand", true)]);
    let rejected_output =
        harness.run_apply(&[&web.with_ec2_launch_type("awsvpc")]).expect_exit_code(2);
    rejected_output.assert_diagnostic_contains("ECS cannot change launchType");
    assert_eq!(
        harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
        &ServiceOutcome::Unchanged
    );
    assert_eq!(harness.get_stats().count_writes(), 0);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        harness.get_ecs_service(&web.get_key()).unwrap().document["enableExecuteCommand"],
        true
    );
}

#[test]
fn fails_rollout_of_externally_deleted_service_and_recreates_it_on_apply() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_native_service()]);
    let apply = harness.start_apply(&[&build_native_service().with_image("app:2")]);
    harness.advance_seconds(4);
    harness.delete_service_externally(&build_native_service().get_key());
    harness.wait_for_output(&apply).expect_exit_code(1).assert_diagnostic_contains("deleted");
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::CreateService), 0);
    harness.run_apply(&[&build_native_service()]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&build_native_service()), "6 app:1");
}

#[test]
fn reports_ecs_service_event_for_stalled_deployment() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_native_service().with_field("progressDeadlineSeconds", 60),
    );
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::NoCapacity.to_rule());
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(1);
    output.assert_diagnostic_contains("Capacity is unavailable");
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 6);
}

#[test]
fn supports_daemon_and_blue_green_strategies() {
    let daemon = build_service("web", 1)
        .with_native_scheduler()
        .with_ec2_launch_type("bridge")
        .with_field("schedulingStrategy", "DAEMON");
    let blue_green_service = build_native_service().with_field(
        "deploymentConfiguration",
        json!({"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 15}),
    );
    for web in [daemon.with_field("replicas", Value::Null), blue_green_service] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        assert_eq!(
            (harness.format_serving_images(&web), harness.get_manifest_stats(&web).alive_count),
            ("6 app:2".into(), 6)
        );
    }
}

#[test]
fn updates_sixty_services_at_definition_write_rate_without_throttles() {
    let (mut harness, services) = (
        TestHarness::with_quick_timings(),
        build_numbered_services(60, |name| {
            build_service(name, 1).with_native_scheduler().without_min_ready()
        }),
    );
    harness.provision_manifest_resources(&to_refs(&services));
    load_specs(&to_refs(&services))
        .iter()
        .for_each(|spec| drop(harness.deploy_service_externally(spec).unwrap()));
    harness.advance_seconds(120);
    let updated_services: Vec<_> =
        services.iter().map(|service| service.with_image("app:2")).collect();
    let apply = harness.start_apply(&to_refs(&updated_services));
    harness.advance_seconds(45);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::UpdateService), 60);
    harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for("ecs.definition-write");
    assert_eq!(harness.get_stats().count_throttles(), 0);
}

#[test]
fn admits_rollouts_within_launch_rate_and_vcpu_quota() {
    let services = build_numbered_services(6, |name| {
        build_service(name, 40)
            .with_native_scheduler()
            .with_one_vcpu()
            .with_load_balancer()
            .without_min_ready()
    });
    let updated_services: Vec<_> =
        services.iter().map(|service| service.with_image("app:2")).collect();
    for (quota, limit) in [(1000, Limit::FargateLaunch), (330, Limit::FargateVcpus)] {
        let mut harness = TestHarness::with_quick_timings();
        harness.set_quota(Limit::FargateVcpus, quota);
        harness.deploy_baseline(&to_refs(&services));
        let apply = harness.start_apply(&to_refs(&updated_services));
        harness.advance_seconds(1);
        assert_eq!(harness.get_stats().count_calls_to(ApiOperation::UpdateService), 2, "{limit}");
        harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for(limit.get_name());
        assert_eq!(harness.get_stats().limit_hits.get(&Limit::FargateLaunch), None);
    }
}

#[test]
fn starts_no_deployment_for_settings_only_change() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_native_service()]);
    let updated_service = build_native_service()
        .with_rolling_update(1, 1)
        .with_field("healthCheckGracePeriodSeconds", 90);
    harness.run_apply(&[&updated_service]).expect_exit_code(0).assert_elapsed_under(10);
    assert_eq!(
        harness.run_apply(&[&updated_service]).expect_exit_code(0).get_outcome(&updated_service),
        &ServiceOutcome::Unchanged
    );
    assert_eq!(
        (harness.get_stats().count_writes(), harness.get_stats().launched_task_count),
        (1, 0)
    );
}

#[test]
fn restores_service_fields_and_count_on_rollback() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_native_service()]);
    let updated_service = build_native_service()
        .with_image("app:crash")
        .with_replicas(9)
        .with_target_groups(&["other"])
        .with_cloud_map();
    harness
        .run_apply(&[&updated_service.with_field("enableExecuteCommand", true)])
        .expect_exit_code(3);
    assert_eq!(
        (
            harness.format_serving_images(&updated_service),
            harness.run_plan(&build_native_service()).action
        ),
        ("6 app:1".into(), Action::NoChange)
    );
    let live_document = harness.get_ecs_service(&updated_service.get_key()).unwrap().document;
    assert_eq!(
        (&live_document["serviceRegistries"], &live_document["enableExecuteCommand"]),
        (&json!([]), &json!(false))
    );
}

#[test]
fn updates_service_with_zero_replicas() {
    for web in
        [build_native_service().with_replicas(0), build_service("web", 0).with_load_balancer()]
    {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        harness.run_apply(&[&web.with_image("app:2").with_replicas(2)]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "2 app:2");
    }
}

#[test]
fn finishes_bridge_release_that_outlasts_container_instance_cache() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 2)
            .with_native_scheduler()
            .with_ec2_launch_type("bridge")
            .with_load_balancer(),
    );
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness
        .run_apply(&[&web.with_image("app:2").with_field("minReadySeconds", 400)])
        .expect_exit_code(0);
}
