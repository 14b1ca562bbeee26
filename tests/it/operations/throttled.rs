use ecs_roll::commands::find_throttled_calls;
use ecs_roll::model::{ApiOperation, CloudTrailEvent, DiagnosticKind, seconds};
use ecs_roll::sim::{InjectedFault, Simulation};

use super::{create_simulation, run_command, run_command_with_hook};

/// Records `event_count` CloudTrail events, one per second. Every tenth is a throttled call.
fn create_simulation_with_events(event_count: u32) -> Simulation {
    let mut simulation = create_simulation(1, &[]);
    for index in 0..event_count {
        simulation.account.advance_time(seconds(1));
        simulation.account.add_trail_event(CloudTrailEvent {
            timestamp: simulation.now(),
            source: "ecs.amazonaws.com".into(),
            action: "DescribeTasks".into(),
            caller: "monitor".into(),
            is_throttled: index % 10 == 0,
        });
    }
    simulation
}

#[test]
fn counts_throttles_by_api_and_caller_within_period() {
    let mut simulation = create_simulation(1, &[]);
    simulation.account.record_throttle(ApiOperation::RunTask, "too-early");
    simulation.account.advance_time(seconds(7200));
    let first_throttle_at = simulation.now();
    simulation.account.record_throttle(ApiOperation::RunTask, "ci");
    simulation.account.record_throttle(ApiOperation::RegisterTargets, "ci");
    simulation.account.advance_time(seconds(60));
    simulation.account.record_throttle(ApiOperation::RunTask, "ci");
    simulation.account.record_throttle(ApiOperation::RunTask, "batch");
    let report =
        run_command(&mut simulation, async |cx| find_throttled_calls(cx, seconds(3600)).await)
            .result
            .unwrap();
    let rows: Vec<_> =
        report.throttles.iter().map(|calls| (&*calls.api, &*calls.caller, calls.count)).collect();
    assert_eq!(
        rows,
        [
            ("ecs:RunTask", "ci", 2),
            ("ecs:RunTask", "batch", 1),
            ("elasticloadbalancing:RegisterTargets", "ci", 1)
        ]
    );
    assert_eq!(
        (report.throttles[0].first_call_at, report.throttles[0].last_call_at),
        (first_throttle_at, first_throttle_at + seconds(60))
    );
    assert_eq!(report.incomplete_before, None);
}

#[test]
fn reports_progress_of_long_search_without_being_throttled() {
    let mut simulation = create_simulation_with_events(3000);
    let output =
        run_command(&mut simulation, async |cx| find_throttled_calls(cx, seconds(3600)).await);
    let report = output.result.unwrap();
    assert_eq!((report.read_event_count, report.throttles[0].count), (3000, 300));
    assert!(output.notes.len() >= 2 && output.warnings.is_empty());
    assert_eq!(simulation.account.get_stats().count_throttles(), 0);
}

#[test]
fn returns_partial_result_and_incomplete_before_on_interrupt() {
    let mut simulation = create_simulation_with_events(3000);
    let last_event_at = simulation.now();
    let search_events = async |cx: &_| find_throttled_calls(cx, seconds(3600)).await;
    let output = run_command_with_hook(&mut simulation, search_events, |simulation, pid| {
        simulation.run_for(seconds(5));
        simulation.interrupt_process(pid);
    });
    let report = output.result.unwrap();
    assert!((1..3000).contains(&report.read_event_count));
    assert_eq!(
        report.incomplete_before,
        Some(last_event_at - seconds(report.read_event_count as u32 - 1))
    );
    assert!(output.warnings[0].message.contains("ended early"));
}

#[test]
fn returns_error_instead_of_empty_report_when_denied() {
    let mut simulation = create_simulation(1, &[]);
    simulation.account.inject_fault(InjectedFault::Denied.to_rule());
    let output =
        run_command(&mut simulation, async |cx| find_throttled_calls(cx, seconds(3600)).await);
    assert_eq!(output.result.unwrap_err().kind, DiagnosticKind::Denied);
}
