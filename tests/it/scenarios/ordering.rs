//! `dependsOn` and `preDeploy`.

use ecs_roll::commands::{RolloutCommand, ServiceOutcome, WaitCondition, WaitOptions};
use ecs_roll::model::{ApiOperation, Call};
use ecs_roll::sim::{CrashPoint, InjectedFault};
use insta::assert_snapshot;
use serde_json::json;

use super::execution_modes::{ExecutionMode, run_in_each_mode};
use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

fn build_api() -> Manifest {
    build_service("api", 3).with_load_balancer()
}

fn build_web() -> Manifest {
    build_service("web", 3).with_field("dependsOn", vec!["api"])
}

/// Returns `manifest` with a `preDeploy` task for each of `commands`.
fn with_pre_deploy(manifest: &Manifest, commands: &[&str]) -> Manifest {
    let build_task = |(index, command)| json!({"name": format!("step{index}"), "command": ["sh", "-c", command]});
    manifest
        .with_field("preDeploy", commands.iter().enumerate().map(build_task).collect::<Vec<_>>())
}

/// Returns the command of each `preDeploy` task that has been launched.
fn list_pre_deploy_commands(harness: &TestHarness) -> Vec<&str> {
    let commands = harness.simulation.get_recorded_calls().iter().filter_map(|recorded_call| {
        match &recorded_call.call {
            Call::RunTask(call) => Some(call.command.as_ref()?.1[2].as_str()),
            _ => None,
        }
    });
    commands.collect()
}

#[test]
fn starts_dependent_after_dependency_is_available_and_others_concurrently() {
    for (api, web) in [
        (build_api(), build_web()),
        (build_api().with_native_scheduler(), build_web().with_native_scheduler()),
    ] {
        run_in_each_mode(|harness, mode| {
            let (worker, web) =
                (build_service("worker", 3), web.with_field("progressDeadlineSeconds", 60));
            let api = api.with_field("minReadySeconds", 90);
            harness.deploy_baseline(&[&api, &web, &worker]);
            let updated_services = [&api, &web, &worker].map(|service| service.with_image("app:2"));
            let mut release = mode.start_release(harness, &updated_services.each_ref());
            harness.advance_seconds(10);
            release.kill_and_restart_owner(harness);
            harness.advance_seconds(75);
            assert_eq!(
                [&api, &web, &worker]
                    .map(|service| harness.get_manifest_stats(service).launched_count),
                [3, 0, 3]
            );
            assert_eq!(
                harness.get_status(&web).wait_reason.map(|wait_reason| wait_reason.get_label()),
                Some("dependency")
            );
            release.wait_for_output(harness).expect_exit_code(0);
            assert_eq!(harness.format_serving_images(&web), "3 app:2");
        });
    }
}

#[test]
fn blocks_only_transitive_dependents_of_failed_service() {
    run_in_each_mode(|harness, mode| {
        let (edge, worker) = (
            build_service("edge", 1).with_field("dependsOn", vec!["web"]),
            build_service("worker", 1),
        );
        harness.deploy_baseline(&[&build_api(), &build_web(), &edge, &worker]);
        let updated_services = [
            build_api().with_image("app:unhealthy"),
            build_web().with_image("app:2"),
            edge.with_image("app:2"),
            worker.with_image("app:2"),
        ];
        let mut release = mode.start_release(harness, &updated_services.each_ref());
        harness.advance_seconds(3);
        release.kill_and_restart_owner(harness);
        let output = release.wait_for_output(harness).expect_exit_code(3);
        assert_eq!(
            output.get_outcome(&build_web()),
            &ServiceOutcome::Blocked { dependency: build_api().get_key() }
        );
        assert_eq!(
            output.get_outcome(&edge),
            &ServiceOutcome::Blocked { dependency: build_web().get_key() }
        );
        assert_eq!(
            [&build_web(), &edge, &worker]
                .map(|service| harness.get_manifest_stats(service).launched_count),
            [0, 0, 1]
        );
    });
}

#[test]
fn runs_pre_deploy_tasks_once_in_order_before_replacing_tasks() {
    for api in [build_api(), build_api().with_native_scheduler()] {
        run_in_each_mode(|harness, mode| {
            harness.deploy_baseline(&[&api]);
            harness.simulation.record_calls();
            let updated_service =
                with_pre_deploy(&api.with_image("app:2"), &["sleep 40", "sleep 700"]);
            assert_eq!(harness.run_plan(&updated_service).pre_deploy, ["step0", "step1"]);
            let mut release = mode.start_release(harness, &[&updated_service]);
            harness.advance_seconds(30);
            assert_eq!(list_pre_deploy_commands(harness), ["sleep 40"]);
            release.kill_and_restart_owner(harness);
            harness.advance_seconds(700);
            assert_eq!(harness.get_manifest_stats(&api).launched_count, 0);
            release.wait_for_output(harness).expect_exit_code(0).assert_waited_for("pre-deploy");
            assert_eq!(
                (list_pre_deploy_commands(harness), harness.format_serving_images(&api)),
                (vec!["sleep 40", "sleep 700"], "3 app:2".into())
            );
        });
    }
}

