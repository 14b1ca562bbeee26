//! Pagination, eventual consistency, and failed reads.

use ecs_roll::commands::ServiceOutcome;
use ecs_roll::model::{ApiOperation, Call, Limit, TaskStatus, seconds};
use ecs_roll::sim::{DurationRange, InjectedFault};
use itertools::Itertools;

use super::harness::TestHarness;
use super::manifest::{build_numbered_services, build_service, to_refs};

#[test]
fn batches_describe_tasks_by_100_across_services() {
    let (mut harness, services) = (
        TestHarness::with_quick_timings(),
        build_numbered_services(20, |name| build_service(name, 10).without_min_ready()),
    );
    harness.get_timings_mut().fargate_start = DurationRange::from_secs(60, 60);
    let apply = harness.start_apply(&to_refs(&services));
    harness.advance_seconds(40);
    harness.simulation.record_calls();
    harness.advance_seconds(10);
    let batch_sizes = harness.simulation.get_recorded_calls().iter().filter_map(|recorded_call| {
        match &recorded_call.call {
            Call::DescribeTasks(call) => Some(call.tasks.len()),
            _ => None,
        }
    });
    let batch_sizes = batch_sizes.collect_vec();
    assert!((10..=40).contains(&batch_sizes.len()), "{batch_sizes:?}");
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(harness.get_stats().count_throttles(), 0);
}

#[test]
fn makes_no_writes_while_describe_tasks_fails() {
    for fault in [InjectedFault::Throttle, InjectedFault::ServerError] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 6).with_load_balancer());
        harness.deploy_baseline(&[&web]);
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "6 app:1, 6 app:2");
        harness.inject_fault(fault.for_operation(ApiOperation::DescribeTasks));
        harness.reset_stats();
        harness.advance_seconds(700);
        assert_eq!(harness.get_stats().count_writes(), 0);
        harness.clear_faults();
        harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for("backoff");
    }
}

#[test]
fn does_not_replace_new_tasks_that_are_invisible_for_one_minute() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 12).with_load_balancer());
    harness.get_timings_mut().visibility_delay = DurationRange::from_secs(60, 60);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 12);
}

#[test]
fn replaces_missing_task_once_and_stops_it_when_it_appears() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).without_min_ready());
    harness.provision_manifest_resources(&[&web]);
    harness.start_controller_and_wait();
    harness.get_timings_mut().visibility_delay = DurationRange::from_secs(400, 400);
    let apply = harness.start_apply(&[&web]);
    harness.wait_until(30, |account| account.get_stats().launched_task_count == 1);
    harness.get_timings_mut().visibility_delay = DurationRange::ZERO;
    harness.advance_seconds(280);
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 1);
    harness.wait_for_output(&apply).expect_exit_code(0);
    harness.advance_seconds(600);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).launched_count,
            harness.get_manifest_stats(&web).alive_count
        ),
        (2, 1)
    );
}

#[test]
fn lists_every_task_across_pages() {
    for replicas in [0, 100, 101, 1001] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", replicas).without_min_ready());
        harness.set_rate(Limit::FargateLaunch, 2000.0, 2000.0);
        harness.deploy_baseline(&[&web]);
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
        assert_eq!(
            (harness.get_status(&web).tasks.ready_count, harness.get_stats().count_writes()),
            (replicas, 0)
        );
    }
}

#[test]
fn makes_no_writes_when_second_page_of_listing_fails() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 101).without_min_ready());
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web]);
    harness
        .wait_until(10, |account| account.get_stats().count_calls_to(ApiOperation::ListTasks) == 1);
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::ListTasks));
    harness.wait_for_output(&apply).expect_exit_code(1).assert_diagnostic_contains("ecs:ListTasks");
    assert_eq!(harness.get_stats().count_writes(), 0);
}

#[test]
fn counts_stopping_tasks_against_quota_but_not_max_surge() {
    let web =
        build_service("web", 15).with_one_vcpu().without_min_ready().with_rolling_update(4, 0);
    for (quota, expected_quota_usage) in [(100, 30), (21, 21)] {
        let mut harness = TestHarness::with_quick_timings();
        harness.get_timings_mut().shutdown = DurationRange::from_secs(60, 60);
        harness.set_quota(Limit::FargateVcpus, quota);
        harness.deploy_baseline(&[&web]);
        let old_tasks = harness.list_task_ids(&web);
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(50);
        let unstopped_tasks = old_tasks
            .iter()
            .filter(|id| harness.get_task(id).unwrap().status != TaskStatus::Stopped);
        assert_eq!(
            unstopped_tasks.count() as u32 + harness.get_manifest_stats(&web).launched_count,
            expected_quota_usage
        );
        harness.wait_for_output(&apply).expect_exit_code(0);
        assert_eq!(
            (
                harness.get_manifest_stats(&web).max_alive_count,
                harness.get_stats().limit_hits.len()
            ),
            (19, 0)
        );
    }
}

#[test]
fn survives_briefly_expired_credentials() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 6).with_load_balancer().with_rolling_update(2, 0),
    );
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_for_images(&web, "4 app:1, 4 app:2");
    harness.inject_fault(InjectedFault::ExpiredCredentials.to_rule());
    harness.advance_seconds(5);
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(0);
}

#[test]
fn reports_running_tasks_on_expired_credentials_and_resumes_on_next_apply() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 6).with_load_balancer().with_rolling_update(2, 0),
    );
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_for_images(&web, "4 app:1, 4 app:2");
    harness.inject_fault(InjectedFault::ExpiredCredentials.to_rule());
    let expired_at = harness.now();
    let output = harness.wait_for_output(&apply).expect_exit_code(1);
    output.assert_diagnostic_contains("ExpiredTokenException");
    output.assert_diagnostic_contains("4 new and 4 old tasks left running");
    assert!(harness.now() - expired_at < seconds(60));

    harness.clear_faults();
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).launched_count,
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (6, 6)
    );
    harness.assert_no_leaks();
}
