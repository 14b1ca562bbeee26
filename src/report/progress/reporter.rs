//! Prints the progress of a command on stderr.

use std::time::Duration;

use super::bars::render_frame;
use super::log_filter::{LogEntry, LogFilter, LogLevel};
use crate::model::{Diagnostic, Event, Time};
use crate::report::console::Console;
use crate::report::format::{ServiceNameFormatter, format_duration};
use crate::report::text::{Line, Tone};

/// Draws progress bars in a terminal, and otherwise prints log lines. `drop` erases the bars.
pub struct ProgressReporter {
    console: Console,
    log_filter: LogFilter,
    name_formatter: ServiceNameFormatter,
    started_at: Option<Time>,
}

impl ProgressReporter {
    pub fn new(console: &Console) -> Self {
        Self {
            console: console.clone(),
            log_filter: LogFilter::default(),
            name_formatter: ServiceNameFormatter::QUALIFIED,
            started_at: None,
        }
    }

    pub fn handle_events(&mut self, now: Time, events: &[Event]) {
        if events.contains(&Event::ClockStepped) {
            self.started_at = None;
        }
        let elapsed = now - *self.started_at.get_or_insert(now);
        for event in events {
            if let Event::TargetResolved { clusters, .. } = event {
                self.name_formatter = ServiceNameFormatter::from_clusters(clusters);
            }
        }
        for entry in self.log_filter.process_events(now, events) {
            if !self.console.is_interactive {
                let timestamp = Line::new(Tone::Dim, format!("[{}] ", format_elapsed(elapsed)));
                self.console.print_stderr_lines(self.render_entry(timestamp, entry));
            } else if entry.level != LogLevel::Progress || entry.hint.is_some() {
                self.console.print_stderr_lines(self.render_entry(Line::default(), entry));
            }
        }
        self.console.redraw_frame(|terminal_size| {
            render_frame(&self.log_filter, self.name_formatter, now, elapsed, terminal_size)
        });
    }

    fn render_entry(&self, mut label: Line, entry: LogEntry) -> Vec<Line> {
        if entry.level == LogLevel::Warning {
            label = label.append_text(Tone::Warning, "warning: ");
        }
        if let Some(service) = &entry.service {
            let name = self.name_formatter.format_name(service);
            label = label.append_text(Tone::Bold, name).append_text(Tone::Plain, ": ");
        }
        let diagnostic = Diagnostic { hint: entry.hint, ..Diagnostic::new(entry.text) };
        self.console.format_diagnostic(label, &diagnostic)
    }
}

impl Drop for ProgressReporter {
    fn drop(&mut self) {
        self.console.clear_frame();
    }
}

fn format_elapsed(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        seconds @ 0..3600 => format!("{:02}:{:02}", seconds / 60, seconds % 60),
        _ => format_duration(elapsed),
    }
}
