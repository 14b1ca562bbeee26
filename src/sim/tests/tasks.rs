use std::sync::Arc;

use serde_json::json;

use super::fixture::*;

#[test]
fn moves_task_through_every_status_and_expires_it_after_one_hour() {
    let mut service = TestService::new(build_fargate_fields());
    let task = service.launch_tasks(1).unwrap().tasks.remove(0);
    assert_eq!((task.status, &task.ip), (TaskStatus::Provisioning, &None));
    assert_eq!(service.describe_task(&task), None, "a new task is MISSING");
    service.advance_seconds(1);
    assert_eq!(service.describe_task(&task).unwrap().status, TaskStatus::Pending);
    service.advance_seconds(1);
    let running_task = service.describe_task(&task).unwrap();
    assert!(
        running_task.is_running()
            && running_task.ip.is_some()
            && running_task.version > task.version
    );
    assert!(
        Arc::ptr_eq(&running_task, &service.describe_task(&task).unwrap()),
        "an unchanged view is shared"
    );

    service.stop_task(&task);
    assert_eq!(
        (service.get_current_task(&task).status, service.get_stop_cause(&task)),
        (TaskStatus::Running, Some(StopCause::Requested))
    );
    service.advance_seconds(1);
    assert_eq!(service.get_current_task(&task).status, TaskStatus::Stopping);
    service.advance_seconds(3500);
    assert_eq!(service.describe_task(&task).unwrap().ip, running_task.ip);
    service.advance_seconds(200);
    assert_eq!((service.describe_task(&task), service.account.count_retained_tasks()), (None, 0));
    assert!(service.account.state.idempotency_records.is_empty());
}

#[test]
fn starts_fargate_tasks_in_16_to_71_seconds_by_default() {
    let mut service = TestService::from_account(Account::new(3), build_fargate_fields());
    (0..10).for_each(|_| drop(service.launch_tasks(10).unwrap()));
    service.advance_seconds(15);
    assert_eq!(service.get_stats().serving_count, 0);
    service.advance_seconds(56);
    assert_eq!(service.get_stats().serving_count, 100);
}

#[test]
fn replays_result_for_client_token_and_rejects_different_parameters() {
    let mut service = TestService::new(build_fargate_fields());
    let request = service.build_run_task(2);
    let first_tasks = service.account.send_request(request.clone()).unwrap().tasks;
    let ids: Vec<TaskId> = first_tasks.iter().map(|task| task.id.clone()).collect();
    service.advance_seconds(3);
    service.stop_task(&first_tasks[0]);
    service.advance_seconds(3);

    let replayed_tasks = service.account.send_request(request.clone()).unwrap().tasks;
    assert_eq!(
        (&replayed_tasks[0].id, replayed_tasks[0].status, replayed_tasks[0].group.as_str()),
        (&ids[0], TaskStatus::Stopped, "")
    );
    assert!(replayed_tasks[1].id == ids[1] && replayed_tasks[1].is_running());
    assert_eq!(
        get_error_kind(service.account.send_request(RunTask { count: 3, ..request.clone() })),
        ApiErrorKind::TokenInUse(ids)
    );
    assert_eq!(service.account.get_stats().launched_task_count, 2);

    service.advance_seconds(24 * 3600);
    service.account.send_request(request).unwrap();
    assert_eq!(
        service.account.get_stats().launched_task_count,
        4,
        "a client token expires after 24 hours"
    );
}

#[test]
fn limits_launches_to_burst_of_100_and_20_per_second() {
    let mut service = TestService::new(build_fargate_fields());
    (0..10).for_each(|_| drop(service.launch_tasks(10).unwrap()));
    assert_eq!(get_error_kind(service.launch_tasks(1)), ApiErrorKind::Throttled);
    service.advance_seconds(1);
    (0..2).for_each(|_| drop(service.launch_tasks(10).unwrap()));
    assert_eq!(get_error_kind(service.launch_tasks(1)), ApiErrorKind::Throttled);
    assert_eq!(service.account.get_stats().limit_hits, [(Limit::FargateLaunch, 2)].into());
    assert_eq!(service.account.get_stats().throttles, [(ApiOperation::RunTask, 2)].into());
}

