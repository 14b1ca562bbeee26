//! The final output of `apply` and of the rollout commands, such as `undo` and `scale`.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::console::{Console, View};
use super::diagnostic::RenderedDiagnostic;
use super::format::{
    ServiceNameFormatter, format_duration, format_truncated_list, strip_arn_prefix,
};
use super::github::{StepSummary, print_annotation};
use super::json_v1::ReleaseV1;
use super::logs::render_log_event;
use super::outcome_kind::OutcomeKind;
use super::status_text::{format_status, format_user_action_hint};
use super::text::{Line, Tone};
use crate::commands::{CommandReport, RolloutCommand, ServiceOutcome, ServiceReport};
use crate::model::{Phase, ServiceKey, ServiceStatus, Time};
use crate::model::{RolloutFailure, RolloutOutcome};

/// If more services than this are unchanged, the text output shows only their count.
const MAX_LISTED_UNCHANGED_SERVICES: usize = 10;

pub struct ReleaseSummary {
    pub report: CommandReport,
    /// `None` for `apply`.
    pub command: Option<RolloutCommand>,
    pub elapsed: Duration,
    pub now: Time,
    /// The last log lines of each failed container. Empty unless showing logs is allowed.
    pub log_tails: BTreeMap<ServiceKey, Vec<String>>,
}

/// The outcome and final status of one service, as text.
pub(super) struct ResultRow {
    pub tone: Tone,
    pub label: String,
    pub details: String,
}

/// Whether `command` modifies the rollout in progress instead of starting a new one.
fn is_for_existing_rollout(command: RolloutCommand) -> bool {
    use RolloutCommand::{Abort, Pause, Promote, Resume};
    matches!(command, Pause | Resume | Promote | Abort)
}

fn is_deleted(service: &ServiceReport) -> bool {
    service.status.as_ref().is_some_and(|status| status.phase == Phase::Deleted)
}

impl ReleaseSummary {
    /// Prints the results on stdout and the notes on stderr, and publishes both to GitHub Actions.
    pub fn print_with_notes(&self, console: &Console) {
        console.print_result(self);
        for note in self.list_notes() {
            console.print_note(&note);
        }
        self.publish_to_github(console);
    }

    /// Omits `log_tails`: a step summary is retained longer, and read more widely, than the log.
    fn publish_to_github(&self, console: &Console) {
        let services = self.list_services_by_severity().into_iter().rev().collect_vec();
        let mut step_summary = StepSummary::new(console, &self.format_totals());
        for service in &services {
            let Some(failure) = service.get_failure() else { continue };
            let label = format!("{} {}", service.key, self.build_result_row(service).label);
            let hints = self.list_hints(service).join("\n");
            step_summary.add_paragraph(&label, &format!("{}\n{hints}", failure.diagnostic));
            let hint = Some(hints).filter(|hints| !hints.is_empty());
            let message = format!("{label}: {}", failure.diagnostic);
            print_annotation(console, &RenderedDiagnostic { message, hint, ..Default::default() });
        }
        let rows = services.iter().map(|service| {
            let row = self.build_result_row(service);
            [service.key.to_string(), row.label, row.details]
        });
        step_summary.add_table(["Service", "Result", "Details"], rows);
        for note in self.list_notes() {
            step_summary.add_paragraph("Note", &note);
        }
        step_summary.append_to_file();
    }

    pub(super) fn get_name_formatter(&self) -> ServiceNameFormatter {
        let clusters = self.report.services.iter().map(|service| &service.key.cluster);
        ServiceNameFormatter::from_clusters(clusters)
    }

    /// Sorts by ascending severity, so that failures are printed last and stay visible.
    fn list_services_by_severity(&self) -> Vec<&ServiceReport> {
        let mut services: Vec<_> = self.report.services.iter().collect();
        services.sort_by_key(|service| (OutcomeKind::from_outcome(&service.outcome), &service.key));
        services
    }

    /// Formats the service count per outcome, such as `3 succeeded, 1 rolled back in 2m 5s`.
    pub(super) fn format_totals(&self) -> String {
        if self.report.services.is_empty() {
            return "no services to update".to_owned();
        }
        let outcome_counts_text = (self.report.services.iter())
            .map(|service| OutcomeKind::from_outcome(&service.outcome))
            .sorted()
            .dedup_with_count()
            .map(|(service_count, outcome_kind)| format!("{service_count} {outcome_kind}"))
            .join(", ");
        format!("{outcome_counts_text} in {}", format_duration(self.elapsed))
    }

