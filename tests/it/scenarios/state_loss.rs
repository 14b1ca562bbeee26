//! The state table is restored to an earlier time, or deleted, while tasks run.

use ecs_roll::commands::{RolloutCommand, WaitCondition, WaitOptions};
use ecs_roll::model::{ApiOperation, Event, Limit, LimitValue, WaitReason, seconds};
use ecs_roll::sim::{DurationRange, InjectedFault, Pid};
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{
    CLUSTER, Manifest, build_registry_arn, build_service, build_target_group_arn,
};

/// Returns the task count of each `UnrecordedTasks` event of process `pid`, in order.
fn list_unrecorded_counts(harness: &TestHarness, pid: Pid) -> Vec<u32> {
    let task_counts =
        harness.simulation.get_events(pid).iter().filter_map(|(_, event)| match event {
            Event::UnrecordedTasks { task_count, .. } => Some(*task_count),
            _ => None,
        });
    task_counts.collect()
}

/// Releases `current_manifest` over `previous_manifest`, and then restores the table to before that release.
fn restore_before_release(
    previous_manifest: &Manifest,
    current_manifest: &Manifest,
) -> TestHarness {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[previous_manifest]);
    let backup = harness.back_up_table();
    harness.deploy_baseline(&[current_manifest]);
    harness.restore_table(&backup);
    harness
}

#[test]
fn holds_tasks_of_unrecorded_revision_until_current_manifest_is_applied() {
    let previous_manifest = build_service("web", 8);
    let canary_steps = json!([{"setWeight": 25}, {"pause": {}}]);
    let current_manifest =
        previous_manifest.with_image("app:2").with_load_balancer().with_cloud_map();
    for reapplied_manifest in [
        current_manifest.with_field("strategy.canary.steps", canary_steps),
        current_manifest.clone(),
    ] {
        let mut harness = restore_before_release(&previous_manifest, &current_manifest);
        let controller = harness.start_controller();
        harness.advance_seconds(900);
        assert_eq!(
            harness.get_status(&current_manifest).wait_reason,
            Some(WaitReason::UnrecordedTasks { tasks: 8 })
        );
        assert_eq!(list_unrecorded_counts(&harness, controller.pid), [8]);
        assert_eq!(harness.get_stats().count_writes(), 0);

        harness.run_apply(&[&reapplied_manifest]).expect_exit_code(0);
        assert_eq!(list_unrecorded_counts(&harness, controller.pid), [8, 0]);
        assert_eq!(
            (
                harness.get_manifest_stats(&current_manifest).min_serving_count,
                harness.get_manifest_stats(&current_manifest).launched_count
            ),
            (8, 0)
        );
        harness.run_apply(&[&current_manifest.with_image("app:3")]).expect_exit_code(0);
        assert_eq!(
            (
                harness.list_targets(&build_target_group_arn("web")).len(),
                harness.list_cloud_map_instances(&build_registry_arn("web")).len()
            ),
            (8, 8)
        );
        harness.assert_no_leaks();
    }
}

#[test]
fn rolls_back_to_recovered_revision_and_not_to_restored_one() {
    let previous_manifest = build_service("web", 4);
    let current_manifest =
        previous_manifest.with_image("app:2").with_load_balancer().with_cloud_map();
    let mut harness = restore_before_release(&previous_manifest, &current_manifest);
    harness.run_apply(&[&current_manifest.with_image("app:crash")]).expect_exit_code(3);
    assert_eq!(
        (
            harness.format_serving_images(&current_manifest),
            harness.get_manifest_stats(&current_manifest).min_serving_count
        ),
        ("4 app:2".into(), 4)
    );
    harness.assert_no_leaks();
}

#[test]
fn fails_every_request_that_cannot_identify_unrecorded_tasks() {
    let previous_manifest = build_service("web", 4);
    let current_manifest =
        previous_manifest.with_image("app:2").with_load_balancer().with_cloud_map();
    let mut harness = restore_before_release(&previous_manifest, &current_manifest);
    harness
        .run_apply(&[&previous_manifest.with_image("app:3")])
        .expect_exit_code(1)
        .assert_diagnostic_contains("service fields that differ");
    for rollout_command in
        [RolloutCommand::Scale(2), RolloutCommand::Restart, RolloutCommand::Delete]
    {
        harness
            .run_rollout_command(&current_manifest, rollout_command)
            .expect_exit_code(1)
            .assert_diagnostic_contains("no record of 4 running tasks");
    }
    assert_eq!(
        (
            harness.get_manifest_stats(&current_manifest).min_serving_count,
            harness.get_manifest_stats(&current_manifest).launched_count
        ),
        (4, 0)
    );
    harness.run_apply(&[&current_manifest]).expect_exit_code(0);
    harness.assert_no_leaks();
}

