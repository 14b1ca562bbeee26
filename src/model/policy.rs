//! The rollout settings of a manifest.

use std::time::Duration;

use serde::Serialize;

use super::{ContainerName, Document, ServiceKey};

/// The rollout settings of a service. Changing them does not create a revision.
///
/// Only the diff in `plan` uses its serde form. The stored form is in `store::state_v1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicy {
    /// `None` if the manifest has no `strategy.rollingUpdate`. `direct` then uses the default, and
    /// `native` keeps the ECS service's percentages.
    pub rolling_update: Option<RollingUpdate>,
    pub canary: Vec<CanaryStep>,
    pub min_ready_seconds: u32,
    /// `None` selects the default for the type of load balancer.
    pub min_drain_seconds: Option<u32>,
    pub progress_deadline_seconds: u32,
    pub spot_fallback: bool,
    pub rollback_on_alarms: Vec<String>,
    pub bake_seconds: u32,
    pub depends_on: Vec<ServiceKey>,
    pub pre_deploy: Vec<PreDeploy>,
    /// Stored fields that a later version wrote. They are written back unchanged.
    #[serde(skip)]
    pub unknown_fields: Document,
}

impl Default for RolloutPolicy {
    fn default() -> RolloutPolicy {
        RolloutPolicy {
            rolling_update: None,
            canary: Vec::new(),
            min_ready_seconds: 30,
            min_drain_seconds: None,
            progress_deadline_seconds: 600,
            spot_fallback: false,
            rollback_on_alarms: Vec::new(),
            bake_seconds: 300,
            depends_on: Vec::new(),
            pre_deploy: Vec::new(),
            unknown_fields: Document::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: CountOrPercent,
    pub max_unavailable: CountOrPercent,
}

impl Default for RollingUpdate {
    fn default() -> RollingUpdate {
        RollingUpdate {
            max_surge: CountOrPercent::Percent(100),
            max_unavailable: CountOrPercent::Count(0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CountOrPercent {
    Count(u32),
    Percent(u32),
}

impl CountOrPercent {
    pub fn resolve_rounding_up(self, replicas: u32) -> u32 {
        self.resolve_count(replicas, 99)
    }

    pub fn resolve_rounding_down(self, replicas: u32) -> u32 {
        self.resolve_count(replicas, 0)
    }

    fn resolve_count(self, replicas: u32, rounding_offset: u64) -> u32 {
        match self {
            CountOrPercent::Count(task_count) => task_count,
            CountOrPercent::Percent(percent) => {
                let task_count = (u64::from(replicas) * u64::from(percent) + rounding_offset) / 100;
                task_count.try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CanaryStep {
    /// Runs this percentage of the replicas in addition to all stable tasks.
    SetWeight(u32),
    /// Pauses for this duration, or until `promote` if it is `None`.
    Pause(Option<Duration>),
}

/// A one-off task of a new revision that must succeed before any service task is replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PreDeploy {
    pub name: String,
    pub container: ContainerName,
    pub command: Vec<String>,
}
