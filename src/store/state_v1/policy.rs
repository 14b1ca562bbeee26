//! The `policy` of a desired state. `fingerprint_v1` also hashes this form, in this field order.
//!
//! A new field needs `skip_serializing_if` for its default value. Otherwise every fingerprint changes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::convert::convert_all;
use super::service::ServiceKeyV1;
use crate::model::{
    CanaryStep, ContainerName, CountOrPercent, Document, PreDeploy, RollingUpdate, RolloutPolicy,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(in crate::store) struct RolloutPolicyV1 {
    rolling_update: Option<RollingUpdateV1>,
    canary: Vec<CanaryStepV1>,
    min_ready_seconds: u32,
    min_drain_seconds: Option<u32>,
    progress_deadline_seconds: u32,
    spot_fallback: bool,
    rollback_on_alarms: Vec<String>,
    bake_seconds: u32,
    depends_on: Vec<ServiceKeyV1>,
    pre_deploy: Vec<PreDeployV1>,
    #[serde(flatten)]
    unknown_fields: Document,
}

impl From<RolloutPolicy> for RolloutPolicyV1 {
    fn from(policy: RolloutPolicy) -> Self {
        Self {
            rolling_update: policy.rolling_update.map(Into::into),
            canary: convert_all(policy.canary),
            min_ready_seconds: policy.min_ready_seconds,
            min_drain_seconds: policy.min_drain_seconds,
            progress_deadline_seconds: policy.progress_deadline_seconds,
            spot_fallback: policy.spot_fallback,
            rollback_on_alarms: policy.rollback_on_alarms,
            bake_seconds: policy.bake_seconds,
            depends_on: convert_all(policy.depends_on),
            pre_deploy: convert_all(policy.pre_deploy),
            unknown_fields: policy.unknown_fields,
        }
    }
}

impl From<RolloutPolicyV1> for RolloutPolicy {
    fn from(dto: RolloutPolicyV1) -> Self {
        Self {
            rolling_update: dto.rolling_update.map(Into::into),
            canary: convert_all(dto.canary),
            min_ready_seconds: dto.min_ready_seconds,
            min_drain_seconds: dto.min_drain_seconds,
            progress_deadline_seconds: dto.progress_deadline_seconds,
            spot_fallback: dto.spot_fallback,
            rollback_on_alarms: dto.rollback_on_alarms,
            bake_seconds: dto.bake_seconds,
            depends_on: convert_all(dto.depends_on),
            pre_deploy: convert_all(dto.pre_deploy),
            unknown_fields: dto.unknown_fields,
        }
    }
}

impl Default for RolloutPolicyV1 {
    fn default() -> Self {
        RolloutPolicy::default().into()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdateV1 {
    max_surge: CountOrPercentV1,
    max_unavailable: CountOrPercentV1,
}

impl From<RollingUpdate> for RollingUpdateV1 {
    fn from(rolling_update: RollingUpdate) -> Self {
        Self {
            max_surge: rolling_update.max_surge.into(),
            max_unavailable: rolling_update.max_unavailable.into(),
        }
    }
}

impl From<RollingUpdateV1> for RollingUpdate {
    fn from(dto: RollingUpdateV1) -> Self {
        Self { max_surge: dto.max_surge.into(), max_unavailable: dto.max_unavailable.into() }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum CountOrPercentV1 {
    Count(u32),
    Percent(u32),
}

impl From<CountOrPercent> for CountOrPercentV1 {
    fn from(count_or_percent: CountOrPercent) -> Self {
        match count_or_percent {
            CountOrPercent::Count(count) => Self::Count(count),
            CountOrPercent::Percent(percent) => Self::Percent(percent),
        }
    }
}

impl From<CountOrPercentV1> for CountOrPercent {
    fn from(dto: CountOrPercentV1) -> Self {
        match dto {
            CountOrPercentV1::Count(count) => Self::Count(count),
            CountOrPercentV1::Percent(percent) => Self::Percent(percent),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum CanaryStepV1 {
    SetWeight(u32),
    Pause(Option<Duration>),
}

impl From<CanaryStep> for CanaryStepV1 {
    fn from(step: CanaryStep) -> Self {
        match step {
            CanaryStep::SetWeight(weight) => Self::SetWeight(weight),
            CanaryStep::Pause(duration) => Self::Pause(duration),
        }
    }
}

impl From<CanaryStepV1> for CanaryStep {
    fn from(dto: CanaryStepV1) -> Self {
        match dto {
            CanaryStepV1::SetWeight(weight) => Self::SetWeight(weight),
            CanaryStepV1::Pause(duration) => Self::Pause(duration),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreDeployV1 {
    name: String,
    container: ContainerName,
    command: Vec<String>,
}

impl From<PreDeploy> for PreDeployV1 {
    fn from(task: PreDeploy) -> Self {
        Self { name: task.name, container: task.container, command: task.command }
    }
}

impl From<PreDeployV1> for PreDeploy {
    fn from(dto: PreDeployV1) -> Self {
        Self { name: dto.name, container: dto.container, command: dto.command }
    }
}
