//! Regression tests for rare faults that the default seeds may miss. The simulator checks its
//! invariants in each.

use std::collections::BTreeSet;
use std::time::Duration;

use ecs_roll::commands::{
    ApplyRequest, RolloutCommand, ServiceOutcome, WaitCondition, WaitOptions,
};
use ecs_roll::model::{ApiOperation, Limit, TargetHealth, seconds};
use ecs_roll::sim::{Account, DurationRange, InjectedFault, InstanceType, Timings};
use itertools::iproduct;
use serde_json::json;

use crate::scenarios::harness::TestHarness;
use crate::scenarios::manifest::{
    CLUSTER, Manifest, build_registry_arn, build_service, build_target_group_arn, load_specs,
};

const SUBNETS: &str = "networkConfiguration.awsvpcConfiguration.subnets";

#[test]
fn defers_scale_down_while_reads_after_takeover_may_be_stale() {
    let load_balanced_service = build_service("web", 2)
        .with_load_balancer()
        .without_min_ready()
        .with_field("minDrainSeconds", 0)
        .with_rolling_update(0, 1);
    for (seed, web) in
        (0..12).zip([load_balanced_service.with_cloud_map(), load_balanced_service].iter().cycle())
    {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::quick());
        harness.run_apply(&[web]).expect_exit_code(0);
        harness.reset_stats();
        harness.inject_fault(InjectedFault::StaleRead.to_rule());
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        assert_eq!(harness.get_manifest_stats(web).min_serving_count, 1);
    }
}

#[test]
fn counts_tasks_that_are_not_yet_listed_after_takeover() {
    let worker = build_service("worker", 2).without_min_ready();
    for seed in 0..6 {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::quick());
        harness.run_apply(&[&worker]).expect_exit_code(0);
        harness.inject_fault(InjectedFault::StaleRead.to_rule());
        harness.start_controller();
        harness.advance_seconds(20);
        assert_eq!(harness.get_manifest_stats(&worker).launched_count, 2);
    }
}

#[test]
fn waits_for_dns_ttl_of_deleted_cloud_map_service_before_stop() {
    let mut harness = TestHarness::with_seed_and_timings(
        1,
        Timings { dns_ttl: DurationRange::from_secs(30, 30), ..Timings::quick() },
    );
    let web = build_service("web", 1).with_cloud_map().without_min_ready();
    harness.deploy_baseline(&[&web]);
    harness.delete_cloud_map_service(&build_registry_arn("web"));
    let moved_service =
        web.with_field("serviceRegistries", json!([{"registryArn": build_registry_arn("new")}]));
    assert!(harness.run_apply(&[&moved_service]).expect_exit_code(0).elapsed.as_secs() >= 30);
}

#[test]
fn excludes_tasks_of_deleted_target_group_from_available_count() {
    let mut harness = TestHarness::with_quick_timings();
    let web = build_service("web", 2).with_load_balancer().without_min_ready();
    harness.deploy_baseline(&[&web]);
    harness.delete_target_group(&build_target_group_arn("web"));
    let moved_service = web.with_target_groups(&["new"]);
    let steps = json!([{"setWeight": 50}, {"pause": {}}]);
    harness.start_apply(&[&moved_service.with_field("strategy.canary.steps", steps)]);
    harness.advance_seconds(60);
    harness.reset_stats();
    let slow_service = moved_service
        .with_image("app:3")
        .with_field("minReadySeconds", 20)
        .with_rolling_update(2, 0);
    harness.inject_fault(InjectedFault::FailedStart.to_rule().with_max_count(4));
    harness.run_apply(&[&slow_service]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 1);
}

#[test]
fn reports_native_service_serving_only_after_cloud_map_registration() {
    let mut harness = TestHarness::with_seed_and_timings(
        1,
        Timings { operation: DurationRange::from_secs(8, 8), ..Timings::quick() },
    );
    let web = build_service("web", 2)
        .with_native_scheduler()
        .with_load_balancer()
        .with_cloud_map()
        .without_min_ready();
    harness.provision_manifest_resources(&[&web]);
    let apply = ApplyRequest { services: load_specs(&[&web]), ..ApplyRequest::default() };
    let command = harness.start_apply_request(
        apply,
        WaitOptions { condition: WaitCondition::Serving, timeout: None },
    );
    harness.wait_for_output(&command).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 2);
    harness.advance_seconds(60);
    harness.run_rollout_command(&web, RolloutCommand::Scale(4)).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 4);
}

