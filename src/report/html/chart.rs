//! SVG charts. All share one time axis and scale to the page width.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use maud::{Markup, html};

use super::wait_description::describe_wait;
use crate::model::TaskCounts;
use crate::report::format::{ServiceNameFormatter, format_count, format_duration};
use crate::report::timeline::{RateUsage, ServiceTimeline, WaitInterval};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
/// Rate usage is averaged over at most this many bins.
const MAX_BAR_COUNT: u64 = 250;
/// The candidate intervals between axis ticks.
const TICK_STEPS_SECONDS: [u64; 15] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];

/// The layers of the task count chart, from bottom to top.
pub const TASK_STATES: [&str; 5] = ["ready", "old", "draining", "unhealthy", "starting"];

/// Sums the counts in `tasks` of the first `layer_count` entries of `TASK_STATES`.
fn sum_layers(tasks: &TaskCounts, layer_count: usize) -> f64 {
    let layer_task_counts = [
        tasks.ready_count,
        tasks.old_count,
        tasks.draining_count,
        tasks.unhealthy_count,
        tasks.starting_count,
    ];
    layer_task_counts.into_iter().take(layer_count).map(f64::from).sum()
}

/// The x-axis, which spans from zero to the given duration.
#[derive(Clone, Copy)]
pub struct TimeAxis(pub Duration);

impl TimeAxis {
    fn to_x_coordinate(self, offset: Duration) -> f64 {
        let ratio = offset.div_duration_f64(self.0.max(Duration::from_millis(1)));
        round_to_tenths(ratio.min(1.0) * WIDTH)
    }

    fn to_percent(self, offset: Duration) -> f64 {
        round_to_tenths(self.to_x_coordinate(offset) / WIDTH * 100.0)
    }

    pub fn render_ticks(self) -> Markup {
        let total_seconds = self.0.as_secs();
        let step_seconds = (TICK_STEPS_SECONDS.into_iter())
            .find(|step_seconds| total_seconds / step_seconds < 8)
            .unwrap_or(total_seconds / 6);
        let offsets = (0..=total_seconds / step_seconds)
            .map(|index| Duration::from_secs(index * step_seconds))
            .filter(|offset| self.to_x_coordinate(*offset) < WIDTH * 0.95);
        html! {
            .ticks aria-hidden="true" {
                @for offset in offsets {
                    span style={ "left:" (self.to_percent(offset)) "%" } { (format_duration(offset)) }
                }
            }
        }
    }

    pub fn render_waits(
        self,
        intervals: &[WaitInterval],
        formatter: ServiceNameFormatter,
    ) -> Markup {
        let body = html! {
            @for interval in intervals {
                @let description = describe_wait(interval.reason);
                @let left_x = self.to_x_coordinate(interval.start);
                @let width = round_to_tenths(self.to_x_coordinate(interval.end) - left_x);
                rect.(description.category.get_css_class()) x=(left_x) width=(width) height=(HEIGHT) {
                    title {
                        (formatter.format_name(interval.service)) ": " (description.label) ", "
                        (format_duration(interval.start)) " to " (format_duration(interval.end))
                    }
                }
            }
        };
        render_svg("waits", "Wait reasons over time", body)
    }

    /// Renders a label over each of `intervals` that spans at least 8% of the axis.
    pub fn render_captions(self, intervals: &[WaitInterval]) -> Markup {
        html! {
            .captions aria-hidden="true" {
                @for interval in intervals {
                    @let left_percent = self.to_percent(interval.start);
                    @let width = self.to_percent(interval.end - interval.start);
                    @if width >= 8.0 {
                        span style={ "left:" (left_percent) "%;width:" (width) "%" } {
                            (describe_wait(interval.reason).label)
                        }
                    }
                }
            }
        }
    }

