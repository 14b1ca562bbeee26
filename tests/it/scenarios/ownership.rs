//! Each service has one writer: ownership transfer between controllers and `apply` processes.

use ecs_roll::model::{ApiOperation, Call, WaitReason, seconds};
use ecs_roll::sim::{InjectedFault, Pid};
use insta::assert_snapshot;
use itertools::Itertools;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

/// Deploys a service that rolls in four waves, and starts recording calls.
fn deploy_four_wave_service() -> (TestHarness, Manifest) {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 12).with_load_balancer().with_rolling_update(3, 0),
    );
    harness.deploy_baseline(&[&web]);
    harness.simulation.record_calls();
    (harness, web)
}

/// Returns the processes that called RunTask, in order.
fn list_launching_processes(harness: &TestHarness) -> Vec<Pid> {
    let launches = harness
        .simulation
        .get_recorded_calls()
        .iter()
        .filter(|recorded_call| matches!(recorded_call.call, Call::RunTask(_)));
    launches.map(|recorded_call| recorded_call.pid).dedup().collect()
}

#[track_caller]
fn assert_rolled_once(harness: &TestHarness, web: &Manifest) {
    assert_eq!(harness.format_serving_images(web), "12 app:2");
    assert_eq!(
        (
            harness.get_manifest_stats(web).launched_count,
            harness.get_manifest_stats(web).min_serving_count
        ),
        (12, 12)
    );
    harness.assert_no_leaks();
}

#[test]
fn finishes_rollout_on_standby_after_leader_is_killed() {
    let (mut harness, web) = deploy_four_wave_service();
    let (leader, standby) =
        (harness.start_controller_and_wait(), harness.start_controller_and_wait());
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(300, |account| account.get_stats().launched_task_count > 3);
    harness.simulation.kill_process(leader.pid);
    harness.advance_seconds(20);
    assert!(harness.format_process_transcript(standby.pid).contains("elected leader"));
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(list_launching_processes(&harness), [leader.pid, standby.pid]);
    assert_rolled_once(&harness, &web);
}

#[test]
fn transfers_leadership_immediately_on_sigterm() {
    let (mut harness, web) = deploy_four_wave_service();
    let (leader, standby) =
        (harness.start_controller_and_wait(), harness.start_controller_and_wait());
    assert!(!harness.format_process_transcript(standby.pid).contains("elected leader"));
    harness.simulation.interrupt_process(leader.pid);
    let task = harness.list_task_ids(&web).remove(0);
    harness.crash_task(&task);
    assert!(
        harness.wait_until(60, |account| account.get_stats().launched_task_count == 1) < seconds(5)
    );
    assert_eq!(
        (list_launching_processes(&harness), harness.simulation.is_running(leader.pid)),
        (vec![standby.pid], false)
    );
}

#[test]
fn becomes_standby_when_lease_expires_during_process_pause() {
    let (mut harness, web) = deploy_four_wave_service();
    let (leader, standby) =
        (harness.start_controller_and_wait(), harness.start_controller_and_wait());
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(10);
    harness.simulation.pause_process(leader.pid, seconds(60));
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(list_launching_processes(&harness), [leader.pid, standby.pid]);
    assert!(
        harness.format_process_transcript(leader.pid).contains("expired; releasing its claims")
    );
    assert_rolled_once(&harness, &web);
}

#[test]
fn stops_writing_and_keeps_tasks_while_state_table_is_unreachable() {
    let (mut harness, web) = deploy_four_wave_service();
    let (_leader, _standby) =
        (harness.start_controller_and_wait(), harness.start_controller_and_wait());
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(10);
    for operation in [
        ApiOperation::PutItem,
        ApiOperation::GetItem,
        ApiOperation::Query,
        ApiOperation::DeleteItem,
    ] {
        harness.inject_fault(InjectedFault::LostRequest.for_operation(operation));
    }
    harness.advance_seconds(10);
    let write_count = harness.get_stats().count_writes();
    harness.advance_seconds(700);
    assert_eq!(
        (harness.get_stats().count_writes(), harness.get_manifest_stats(&web).serving_count),
        (write_count, 15)
    );
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_rolled_once(&harness, &web);
}

#[test]
fn takes_over_in_apply_when_last_controller_exits() {
    for is_killed in [true, false] {
        let (mut harness, web) = deploy_four_wave_service();
        let controller = harness.start_controller_and_wait();
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(10);
        if is_killed {
            harness.simulation.kill_process(controller.pid)
        } else {
            harness.simulation.interrupt_process(controller.pid)
        }
        harness.wait_for_output(&apply).expect_exit_code(0);
        assert_eq!(list_launching_processes(&harness), [controller.pid, apply.pid]);
        assert_rolled_once(&harness, &web);
    }
}

