//! The output of `history`: the caller, images, start time and outcome of each rollout.

use itertools::Itertools;
use serde::Serialize;

use super::console::{Console, View};
use super::format::{format_duration, strip_arn_prefix};
use super::history_row::{HistoryRow, list_history_rows};
use super::json_v1::HistoryV1;
use super::status_text::format_outcome;
use super::table::render_table;
use super::text::{Line, Tone};
use crate::rollout::{RolloutState, ServiceRecord};

const HEADER: [&str; 8] =
    ["REV", "STARTED", "COMMAND", "REPLICAS", "RESULT", "DURATION", "BY", "IMAGES"];

pub struct HistoryView(pub ServiceRecord);

impl HistoryView {
    fn format_unfinished_state(&self) -> (Tone, String) {
        let label = match self.0.current_rollout.state {
            RolloutState::RollingBack(_) => "rolling back",
            _ if self.0.current_rollout.is_paused => "paused",
            _ => "in progress",
        };
        (Tone::Info, label.to_owned())
    }

    fn format_row(&self, row: &HistoryRow) -> (Tone, [String; 8]) {
        let (tone, outcome_label) =
            row.outcome.map_or_else(|| self.format_unfinished_state(), format_outcome);
        let duration = row.finished_at.map(|finished_at| finished_at - row.started_at);
        let cells = [
            format_optional(row.get_revision_number()),
            row.started_at.to_string(),
            row.trigger.to_string(),
            format_optional(row.replicas),
            outcome_label,
            format_optional(duration.map(format_duration)),
            strip_arn_prefix(row.requested_by).to_owned(),
            row.get_images_by_container().values().join(" "),
        ];
        (if tone == Tone::Success { Tone::Plain } else { tone }, cells)
    }
}

impl View for HistoryView {
    fn render_lines(&self, console: &Console) -> Vec<Line> {
        let rows = list_history_rows(&self.0);
        let mut lines = render_table(HEADER, rows.iter().map(|row| self.format_row(row)));
        let failures = rows.iter().filter_map(|row| {
            Some((row.get_revision_number(), &row.outcome?.get_failure()?.diagnostic))
        });
        for (revision, diagnostic) in failures.dedup() {
            let label = Line::new(Tone::Bold, format!("revision {}: ", format_optional(revision)));
            lines.push(Line::default());
            lines.extend(console.format_diagnostic(label, diagnostic));
        }
        lines
    }

    fn to_json(&self) -> impl Serialize {
        HistoryV1::from(&self.0)
    }
}

fn format_optional(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
