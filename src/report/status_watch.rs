//! The output of `status --watch`: a redrawn table in a terminal, and otherwise a line per change.

use std::collections::BTreeMap;

use super::console::{Console, OutputFormat, View};
use super::json_v1::ServiceStatusV1;
use super::status::StatusView;
use super::status_text::format_status;
use super::text::{Line, Tone};
use crate::model::{Event, ServiceKey, ServiceStatus, Time, WaitReason};

pub struct StatusWatchView {
    console: Console,
    services: BTreeMap<ServiceKey, ServiceStatus>,
    now: Time,
}

impl StatusWatchView {
    pub fn new(console: &Console) -> Self {
        Self { console: console.clone(), services: BTreeMap::new(), now: Time::EPOCH }
    }

    fn is_redrawn_in_place(&self) -> bool {
        self.console.format == OutputFormat::Text
            && self.console.is_interactive
            && self.console.is_attached_to_terminal()
    }

    pub fn handle_events(&mut self, now: Time, events: &[Event]) {
        self.now = now;
        for event in events {
            match event {
                Event::StatusChanged(status) => self.update_status(status),
                Event::Note { text, .. } => self.console.print_note(text),
                Event::Warning { diagnostic, .. } => self.console.print_warning(diagnostic),
                _ => {}
            }
        }
        if self.is_redrawn_in_place() {
            self.console.redraw_frame(|terminal_size| self.render_frame(terminal_size.rows));
        }
    }

    fn update_status(&mut self, status: &ServiceStatus) {
        // Compares wait reasons by label, because their time estimates change on every poll.
        let to_digest = |status: &ServiceStatus| {
            let label = status.wait_reason.as_ref().map(WaitReason::get_label);
            (status.generation, status.revision, status.phase, status.replicas, status.tasks, label)
        };
        let previous_status = self.services.insert(status.key.clone(), status.clone());
        if self.is_redrawn_in_place()
            || previous_status.as_ref().map(to_digest) == Some(to_digest(status))
        {
            return;
        }
        match self.console.format {
            OutputFormat::Json => self.console.print_json_line(&ServiceStatusV1::from(status)),
            OutputFormat::Text => self.console.print_lines([Line::from_plain(format!(
                "{} {}: revision {}, {}, {}",
                self.now,
                status.key,
                status.revision,
                status.phase,
                self.console.add_suggestion_flags(&format_status(status, self.now))
            ))]),
        }
    }

    /// If the table exceeds `row_count` rows, services in a steady state are omitted first.
    fn render_frame(&self, row_count: usize) -> Vec<Line> {
        let mut services: Vec<ServiceStatus> = self.services.values().cloned().collect();
        if services.len() + 4 > row_count {
            services.sort_by_key(ServiceStatus::is_steady_state);
            services.truncate(row_count / 2);
        }
        let omission_note = match self.services.len() - services.len() {
            0 => String::new(),
            omitted_count => format!("{omitted_count} more not shown; "),
        };
        let mut lines = match services.is_empty() {
            true => Vec::new(),
            false => StatusView { services, now: self.now }.render_lines(&self.console),
        };
        lines.truncate(row_count.saturating_sub(2));
        let footer = format!("{}  {omission_note}press Ctrl-C to exit", self.now);
        lines.push(Line::new(Tone::Dim, footer));
        lines
    }
}

/// Replaces the frame with the full table, which stays on the screen after the process exits.
impl Drop for StatusWatchView {
    fn drop(&mut self) {
        self.console.clear_frame();
        if self.is_redrawn_in_place() && !self.services.is_empty() {
            let services = self.services.values().cloned().collect();
            self.console.print_result(&StatusView { services, now: self.now });
        }
    }
}
