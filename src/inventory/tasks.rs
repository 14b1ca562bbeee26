//! The observed tasks and pending launches of one service.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::launch::Launch;
use super::placement_backoff::PlacementBackoff;
use super::registration::{Registration, RegistrationState, TrafficSource};
use super::released_addresses::ReleasedAddresses;
use super::target_listing::TargetListing;
use super::task_failure::TaskFailure;
use super::tracked_task::TrackedTask;
use crate::model::{IdempotencyToken, Target, TargetHealth, TaskId, Time, timing};
use crate::rollout::ServiceRecord;

/// The observed tasks and pending launches of one service.
#[derive(Clone, Debug, Default)]
pub struct TaskInventory {
    /// In insertion order, which keeps similar tasks adjacent and makes iteration much faster.
    pub tasks: IndexMap<TaskId, TrackedTask, FxBuildHasher>,
    /// RunTask calls that have no confirmed outcome, in send order.
    pub launches: Vec<Launch>,
    pub task_failures: BTreeMap<TaskId, TaskFailure>,
    /// Failures of tasks launched before this time do not count against a revision.
    pub failure_window_start: Time,
    pub placement_backoff: PlacementBackoff,
    /// When each traffic source last listed a target that does not belong to this service.
    shared_at: BTreeMap<TrafficSource, Time>,
    /// The unhealthy targets in the latest listing of each target group.
    pub(super) unhealthy_targets: BTreeMap<TrafficSource, FxHashSet<Target>>,
    /// A listing contained a newly unhealthy target that belongs to none of `tasks`.
    pub has_new_unowned_failure: bool,
    pub released_addresses: ReleasedAddresses,
    /// The number of live tasks whose revision is not in the record, as of the last `assess_tasks`.
    pub unrecorded_count: u32,
}

impl TaskInventory {
    pub fn find_launch_mut(&mut self, token: &IdempotencyToken) -> Option<&mut Launch> {
        self.launches.iter_mut().find(|launch| launch.intent.token == *token)
    }

