use itertools::Itertools;
use serde_json::json;

use super::fixture::*;

fn with_container_instances(
    instance_count: u32,
    instance_type: InstanceType,
    fields: serde_json::Value,
) -> TestService {
    let mut account = Account::new(1).with_timings(Timings::quick().without_jitter());
    account.add_container_instances("prod", instance_count, &instance_type);
    TestService::from_account(account, with_field(fields, "launchType", "EC2".into()))
}

fn get_launch_failure_reason(service: &mut TestService) -> String {
    service.launch_tasks(1).unwrap().failures.remove(0).reason
}

#[test]
fn releases_vcpus_only_when_task_has_stopped() {
    let mut service = TestService::new(build_fargate_fields());
    service.account.set_quota(Limit::FargateVcpus, 6);
    service.account.set_external_usage(Limit::FargateVcpus, 2);
    let launch_result = service.launch_tasks(5).unwrap();
    assert_eq!(
        (launch_result.tasks.len(), launch_result.failures[0].cause),
        (4, RunTaskFailureCause::VcpuQuota)
    );
    let metric_request = GetMetricStatistics { is_spot: false, now: service.account.now() };
    assert_eq!(service.account.send_request(metric_request), Ok(Some(6.0)));
    let quotas_request = ListServiceQuotas {
        service: "fargate".into(),
        code: Some("L-3032A538".into()),
        page_token: None,
    };
    assert_eq!(
        service.account.send_request(quotas_request).unwrap().items,
        [("L-3032A538".into(), 6.0)]
    );

    service.advance_seconds(3);
    service.stop_task(&launch_result.tasks[0]);
    assert!(service.launch_tasks(1).unwrap().tasks.is_empty());
    service.advance_seconds(2);
    assert_eq!(service.launch_tasks(1).unwrap().tasks.len(), 1);
}

#[test]
fn uses_separate_spot_limits_and_two_minute_interruption_notice() {
    let mut service =
        TestService::new(with_capacity_provider("FARGATE_SPOT", build_fargate_fields()));
    service.account.set_rate(Limit::FargateLaunch, 0.0, 0.0);
    service.account.set_quota(Limit::FargateVcpus, 0);
    let task = service.start_tasks(1).remove(0);
    assert_eq!(service.account.interrupt_spot_tasks(1.0).len(), 1);
    service.advance_seconds(119);
    assert_eq!(
        (service.get_current_task(&task).status, service.get_stop_cause(&task)),
        (TaskStatus::Running, Some(StopCause::Interrupted))
    );
    service.advance_seconds(3);
    assert_eq!(service.get_current_task(&task).status, TaskStatus::Stopped);
}

#[test]
fn fails_task_in_full_subnet_and_reuses_released_address() {
    let mut service = TestService::new(build_fargate_fields());
    service.account.set_quota(Limit::SubnetAddresses, 1);
    let tasks = service.start_tasks(3);
    assert_eq!(tasks.iter().map(|task| task.zone.clone()).unique().count(), 3);
    assert_eq!(service.start_tasks(1)[0].stop.as_ref().unwrap().cause, StopCause::NoAddresses);
    service.stop_task(&tasks[0]);
    service.advance_seconds(2);
    let ips: Vec<_> = service.start_tasks(3).iter().filter_map(|task| task.ip.clone()).collect();
    assert_eq!(ips, [tasks[0].ip.clone().unwrap()]);
}

#[test]
fn enforces_interface_quota_per_zone() {
    let mut service = TestService::new(build_fargate_fields());
    service.account.set_quota(Limit::Interfaces, 2);
    assert_eq!(service.start_tasks(9).iter().filter(|task| task.is_running()).count(), 6);
    assert_eq!(
        service
            .account
            .send_request(DescribeNetworkInterfaces { page_token: None })
            .unwrap()
            .items
            .len(),
        6
    );
}

#[test]
fn stops_tasks_and_rejects_launches_in_failed_zone() {
    let mut service = TestService::new(build_fargate_fields());
    service.start_tasks(6);
    service.account.fail_zone(&"us-east-1a".into());
    assert_eq!(service.get_stats().serving_count, 4);
    let mut request = service.build_run_task(1);
    request.network.as_mut().unwrap().subnets.truncate(1);
    assert_eq!(
        service.account.send_request(request).unwrap().failures[0].cause,
        RunTaskFailureCause::NoCapacity
    );
}

