use std::ops::ControlFlow;

use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::flags::ServiceArg;
use crate::commands::{self, OneOffOptions, OneOffOutcome};
use crate::report::{LogLayout, print_logs, print_one_off_outcome};
use crate::runtime::EXIT_INTERRUPTED;

/// Run a one-off task with a service's settings, print its logs, and exit with its exit code
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll run api -- bin/migrate --dry-run
  ecs-roll run prod/api --container app -- sh -c 'bin/report > /dev/null'")]
pub struct RunArgs {
    #[command(flatten)]
    service: ServiceArg,
    /// The container that runs the command [default: the first essential container]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The command and its arguments, which are not interpreted by a shell
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl RunArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let options =
            OneOffOptions { container: self.container.map(Into::into), command: self.command };
        let mut runner = app.create_runner()?;
        let record = self.service.find_record(app, &mut runner)?;
        let run_task = async move |cx: &_| commands::run_one_off_task(cx, &record, &options).await;
        // Continues after stdout is closed, because the caller still needs the exit code.
        let outcome = app.run_with_progress(&mut runner, run_task, |_, events| {
            print_logs(&app.console, LogLayout::SingleContainer, events);
            ControlFlow::Continue(())
        })??;
        print_one_off_outcome(&app.console, &outcome);
        Ok(match outcome {
            // Windows containers have 32-bit exit codes, and truncating 256 to `u8` would give 0.
            OneOffOutcome::Exited { exit_code, .. } => exit_code.try_into().unwrap_or(u8::MAX),
            OneOffOutcome::Interrupted { .. } => EXIT_INTERRUPTED,
        })
    }
}
