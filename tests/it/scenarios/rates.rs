//! Token buckets, external clients that drain them, and APIs that throttle or fail.

use ecs_roll::model::{ApiOperation, Limit, LimitValue, Rate, seconds};
use ecs_roll::sim::{InjectedFault, InsufficientTokensBehavior};

use super::command_output::CommandOutput;
use super::harness::TestHarness;
use super::manifest::{Manifest, build_numbered_services, build_service, to_refs};

/// Creates `services`, sets `limit` to `burst` and `rate`, and updates them. Asserts that the limit
/// is never exceeded.
#[track_caller]
fn run_rollout_under_rate_limit(
    limit: Limit,
    burst: f64,
    rate: f64,
    services: &[Manifest],
) -> CommandOutput {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&to_refs(services));
    harness.declare_limit(limit, LimitValue::Rate(Rate { burst, rate }));
    let updated_services: Vec<_> =
        services.iter().map(|service| service.with_image("app:2")).collect();
    let output = harness.run_apply(&to_refs(&updated_services)).expect_exit_code(0);
    assert_eq!(
        harness.get_stats().limit_hits.get(&limit),
        None,
        "{limit}\n{}",
        output.format_transcript()
    );
    harness.assert_no_leaks();
    output
}

#[test]
fn respects_and_names_each_launch_rate_limit() {
    let web = build_service("web", 40).without_min_ready();
    let cases = [
        (Limit::FargateLaunch, 10.0, 2.0, web.clone()),
        (Limit::SpotLaunch, 10.0, 2.0, web.with_fargate_spot()),
        (Limit::FargateRunTask, 1.0, 0.2, web.clone()),
        (Limit::TaskWrite, 2.0, 0.5, web.clone()),
        (Limit::CreateEni, 10.0, 2.0, web.with_ec2_launch_type("awsvpc")),
        (Limit::AttachEni, 10.0, 2.0, web.with_ec2_launch_type("awsvpc")),
    ];
    for (limit, burst, rate, web) in cases {
        run_rollout_under_rate_limit(limit, burst, rate, &[web])
            .assert_waited_for(limit.get_name());
    }
}

#[test]
fn respects_and_names_each_registration_rate_limit() {
    let web = build_service("web", 20).without_min_ready().with_load_balancer().with_cloud_map();
    let cases = [
        (Limit::ElbRegistration, 1.0, 0.1),
        (Limit::ElbAccount, 2.0, 0.3),
        (Limit::CloudMapRegister, 2.0, 1.0),
        (Limit::CloudMapDeregister, 2.0, 1.0),
    ];
    for (limit, burst, rate) in cases {
        run_rollout_under_rate_limit(limit, burst, rate, std::slice::from_ref(&web))
            .assert_waited_for(limit.get_name());
    }
}

#[test]
fn respects_and_names_each_service_update_rate_limit() {
    let services = build_numbered_services(6, |name| {
        build_service(name, 1).without_min_ready().with_native_scheduler()
    });
    for limit in [Limit::DefinitionWrite, Limit::ServiceWrite] {
        run_rollout_under_rate_limit(limit, 1.0, 0.25, &services)
            .assert_waited_for(limit.get_name());
    }
}

#[test]
fn respects_and_names_each_polling_rate_limit() {
    let web = build_service("web", 20).without_min_ready().with_load_balancer().with_cloud_map();
    let cases = [
        (Limit::TaskRead, web.clone()),
        (Limit::CloudMapOperation, web.clone()),
        (Limit::ServiceRead, web.with_native_scheduler()),
    ];
    for (limit, web) in cases {
        run_rollout_under_rate_limit(limit, 1.0, 0.2, &[web]).assert_waited_for(limit.get_name());
    }
}

#[test]
fn names_rate_limit_that_delays_preflight() {
    let services = build_numbered_services(4, |name| {
        build_service(name, 1).without_min_ready().with_cloud_map()
    });
    for limit in [Limit::CloudMapService, Limit::Ec2Read] {
        let add_security_group = |manifest: &Manifest| {
            manifest
                .with_field("networkConfiguration.awsvpcConfiguration.securityGroups", vec!["sg-1"])
        };
        let services: Vec<_> = services.iter().map(add_security_group).collect();
        run_rollout_under_rate_limit(limit, 1.0, 0.25, &services)
            .assert_waited_for(limit.get_name());
    }
}

#[test]
fn respects_resource_read_and_state_table_rate_limits() {
    let services = build_numbered_services(3, |name| {
        let service_with_alarm = build_service(name, 2)
            .with_field("rollbackOnAlarms", vec!["5xx"])
            .with_field("bakeSeconds", 10);
        service_with_alarm.without_min_ready().with_load_balancer().with_cloud_map()
    });
    for limit in [
        Limit::DefinitionRead,
        Limit::ClusterRead,
        Limit::Ec2Read,
        Limit::CloudMapList,
        Limit::CloudMapService,
        Limit::QuotaRead,
        Limit::AlarmRead,
    ] {
        run_rollout_under_rate_limit(limit, 1.0, 0.5, &services);
    }
    for limit in [Limit::TableRead, Limit::TableWrite] {
        run_rollout_under_rate_limit(limit, 2.0, 2.0, &services);
    }
}

#[test]
fn uses_lower_default_launch_rate_of_smaller_region() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 60).without_min_ready());
    harness.set_id_and_region("123456789012", "eu-south-1");
    harness.inject_fault(InjectedFault::Denied.for_operation(ApiOperation::ListServiceQuotas));
    harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("fargate.launch");
    assert_eq!(harness.get_stats().count_throttles(), 0);
}

