//! Quotas: surge is reduced to fit a quota, and a release that cannot fit fails with the quota's
//! name.

use ecs_roll::model::{ApiOperation, Limit, LimitValue};
use ecs_roll::sim::InjectedFault;
use insta::assert_snapshot;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service, build_target_group_arn};

/// Returns, per quota: the limit, a service of 12 tasks, the usage of those tasks, and the
/// additional usage of a wave of 3 tasks.
fn build_quota_cases() -> Vec<(Limit, Manifest, u32, u32)> {
    let web = build_service("web", 12).without_min_ready();
    vec![
        (Limit::FargateVcpus, web.with_one_vcpu(), 12, 3),
        (Limit::SpotVcpus, web.with_one_vcpu().with_fargate_spot(), 12, 3),
        (Limit::SubnetAddresses, web.clone(), 4, 1),
        (Limit::TargetsPerGroup, web.with_load_balancer(), 12, 3),
        (Limit::TargetsPerAlb, web.with_load_balancer(), 12, 3),
        (Limit::TargetsPerNlb, web.with_target_groups(&["nlb"]), 12, 3),
        (Limit::TargetsPerNlbZone, web.with_target_groups(&["nlb"]), 4, 1),
        (Limit::InstancesPerCloudMapService, web.with_cloud_map(), 12, 3),
        (Limit::InstancesPerNamespace, web.with_cloud_map(), 12, 3),
    ]
}

/// No AWS API reports a non-adjustable quota, so only the `Account` manifest can lower one.
fn set_quota(harness: &mut TestHarness, limit: Limit, quota: u32) {
    println!("{limit}");
    match limit {
        Limit::InstancesPerCloudMapService => {
            harness.declare_limit(limit, LimitValue::Quota(quota))
        }
        _ => harness.set_quota(limit, quota),
    }
}

#[test]
fn reduces_surge_to_fit_each_quota_and_names_it_in_wait_reason() {
    for (limit, web, usage, wave_usage) in build_quota_cases() {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        set_quota(&mut harness, limit, usage + wave_usage);
        let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        output.assert_waited_for(limit.get_name());
        assert_eq!(
            harness.get_stats().limit_hits.get(&limit),
            None,
            "{}",
            output.format_transcript()
        );
        assert_eq!(
            (
                harness.get_manifest_stats(&web).min_serving_count,
                harness.get_manifest_stats(&web).launched_count
            ),
            (12, 12)
        );
        harness.assert_no_leaks();
    }
}

#[test]
fn requires_max_unavailable_when_quota_is_full() {
    for (limit, web, usage, _) in build_quota_cases() {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        set_quota(&mut harness, limit, usage);
        let rejected_output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(1);
        rejected_output.assert_diagnostic_contains(limit.get_name());
        rejected_output.assert_diagnostic_contains("maxUnavailable");
        assert_eq!(
            harness.get_stats().count_writes(),
            0,
            "{}",
            rejected_output.format_transcript()
        );

        harness
            .run_apply(&[&web.with_image("app:2").with_rolling_update("100%", 3)])
            .expect_exit_code(0);
        assert_eq!(
            (
                harness.format_serving_images(&web),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            ("12 app:2".into(), 9)
        );
    }
}

#[test]
fn rejects_service_that_exceeds_quota_before_any_write() {
    let native_case =
        (Limit::TasksPerService, build_service("web", 12).with_native_scheduler(), 12, 0);
    for (limit, web, usage, _) in build_quota_cases().into_iter().chain([native_case]) {
        let mut harness = TestHarness::with_quick_timings();
        harness.declare_limit(limit, LimitValue::Quota(usage - 1));
        let output = harness.run_apply(&[&web]).expect_exit_code(1);
        output.assert_diagnostic_contains(limit.get_name());
        limit
            .get_spec()
            .quota_codes
            .into_iter()
            .for_each(|codes| output.assert_diagnostic_contains(codes.code));
        assert_eq!(
            (harness.get_stats().count_writes(), harness.iter_items().count()),
            (0, 0),
            "{limit}"
        );
    }
}

#[test]
fn rolls_100_tasks_ten_at_a_time_under_quota_of_110_vcpus() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 100).with_one_vcpu().without_min_ready().with_rolling_update("25%", 0),
    );
    harness.set_quota(Limit::FargateVcpus, 110);
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).min_serving_count,
            harness.get_manifest_stats(&web).max_alive_count
        ),
        (100, 110)
    );
    assert!(harness.get_stats().limit_hits.is_empty());
}

