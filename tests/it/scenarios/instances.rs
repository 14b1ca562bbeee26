//! Tasks on container instances: network modes, placement, managed scaling and DRAINING.

use ecs_roll::commands::{ApplyRequest, WaitOptions};
use ecs_roll::model::{ApiOperation, Limit, LimitValue, WaitReason};
use ecs_roll::sim::{InjectedFault, InstanceType};
use itertools::Itertools;
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{
    CLUSTER, Manifest, build_registry_arn, build_service, build_target_group_arn, load_specs,
};

fn build_managed_scaling_service(replicas: u32) -> Manifest {
    let strategy = json!([{"capacityProvider": "asg", "weight": 1}]);
    build_service("web", replicas)
        .without_min_ready()
        .with_ec2_launch_type("bridge")
        .with_capacity_providers(strategy)
}

#[test]
fn rolls_every_network_mode_with_load_balancer_and_cloud_map() {
    for network_mode in ["bridge", "host", "awsvpc"] {
        let web = build_service("web", 9)
            .with_ec2_launch_type(network_mode)
            .with_load_balancer()
            .with_cloud_map();
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "9 app:2", "{network_mode}");
        assert_eq!(
            (
                harness.get_manifest_stats(&web).min_serving_count,
                harness.get_manifest_stats(&web).launched_count
            ),
            (9, 9),
            "{network_mode}"
        );
        harness.assert_no_leaks();
    }
}

#[test]
fn registers_dynamic_host_ports_in_instance_targets_and_srv_records() {
    let web = build_service("web", 9)
        .without_min_ready()
        .with_ec2_launch_type("bridge")
        .with_load_balancer()
        .with_cloud_map();
    let mut harness = TestHarness::with_quick_timings();
    harness.run_apply(&[&web]).expect_exit_code(0);
    let tasks = harness.list_service_tasks(&web.get_key());
    let host_ports =
        tasks.iter().map(|task| task.containers[0].bindings[0].host_port).sorted().collect_vec();
    let targets = harness
        .list_targets(&build_target_group_arn("web"))
        .into_iter()
        .map(|(target, _)| target.port);
    let records = harness.list_cloud_map_instances(&build_registry_arn("web"));
    let records =
        records.iter().map(|record| record.attributes["AWS_INSTANCE_PORT"].parse::<u16>().unwrap());
    assert!(host_ports.len() == 9 && !host_ports.contains(&8080));
    assert_eq!(
        (targets.sorted().collect_vec(), records.sorted().collect_vec()),
        (host_ports.clone(), host_ports)
    );
}

#[test]
fn starts_awsvpc_tasks_without_throttles_or_extra_launches() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 150).without_min_ready().with_ec2_launch_type("awsvpc"),
    );
    harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("ec2.attach-eni");
    assert_eq!(
        (harness.get_stats().launched_task_count, harness.get_stats().limit_hits.len()),
        (150, 0)
    );
}

#[test]
fn honors_placement_constraints_and_strategies() {
    let web = build_service("web", 6).without_min_ready().with_ec2_launch_type("bridge");
    let count_instances = |web: &Manifest| {
        let mut harness = TestHarness::with_quick_timings();
        harness.run_apply(&[web]).expect_exit_code(0);
        harness
            .list_service_tasks(&web.get_key())
            .iter()
            .map(|task| task.container_instance.clone())
            .unique()
            .count()
    };
    assert_eq!(
        count_instances(
            &web.with_field("placementConstraints", json!([{"type": "distinctInstance"}]))
        ),
        6
    );
    assert_eq!(
        count_instances(
            &web.with_field("placementStrategy", json!([{"type": "binpack", "field": "cpu"}]))
        ),
        1
    );
}

#[test]
fn fails_early_with_ecs_reason_when_no_instance_meets_constraint() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_ec2_launch_type("bridge"));
    harness.deploy_baseline(&[&web]);
    let unsatisfiable_constraint =
        json!([{"type": "memberOf", "expression": "attribute:ecs.availability-zone == mars"}]);
    let output = harness
        .run_apply(&[&web.with_field("placementConstraints", unsatisfiable_constraint)])
        .expect_exit_code(1);
    output.assert_diagnostic_contains("MemberOf placement constraint unsatisfied.");
    output.assert_elapsed_under(30);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::StopTask), 0);
}

#[test]
fn fails_at_deadline_and_suggests_max_unavailable_when_host_port_is_in_use() {
    let web = build_service("web", 3)
        .with_ec2_launch_type("host")
        .with_load_balancer()
        .with_field("progressDeadlineSeconds", 60);
    let mut harness = TestHarness::with_quick_timings();
    harness.add_container_instances(CLUSTER, 3, &InstanceType::default());
    harness.deploy_baseline(&[&web]);
    let failed_output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(1);
    failed_output.assert_diagnostic_contains("RESOURCE:PORTS");
    failed_output.assert_diagnostic_contains("maxUnavailable");
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 3);

    harness.run_apply(&[&web.with_image("app:2").with_rolling_update(0, 1)]).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).min_serving_count),
        ("3 app:2".into(), 2)
    );
    harness.assert_no_leaks();
}