#[test]
fn limits_small_region_burst_to_25_and_can_launch_partially() {
    let mut account = Account::new(1);
    account.set_id_and_region("123456789012", "af-south-1");
    let mut service = TestService::from_account(account, build_fargate_fields());
    (0..2).for_each(|_| drop(service.launch_tasks(10).unwrap()));
    assert_eq!(get_error_kind(service.launch_tasks(10)), ApiErrorKind::Throttled);
    service.account.set_insufficient_tokens_behavior(InsufficientTokensBehavior::LaunchPartially);
    assert_eq!(service.launch_tasks(10).unwrap().tasks.len(), 5);
    assert_eq!(get_error_kind(service.launch_tasks(10)), ApiErrorKind::Throttled);
}

#[test]
fn subtracts_external_rate_from_bucket_refill() {
    let mut service = TestService::new(build_fargate_fields());
    service.account.set_external_rate(Limit::FargateLaunch, 12.0);
    (0..10).for_each(|_| drop(service.launch_tasks(10).unwrap()));
    service.advance_seconds(1);
    assert_eq!(get_error_kind(service.launch_tasks(9)), ApiErrorKind::Throttled);
    assert_eq!(service.launch_tasks(8).unwrap().tasks.len(), 8);
}

#[test]
fn lists_100_tasks_per_page_and_excludes_stopping_tasks() {
    let mut service = TestService::new(build_fargate_fields());
    let tasks: Vec<_> = (0..11).flat_map(|_| service.start_tasks(10)).collect();
    service.stop_task(&tasks[0]);
    let build_list_request =
        |filter| ListTasks { cluster: "prod".into(), filter, page_token: None };
    let own_tasks_request =
        build_list_request(TaskFilter::StartedBy(get_service_key().format_started_by()));
    let first_page = service.account.send_request(own_tasks_request.clone()).unwrap();
    let second_page = service
        .account
        .send_request(own_tasks_request.with_page_token(first_page.next_token.unwrap()))
        .unwrap();
    assert_eq!(
        (first_page.items.len(), second_page.items.len(), second_page.next_token),
        (100, 9, None)
    );
    let stopped_tasks = service
        .account
        .send_request(build_list_request(TaskFilter::StoppedInFamily("web".into())))
        .unwrap();
    assert_eq!(stopped_tasks.items, [tasks[0].id.clone()]);

    let tasks = tasks.iter().map(|task| task.id.clone()).collect();
    assert_eq!(
        get_error_kind(
            service.account.send_request(DescribeTasks { cluster: "prod".into(), tasks })
        ),
        ApiErrorKind::Invalid
    );
}

#[test]
fn returns_previous_version_on_stale_read() {
    let mut service = TestService::new(build_fargate_fields());
    let task = service.start_tasks(1).remove(0);
    service.advance_seconds(10);
    service.account.crash_task(&task.id);
    service.account.inject_fault(
        InjectedFault::StaleRead.for_operation(ApiOperation::DescribeTasks).with_max_count(1),
    );
    assert!(service.describe_task(&task).unwrap().is_running());
    assert!(!service.describe_task(&task).unwrap().is_running());
}

#[test]
fn derives_task_behavior_from_image_name() {
    let mut service = TestService::new(build_fargate_fields());
    service.edit_container("healthCheck", json!({"command": ["CMD", "true"], "interval": 5}));
    let mut run_image = |image| {
        service.register_image(image);
        let task = service.start_tasks(1).remove(0);
        service.advance_seconds(20);
        let container = &service.get_current_task(&task).containers[0];
        (service.get_stop_cause(&task), container.exit_code, container.health)
    };
    assert_eq!(run_image("app:v2"), (None, None, ContainerHealth::Healthy));
    assert_eq!(run_image("app:unhealthy"), (None, None, ContainerHealth::Unhealthy));
    assert_eq!(
        run_image("app:crash"),
        (Some(StopCause::Exited), Some(1), ContainerHealth::Unknown)
    );
    assert_eq!(
        run_image("app:nopull"),
        (Some(StopCause::CannotStart), None, ContainerHealth::Unknown)
    );
}

#[test]
fn ignores_failed_checks_during_start_period() {
    let mut service = TestService::new(build_fargate_fields());
    service.edit_container(
        "healthCheck",
        json!({"command": ["CMD", "true"], "interval": 5, "startPeriod": 60}),
    );
    service.account.set_image_behavior("v1", ImageBehavior::SlowStart { duration: seconds(50) });
    let task = service.start_tasks(1).remove(0);
    service.advance_seconds(48);
    assert_eq!(service.get_current_task(&task).containers[0].health, ContainerHealth::Unknown);
    service.advance_seconds(10);
    assert_eq!(service.get_current_task(&task).containers[0].health, ContainerHealth::Healthy);
}

