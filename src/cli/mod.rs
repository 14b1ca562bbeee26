//! The command line. Each command has one file, with its flags, help text and `run_command`.

mod app;
mod apply;
mod completions;
mod controller;
mod error;
mod flags;
mod history;
mod iam_policy;
mod import;
mod limits;
mod logging;
mod logs;
mod manifest_flags;
mod parser;
mod plan;
mod release_flags;
mod render;
mod report_file;
mod rollout_commands;
mod run;
mod schema;
mod status;
mod usage;
mod validate;
mod wait;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use self::app::App;
use self::error::CommandError;
use self::parser::{Cli, Command};
use crate::model::Diagnostic;

pub fn main() -> ExitCode {
    let Cli { command, global_flags } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage::print_usage_error(error),
    };
    let app = App::new(global_flags);
    if let Err(diagnostic) = logging::check_log_filter() {
        return CommandError::from(diagnostic).print_diagnostics(&app.console).into();
    }
    logging::init_logging(&app, matches!(command, Command::Controller(_)));
    let exit_result = command.run_command(&app).and_then(|exit_code| {
        match app.console.get_stdout_error() {
            // `BrokenPipe` is not a failure: a reader such as `head` closes the pipe deliberately.
            Some(error) if exit_code == 0 && error.kind() != ErrorKind::BrokenPipe => {
                Err(Diagnostic::new(format!("cannot write to stdout: {error}")).into())
            }
            _ => Ok(exit_code),
        }
    });
    exit_result.unwrap_or_else(|error| error.print_diagnostics(&app.console)).into()
}
