//! The root argument parser, and the dispatch to each subcommand.

use clap::{CommandFactory, Parser, Subcommand};

use super::app::{App, GlobalFlags};
use super::apply::ApplyArgs;
use super::completions::CompletionsArgs;
use super::controller::ControllerArgs;
use super::error::ExitResult;
use super::history::HistoryArgs;
use super::iam_policy::IamPolicyArgs;
use super::import::ImportArgs;
use super::limits::LimitsArgs;
use super::logs::LogsArgs;
use super::plan::PlanArgs;
use super::render::RenderArgs;
use super::rollout_commands::RolloutSubcommand;
use super::run::RunArgs;
use super::schema::SchemaArgs;
use super::status::StatusArgs;
use super::validate::ValidateArgs;

/// Rolls out Amazon ECS services in waves sized to AWS rate limits and quotas
#[derive(Parser)]
#[command(
    name = "ecs-roll",
    bin_name = "ecs-roll",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  ecs-roll apply manifests/ --sandbox    Run a release in a simulated account, without credentials
  ecs-roll import --cluster prod ecs/    Generate manifests for existing ECS services
  ecs-roll plan ecs/                     Show the changes and the estimated duration
  ecs-roll apply ecs/ --image web/app=shop/web:2.1

Exit codes:
  0 succeeded   1 failed   2 invalid input   3 rolled back   4 superseded   5 timed out
  6 `plan --check` found a change   130 interrupted"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global_flags: GlobalFlags,
}

#[derive(Subcommand)]
pub enum Command {
    Apply(ApplyArgs),
    Plan(PlanArgs),
    Validate(ValidateArgs),
    Render(RenderArgs),
    Controller(ControllerArgs),
    Status(StatusArgs),
    History(HistoryArgs),
    #[command(flatten)]
    Rollout(RolloutSubcommand),
    Run(RunArgs),
    Logs(LogsArgs),
    Import(ImportArgs),
    Limits(LimitsArgs),
    IamPolicy(IamPolicyArgs),
    Schema(SchemaArgs),
    Completions(CompletionsArgs),
}

impl Command {
    pub fn run_command(self, app: &App) -> ExitResult {
        match self {
            Command::Apply(args) => args.run_command(app),
            Command::Plan(args) => args.run_command(app),
            Command::Validate(args) => args.run_command(app),
            Command::Render(args) => args.run_command(app),
            Command::Controller(args) => args.run_command(app),
            Command::Status(args) => args.run_command(app),
            Command::History(args) => args.run_command(app),
            Command::Rollout(subcommand) => subcommand.run_command(app),
            Command::Run(args) => args.run_command(app),
            Command::Logs(args) => args.run_command(app),
            Command::Import(args) => args.run_command(app),
            Command::Limits(args) => args.run_command(app),
            Command::IamPolicy(args) => args.run_command(app),
            Command::Schema(args) => args.run_command(app),
            Command::Completions(args) => args.run_command(app, Cli::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_help_examples_of_every_subcommand() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<&str> =
                help.lines().map(str::trim).filter(|line| line.starts_with("ecs-roll ")).collect();
            assert!(!examples.is_empty(), "subcommand {} has no example", command.get_name());
            for example in examples {
                let words = shlex::split(example.split("  ").next().unwrap()).unwrap();
                let args = words.iter().take_while(|word| !["|", ">"].contains(&word.as_str()));
                assert_eq!(Cli::try_parse_from(args).err().map(|error| error.to_string()), None);
            }
        }
    }
}