    /// Renders a stacked step chart of task counts, with a reference line at `service.replicas`.
    pub fn render_task_counts(self, service: &ServiceTimeline) -> Markup {
        let samples = &service.task_counts;
        let task_totals = samples.iter().map(|(_, tasks)| sum_layers(tasks, TASK_STATES.len()));
        let y_max = task_totals.fold(f64::from(service.replicas.max(1)), f64::max) * 1.05;
        let build_path = |layer_count| {
            let points = samples.iter().map(|(offset, tasks)| {
                let y = to_y_coordinate(sum_layers(tasks, layer_count), y_max);
                (self.to_x_coordinate(*offset), y)
            });
            let points =
                points.dedup_by(|previous_point, next_point| previous_point.1 == next_point.1);
            let start_x = samples.first().map_or(0.0, |(offset, _)| self.to_x_coordinate(*offset));
            let segments = points.map(|(x, y)| format!("H{x}V{y}")).join("");
            format!("M{start_x} {HEIGHT}{segments}H{WIDTH}V{HEIGHT}Z")
        };
        let has_tasks = |layer_index| {
            (samples.iter()).any(|(_, tasks)| {
                sum_layers(tasks, layer_index + 1) > sum_layers(tasks, layer_index)
            })
        };
        let replicas_y = to_y_coordinate(service.replicas.into(), y_max);
        let body = html! {
            // Each path is cumulative, so the layers are drawn from top to bottom.
            @for (layer_index, state) in TASK_STATES.iter().enumerate().rev() {
                @if has_tasks(layer_index) {
                    path.(state) d=(build_path(layer_index + 1)) { title { (state) } }
                }
            }
            (render_reference_line(replicas_y, &format_count(service.replicas, "replica")))
            @if let Some(offset) = service.rolled_back_at {
                (self.render_time_marker(offset, "Rollback started"))
            }
        };
        render_svg("tasks", "Tasks by state over time", body)
    }

    /// Renders a bar chart of tokens consumed per second, with a reference line at the refill rate.
    pub fn render_rate_usage(self, usage: &RateUsage) -> Markup {
        let bin_seconds = self.0.as_secs().div_ceil(MAX_BAR_COUNT).max(1);
        let mut rates_by_bin = BTreeMap::<u64, f64>::new();
        for (second, token_count) in &usage.tokens_by_second {
            *rates_by_bin.entry(second / bin_seconds * bin_seconds).or_default() +=
                *token_count as f64 / bin_seconds as f64;
        }
        let refill_rate = usage.rate.map_or(0.0, |rate| rate.rate);
        // Bars are clipped at twice `refill_rate`; scaling to a burst would make the others unreadable.
        let y_max = (refill_rate * 2.0).max(f64::MIN_POSITIVE);
        let throttle_times =
            (usage.throttle_times.iter().copied()).dedup_by(|previous_time, next_time| {
                self.to_x_coordinate(*previous_time) == self.to_x_coordinate(*next_time)
            });
        let body = html! {
            @for (second, rate) in rates_by_bin {
                @let [start, end] = [second, second + bin_seconds].map(Duration::from_secs);
                @let left_x = self.to_x_coordinate(start);
                @let width = round_to_tenths(self.to_x_coordinate(end) - left_x);
                rect.usage x=(left_x) width=(width) y=(to_y_coordinate(rate, y_max)) height=(HEIGHT) {
                    title { (round_to_tenths(rate)) " tokens/s at " (format_duration(start)) }
                }
            }
            (render_reference_line(to_y_coordinate(refill_rate, y_max), "Refill rate"))
            @for offset in throttle_times { (self.render_time_marker(offset, "Throttled")) }
        };
        render_svg("rate-usage", "Tokens per second and the refill rate over time", body)
    }

    fn render_time_marker(self, offset: Duration, tooltip: &str) -> Markup {
        let x = self.to_x_coordinate(offset);
        html! { line.marker x1=(x) x2=(x) y2=(HEIGHT) { title { (tooltip) } } }
    }
}

fn render_reference_line(y: f64, tooltip: &str) -> Markup {
    html! { line.reference x2=(WIDTH) y1=(y) y2=(y) { title { (tooltip) } } }
}

fn render_svg(class: &str, label: &str, body: Markup) -> Markup {
    html! {
        svg.(class) viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
            aria-label=(label) { (body) }
    }
}

fn to_y_coordinate(data_value: f64, y_max: f64) -> f64 {
    round_to_tenths(HEIGHT * (1.0 - (data_value / y_max).min(1.0)))
}

fn round_to_tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