#[test]
fn finishes_rollout_of_killed_apply_in_controller() {
    let (mut harness, web) = deploy_four_wave_service();
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(10);
    harness.simulation.kill_process(apply.pid);
    harness.advance_seconds(60);
    assert_eq!(harness.get_status(&web).wait_reason, Some(WaitReason::NoOwner));
    harness.start_controller();
    harness.advance_seconds(300);
    assert_rolled_once(&harness, &web);
}

#[test]
fn waits_at_most_one_lease_for_killed_apply() {
    let (mut harness, web) = deploy_four_wave_service();
    let killed_apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(1);
    harness.simulation.kill_process(killed_apply.pid);
    let second_apply = harness.start_apply(&[&web.with_image("app:2")]);
    let blocked_duration = harness.wait_until(60, |account| {
        account.get_stats().count_calls_to(ApiOperation::RegisterTargets) > 0
    });
    assert!(blocked_duration < seconds(19), "{blocked_duration:?}");
    harness.wait_for_output(&second_apply).expect_exit_code(0).assert_waited_for("owner");
    assert_rolled_once(&harness, &web);
}

#[test]
fn exits_and_resumes_without_delay_on_interrupt() {
    let (mut harness, web) = deploy_four_wave_service();
    for _ in 0..5 {
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(40);
        harness.simulation.interrupt_process(apply.pid);
        let output = harness.wait_for_output(&apply).expect_exit_code(130);
        output.assert_elapsed_under(42);
        assert!(output.iter_wait_reasons().all(|wait_reason| wait_reason.get_label() != "owner"));
    }
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_rolled_once(&harness, &web);
    assert_eq!(harness.get_record(&web.get_key()).unwrap().current_rollout.generation, 2);
}

#[test]
fn supersedes_earlier_apply_and_drains_its_serving_tasks() {
    for has_controller in [false, true] {
        let (mut harness, web) = deploy_four_wave_service();
        let _controller = has_controller.then(|| harness.start_controller_and_wait());
        let earlier_apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "9 app:1, 3 app:2");
        let later_apply = harness.start_apply(&[&web.with_image("app:3")]);
        let superseded_output = harness.wait_for_output(&earlier_apply).expect_exit_code(4);
        let output = harness.wait_for_output(&later_apply).expect_exit_code(0);
        assert_eq!(
            (
                harness.format_serving_images(&web),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            ("12 app:3".into(), 12)
        );
        harness.assert_no_leaks();
        if !has_controller {
            assert_snapshot!(
                superseded_output.format_transcript() + "\n" + &output.format_transcript()
            );
        }
    }
}

#[test]
fn completes_exactly_one_of_two_concurrent_applies() {
    let (mut harness, web) = deploy_four_wave_service();
    let apply_handles =
        ["app:2", "app:3"].map(|image| harness.start_apply(&[&web.with_image(image)]));
    let exit_codes = apply_handles.map(|apply| harness.wait_for_output(&apply).get_exit_code());
    let expected_images = match exit_codes {
        [0, 4] => "12 app:2",
        [4, 0] => "12 app:3",
        _ => panic!("{exit_codes:?}"),
    };
    assert_eq!(
        (
            harness.format_serving_images(&web).as_str(),
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (expected_images, 12)
    );
}

#[test]
fn succeeds_in_both_concurrent_applies_of_same_release() {
    let (mut harness, web) = deploy_four_wave_service();
    let apply_handles = [(); 2].map(|()| harness.start_apply(&[&web.with_image("app:2")]));
    assert_eq!(apply_handles.map(|apply| harness.wait_for_output(&apply).get_exit_code()), [0, 0]);
    assert_rolled_once(&harness, &web);
}

#[test]
fn shares_controller_rate_limiter_between_applies() {
    let mut harness = TestHarness::with_quick_timings();
    let services = ["a", "b", "c"].map(|name| build_service(name, 100).without_min_ready());
    harness.provision_manifest_resources(&services.each_ref());
    harness.start_controller_and_wait();
    let apply_handles = services.each_ref().map(|service| harness.start_apply(&[service]));
    assert_eq!(
        apply_handles.map(|apply| harness.wait_for_output(&apply).get_exit_code()),
        [0, 0, 0]
    );
    assert_eq!(harness.get_stats().count_throttles(), 0);
}
