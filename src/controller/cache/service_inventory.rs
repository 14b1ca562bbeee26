//! The observed state of one service, and the trigger of its next plan.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::task_reads::TaskObservation;
use crate::executor::{Context, Signal};
use crate::inventory::{
    PlacementBackoff, QuotaKey, Registration, TaskInventory, TrackedTask, TrafficSource,
};
use crate::model::api::VersionToken;
use crate::model::{Diagnostic, ServiceKey, ServiceStatus, Time, WaitReason, timing};
use crate::planner::{RegistrationStep, RolloutObservations};
use crate::rate_limit::Priority;
use crate::rollout::ServiceRecord;
use crate::store::Versioned;

/// The planner's per-service input, and the summary that the reconciler publishes of its output.
///
/// Informers and response handlers update it synchronously, and then call `request_reconcile`.
pub struct ServiceInventory {
    cx: Context,
    key: ServiceKey,
    record: RefCell<Versioned<Rc<ServiceRecord>>>,
    tasks: RefCell<TaskInventory>,
    observations: RefCell<RolloutObservations>,
    plan_summary: RefCell<PlanSummary>,
    planned_at: Cell<Time>,
    replan_at: Cell<Time>,
    schedule_changed: Signal,
    plan_published: Signal,
    record_changed: Signal,
}

/// The parts of the latest plan that informers, workers and heartbeats read.
pub struct PlanSummary {
    /// `None` before the first plan.
    pub status: Option<ServiceStatus>,
    pub activity: Activity,
    /// The admission priority of the service's writes.
    pub priority: Priority,
    /// The quota that blocks further launches.
    pub exhausted_quota: Option<QuotaKey>,
}

/// Determines how often a service's tasks and registrations are polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Tasks are starting or being replaced.
    Active,
    /// Launches are waiting for a rate limit, and no task is in transition.
    Queued,
    /// The service is in a steady state, blocked by a gate, or only draining.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReconcileUrgency {
    /// An observation was refreshed, and its value is unchanged.
    Periodic,
    Debounced,
    /// The current plan may no longer be safe.
    Immediate,
}

impl ServiceInventory {
    pub fn new(cx: &Context, record: Versioned<ServiceRecord>) -> ServiceInventory {
        let Versioned { value: service_record, version } = record;
        ServiceInventory {
            cx: cx.clone(),
            key: service_record.key.clone(),
            record: RefCell::new(Versioned { value: Rc::new(service_record), version }),
            tasks: RefCell::default(),
            observations: RefCell::default(),
            plan_summary: RefCell::new(PlanSummary {
                status: None,
                activity: Activity::Active,
                priority: Priority::Rollout,
                exhausted_quota: None,
            }),
            planned_at: Cell::new(Time::EPOCH),
            replan_at: Cell::new(Time::EPOCH),
            schedule_changed: Signal::default(),
            plan_published: Signal::default(),
            record_changed: Signal::default(),
        }
    }

    pub fn get_key(&self) -> &ServiceKey {
        &self.key
    }

    /// An immutable snapshot of the record, as last read from or written to the state table.
    pub fn get_record(&self) -> Rc<ServiceRecord> {
        self.record.borrow().value.clone()
    }

    pub fn get_record_version(&self) -> VersionToken {
        self.record.borrow().version
    }

    /// Caches `record`, and returns the previous one.
    pub fn replace_record(&self, record: Versioned<ServiceRecord>) -> Rc<ServiceRecord> {
        let Versioned { value: service_record, version } = record;
        self.record.replace(Versioned { value: Rc::new(service_record), version }).value
    }

    pub fn is_rollout_finished(&self) -> bool {
        self.record.borrow().value.current_rollout.get_outcome().is_some()
    }

    /// Whether ecs-roll launches the service's tasks itself, so that the inventory tracks them all.
    pub fn has_standalone_tasks(&self) -> bool {
        self.record.borrow().value.scheduler.get_capabilities().launches_tasks
    }

