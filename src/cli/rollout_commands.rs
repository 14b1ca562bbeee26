//! The commands that start or modify a rollout of an applied service, without manifests.

use std::io::{IsTerminal, stderr, stdin};

use clap::{Args, Subcommand};

use super::app::App;
use super::error::ExitResult;
use super::flags::{ClusterFlags, ServiceArg, parse_name};
use super::wait::{ChangeRequest, WaitFlags};
use crate::commands::{RolloutCommand, ServiceSelection, find_services, verify_identity};
use crate::executor::Context;
use crate::model::Diagnostic;
use crate::report::Line;

#[derive(Subcommand)]
pub enum RolloutSubcommand {
    /// Roll back to the previous revision
    #[command(after_help = "\
Examples:
  ecs-roll undo web
  ecs-roll undo prod/web --to-revision 12")]
    Undo {
        #[command(flatten)]
        services: ServiceListArgs,
        /// Roll back to revision N, as listed by `history`
        #[arg(long, value_name = "N")]
        to_revision: Option<u32>,
        #[command(flatten)]
        wait_flags: WaitFlags,
    },
    /// Replace every task, resolving its image tags and secrets again
    #[command(after_help = "\
Examples:
  ecs-roll restart web api")]
    Restart(RolloutArgs),
    /// Set the replica count, until a manifest with `replicas` is next applied
    #[command(after_help = "\
Examples:
  ecs-roll scale web 600")]
    Scale {
        #[command(flatten)]
        service: ServiceArg,
        /// The desired number of tasks
        #[arg(value_name = "N")]
        replicas: u32,
        #[command(flatten)]
        wait_flags: WaitFlags,
    },
    /// Pause a rollout
    #[command(after_help = "\
Examples:
  ecs-roll pause web")]
    Pause(ServiceListArgs),
    /// Resume a paused or interrupted rollout
    #[command(after_help = "\
Examples:
  ecs-roll resume web")]
    Resume(RolloutArgs),
    /// End a canary pause, and continue with the next step
    #[command(after_help = "\
Examples:
  ecs-roll promote web")]
    Promote(RolloutArgs),
    /// Abort a rollout, and roll back to the stable revision
    #[command(after_help = "\
Examples:
  ecs-roll abort web")]
    Abort(RolloutArgs),
    /// Drain and stop every task of a service
    #[command(after_help = "\
Examples:
  ecs-roll delete staging/web          Prompt for confirmation
  ecs-roll delete staging/web --yes    Skip the prompt")]
    Delete(DeleteArgs),
}

#[derive(Args)]
pub struct ServiceListArgs {
    /// The services: each is CLUSTER/NAME, or NAME if it is unique across clusters
    #[arg(required = true, value_name = "NAME", value_parser = parse_name)]
    names: Vec<String>,
    #[command(flatten)]
    cluster_flags: ClusterFlags,
}

impl From<ServiceListArgs> for ServiceSelection {
    fn from(services: ServiceListArgs) -> Self {
        Self { names: services.names, clusters: services.cluster_flags.clusters }
    }
}

#[derive(Args)]
pub struct RolloutArgs {
    #[command(flatten)]
    services: ServiceListArgs,
    #[command(flatten)]
    wait_flags: WaitFlags,
}

#[derive(Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    services: ServiceListArgs,
    /// Skip the confirmation prompt. Required outside a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    wait_flags: WaitFlags,
}

impl RolloutSubcommand {
    pub fn run_command(self, app: &App) -> ExitResult {
        let (command, RolloutArgs { services, wait_flags }) = match self {
            Self::Undo { services, to_revision, wait_flags } => {
                (RolloutCommand::Undo { to: to_revision }, RolloutArgs { services, wait_flags })
            }
            Self::Scale { service: ServiceArg { name, cluster_flags }, replicas, wait_flags } => {
                let services = ServiceListArgs { names: vec![name], cluster_flags };
                (RolloutCommand::Scale(replicas), RolloutArgs { services, wait_flags })
            }
            Self::Pause(services) => {
                (RolloutCommand::Pause, RolloutArgs { services, wait_flags: WaitFlags::default() })
            }
            Self::Restart(args) => (RolloutCommand::Restart, args),
            Self::Resume(args) => (RolloutCommand::Resume, args),
            Self::Promote(args) => (RolloutCommand::Promote, args),
            Self::Abort(args) => (RolloutCommand::Abort, args),
            Self::Delete(DeleteArgs { services, yes: true, wait_flags }) => {
                (RolloutCommand::Delete, RolloutArgs { services, wait_flags })
            }
            Self::Delete(args) => return args.confirm_and_delete(app),
        };
        let request = ChangeRequest::Command(services.into(), command);
        wait_flags.run_rollout(app, &mut app.create_runner()?, request, None)
    }
}

impl DeleteArgs {
    /// The prompt shows the account, Region and qualified names, to reveal wrong credentials.
    fn confirm_and_delete(self, app: &App) -> ExitResult {
        if !stdin().is_terminal() || !stderr().is_terminal() {
            let message = "`delete` requires confirmation, but stdin or stderr is not a terminal";
            return Err(Diagnostic::from_invalid_input(message).with_hint("pass --yes").into());
        }
        let mut runner = app.create_runner()?;
        let (account_scope, records) =
            app.run_read_only(&mut runner, async move |cx: &Context| {
                let account_scope =
                    format!("account {}, {}", verify_identity(cx).await?.account, cx.get_region());
                Ok::<_, Diagnostic>((
                    account_scope,
                    find_services(cx, &self.services.into()).await?,
                ))
            })?;
        let names: Vec<String> =
            records.iter().map(|record| record.value.key.to_string()).collect();
        let heading = Line::from_plain(format!("In {account_scope}, this stops every task of:"));
        app.console.print_stderr_lines([heading]);
        app.console
            .print_stderr_lines(names.iter().map(|name| Line::from_plain(name).with_indent(2)));
        if !app.console.prompt_for_confirmation("Delete?") {
            let message = "the deletion was not confirmed; no service was deleted";
            return Err(Diagnostic::from_invalid_input(message).into());
        }
        let selection = ServiceSelection { names, clusters: Vec::new() };
        let request = ChangeRequest::Command(selection, RolloutCommand::Delete);
        self.wait_flags.run_rollout(app, &mut runner, request, None)
    }
}
