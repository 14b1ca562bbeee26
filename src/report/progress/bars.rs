//! Renders one frame of progress bars for a given terminal size.

use std::cmp::Reverse;
use std::time::Duration;

use super::log_filter::{LogFilter, is_attention_required};
use crate::model::{Phase, ServiceStatus, Time};
use crate::report::format::{ServiceNameFormatter, format_duration};
use crate::report::frame::TerminalSize;
use crate::report::status_text::{format_service_wait, get_phase_tone};
use crate::report::text::{Line, Tone};

/// A narrower terminal omits the bar and the `ready` label, to leave width for the wait reason.
const MIN_COLUMNS_FOR_BAR: usize = 70;

pub fn render_frame(
    log_filter: &LogFilter,
    formatter: ServiceNameFormatter,
    now: Time,
    elapsed: Duration,
    TerminalSize { columns, rows }: TerminalSize,
) -> Vec<Line> {
    let mut statuses: Vec<&ServiceStatus> = log_filter.iter_active_statuses().collect();
    if statuses.is_empty() {
        return Vec::new();
    }
    // A frame with more lines than the terminal has rows cannot be erased for the next redraw.
    let max_bar_count = rows.saturating_sub(4).max(1);
    let omitted_count = statuses.len().saturating_sub(max_bar_count);
    statuses.sort_by_key(|status| (!is_attention_required(status), Reverse(status.replicas)));
    statuses.truncate(max_bar_count);
    statuses.sort_by_key(|status| &status.key);

    let render_name = |status: &ServiceStatus| {
        Line::from_plain(formatter.format_name(&status.key)).truncate_to_width(columns * 2 / 5)
    };
    let name_width = statuses.iter().map(|status| render_name(status).get_width()).max();
    let count_width = statuses.iter().map(|status| status.replicas.to_string().len() * 2 + 1).max();
    let (name_width, count_width) = (name_width.unwrap_or(0), count_width.unwrap_or(0));
    let bar_width = if columns < MIN_COLUMNS_FOR_BAR { 0 } else { (columns / 8).min(24) };
    let count_suffix = if bar_width == 0 { "  " } else { " ready  " };
    let render_row = |status: &&ServiceStatus| {
        let ready_text = format!("{}/{}", status.tasks.ready_count, status.replicas);
        render_name(status)
            .pad_to_width(name_width + 2)
            .append_line(render_bar(status, bar_width))
            .append_text(Tone::Plain, format!("{ready_text:>count_width$}{count_suffix}"))
            .append_line(render_activity(status, now))
    };
    let omission_line =
        (omitted_count > 0).then(|| Line::new(Tone::Dim, format!("and {omitted_count} more")));
    let has_many_services = statuses.len() + omitted_count > 1;
    let totals_text = if has_many_services { log_filter.format_totals() } else { String::new() };
    let footer =
        Line::new(Tone::Dim, format!("{}  {totals_text}", format_duration(elapsed)).trim_end());
    statuses.iter().map(render_row).chain(omission_line).chain([footer]).collect()
}

fn render_bar(status: &ServiceStatus, bar_width: usize) -> Line {
    if bar_width == 0 {
        return Line::default();
    }
    let to_width = |task_count: u32| {
        let width = (bar_width * task_count as usize).checked_div(status.replicas as usize);
        width.unwrap_or(0).min(bar_width)
    };
    let ready_width = to_width(status.tasks.ready_count);
    let launched_width =
        to_width(status.tasks.ready_count.saturating_add(status.tasks.starting_count));
    Line::new(Tone::Success, "█".repeat(ready_width))
        .append_text(Tone::Info, "▒".repeat(launched_width - ready_width))
        .append_text(Tone::Dim, "░".repeat(bar_width - launched_width))
        .append_text(Tone::Plain, "  ")
}

fn render_activity(status: &ServiceStatus, now: Time) -> Line {
    let tone = if is_attention_required(status) { Tone::Warning } else { Tone::Plain };
    let phase_label = Line::new(get_phase_tone(status.phase), status.phase);
    match (format_service_wait(status, now), status.phase) {
        (None, _) => phase_label,
        (Some(wait_text), Phase::Rolling | Phase::Serving | Phase::Paused) => {
            Line::new(tone, wait_text)
        }
        (Some(wait_text), _) => phase_label.append_text(tone, format!(", {wait_text}")),
    }
}
