use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::flags::ServiceArg;
use crate::report::HistoryView;

/// List a service's rollouts, with the caller, images, start time and outcome of each
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll history web
  ecs-roll history prod/web -o json")]
pub struct HistoryArgs {
    #[command(flatten)]
    service: ServiceArg,
}

impl HistoryArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let record = self.service.find_record(app, &mut app.create_runner()?)?;
        app.console.print_result(&HistoryView(record));
        Ok(0)
    }
}