    pub fn get_tasks(&self) -> Ref<'_, TaskInventory> {
        self.tasks.borrow()
    }

    /// `update` must not call `request_reconcile`, which reads the task count.
    pub fn update_tasks<T>(&self, update: impl FnOnce(&mut TaskInventory) -> T) -> T {
        update(&mut self.tasks.borrow_mut())
    }

    /// Applies `update` to the registration that `step` refers to. `None` if it no longer exists.
    pub fn update_registration<T>(
        &self,
        step: &RegistrationStep,
        update: impl FnOnce(&mut Registration) -> T,
    ) -> Option<T> {
        let is_cloud_map = matches!(step.traffic_source, TrafficSource::CloudMapService(_));
        let mut inventory = self.tasks.borrow_mut();
        let mut registrations = inventory.tasks.get_mut(&step.task)?.registrations.iter_mut();
        let registration = registrations.find(|registration| {
            registration.traffic_source == step.traffic_source
                && (is_cloud_map || registration.target == step.target)
        });
        registration.map(update)
    }

    /// Starts tracking the tasks in `observations` that belong to this service and are untracked.
    pub fn insert_observed_tasks(&self, observations: impl IntoIterator<Item = TaskObservation>) {
        let (record, mut inventory) = (self.get_record(), self.tasks.borrow_mut());
        for (task, observed_at) in observations {
            let ownership = task.parse_ownership();
            if let Some((_, revision_id)) =
                ownership.filter(|(name, _)| *name == self.key.name.as_str())
            {
                // IDs that share the record's allocation are compared by pointer, which is faster.
                let shared_id = record.find_revision(&revision_id).map(|revision| &revision.id);
                let revision_id = shared_id.cloned().unwrap_or(revision_id);
                inventory
                    .tasks
                    .entry(task.id.clone())
                    .or_insert_with(|| TrackedTask::from_listing(task, revision_id, observed_at));
            }
        }
    }

    pub fn get_observations(&self) -> Ref<'_, RolloutObservations> {
        self.observations.borrow()
    }

    pub fn update_observations<T>(&self, update: impl FnOnce(&mut RolloutObservations) -> T) -> T {
        update(&mut self.observations.borrow_mut())
    }

    /// Discards the observations of the previous generation. Task failures count against the
    /// desired revision from `failure_window_start`.
    pub fn reset_for_generation(&self, failure_window_start: Time) {
        self.observations.borrow_mut().reset_for_generation(&self.get_record());
        let mut tasks = self.tasks.borrow_mut();
        tasks.reset_failure_window(failure_window_start);
        tasks.placement_backoff = PlacementBackoff::default();
    }

    /// Records a non-retryable `error`. It fails an unfinished rollout, and is otherwise a warning.
    pub fn report_permanent_error(&self, error: impl Into<Diagnostic>) {
        let error = error.into();
        if self.is_rollout_finished() {
            self.cx.emit_warning(Some(&self.key), error);
        } else {
            self.observations.borrow_mut().fatal_error.get_or_insert_with(|| error.into());
        }
        self.request_reconcile(ReconcileUrgency::Immediate);
    }

    pub fn get_plan_summary(&self) -> Ref<'_, PlanSummary> {
        self.plan_summary.borrow()
    }

    pub fn get_status(&self) -> Option<ServiceStatus> {
        self.plan_summary.borrow().status.clone()
    }

    pub fn get_priority(&self) -> Priority {
        self.plan_summary.borrow().priority
    }

    pub fn is_active(&self) -> bool {
        self.plan_summary.borrow().activity == Activity::Active
    }

    /// Stores the `summary` of a plan that was computed now, and schedules the next for
    /// `replan_at`.
    pub fn publish_plan(&self, summary: PlanSummary, replan_at: Time) {
        let now = self.cx.now();
        self.plan_summary.replace(summary);
        self.planned_at.set(now);
        // Only `request_reconcile` may invalidate a plan at the instant of its creation.
        self.replan_at.set(replan_at.max(now + timing::MIN_REPLAN_INTERVAL));
    }

    /// Wakes the reconcile loop, and the workers that wait for a new plan.
    pub fn notify_plan_published(&self) {
        self.schedule_changed.notify_all();
        self.plan_published.notify_all();
    }

    /// Moves the next plan forward, to at most `get_replan_delay(urgency)` after the last one.
    pub fn request_reconcile(&self, urgency: ReconcileUrgency) {
        let due_at = self.planned_at.get() + self.get_replan_delay(urgency);
        if due_at < self.replan_at.get() {
            self.replan_at.set(due_at);
            self.schedule_changed.notify_all();
        }
    }

    /// The minimum interval between the last plan and one that is requested with `urgency`.
    pub fn get_replan_delay(&self, urgency: ReconcileUrgency) -> Duration {
        let task_count = self.tasks.borrow().tasks.len() as u32;
        match urgency {
            ReconcileUrgency::Immediate => Duration::ZERO,
            ReconcileUrgency::Debounced => (self.compute_slack())
                .min(timing::compute_lazy_replan_interval(task_count))
                .max(timing::compute_replan_interval(task_count)),
            ReconcileUrgency::Periodic => timing::compute_lazy_replan_interval(task_count),
        }
    }

    /// A planning delay that does not extend a rollout that is behind a rate-limit backlog. It is
    /// zero at `Priority::Critical`, where each task restores availability as soon as it is ready.
    fn compute_slack(&self) -> Duration {
        let summary = self.plan_summary.borrow();
        match summary.status.as_ref().and_then(|status| status.wait_reason.as_ref()) {
            Some(WaitReason::RateLimit { until, .. }) if summary.priority != Priority::Critical => {
                (*until - self.planned_at.get()) / 8
            }
            _ => Duration::ZERO,
        }
    }

    pub fn get_plan_age(&self) -> Duration {
        self.cx.now() - self.planned_at.get()
    }

    /// Whether the latest plan is still valid: `replan_at` is in the future.
    pub fn is_plan_current(&self) -> bool {
        self.replan_at.get() > self.cx.now()
    }

    pub fn get_next_plan_time(&self) -> Time {
        self.replan_at.get().max(self.planned_at.get() + timing::MIN_REPLAN_INTERVAL)
    }

    /// Notified when `get_next_plan_time` changes.
    pub fn get_schedule_signal(&self) -> &Signal {
        &self.schedule_changed
    }

    /// Notified after each plan.
    pub fn get_plan_signal(&self) -> &Signal {
        &self.plan_published
    }

    /// Notified when the record changes or becomes stale, the claim is released, or a write of the
    /// record fails permanently.
    pub fn get_record_signal(&self) -> &Signal {
        &self.record_changed
    }
}
