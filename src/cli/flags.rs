//! Flags and value parsers that several commands share.

use std::time::Duration;

use clap::Args;
use jiff::{Span, SpanRelativeTo};

use super::app::App;
use super::error::CommandError;
use crate::commands::find_service;
use crate::model::{ClusterName, get_short_name};
use crate::rollout::ServiceRecord;
use crate::runtime::CommandRunner;

#[derive(Args)]
pub struct ClusterFlags {
    /// Search only this cluster [default: all clusters]
    #[arg(long = "cluster", value_name = "NAME", value_delimiter = ',', value_parser = parse_cluster_name)]
    pub clusters: Vec<ClusterName>,
}

#[derive(Args)]
pub struct ServiceArg {
    /// The service: CLUSTER/NAME, or NAME if it is unique across clusters
    #[arg(value_parser = parse_name)]
    pub name: String,
    #[command(flatten)]
    pub cluster_flags: ClusterFlags,
}

impl ServiceArg {
    pub fn find_record(
        self,
        app: &App,
        runner: &mut CommandRunner,
    ) -> Result<ServiceRecord, CommandError> {
        app.run_read_only(runner, async move |cx| {
            find_service(cx, &self.name, &self.cluster_flags.clusters).await
        })
    }
}

/// Rejects an empty name. An unset shell variable expands to one, and must not select every service.
pub fn parse_name(argument: &str) -> Result<String, &'static str> {
    match get_short_name(argument.trim()).is_empty() || argument.starts_with('/') {
        true => Err("expected a non-empty name"),
        false => Ok(argument.trim().to_owned()),
    }
}

/// Parses a cluster name or a cluster ARN.
pub fn parse_cluster_name(argument: &str) -> Result<ClusterName, &'static str> {
    Ok(get_short_name(&parse_name(argument)?).into())
}

pub fn parse_duration(argument: &str) -> Result<Duration, &'static str> {
    let signed_duration = argument
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    (signed_duration.ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a positive duration, such as 90s, 10m, 1h30m or 2d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_positive_duration_with_fixed_length_unit() {
        let inputs = ["90s", "1h30m", "2d", "600", "-5m", "0s", "1mo"];
        let seconds =
            inputs.map(|argument| parse_duration(argument).ok().map(|duration| duration.as_secs()));
        assert_eq!(seconds, [Some(90), Some(5400), Some(172_800), None, None, None, None]);
    }
}
