//! Runs a command that changes services, waits for its rollouts, and prints the summary.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use clap::{Args, ValueEnum};
use futures::future::join_all;

use super::app::App;
use super::error::ExitResult;
use super::flags::parse_duration;
use super::report_file::ReportFile;
use crate::commands::{
    self, ApplyRequest, CommandReport, RolloutCommand, ServiceOutcome, ServiceSelection,
    WaitCondition, WaitOptions,
};
use crate::executor::Context;
use crate::model::{Diagnostic, Event, ServiceKey};
use crate::report::{ReleaseSummary, ReportSubject, Timeline};
use crate::runtime::CommandRunner;

pub enum ChangeRequest {
    Apply(ApplyRequest),
    Command(ServiceSelection, RolloutCommand),
}

#[derive(Args, Default)]
#[command(next_help_heading = "Waiting")]
pub struct WaitFlags {
    /// The condition to wait for before exiting
    #[arg(long, value_enum, default_value_t, value_name = "UNTIL")]
    wait: WaitTarget,
    /// Stop waiting after DURATION and exit 5, without rolling back
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print a failed container's last log lines even outside a terminal. They may contain secrets
    #[arg(long)]
    show_logs: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum WaitTarget {
    /// The old tasks have stopped, and `bakeSeconds` has elapsed
    #[default]
    Done,
    /// Every new task is ready. A `direct` service requires a running controller
    Serving,
    /// The request is stored. A `direct` service requires a running controller
    None,
}

impl WaitFlags {
    /// Executes `request`, prints the summary, writes `report_file`, and returns the exit code.
    pub fn run_rollout(
        &self,
        app: &App,
        runner: &mut CommandRunner,
        request: ChangeRequest,
        report_file: Option<&ReportFile>,
    ) -> ExitResult {
        app.print_sandbox_note();
        let condition = match self.wait {
            WaitTarget::Done => WaitCondition::Done,
            WaitTarget::Serving => WaitCondition::Serving,
            WaitTarget::None => WaitCondition::None,
        };
        let wait_options = WaitOptions { condition, timeout: self.timeout };
        let mut started_at = runner.get_time();
        let mut timeline = Timeline::default();
        let command = match request {
            ChangeRequest::Apply(_) => None,
            ChangeRequest::Command(_, command) => Some(command),
        };
        let execute_request = async move |cx: &Context| match request {
            ChangeRequest::Apply(request) => {
                commands::apply_manifests(cx.clone(), request, wait_options).await
            }
            ChangeRequest::Command(selection, command) => {
                commands::run_rollout_command(cx.clone(), selection, command, wait_options).await
            }
        };
        let mut report = app.run_with_progress(runner, execute_request, |now, events| {
            if events.contains(&Event::ClockStepped) {
                started_at = now;
            }
            if report_file.is_some() {
                timeline.handle_events(now, events);
            }
            ControlFlow::Continue(())
        })??;
        let now = runner.get_time();
        if runner.has_stalled() {
            for service in &mut report.services {
                if service.outcome == ServiceOutcome::Interrupted {
                    service.outcome = ServiceOutcome::TimedOut;
                }
            }
        }
        let log_tails = match self.show_logs || app.console.is_attached_to_terminal() {
            true => fetch_log_tails(app, runner, &report),
            false => BTreeMap::new(),
        };
        let summary = ReleaseSummary { report, command, elapsed: now - started_at, now, log_tails };
        summary.print_with_notes(&app.console);
        // A write error is only a warning, so that a pipeline does not treat the release as failed.
        if let Some(file) = report_file
            && let Err(diagnostic) =
                file.write_report(app, &timeline, ReportSubject::Release(&summary))
        {
            app.console.print_warning(&diagnostic);
        }
        Ok(summary.report.get_exit_code())
    }
}

/// Reads the last log lines of each failed container in `report`. Ignores read errors, because the
/// summary also suggests the `logs` command.
fn fetch_log_tails(
    app: &App,
    runner: &mut CommandRunner,
    report: &CommandReport,
) -> BTreeMap<ServiceKey, Vec<String>> {
    let failed_containers: Vec<_> = (report.services.iter())
        .filter_map(|service| {
            Some((service.key.clone(), service.get_failure()?.failed_container.clone()?))
        })
        .collect();
    if failed_containers.is_empty() {
        return BTreeMap::new();
    }
    let read_log_tails = async move |cx: &Context| {
        let read_futures = failed_containers.into_iter().map(async |(key, failed_container)| {
            Some((key, commands::read_last_lines(cx, &failed_container).await.ok()?))
        });
        Ok::<_, Diagnostic>(join_all(read_futures).await.into_iter().flatten().collect())
    };
    app.run_read_only(runner, read_log_tails).unwrap_or_default()
}
