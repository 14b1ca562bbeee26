//! The output of `apply` and of the rollout commands, such as `undo` and `scale`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::outcome::OutcomeV1;
use super::service::{SchedulerV1, ServiceKeyV1};
use super::status::ServiceStatusV1;
use crate::commands::{CommandReport, ServiceReport};
use crate::model::ServiceKey;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseV1<'a> {
    exit_code: u8,
    seconds: f64,
    services: Vec<ServiceResultV1<'a>>,
    clusters_without_controller: Vec<&'a str>,
}

impl<'a> ReleaseV1<'a> {
    pub fn new(
        report: &'a CommandReport,
        elapsed: Duration,
        log_tails: &'a BTreeMap<ServiceKey, Vec<String>>,
    ) -> Self {
        let services = report.services.iter().map(|service| ServiceResultV1 {
            last_lines: log_tails.get(&service.key).map(Vec::as_slice),
            ..service.into()
        });
        let clusters = report.clusters_without_controller.iter();
        Self {
            exit_code: report.get_exit_code(),
            seconds: to_seconds(elapsed),
            services: services.collect(),
            clusters_without_controller: clusters.map(|cluster| cluster.as_str()).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceResultV1<'a> {
    #[serde(flatten)]
    key: ServiceKeyV1<'a>,
    scheduler: SchedulerV1,
    revision: Option<u32>,
    seconds: f64,
    status: Option<ServiceStatusV1<'a>>,
    last_lines: Option<&'a [String]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    #[serde(flatten)]
    outcome: OutcomeV1<'a>,
}

impl<'a> From<&'a ServiceReport> for ServiceResultV1<'a> {
    fn from(service: &'a ServiceReport) -> Self {
        Self {
            key: (&service.key).into(),
            scheduler: service.scheduler.into(),
            revision: service.revision,
            seconds: to_seconds(service.elapsed),
            status: service.status.as_ref().map(Into::into),
            last_lines: None,
            notes: &service.notes,
            outcome: (&service.outcome).into(),
        }
    }
}

/// Converts `duration` to seconds, truncated to whole milliseconds.
fn to_seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
