use super::fixture::*;

#[test]
fn marks_alb_target_healthy_after_one_check_and_drains_for_full_delay() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    let tasks = service.start_tasks(1);
    service.register_targets(&tasks).unwrap();
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Initial));
    service.advance_seconds(1);
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Healthy));
    service.deregister_target(&tasks[0]);
    service.advance_seconds(4);
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Draining));
    service.advance_seconds(1);
    assert_eq!(service.describe_health(&tasks[0]), None);
}

#[test]
fn marks_nlb_target_healthy_after_healthy_threshold() {
    let mut service = TestService::new(with_target_group(NLB_GROUP_ARN, build_fargate_fields()));
    let tasks = service.start_tasks(1);
    service.register_targets(&tasks).unwrap();
    service.advance_seconds(22);
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Initial));
    service.advance_seconds(1);
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Healthy));
}

#[test]
fn restores_draining_target_on_reregistration() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    let tasks = service.start_serving_tasks(1);
    service.deregister_target(&tasks[0]);
    service.advance_seconds(2);
    service.register_targets(&tasks).unwrap();
    service.advance_seconds(10);
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Healthy));
}

#[test]
fn marks_stopped_task_target_unhealthy_after_two_checks() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    let task = service.start_serving_tasks(1).remove(0);
    service.account.crash_task(&task.id);
    service.advance_seconds(9);
    assert_eq!(service.describe_health(&task), Some(TargetHealth::Healthy));
    service.advance_seconds(1);
    assert!(matches!(service.describe_health(&task), Some(TargetHealth::Unhealthy(_))));
}

#[test]
fn reports_unchecked_and_not_in_use_target_health() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    let tasks = service.start_tasks(2);
    service.account.disable_health_check(&ALB_GROUP_ARN.into());
    service.register_targets(&tasks[..1]).unwrap();
    assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Unchecked));
    let group = service.account.get_target_group(&ALB_GROUP_ARN.into()).unwrap().clone();
    service.account.add_target_group(TargetGroup { load_balancers: Vec::new(), ..group }, 5);
    service.register_targets(&tasks[1..]).unwrap();
    service.advance_seconds(60);
    assert!(matches!(service.describe_health(&tasks[1]), Some(TargetHealth::NotInUse(_))));
}

#[test]
fn rejects_whole_call_at_each_target_quota_counting_draining_targets() {
    for (group, limit, quota) in [
        (ALB_GROUP_ARN, Limit::TargetsPerGroup, 3),
        (ALB_GROUP_ARN, Limit::TargetsPerAlb, 3),
        (NLB_GROUP_ARN, Limit::TargetsPerNlb, 3),
        (NLB_GROUP_ARN, Limit::TargetsPerNlbZone, 1),
    ] {
        let mut service = TestService::new(with_target_group(group, build_fargate_fields()));
        service.account.set_quota(limit, quota);
        let tasks = service.start_tasks(4);
        assert_eq!(get_error_kind(service.register_targets(&tasks)), ApiErrorKind::QuotaReached);
        service.register_targets(&tasks[..3]).unwrap();
        service.deregister_target(&tasks[0]);
        assert_eq!(
            get_error_kind(service.register_targets(&tasks[3..])),
            ApiErrorKind::QuotaReached
        );
        service.advance_seconds(5);
        service.register_targets(&tasks[3..]).unwrap();
        assert_eq!(service.account.get_stats().limit_hits, [(limit, 2)].into());
    }
}

#[test]
fn stops_serving_when_target_group_is_deleted() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    service.request_replicas(2);
    let tasks = service.start_serving_tasks(2);
    assert!(service.account.is_fully_served(&get_service_key()));
    service.account.delete_target_group(&ALB_GROUP_ARN.into());
    assert_eq!(
        (service.get_stats().serving_count, get_error_kind(service.register_targets(&tasks))),
        (0, ApiErrorKind::NotFound)
    );
}

#[test]
fn rejects_concurrent_cloud_map_operations_on_one_instance() {
    let mut service = TestService::new(with_cloud_map(build_fargate_fields()));
    service.request_replicas(1);
    let task = service.start_tasks(1).remove(0);
    let operation = service.register_instance(&task).unwrap();
    let get_status = |service: &mut TestService| {
        service.account.send_request(GetOperation { operation: operation.clone() }).unwrap()
    };
    assert_eq!(
        get_error_kind(service.register_instance(&task)),
        ApiErrorKind::OperationInProgress(Some(operation.clone()))
    );
    assert_eq!(get_error_kind(service.deregister_instance(&task)), ApiErrorKind::NotFound);
    assert_eq!(
        (get_status(&mut service), service.get_stats().serving_count),
        (OperationStatus::Pending, 0)
    );
    service.advance_seconds(1);
    assert_eq!(
        (get_status(&mut service), service.get_stats().serving_count),
        (OperationStatus::Succeeded, 1)
    );
    let listed_instances = service
        .account
        .send_request(ListInstances { service_arn: CLOUD_MAP_SERVICE_ARN.into(), page_token: None })
        .unwrap();
    assert_eq!(listed_instances.items[0].id, *task.id);
}

#[test]
fn leaves_instances_unchanged_after_failed_operation() {
    let mut service = TestService::new(with_cloud_map(build_fargate_fields()));
    service.request_replicas(2);
    let tasks = service.start_tasks(2);
    service.register_instance(&tasks[0]).unwrap();
    service.advance_seconds(1);
    service.account.inject_fault(InjectedFault::FailedOperation.to_rule());
    for operation in [
        service.deregister_instance(&tasks[0]).unwrap(),
        service.register_instance(&tasks[1]).unwrap(),
    ] {
        service.advance_seconds(1);
        assert!(matches!(
            service.account.send_request(GetOperation { operation }),
            Ok(OperationStatus::Failed { .. })
        ));
    }
    assert_eq!(
        (
            service.account.list_cloud_map_instances(&CLOUD_MAP_SERVICE_ARN.into()).len(),
            service.get_stats().serving_count
        ),
        (1, 1)
    );
}

#[test]
fn enforces_cloud_map_service_and_namespace_quotas() {
    for limit in [Limit::InstancesPerCloudMapService, Limit::InstancesPerNamespace] {
        let mut service = TestService::new(with_cloud_map(build_fargate_fields()));
        service.account.set_quota(limit, 1);
        let tasks = service.start_tasks(2);
        service.register_instance(&tasks[0]).unwrap();
        assert_eq!(
            get_error_kind(service.register_instance(&tasks[1])),
            ApiErrorKind::QuotaReached
        );
    }
}