#[test]
fn rolls_back_native_release_despite_stale_reads() {
    let web = build_service("web", 4)
        .with_native_scheduler()
        .with_load_balancer()
        .with_field("minReadySeconds", 2);
    for seed in 0..20 {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::quick());
        harness.deploy_baseline(&[&web]);
        harness.inject_fault(
            InjectedFault::StaleRead
                .for_operation(ApiOperation::DescribeServices)
                .with_probability(0.6),
        );
        harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
        harness.advance_seconds(30);
        assert_eq!(harness.list_service_tasks(&web.get_key()).len(), 4);
    }
}

#[test]
fn waits_for_dns_ttl_of_unhealthy_deregistered_task_after_takeover() {
    let mut harness = TestHarness::with_seed_and_timings(
        1,
        Timings { dns_ttl: DurationRange::from_secs(90, 90), ..Timings::quick() },
    );
    let health_check = json!({"command": ["CMD", "healthy"], "interval": 5, "retries": 1});
    let web = build_service("web", 1)
        .with_cloud_map()
        .without_min_ready()
        .with_container_field("healthCheck", health_check);
    harness.deploy_baseline(&[&web]);
    let task = harness.list_service_tasks(&web.get_key()).remove(0);
    harness.fail_health_checks(&task.id);
    harness.advance_seconds(10);
    harness.remove_instance(&build_registry_arn("web"), &task.id);
    assert!(harness.run_apply(&[&web]).expect_exit_code(0).elapsed.as_secs() >= 90);
}

#[test]
fn does_not_stop_task_that_reuses_port_of_draining_target() {
    let timings =
        Timings { deregistration_delay: DurationRange::from_secs(40, 40), ..Timings::quick() };
    let web = build_service("web", 2)
        .with_ec2_launch_type("bridge")
        .with_load_balancer()
        .with_health_check()
        .without_min_ready()
        .with_rolling_update(0, 1);
    let mut harness = TestHarness::with_seed_and_timings(1, timings);
    harness.add_container_instances(CLUSTER, 1, &InstanceType::default());
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    // Prevents the new tasks from getting targets of their own, which would also drain.
    harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::RegisterTargets));
    let list_host_ports = |harness: &TestHarness| {
        let tasks = harness.list_service_tasks(&web.get_key());
        let bindings = tasks.iter().flat_map(|task| &task.containers[0].bindings);
        bindings.map(|binding| binding.host_port).collect::<BTreeSet<_>>()
    };
    let original_ports = list_host_ports(&harness);
    harness.simulation.record_calls();
    harness.list_task_ids(&web).iter().for_each(|id| harness.simulation.account.crash_task(id));
    harness.advance_seconds(12);
    assert!(!list_host_ports(&harness).is_disjoint(&original_ports));
    harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
    let drain_time = *harness.list_call_times(ApiOperation::StopTask).last().unwrap()
        - harness.list_call_times(ApiOperation::DeregisterTargets)[0];
    assert!(drain_time >= seconds(40), "{drain_time:?}");
    harness.assert_no_leaks();
}

#[test]
fn does_not_stop_unobserved_task_that_reuses_address_of_registered_target() {
    let timings =
        Timings { deregistration_delay: DurationRange::from_secs(0, 0), ..Timings::quick() };
    let web = build_service("web", 1)
        .with_load_balancer()
        .without_min_ready()
        .with_field(SUBNETS, vec!["subnet-a"]);
    let web = web.with_field("minDrainSeconds", 0);
    let mut harness = TestHarness::with_seed_and_timings(1, timings);
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness.inject_fault(
        InjectedFault::ExpiredCredentials.for_operation(ApiOperation::DeregisterTargets),
    );
    harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::RunTask));
    let crashed_task = harness.list_service_tasks(&web.get_key()).remove(0);
    harness.crash_task(&crashed_task.id);
    harness.advance_seconds(6);
    harness.clear_fault(InjectedFault::Throttle);
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::DescribeTasks));
    harness.wait_until(60, |account| {
        account.list_service_tasks(&web.get_key()).iter().any(|task| task.is_running())
    });
    assert_eq!(harness.list_service_tasks(&web.get_key())[0].ip, crashed_task.ip);
    let delete_process = harness.start_rollout_command(&web, RolloutCommand::Delete);
    harness.advance_seconds(10);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::StopTask), 0);
    harness.clear_faults();
    harness.wait_for_output(&delete_process).expect_exit_code(0);
    harness.assert_no_leaks();
}

