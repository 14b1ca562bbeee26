//! Stored timestamps come from AWS's clock, regardless of the local clock.

use std::time::Duration;

use ecs_roll::commands::{self, ApplyRequest, WaitOptions};
use ecs_roll::sim::ProcessOptions;
use serde_json::json;

use super::harness::{CommandHandle, TestHarness};
use super::manifest::{Manifest, build_service, load_specs};

fn start_apply_with_clock_skew(
    harness: &mut TestHarness,
    manifest: &Manifest,
    clock_skew_seconds: i32,
) -> CommandHandle {
    let apply_request =
        ApplyRequest { services: load_specs(&[manifest]), ..ApplyRequest::default() };
    let options = ProcessOptions { clock_skew_seconds, ..ProcessOptions::default() };
    harness.simulation.start_process_with_options(options, move |cx| {
        commands::apply_manifests(cx, apply_request, WaitOptions::default())
    })
}

#[test]
fn keeps_length_of_canary_pause_across_processes_with_skewed_clocks() {
    let steps = json!([{"setWeight": 50}, {"pause": {"duration": "3m"}}]);
    for (first_skew, second_skew) in [(-240, 0), (240, 0), (0, -240), (-140, 140)] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 2).without_min_ready());
        harness.deploy_baseline(&[&web]);
        let canary = web.with_image("app:2").with_field("strategy.canary.steps", steps.clone());
        let first_apply = start_apply_with_clock_skew(&mut harness, &canary, first_skew);
        harness.wait_until(120, |account| {
            account.get_record(&web.get_key()).unwrap().current_rollout.timer_started_at.is_some()
        });
        harness.simulation.kill_process(first_apply.pid);
        start_apply_with_clock_skew(&mut harness, &canary, second_skew);
        let pause_duration = harness.wait_until(900, |account| {
            account.get_record(&web.get_key()).unwrap().current_rollout.canary_step_index == 2
        });
        assert!(
            pause_duration.abs_diff(Duration::from_mins(3)) < Duration::from_secs(2),
            "{first_skew}, {second_skew}: {pause_duration:?}"
        );
    }
}

#[test]
fn does_not_count_earlier_crashes_against_retry_on_slow_clock() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    harness.move_tag("app:crash", "app:fixed");
    let sent_at = harness.now();
    let retry = start_apply_with_clock_skew(&mut harness, &web.with_image("app:crash"), -271);
    harness.wait_for_output(&retry).expect_exit_code(0);
    let started_at = harness.get_record(&web.get_key()).unwrap().current_rollout.started_at;
    assert!(started_at.as_micros().abs_diff(sent_at.as_micros()) < 2_000_000);
}