#[test]
fn stops_unhealthy_old_tasks_to_free_host_ports() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_ec2_launch_type("host").with_load_balancer(),
    );
    harness.add_container_instances(CLUSTER, 3, &InstanceType::default());
    harness.deploy_baseline(&[&web]);
    harness.list_task_ids(&web).iter().for_each(|id| harness.fail_health_checks(id));
    harness.advance_seconds(60);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:2");
    harness.assert_no_leaks();
}

#[test]
fn reports_wait_for_network_interfaces_on_instances() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 6).without_min_ready().with_ec2_launch_type("awsvpc"),
    );
    harness.add_container_instances(
        CLUSTER,
        3,
        &InstanceType { max_interfaces: 3, has_trunking: false, ..InstanceType::default() },
    );
    harness.deploy_baseline(&[&web]);
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    let is_eni_wait = |wait_reason: &WaitReason| matches!(wait_reason, WaitReason::Capacity { reason } if reason.contains("RESOURCE:ENI") && reason.contains("awsvpcTrunking"));
    assert!(output.iter_wait_reasons().any(is_eni_wait), "{}", output.format_transcript());
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 6);
}

#[test]
fn launches_within_provisioning_quota_under_managed_scaling() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_managed_scaling_service(700));
    harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("ecs.provisioning");
    assert_eq!(
        (harness.get_stats().launched_task_count, harness.get_stats().limit_hits.len()),
        (700, 0)
    );
}

#[test]
fn counts_external_provisioning_tasks_against_quota() {
    let (mut harness, web) = (TestHarness::new(), build_managed_scaling_service(60));
    harness.declare_limit(Limit::Provisioning, LimitValue::Quota(50));
    let other_service =
        build_service("other", 45).with_native_scheduler().with_ec2_launch_type("bridge");
    let other_service =
        other_service.with_capacity_providers(json!([{"capacityProvider": "asg", "weight": 1}]));
    harness.provision_manifest_resources(&[&other_service]);
    harness.deploy_service_externally(&load_specs(&[&other_service])[0]).unwrap();
    harness.advance_seconds(10);
    harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("ecs.provisioning");
    assert_eq!(
        (harness.get_manifest_stats(&web).launched_count, harness.get_stats().limit_hits.len()),
        (60, 0)
    );
}

#[test]
fn waits_when_run_task_reports_provisioning_quota_error() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_managed_scaling_service(200));
    harness.set_external_usage(Limit::Provisioning, 450);
    harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("ecs.provisioning");
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 200);
}

#[test]
fn fails_and_names_quota_when_cluster_cannot_add_instances() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_managed_scaling_service(40).with_one_vcpu().with_field("progressDeadlineSeconds", 60),
    );
    harness.declare_limit(Limit::ContainerInstancesPerCluster, LimitValue::Quota(2));
    let output = harness.run_apply(&[&web]).expect_exit_code(1);
    output.assert_diagnostic_contains("ecs.instances-per-cluster");
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 40);
}

#[test]
fn moves_tasks_off_draining_instance_without_losing_availability() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 12).with_ec2_launch_type("bridge").with_load_balancer(),
    );
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    let instance =
        harness.list_service_tasks(&web.get_key())[0].container_instance.clone().unwrap();
    harness.drain_container_instance(CLUSTER, &instance);
    harness.advance_seconds(120);
    assert!(
        harness
            .list_service_tasks(&web.get_key())
            .iter()
            .all(|task| task.container_instance.as_ref() != Some(&instance))
    );
    assert_eq!(
        (
            harness.get_manifest_stats(&web).serving_count,
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (12, 12)
    );
    harness.assert_no_leaks();
}

#[test]
fn replaces_tasks_of_draining_and_terminated_instances_on_next_apply() {
    let web = build_service("web", 12)
        .with_ec2_launch_type("bridge")
        .with_load_balancer()
        .with_cloud_map();
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    let tasks = harness.list_service_tasks(&web.get_key());
    let instances = tasks
        .iter()
        .filter_map(|task| task.container_instance.clone())
        .unique()
        .take(2)
        .collect_vec();
    harness.drain_container_instance(CLUSTER, &instances[0]);
    harness.terminate_container_instance(CLUSTER, &instances[1]);
    harness.advance_seconds(60);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert!(
        harness
            .list_service_tasks(&web.get_key())
            .iter()
            .all(|task| !instances.contains(task.container_instance.as_ref().unwrap()))
    );
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 12);
    harness.assert_no_leaks();
}

#[test]
fn succeeds_when_list_container_instances_is_denied() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).without_min_ready().with_ec2_launch_type("bridge"),
    );
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::Denied.for_operation(ApiOperation::ListContainerInstances));
    harness
        .run_apply(&[&web.with_image("app:2")])
        .expect_exit_code(0)
        .assert_transcript_contains("ecs:ListContainerInstances");
}

#[test]
fn waits_for_instances_in_empty_cluster_on_first_release() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).without_min_ready().with_ec2_launch_type("bridge"),
    );
    harness.provision_manifest_resources(&[&build_service("other", 1)]);
    let apply = harness.start_apply_request(
        ApplyRequest { services: load_specs(&[&web]), ..ApplyRequest::default() },
        WaitOptions::default(),
    );
    harness.advance_seconds(60);
    harness.add_container_instances(CLUSTER, 3, &InstanceType::default());
    let output = harness.wait_for_output(&apply).expect_exit_code(0);
    output.assert_waited_for("capacity");
    output.assert_elapsed_under(80);
}