#[test]
fn exits_1_without_replacing_tasks_on_failed_pre_deploy_and_retries_on_apply() {
    run_in_each_mode(|harness, mode| {
        harness.deploy_baseline(&[&build_api(), &build_web()]);
        let build_manifests = |command| {
            [
                with_pre_deploy(&build_api().with_image("app:2"), &[command]),
                build_web().with_image("app:2"),
            ]
        };
        let mut release =
            mode.start_release(harness, &build_manifests("sleep 10; exit 7").each_ref());
        harness.advance_seconds(5);
        release.kill_and_restart_owner(harness);
        let failed_output = release.wait_for_output(harness).expect_exit_code(1);
        failed_output.assert_diagnostic_contains("preDeploy step0 exited with code 7");
        harness.advance_seconds(120);
        assert_eq!(
            (
                harness.get_stats().launched_task_count,
                harness.get_stats().count_calls_to(ApiOperation::StopTask)
            ),
            (1, 0)
        );

        harness.run_apply(&build_manifests("sleep 10; exit 7").each_ref()).expect_exit_code(1);
        assert_eq!(harness.get_stats().launched_task_count, 2);
        let fixed_output =
            harness.run_apply(&build_manifests("true").each_ref()).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&build_web()), "3 app:2");
        if mode == ExecutionMode::ApplyOnly {
            assert_snapshot!(
                failed_output.format_transcript() + "\n" + &fixed_output.format_transcript()
            );
        }
    });
}

#[test]
fn launches_pre_deploy_once_despite_lost_response_or_crash() {
    let updated_service = with_pre_deploy(&build_api().with_image("app:2"), &["sleep 5"]);
    for crash_point in [CrashPoint::before_call(1), CrashPoint::after_call(1)] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&build_api()]);
        let killed_apply = harness.start_apply(&[&updated_service]);
        harness
            .simulation
            .set_crash_point(killed_apply.pid, crash_point.with_operation(ApiOperation::RunTask));
        assert!(harness.simulation.wait_for_exit(&killed_apply).is_none());
        harness.inject_fault(
            InjectedFault::LostReply.for_operation(ApiOperation::RunTask).with_max_count(1),
        );
        harness.run_apply(&[&updated_service]).expect_exit_code(0);
        assert_eq!(harness.get_stats().launched_task_count, 4);
    }
}

#[test]
fn waits_for_running_pre_deploy_of_superseded_release() {
    for mode in [ExecutionMode::ApplyOnly, ExecutionMode::WithController] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&build_api()]);
        harness.simulation.record_calls();
        let earlier_apply = mode.start_release(
            &mut harness,
            &[&with_pre_deploy(&build_api().with_image("app:2"), &["sleep 100"])],
        );
        harness.advance_seconds(10);
        let later_apply = harness
            .start_apply(&[&with_pre_deploy(&build_api().with_image("app:3"), &["sleep 1"])]);
        harness.advance_seconds(85);
        assert_eq!(
            (
                harness.get_stats().launched_task_count,
                harness.get_stats().count_calls_to(ApiOperation::StopTask)
            ),
            (1, 0)
        );
        earlier_apply.wait_for_output(&mut harness).expect_exit_code(4);
        harness.wait_for_output(&later_apply).expect_exit_code(0);
        assert_eq!(list_pre_deploy_commands(&harness), ["sleep 100", "sleep 1"]);
    }
}

#[test]
fn skips_pre_deploy_for_rollback_undo_restart_and_scale() {
    let (mut harness, api) =
        (TestHarness::with_quick_timings(), with_pre_deploy(&build_api(), &["true"]));
    harness.simulation.record_calls();
    for (image, exit_code) in [("app:1", 0), ("app:2", 0), ("app:unhealthy", 3)] {
        harness.run_apply(&[&api.with_image(image)]).expect_exit_code(exit_code);
    }
    for rollout_command in
        [RolloutCommand::Undo { to: Some(1) }, RolloutCommand::Restart, RolloutCommand::Scale(4)]
    {
        harness.run_rollout_command(&api, rollout_command).expect_exit_code(0);
    }
    harness.run_apply(&[&api.with_replicas(5)]).expect_exit_code(0);
    assert_eq!(list_pre_deploy_commands(&harness).len(), 3);
}

