//! The input of one plan.

use std::time::Duration;

use super::observations::RolloutObservations;
use crate::inventory::{QuotaUsage, Resources, TaskInventory};
use crate::model::{Cluster, RevisionId, RolloutPolicy, Time};
use crate::rate_limit::RateLimiter;
use crate::rollout::{RolloutState, ServiceRecord};

/// All the state that one service's plan depends on.
#[derive(Clone, Copy)]
pub struct PlanningInput<'a> {
    pub record: &'a ServiceRecord,
    pub inventory: &'a TaskInventory,
    pub resources: &'a Resources,
    pub quota_usage: &'a QuotaUsage,
    pub rate_limiter: &'a RateLimiter,
    pub observations: &'a RolloutObservations,
    /// The value of the `ProgressTimer`, which is compared with `progressDeadlineSeconds`.
    pub time_without_progress: Duration,
    /// Enables Availability Zone rebalancing and moving `spotFallback` tasks back to Spot.
    pub is_rebalancing_enabled: bool,
    pub now: Time,
}

impl<'a> PlanningInput<'a> {
    pub(super) fn get_policy(&self) -> &'a RolloutPolicy {
        &self.record.get_latest_desired_state().policy
    }

    pub(super) fn get_cluster(&self) -> Option<&'a Cluster> {
        self.resources.clusters.get(&self.record.key.cluster)
    }

    pub(super) fn is_progressing(&self) -> bool {
        self.record.current_rollout.state == RolloutState::Progressing
    }

    pub(super) fn is_stable_revision(&self, revision_id: &RevisionId) -> bool {
        self.record
            .stable_state
            .as_ref()
            .is_some_and(|stable_state| stable_state.revision == *revision_id)
    }

    /// Whether a task of the requested revision has, or may have, been launched.
    pub(super) fn has_launched(&self) -> bool {
        let revision_id = &self.record.current_rollout.desired_state.revision;
        self.observations.has_launched
            || self
                .inventory
                .tasks
                .values()
                .any(|tracked_task| tracked_task.revision == *revision_id)
            || (self.inventory.launches.iter())
                .any(|launch| launch.intent.revision == *revision_id && launch.is_unconfirmed())
    }
}
