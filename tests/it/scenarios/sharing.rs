//! Fair queuing of services whose demand exceeds the launch rate.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{Call, Event, Limit, LimitValue, Rate, WaitReason, seconds};
use ecs_roll::sim::DurationRange;
use itertools::Itertools;

use super::harness::{CommandHandle, TestHarness};
use super::manifest::{Manifest, build_numbered_services, build_service, to_refs};

/// Builds five services of 60 tasks under a launch rate of 2 tasks per second: 150 s in total.
fn build_contended_services() -> (TestHarness, Vec<Manifest>) {
    let (mut harness, services) = (
        TestHarness::with_quick_timings(),
        build_numbered_services(5, |name| build_service(name, 60).without_min_ready()),
    );
    harness.add_table();
    harness.declare_limit(Limit::FargateLaunch, LimitValue::Rate(Rate { burst: 10.0, rate: 2.0 }));
    (harness, services)
}

#[test]
fn launches_services_in_sequence_and_reports_expected_wait() {
    let (mut harness, services) = build_contended_services();
    let started_at = harness.now();
    let output = harness.run_apply(&to_refs(&services)).expect_exit_code(0);
    let get_last_launch_time = |service: &Manifest| {
        harness
            .list_service_tasks(&service.get_key())
            .iter()
            .filter_map(|task| task.created_at)
            .max()
            .unwrap()
    };
    let end_times = services
        .iter()
        .map(|service| get_last_launch_time(service) - started_at)
        .sorted()
        .collect_vec();
    // Each service first gets one RunTask call, and then launches its other 50 tasks in sequence.
    for (end_time, expected_seconds) in end_times.iter().zip([45, 70, 95, 120, 145]) {
        assert!(end_time.abs_diff(seconds(expected_seconds)) <= seconds(6), "{end_times:?}");
    }

    let last_service = services.iter().max_by_key(|service| get_last_launch_time(service)).unwrap();
    let wait_reasons = output.events.iter().filter_map(|(timestamp, event)| match event {
        Event::StatusChanged(status)
            if status.key == last_service.get_key() && *timestamp > started_at + seconds(30) =>
        {
            status.wait_reason.as_ref()
        }
        _ => None,
    });
    let estimate_errors = wait_reasons.filter_map(|wait_reason| match wait_reason {
        WaitReason::RateLimit { until, .. } => {
            Some((*until - started_at).abs_diff(get_last_launch_time(last_service) - started_at))
        }
        _ => None,
    });
    let max_error = estimate_errors.max().unwrap();
    assert!(max_error <= seconds(6), "{max_error:?}");
}

#[test]
fn admits_small_service_before_queued_large_services() {
    let (mut harness, services) = build_contended_services();
    let small_service = build_service("small", 15).without_min_ready();
    harness.provision_manifest_resources(&to_refs(&services));
    harness.provision_manifest_resources(&[&small_service]);
    harness.start_controller_and_wait();
    let large_apply = harness.start_apply(&to_refs(&services));
    harness.advance_seconds(50);
    harness.run_apply(&[&small_service]).expect_exit_code(0).assert_elapsed_under(20);
    harness.wait_for_output(&large_apply).expect_exit_code(0);
}

#[test]
fn detects_failing_release_from_first_call_at_any_queue_position() {
    let (mut harness, services) = build_contended_services();
    harness.deploy_baseline(&to_refs(&services));
    let updated_services = services.iter().map(|service| service.with_image("app:2"));
    let mut updated_services = updated_services.take(4).collect_vec();
    let failing_service = services[4].with_image("app:crash").with_replicas(70);
    updated_services.push(failing_service.clone());
    let apply = harness.start_apply(&to_refs(&updated_services));
    harness.advance_seconds(60);
    assert_eq!(harness.get_manifest_stats(&failing_service).launched_count, 10);
    assert!(
        harness
            .get_record(&failing_service.get_key())
            .unwrap()
            .current_rollout
            .get_outcome()
            .is_some()
    );
    harness.wait_for_output(&apply).expect_exit_code(3);
}

#[test]
fn suspends_deadline_and_detects_stopped_task_while_queued() {
    let (mut harness, services) = build_contended_services();
    let services = services
        .iter()
        .map(|manifest| manifest.with_load_balancer().with_field("progressDeadlineSeconds", 30));
    let (apply, last_service) = start_queued_release(&mut harness, &services.collect_vec());
    let oldest_task_id = harness.list_task_ids(&last_service).remove(0);
    let address = harness.get_task(&oldest_task_id).unwrap().ip.clone().unwrap();
    harness.simulation.record_calls();
    harness.crash_task(&oldest_task_id);
    harness.advance_seconds(5);
    let is_address_deregistration = |call: &Call| matches!(call, Call::DeregisterTargets(call) if call.targets.iter().any(|target| target.id == address));
    assert!(
        harness
            .simulation
            .get_recorded_calls()
            .iter()
            .any(|recorded_call| is_address_deregistration(&recorded_call.call))
    );
    harness.wait_for_output(&apply).expect_exit_code(0);
    harness.assert_no_leaks();
}