    pub(super) fn build_result_row(&self, service: &ServiceReport) -> ResultRow {
        let outcome_kind = OutcomeKind::from_outcome(&service.outcome);
        let label = match (outcome_kind, self.command) {
            (OutcomeKind::Succeeded, _) if is_deleted(service) => "deleted".to_owned(),
            (OutcomeKind::Succeeded, Some(RolloutCommand::Abort)) => "aborted".to_owned(),
            (OutcomeKind::Accepted, Some(RolloutCommand::Pause)) => "paused".to_owned(),
            _ => outcome_kind.to_string(),
        };
        let details = self.list_details(service).into_iter().flatten().join(", ");
        ResultRow { tone: outcome_kind.get_tone(), label, details }
    }

    fn list_details(&self, service: &ServiceReport) -> Vec<Option<String>> {
        let status = service.status.as_ref();
        let revision = service.revision.map(|number| format!("revision {number}"));
        let status_text = status.map(|status| format_status(status, self.now));
        let elapsed = Some(format_duration(service.elapsed));
        match &service.outcome {
            ServiceOutcome::Finished(RolloutOutcome::Succeeded) if is_deleted(service) => {
                vec![elapsed]
            }
            ServiceOutcome::Finished(RolloutOutcome::Succeeded)
                if self.command == Some(RolloutCommand::Abort) =>
            {
                let rollback_text =
                    status.map(|status| format!("rolled back to revision {}", status.revision));
                vec![rollback_text, status_text, elapsed]
            }
            ServiceOutcome::Accepted if self.command == Some(RolloutCommand::Pause) => {
                vec![revision]
            }
            ServiceOutcome::Unchanged if self.command.is_some_and(is_for_existing_rollout) => {
                vec![Some("no rollout that this command applies to".to_owned())]
            }
            ServiceOutcome::Finished(RolloutOutcome::RolledBack { to_revision, .. }) => {
                let prefix = revision.map(|revision| format!("from {revision} "));
                let rollback_text =
                    format!("{}to revision {to_revision}", prefix.unwrap_or_default());
                vec![Some(rollback_text), status_text, elapsed]
            }
            ServiceOutcome::Finished(RolloutOutcome::Superseded { superseded_by }) => {
                vec![Some(format!("by {}", strip_arn_prefix(superseded_by)))]
            }
            ServiceOutcome::Blocked { dependency } => {
                let dependency = self.get_name_formatter().format_name(dependency);
                vec![Some(format!("dependency {dependency} did not become available"))]
            }
            ServiceOutcome::Finished(_) => vec![revision, status_text, elapsed],
            _ => vec![revision, status_text],
        }
    }

    /// Returns the hints for the failure of `service`, or for a wait that only a user can end.
    pub(super) fn list_hints(&self, service: &ServiceReport) -> Vec<String> {
        let key = &service.key;
        let Some(RolloutFailure { diagnostic, failed_container, .. }) = service.get_failure()
        else {
            return service.status.iter().filter_map(format_user_action_hint).collect();
        };
        let has_logs_hint =
            diagnostic.hint.as_ref().is_some_and(|hint| hint.contains("ecs-roll logs"));
        let logs_hint =
            failed_container.as_ref().filter(|_| !has_logs_hint).map(|failed_container| {
                let revision_flag = service.revision.map(|number| format!(" --revision {number}"));
                let (container, revision_flag) =
                    (&failed_container.container, revision_flag.unwrap_or_default());
                format!(
                    "run `ecs-roll logs {key}{revision_flag}` for the logs of container {container}"
                )
            });
        diagnostic.hint.iter().cloned().chain(logs_hint).collect()
    }

    /// Returns the notes of each service, followed by the notes about the command as a whole.
    fn list_notes(&self) -> Vec<String> {
        let formatter = self.get_name_formatter();
        let service_notes = self.report.services.iter().flat_map(|service| {
            let name = formatter.format_name(&service.key);
            service.notes.iter().map(move |note| format!("{name}: {note}"))
        });
        service_notes
            .chain(self.format_mutable_tag_note())
            .chain(self.format_resume_note())
            .chain(self.format_controller_note())
            .collect()
    }

