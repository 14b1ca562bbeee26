//! Kills the process before and after each of its AWS calls, and then runs the command again.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::sim::{CrashPoint, Simulation};
use serde_json::json;

use crate::scenarios::harness::{CommandHandle, TestHarness};
use crate::scenarios::manifest::{Manifest, build_service};

fn build_web() -> Manifest {
    build_service("web", 2)
        .with_load_balancer()
        .with_cloud_map()
        .without_min_ready()
        .with_field("minDrainSeconds", 1)
}

/// Calls `assert_outcome` after each second run, with the harness and that run's exit code.
fn crash_at_every_call(
    initial_manifest: &Manifest,
    start_command: impl Fn(&mut TestHarness) -> CommandHandle,
    assert_outcome: impl Fn(&TestHarness, u8),
) {
    let mut baseline_harness = TestHarness::with_quick_timings();
    baseline_harness.deploy_baseline(&[initial_manifest]);
    for build_crash_point in [CrashPoint::before_call, CrashPoint::after_call] {
        for call_number in 1.. {
            let mut harness = TestHarness::with_quick_timings();
            harness.simulation = Simulation::new(baseline_harness.simulation.account.clone());
            let first_run = start_command(&mut harness);
            harness.simulation.set_crash_point(first_run.pid, build_crash_point(call_number));
            if harness.simulation.wait_for_exit(&first_run).is_some() {
                assert!(call_number > 20, "the command made only {call_number} calls");
                break;
            }
            let second_run = start_command(&mut harness);
            let output = harness.wait_for_output(&second_run);
            // The test runner prints this only if an assertion fails.
            println!("{:?}: exit {}", build_crash_point(call_number), output.get_exit_code());
            assert_outcome(&harness, output.get_exit_code());
            harness.assert_no_leaks();
        }
    }
}

/// Asserts that `images` serve, that both replicas always served, and that at most four tasks were
/// alive.
fn assert_serves(harness: &TestHarness, images: &str) {
    assert_eq!(harness.format_serving_images(&build_web()), images);
    let stats = harness.get_manifest_stats(&build_web());
    assert!(stats.min_serving_count >= 2 && stats.max_alive_count <= 4, "{stats:?}");
}

#[test]
fn resumes_rolling_update_after_crash_at_any_call() {
    let updated_service = build_web().with_rolling_update(1, 0).with_image("app:2");
    crash_at_every_call(
        &build_web(),
        |harness| harness.start_apply(&[&updated_service]),
        |harness, exit_code| {
            assert_eq!(exit_code, 0);
            assert_serves(harness, "2 app:2");
            assert_eq!(
                (
                    harness.get_manifest_stats(&build_web()).launched_count,
                    harness.get_manifest_stats(&build_web()).max_alive_count
                ),
                (2, 3)
            );
        },
    );
}

#[test]
fn resumes_rollback_after_crash_at_any_call() {
    let updated_service =
        build_web().with_image("app:alarm").with_field("rollbackOnAlarms", json!(["errors"]));
    crash_at_every_call(
        &build_web(),
        |harness| harness.start_apply(&[&updated_service]),
        |harness, exit_code| {
            assert_eq!(exit_code, 3);
            assert_serves(harness, "2 app:1");
        },
    );
}

#[test]
fn resumes_canary_after_crash_at_any_call() {
    let steps = json!([{"setWeight": 50}, {"pause": {"duration": "3s"}}]);
    let updated_service =
        build_web().with_image("app:2").with_field("strategy.canary.steps", steps);
    crash_at_every_call(
        &build_web(),
        |harness| harness.start_apply(&[&updated_service]),
        |harness, exit_code| {
            assert_eq!(exit_code, 0);
            assert_serves(harness, "2 app:2");
            assert_eq!(harness.get_manifest_stats(&build_web()).launched_count, 2);
        },
    );
}

#[test]
fn resumes_delete_after_crash_at_any_call() {
    crash_at_every_call(
        &build_web(),
        |harness| harness.start_rollout_command(&build_web(), RolloutCommand::Delete),
        |harness, exit_code| {
            assert_eq!(exit_code, 0);
            assert_eq!(harness.list_alive_tasks(), []);
        },
    );
}

#[test]
fn runs_pre_deploy_once_after_crash_at_any_call() {
    let worker = build_service("web", 2).without_min_ready();
    let updated_service = worker
        .with_image("app:2")
        .with_field("preDeploy", json!([{"name": "migrate", "command": ["migrate"]}]));
    crash_at_every_call(
        &worker,
        |harness| harness.start_apply(&[&updated_service]),
        |harness, exit_code| {
            assert_eq!(exit_code, 0);
            assert_serves(harness, "2 app:2");
            assert_eq!(harness.get_stats().launched_task_count, 3, "one migration and two tasks");
        },
    );
}
