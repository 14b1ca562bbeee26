//! Partial, failed and lost RunTask responses, and process crashes around launches.

use ecs_roll::model::{ApiOperation, Call};
use ecs_roll::sim::{CrashPoint, InjectedFault};
use itertools::Itertools;

use super::harness::TestHarness;
use super::manifest::build_service;

/// Returns the idempotency token and the task count of each RunTask call.
fn list_launches(harness: &TestHarness) -> Vec<(String, u32)> {
    let calls = harness.simulation.get_recorded_calls().iter().filter_map(|recorded_call| {
        match &recorded_call.call {
            Call::RunTask(call) => Some((call.token.to_string(), call.count)),
            _ => None,
        }
    });
    calls.collect()
}

#[test]
fn retries_only_shortfall_of_partially_successful_launch() {
    let subnets_path = "networkConfiguration.awsvpcConfiguration.subnets";
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 10).with_field(subnets_path, vec!["subnet-a"]),
    );
    harness.inject_fault(InjectedFault::NoCapacity.to_rule().with_max_count(4));
    harness.simulation.record_calls();
    harness.run_apply(&[&web]).expect_exit_code(0);
    let (tokens, task_counts): (Vec<_>, Vec<_>) = list_launches(&harness).into_iter().unzip();
    assert_eq!((task_counts, harness.get_manifest_stats(&web).launched_count), (vec![10, 4], 10));
    assert!(tokens.iter().all_unique());
}

#[test]
fn launches_exact_count_when_one_failure_entry_covers_several_tasks() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 60));
    harness.inject_fault(InjectedFault::PartialLaunch.to_rule().with_max_count(5));
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).serving_count,
            harness.get_manifest_stats(&web).launched_count
        ),
        (60, 60)
    );
}

#[test]
fn resends_launch_with_same_token_after_lost_response() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 30));
    harness.inject_fault(
        InjectedFault::LostReply.for_operation(ApiOperation::RunTask).with_max_count(1),
    );
    harness.simulation.record_calls();
    harness.run_apply(&[&web]).expect_exit_code(0);
    let launches = list_launches(&harness);
    assert_eq!((launches.len(), launches.iter().unique().count()), (4, 3));
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 30);
}

#[test]
fn resumes_apply_that_is_killed_after_any_kind_of_write() {
    for operation in [
        ApiOperation::RegisterTaskDefinition,
        ApiOperation::RunTask,
        ApiOperation::RegisterTargets,
        ApiOperation::RegisterInstance,
        ApiOperation::DeregisterTargets,
        ApiOperation::DeregisterInstance,
        ApiOperation::StopTask,
    ] {
        let (mut harness, web) = (
            TestHarness::with_quick_timings(),
            build_service("web", 12).with_load_balancer().with_cloud_map(),
        );
        harness.deploy_baseline(&[&web]);
        let killed_apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness
            .simulation
            .set_crash_point(killed_apply.pid, CrashPoint::after_call(1).with_operation(operation));
        assert!(harness.simulation.wait_for_exit(&killed_apply).is_none());
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        let actual_state = (
            harness.format_serving_images(&web),
            harness.get_manifest_stats(&web).launched_count,
            harness.get_manifest_stats(&web).min_serving_count,
        );
        assert_eq!(actual_state, ("12 app:2".into(), 12, 12), "{operation}");
        harness.assert_no_leaks();
    }
}

#[test]
fn launches_new_tasks_when_returning_to_earlier_image() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).without_min_ready());
    harness.deploy_baseline(&[&web]);
    let original_ids = harness.list_task_ids(&web);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
    assert!(harness.list_task_ids(&web).iter().all(|id| !original_ids.contains(id)));
}

#[test]
fn replaces_tasks_that_aws_fails_to_start() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 500).without_min_ready());
    harness.inject_fault(InjectedFault::FailedStart.to_rule().with_period(50));
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (harness.get_manifest_stats(&web).serving_count, harness.get_stats().failed_start_count),
        (500, 10)
    );
}

#[test]
fn fails_with_aws_reason_when_no_task_starts() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 10).with_field("progressDeadlineSeconds", 120),
    );
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::FailedStart.to_rule());
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(3);
    output.assert_diagnostic_contains(
        "Timeout waiting for network interface provisioning to complete.",
    );
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 10);
    assert!(
        harness.get_manifest_stats(&web).launched_count < 30,
        "{:?}",
        harness.get_manifest_stats(&web)
    );
}

#[test]
fn fails_immediately_when_launch_is_denied_or_invalid() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 3));
    harness.deploy_baseline(&[&web]);
    harness.inject_fault(InjectedFault::Denied.for_operation(ApiOperation::RunTask));
    let denied_output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(1);
    denied_output.assert_diagnostic_contains("allow ecs:RunTask");
    denied_output.assert_elapsed_under(10);

    harness.clear_faults();
    let apply = harness.start_apply(&[&web.with_image("app:3")]);
    harness.wait_until(10, |account| account.count_definition_revisions("web") == 3);
    for subnet in ["subnet-a", "subnet-b", "subnet-c"] {
        harness.delete_subnet(subnet);
    }
    let invalid_output = harness.wait_for_output(&apply).expect_exit_code(1);
    invalid_output.assert_diagnostic_contains("InvalidSubnetID.NotFound");
    invalid_output.assert_elapsed_under(10);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 3);
}

#[test]
fn persists_idempotency_token_before_sending_launch() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 40).with_rolling_update(10, 0));
    harness.deploy_baseline(&[&web]);
    harness.simulation.record_calls();
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    let mut claim = "";
    for recorded_call in harness.simulation.get_recorded_calls() {
        match &recorded_call.call {
            Call::PutItem(put_request) if put_request.item.key.id == "claim#web" => {
                claim = &put_request.item.body
            }
            Call::RunTask(call) => assert!(claim.contains(call.token.as_str()), "{claim}"),
            _ => {}
        }
    }
    assert!(list_launches(&harness).len() >= 4);
}
