use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::flags::{ClusterFlags, parse_name};
use crate::commands::{self, ServiceSelection};
use crate::report::{StatusView, StatusWatchView};

/// Show the phase, task counts and wait reason of each service
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll status
  ecs-roll status web api --watch
  ecs-roll status --cluster prod -o json")]
pub struct StatusArgs {
    /// The services: each is CLUSTER/NAME or NAME [default: every applied service]
    #[arg(value_name = "NAME", value_parser = parse_name)]
    names: Vec<String>,
    #[command(flatten)]
    cluster_flags: ClusterFlags,
    /// Print status changes until interrupted
    #[arg(short, long)]
    watch: bool,
}

impl StatusArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let selection =
            ServiceSelection { names: self.names, clusters: self.cluster_flags.clusters };
        let mut runner = app.create_runner()?;
        if !self.watch {
            let services = app.run_read_only(&mut runner, async move |cx| {
                commands::get_statuses(cx, &selection).await
            })?;
            app.console.print_result(&StatusView { services, now: runner.get_time() });
            return Ok(0);
        }
        runner.use_real_time();
        let mut view = StatusWatchView::new(&app.console);
        let watch_statuses = async move |cx: &_| commands::watch_statuses(cx, &selection).await;
        runner.run_command(watch_statuses, |now, events| {
            view.handle_events(now, events);
            app.continue_while_stdout_is_open()
        })??;
        Ok(runner.get_exit_code())
    }
}
