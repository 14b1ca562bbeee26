use itertools::Itertools;

use super::bars::render_frame;
use super::log_filter::LogFilter;
use crate::model::*;
use crate::report::format::ServiceNameFormatter;
use crate::report::frame::TerminalSize;

fn to_time(second: u32) -> Time {
    Time::EPOCH + seconds(1_000_000 + second)
}

fn build_event(name: &str, ready_count: u32, wait_reason: WaitReason) -> Event {
    Event::StatusChanged(ServiceStatus {
        key: ServiceKey::new("prod", name),
        scheduler: Scheduler::Direct,
        generation: 2,
        revision: 2,
        phase: Phase::Rolling,
        replicas: 1000,
        tasks: TaskCounts {
            ready_count,
            starting_count: 200,
            old_count: 1000,
            ..TaskCounts::default()
        },
        wait_reason: Some(wait_reason),
    })
}

fn build_rate_limit_wait() -> WaitReason {
    WaitReason::RateLimit { limit: Limit::FargateLaunch, until: to_time(19) }
}

fn build_200_events(ready_count: u32, wait_reason: &WaitReason) -> Vec<Event> {
    (0..200)
        .map(|index| build_event(&format!("s{index}"), ready_count, wait_reason.clone()))
        .collect()
}

/// Processes `build_events(second)` for each second, and returns each entry's second and text.
fn collect_log_lines(
    duration_seconds: u32,
    build_events: impl Fn(u32) -> Vec<Event>,
) -> Vec<(u32, String)> {
    let mut log_filter = LogFilter::default();
    let mut lines = Vec::new();
    for second in 0..duration_seconds {
        let entries = log_filter.process_events(to_time(second), &build_events(second));
        lines.extend(entries.into_iter().map(|entry| (second, entry.text)));
    }
    lines
}

#[test]
fn omits_status_change_that_affects_only_task_counts() {
    let lines =
        collect_log_lines(20, |second| vec![build_event("web", second, build_rate_limit_wait())]);
    let expected =
        "rolling, 1/1000 ready, 1000 old, rate limited by fargate.launch, about 18s left";
    assert_eq!(lines, [(1, expected.to_owned())]);
}

#[test]
fn logs_under_50_lines_per_hour_for_200_services_with_alternating_wait_reasons() {
    let lines = collect_log_lines(3600, |second| match second % 4 {
        0 | 1 => build_200_events(0, &build_rate_limit_wait()),
        _ => build_200_events(0, &WaitReason::Starting { tasks: 1 }),
    });
    assert!((10..50).contains(&lines.len()), "{} lines", lines.len());
}

#[test]
fn logs_keepalive_at_least_every_five_minutes() {
    let lines = collect_log_lines(7200, |_| vec![build_event("web", 0, WaitReason::Paused)]);
    let intervals = lines
        .iter()
        .tuple_windows()
        .map(|(previous_line, next_line)| next_line.0 - previous_line.0);
    assert_eq!(intervals.max(), Some(300));
}

#[test]
fn logs_manual_canary_pause_while_other_services_are_aggregated() {
    let lines = collect_log_lines(3, |_| {
        let mut events = build_200_events(0, &build_rate_limit_wait());
        events.push(build_event("web", 100, WaitReason::Canary { weight: 10, until: None }));
        events
    });
    assert!(matches!(&lines[..], [(1, text)] if text.ends_with("until promoted")));
}

fn render_bars(events: &[Event], columns: usize, rows: usize) -> String {
    let mut log_filter = LogFilter::default();
    log_filter.process_events(to_time(0), events);
    let formatter = ServiceNameFormatter::from_clusters(["prod"]);
    render_frame(&log_filter, formatter, to_time(0), seconds(75), TerminalSize { columns, rows })
        .into_iter()
        .map(|line| line.truncate_to_width(columns - 1))
        .join("\n")
}

#[test]
fn renders_wait_reason_beside_each_bar() {
    let draining_reason =
        WaitReason::Draining { tasks: 40, since: to_time(0) - seconds(88), until: to_time(212) };
    let events = [
        build_event("web", 612, build_rate_limit_wait()),
        build_event("search", 1000, draining_reason),
    ];
    insta::assert_snapshot!(render_bars(&events, 100, 24));
}

#[test]
fn prioritizes_service_without_capacity_in_small_terminal() {
    let mut events = build_200_events(5, &build_rate_limit_wait());
    let capacity_wait = WaitReason::Capacity { reason: "full".into() };
    events.push(build_event("zebra-with-a-very-long-name", 0, capacity_wait));
    insta::assert_snapshot!(render_bars(&events, 50, 7));
}