    fn format_mutable_tag_note(&self) -> Option<String> {
        let formatter = self.get_name_formatter();
        let keys: Vec<&ServiceKey> = (self.report.services.iter())
            .filter(|service| {
                service.outcome == ServiceOutcome::Unchanged && service.has_unchecked_latest_tag
            })
            .map(|service| &service.key)
            .collect();
        let first_key = keys.first()?;
        Some(format!(
            "an image tag of {} may resolve to a new digest, which does not change the manifest\n\
             run `ecs-roll restart {first_key}` to pull the tag again",
            format_truncated_list(keys.iter().map(|key| formatter.format_name(key)))
        ))
    }

    fn format_resume_note(&self) -> Option<String> {
        let is_resumable = |service: &&ServiceReport| {
            matches!(service.outcome, ServiceOutcome::Interrupted | ServiceOutcome::TimedOut)
                && !service.status.as_ref().is_some_and(ServiceStatus::is_waiting_for_user)
        };
        let services = self.report.services.iter().filter(is_resumable);
        let keys = services.map(|service| &service.key).join(" ");
        // Repeating `undo` or `restart` would start another rollout.
        let resume_command = match self.command {
            None | Some(RolloutCommand::Delete) => "the same command".to_owned(),
            Some(_) => format!("`ecs-roll resume {keys}`"),
        };
        (!keys.is_empty()).then(|| {
            format!(
                "the rollout is still in progress; run {resume_command} to resume it\n\
                 run `ecs-roll status` to see its progress"
            )
        })
    }

    fn format_controller_note(&self) -> Option<String> {
        let clusters = &self.report.clusters_without_controller;
        let flags: String = clusters.iter().map(|name| format!(" --cluster {name}")).collect();
        (!clusters.is_empty()).then(|| {
            format!(
                "no controller is running in {}, so failed `direct` tasks are not replaced until \
                 the next `apply`\nrun `ecs-roll controller{flags}` to replace them automatically",
                format_truncated_list(clusters)
            )
        })
    }

    fn render_failure(&self, service: &ServiceReport, console: &Console) -> Vec<Line> {
        let Some(failure) = service.get_failure() else { return Vec::new() };
        let message = console.add_suggestion_flags(&failure.diagnostic.message);
        let mut lines = Line::with_hanging_indent(Line::new(Tone::Error, "cause: "), &message);
        if let Some(failed_container) = &failure.failed_container
            && let Some(log_tail) = self.log_tails.get(&service.key)
        {
            let label = Line::new(Tone::Dim, format!("{} | ", failed_container.container));
            lines.extend(log_tail.iter().flat_map(|line| render_log_event(label.clone(), line)));
        }
        lines
    }
}

impl View for ReleaseSummary {
    fn render_lines(&self, console: &Console) -> Vec<Line> {
        let mut services = self.list_services_by_severity();
        let is_unchanged = |service: &&ServiceReport| service.outcome == ServiceOutcome::Unchanged;
        if services.iter().copied().filter(is_unchanged).count() > MAX_LISTED_UNCHANGED_SERVICES {
            services.retain(|service| !is_unchanged(service));
        }
        let formatter = self.get_name_formatter();
        let name_width =
            services.iter().map(|service| formatter.format_name(&service.key).len()).max();
        let label_width =
            services.iter().map(|service| self.build_result_row(service).label.len()).max();
        let mut lines = Vec::new();
        for service in services {
            let ResultRow { tone, label, details } = self.build_result_row(service);
            lines.push(
                Line::new(Tone::Bold, formatter.format_name(&service.key))
                    .pad_to_width(name_width.unwrap_or(0) + 2)
                    .append_line(Line::new(tone, label).pad_to_width(label_width.unwrap_or(0) + 2))
                    .append_text(Tone::Plain, console.add_suggestion_flags(&details)),
            );
            let mut detail_lines = self.render_failure(service, console);
            detail_lines
                .extend(self.list_hints(service).iter().flat_map(|hint| console.format_hint(hint)));
            lines.extend(detail_lines.into_iter().map(|line| line.with_indent(2)));
        }
        if self.report.services.len() != 1 {
            lines.push(Line::new(Tone::Bold, self.format_totals()));
        }
        lines
    }

    fn to_json(&self) -> impl Serialize {
        ReleaseV1::new(&self.report, self.elapsed, &self.log_tails)
    }
}
