//! `rollbackOnAlarms`, during a rollout and its bake.

use ecs_roll::commands::{WaitCondition, WaitOptions};
use ecs_roll::model::{ApiOperation, Phase, seconds};
use ecs_roll::sim::InjectedFault;
use insta::assert_snapshot;
use serde_json::json;

use super::canaries::build_manual_canary;
use super::execution_modes::{ExecutionMode, run_in_each_mode};
use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

const ALARM: &str = "web-5xx";

fn with_rollback_alarm(web: Manifest) -> Manifest {
    web.with_field("rollbackOnAlarms", vec![ALARM])
}

fn build_web() -> Manifest {
    with_rollback_alarm(build_service("web", 3).with_load_balancer())
}

#[test]
fn restores_capacity_without_launches_when_alarm_fires_during_canary() {
    run_in_each_mode(|harness, mode| {
        let web = with_rollback_alarm(build_manual_canary());
        harness.deploy_baseline(&[&web]);
        let old_tasks = harness.list_task_ids(&web);
        let mut release = mode.start_release(harness, &[&web.with_image("app:2")]);
        harness.advance_seconds(60);
        release.kill_and_restart_owner(harness);
        harness.reset_stats();
        harness.set_alarm_state(ALARM, true);
        let output = release.wait_for_output(harness).expect_exit_code(3);
        output.assert_diagnostic_contains("alarm web-5xx is firing");
        assert_eq!(
            (
                harness.list_task_ids(&web),
                harness.get_stats().launched_task_count,
                harness.get_manifest_stats(&web).min_serving_count
            ),
            (old_tasks, 0, 20)
        );
        harness.assert_no_leaks();
        if mode == ExecutionMode::ApplyOnly {
            assert_snapshot!(output.format_transcript());
        }
    });
}

#[test]
fn rolls_back_when_alarm_fires_during_bake() {
    for web in [build_web(), build_web().with_native_scheduler()] {
        run_in_each_mode(|harness, mode| {
            harness.deploy_baseline(&[&web]);
            let mut release = mode.start_release(harness, &[&web.with_image("app:2")]);
            harness.advance_seconds(200);
            assert_eq!(
                harness.get_status(&web).wait_reason.map(|wait_reason| wait_reason.get_label()),
                Some("bake")
            );
            release.kill_and_restart_owner(harness);
            harness.set_alarm_state(ALARM, true);
            release.wait_for_output(harness).expect_exit_code(3);
            assert_eq!(
                (
                    harness.format_serving_images(&web),
                    harness.get_manifest_stats(&web).min_serving_count
                ),
                ("3 app:1".into(), 3)
            );
        });
    }
}

#[test]
fn bakes_for_five_minutes_after_last_task_is_ready() {
    run_in_each_mode(|harness, mode| {
        harness.deploy_baseline(&[&build_web()]);
        let mut release = mode.start_release(harness, &[&build_web().with_image("app:2")]);
        harness.wait_for_images(&build_web(), "3 app:2");
        let ready_at = harness.now();
        harness.advance_seconds(100);
        release.kill_and_restart_owner(harness);
        release.wait_for_output(harness).expect_exit_code(0).assert_waited_for("bake");
        let bake_duration = harness.now() - ready_at;
        assert!((seconds(299)..seconds(315)).contains(&bake_duration), "{bake_duration:?}");
    });
}

#[test]
fn ignores_alarm_that_was_firing_before_rollout() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_web()]);
    harness.set_alarm_state(ALARM, true);
    harness
        .run_apply(&[&build_web().with_image("app:2")])
        .expect_exit_code(0)
        .assert_transcript_contains("already firing");
}

#[test]
fn rolls_back_when_ignored_alarm_recovers_and_fires_again() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_web()]);
    harness.set_alarm_state(ALARM, true);
    let apply = harness.start_apply(&[&build_web().with_image("app:2")]);
    for is_firing in [false, true] {
        harness.advance_seconds(60);
        harness.set_alarm_state(ALARM, is_firing);
    }
    harness.wait_for_output(&apply).expect_exit_code(3);
}

#[test]
fn extends_bake_and_reports_backoff_while_alarms_are_unreadable() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_web()]);
    let apply = harness.start_apply(&[&build_web().with_image("app:2")]);
    harness.advance_seconds(100);
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::DescribeAlarms));
    harness.set_alarm_state(ALARM, true);
    harness.advance_seconds(900);
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(3).assert_waited_for("backoff");
}

#[test]
fn rolls_back_when_alarm_is_deleted() {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_web()]);
    let apply = harness.start_apply(&[&build_web().with_image("app:2")]);
    harness.advance_seconds(10);
    harness.delete_alarm(ALARM);
    harness
        .wait_for_output(&apply)
        .expect_exit_code(3)
        .assert_diagnostic_contains("in `spec.rollbackOnAlarms` was not found");
}

#[test]
fn does_not_report_unmonitored_native_bake_as_success() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_web().with_native_scheduler());
    harness.deploy_baseline(&[&web]);
    let wait_options = WaitOptions { condition: WaitCondition::None, timeout: None };
    harness.run_apply_with_wait(&[&web.with_image("app:alarm")], wait_options).expect_exit_code(0);
    harness.advance_seconds(600);
    assert_ne!(harness.get_status(&web).phase, Phase::Stable);
    harness.run_apply(&[&web.with_image("app:alarm")]).expect_exit_code(3);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}

#[test]
fn ignores_alarm_that_fires_before_first_launch() {
    let pre_deploy = json!([{"name": "migrate", "command": ["sleep", "60"]}]);
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&build_web()]);
    let apply = harness
        .start_apply(&[&build_web().with_image("app:2").with_field("preDeploy", pre_deploy)]);
    for is_firing in [true, false] {
        harness.advance_seconds(20);
        harness.set_alarm_state(ALARM, is_firing);
    }
    harness.wait_for_output(&apply).expect_exit_code(0);
}
