use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::IntoEnumIterator;

use super::app::App;
use super::error::ExitResult;
use super::flags::{ClusterFlags, parse_duration};
use super::manifest_flags::ValuesFlags;
use crate::commands;
use crate::manifest::{self, Env, LoadOptions};
use crate::model::Limit;
use crate::report::LimitsView;

/// Show the value, source and usage of each rate limit and quota, and how to increase it
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll limits
  ecs-roll limits --name fargate.vcpus       Show one limit, with the command to request an increase
  ecs-roll limits --throttled --since 2h     List throttled calls from CloudTrail")]
pub struct LimitsArgs {
    /// Also use the Account, subnets and target groups of these manifests, even if not applied
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    values: ValuesFlags,
    #[command(flatten)]
    cluster_flags: ClusterFlags,
    /// Show the details of this limit
    #[arg(long = "name", value_name = "LIMIT", value_delimiter = ',', value_parser = build_limit_parser(), hide_possible_values = true)]
    selected_limits: Vec<Limit>,
    /// List the throttled calls in CloudTrail, by API and caller
    #[arg(long, conflicts_with_all = ["selected_limits", "clusters"])]
    throttled: bool,
    /// The maximum age of the CloudTrail events to read
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "1h", requires = "throttled")]
    since: Duration,
}

fn build_limit_parser() -> impl TypedValueParser<Value = Limit> {
    PossibleValuesParser::new(Limit::iter().map(Limit::get_name))
        .try_map(|name| name.parse::<Limit>().map_err(|()| "unknown limit name"))
}

impl LimitsArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let Self { paths, values, cluster_flags, selected_limits, throttled, since } = self;
        let manifests = manifest::load_manifests(&LoadOptions {
            paths,
            values_paths: values.files,
            env: Env::from_process(),
            allows_no_services: true,
            ..LoadOptions::default()
        })?;
        let mut runner = app.create_runner_for_manifests(&manifests)?;
        if throttled {
            let search_events = async move |cx: &_| commands::find_throttled_calls(cx, since).await;
            let report = app.run_with_progress(&mut runner, search_events, |_, _| {
                ControlFlow::Continue(())
            })??;
            app.console.print_result(&report);
            return Ok(runner.get_exit_code());
        }
        let reports = app.run_read_only(&mut runner, async move |cx| {
            commands::report_limits(cx, &cluster_flags.clusters, &manifests.services).await
        })?;
        app.console.print_result(&LimitsView { reports, selected_limits });
        Ok(0)
    }
}
