//! Preflight checks, which reject a release before any write.

use ecs_roll::model::{
    ApiOperation, CloudMapService, SecurityGroup, Subnet, TargetGroup, TargetKind,
};
use ecs_roll::sim::InjectedFault;
use insta::assert_snapshot;
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{
    Manifest, build_numbered_services, build_registry_arn, build_service, build_target_group_arn,
    to_refs,
};

const NETWORK: &str = "networkConfiguration.awsvpcConfiguration";
const ECR: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";

/// Builds a service that refers to every kind of resource that the preflight checks.
fn build_web() -> Manifest {
    let web = build_service("web", 2)
        .without_min_ready()
        .with_load_balancer()
        .with_cloud_map()
        .with_image(&format!("{ECR}/web:1"));
    let options = json!({"awslogs-group": "web", "awslogs-region": "us-east-1", "awslogs-stream-prefix": "web"});
    web.with_field(&format!("{NETWORK}.securityGroups"), vec!["sg-1"]).with_container_field(
        "logConfiguration",
        json!({"logDriver": "awslogs", "options": options}),
    )
}

/// Provisions an account for `build_web`, calls `modify_account`, applies `manifest`, and returns
/// the diagnostics. Asserts exit code 2 and no writes.
fn get_preflight_diagnostics(
    manifest: &Manifest,
    modify_account: impl FnOnce(&mut TestHarness),
) -> String {
    let mut harness = TestHarness::with_quick_timings();
    harness.provision_manifest_resources(&[&build_web()]);
    modify_account(&mut harness);
    let output = harness.run_apply_without_provisioning(&[manifest]).expect_exit_code(2);
    assert_eq!((harness.get_stats().count_writes(), harness.iter_items().count()), (0, 0));
    output.format_diagnostics()
}

fn modify_target_group(harness: &mut TestHarness, modify_group: impl FnOnce(&mut TargetGroup)) {
    let mut target_group =
        harness.get_target_group(&build_target_group_arn("web")).unwrap().clone();
    modify_group(&mut target_group);
    harness.add_target_group(target_group, 5);
}

#[test]
fn reports_each_missing_resource_with_hint() {
    let strategy = json!([{"capacityProvider": "missing", "weight": 1}]);
    let diagnostics = [
        get_preflight_diagnostics(&build_web().with_field("cluster", "staging"), |_| {}),
        get_preflight_diagnostics(&build_web(), |harness| harness.delete_subnet("subnet-b")),
        get_preflight_diagnostics(
            &build_web().with_field(&format!("{NETWORK}.securityGroups"), vec!["sg-2"]),
            |_| {},
        ),
        get_preflight_diagnostics(&build_web(), |harness| {
            harness.delete_target_group(&build_target_group_arn("web"))
        }),
        get_preflight_diagnostics(&build_web(), |harness| {
            harness.delete_cloud_map_service(&build_registry_arn("web"))
        }),
        get_preflight_diagnostics(&build_web().with_capacity_providers(strategy), |_| {}),
        get_preflight_diagnostics(&build_web().with_image(&format!("{ECR}/web:missing")), |_| {}),
        get_preflight_diagnostics(&build_web(), |harness| harness.delete_log_group("web")),
        get_preflight_diagnostics(&build_web().with_field("rollbackOnAlarms", vec!["5xx"]), |_| {}),
    ];
    assert_snapshot!(diagnostics.concat());
}

