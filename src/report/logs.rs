//! The output of `logs` and `run`.

use anstream::adapter::strip_str;

use super::console::{Console, OutputFormat};
use super::json_v1::{LogLineV1, OneOffOutcomeV1};
use super::text::{Line, Tone};
use crate::commands::OneOffOutcome;
use crate::model::Event;

/// The length of the task ID prefix in a merged log line.
const SHORT_TASK_ID_LENGTH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogLayout {
    /// Prints each line without a prefix.
    SingleContainer,
    /// Prefixes each line with its timestamp, task ID and container name.
    Merged,
}

/// Prints each `Event::Log` in `events` on stdout.
pub fn print_logs(console: &Console, layout: LogLayout, events: &[Event]) {
    for event in events {
        let Event::Log { task, container, timestamp, line } = event else { continue };
        match (console.format, layout) {
            (OutputFormat::Json, _) => {
                console.print_json_line(&LogLineV1 {
                    timestamp: (*timestamp).into(),
                    container,
                    line,
                    task,
                });
            }
            (OutputFormat::Text, LogLayout::SingleContainer) => {
                console.print_lines(render_log_event(Line::default(), line));
            }
            (OutputFormat::Text, LogLayout::Merged) => {
                let label =
                    Line::new(Tone::Dim, format!("{timestamp} {task:.SHORT_TASK_ID_LENGTH$} "))
                        .append_text(Tone::Info, format!("{container} "));
                console.print_lines(render_log_event(label, line));
            }
        }
    }
}

/// Prints the last line of `run -o json`. Text output reports `outcome` only by the exit code.
pub fn print_one_off_outcome(console: &Console, outcome: &OneOffOutcome) {
    if console.format == OutputFormat::Json {
        console.print_json_line(&OneOffOutcomeV1::from(outcome));
    }
}

/// Renders `message` after `label`, with its ANSI escape sequences removed.
pub(super) fn render_log_event(label: Line, message: &str) -> Vec<Line> {
    let text = strip_str(message).to_string();
    if text.is_empty() { vec![label] } else { Line::with_hanging_indent(label, &text) }
}
