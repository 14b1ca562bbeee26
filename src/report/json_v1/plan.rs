//! The output of `plan`.

use serde::Serialize;

use super::forecast::ForecastV1;
use super::service::{SchedulerV1, ServiceKeyV1};
use super::status::TaskCountsV1;
use crate::commands::{Action, CanaryStepPreview, Preview, ServicePreview};
use crate::model::{ChangeKind, FieldChange};
use crate::sim::Forecast;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanV1<'a> {
    account: &'a str,
    region: &'a str,
    would_change: bool,
    services: Vec<ServicePlanV1<'a>>,
    forecast: ForecastV1<'a>,
}

impl<'a> PlanV1<'a> {
    pub fn new(preview: &'a Preview, forecast: &'a Forecast) -> Self {
        Self {
            account: &preview.identity.account,
            region: &preview.region,
            would_change: preview.services.iter().any(ServicePreview::has_changes),
            services: preview.services.iter().map(Into::into).collect(),
            forecast: forecast.into(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServicePlanV1<'a> {
    #[serde(flatten)]
    key: ServiceKeyV1<'a>,
    scheduler: SchedulerV1,
    action: ActionV1,
    #[serde(rename = "replicasBefore")]
    previous_replicas: Option<u32>,
    replicas: u32,
    changes: Vec<FieldChangeV1<'a>>,
    tasks: Option<TaskCountsV1>,
    depends_on: Vec<ServiceKeyV1<'a>>,
    pre_deploy: &'a [String],
    canary: Vec<CanaryStepV1>,
    alarms: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

impl<'a> From<&'a ServicePreview> for ServicePlanV1<'a> {
    fn from(service: &'a ServicePreview) -> Self {
        Self {
            key: (&service.key).into(),
            scheduler: service.scheduler.into(),
            action: service.action.into(),
            previous_replicas: service.previous_replicas,
            replicas: service.replicas,
            changes: service.changes.iter().map(Into::into).collect(),
            tasks: service.tasks.map(Into::into),
            depends_on: service.depends_on.iter().map(Into::into).collect(),
            pre_deploy: &service.pre_deploy,
            canary: service.canary.iter().map(Into::into).collect(),
            alarms: &service.alarms,
            notes: &service.notes,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ActionV1 {
    Create,
    Update,
    Scale,
    Configure,
    Resume,
    Repair,
    Delete,
    #[serde(rename = "nothing")]
    NoChange,
}

impl From<Action> for ActionV1 {
    fn from(action: Action) -> Self {
        match action {
            Action::Create => Self::Create,
            Action::Update => Self::Update,
            Action::Scale => Self::Scale,
            Action::Configure => Self::Configure,
            Action::Resume => Self::Resume,
            Action::Repair => Self::Repair,
            Action::Delete => Self::Delete,
            Action::NoChange => Self::NoChange,
        }
    }
}

#[derive(Serialize)]
struct FieldChangeV1<'a> {
    path: &'a str,
    kind: ChangeKindV1,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "before")]
    old_value: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "after")]
    new_value: Option<&'a str>,
}

impl<'a> From<&'a FieldChange> for FieldChangeV1<'a> {
    fn from(change: &'a FieldChange) -> Self {
        Self {
            path: &change.path,
            kind: change.kind.into(),
            old_value: change.old_value.as_deref(),
            new_value: change.new_value.as_deref(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum ChangeKindV1 {
    Added,
    Removed,
    Changed,
}

impl From<ChangeKind> for ChangeKindV1 {
    fn from(kind: ChangeKind) -> Self {
        match kind {
            ChangeKind::Added => Self::Added,
            ChangeKind::Removed => Self::Removed,
            ChangeKind::Changed => Self::Changed,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CanaryStepV1 {
    weight: u32,
    tasks: u32,
    traffic_percent: f64,
    pause_seconds: u64,
    needs_promote: bool,
}

impl From<&CanaryStepPreview> for CanaryStepV1 {
    fn from(step: &CanaryStepPreview) -> Self {
        Self {
            weight: step.weight,
            tasks: step.tasks,
            traffic_percent: step.traffic_percent,
            pause_seconds: step.pause_seconds,
            needs_promote: step.needs_promote,
        }
    }
}