#[test]
fn reports_tasks_without_record_after_table_is_deleted_and_recovers_on_apply() {
    let fargate_service = build_service("web", 4).with_load_balancer().with_cloud_map();
    let bridge_service =
        build_service("web", 4).with_ec2_launch_type("bridge").with_load_balancer();
    for (web, image) in
        [(&fargate_service, "app:1"), (&fargate_service, "app:2"), (&bridge_service, "app:2")]
    {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[web]);
        let controller = harness.start_controller_and_wait();
        harness.delete_table();
        harness.advance_seconds(60);
        assert_eq!(list_unrecorded_counts(&harness, controller.pid), [4]);
        let crashed_task = harness.list_task_ids(web).remove(0);
        harness.crash_task(&crashed_task);
        harness.advance_seconds(120);
        harness.reset_stats();

        harness.run_apply(&[&web.with_image(image)]).expect_exit_code(0);
        assert_eq!(list_unrecorded_counts(&harness, controller.pid).last(), Some(&0));
        assert_eq!(
            (harness.format_serving_images(web), harness.get_manifest_stats(web).min_serving_count),
            (format!("4 {image}"), 3)
        );
        harness.assert_no_leaks();
    }
}

#[test]
fn recovers_restarted_and_pinned_revisions() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 2).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    for rollout_command in
        [RolloutCommand::Restart, RolloutCommand::Restart, RolloutCommand::Scale(4)]
    {
        harness.run_rollout_command(&web, rollout_command).expect_exit_code(0);
    }
    for task in harness.list_task_ids(&web).into_iter().take(2) {
        harness.crash_task(&task);
    }
    harness.delete_table();
    harness.advance_seconds(60);
    harness.reset_stats();
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).min_serving_count),
        ("2 app:2".into(), 2)
    );
    harness.assert_no_leaks();
}

#[test]
fn recovers_deleted_table_from_controller_path() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.provision_manifest_resources(&[&web]);
    let controller = harness.start_controller();
    harness.send_manifests(&controller, &[&web]);
    harness.advance_seconds(120);
    harness.reset_stats();
    harness.delete_table();
    harness.advance_seconds(180);
    let crashed_task = harness.list_task_ids(&web).remove(0);
    harness.crash_task(&crashed_task);
    harness.advance_seconds(120);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).launched_count),
        ("3 app:1".into(), 1)
    );
    harness.assert_no_leaks();
}

#[test]
fn reports_tasks_of_service_whose_record_alone_is_deleted() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let controller = harness.start_controller_and_wait();
    let record_key =
        harness.iter_items().find(|item| item.key.id == "service#web").unwrap().key.clone();
    harness.remove_item(&record_key);
    harness.advance_seconds(360);
    assert_eq!(list_unrecorded_counts(&harness, controller.pid), [3]);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 0);
}

#[test]
fn enables_point_in_time_recovery_once_even_if_response_is_lost() {
    let (web, api) = (build_service("web", 1), build_service("api", 1));
    let mut harness = TestHarness::new();
    harness.run_apply(&[&web, &api]).expect_exit_code(0);
    assert_eq!(
        (
            harness.has_point_in_time_recovery(),
            harness.get_stats().count_calls_to(ApiOperation::UpdateContinuousBackups)
        ),
        (true, 1)
    );

    let mut harness = TestHarness::new();
    harness.inject_fault(InjectedFault::LostReply.for_operation(ApiOperation::CreateTable));
    let command = harness.start_apply(&[&web]);
    harness.advance_seconds(3);
    harness.clear_faults();
    harness.wait_for_output(&command).expect_exit_code(0);
    assert!(harness.has_point_in_time_recovery());
}

#[test]
fn deploys_with_warning_when_point_in_time_recovery_is_denied() {
    let mut harness = TestHarness::with_quick_timings();
    harness
        .inject_fault(InjectedFault::Denied.for_operation(ApiOperation::UpdateContinuousBackups));
    harness
        .run_apply(&[&build_service("web", 1)])
        .expect_exit_code(0)
        .assert_transcript_contains("has no point-in-time recovery");
}

#[test]
fn keeps_record_of_superseded_revisions_that_still_have_tasks() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 4).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let controller = harness.start_controller_and_wait();
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::StopTask));
    for version in 2..16 {
        let release = web.with_image(&format!("app:{version}"));
        harness
            .run_apply_with_wait(
                &[&release],
                WaitOptions { condition: WaitCondition::None, timeout: None },
            )
            .expect_exit_code(0);
        harness.advance_seconds(20);
    }
    harness.clear_faults();
    harness.wait_for_images(&web, "4 app:15");
    assert_eq!(list_unrecorded_counts(&harness, controller.pid), [0; 0]);
}