#[test]
fn drains_task_whose_target_is_externally_deregistered_as_it_becomes_healthy() {
    let timings =
        Timings { deregistration_delay: DurationRange::from_secs(40, 40), ..Timings::quick() };
    // While its container health is unknown, the task is replaced instead of registered again.
    let health_check = json!({"command": ["CMD", "healthy"], "interval": 30});
    let web = build_service("web", 1)
        .with_load_balancer()
        .with_container_field("healthCheck", health_check);
    let mut harness = TestHarness::with_seed_and_timings(1, timings);
    harness.deploy_baseline(&[&web]);
    let (old_target, _) = harness.list_targets(&build_target_group_arn("web")).remove(0);
    let find_healthy_new_target = |account: &Account| {
        let mut targets = account.list_targets(&build_target_group_arn("web")).into_iter();
        targets.find(|(target, health)| *target != old_target && *health == TargetHealth::Healthy)
    };
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(60, |account| find_healthy_new_target(account).is_some());
    let (new_target, _) = find_healthy_new_target(&harness).unwrap();
    harness.deregister_target_externally(&build_target_group_arn("web"), &new_target);
    let drain_time = harness
        .wait_until(300, |account| account.get_stats().count_calls_to(ApiOperation::StopTask) > 0);
    assert!(drain_time >= seconds(40), "{drain_time:?}");
    harness.wait_for_output(&apply).expect_exit_code(0);
    harness.assert_no_leaks();
}

#[test]
fn deregisters_stale_target_whose_address_is_reused_by_unrelated_task() {
    let mut harness = TestHarness::with_quick_timings();
    let set_single_subnet =
        |manifest: Manifest| manifest.without_min_ready().with_field(SUBNETS, vec!["subnet-a"]);
    let (web, worker) = (
        set_single_subnet(build_service("web", 1).with_load_balancer()),
        set_single_subnet(build_service("worker", 1)),
    );
    harness.deploy_baseline(&[&web]);
    let crashed_task = harness.list_service_tasks(&web.get_key()).remove(0);
    harness.crash_task(&crashed_task.id);
    harness.advance_seconds(5);
    harness.deploy_baseline(&[&worker]);
    assert_eq!(harness.list_service_tasks(&worker.get_key())[0].ip, crashed_task.ip);
    harness.run_apply(&[&web]).expect_exit_code(0);
    harness.assert_no_leaks();
}

#[test]
fn keeps_stale_target_reused_by_group_member_that_is_not_yet_healthy() {
    let mut harness = TestHarness::with_seed_and_timings(
        1,
        Timings { check_interval: DurationRange::from_secs(30, 30), ..Timings::quick() },
    );
    let add_shared_group = |manifest: Manifest| {
        manifest
            .without_min_ready()
            .with_target_groups(&["shared"])
            .with_field(SUBNETS, vec!["subnet-a"])
    };
    let (web, external_service) = (
        add_shared_group(build_service("web", 1)),
        add_shared_group(build_service("old", 1).with_native_scheduler()),
    );
    harness.deploy_baseline(&[&web]);
    let crashed_task = harness.list_service_tasks(&web.get_key()).remove(0);
    harness.crash_task(&crashed_task.id);
    harness.advance_seconds(120);
    let service_with_grace_period =
        external_service.with_field("healthCheckGracePeriodSeconds", 300);
    harness.deploy_service_externally(&load_specs(&[&service_with_grace_period])[0]).unwrap();
    harness.advance_seconds(60);
    assert_eq!(harness.list_service_tasks(&external_service.get_key())[0].ip, crashed_task.ip);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::DeregisterTargets), 0);
}