    /// Iterates over the launches that are in flight or have an unknown outcome.
    pub fn iter_sent_launches(&self) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(|launch| !launch.is_unsent())
    }

    pub fn has_sent_launches(&self) -> bool {
        self.iter_sent_launches().next().is_some()
    }

    pub fn iter_registrations(&self) -> impl Iterator<Item = (&TrackedTask, &Registration)> {
        self.tasks.values().flat_map(|tracked_task| {
            tracked_task.registrations.iter().map(move |registration| (tracked_task, registration))
        })
    }

    /// Returns the live tasks whose revision is not in `record`, as after a restore of the state table.
    pub fn find_unrecorded_tasks<'a>(
        &'a self,
        record: &'a ServiceRecord,
    ) -> impl Iterator<Item = &'a TrackedTask> {
        let live_tasks = self.tasks.values().filter(|tracked_task| !tracked_task.is_terminating());
        live_tasks.filter(|tracked_task| record.find_revision(&tracked_task.revision).is_none())
    }

    /// Returns the task that owns one of this service's registrations. That task has run, so if the
    /// inventory lacks it, ECS has expired its description and it is inserted as STOPPED.
    pub fn get_or_insert_lost_task(&mut self, task_id: &TaskId, now: Time) -> &mut TrackedTask {
        self.tasks.entry(task_id.clone()).or_insert_with(|| {
            let mut lost_task = TrackedTask::from_id(task_id.clone(), "".into(), now);
            lost_task.mark_lost();
            lost_task
        })
    }

    /// Discards `task_failures`, and counts only tasks launched at or after `window_start`.
    pub fn reset_failure_window(&mut self, window_start: Time) {
        self.failure_window_start = window_start;
        self.task_failures.clear();
    }

    /// Reads are eventually consistent, so for `READ_CONSISTENCY_DELAY` after a takeover they may
    /// predate the previous owner's calls. Such reads allow launches but not scale-down.
    pub fn mark_initial_reads_stale(&mut self, now: Time) {
        for tracked_task in self.tasks.values_mut() {
            tracked_task.reads_stale_until = now + timing::READ_CONSISTENCY_DELAY;
        }
    }

    /// Applies a target group's `listing`. Returns whether the inventory changed.
    pub fn observe_target_group(&mut self, listing: &TargetListing, now: Time) -> bool {
        let is_failing_open =
            !listing.health.values().any(|health| *health == TargetHealth::Healthy);
        let is_registered = |health: &&TargetHealth| **health != TargetHealth::Draining;
        let (mut has_changed, mut owned_count) = (false, 0);
        for tracked_task in self.tasks.values_mut() {
            let deregistered_by = tracked_task.get_latest_deregistration_time(now);
            let registrations = (tracked_task.registrations.iter_mut())
                .filter(|registration| registration.traffic_source == *listing.traffic_source);
            for registration in registrations {
                let health = listing.health.get(&registration.target);
                has_changed |= registration.observe_health(
                    health,
                    is_failing_open,
                    listing.requested_at,
                    deregistered_by,
                );
                owned_count += usize::from(
                    health.filter(is_registered).is_some()
                        && registration.state != RegistrationState::NeverRegistered,
                );
            }
        }
        has_changed |= self.observe_unhealthy_targets(listing);
        if listing.health.values().filter(is_registered).count() > owned_count {
            has_changed |= !self.is_shared(listing.traffic_source, now);
            self.shared_at.insert(listing.traffic_source.clone(), now);
        }
        has_changed
    }

    /// Updates `unhealthy_targets`. Returns whether a newly unhealthy target belongs to none of `tasks`.
    fn observe_unhealthy_targets(&mut self, listing: &TargetListing) -> bool {
        let current_targets: FxHashSet<Target> = (listing.health.iter())
            .filter(|(_, health)| matches!(health, TargetHealth::Unhealthy(_)))
            .map(|(target, _)| target.clone())
            .collect();
        let previous_targets =
            self.unhealthy_targets.remove(listing.traffic_source).unwrap_or_default();
        let mut unowned_targets: FxHashSet<&Target> =
            current_targets.difference(&previous_targets).collect();
        if !unowned_targets.is_empty() {
            for (_, registration) in self.iter_registrations() {
                if registration.traffic_source == *listing.traffic_source {
                    unowned_targets.remove(&registration.target);
                }
            }
        }
        let has_unowned_targets = !unowned_targets.is_empty();
        self.has_new_unowned_failure |= has_unowned_targets;
        self.unhealthy_targets.insert(listing.traffic_source.clone(), current_targets);
        has_unowned_targets
    }

    /// Whether `traffic_source` listed another owner's target within `RESYNC_INTERVAL`. That owner
    /// may register targets again, even if it has none now.
    pub fn is_shared(&self, traffic_source: &TrafficSource, now: Time) -> bool {
        (self.shared_at.get(traffic_source))
            .is_some_and(|&shared_at| now - shared_at < timing::RESYNC_INTERVAL)
    }

    /// Applies a listing of a Cloud Map service. `listed_task_ids` are the IDs of the instances whose
    /// `OWNER_ATTRIBUTE` names this service. Returns whether a registration's state changed.
    pub fn observe_cloud_map_service(
        &mut self,
        traffic_source: &TrafficSource,
        listed_task_ids: &FxHashSet<&str>,
        requested_at: Time,
        now: Time,
    ) -> bool {
        let is_in_source =
            |registration: &Registration| registration.traffic_source == *traffic_source;
        let mut has_changed = false;
        for (task_id, tracked_task) in &mut self.tasks {
            let is_listed = listed_task_ids.contains(task_id.as_str());
            let is_expected = tracked_task.registrations.iter().any(|registration| {
                is_in_source(registration) && registration.get_last_action().is_some()
            });
            if is_listed && !is_expected {
                // Another process registered the instance, or AWS applied a delayed call of this process.
                let target = (tracked_task.registrations.iter())
                    .find(|registration| is_in_source(registration))
                    .map_or(Target { id: "".into(), port: 0 }, |registration| {
                        registration.target.clone()
                    });
                tracked_task.registrations.retain(|registration| !is_in_source(registration));
                tracked_task
                    .registrations
                    .push(Registration::new_inherited(traffic_source.clone(), target));
            }
            let health = is_listed.then_some(&TargetHealth::Healthy);
            let deregistered_by = tracked_task.get_latest_deregistration_time(now);
            for registration in &mut tracked_task.registrations {
                if is_in_source(registration) {
                    has_changed |=
                        registration.observe_health(health, true, requested_at, deregistered_by);
                }
            }
        }
        has_changed
    }
}
