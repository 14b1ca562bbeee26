//! Decides when each task of one service is polled, and applies the responses.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::controller::cache::{ReconcileUrgency, ServiceInventory};
use crate::inventory::{
    Readiness, Resources, StopState, TaskInventory, TrackedTask, find_undescribed_instance,
};
use crate::model::{ContainerInstanceArn, Task, TaskId, TaskStatus, Time, seconds, timing};

pub struct TaskWatch {
    inventory: Rc<ServiceInventory>,
    schedule: RefCell<PollSchedule>,
}

/// Derived from the inventory after each plan.
#[derive(Default)]
struct PollSchedule {
    has_transitioning_tasks: bool,
    /// The latest time at which a task's `minReadySeconds` ends. A poll must follow it.
    min_ready_end: Time,
    interval: Duration,
    polled_at: Time,
    /// The earliest `polled_at` of the tasks. It is cached until the next poll or plan, because
    /// most services are idle.
    oldest_poll_time: OnceCell<Option<Time>>,
    has_container_instances: bool,
    /// The container instances that must be described before their tasks can be registered.
    undescribed_instances: BTreeSet<ContainerInstanceArn>,
}

impl TaskWatch {
    pub(super) fn new(inventory: &Rc<ServiceInventory>) -> TaskWatch {
        TaskWatch { inventory: inventory.clone(), schedule: RefCell::default() }
    }

    pub(super) fn get_inventory(&self) -> &ServiceInventory {
        &self.inventory
    }

    /// Recomputes the schedule. Returns whether the service needs polls besides the background
    /// sweep.
    pub fn refresh_schedule(&self, resources: &Resources, now: Time) -> bool {
        let (record, min_ready_duration) =
            (self.inventory.get_record(), self.get_min_ready_duration());
        let is_quota_exhausted = self.is_quota_exhausted();
        let (mut schedule, mut longest_wait) = (PollSchedule::default(), None);
        for tracked_task in iter_pollable_tasks(&self.inventory.get_tasks()) {
            schedule.has_container_instances |= tracked_task.task.container_instance.is_some();
            if !is_transitioning(tracked_task) && tracked_task.has_resolved_endpoints {
                continue;
            }
            schedule.has_transitioning_tasks |= is_transitioning(tracked_task);
            let min_ready_end =
                tracked_task.get_min_ready_end(min_ready_duration).unwrap_or(Time::EPOCH);
            schedule.min_ready_end = schedule.min_ready_end.max(min_ready_end);
            let revision = record
                .find_revision(&tracked_task.revision)
                .or_else(|| record.get_desired_revision());
            let Some(revision) = revision else { continue };
            let is_blocking = match tracked_task.readiness {
                Readiness::Terminating => is_quota_exhausted,
                _ => !tracked_task.has_healthy_containers(&revision.definition_summary),
            };
            if is_blocking {
                longest_wait = longest_wait.max(Some(now - tracked_task.launched_at));
            }
            let instance_arn = find_undescribed_instance(tracked_task, revision, resources);
            schedule.undescribed_instances.extend(instance_arn.cloned());
        }
        schedule.interval =
            longest_wait.map_or(timing::MAX_POLL_INTERVAL, timing::compute_poll_interval);
        let mut current_schedule = self.schedule.borrow_mut();
        // A transition that has just begun with RunTask or StopTask needs no immediate poll.
        schedule.polled_at =
            if current_schedule.has_transitioning_tasks { current_schedule.polled_at } else { now };
        *current_schedule = schedule;
        self.inventory.is_active() || current_schedule.has_transitioning_tasks
    }

    pub(super) fn has_container_instances(&self) -> bool {
        self.schedule.borrow().has_container_instances
    }

    pub fn has_undescribed_instances(&self) -> bool {
        !self.schedule.borrow().undescribed_instances.is_empty()
    }

    pub fn list_undescribed_instances(&self) -> Vec<ContainerInstanceArn> {
        self.schedule.borrow().undescribed_instances.iter().cloned().collect()
    }

    pub(super) fn is_poll_due(&self, now: Time) -> bool {
        let schedule = self.schedule.borrow();
        let PollSchedule { has_transitioning_tasks, min_ready_end, interval, polled_at, .. } =
            *schedule;
        // Polls at `MAX_POLL_INTERVAL` are aligned to the clock, so that services share batches.
        let get_tick =
            |time: Time| u128::from(time.as_micros()) / timing::MAX_POLL_INTERVAL.as_micros();
        let has_elapsed = match has_transitioning_tasks && interval < timing::MAX_POLL_INTERVAL {
            true => now - polled_at + timing::MIN_POLL_INTERVAL / 2 >= interval,
            false => get_tick(now) > get_tick(polled_at),
        };
        has_elapsed || (polled_at < min_ready_end && min_ready_end <= now)
    }

    pub(super) fn get_oldest_poll_time(&self) -> Option<Time> {
        let find_oldest_poll_time = || {
            iter_pollable_tasks(&self.inventory.get_tasks())
                .map(|tracked_task| tracked_task.polled_at)
                .min()
        };
        *self.schedule.borrow().oldest_poll_time.get_or_init(find_oldest_poll_time)
    }

