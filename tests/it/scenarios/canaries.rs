//! Canary steps by task count, `promote` and `abort`.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{ApiOperation, WaitReason, seconds};
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::execution_modes::{ExecutionMode, run_in_each_mode};
use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

fn build_canary(steps: Value) -> Manifest {
    build_service("web", 20).with_load_balancer().with_field("strategy.canary.steps", steps)
}

/// Builds a service whose canary pauses at weight 10 until `promote`.
pub fn build_manual_canary() -> Manifest {
    build_canary(json!([{"setWeight": 10}, {"pause": {}}]))
}

#[test]
fn keeps_all_old_tasks_until_canary_is_promoted() {
    run_in_each_mode(|harness, mode| {
        let web = build_manual_canary();
        harness.deploy_baseline(&[&web]);
        let mut release = mode.start_release(harness, &[&web.with_image("app:2")]);
        harness.advance_seconds(60);
        release.kill_and_restart_owner(harness);
        harness.advance_seconds(700);
        assert_eq!(harness.format_serving_images(&web), "20 app:1, 2 app:2");
        assert_eq!(
            harness.get_status(&web).wait_reason,
            Some(WaitReason::Canary { weight: 10, until: None })
        );
        harness.run_rollout_command(&web, RolloutCommand::Promote).expect_exit_code(0);
        let output = release.wait_for_output(harness).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "20 app:2");
        assert_eq!(
            (
                harness.get_manifest_stats(&web).min_serving_count,
                harness.get_manifest_stats(&web).launched_count
            ),
            (20, 20)
        );
        if mode == ExecutionMode::ApplyOnly {
            assert_snapshot!(output.format_transcript());
        }
    });
}

#[test]
fn runs_each_timed_pause_once_and_defers_scale_down_until_last_pause() {
    let pause = json!({"pause": {"duration": "2m"}});
    let web = build_canary(json!([{"setWeight": 1}, pause, {"setWeight": 50}, pause]));
    run_in_each_mode(|harness, mode| {
        harness.deploy_baseline(&[&web]);
        let mut release = mode.start_release(harness, &[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "20 app:1, 1 app:2");
        harness.advance_seconds(100);
        release.kill_and_restart_owner(harness);
        let remaining_pause = harness.wait_for_images(&web, "20 app:1, 10 app:2");
        assert!((seconds(50)..seconds(62)).contains(&remaining_pause), "{remaining_pause:?}");
        harness.advance_seconds(145);
        assert_eq!(harness.get_stats().count_calls_to(ApiOperation::DeregisterTargets), 0);
        release.wait_for_output(harness).expect_exit_code(0);
    });
}

#[test]
fn aborts_canary_without_launching_tasks() {
    run_in_each_mode(|harness, mode| {
        let web = build_manual_canary();
        harness.deploy_baseline(&[&web]);
        let old_tasks = harness.list_task_ids(&web);
        let mut release = mode.start_release(harness, &[&web.with_image("app:2")]);
        harness.advance_seconds(60);
        release.kill_and_restart_owner(harness);
        harness.advance_seconds(5);
        harness.run_rollout_command(&web, RolloutCommand::Abort).expect_exit_code(0);
        release
            .wait_for_output(harness)
            .expect_exit_code(3)
            .assert_diagnostic_contains("aborted by");
        assert_eq!(
            (harness.list_task_ids(&web), harness.get_manifest_stats(&web).launched_count),
            (old_tasks, 2)
        );
        harness.assert_no_leaks();
    });
}

#[test]
fn promotes_to_next_manual_pause_when_no_apply_is_running() {
    let web =
        build_canary(json!([{"setWeight": 10}, {"pause": {}}, {"setWeight": 50}, {"pause": {}}]));
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(60);
    harness.simulation.interrupt_process(apply.pid);
    harness.wait_for_output(&apply).expect_exit_code(130);
    for expected_images in ["20 app:1, 10 app:2", "20 app:2"] {
        harness.run_rollout_command(&web, RolloutCommand::Promote).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), expected_images);
    }
    harness.assert_no_leaks();
}

#[test]
fn replaces_old_and_new_tasks_during_pause() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_manual_canary());
    harness.deploy_baseline(&[&web]);
    harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(60);
    let tasks = harness.list_task_ids(&web);
    harness.crash_task(&tasks[0]);
    harness.crash_task(&tasks[21]);
    assert!(harness.wait_for_images(&web, "20 app:1, 2 app:2") < seconds(30));
}

#[test]
fn rolls_back_failing_canary_before_next_step() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_manual_canary());
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).max_alive_count,
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (22, 20)
    );
}

#[test]
fn restarts_canary_steps_and_stops_superseded_canary_on_new_release() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_manual_canary());
    harness.deploy_baseline(&[&web]);
    let earlier_apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(60);
    harness.start_apply(&[&web.with_image("app:3")]);
    harness.wait_for_output(&earlier_apply).expect_exit_code(4);
    harness.advance_seconds(300);
    assert_eq!(harness.format_serving_images(&web), "20 app:1, 2 app:3");
}

#[test]
fn shows_actual_traffic_share_of_each_step_in_plan() {
    let web = build_canary(json!([{"setWeight": 10}, {"pause": {}}, {"setWeight": 100}]));
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    let steps = harness.run_plan(&web.with_image("app:2")).canary;
    let steps: Vec<_> =
        steps.iter().map(|step| (step.tasks, step.traffic_percent, step.needs_promote)).collect();
    assert_eq!(steps, [(2, 9.1, true), (20, 50.0, false)]);
}

#[test]
fn scales_both_revisions_during_pause_without_promoting() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_manual_canary());
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(60);
    harness.start_rollout_command(&web, RolloutCommand::Scale(30));
    harness.advance_seconds(120);
    assert_eq!(harness.format_serving_images(&web), "30 app:1, 3 app:2");
    harness.start_apply(&[&web.with_image("app:2").with_replicas(40)]);
    harness.advance_seconds(120);
    assert_eq!(harness.format_serving_images(&web), "30 app:1, 4 app:2");
    harness
        .run_rollout_command(&web, RolloutCommand::Restart)
        .expect_exit_code(2)
        .assert_diagnostic_contains("has a release in progress");
}
