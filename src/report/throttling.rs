//! The output of `limits --throttled`: throttled calls by API and caller.

use serde::Serialize;

use super::console::{Console, View};
use super::format::{format_count, strip_arn_prefix};
use super::json_v1::ThrottlingV1;
use super::table::render_table;
use super::text::{Line, Tone};
use crate::commands::ThrottlingReport;

impl View for ThrottlingReport {
    fn render_lines(&self, _: &Console) -> Vec<Line> {
        let coverage = format!(
            "{} since {}",
            format_count(self.read_event_count, "CloudTrail event"),
            self.incomplete_before.unwrap_or(self.since)
        );
        if self.throttles.is_empty() {
            return vec![Line::from_plain(format!("no call was throttled in {coverage}"))];
        }
        let rows = self.throttles.iter().map(|calls| {
            let (first_call_at, last_call_at) =
                (calls.first_call_at.to_string(), calls.last_call_at.to_string());
            let caller = strip_arn_prefix(&calls.caller).to_owned();
            (
                Tone::Plain,
                [calls.api.clone(), calls.count.to_string(), first_call_at, last_call_at, caller],
            )
        });
        let mut lines = render_table(["API", "THROTTLED", "FIRST", "LAST", "CALLER"], rows);
        lines.push(Line::new(Tone::Dim, format!("from {coverage}")));
        lines
    }

    fn to_json(&self) -> impl Serialize {
        ThrottlingV1::from(self)
    }
}
