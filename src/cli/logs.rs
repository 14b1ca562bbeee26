use std::time::Duration;

use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::flags::{ServiceArg, parse_duration};
use crate::commands::{self, LogQuery};
use crate::report::{LogLayout, print_logs};

/// Print a service's CloudWatch logs, merged across its tasks
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll logs web --follow
  ecs-roll logs web --revision 15      Print the logs of a revision that was rolled back
  ecs-roll logs prod/web --since 1h --container app")]
pub struct LogsArgs {
    #[command(flatten)]
    service: ServiceArg,
    /// Print new log lines until interrupted
    #[arg(short, long)]
    follow: bool,
    /// The maximum age of log lines [default: 10m, or since the start of a failed revision]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Print only the logs of this container
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Print only the logs of revision N, as listed by `history`
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
}

impl LogsArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let Self { service, follow, since, container, revision } = self;
        let query = LogQuery { follow, since, container: container.map(Into::into), revision };
        let mut runner = app.create_runner()?;
        let record = service.find_record(app, &mut runner)?;
        if follow {
            runner.use_real_time();
        }
        let stream_logs = async move |cx: &_| commands::stream_logs(cx, &record, &query).await;
        app.run_with_progress(&mut runner, stream_logs, |_, events| {
            print_logs(&app.console, LogLayout::Merged, events);
            app.continue_while_stdout_is_open()
        })??;
        Ok(runner.get_exit_code())
    }
}