#[test]
fn never_deploys_revision_with_failed_pre_deploy_through_rollout_commands() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_api()]);
    harness
        .run_apply(&[&with_pre_deploy(&build_api().with_image("app:2"), &["false"])])
        .expect_exit_code(1);
    harness
        .run_rollout_command(&build_api(), RolloutCommand::Undo { to: None })
        .expect_exit_code(2);
    harness.run_rollout_command(&build_api(), RolloutCommand::Scale(4)).expect_exit_code(0);
    harness.run_rollout_command(&build_api(), RolloutCommand::Restart).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&build_api()), "4 app:1");
}

#[test]
fn resumes_interrupted_dependent_after_dependency_retry_succeeds() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_api(), &build_web()]);
    let first_apply =
        harness.start_apply(&[&build_api().with_image("app:2"), &build_web().with_image("app:2")]);
    harness.advance_seconds(1);
    harness.simulation.interrupt_process(first_apply.pid);
    harness.wait_for_output(&first_apply).expect_exit_code(130);
    harness.run_apply(&[&build_api().with_image("app:nopull")]).expect_exit_code(3);
    harness
        .run_apply(&[&build_api().with_image("app:3"), &build_web().with_image("app:2")])
        .expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&build_web()), "3 app:2");
}

#[test]
fn blocks_resumed_dependent_on_latest_rollout_of_dependency() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_api(), &build_web()]);
    let first_apply =
        harness.start_apply(&[&build_api().with_image("app:2"), &build_web().with_image("app:2")]);
    harness.advance_seconds(1);
    harness.simulation.interrupt_process(first_apply.pid);
    harness.wait_for_output(&first_apply).expect_exit_code(130);
    harness
        .run_apply(&[&build_api().with_image("app:unhealthy"), &build_web().with_image("app:2")])
        .expect_exit_code(3);
    assert_eq!(harness.get_manifest_stats(&build_web()).launched_count, 0);
}

#[test]
fn fails_with_ecs_reason_when_pre_deploy_cannot_start() {
    let (mut harness, api) =
        (TestHarness::with_quick_timings(), build_api().with_field("progressDeadlineSeconds", 60));
    harness.deploy_baseline(&[&api]);
    let pull_failure_output = harness
        .run_apply(&[&with_pre_deploy(&api.with_image("app:nopull"), &["true"])])
        .expect_exit_code(1);
    pull_failure_output.assert_diagnostic_contains("CannotPullContainerError");
    harness.inject_fault(InjectedFault::NoCapacity.to_rule());
    let no_capacity_output = harness
        .run_apply(&[&with_pre_deploy(&api.with_image("app:2"), &["true"])])
        .expect_exit_code(1);
    no_capacity_output.assert_diagnostic_contains("Capacity is unavailable");
    assert_eq!(harness.get_manifest_stats(&api).launched_count, 0);
}

#[test]
fn heals_during_pre_deploy_and_leaves_it_running_on_abort_and_delete() {
    for (rollout_command, exit_code, expected_alive_count) in
        [(RolloutCommand::Abort, 3, 3), (RolloutCommand::Delete, 4, 0)]
    {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&build_api()]);
        let apply = harness
            .start_apply(&[&with_pre_deploy(&build_api().with_image("app:2"), &["sleep 300"])]);
        harness.advance_seconds(10);
        let (pre_deploy_task, task) =
            (harness.list_alive_tasks().remove(3), harness.list_task_ids(&build_api()).remove(0));
        harness.crash_task(&task);
        harness.wait_for_images(&build_api(), "3 app:1");
        harness.run_rollout_command(&build_api(), rollout_command).expect_exit_code(0);
        harness.wait_for_output(&apply).expect_exit_code(exit_code);
        assert!(harness.get_task(&pre_deploy_task.id).unwrap().is_running());
        assert_eq!(
            (
                harness.get_manifest_stats(&build_api()).alive_count,
                harness.get_manifest_stats(&build_api()).launched_count
            ),
            (expected_alive_count, 1)
        );
    }
}

#[test]
fn updates_native_services_in_dependency_order_under_wait_none() {
    let (mut harness, api, web) = (
        TestHarness::with_quick_timings(),
        build_api().with_native_scheduler(),
        build_web().with_native_scheduler(),
    );
    harness.deploy_baseline(&[&api, &web]);
    let wait_options = WaitOptions { condition: WaitCondition::None, timeout: None };
    harness
        .run_apply_with_wait(&[&api.with_image("app:2"), &web.with_image("app:2")], wait_options)
        .expect_exit_code(0);
    assert_eq!(
        (
            harness.format_serving_images(&api),
            harness.get_stats().count_calls_to(ApiOperation::UpdateService)
        ),
        ("3 app:2".into(), 2)
    );
}
