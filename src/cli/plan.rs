use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::release_flags::ReleaseFlags;
use crate::report::{PlanView, ReportSubject, Timeline};
use crate::{commands, sim};

const EXIT_CHANGES_FOUND: u8 = 6;

/// Show the changes that `apply` would make, the estimated duration, and the bottleneck
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll plan manifests/ --image web/app=shop/web:2.1
  ecs-roll plan manifests/ --report plan.html
  ecs-roll plan manifests/ --check       Exit 6 if there are changes")]
pub struct PlanArgs {
    #[command(flatten)]
    release: ReleaseFlags,
    /// Exit 6 if `apply` would make any change
    #[arg(long)]
    check: bool,
}

impl PlanArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let (mut runner, request, report_file) = self.release.prepare_release(app)?;
        app.print_sandbox_note();
        let preview = app.run_read_only(&mut runner, async move |cx| {
            commands::preview_apply(cx.clone(), request).await
        })?;
        let forecast = sim::compute_forecast(&preview);
        let view = PlanView { preview: &preview, forecast: &forecast };
        view.print_and_publish(&app.console);
        if let Some(report_file) = report_file {
            let mut timeline = Timeline::default();
            for (time, event) in &forecast.events {
                timeline.handle_events(*time, std::slice::from_ref(event));
            }
            report_file.write_report(app, &timeline, ReportSubject::Plan(&forecast))?;
        }
        Ok(if self.check && view.has_changes() { EXIT_CHANGES_FOUND } else { 0 })
    }
}