#[test]
fn keeps_stale_target_reused_by_group_member_whose_other_group_is_deleted() {
    let mut harness = TestHarness::with_quick_timings();
    let set_single_subnet =
        |manifest: Manifest| manifest.without_min_ready().with_field(SUBNETS, vec!["subnet-a"]);
    let web = set_single_subnet(build_service("web", 1).with_target_groups(&["shared"]));
    let external_service = set_single_subnet(
        build_service("old", 1).with_native_scheduler().with_target_groups(&["doomed", "shared"]),
    );
    harness.deploy_baseline(&[&web]);
    let crashed_task = harness.list_service_tasks(&web.get_key()).remove(0);
    harness.crash_task(&crashed_task.id);
    harness.advance_seconds(120);
    let service_with_grace_period =
        external_service.with_field("healthCheckGracePeriodSeconds", 300);
    harness.provision_manifest_resources(&[&service_with_grace_period]);
    harness.deploy_service_externally(&load_specs(&[&service_with_grace_period])[0]).unwrap();
    harness.delete_target_group(&build_target_group_arn("doomed"));
    harness.advance_seconds(60);
    assert_eq!(harness.list_service_tasks(&external_service.get_key())[0].ip, crashed_task.ip);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::DeregisterTargets), 0);
    harness.assert_no_leaks();
}

#[test]
fn replaces_task_that_fails_health_check_during_reregistration() {
    let mut harness = TestHarness::with_quick_timings();
    let web = build_service("web", 1).with_load_balancer().with_cloud_map().without_min_ready();
    harness.deploy_baseline(&[&web]);
    let task = harness.list_service_tasks(&web.get_key()).remove(0);
    let (target, _) = harness.list_targets(&build_target_group_arn("web")).remove(0);
    harness.deregister_target_externally(&build_target_group_arn("web"), &target);
    harness.remove_instance(&build_registry_arn("web"), &task.id);
    harness.fail_health_checks(&task.id);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert!(!harness.list_task_ids(&web).contains(&task.id));
}

#[test]
fn fails_when_dependency_rollout_has_no_owner() {
    let mut harness = TestHarness::with_quick_timings();
    let (api, web) =
        (build_service("api", 1), build_service("web", 1).with_field("dependsOn", vec!["api"]));
    let killed_apply = harness.start_apply(&[&api, &web]);
    harness.advance_seconds(10);
    harness.simulation.kill_process(killed_apply.pid);
    let output = harness.run_rollout_command(&web, RolloutCommand::Scale(2)).expect_exit_code(1);
    output.assert_diagnostic_contains(
        "dependency prod/api has an unfinished rollout and has had no owner process",
    );
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 0);
}

#[test]
fn discards_unwritten_success_after_tasks_crash() {
    let mut harness = TestHarness::with_quick_timings();
    let web = build_service("web", 1).with_field("minReadySeconds", 5);
    let apply = harness.start_apply(&[&web]);
    harness.wait_for_images(&web, "1 app:1");
    harness.advance_seconds(3);
    harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::PutItem));
    harness.advance_seconds(4);
    harness.list_task_ids(&web).iter().for_each(|id| harness.simulation.account.crash_task(id));
    harness.advance_seconds(60);
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 1);
}

#[test]
fn rejects_deployment_percentages_that_prevent_ecs_progress() {
    let mut harness = TestHarness::with_quick_timings();
    let web =
        build_service("web", 2).with_native_scheduler().with_health_check().without_min_ready();
    harness.deploy_baseline(&[&web.with_rolling_update(1, 0)]);
    let output =
        harness.run_apply(&[&web.with_replicas(1).with_image("app:2")]).expect_exit_code(2);
    output
        .assert_diagnostic_contains("maximumPercent 150 do not allow ECS to start or stop a task");
    assert_eq!(harness.get_stats().count_writes(), 0);
}

#[test]
fn exits_3_when_serving_release_rolls_back_while_others_are_in_progress() {
    let mut harness = TestHarness::with_quick_timings();
    let web = build_service("web", 1)
        .without_min_ready()
        .with_field("rollbackOnAlarms", vec!["errors"])
        .with_field("bakeSeconds", 300);
    let slow_service = build_service("slow", 1).with_field("minReadySeconds", 60);
    harness.deploy_baseline(&[&web, &slow_service]);
    harness.start_controller_and_wait();
    let wait_options = WaitOptions { condition: WaitCondition::Serving, timeout: None };
    let apply = harness.start_apply_with_wait(
        &[&web.with_image("app:2"), &slow_service.with_image("app:2")],
        wait_options,
    );
    harness.advance_seconds(20);
    harness.set_alarm_state("errors", true);
    harness.wait_for_output(&apply).expect_exit_code(3);
}

