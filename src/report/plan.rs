//! The output of `plan`: the changes that `apply` would make, and their forecast.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::{Itertools, chain};
use serde::Serialize;

use super::console::{Console, View};
use super::forecast::{format_schedule, list_expected_failures, render_estimate};
use super::format::{ServiceNameFormatter, format_account_scope, format_count, format_duration};
use super::github::StepSummary;
use super::json_v1::PlanV1;
use super::text::{Line, Tone};
use crate::commands::{Action, CanaryStepPreview, Preview, ServicePreview};
use crate::model::{ChangeKind, FieldChange, TaskCounts};
use crate::sim::{Forecast, ServiceForecast};

pub struct PlanView<'a> {
    pub preview: &'a Preview,
    pub forecast: &'a Forecast,
}

impl PlanView<'_> {
    pub fn has_changes(&self) -> bool {
        self.preview.services.iter().any(ServicePreview::has_changes)
    }

    /// Prints the plan on stdout, and appends it to the GitHub Actions step summary.
    pub fn print_and_publish(&self, console: &Console) {
        console.print_result(self);
        let mut step_summary =
            StepSummary::new(console, &format!("plan: {}", self.format_totals()));
        step_summary.add_code_block(self.render_lines(console));
        step_summary.append_to_file();
    }

    fn iter_changed_services(&self) -> impl Iterator<Item = &ServicePreview> {
        self.preview.services.iter().filter(|service| service.action != Action::NoChange)
    }

    /// Formats the service count per action, such as `2 to update, 1 to delete, 4 unchanged`.
    fn format_totals(&self) -> String {
        let service_counts_by_action =
            self.iter_changed_services().counts_by(|service| service.action.to_string());
        let unchanged_count =
            self.preview.services.len() - service_counts_by_action.values().sum::<usize>();
        if service_counts_by_action.is_empty() {
            return format!("no changes to {}", format_count(unchanged_count, "service"));
        }
        (service_counts_by_action.into_iter().sorted())
            .map(|(action, service_count)| format!("{service_count} to {action}"))
            .chain((unchanged_count > 0).then(|| format!("{unchanged_count} unchanged")))
            .join(", ")
    }
}

impl View for PlanView<'_> {
    fn render_lines(&self, console: &Console) -> Vec<Line> {
        let Preview { identity, region, services, .. } = self.preview;
        let clusters = services.iter().map(|service| &service.key.cluster).unique().collect_vec();
        let formatter = ServiceNameFormatter::from_clusters(&clusters);
        let mut lines =
            vec![Line::new(Tone::Dim, format_account_scope(&identity.account, region, clusters))];
        let forecasts: BTreeMap<_, _> =
            self.forecast.services.iter().map(|forecast| (&forecast.key, forecast)).collect();
        for service in self.iter_changed_services() {
            lines.push(render_heading(service, formatter));
            let steps =
                list_rollout_steps(service, forecasts.get(&service.key).copied(), formatter);
            let step_lines = steps.into_iter().map(|step| Line::new(Tone::Dim, step));
            let detail_lines = service.changes.iter().map(render_change).chain(step_lines);
            lines.extend(detail_lines.map(|line| line.with_indent(4)));
        }
        for service in services {
            let label = Line::new(Tone::Dim, "note: ")
                .append_text(Tone::Bold, formatter.format_name(&service.key));
            lines.extend(service.notes.iter().map(|note| {
                let text = format!(": {}", console.add_suggestion_flags(note));
                label.clone().append_text(Tone::Plain, text)
            }));
        }
        lines.push(Line::new(Tone::Bold, self.format_totals()));
        let failures = list_expected_failures(self.forecast, formatter);
        if failures.is_empty() && !self.forecast.services.is_empty() {
            lines.extend(render_estimate(self.forecast, formatter));
            if let Some(bottleneck) = self.forecast.bottleneck {
                let limit = bottleneck.limit;
                let hint =
                    format!("run `ecs-roll limits --name {limit}` to see how to increase it");
                lines
                    .extend(console.format_hint(&hint).into_iter().map(|line| line.with_indent(2)));
            }
        }
        for failure in &failures {
            lines.extend(console.format_diagnostic(Line::new(Tone::Warning, "warning: "), failure));
        }
        lines
    }

    fn to_json(&self) -> impl Serialize {
        PlanV1::new(self.preview, self.forecast)
    }
}

/// Renders the action, scheduler and replica count, such as `~ web: update, direct, 40 → 60 tasks`.
fn render_heading(service: &ServicePreview, formatter: ServiceNameFormatter) -> Line {
    let (tone, sign) = match service.action {
        Action::Create => (Tone::Success, '+'),
        Action::Delete => (Tone::Error, '-'),
        _ => (Tone::Warning, '~'),
    };
    let task_count = format_count(service.replicas, "task");
    let replicas = match service.previous_replicas {
        Some(previous_replicas) if previous_replicas != service.replicas => {
            format!("{previous_replicas} → {task_count}")
        }
        _ => task_count,
    };
    Line::new(tone, format!("{sign} "))
        .append_text(Tone::Bold, formatter.format_name(&service.key))
        .append_text(Tone::Plain, ": ")
        .append_text(tone, service.action)
        .append_text(Tone::Plain, format!(", {}, {replicas}", service.scheduler))
}

/// Describes the current task counts, the gates and the forecast waves of the rollout of `service`.
fn list_rollout_steps(
    service: &ServicePreview,
    forecast: Option<&ServiceForecast>,
    formatter: ServiceNameFormatter,
) -> Vec<String> {
    let task_counts =
        service.tasks.map(|TaskCounts { ready_count, starting_count, unhealthy_count, old_count, draining_count }| {
            let old_count = old_count + draining_count;
            format!(
                "currently {ready_count} ready, {starting_count} starting, {unhealthy_count} unhealthy, {old_count} old"
            )
        });
    let format_list = |label: &str, names: &[String]| {
        (!names.is_empty()).then(|| format!("{label} {}", names.join(", ")))
    };
    let dependencies =
        service.depends_on.iter().map(|key| formatter.format_name(key)).collect_vec();
    chain![
        task_counts,
        format_list("depends on", &dependencies),
        format_list("runs preDeploy", &service.pre_deploy),
        service.canary.iter().map(format_canary_step),
        format_list("rolls back on", &service.alarms),
        forecast.filter(|forecast| forecast.failure.is_none()).map(format_schedule),
    ]
    .collect()
}

fn render_change(change: &FieldChange) -> Line {
    let (tone, sign) = match change.kind {
        ChangeKind::Added => (Tone::Success, '+'),
        ChangeKind::Removed => (Tone::Error, '-'),
        ChangeKind::Changed => (Tone::Warning, '~'),
    };
    // `old_value` and `new_value` are both absent for a secret field.
    let value_transition = change.old_value.iter().chain(&change.new_value).join(" → ");
    let separator = if value_transition.is_empty() { "" } else { ": " };
    Line::new(tone, sign)
        .append_text(Tone::Plain, format!(" {}{separator}{value_transition}", change.path))
}

fn format_canary_step(step: &CanaryStepPreview) -> String {
    let timed_pause = (step.pause_seconds > 0)
        .then(|| format!(", for {}", format_duration(Duration::from_secs(step.pause_seconds))));
    format!(
        "canary at {}%: {}, receiving {}% of the traffic{}{}",
        step.weight,
        format_count(step.tasks, "new task"),
        step.traffic_percent,
        timed_pause.unwrap_or_default(),
        if step.needs_promote { ", until promoted" } else { "" }
    )
}
