use super::fixture::*;

fn start_load_balanced_service(replicas: u32) -> (TestService, Vec<std::sync::Arc<Task>>) {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    service.request_replicas(replicas);
    let tasks = service.start_serving_tasks(replicas);
    (service, tasks)
}

fn record_success(service: &mut TestService, replicas: u32) {
    let mut record = service.build_record(replicas);
    record.current_rollout.state = RolloutState::Finished {
        outcome: RolloutOutcome::Succeeded,
        timestamp: service.account.now(),
    };
    service.write_record(&record);
}

#[test]
fn accepts_replacement_that_drains_before_stopping() {
    let (mut service, old_tasks) = start_load_balanced_service(2);
    service.account.reset_stats();
    service.start_serving_tasks(2);
    old_tasks.iter().for_each(|task| service.deregister_target(task));
    service.advance_seconds(20);
    old_tasks.iter().for_each(|task| service.stop_task(task));
    record_success(&mut service, 2);
    assert_eq!(service.account.format_violations_and_leaks(), "");
    assert_eq!(
        (service.get_stats().min_serving_count, service.get_stats().max_alive_count),
        (2, 4)
    );
}

#[test]
fn reports_deregistration_below_min_available() {
    let (mut service, tasks) = start_load_balanced_service(2);
    service.deregister_target(&tasks[0]);
    assert_eq!(service.list_violations(), [Invariant::MinAvailable]);
}

#[test]
fn excludes_replacement_from_serving_count_until_healthy() {
    let (mut service, old_tasks) = start_load_balanced_service(1);
    let new_tasks = service.start_tasks(1);
    service.register_targets(&new_tasks).unwrap();
    service.deregister_target(&old_tasks[0]);
    assert_eq!(service.list_violations(), [Invariant::MinAvailable]);
}

#[test]
fn rounds_max_unavailable_down_and_max_surge_up() {
    let mut service = TestService::new(build_fargate_fields());
    let (max_surge, max_unavailable) = (CountOrPercent::Percent(25), CountOrPercent::Percent(25));
    service.spec.policy.rolling_update = Some(RollingUpdate { max_surge, max_unavailable });
    service.request_replicas(7);
    let tasks = service.start_tasks(9);
    service.advance_seconds(60);
    assert_eq!(service.list_violations(), []);
    let extra_task = service.start_tasks(1).remove(0);
    service.stop_task(&extra_task);
    tasks[..3].iter().for_each(|task| service.stop_task(task));
    assert_eq!(service.list_violations(), [Invariant::MaxTotal]);
    service.stop_task(&tasks[3]);
    assert_eq!(service.list_violations(), [Invariant::MaxTotal, Invariant::MinAvailable]);
}