#[test]
fn respects_launch_burst_smaller_than_batch_on_undo() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).without_min_ready().with_field(SUBNETS, vec!["subnet-a"]),
    );
    harness.set_rate(Limit::FargateLaunch, 2.0, 0.5);
    harness.deploy_baseline(&[&web]);
    harness.deploy_baseline(&[&web.with_image("app:2")]);
    harness.run_rollout_command(&web, RolloutCommand::Undo { to: None }).expect_exit_code(0);
    assert_eq!(harness.get_stats().count_throttles(), 0);
}

#[test]
fn keeps_inherited_target_of_serving_task_registered() {
    for fault in [InjectedFault::ExpiredCredentials, InjectedFault::LostRequest] {
        let mut harness = TestHarness::with_quick_timings();
        let web = build_service("web", 1)
            .with_load_balancer()
            .without_min_ready()
            .with_field(SUBNETS, vec!["subnet-a"]);
        harness.deploy_baseline(&[&web]);
        harness.start_controller_and_wait();
        harness.inject_fault(fault.for_operation(ApiOperation::DeregisterTargets));
        let crashed_task = harness.list_service_tasks(&web.get_key()).remove(0);
        harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::RunTask));
        harness.crash_task(&crashed_task.id);
        harness.advance_seconds(6);
        harness.clear_fault(InjectedFault::Throttle);
        harness.advance_seconds(90);
        assert_eq!(harness.list_service_tasks(&web.get_key())[0].ip, crashed_task.ip);
        harness.clear_faults();
        harness.reset_stats();
        harness.advance_seconds(60);
        assert_eq!(
            (
                harness.get_manifest_stats(&web).min_serving_count,
                harness.get_stats().count_calls_to(ApiOperation::DeregisterTargets)
            ),
            (1, 0)
        );
    }
}

#[test]
fn ignores_outdated_result_of_cloud_map_operation() {
    let mut harness = TestHarness::with_quick_timings();
    let web = build_service("web", 1).with_cloud_map().without_min_ready();
    harness.deploy_baseline(&[&web]);
    let old_id = harness.list_task_ids(&web).remove(0);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(60, |account| {
        account.get_stats().count_calls_to(ApiOperation::RegisterInstance) == 1
    });
    harness.simulation.pause_process(apply.pid, seconds(50));
    harness.advance_seconds(5);
    let new_id = harness.list_task_ids(&web).into_iter().find(|id| *id != old_id).unwrap();
    harness.remove_instance(&build_registry_arn("web"), &new_id);
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 1);
}

#[test]
fn waits_for_unregistered_replacement_of_unchanged_native_service() {
    let mut harness = TestHarness::with_seed_and_timings(
        1,
        Timings { alb_registration: DurationRange::from_secs(20, 20), ..Timings::quick() },
    );
    let web =
        build_service("web", 1).with_native_scheduler().with_load_balancer().without_min_ready();
    harness.deploy_baseline(&[&web]);
    let task = harness.list_task_ids(&web).remove(0);
    harness.crash_task(&task);
    harness.advance_seconds(15);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 1);
    harness.advance_seconds(10);
    assert_eq!(harness.run_apply(&[&web]).get_outcome(&web), &ServiceOutcome::Unchanged);
}

#[test]
fn releases_claim_that_is_abandoned_while_being_written() {
    let (api, slow_service) = (
        build_service("api", 1).without_min_ready(),
        build_service("slow", 1).with_field("minReadySeconds", 500),
    );
    for seed in 0..30 {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::quick());
        harness.deploy_baseline(&[&api]);
        harness.inject_fault(
            InjectedFault::LateRequest.for_operation(ApiOperation::PutItem).with_probability(0.3),
        );
        harness.start_apply(&[&api.with_image("app:2"), &slow_service]);
        harness.advance_seconds(1);
        let later_apply = harness.run_apply(&[&api.with_image("app:3")]);
        later_apply.assert_elapsed_under(200);
    }
}

#[test]
fn heals_stable_service_whose_health_checks_exceed_progress_deadline() {
    let mut harness = TestHarness::with_seed_and_timings(
        1,
        Timings { nlb_registration: DurationRange::from_secs(90, 90), ..Timings::quick() },
    );
    let web = build_service("web", 1).with_target_groups(&["web-nlb"]).without_min_ready();
    harness.deploy_baseline(&[&web]);
    harness.deploy_baseline(&[&web.with_field("progressDeadlineSeconds", 30)]);
    harness.start_controller_and_wait();
    let task = harness.list_task_ids(&web).remove(0);
    harness.crash_task(&task);
    harness.advance_seconds(200);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).launched_count,
            harness.get_manifest_stats(&web).serving_count
        ),
        (1, 1)
    );
}

