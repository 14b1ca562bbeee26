//! The task count bounds of a record, computed independently of the planner.

use serde::{Deserialize, Serialize};

use crate::model::{CountOrPercent, RolloutPolicy, RolloutTrigger};
use crate::rollout::{RolloutState, ServiceRecord};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bounds {
    #[serde(rename = "floor")]
    pub min_available: u32,
    #[serde(rename = "ceiling")]
    pub max_total: u32,
    /// `minDrainSeconds`, which declares the load balancer's maximum deregistration lag.
    #[serde(rename = "lag_seconds")]
    pub max_lag_seconds: u32,
}

impl Bounds {
    pub fn from_record(record: &ServiceRecord) -> Bounds {
        Bounds::compute_record_bounds(record, is_stable_set_retained(record))
    }

    pub fn compute_record_bounds(record: &ServiceRecord, should_retain_stable_set: bool) -> Bounds {
        let desired_state = record.get_desired_state();
        let policy = &desired_state.unwrap_or(&record.current_rollout.desired_state).policy;
        let max_lag_seconds = policy.min_drain_seconds.unwrap_or(u32::MAX);
        let replicas = desired_state
            .filter(|_| record.current_rollout.trigger != RolloutTrigger::Delete)
            .and_then(|desired_state| desired_state.replicas);
        let Some(replicas) = replicas else {
            return Bounds { min_available: 0, max_total: 0, max_lag_seconds };
        };
        let (max_surge, max_unavailable) = resolve_rolling_update(policy, replicas);
        let (min_available, base_count) = if should_retain_stable_set {
            let stable_count = record
                .stable_state
                .as_ref()
                .and_then(|stable_state| stable_state.replicas)
                .unwrap_or(0);
            (
                stable_count.saturating_sub(resolve_rolling_update(policy, stable_count).1),
                replicas.max(stable_count),
            )
        } else if record.current_rollout.get_outcome().is_some() && max_surge > 0 {
            (replicas, replicas)
        } else {
            (replicas.saturating_sub(max_unavailable), replicas)
        };
        Bounds { min_available, max_total: base_count.saturating_add(max_surge), max_lag_seconds }
    }

    pub fn union(self, other_bounds: Bounds) -> Bounds {
        Bounds {
            min_available: self.min_available.min(other_bounds.min_available),
            max_total: self.max_total.max(other_bounds.max_total),
            max_lag_seconds: self.max_lag_seconds.min(other_bounds.max_lag_seconds),
        }
    }
}

/// Returns `maxSurge` and `maxUnavailable` as task counts.
fn resolve_rolling_update(policy: &RolloutPolicy, replicas: u32) -> (u32, u32) {
    let resolve_count = |count_or_percent, round: fn(f64) -> f64| match count_or_percent {
        CountOrPercent::Count(task_count) => task_count,
        CountOrPercent::Percent(percent) => {
            round(f64::from(replicas) * f64::from(percent) / 100.0) as u32
        }
    };
    let (max_surge, max_unavailable) = match policy.rolling_update {
        Some(update) => (
            resolve_count(update.max_surge, f64::ceil),
            resolve_count(update.max_unavailable, f64::floor),
        ),
        None => (replicas, 0),
    };
    // As in Kubernetes, `maxUnavailable` becomes 1 if both values are 0.
    (max_surge, if max_surge == 0 { max_unavailable.max(1) } else { max_unavailable })
}

/// Whether the stable revision keeps its task count: during a pause, a dependency wait, a
/// `preDeploy` task or a canary.
fn is_stable_set_retained(record: &ServiceRecord) -> bool {
    let (rollout, policy) = (&record.current_rollout, &record.current_rollout.desired_state.policy);
    let stable_state = record.stable_state.as_ref();
    let is_release = rollout.trigger == RolloutTrigger::Apply
        && stable_state
            .is_none_or(|stable_state| stable_state.revision != rollout.desired_state.revision);
    let has_pending_pre_deploy =
        record.find_revision(&rollout.desired_state.revision).is_some_and(|revision| {
            policy
                .pre_deploy
                .iter()
                .any(|pre_deploy| !revision.completed_pre_deploy_names.contains(&pre_deploy.name))
        });
    let is_canary = rollout.canary_step_index < policy.canary.len()
        && stable_state.is_some_and(|stable_state| stable_state.replicas != Some(0));
    rollout.state == RolloutState::Progressing
        && (rollout.is_paused
            || !rollout.pending_dependencies.is_empty()
            || is_release && (has_pending_pre_deploy || is_canary))
}