#[test]
fn applies_image_behavior_with_probability() {
    let mut service = TestService::new(build_fargate_fields());
    service.account.set_image_behavior_with_probability("v1", ImageBehavior::crash_after(20), 0.1);
    (0..50).for_each(|_| drop(service.start_tasks(10)));
    service.advance_seconds(30);
    assert!((425..475).contains(&service.get_stats().serving_count), "{:?}", service.get_stats());
}

#[test]
fn derives_one_off_exit_code_from_command() {
    let mut service = TestService::new(build_fargate_fields());
    for (command, exit_code) in
        [(&["migrate"][..], 0), (&["false"], 1), (&["sh", "-c", "exit 7"], 7)]
    {
        let request = service.build_one_off_run_task(command);
        let task = service.account.send_request(request).unwrap().tasks.remove(0);
        service.advance_seconds(10);
        assert_eq!(service.get_current_task(&task).containers[0].exit_code, Some(exit_code));
    }
    assert_eq!(
        service.get_stats().launched_count,
        0,
        "one-off tasks do not count as service tasks"
    );
}

#[test]
fn resolves_moved_tag_to_new_image_and_digest_to_original() {
    let mut service = TestService::new(build_fargate_fields());
    let digest = service.start_tasks(1)[0].containers[0].digest.clone().unwrap();
    service.account.move_tag("app:v1", "app:other");
    assert_ne!(service.start_tasks(1)[0].containers[0].digest.as_ref(), Some(&digest));
    service.register_image(&format!("app@{digest}"));
    assert_eq!(service.start_tasks(1)[0].containers[0].digest, Some(digest));
    assert_eq!(
        service.get_stats().serving_by_image,
        [("app:other".into(), 1), ("app:v1".into(), 2)].into()
    );

    service.account.delete_image("app:v1");
    assert_eq!(service.start_tasks(1)[0].stop.as_ref().unwrap().cause, StopCause::CannotStart);
}

#[test]
fn normalizes_registered_task_definition() {
    let mut service = TestService::new(build_fargate_fields());
    let variables = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
    let registered_definition = service.edit_container("environment", variables);
    let (stored_definition, container) = (
        &registered_definition.definition,
        registered_definition.definition.list_containers().next().unwrap(),
    );
    assert_eq!(
        (stored_definition.0.get_string("cpu"), stored_definition.0.get_string("memory")),
        (Some("1024"), Some("2048"))
    );
    assert_eq!(container["environment"][0]["name"], "B");
    assert_eq!(
        container["portMappings"][0],
        json!({"containerPort": 8080, "hostPort": 8080, "protocol": "tcp"})
    );

    let get_latest_arn = |service: &mut TestService| {
        service.account.send_request(DescribeTaskDefinition { name: "web".into() }).unwrap().arn
    };
    assert!(get_latest_arn(&mut service).ends_with("web:2"));
    service.account.deregister_definition("web:2");
    assert!(get_latest_arn(&mut service).ends_with("web:1"));
    assert_eq!(get_error_kind(service.launch_tasks(1)), ApiErrorKind::Invalid);
}

#[test]
fn injects_faults_according_to_their_rules() {
    let mut service = TestService::new(build_fargate_fields());
    service.account.inject_fault(
        InjectedFault::Throttle
            .for_operation(ApiOperation::RunTask)
            .with_period(2)
            .with_max_count(2),
    );
    let launch_successes: Vec<bool> = (0..6).map(|_| service.launch_tasks(1).is_ok()).collect();
    assert_eq!(launch_successes, [true, false, true, false, true, true]);
    for (fault, expected_kind) in [
        (InjectedFault::ServerError, ApiErrorKind::Unavailable),
        (InjectedFault::Denied, ApiErrorKind::Denied),
        (InjectedFault::ExpiredCredentials, ApiErrorKind::Credentials),
    ] {
        service.account.inject_fault(fault.to_rule());
        assert_eq!(get_error_kind(service.account.send_request(GetCallerIdentity)), expected_kind);
        service.account.clear_fault(fault);
    }
    service.account.inject_fault(InjectedFault::PartialLaunch.to_rule().with_max_count(1));
    let partial_result = service.launch_tasks(10).unwrap();
    assert!(partial_result.tasks.len() < 10 && partial_result.failures.len() == 1);
    service.account.inject_fault(InjectedFault::FailedStart.to_rule());
    assert_eq!(service.start_tasks(1)[0].stop.as_ref().unwrap().cause, StopCause::Transient);
    service.account.clear_faults();
    assert!(service.start_tasks(1)[0].is_running());
}
