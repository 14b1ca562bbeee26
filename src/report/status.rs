//! The output of `status`: the phase, task counts and wait reason of each service.

use serde::Serialize;

use super::console::{Console, View};
use super::json_v1::StatusListV1;
use super::status_text::{format_service_wait, format_user_action_hint, get_phase_tone};
use super::table::render_table;
use super::text::{Line, Tone};
use crate::model::{Phase, ServiceStatus, Time};

const HEADER: [&str; 9] =
    ["SERVICE", "SCHEDULER", "REV", "PHASE", "READY", "STARTING", "UNHEALTHY", "OLD", "DRAINING"];

pub struct StatusView {
    pub services: Vec<ServiceStatus>,
    pub now: Time,
}

impl View for StatusView {
    fn render_lines(&self, console: &Console) -> Vec<Line> {
        if self.services.is_empty() {
            let mut lines = vec![Line::from_plain("no applied services were found")];
            lines.extend(console.format_hint("run `ecs-roll apply PATH`, or check the Region"));
            return lines;
        }
        let mut detail_lines = Vec::new();
        for status in &self.services {
            let key = &status.key;
            let details = format_service_wait(status, self.now).or_else(|| {
                (status.phase == Phase::Failed)
                    .then(|| format!("run `ecs-roll history {key}` for the cause of the failure"))
            });
            detail_lines.extend(details.map(|text| {
                Line::new(Tone::Bold, key)
                    .append_text(Tone::Plain, ": ")
                    .append_text(Tone::Plain, console.add_suggestion_flags(&text))
            }));
            let hint_lines = format_user_action_hint(status).map(|hint| console.format_hint(&hint));
            detail_lines.extend(hint_lines.into_iter().flatten().map(|line| line.with_indent(2)));
        }
        let separator = (!detail_lines.is_empty()).then(Line::default);
        let table = render_table(HEADER, self.services.iter().map(format_row));
        table.into_iter().chain(separator).chain(detail_lines).collect()
    }

    fn to_json(&self) -> impl Serialize {
        StatusListV1::from(self.services.as_slice())
    }
}

fn format_row(status: &ServiceStatus) -> (Tone, [String; 9]) {
    let tasks = status.tasks;
    let cells = [
        status.key.to_string(),
        status.scheduler.to_string(),
        status.revision.to_string(),
        status.phase.to_string(),
        format!("{}/{}", tasks.ready_count, status.replicas),
        tasks.starting_count.to_string(),
        tasks.unhealthy_count.to_string(),
        tasks.old_count.to_string(),
        tasks.draining_count.to_string(),
    ];
    let is_stable = status.phase == Phase::Stable;
    (if is_stable { Tone::Plain } else { get_phase_tone(status.phase) }, cells)
}