/// Updates all `services` and advances 50 s. Returns the command, and the service that is last in
/// the launch queue.
fn start_queued_release(
    harness: &mut TestHarness,
    services: &[Manifest],
) -> (CommandHandle, Manifest) {
    harness.deploy_baseline(&to_refs(services));
    let updated_services = services.iter().map(|service| service.with_image("app:2")).collect_vec();
    let apply = harness.start_apply(&to_refs(&updated_services));
    harness.advance_seconds(50);
    let get_wait_deadline = |service: &&Manifest| {
        harness.simulation.get_events(apply.pid).iter().rev().find_map(|(_, event)| match event {
            Event::StatusChanged(status) if status.key == service.get_key() => {
                match status.wait_reason {
                    Some(WaitReason::RateLimit { until, .. }) => Some(Some(until)),
                    _ => Some(None),
                }
            }
            _ => None,
        })
    };
    let last_service = services.iter().max_by_key(get_wait_deadline).unwrap().clone();
    assert_eq!(harness.get_manifest_stats(&last_service).launched_count, 10);
    (apply, last_service)
}

#[test]
fn prioritizes_replacement_tasks_of_queued_service() {
    let (mut harness, services) = build_contended_services();
    let (apply, last_service) = start_queued_release(&mut harness, &services);
    harness
        .list_task_ids(&last_service)
        .iter()
        .take(20)
        .for_each(|id| harness.simulation.account.stop_task_externally(id));
    harness.advance_seconds(25);
    assert!(
        harness.get_manifest_stats(&last_service).serving_count >= 60,
        "{:?}",
        harness.get_manifest_stats(&last_service)
    );
    harness.wait_for_output(&apply).expect_exit_code(0);
}

#[test]
fn detects_stopped_task_of_queued_service_when_read_rate_is_saturated() {
    let (mut harness, services) = build_contended_services();
    harness.declare_limit(Limit::TaskRead, LimitValue::Rate(Rate { burst: 10.0, rate: 1.0 }));
    let (apply, last_service) = start_queued_release(&mut harness, &services);
    harness.get_timings_mut().fargate_start = DurationRange::from_secs(60, 60);
    harness.advance_seconds(10);
    let oldest_task_id = harness.list_task_ids(&last_service).remove(0);
    harness.stop_task_externally(&oldest_task_id);
    harness.wait_until(20, |account| {
        account.get_service_stats(&last_service.get_key()).launched_count > 10
    });
    harness.wait_for_output(&apply).expect_exit_code(0);
}

#[test]
fn prioritizes_rollback_of_queued_release() {
    let (mut harness, services) = build_contended_services();
    let (apply, last_service) = start_queued_release(&mut harness, &services);
    harness.run_rollout_command(&last_service, RolloutCommand::Abort).expect_exit_code(0);
    assert!(harness.wait_for_images(&last_service, "60 app:1") < seconds(20));
    harness.wait_for_output(&apply).expect_exit_code(3);
}

#[test]
fn interleaves_replacement_launches_across_services() {
    let (mut harness, services) = build_contended_services();
    harness.deploy_baseline(&to_refs(&services));
    harness.start_controller_and_wait();
    harness.advance_seconds(30);
    for id in services.iter().flat_map(|service| harness.list_task_ids(service)).collect_vec() {
        harness.stop_task_externally(&id);
    }
    harness.advance_seconds(100);
    let serving_counts = services
        .iter()
        .map(|service| harness.get_manifest_stats(service).serving_count)
        .collect_vec();
    assert!(
        serving_counts.iter().all(|task_count| (20..60).contains(task_count)),
        "{serving_counts:?}"
    );
}

#[test]
fn suspends_deadline_while_queued_service_reserves_quota() {
    let (mut harness, mut services) = build_contended_services();
    let short_deadline_service =
        build_service("hasty", 2).with_field("progressDeadlineSeconds", 10);
    services.extend(
        [build_service("large", 80), short_deadline_service]
            .map(|manifest| manifest.without_min_ready().with_target_groups(&["shared"])),
    );
    harness.declare_limit(Limit::TargetsPerGroup, LimitValue::Quota(150));
    harness.deploy_baseline(&to_refs(&services));
    let updated_services = services.iter().map(|service| service.with_image("app:2")).collect_vec();
    harness
        .run_apply(&to_refs(&updated_services))
        .expect_exit_code(0)
        .assert_waited_for(Limit::TargetsPerGroup.get_name());
}

#[test]
fn suspends_deadline_while_small_launch_waits_behind_large_launches() {
    let (mut harness, mut services) = build_contended_services();
    services.push(
        build_service("hasty", 2).without_min_ready().with_field("progressDeadlineSeconds", 6),
    );
    harness.run_apply(&to_refs(&services)).expect_exit_code(0);
}
