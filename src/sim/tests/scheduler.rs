use serde_json::{Value, json};

use super::fixture::*;

fn build_deployment_fields(configuration: Value) -> Value {
    with_field(
        with_target_group(ALB_GROUP_ARN, build_fargate_fields()),
        "deploymentConfiguration",
        configuration,
    )
}

fn deploy_to_steady_state(fields: Value, replicas: u32) -> (TestService, DeploymentId) {
    let mut service = TestService::new(fields);
    let id = service.deploy_ecs_service("app:v1", replicas);
    service.advance_seconds(120);
    assert_eq!(list_deployment_states(&service), [DeploymentState::Completed]);
    service.account.reset_stats();
    (service, id)
}

fn list_deployment_states(service: &TestService) -> Vec<DeploymentState> {
    service.get_ecs_service().deployments.iter().filter_map(|deployment| deployment.state).collect()
}

fn has_event(service: &TestService, expected_text: &str) -> bool {
    service.get_ecs_service().events.iter().any(|event| event.message.contains(expected_text))
}

#[test]
fn launches_500_tasks_per_minute_evenly_across_zones() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    service.deploy_ecs_service("app:v1", 999);
    service.advance_seconds(48);
    assert_eq!(service.get_stats().launched_count, 400);
    service.advance_seconds(67);
    assert_eq!(service.get_stats().launched_count, 960);
    service.advance_seconds(5);
    assert!(service.get_stats().serving_by_zone.values().eq(&[333; 3]));
}

#[test]
fn shares_launch_bucket_between_services() {
    let mut service = TestService::new(build_fargate_fields());
    for name in ["a", "b", "c", "web"] {
        service.spec.key = ServiceKey::new("prod", name);
        service.deploy_ecs_service("app:v1", 1000);
    }
    service.advance_seconds(61);
    assert!(
        (1250..=1310).contains(&service.account.get_stats().launched_task_count),
        "{:?}",
        service.account.get_stats()
    );
    assert!(has_event(&service, "operations are being throttled"));
}

#[test]
fn completes_deployment_without_health_check_after_40_seconds() {
    let mut service = TestService::new(build_fargate_fields());
    service.deploy_ecs_service("app:v1", 2);
    service.advance_seconds(42);
    assert_eq!(
        (list_deployment_states(&service), service.get_ecs_service().deployments[0].running_count),
        (vec![DeploymentState::InProgress], 2)
    );
    service.advance_seconds(2);
    assert_eq!(list_deployment_states(&service), [DeploymentState::Completed]);
    assert!(has_event(&service, "has reached a steady state."));
}

#[test]
fn keeps_rolling_update_within_percent_bounds_without_leaks() {
    let fields = with_cloud_map(build_deployment_fields(
        json!({"minimumHealthyPercent": 75, "maximumPercent": 125}),
    ));
    let (mut service, _) = deploy_to_steady_state(fields, 10);
    service.deploy_ecs_service("app:v2", 10);
    service.advance_seconds(120);
    let stats = service.get_stats();
    assert_eq!((stats.min_serving_count, stats.max_alive_count, stats.launched_count), (8, 12, 10));
    assert_eq!(stats.serving_by_image, [("app:v2".into(), 10)].into());
    assert_eq!(
        (
            service.account.list_targets(&ALB_GROUP_ARN.into()).len(),
            service.account.list_cloud_map_instances(&CLOUD_MAP_SERVICE_ARN.into()).len()
        ),
        (10, 10)
    );
    assert_eq!(list_deployment_states(&service), [DeploymentState::Completed]);
}

#[test]
fn stalls_with_event_when_percent_bounds_allow_no_progress() {
    let (mut service, _) =
        deploy_to_steady_state(build_deployment_fields(json!({"maximumPercent": 100})), 2);
    service.deploy_ecs_service("app:v2", 2);
    service.advance_seconds(600);
    assert_eq!(service.get_stats().launched_count, 0);
    assert!(has_event(&service, "because of the service deployment configuration"));
}

#[test]
fn rolls_back_each_failure_kind_with_circuit_breaker() {
    for image in ["app:nopull", "app:crash", "app:unhealthy"] {
        let breaker = json!({"deploymentCircuitBreaker": {"enable": true, "rollback": true}});
        let (mut service, stable_deployment_id) =
            deploy_to_steady_state(build_deployment_fields(breaker), 4);
        let definition = service.get_ecs_service().definition;
        service.deploy_ecs_service(image, 4);
        service.advance_seconds(120);
        let ecs_service = service.get_ecs_service();
        assert_eq!(
            (&ecs_service.deployments[0].id, ecs_service.definition),
            (&stable_deployment_id, definition),
            "{image}"
        );
        assert_eq!(
            (list_deployment_states(&service), service.get_stats().min_serving_count),
            (vec![DeploymentState::Completed], 4)
        );
        assert!(has_event(&service, "deployment failed: tasks failed to start."));
    }
}

#[test]
fn stops_launching_when_circuit_breaker_has_no_rollback_target() {
    let mut service = TestService::new(build_deployment_fields(
        json!({"deploymentCircuitBreaker": {"enable": true, "rollback": true}}),
    ));
    service.deploy_ecs_service("app:nopull", 1);
    service.advance_seconds(3600);
    assert_eq!(
        (list_deployment_states(&service), service.get_stats().launched_count),
        (vec![DeploymentState::Failed], 3)
    );
}

