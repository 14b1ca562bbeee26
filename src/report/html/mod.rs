//! The `--report` page: a self-contained HTML breakdown of a release's duration.

mod chart;
mod wait_description;

use std::time::Duration;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use strum::IntoEnumIterator;

use self::chart::{TASK_STATES, TimeAxis};
use self::wait_description::{WaitCategory, describe_wait};
use super::console::Console;
use super::escape::escape_text;
use super::forecast::{format_bottleneck, list_expected_failures};
use super::format::{ServiceNameFormatter, format_count, format_duration, format_rate};
use super::summary::ReleaseSummary;
use super::text::Tone;
use super::timeline::{RateUsage, Timeline, WaitInterval, sum_durations_by_reason};
use crate::model::{Limit, ServiceKey};
use crate::sim::Forecast;

/// Services beyond this count are inside a collapsed `<details>` element.
const MAX_EXPANDED_SERVICES: usize = 20;
/// A wait reason with a smaller total duration is omitted from the tables.
const MIN_REPORTED_WAIT: Duration = Duration::from_millis(500);

pub struct HtmlReport<'a> {
    pub timeline: &'a Timeline,
    pub subject: ReportSubject<'a>,
    pub console: &'a Console,
    pub is_sandbox: bool,
}

#[derive(Clone, Copy)]
pub enum ReportSubject<'a> {
    Release(&'a ReleaseSummary),
    Plan(&'a Forecast),
}

struct RateRow<'a> {
    limit: Limit,
    usage: &'a RateUsage,
    /// The time during which at least one service waited for `limit`.
    wait_time: Duration,
}