#[test]
fn removes_target_of_task_that_stopped_before_recovery() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_load_balancer().with_cloud_map(),
    );
    harness.deploy_baseline(&[&web]);
    harness.delete_table();
    let crashed_task = harness.list_task_ids(&web).remove(0);
    harness.crash_task(&crashed_task);
    harness.advance_seconds(3);
    harness.inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::DeregisterInstance));
    let command = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(15);
    harness.clear_faults();
    harness.wait_for_output(&command).expect_exit_code(0);
    harness.assert_no_leaks();
}

#[test]
fn removes_target_of_instance_that_was_terminated_before_recovery() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_ec2_launch_type("bridge").with_load_balancer(),
    );
    harness.deploy_baseline(&[&web]);
    harness.delete_table();
    let instance =
        harness.list_service_tasks(&web.get_key()).remove(0).container_instance.clone().unwrap();
    harness.terminate_container_instance(CLUSTER, &instance);
    harness.advance_seconds(60);
    harness.run_apply(&[&web]).expect_exit_code(0);
    harness.assert_no_leaks();
}

#[test]
fn ignores_result_of_later_request_with_same_generation_number() {
    for prior_release_count in 0..2 {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 2).with_load_balancer());
        (0..prior_release_count).for_each(|_| harness.deploy_baseline(&[&web]));
        let command =
            harness.start_apply(&[&web.with_image("app:2").with_field("minReadySeconds", 300)]);
        harness.advance_seconds(30);
        harness.simulation.pause_process(command.pid, seconds(5));
        harness.delete_table();
        let later_apply = harness.start_apply(&[&web.with_image("app:3")]);
        harness.wait_for_output(&later_apply).expect_exit_code(0);
        harness
            .wait_for_output(&command)
            .expect_exit_code(1)
            .assert_diagnostic_contains("deleted from the state table");
    }
}

#[test]
fn does_not_attribute_stale_unhealthy_target_to_new_task() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 4).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.list_task_ids(&web).iter().for_each(|task| harness.crash_task(task));
    harness.advance_seconds(300);
    // No process reconciles `web`, so the targets of its crashed tasks remain.
    harness.expects_leaks = true;
    let renamed_service = web.with_name("web2");
    harness.run_apply(&[&renamed_service]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&renamed_service), "4 app:1");
}

#[test]
fn counts_unrecorded_tasks_as_own_use_of_quota() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 4).with_load_balancer().with_one_vcpu(),
    );
    harness.declare_limit(Limit::FargateVcpus, LimitValue::Quota(6));
    harness.deploy_baseline(&[&web]);
    harness.delete_table();
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).min_serving_count),
        ("4 app:2".into(), 4)
    );
}

#[test]
fn keeps_target_that_restored_claim_attributes_to_stopped_task() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 2).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let backup = harness.back_up_table();
    harness.deploy_baseline(&[&web.with_image("app:2")]);
    harness.advance_seconds(300);
    harness.deploy_baseline(&[&web.with_image("app:3")]);
    harness.restore_table(&backup);
    // The restored record does not list the running tasks.
    harness.expects_leaks = true;
    harness.start_controller();
    harness.advance_seconds(900);
    assert_eq!(
        (harness.get_stats().count_writes(), harness.get_manifest_stats(&web).min_serving_count),
        (0, 2)
    );
}

#[test]
fn stops_tasks_that_were_not_listed_yet_when_table_was_deleted() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
    harness.deploy_baseline(&[&web]);
    harness.get_timings_mut().visibility_delay = DurationRange::from_secs(6, 6);
    let command = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(60, |account| account.get_stats().count_calls_to(ApiOperation::RunTask) > 0);
    harness.advance_seconds(1);
    harness.simulation.kill_process(command.pid);
    harness.delete_table();
    harness.run_apply(&[&web.with_image("app:3")]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "2 app:3");
}

#[test]
fn keeps_task_on_draining_instance_while_unrecorded_tasks_block_its_replacement() {
    let web = build_service("web", 2).with_ec2_launch_type("awsvpc").with_load_balancer();
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::StopTask));
    let release = web.with_image("app:2");
    let command = harness.start_apply(&[&release]);
    harness.advance_seconds(120);
    harness.simulation.kill_process(command.pid);
    harness.clear_faults();
    harness.delete_table();
    let newest_task = harness.list_service_tasks(&web.get_key()).pop().unwrap();
    harness.drain_container_instance(CLUSTER, newest_task.container_instance.as_ref().unwrap());
    harness.reset_stats();
    harness.run_apply(&[&release]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 2);
}