#[test]
fn reports_each_incompatible_resource_with_hint() {
    let vpc = || "vpc-other".to_owned();
    let srv_service =
        CloudMapService { record_types: vec!["SRV".into()], ..CloudMapService::default() };
    let subnet = Subnet {
        id: "subnet-c".into(),
        vpc: vpc(),
        zone: "us-east-1c".into(),
        available_address_count: 99,
    };
    let diagnostics = [
        get_preflight_diagnostics(&build_web(), |harness| harness.add_subnet(subnet)),
        get_preflight_diagnostics(&build_web(), |harness| {
            harness.add_security_group(SecurityGroup { id: "sg-1".into(), vpc: vpc() })
        }),
        get_preflight_diagnostics(&build_web(), |harness| {
            modify_target_group(harness, |group| group.kind = TargetKind::Instance)
        }),
        get_preflight_diagnostics(&build_web(), |harness| {
            modify_target_group(harness, |group| group.vpc = Some(vpc()))
        }),
        get_preflight_diagnostics(&build_web(), |harness| {
            modify_target_group(harness, |group| group.load_balancers.clear())
        }),
        get_preflight_diagnostics(&build_web(), |harness| {
            harness.add_cloud_map_service(build_registry_arn("web"), srv_service)
        }),
        get_preflight_diagnostics(
            &build_service("web", 2).with_ec2_launch_type("bridge").with_cloud_map(),
            |_| {},
        ),
    ];
    assert_snapshot!(diagnostics.concat());
}

#[test]
fn rejects_account_id_that_differs_from_account_manifest() {
    let diagnostics = get_preflight_diagnostics(&build_web(), |harness| {
        harness.account_spec.id = Some("999999999999".into())
    });
    assert!(diagnostics.contains("999999999999") && diagnostics.contains("123456789012"));
}

#[test]
fn changes_no_service_when_one_fails_preflight() {
    let (mut harness, api) = (TestHarness::with_quick_timings(), build_service("api", 1));
    harness
        .run_apply(&[&api, &build_web().with_image(&format!("{ECR}/web:missing"))])
        .expect_exit_code(2);
    assert_eq!(harness.get_stats().count_writes(), 0);
}

#[test]
fn rejects_scheduler_change_of_existing_service() {
    let web = build_service("web", 1).without_min_ready();
    for (deployed_manifest, changed_manifest) in
        [(&web, &web.with_native_scheduler()), (&web.with_native_scheduler(), &web)]
    {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[deployed_manifest]);
        harness
            .run_apply(&[changed_manifest])
            .expect_exit_code(2)
            .assert_diagnostic_contains("under a different");
        assert_eq!(harness.get_stats().count_writes(), 0);
    }
}

#[test]
fn skips_and_reports_check_that_iam_denies() {
    for operation in [
        ApiOperation::DescribeClusters,
        ApiOperation::DescribeSubnets,
        ApiOperation::DescribeSecurityGroups,
        ApiOperation::DescribeTargetGroups,
        ApiOperation::DescribeServices,
        ApiOperation::DescribeImages,
        ApiOperation::DescribeLogGroups,
        ApiOperation::ListServiceQuotas,
    ] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&build_web()]);
        harness.inject_fault(InjectedFault::Denied.for_operation(operation));
        let updated_service = build_web().with_image(&format!("{ECR}/web:2"));
        harness
            .run_apply(&[&updated_service])
            .expect_exit_code(0)
            .assert_transcript_contains(&operation.to_string());
    }
}

#[test]
fn succeeds_when_quota_usage_reads_are_denied() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 100).without_min_ready().with_target_groups(&["nlb"]),
    );
    harness.deploy_baseline(&[&web]);
    let read_operations = [
        ApiOperation::GetMetricStatistics,
        ApiOperation::DescribeNetworkInterfaces,
        ApiOperation::DescribeLoadBalancerAttributes,
        ApiOperation::DescribeTargetGroupAttributes,
    ];
    read_operations
        .into_iter()
        .for_each(|operation| harness.inject_fault(InjectedFault::Denied.for_operation(operation)));
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert!(
        read_operations.iter().all(|operation| harness.get_stats().errors.contains_key(operation))
    );
}

#[test]
fn batches_preflight_reads_across_services() {
    let (mut harness, services) = (
        TestHarness::with_quick_timings(),
        build_numbered_services(20, |name| {
            build_service(name, 1).without_min_ready().with_load_balancer()
        }),
    );
    harness.run_apply(&to_refs(&services)).expect_exit_code(0);
    for operation in [
        ApiOperation::DescribeClusters,
        ApiOperation::DescribeSubnets,
        ApiOperation::DescribeTargetGroups,
    ] {
        assert_eq!(harness.get_stats().count_calls_to(operation), 1, "{operation}");
    }
}
