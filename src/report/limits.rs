//! The output of `limits`: the value, source and usage of each rate limit and quota.

use itertools::Itertools;
use serde::Serialize;

use super::console::{Console, View};
use super::format::format_rate;
use super::json_v1::LimitsV1;
use super::table::render_table;
use super::text::{Line, Tone};
use crate::commands::{LimitReport, LimitUsage};
use crate::model::{Limit, LimitSource, LimitValue};

pub struct LimitsView {
    pub reports: Vec<LimitReport>,
    /// The limits to show in detail. If empty, all limits are shown in tables.
    pub selected_limits: Vec<Limit>,
}

impl LimitsView {
    fn iter_selected(&self) -> impl Iterator<Item = &LimitReport> {
        self.reports.iter().filter(|report| {
            self.selected_limits.is_empty() || self.selected_limits.contains(&report.name)
        })
    }

    fn render_overview(&self, console: &Console) -> Vec<Line> {
        let (rate_reports, quota_reports): (Vec<_>, Vec<_>) =
            self.iter_selected().partition(|report| report.name.is_rate());
        let format_cells = |report: &LimitReport, last_cell: String| {
            let (value_text, source) = (format_value(report), format_source(report));
            [report.name.to_string(), value_text, source, format_quota_codes(report), last_cell]
        };
        let rate_rows = (rate_reports.into_iter())
            .map(|report| (Tone::Plain, format_cells(report, report.description.to_owned())));
        let quota_rows = quota_reports.into_iter().map(|report| {
            let highest_usage = report.usage.first().map_or("-".to_owned(), format_usage);
            let tone = if is_nearly_exhausted(report) { Tone::Warning } else { Tone::Plain };
            (tone, format_cells(report, highest_usage))
        });
        let mut lines =
            render_table(["RATE", "BURST, REFILL", "SOURCE", "CODES", "DESCRIPTION"], rate_rows);
        lines.push(Line::default());
        lines.extend(render_table(
            ["QUOTA", "VALUE", "SOURCE", "CODE", "HIGHEST USAGE"],
            quota_rows,
        ));
        for report in self.iter_selected().filter(|report| is_nearly_exhausted(report)) {
            lines.push(Line::default());
            lines.extend(render_details(report));
        }
        lines.push(Line::default());
        lines.extend(console.format_hint(
            "run `ecs-roll limits --name fargate.launch` for one limit's usage and increase command",
        ));
        lines
    }
}

impl View for LimitsView {
    fn render_lines(&self, console: &Console) -> Vec<Line> {
        if self.selected_limits.is_empty() {
            return self.render_overview(console);
        }
        let sections = self.iter_selected().map(render_details);
        Itertools::intersperse(sections, vec![Line::default()]).concat()
    }

    fn to_json(&self) -> impl Serialize {
        LimitsV1::from_iter(self.iter_selected())
    }
}

/// Whether at least 80% of the quota is used in any scope.
fn is_nearly_exhausted(report: &LimitReport) -> bool {
    (report.usage.iter())
        .filter_map(|usage| usage.used_units.zip(usage.free_units))
        .any(|(used_units, free_units)| used_units > 0 && free_units <= used_units / 4)
}

fn render_details(report: &LimitReport) -> Vec<Line> {
    let render_field = |name: &str, field_text: String| {
        Line::with_hanging_indent(
            Line::new(Tone::Dim, name).pad_to_width(10).with_indent(2),
            &field_text,
        )
    };
    let commands = report.codes.iter().filter_map(|code| code.increase_command.as_ref()).join("\n");
    let increase_text = match commands.is_empty() {
        true => "not adjustable through Service Quotas".to_owned(),
        false => commands,
    };
    let heading = Line::new(Tone::Bold, report.name)
        .append_text(Tone::Plain, format!(": {}", report.description));
    [
        vec![heading],
        render_field("value", format_value(report)),
        render_field("source", format_source(report)),
        render_field("usage", report.usage.iter().map(format_usage).join("\n")),
        render_field("increase", increase_text),
    ]
    .concat()
}

fn format_value(report: &LimitReport) -> String {
    match (report.value, report.share, report.aws_default) {
        (Some(LimitValue::Rate(rate)), Some(share), _) => {
            format!("{} (share: {})", format_rate(rate), format_rate(share))
        }
        (Some(LimitValue::Rate(rate)), ..) => format_rate(rate),
        (Some(LimitValue::Quota(quota)), ..) => quota.to_string(),
        (None, _, Some(default_quota)) => format!("unknown (AWS default {default_quota})"),
        (None, ..) => "varies".to_owned(),
    }
}

fn format_source(report: &LimitReport) -> String {
    let source = match report.source {
        Some(LimitSource::Default) => "default",
        Some(LimitSource::ServiceQuotas) => "Service Quotas",
        Some(LimitSource::Manifest) => "manifest",
        None => "-",
    };
    source.to_owned()
}

fn format_quota_codes(report: &LimitReport) -> String {
    match report.codes.is_empty() {
        true => "-".to_owned(),
        false => report.codes.iter().map(|quota_code| quota_code.code).join(" "),
    }
}

fn format_usage(usage: &LimitUsage) -> String {
    let used_text = usage.used_units.map(|used_count| format!("{used_count} used"));
    let free_text = usage.free_units.map(|free_count| format!("{free_count} free"));
    let details = [used_text, free_text, usage.detail.clone()].into_iter().flatten().join(", ");
    format!("{}: {details}", usage.scope)
}