#[test]
fn limits_own_calls_to_configured_rate_share() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 150).without_min_ready());
    harness.account_spec.rate_share_percent = 50;
    harness.set_external_rate(Limit::FargateLaunch, 10.0);
    harness.simulation.record_calls();
    harness.run_apply(&[&web]).expect_exit_code(0);
    let launch_times = harness.list_call_times(ApiOperation::RunTask);
    assert!(launch_times[14] - launch_times[0] >= seconds(9));
    assert_eq!(harness.get_stats().count_throttles(), 0);
}

#[test]
fn adapts_to_launch_rate_left_by_external_client() {
    for behavior in
        [InsufficientTokensBehavior::RejectAll, InsufficientTokensBehavior::LaunchPartially]
    {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 400).without_min_ready());
        harness.set_insufficient_tokens_behavior(behavior);
        harness.set_external_rate(Limit::FargateLaunch, 12.0);
        let output = harness.run_apply(&[&web]).expect_exit_code(0);
        output.assert_waited_for("fargate.launch");
        output.assert_elapsed_under(54);
        assert!(
            harness.get_stats().limit_hits[&Limit::FargateLaunch] <= 10,
            "{:?}",
            harness.get_stats()
        );
        assert_eq!(harness.get_manifest_stats(&web).launched_count, 400);
    }
}

#[test]
fn does_not_count_throttled_launch_as_failure() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 30).without_min_ready());
    harness.inject_fault(
        InjectedFault::Throttle.for_operation(ApiOperation::RunTask).with_max_count(6),
    );
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (harness.get_manifest_stats(&web).launched_count, harness.get_stats().count_throttles()),
        (30, 6)
    );
}

#[test]
fn charges_fargate_launches_to_eni_rate_after_ec2_throttle() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 200).without_min_ready());
    harness.set_fargate_eni_rate_limited(true);
    harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("ec2.attach-eni");
    assert!(harness.get_stats().failed_start_count < 120, "{:?}", harness.get_stats());
}

#[test]
fn registers_fifty_definitions_while_external_client_drains_bucket() {
    let (mut harness, services) = (
        TestHarness::with_quick_timings(),
        build_numbered_services(50, |name| build_service(name, 1).without_min_ready()),
    );
    harness.set_external_rate(Limit::DefinitionWrite, 0.5);
    harness
        .run_apply(&to_refs(&services))
        .expect_exit_code(0)
        .assert_waited_for("ecs.definition-write");
    assert!(
        services.iter().all(|service| harness.count_definition_revisions(service.get_name()) == 1)
    );
}

#[test]
fn reuses_task_definition_after_concurrent_registration_error() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).without_min_ready());
    harness.inject_fault(InjectedFault::DefinitionRace.to_rule().with_max_count(1));
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_stats().errors[&ApiOperation::RegisterTaskDefinition], 1);
    assert_eq!(harness.count_definition_revisions("web"), 1);
}

#[test]
fn delays_only_affected_service_while_register_targets_is_throttled() {
    let mut harness = TestHarness::with_quick_timings();
    let (web, worker) = (build_service("web", 30).with_load_balancer(), build_service("worker", 5));
    harness.deploy_baseline(&[&web, &worker]);
    harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::RegisterTargets));
    let apply = harness.start_apply(&[&web.with_image("app:2"), &worker.with_image("app:2")]);
    assert!(harness.wait_for_images(&worker, "5 app:2") < seconds(40));
    harness.advance_seconds(700);
    assert_eq!(harness.format_serving_images(&web), "30 app:1");

    harness.clear_faults();
    harness.reset_stats();
    harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for("backoff");
    assert_eq!(
        (
            harness.get_stats().count_calls_to(ApiOperation::RegisterTargets),
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (1, 30)
    );
}

#[test]
fn backs_off_and_rolls_other_services_while_cloud_map_throttles_or_fails() {
    for fault in [InjectedFault::Throttle, InjectedFault::ServerError] {
        let mut harness = TestHarness::with_quick_timings();
        let (api, worker) = (
            build_service("api", 30).without_min_ready().with_cloud_map(),
            build_service("worker", 30).without_min_ready(),
        );
        harness.deploy_baseline(&[&api, &worker]);
        harness.inject_fault(fault.for_operation(ApiOperation::RegisterInstance));
        let apply = harness.start_apply(&[&api.with_image("app:2"), &worker.with_image("app:2")]);
        harness.advance_seconds(20);
        assert_eq!(harness.format_serving_images(&worker), "30 app:2");
        assert_eq!(harness.format_serving_images(&api), "30 app:1");
        let failed_call_count = harness.get_stats().count_calls_to(ApiOperation::RegisterInstance);
        assert!(failed_call_count < 50, "{fault:?}: {failed_call_count}");

        harness.clear_faults();
        harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for("backoff");
        harness.assert_no_leaks();
    }
}

#[test]
fn polls_target_health_of_every_service_when_rate_is_saturated() {
    let mut harness = TestHarness::new();
    let services = build_numbered_services(20, |name| {
        build_service(name, 1).with_load_balancer().with_field("progressDeadlineSeconds", 200)
    });
    harness.deploy_baseline(&to_refs(&services));
    harness.declare_limit(Limit::ElbAccount, LimitValue::Rate(Rate { burst: 4.0, rate: 2.0 }));
    harness
        .declare_limit(Limit::DefinitionWrite, LimitValue::Rate(Rate { burst: 10.0, rate: 0.1 }));
    let controller = harness.start_controller();
    harness.advance_seconds(120);
    let updated_services: Vec<Manifest> =
        services.iter().map(|manifest| manifest.with_image("app:2")).collect();
    harness.send_manifests(&controller, &to_refs(&updated_services));
    harness.advance_seconds(1200);
    for manifest in &updated_services {
        assert_eq!(harness.format_serving_images(manifest), "1 app:2", "{}", manifest.get_name());
    }
}
