//! The state that all commands share: the global flags and the console. Creates `CommandRunner`s.

use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::{ArgAction, Args};

use super::error::CommandError;
use crate::executor::Context;
use crate::manifest::{Manifests, check_region};
use crate::model::{AccountSpec, Diagnostic, Event, Time};
use crate::report::{Console, OutputFormat, ProgressReporter, quote_shell_word};
use crate::runtime::CommandRunner;

const DEFAULT_SANDBOX_DIRECTORY: &str = ".ecs-roll/sandbox";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalFlags {
    /// The AWS Region [default: from the Account manifest, or else the AWS SDK configuration]
    #[arg(long, global = true)]
    region: Option<String>,
    /// The AWS profile that provides the credentials
    #[arg(long, global = true)]
    profile: Option<String>,
    /// The output format of results
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    output: OutputFormat,
    /// Enable debug logs; -vv adds each AWS call, and -vvv adds library logs
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Use a simulated account, stored in DIR, instead of AWS. Requires no credentials or network
    #[arg(long, global = true, value_name = "DIR", num_args = 0..=1, require_equals = true, default_missing_value = DEFAULT_SANDBOX_DIRECTORY)]
    sandbox: Option<PathBuf>,
}

pub struct App {
    pub global_flags: GlobalFlags,
    pub console: Console,
}

impl App {
    pub fn new(global_flags: GlobalFlags) -> App {
        App { console: Console::new(global_flags.output), global_flags }
    }

    /// Returns the Region from `--region` or `account`, or `None` to use the SDK's default.
    pub fn resolve_region(&self, account: &AccountSpec) -> Result<Option<String>, Diagnostic> {
        let Some(flag_region) = &self.global_flags.region else {
            return Ok(account.region.clone());
        };
        check_region(flag_region)?;
        if let Some(manifest_region) = &account.region
            && manifest_region != flag_region
        {
            let message = format!(
                "the Account manifest is for {manifest_region}, but --region is {flag_region}"
            );
            return Err(Diagnostic::from_invalid_input(message)
                .with_hint("remove --region, or change `spec.region`"));
        }
        Ok(Some(flag_region.clone()))
    }

    pub fn is_sandbox(&self) -> bool {
        self.global_flags.sandbox.is_some()
    }

    pub fn print_sandbox_note(&self) {
        if let Some(directory) = &self.global_flags.sandbox {
            self.console.print_note(&format!(
                "using the sandbox in {}: the account and all times are simulated",
                directory.display()
            ));
        }
    }

    /// Creates a runner for a command that reads no manifests.
    pub fn create_runner(&self) -> Result<CommandRunner, Diagnostic> {
        self.create_runner_for_manifests(&Manifests::default())
    }

    pub fn create_runner_for_manifests(
        &self,
        manifests: &Manifests,
    ) -> Result<CommandRunner, Diagnostic> {
        let region = self.resolve_region(&manifests.account)?;
        let profile = self.global_flags.profile.clone();
        if let Some(directory) = &self.global_flags.sandbox {
            let sandbox_flag = match directory.as_os_str() == DEFAULT_SANDBOX_DIRECTORY {
                true => "--sandbox".to_owned(),
                false => format!("--sandbox={}", quote_shell_word(&directory.to_string_lossy())),
            };
            self.console.set_suggestion_flags([sandbox_flag]);
            return CommandRunner::open_sandbox(directory, region, manifests);
        }
        let format_flag = |(name, flag_value): (&str, &Option<String>)| {
            Some(format!("--{name} {}", quote_shell_word(flag_value.as_ref()?)))
        };
        self.console.set_suggestion_flags(
            [("region", &region), ("profile", &profile)].into_iter().filter_map(format_flag),
        );
        CommandRunner::connect_to_aws(region, profile, manifests.account.clone())
    }

    /// Runs `command`, and cancels it on an interrupt. `command` must therefore make no writes.
    pub fn run_read_only<T: 'static, E: Into<CommandError> + 'static>(
        &self,
        runner: &mut CommandRunner,
        command: impl AsyncFnOnce(&Context) -> Result<T, E> + 'static,
    ) -> Result<T, CommandError> {
        let run_cancellable_command =
            async move |cx: &Context| cx.run_until_interrupted(command(cx)).await;
        let result = self
            .run_with_progress(runner, run_cancellable_command, |_, _| ControlFlow::Continue(()))?;
        result.ok_or_else(CommandError::from_interrupt)?.map_err(Into::into)
    }

    /// Runs `command`, prints its progress on stderr, and passes its events to `handle_events`.
    pub fn run_with_progress<T: 'static>(
        &self,
        runner: &mut CommandRunner,
        command: impl AsyncFnOnce(&Context) -> T + 'static,
        mut handle_events: impl FnMut(Time, &[Event]) -> ControlFlow<()>,
    ) -> Result<T, Diagnostic> {
        let mut progress_reporter = ProgressReporter::new(&self.console);
        runner.run_command(command, |now, events| {
            progress_reporter.handle_events(now, events);
            handle_events(now, events)
        })
    }

    /// Returns `Break` after a write to stdout has failed, to stop a command that streams results.
    pub fn continue_while_stdout_is_open(&self) -> ControlFlow<()> {
        match self.console.get_stdout_error() {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }
}