#[test]
fn counts_crashed_task_only_within_max_observation_lag() {
    for (seconds_since_crash, expected_violations) in
        [(29, &[][..]), (31, &[Invariant::MinAvailable])]
    {
        let (mut service, old_tasks) = start_load_balanced_service(2);
        let new_tasks = service.start_serving_tasks(1);
        service.account.crash_task(&new_tasks[0].id);
        service.advance_seconds(seconds_since_crash);
        service.deregister_target(&old_tasks[0]);
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn exempts_unobserved_new_task_unless_success_was_recorded() {
    for (is_finished, expected_violations) in [(false, &[][..]), (true, &[Invariant::MinAvailable])]
    {
        let mut service = TestService::new(build_fargate_fields());
        service.request_replicas(1);
        let task = service.start_tasks(1).remove(0);
        if is_finished {
            record_success(&mut service, 1);
        }
        service.stop_task(&task);
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn applies_superseded_bounds_only_within_max_observation_lag() {
    for (seconds_since_change, expected_violations) in [(1, &[][..]), (31, &[Invariant::MaxTotal])]
    {
        let (mut service, _) = start_load_balanced_service(4);
        service.request_replicas(1);
        service.advance_seconds(seconds_since_change);
        service.launch_tasks(4).unwrap();
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn uses_stable_min_available_during_rollback() {
    let (mut service, tasks) = start_load_balanced_service(4);
    let mut record = service.build_record(4);
    record.stable_state =
        Some(DesiredState { replicas: Some(3), ..record.current_rollout.desired_state.clone() });
    record.current_rollout.state = RolloutState::RollingBack(Diagnostic::new("bad").into());
    service.write_record(&record);
    service.advance_seconds(60);
    service.deregister_target(&tasks[0]);
    assert_eq!(service.list_violations(), []);
    service.deregister_target(&tasks[1]);
    assert_eq!(service.list_violations(), [Invariant::MinAvailable]);
}

#[test]
fn reports_stop_before_draining_and_load_balancer_lag_end() {
    let list_violations_after_stop = |group, min_drain_seconds, wait_seconds: Option<u32>| {
        let mut service = TestService::new(with_target_group(group, build_fargate_fields()));
        service.spec.policy.min_drain_seconds = min_drain_seconds;
        service.request_replicas(1);
        let task = service.start_serving_tasks(2).remove(0);
        if let Some(wait_seconds) = wait_seconds {
            service.deregister_target(&task);
            service.advance_seconds(wait_seconds);
        }
        service.stop_task(&task);
        service.list_violations()
    };
    assert_eq!(list_violations_after_stop(ALB_GROUP_ARN, None, None), [Invariant::Traffic]);
    assert_eq!(list_violations_after_stop(ALB_GROUP_ARN, None, Some(9)), [Invariant::Traffic]);
    assert_eq!(list_violations_after_stop(ALB_GROUP_ARN, None, Some(20)), []);
    assert_eq!(list_violations_after_stop(NLB_GROUP_ARN, None, Some(20)), [Invariant::Traffic]);
    assert_eq!(list_violations_after_stop(NLB_GROUP_ARN, None, Some(120)), []);
    assert_eq!(list_violations_after_stop(ALB_GROUP_ARN, Some(0), Some(4)), [Invariant::Traffic]);
    assert_eq!(list_violations_after_stop(ALB_GROUP_ARN, Some(0), Some(5)), []);
}

#[test]
fn routes_to_unhealthy_target_only_while_group_fails_open() {
    for (has_healthy_target, expected_violations) in
        [(true, &[][..]), (false, &[Invariant::Traffic])]
    {
        let mut service =
            TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
        if has_healthy_target {
            service.start_serving_tasks(1);
        }
        service.register_image("app:unhealthy");
        let task = service.start_serving_tasks(1).remove(0);
        service.deregister_target(&task);
        service.stop_task(&task);
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn reports_stop_before_dns_ttl_elapses_after_deregistration() {
    for (wait_seconds, expected_violations) in
        [(0, &[Invariant::Traffic][..]), (5, &[Invariant::Traffic]), (6, &[])]
    {
        let mut service = TestService::new(with_cloud_map(build_fargate_fields()));
        let task = service.start_tasks(1).remove(0);
        service.register_instance(&task).unwrap();
        service.advance_seconds(2);
        service.deregister_instance(&task).unwrap();
        service.advance_seconds(wait_seconds);
        service.stop_task(&task);
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn reports_change_to_task_target_or_instance_of_ecs_service() {
    let mut service =
        TestService::new(with_cloud_map(with_target_group(ALB_GROUP_ARN, build_fargate_fields())));
    service.deploy_ecs_service("app:v1", 3);
    service.advance_seconds(60);
    let tasks = service.account.list_service_tasks(&get_service_key());
    service.stop_task(&tasks[0]);
    service.deregister_target(&tasks[1]);
    service.deregister_instance(&tasks[2]).unwrap();
    service.register_targets(&tasks[1..2]).unwrap();
    assert_eq!(service.list_violations(), [Invariant::Ownership; 4]);
}

#[test]
fn reports_repeated_pre_deploy_unless_generation_is_new_or_first_never_ran() {
    let mut service = TestService::new(build_fargate_fields());
    let pre_deploy = PreDeploy {
        name: "migrate".into(),
        container: "app".into(),
        command: vec!["false".into()],
    };
    service.spec.policy.pre_deploy = vec![pre_deploy];
    let mut record = service.build_record(1);
    service.write_record(&record);
    service.account.inject_fault(InjectedFault::FailedStart.to_rule().with_max_count(1));
    let run_migration = |service: &mut TestService| {
        let request = service.build_one_off_run_task(&["false"]);
        (0..2).for_each(|_| drop(service.account.send_request(request.clone()).unwrap()));
        service.advance_seconds(10);
        service.list_violations()
    };
    assert_eq!(run_migration(&mut service), []);
    assert_eq!(run_migration(&mut service), []);
    record.current_rollout.generation += 1;
    service.write_record(&record);
    assert_eq!(run_migration(&mut service), []);
    assert_eq!(run_migration(&mut service), [Invariant::RepeatedPreDeploy]);
}

#[test]
fn reports_excess_tasks_and_orphaned_registrations_as_leaks() {
    let mut service =
        TestService::new(with_cloud_map(with_target_group(ALB_GROUP_ARN, build_fargate_fields())));
    service.request_replicas(2);
    let tasks = service.start_serving_tasks(4);
    service.register_instance(&tasks[0]).unwrap();
    service.advance_seconds(2);
    assert_eq!(service.account.find_leaks(), [], "the rollout is not finished");
    service.account.crash_task(&tasks[0].id);
    record_success(&mut service, 2);
    let leaks: Vec<String> =
        service.account.find_leaks().into_iter().map(|leak| leak.detail).collect();
    let expected_prefixes = ["prod/web: task ", "target 10.", "instance "];
    assert_eq!(leaks.len(), 3, "{leaks:?}");
    assert!(
        leaks.iter().zip(expected_prefixes).all(|(leak, prefix)| leak.starts_with(prefix)),
        "{leaks:?}"
    );
}

#[test]
fn reports_removal_of_new_task_only_after_responses_have_shown_it_serving() {
    for (should_read_task, should_read_target, delay_seconds, expected_violations) in [
        (true, true, 2, &[Invariant::MinAvailable][..]),
        (true, true, 0, &[]),
        (true, false, 2, &[]),
        (false, true, 2, &[]),
    ] {
        let mut service =
            TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
        service.request_replicas(1);
        let tasks = service.start_tasks(1);
        service.register_targets(&tasks).unwrap();
        assert_eq!(service.describe_health(&tasks[0]), Some(TargetHealth::Initial));
        service.advance_seconds(2);
        if should_read_task {
            service.describe_task(&tasks[0]);
        }
        if should_read_target {
            service.describe_health(&tasks[0]);
        }
        service.advance_seconds(delay_seconds);
        service.deregister_target(&tasks[0]);
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn counts_only_responses_that_were_delivered_to_the_calling_process() {
    for (is_reply_lost, is_same_process, expected_violations) in
        [(false, true, &[Invariant::MinAvailable][..]), (true, true, &[]), (false, false, &[])]
    {
        let mut service = TestService::new(build_fargate_fields());
        service.request_replicas(1);
        let task = service.start_tasks(1).remove(0).id.clone();
        if is_reply_lost {
            service.account.inject_fault(InjectedFault::LostReply.to_rule().with_max_count(1));
        }
        let describe_request = DescribeTasks { cluster: "prod".into(), tasks: vec![task.clone()] };
        let stop_request = StopTask { cluster: "prod".into(), task, reason: "test".into() };
        let own_stop_request = is_same_process.then(|| stop_request.clone());
        let mut simulation = Simulation::new(service.account);
        simulation.run_process(async move |cx| {
            assert_eq!(cx.send_once(describe_request).await.is_err(), is_reply_lost);
            cx.sleep(seconds(2)).await;
            if let Some(stop_request) = own_stop_request {
                cx.send_once(stop_request).await.unwrap();
            }
        });
        simulation.run_process(async |cx| cx.send_once(stop_request).await).unwrap().unwrap();
        service.account = simulation.account;
        assert_eq!(service.list_violations(), expected_violations);
    }
}

#[test]
fn reports_native_success_unless_the_linked_deployment_serves_the_expected_count() {
    let check_success = |image, requested_count, external_count: Option<u32>, is_linked| {
        let mut service =
            TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
        let old_deployment = service.deploy_ecs_service("app:v1", 2);
        service.advance_seconds(60);
        let deployment = service.deploy_ecs_service(image, 2);
        service.advance_seconds(120);
        let mut record = service.build_record(requested_count);
        record.scheduler = Scheduler::Native;
        record.revisions[0].definition = service.get_ecs_service().definition;
        record.current_rollout.deployment =
            Some(DeploymentRef::Linked(if is_linked { deployment } else { old_deployment }));
        service.write_record(&record);
        if let Some(desired_count) = external_count {
            service.account.update_service_externally(
                &get_service_key(),
                serde_json::json!({"desiredCount": desired_count}),
            );
            service.advance_seconds(60);
        }
        record.current_rollout.state = RolloutState::Finished {
            outcome: RolloutOutcome::Succeeded,
            timestamp: service.account.now(),
        };
        service.write_record(&record);
        service.list_violations()
    };
    assert_eq!(check_success("app:v2", 2, None, true), []);
    assert_eq!(check_success("app:v2", 2, Some(1), true), []);
    assert_eq!(check_success("app:v2", 3, None, true), [Invariant::FalseSuccess]);
    assert_eq!(check_success("app:v2", 2, None, false), [Invariant::FalseSuccess]);
    assert_eq!(check_success("app:nopull", 2, None, true), [Invariant::FalseSuccess]);
    assert_eq!(check_success("app:nopull", 2, Some(1), true), [Invariant::FalseSuccess]);
}

#[test]
fn reports_launch_whose_token_was_never_stored() {
    let mut service = TestService::new(build_fargate_fields());
    service.request_replicas(4);
    let request = service.build_run_task(1);
    service.store_claim(&Claim::default());
    service.account.delete_table();
    service.account.send_request(request.clone()).unwrap();
    assert_eq!(service.list_violations(), []);
    service.account.send_request(RunTask { token: "unstored".into(), ..request }).unwrap();
    assert_eq!(service.list_violations(), [Invariant::UnstoredIntent]);
}

#[test]
fn reports_registration_of_target_that_was_never_stored() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    service.request_replicas(2);
    let tasks = service.start_tasks(2);
    service.register_targets(&tasks[..1]).unwrap();
    // A reloaded sandbox has the claim, but not the log of earlier claims.
    service.account =
        serde_json::from_str(&serde_json::to_string(&service.account).unwrap()).unwrap();
    for (task, expected_violations) in tasks.iter().zip([&[][..], &[Invariant::UnstoredIntent]]) {
        let request =
            RegisterTargets { group: ALB_GROUP_ARN.into(), targets: vec![get_target(task)] };
        service.account.send_request(request).unwrap();
        assert_eq!(service.list_violations(), expected_violations);
    }
}