#[test]
fn does_not_start_dns_ttl_timer_from_stale_initial_read() {
    let web = build_service("web", 1).with_cloud_map().without_min_ready();
    for seed in 0..12 {
        let timings = Timings { dns_ttl: DurationRange::from_secs(10, 10), ..Timings::quick() };
        let mut harness = TestHarness::with_seed_and_timings(seed, timings);
        harness.run_apply(&[&web]).expect_exit_code(0);
        let old_id = harness.list_task_ids(&web).remove(0);
        harness.inject_fault(InjectedFault::StaleRead.to_rule());
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(3);
        harness.remove_instance(&build_registry_arn("web"), &old_id);
        let time_until_stop = harness.wait_until(60, |account| {
            account.get_stats().count_calls_to(ApiOperation::StopTask) > 0
        });
        assert!(time_until_stop >= seconds(10), "{time_until_stop:?}");
        harness.wait_for_output(&apply).expect_exit_code(0);
    }
}

#[test]
fn does_not_retry_lost_deregistration_once_its_tasks_are_needed() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 2).with_load_balancer().without_min_ready(),
    );
    harness.deploy_baseline(&[&web]);
    let old_tasks = harness.list_task_ids(&web);
    harness.inject_fault(InjectedFault::LostRequest.for_operation(ApiOperation::DeregisterTargets));
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(15);
    harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::RunTask));
    let new_ids = harness.list_task_ids(&web).into_iter().filter(|id| !old_tasks.contains(id));
    new_ids.for_each(|id| harness.simulation.account.stop_task_externally(&id));
    harness.advance_seconds(45);
    harness.clear_fault(InjectedFault::LostRequest);
    harness.advance_seconds(45);
    assert_eq!(harness.format_serving_images(&web), "2 app:1");
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(0);
}

#[test]
fn frees_namespace_quota_of_deleted_cloud_map_service() {
    let web = build_service("web", 4).with_cloud_map().without_min_ready();
    let moved_service =
        web.with_field("serviceRegistries", json!([{"registryArn": build_registry_arn("new")}]));
    // Either a poll or a registration may be the first call to find the service deleted.
    for delay_seconds in 0..8 {
        let mut harness = TestHarness::with_quick_timings();
        harness.set_quota(Limit::InstancesPerNamespace, 6);
        harness.deploy_baseline(&[&web]);
        harness.start_controller_and_wait();
        let failing_apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(delay_seconds);
        harness.delete_cloud_map_service(&build_registry_arn("web"));
        harness.wait_for_output(&failing_apply);
        harness.run_apply(&[&moved_service]).expect_exit_code(0);
    }
}

#[test]
fn reverts_native_release_immediately_despite_stale_reads() {
    let web = build_service("web", 2).with_native_scheduler().without_min_ready();
    for (seed, has_controller, should_abort) in iproduct!(0..6, [true, false], [true, false]) {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::quick());
        harness.deploy_baseline(&[&web]);
        if has_controller {
            harness.start_controller_and_wait();
        }
        harness
            .inject_fault(InjectedFault::StaleRead.for_operation(ApiOperation::DescribeServices));
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.wait_until(60, |account| {
            account.get_stats().count_calls_to(ApiOperation::UpdateService) > 0
        });
        harness.simulation.run_for(Duration::from_millis(300));
        harness.simulation.interrupt_process(apply.pid);
        let output = if should_abort {
            harness.run_rollout_command(&web, RolloutCommand::Abort)
        } else {
            harness.run_apply(&[&web])
        };
        output.expect_exit_code(0);
        harness.advance_seconds(120);
        assert_eq!(
            harness.format_serving_images(&web),
            "2 app:1",
            "{seed} {has_controller} {should_abort}"
        );
    }
}

#[test]
fn sets_native_count_although_stale_read_predates_last_scale() {
    for seed in 0..12 {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::quick());
        let web = build_service("web", 3).with_native_scheduler();
        harness.deploy_baseline(&[&web]);
        harness.update_service_externally(&web.get_key(), json!({"desiredCount": 2})).unwrap();
        harness.inject_fault(InjectedFault::StaleRead.to_rule());
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 app:2");
    }
}