#[test]
fn stops_unready_tasks_before_launching_on_rollback_under_full_quota() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 12).with_one_vcpu().with_load_balancer().with_rolling_update(3, 3),
    );
    harness.set_quota(Limit::FargateVcpus, 12);
    harness.deploy_baseline(&[&web]);
    let output = harness.run_apply(&[&web.with_image("app:unhealthy")]).expect_exit_code(3);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).min_serving_count),
        ("12 app:1".into(), 9)
    );
    assert!(harness.get_stats().limit_hits.is_empty());
    assert_snapshot!(output.format_transcript());
}

#[test]
fn infers_unreadable_quota_from_limit_error() {
    let unreadable_cases =
        build_quota_cases().into_iter().filter(|(limit, ..)| limit.is_adjustable());
    for (limit, web, usage, wave_usage) in unreadable_cases {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        set_quota(&mut harness, limit, usage + wave_usage);
        harness.inject_fault(InjectedFault::Denied.for_operation(ApiOperation::ListServiceQuotas));
        let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        output.assert_transcript_contains("quotas are unknown");
        assert_eq!(
            (
                harness.format_serving_images(&web),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            ("12 app:2".into(), 12)
        );
        harness.assert_no_leaks();
    }
}

#[test]
fn subtracts_external_vcpu_usage_from_headroom() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 12).with_one_vcpu().without_min_ready(),
    );
    harness.set_quota(Limit::FargateVcpus, 40);
    harness.deploy_baseline(&[&web]);
    harness.set_external_usage(Limit::FargateVcpus, 24);
    harness
        .run_apply(&[&web.with_image("app:2")])
        .expect_exit_code(0)
        .assert_waited_for("fargate.vcpus");
    assert_eq!(
        (harness.get_manifest_stats(&web).max_alive_count, harness.get_stats().limit_hits.len()),
        (16, 0)
    );
}

#[test]
fn waits_for_regional_network_interface_quota() {
    for replicas in [12, 120] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", replicas).without_min_ready());
        harness.deploy_baseline(&[&web]);
        harness.set_quota(Limit::Interfaces, 1000 + replicas / 2);
        harness.set_external_usage(Limit::Interfaces, 1000);
        harness
            .run_apply(&[&web.with_image("app:2")])
            .expect_exit_code(0)
            .assert_waited_for("vpc.interfaces");
        assert_eq!(harness.get_manifest_stats(&web).min_serving_count, replicas);
    }
}

#[test]
fn counts_all_targets_against_nlb_zone_quota_with_cross_zone_enabled() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 12).without_min_ready().with_target_groups(&["nlb"]),
    );
    harness.deploy_baseline(&[&web]);
    let balancer =
        harness.get_target_group(&build_target_group_arn("nlb")).unwrap().load_balancers[0].clone();
    harness.set_cross_zone(&balancer, true);
    harness.set_quota(Limit::TargetsPerNlbZone, 18);
    harness
        .run_apply(&[&web.with_image("app:2")])
        .expect_exit_code(0)
        .assert_waited_for("elb.targets-per-nlb-zone");
    assert!(harness.get_stats().limit_hits.is_empty());
}

#[test]
fn suspends_deadline_while_another_rollout_holds_quota() {
    let mut harness = TestHarness::with_quick_timings();
    let slow_service = build_service("slow", 12).with_one_vcpu().with_field("minReadySeconds", 60);
    let short_deadline_service = build_service("hasty", 2)
        .with_one_vcpu()
        .without_min_ready()
        .with_field("progressDeadlineSeconds", 30);
    harness.set_quota(Limit::FargateVcpus, 16);
    harness.deploy_baseline(&[&slow_service, &short_deadline_service]);
    harness
        .run_apply(&[
            &slow_service.with_image("app:2"),
            &short_deadline_service.with_image("app:2"),
        ])
        .expect_exit_code(0);
    assert!(harness.get_stats().limit_hits.is_empty());
}

#[test]
fn reduces_surge_to_fit_state_table_target_limit() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 4).without_min_ready().with_target_groups(&["public", "inner"]),
    );
    harness.declare_limit(Limit::TargetsPerService, LimitValue::Quota(12));
    harness.deploy_baseline(&[&web]);
    harness
        .run_apply(&[&web.with_image("app:2")])
        .expect_exit_code(0)
        .assert_waited_for("dynamodb.targets-per-service");
    assert_eq!(harness.get_manifest_stats(&web).max_alive_count, 6);
    let rejected_output = harness.run_apply(&[&web.with_replicas(7)]).expect_exit_code(1);
    rejected_output.assert_diagnostic_contains(
        "requires 14 of dynamodb.targets-per-service of web, which allows 12",
    );
}