impl HtmlReport<'_> {
    pub fn render_html(&self) -> String {
        let title = match self.subject {
            ReportSubject::Release(summary) => format!("Release: {}", summary.format_totals()),
            ReportSubject::Plan(_) if self.timeline.services.is_empty() => {
                "Plan: no rollouts".to_owned()
            }
            ReportSubject::Plan(forecast) => {
                format!("Plan: about {}", format_duration(forecast.total))
            }
        };
        let body = html! {
            p.muted { (self.format_metadata()) }
            h1 { (title) }
            (self.render_failures())
            (self.render_critical_path())
            (self.render_services())
            (self.render_rates())
        };
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy"
                        content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (escape_text(&title)) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                // Escaping the rendered markup covers every text node and attribute. `escape_text`
                // adds no character that is special in HTML.
                body { (PreEscaped(escape_text(&body.into_string()))) }
            }
        };
        document.into_string()
    }

    fn get_summary(&self) -> Option<&ReleaseSummary> {
        match self.subject {
            ReportSubject::Release(summary) => Some(summary),
            ReportSubject::Plan(_) => None,
        }
    }

    fn get_time_axis(&self) -> TimeAxis {
        TimeAxis(self.timeline.duration)
    }

    fn get_name_formatter(&self) -> ServiceNameFormatter {
        ServiceNameFormatter::from_clusters(self.timeline.services.keys().map(|key| &key.cluster))
    }

    /// Renders `text` with backquoted segments as `<code>` and newlines as `<br>`.
    fn render_text(&self, text: &str) -> Markup {
        html! {
            @for (index, segment) in self.console.add_suggestion_flags(text).split('`').enumerate() {
                @let lines = html! {
                    @for (line_index, line) in segment.split('\n').enumerate() {
                        @if line_index > 0 { br; }
                        (line)
                    }
                };
                @if index % 2 == 1 { code { (lines) } } @else { (lines) }
            }
        }
    }

    fn format_metadata(&self) -> String {
        let summary = self.get_summary();
        let fields = [
            Some(format!("ecs-roll {}", env!("CARGO_PKG_VERSION"))),
            summary.map(|summary| (summary.now - summary.elapsed).to_string()),
            self.timeline.account_and_region.clone(),
            summary.is_none().then(|| "simulated forecast, no changes were made".to_owned()),
            self.is_sandbox.then(|| "simulated sandbox account".to_owned()),
        ];
        fields.into_iter().flatten().join(" · ")
    }

    fn render_failures(&self) -> Markup {
        let summary = match self.subject {
            ReportSubject::Release(summary) => summary,
            ReportSubject::Plan(forecast) => {
                let failures = list_expected_failures(forecast, self.get_name_formatter());
                return html! {
                    @for failure in failures { p.failure { (self.render_text(&failure.message)) } }
                };
            }
        };
        html! {
            @for service in &summary.report.services {
                @if let Some(failure) = service.get_failure() {
                    p.failure {
                        strong {
                            (summary.get_name_formatter().format_name(&service.key)) " "
                            (summary.build_result_row(service).label) ": "
                        }
                        (self.render_text(&failure.diagnostic.message))
                        @for hint in summary.list_hints(service) { small { (self.render_text(&hint)) } }
                    }
                }
            }
        }
    }

    fn render_critical_path(&self) -> Markup {
        let (axis, formatter) = (self.get_time_axis(), self.get_name_formatter());
        let critical_path = self.timeline.compute_critical_path();
        let durations_by_reason = sum_durations_by_reason(&critical_path);
        let Some(&(longest_reason, longest_duration)) = durations_by_reason.first() else {
            return html! { p.lead { "No service was delayed." } };
        };
        let format_share = |duration: Duration| {
            format!("{:.0}%", duration.div_duration_f64(self.timeline.duration) * 100.0)
        };
        // Orders the services by their last interval on the path.
        let mut services =
            critical_path.iter().rev().map(|interval| interval.service).unique().collect_vec();
        services.reverse();
        let names = services.into_iter().map(|key| formatter.format_name(key)).join(", then ");
        html! {
            p.lead {
                "The longest stage is " strong { (describe_wait(longest_reason).label) } ": "
                (format_duration(longest_duration)) " of " (format_duration(self.timeline.duration))
                ". The critical path is " strong { (names) } "."
            }
            @if let ReportSubject::Plan(forecast) = self.subject {
                p.bottleneck { (format_bottleneck(forecast)) }
            }
            .path {
                (axis.render_waits(&critical_path, formatter))
                (axis.render_captions(&critical_path))
                (axis.render_ticks())
            }
            table {
                tr {
                    th { "Critical path stage" }
                    th.number { "Duration" }
                    th.number { "Share" }
                    th { "Depends on" }
                }
                @for (reason, duration) in durations_by_reason {
                    @if duration >= MIN_REPORTED_WAIT {
                        @let description = describe_wait(reason);
                        tr {
                            td { i.(description.category.get_css_class()) {} (description.label) }
                            td.number { (format_duration(duration)) }
                            td.number { (format_share(duration)) }
                            td.muted { (self.render_text(&description.tuning_hint)) }
                        }
                    }
                }
            }
        }
    }

    fn render_services(&self) -> Markup {
        let services = self.timeline.list_services_slowest_first();
        let (expanded_services, collapsed_services) =
            services.split_at(services.len().min(MAX_EXPANDED_SERVICES));
        html! {
            @if !expanded_services.is_empty() {
                section {
                    h2 { "Services, slowest first" }
                    p.legend {
                        span { "Tasks:" }
                        @for state in TASK_STATES { span { i.(state) {} (state) } }
                        span { "┄ replicas" }
                    }
                    p.legend {
                        span { "Wait reasons:" }
                        @for category in WaitCategory::iter() {
                            span { i.(category.get_css_class()) {} (category.get_label()) }
                        }
                    }
                    .row.axis { div {} (self.get_time_axis().render_ticks()) }
                    @for service in expanded_services { (self.render_service(service)) }
                    @if !collapsed_services.is_empty() {
                        details {
                            summary { (format_count(collapsed_services.len(), "more service")) }
                            @for service in collapsed_services { (self.render_service(service)) }
                        }
                    }
                }
            }
        }
    }

    fn render_service(&self, key: &ServiceKey) -> Markup {
        let Some(service_timeline) = self.timeline.services.get(key) else { return html! {} };
        let (axis, formatter) = (self.get_time_axis(), self.get_name_formatter());
        let intervals = self.timeline.list_wait_intervals(key);
        let result_row = self.get_summary().and_then(|summary| {
            let service = summary.report.services.iter().find(|service| service.key == *key)?;
            Some(summary.build_result_row(service))
        });
        html! {
            .row {
                div {
                    strong { (formatter.format_name(key)) }
                    @if let Some(row) = result_row { " " span.(get_css_class(row.tone)) { (row.label) } }
                    small {
                        (format_count(service_timeline.replicas, "task"))
                        @if let Some(offset) = service_timeline.ended_at {
                            ", finished at " (format_duration(offset))
                        }
                    }
                    @if let Some(&(reason, duration)) = sum_durations_by_reason(&intervals).first() {
                        small { (format_duration(duration)) " " (describe_wait(reason).label) }
                    }
                }
                div {
                    (axis.render_task_counts(service_timeline))
                    (axis.render_waits(&intervals, formatter))
                }
            }
        }
    }

    fn render_rates(&self) -> Markup {
        let intervals_by_label = (self.timeline.services.keys())
            .flat_map(|key| self.timeline.list_wait_intervals(key))
            .into_group_map_by(|interval| interval.reason.get_label());
        let compute_wait_time = |limit: Limit| {
            let intervals = intervals_by_label.get(limit.get_name());
            intervals.map_or(Duration::ZERO, |intervals| compute_union_duration(intervals))
        };
        let (limiting_rows, other_rows): (Vec<_>, Vec<_>) = (self.timeline.rates.iter())
            .map(|(&limit, usage)| RateRow { limit, usage, wait_time: compute_wait_time(limit) })
            .sorted_by(|left, right| {
                let usage_ordering =
                    right.usage.count_bursts().total_cmp(&left.usage.count_bursts());
                right.wait_time.cmp(&left.wait_time).then(usage_ordering)
            })
            .partition(|row| {
                row.wait_time >= MIN_REPORTED_WAIT || !row.usage.throttle_times.is_empty()
            });
        html! {
            section {
                h2 { "Rate limits" }
                p.legend {
                    span { i.usage {} "tokens per second, clipped at twice the refill rate" }
                    span { "┄ refill rate" }
                    span { i.failures {} "throttled call" }
                }
                .row.axis { div {} (self.get_time_axis().render_ticks()) }
                @for row in &limiting_rows { (self.render_rate(row)) }
                details open[limiting_rows.is_empty()] {
                    summary { (format_count(other_rows.len(), "rate limit")) " that caused no delay" }
                    @for row in &other_rows { (self.render_rate(row)) }
                }
            }
        }
    }

    fn render_rate(&self, &RateRow { limit, usage, wait_time }: &RateRow) -> Markup {
        html! {
            .row {
                div {
                    strong title=(limit.get_spec().description) { (limit) }
                    small {
                        (usage.sum_tokens()) " used"
                        @if let Some(rate) = usage.rate { "; limit " (format_rate(rate)) }
                    }
                    @if wait_time >= MIN_REPORTED_WAIT {
                        small.warning { "delayed services for " (format_duration(wait_time)) }
                    }
                    @if !usage.throttle_times.is_empty() {
                        small.error { (format_count(usage.throttle_times.len(), "throttled call")) }
                    }
                }
                (self.get_time_axis().render_rate_usage(usage))
            }
        }
    }
}

/// Returns the length of the union of `intervals`, in which overlapping time counts once.
fn compute_union_duration(intervals: &[WaitInterval]) -> Duration {
    let (mut total_duration, mut max_end_offset) = (Duration::ZERO, Duration::ZERO);
    for interval in intervals.iter().sorted_by_key(|interval| interval.start) {
        total_duration += interval.end.saturating_sub(interval.start.max(max_end_offset));
        max_end_offset = max_end_offset.max(interval.end);
    }
    total_duration
}

fn get_css_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Success => "success",
        Tone::Error => "error",
        Tone::Warning => "warning",
        Tone::Plain | Tone::Bold | Tone::Dim | Tone::Info => "muted",
    }
}