#[test]
fn backs_off_failing_deployment_without_circuit_breaker() {
    let (mut service, _) =
        deploy_to_steady_state(with_target_group(ALB_GROUP_ARN, build_fargate_fields()), 2);
    service.deploy_ecs_service("app:nopull", 2);
    service.advance_seconds(3600);
    let failed_count = service.get_ecs_service().deployments[0].failed_task_count;
    assert!((10..30).contains(&failed_count), "{failed_count}");
    assert_eq!(
        (list_deployment_states(&service)[0], service.get_stats().min_serving_count),
        (DeploymentState::InProgress, 2)
    );
    let list_stopped_request = ListTasks {
        cluster: "prod".into(),
        filter: TaskFilter::StoppedInService("web".into()),
        page_token: None,
    };
    assert_eq!(
        service.account.send_request(list_stopped_request).unwrap().items.len() as u32,
        failed_count
    );
}

#[test]
fn rolls_back_when_deployment_alarm_fires() {
    let alarms = json!({"enable": true, "rollback": true, "alarmNames": ["own"]});
    let (mut service, stable_deployment_id) =
        deploy_to_steady_state(build_deployment_fields(json!({"alarms": alarms})), 2);
    service.deploy_ecs_service("app:alarm", 2);
    service.advance_seconds(120);
    assert_eq!(service.get_ecs_service().deployments[0].id, stable_deployment_id);
    assert_eq!(service.get_stats().serving_by_image, [("app:v1".into(), 2)].into());
}

#[test]
fn retains_old_tasks_during_blue_green_bake_time() {
    let (mut service, _) = deploy_to_steady_state(
        build_deployment_fields(json!({"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 1})),
        2,
    );
    service.deploy_ecs_service("app:v2", 2);
    service.advance_seconds(55);
    assert_eq!(service.get_stats().serving_count, 4);
    service.advance_seconds(30);
    assert_eq!(
        (service.get_stats().serving_count, list_deployment_states(&service)),
        (2, vec![DeploymentState::Completed])
    );
}

#[test]
fn keeps_deployment_and_digest_when_scaling_or_replacing_task() {
    let (mut service, id) =
        deploy_to_steady_state(with_target_group(ALB_GROUP_ARN, build_fargate_fields()), 6);
    service.account.move_tag("app:v1", "app:other");
    service.account.crash_task(&service.account.list_service_tasks(&get_service_key())[0].id);
    service.advance_seconds(20);
    assert_eq!(service.get_stats().serving_by_image, [("app:v1".into(), 6)].into());
    service
        .account
        .update_service_externally(&get_service_key(), json!({"desiredCount": 3}))
        .unwrap();
    service.advance_seconds(20);
    assert!(service.get_stats().serving_by_zone.values().eq(&[1; 3]));
    assert_eq!(service.get_ecs_service().deployments[0].id, id);
}

#[test]
fn splits_tasks_between_providers_by_base_and_weight() {
    let strategy = json!([
        {"capacityProvider": "FARGATE", "base": 2, "weight": 1},
        {"capacityProvider": "FARGATE_SPOT", "weight": 3},
    ]);
    let (service, _) = deploy_to_steady_state(
        with_field(
            with_capacity_provider("", build_fargate_fields()),
            "capacityProviderStrategy",
            strategy,
        ),
        10,
    );
    let tasks = service.account.list_service_tasks(&get_service_key());
    assert_eq!(
        tasks.iter().filter(|task| task.capacity.get_pool() == CapacityPool::Spot).count(),
        6
    );
}

#[test]
fn runs_one_daemon_task_per_active_instance() {
    let mut service = TestService::new(with_target_group(
        ALB_GROUP_ARN,
        json!({"launchType": "EC2", "schedulingStrategy": "DAEMON"}),
    ));
    service.spec.replicas = None;
    service.account.deploy_service_externally(&service.spec).unwrap();
    service.advance_seconds(60);
    service
        .account
        .drain_container_instance("prod", &service.account.get_container_instances("prod")[0].arn);
    service.advance_seconds(60);
    let task_counts: Vec<u32> = service
        .account
        .get_container_instances("prod")
        .iter()
        .map(|instance| instance.task_count)
        .collect();
    assert_eq!((task_counts, service.get_stats().serving_count), (vec![0, 1, 1, 1, 1, 1], 5));
}

#[test]
fn rejects_service_name_until_deleted_service_is_inactive() {
    let (mut service, _) =
        deploy_to_steady_state(with_target_group(ALB_GROUP_ARN, build_fargate_fields()), 2);
    let mut fields = service.spec.fields.to_document();
    let update_request = UpdateService { key: get_service_key(), fields: fields.clone() };
    assert_eq!(
        get_error_kind(service.account.send_request(update_request)),
        ApiErrorKind::Invalid,
        "launchType cannot be updated"
    );
    fields.extend([("taskDefinition".into(), "web".into()), ("desiredCount".into(), 1.into())]);
    let create_request = CreateService { key: get_service_key(), token: "token".into(), fields };
    service.account.send_request(DeleteService { key: get_service_key() }).unwrap();
    assert_eq!(
        get_error_kind(service.account.send_request(create_request.clone())),
        ApiErrorKind::Conflict
    );
    service.advance_seconds(20);
    assert_eq!(
        (service.get_ecs_service().status, service.get_stats().alive_count),
        (EcsServiceStatus::Inactive, 0)
    );
    let created_service = service.account.send_request(create_request.clone()).unwrap();
    assert_eq!(service.account.send_request(create_request), Ok(created_service));
}