#[test]
fn rejects_placement_without_cpu_memory_ports_or_interfaces() {
    let default_type = InstanceType::default;
    for (instance_type, fields, expected_reason) in [
        (InstanceType { cpu_units: 2048, ..default_type() }, json!({}), "RESOURCE:CPU"),
        (InstanceType { memory_mib: 4096, ..default_type() }, json!({}), "RESOURCE:MEMORY"),
        (
            InstanceType { max_interfaces: 2, ..default_type() },
            build_fargate_fields(),
            "RESOURCE:ENI",
        ),
    ] {
        let mut service = with_container_instances(1, instance_type, fields);
        let tasks = service.start_tasks(2);
        assert_eq!(get_launch_failure_reason(&mut service), expected_reason);
        service.stop_task(&tasks[0]);
        service.advance_seconds(2);
        assert!(service.start_tasks(1)[0].is_running());
    }
    let mut service = with_container_instances(1, default_type(), json!({}));
    let ports = service
        .start_tasks(2)
        .iter()
        .map(|task| task.containers[0].bindings[0].host_port)
        .collect_vec();
    assert_eq!(ports, [32768, 32769]);
    service.edit_container("portMappings", json!([{"containerPort": 8080, "hostPort": 80}]));
    service.start_tasks(1);
    assert_eq!(get_launch_failure_reason(&mut service), "RESOURCE:PORTS");
}

#[test]
fn applies_placement_strategies_and_constraints_and_skips_draining_instance() {
    let count_placements = |fields| {
        let mut service = with_container_instances(6, InstanceType::default(), fields);
        let first_instance_arn = service.account.get_container_instances("prod").remove(0).arn;
        service.account.drain_container_instance("prod", &first_instance_arn);
        let tasks = service.start_tasks(10);
        assert!(
            tasks.iter().all(|task| task.container_instance.as_ref() != Some(&first_instance_arn))
        );
        (tasks.len(), tasks.iter().map(|task| task.container_instance.clone()).unique().count())
    };
    assert_eq!(
        count_placements(json!({"placementStrategy": [{"type": "binpack", "field": "cpu"}]})),
        (10, 1)
    );
    assert_eq!(
        count_placements(json!({"placementStrategy": [{"type": "spread", "field": "host"}]})),
        (10, 5)
    );
    assert_eq!(
        count_placements(json!({"placementConstraints": [{"type": "distinctInstance"}]})),
        (5, 5)
    );
    let zone_constraint =
        json!({"type": "memberOf", "expression": "attribute:ecs.availability-zone == us-east-1a"});
    assert_eq!(count_placements(json!({"placementConstraints": [zone_constraint]})), (10, 1));
}

#[test]
fn fails_awsvpc_tasks_on_instances_when_interface_bucket_is_empty() {
    let mut service = with_container_instances(6, InstanceType::default(), build_fargate_fields());
    let tasks = (0..6).flat_map(|_| service.launch_tasks(10).unwrap().tasks).collect_vec();
    service.advance_seconds(3);
    let causes = tasks.iter().filter_map(|task| service.get_stop_cause(task)).collect_vec();
    assert_eq!(causes, [StopCause::InterfaceThrottled; 10]);
}

#[test]
fn scales_out_for_at_most_500_waiting_tasks() {
    let mut service = TestService::new(with_capacity_provider("asg", json!({})));
    service.account.set_external_usage(Limit::Provisioning, 20);
    (0..48).for_each(|_| drop(service.launch_tasks(10).unwrap()));
    assert_eq!(get_error_kind(service.launch_tasks(1)), ApiErrorKind::QuotaReached);
    service.advance_seconds(4);
    assert_eq!(service.get_stats().serving_count, 0);
    service.advance_seconds(3);
    assert_eq!(
        (service.get_stats().serving_count, service.account.get_container_instances("prod").len()),
        (480, 30)
    );
    assert_eq!(service.launch_tasks(10).unwrap().tasks.len(), 10);
}

#[test]
fn places_waiting_task_on_released_capacity_or_times_out_after_30_minutes() {
    let mut service = TestService::new(with_capacity_provider("asg", json!({})));
    service.account.add_capacity_provider(
        "prod",
        "asg",
        InstanceType { cpu_units: 1024, ..InstanceType::default() },
        1,
    );
    let tasks = service.start_tasks(3);
    service.advance_seconds(60);
    service.stop_task(&tasks[0]);
    service.advance_seconds(1800);
    assert!(service.get_current_task(&tasks[1]).is_running());
    assert_eq!(service.get_stop_cause(&tasks[2]), Some(StopCause::NoCapacity));
    assert_eq!(service.account.state.cluster_capacity["prod"].provisioning_count, 0);
}

#[test]
fn rejects_run_task_in_cluster_without_instances() {
    let mut service = with_container_instances(1, InstanceType::default(), json!({}));
    let task = service.start_tasks(1).remove(0);
    service.account.terminate_container_instance("prod", task.container_instance.as_ref().unwrap());
    assert_eq!(service.get_stop_cause(&task), Some(StopCause::Interrupted));
    assert_eq!(get_error_kind(service.launch_tasks(1)), ApiErrorKind::NoCapacity);
}