    pub(super) fn list_tasks_polled_before(&self, max_polled_at: Time) -> Vec<TaskId> {
        iter_pollable_tasks(&self.inventory.get_tasks())
            .filter(|tracked_task| tracked_task.polled_at <= max_polled_at)
            .map(|tracked_task| tracked_task.task.id.clone())
            .collect()
    }

    /// Starts a poll. Selects every task that blocks the rollout, and up to `extra_count` others
    /// that are transitioning or have an old observation. Subtracts those others from
    /// `extra_count`.
    pub(super) fn select_due_tasks(&self, now: Time, extra_count: &mut usize) -> Vec<TaskId> {
        self.schedule.borrow_mut().polled_at = now;
        let (is_active, min_ready_duration) =
            (self.inventory.is_active(), self.get_min_ready_duration());
        let is_quota_exhausted = self.is_quota_exhausted();
        let is_due = |tracked_task: &&TrackedTask| {
            is_transitioning(tracked_task)
                || is_active && now - tracked_task.polled_at >= timing::ACTIVE_TASK_POLL_INTERVAL
        };
        let is_blocking = |tracked_task: &&TrackedTask| match tracked_task.readiness {
            Readiness::Starting => true,
            Readiness::Terminating => is_quota_exhausted,
            _ => (tracked_task.get_min_ready_end(min_ready_duration))
                .is_some_and(|end_time| tracked_task.polled_at < end_time && end_time <= now),
        };
        let tasks = self.inventory.get_tasks();
        let (blocking_tasks, mut extra_tasks): (Vec<_>, Vec<_>) =
            iter_pollable_tasks(&tasks).filter(is_due).partition(is_blocking);
        if extra_tasks.len() > *extra_count {
            extra_tasks
                .select_nth_unstable_by_key(*extra_count, |tracked_task| tracked_task.polled_at);
            extra_tasks.truncate(*extra_count);
        }
        *extra_count -= extra_tasks.len();
        let selected_tasks = blocking_tasks.into_iter().chain(extra_tasks);
        selected_tasks.map(|tracked_task| tracked_task.task.id.clone()).collect()
    }

    /// Applies a DescribeTasks response for `task_ids`. An ID that `descriptions` lacks was
    /// MISSING.
    pub(super) fn apply_descriptions(
        &self,
        task_ids: &[TaskId],
        descriptions: &FxHashMap<&str, &Arc<Task>>,
        requested_at: Time,
        now: Time,
    ) {
        self.schedule.borrow_mut().oldest_poll_time.take();
        let (is_active, min_ready_duration) =
            (self.inventory.is_active(), self.get_min_ready_duration());
        let mut urgency = is_active.then_some(ReconcileUrgency::Periodic);
        self.inventory.update_tasks(|inventory| {
            for id in task_ids {
                let Some(tracked_task) = inventory.tasks.get_mut(id) else { continue };
                let was_blocking = is_active && !tracked_task.is_fresh(now)
                    || tracked_task
                        .get_min_ready_end(min_ready_duration)
                        .is_some_and(|end_time| end_time <= requested_at);
                let has_changed = match descriptions.get(id.as_str()) {
                    Some(task) => tracked_task.observe_description(task, requested_at, now),
                    None => tracked_task.observe_missing(requested_at),
                };
                urgency = urgency.max(match tracked_task.readiness {
                    _ if has_changed => Some(classify_change(tracked_task)),
                    _ if was_blocking || tracked_task.missing_since.is_some() => {
                        Some(ReconcileUrgency::Debounced)
                    }
                    Readiness::Starting | Readiness::AwaitingMinReady => {
                        Some(ReconcileUrgency::Periodic)
                    }
                    _ => None,
                });
            }
        });
        if let Some(urgency) = urgency {
            self.inventory.request_reconcile(urgency);
        }
    }

    fn get_min_ready_duration(&self) -> Duration {
        seconds(self.inventory.get_record().get_latest_desired_state().policy.min_ready_seconds)
    }

    fn is_quota_exhausted(&self) -> bool {
        self.inventory.get_plan_summary().exhausted_quota.is_some()
    }
}

fn iter_pollable_tasks(inventory: &TaskInventory) -> impl Iterator<Item = &TrackedTask> {
    inventory.tasks.values().filter(|tracked_task| tracked_task.task.status != TaskStatus::Stopped)
}

fn is_transitioning(tracked_task: &TrackedTask) -> bool {
    use Readiness::{AwaitingMinReady, Starting, Terminating};
    matches!(tracked_task.readiness, Starting | AwaitingMinReady | Terminating)
        || tracked_task.missing_since.is_some()
}

/// `tracked_task.readiness` still has its value from before the change, until the next plan.
fn classify_change(tracked_task: &TrackedTask) -> ReconcileUrgency {
    let is_shutting_down = tracked_task.stop_state == StopState::Accepted
        && tracked_task.task.status != TaskStatus::Stopped;
    match tracked_task.readiness {
        Readiness::AwaitingMinReady | Readiness::Ready => ReconcileUrgency::Immediate,
        Readiness::Starting if tracked_task.is_terminating() => ReconcileUrgency::Immediate,
        Readiness::Terminating if is_shutting_down => ReconcileUrgency::Periodic,
        _ => ReconcileUrgency::Debounced,
    }
}
