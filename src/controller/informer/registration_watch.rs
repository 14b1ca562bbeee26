//! Computes when each of a service's target groups and Cloud Map services is next read.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::controller::cache::ServiceInventory;
use crate::inventory::{
    QuotaKey, Readiness, Registration, RegistrationState, Resources, TrackedTask, TrafficSource,
};
use crate::model::{RolloutPolicy, TargetHealth, Time, seconds, timing};
use crate::planner::{get_drain_interval, quotas};

pub type RegistrationWatches = BTreeMap<TrafficSource, RegistrationWatch>;

/// The state of one traffic source, for one service.
#[derive(Clone, Default)]
pub struct RegistrationWatch {
    pub polled_at: Time,
    /// The time of the next read. `None` if only background reads are needed.
    pub due_at: Option<Time>,
    /// Whether a target is draining, and the group's deregistration delay is not cached.
    pub is_delay_required: bool,
    /// The reduced size of the next RegisterTargets batch, after a rejected one.
    pub max_batch_size: Option<usize>,
    /// The quota for which the last registration was rejected.
    pub exhausted_quota: Option<QuotaKey>,
}

impl RegistrationWatch {
    /// Schedules a read for `change_at`. After that time, the interval grows with the time overdue.
    fn schedule_read(&mut self, change_at: Time) {
        let polled_at = self.polled_at;
        let read_at = match change_at > polled_at {
            true => change_at,
            false => polled_at + timing::compute_poll_interval(polled_at - change_at),
        };
        let due_at = self.due_at.map_or(read_at, |due_at| due_at.min(read_at));
        self.due_at = Some(due_at.max(polled_at + timing::MIN_POLL_INTERVAL));
    }
}

/// Rebuilds the watches from the latest plan for `inventory`, keeping the history in `previous_watches`.
pub fn build_watches(
    inventory: &ServiceInventory,
    resources: &Resources,
    previous_watches: &RegistrationWatches,
) -> RegistrationWatches {
    let (record, tasks) = (inventory.get_record(), inventory.get_tasks());
    let build_watch = |source: &TrafficSource| {
        let watch = previous_watches.get(source).cloned().unwrap_or_default();
        let interval = compute_refresh_interval(inventory, source, resources);
        RegistrationWatch {
            due_at: interval.map(|interval| watch.polled_at + interval),
            is_delay_required: tasks.released_addresses.has_targets_in(source),
            ..watch
        }
    };
    let mut watches: RegistrationWatches = (record.get_desired_revision().into_iter())
        .filter(|_| !record.is_deleted())
        .flat_map(|revision| quotas::list_traffic_sources(&revision.fields))
        .map(|source| (source.clone(), build_watch(&source)))
        .collect();
    let policy = &record.get_latest_desired_state().policy;
    for (tracked_task, registration) in tasks.iter_registrations() {
        let source = &registration.traffic_source;
        let watch = match watches.get_mut(source) {
            Some(watch) => watch,
            None => watches.entry(source.clone()).or_insert(build_watch(source)),
        };
        let change_at = match registration.state {
            _ if registration.pending_action.is_some() => None,
            RegistrationState::Draining { .. } => {
                watch.is_delay_required = true;
                predict_drain_end(registration, resources, policy)
            }
            _ => predict_change_time(tracked_task, registration, policy),
        };
        if let Some(change_at) = change_at {
            watch.schedule_read(change_at);
        }
    }
    watches.retain(|source, watch| {
        watch.is_delay_required &= resources.get_deregistration_delay(source).is_none();
        !resources.missing_traffic_sources.contains(source)
    });
    watches
}

/// The interval between reads of `source` when no change is predicted. `None` for an idle service.
fn compute_refresh_interval(
    inventory: &ServiceInventory,
    source: &TrafficSource,
    resources: &Resources,
) -> Option<Duration> {
    let (summary, tasks) = (inventory.get_plan_summary(), inventory.get_tasks());
    let exhausted_quota = summary.exhausted_quota.as_ref();
    let mut running_tasks =
        tasks.tasks.values().filter(|tracked_task| tracked_task.task.is_running());
    if !inventory.is_active() || exhausted_quota.is_none() && running_tasks.clone().next().is_none()
    {
        return None;
    }
    let is_source_full = exhausted_quota.is_some_and(|exhausted_quota| {
        let source_quotas = quotas::list_registration_quotas(source, None, resources);
        source_quotas.iter().any(|quota| quota.limit == exhausted_quota.limit)
    });
    let is_ecs_registering =
        !inventory.get_record().scheduler.get_capabilities().manages_registrations
            && running_tasks.any(|tracked_task| !tracked_task.has_resolved_endpoints);
    Some(match is_source_full || is_ecs_registering {
        true => timing::MAX_POLL_INTERVAL,
        false => timing::ACTIVE_TARGET_POLL_INTERVAL,
    })
}

/// A target that never received traffic can finish early, as soon as a read is consistent.
fn predict_drain_end(
    registration: &Registration,
    resources: &Resources,
    policy: &RolloutPolicy,
) -> Option<Time> {
    let drain_end =
        get_drain_interval(registration, resources, policy).map(|(_, end_time)| end_time);
    let consistent_at = registration.changed_at + timing::READ_CONSISTENCY_DELAY;
    match registration.has_never_had_traffic && registration.observed_at < consistent_at {
        true => drain_end.min(Some(consistent_at)),
        false => drain_end,
    }
}

/// The time, past or future, from which a read may show a new state of `registration`.
fn predict_change_time(
    tracked_task: &TrackedTask,
    registration: &Registration,
    policy: &RolloutPolicy,
) -> Option<Time> {
    use RegistrationState::{Deregistered, NeverRegistered, Registered, Unconfirmed};
    let changed_at = registration.changed_at;
    match (&registration.state, tracked_task.readiness) {
        (&Deregistered { since }, _) if !registration.is_absent() => Some(since),
        (NeverRegistered | Deregistered { .. }, _) => None,
        (Unconfirmed(_), _) => Some(changed_at + timing::READ_CONSISTENCY_DELAY),
        (Registered(TargetHealth::Initial), Readiness::Starting) => {
            Some(changed_at + timing::MIN_POLL_INTERVAL)
        }
        (Registered(_), Readiness::Starting) if !registration.is_passing() => Some(changed_at),
        (Registered(_), Readiness::Terminating) => Some(tracked_task.polled_at),
        (_, Readiness::AwaitingMinReady) => tracked_task
            .get_min_ready_end(seconds(policy.min_ready_seconds))
            .filter(|end_time| registration.observed_at.max(changed_at) < *end_time),
        _ => None,
    }
}
