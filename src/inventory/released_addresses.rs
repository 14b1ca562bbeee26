//! The targets of stopped tasks. Until such a target has drained, it sends traffic to any task that
//! reuses its address.

use std::collections::BTreeMap;

use super::registration::{RegistrationState, TrafficSource};
use super::resources::Resources;
use super::tracked_task::{StopState, TrackedTask};
use crate::model::{RolloutPolicy, Target, Time, timing};

/// For each target of a stopped task, the time at which it was, or will be, deregistered.
#[derive(Clone, Debug, Default)]
pub struct ReleasedAddresses(BTreeMap<TrafficSource, BTreeMap<Target, Time>>);

impl ReleasedAddresses {
    pub(super) fn record_stopped_task(&mut self, stopped_task: &TrackedTask, now: Time) {
        // This process calls StopTask only after the task's targets have drained.
        if stopped_task.stop_state != StopState::NotRequested {
            return;
        }
        let registrations = stopped_task.registrations.iter();
        for registration in registrations.filter(|registration| registration.is_in_target_group()) {
            let deregistered_at = match (&registration.state, registration.pending_action) {
                (RegistrationState::NeverRegistered, None) => continue,
                (
                    &(RegistrationState::Draining { since }
                    | RegistrationState::Deregistered { since }),
                    None,
                ) => since,
                // The target is still registered. A future time delays StopTask for a task that reuses
                // the address, even if the drain duration is zero.
                _ => now + timing::MAX_PLAN_AGE,
            };
            let targets = self.0.entry(registration.traffic_source.clone()).or_default();
            targets.insert(registration.target.clone(), deregistered_at);
        }
    }

    pub(super) fn remove_drained_targets(
        &mut self,
        resources: &Resources,
        policy: &RolloutPolicy,
        now: Time,
    ) {
        self.0.retain(|traffic_source, targets| {
            let drain_duration = resources.get_full_drain_duration(traffic_source, policy);
            targets.retain(|_, deregistered_at| now < *deregistered_at + drain_duration);
            !targets.is_empty()
        });
    }

    pub fn has_targets_in(&self, traffic_source: &TrafficSource) -> bool {
        self.0.contains_key(traffic_source)
    }

    /// Returns when the released targets can no longer send traffic to `tracked_task`. Until its endpoints
    /// are resolved, `tracked_task` may have any port of any container instance.
    pub fn get_traffic_end_time(
        &self,
        tracked_task: &TrackedTask,
        resources: &Resources,
        policy: &RolloutPolicy,
    ) -> Option<Time> {
        let drain_end_times = self.0.iter().filter_map(|(traffic_source, targets)| {
            let deregistered_at = if tracked_task.has_resolved_endpoints {
                let registrations = tracked_task.registrations.iter();
                registrations.filter_map(|registration| targets.get(&registration.target)).max()
            } else {
                let is_possible_target = |target: &Target| {
                    tracked_task.task.ip.as_ref().is_none_or(|ip| target.id == *ip)
                };
                let possible_targets =
                    targets.iter().filter(|(target, _)| is_possible_target(target));
                possible_targets.map(|(_, deregistered_at)| deregistered_at).max()
            };
            Some(*deregistered_at? + resources.get_full_drain_duration(traffic_source, policy))
        });
        drain_end_times.max()
    }
}
