//! Computes a service's plans, and holds the latest one for its workers.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::admission_delay::{get_admission_delay, iter_required_operations, list_pending_writes};
use super::pending_actions::PendingActions;
use super::planning::{assess_inventory, build_status, compute_service_plan};
use super::scheduler_backend::SchedulerBackend;
use crate::controller::cache::{Activity, AwsCache, PlanSummary, ServiceInventory};
use crate::controller::coordination::ClaimGuard;
use crate::controller::informer::{ClusterInformers, WatchSet};
use crate::executor::Context;
use crate::inventory::{QuotaConsumer, RegistrationAction};
use crate::model::{Capacity, Diagnostic, Event, Phase, Time, WaitReason, timing};
use crate::planner::{Plan, ProgressTimer};
use crate::rate_limit::{Priority, VirtualFinishTime};
use crate::rollout::ServiceRecord;

pub struct PlanCache {
    cx: Context,
    cache: Rc<AwsCache>,
    informers: Rc<ClusterInformers>,
    guard: Rc<ClaimGuard>,
    inventory: Rc<ServiceInventory>,
    backend: SchedulerBackend,
    watch_set: Rc<WatchSet>,
    actions: RefCell<PendingActions>,
    progress_timer: RefCell<ProgressTimer>,
    /// The position of each capacity's launches in the fair queue.
    finish_times: RefCell<BTreeMap<Capacity, VirtualFinishTime>>,
    last_warning: RefCell<Option<Diagnostic>>,
    /// Whether the reconcile loop has yet to start the workers for `actions`.
    is_dispatch_required: Cell<bool>,
}

impl PlanCache {
    pub fn new(
        cx: &Context,
        cache: &Rc<AwsCache>,
        informers: &Rc<ClusterInformers>,
        guard: &Rc<ClaimGuard>,
        inventory: &Rc<ServiceInventory>,
        backend: &SchedulerBackend,
        watch_set: &Rc<WatchSet>,
    ) -> PlanCache {
        PlanCache {
            cx: cx.clone(),
            cache: cache.clone(),
            informers: informers.clone(),
            guard: guard.clone(),
            inventory: inventory.clone(),
            backend: backend.clone(),
            watch_set: watch_set.clone(),
            actions: RefCell::default(),
            progress_timer: RefCell::default(),
            finish_times: RefCell::default(),
            last_warning: RefCell::default(),
            is_dispatch_required: Cell::new(false),
        }
    }

    pub fn get_actions(&self) -> Ref<'_, PendingActions> {
        self.actions.borrow()
    }

    /// Call this only with a permit from `WorkerPool::acquire_write_permit`, and before any
    /// `await`.
    pub fn take_action<T>(&self, take_from_actions: impl FnOnce(&mut PendingActions) -> T) -> T {
        take_from_actions(&mut self.actions.borrow_mut())
    }

    /// Returns true once after each plan.
    pub fn take_dispatch_request(&self) -> bool {
        self.is_dispatch_required.take()
    }

    pub fn get_finish_time(&self, capacity: &Capacity) -> VirtualFinishTime {
        self.finish_times.borrow().get(capacity).copied().unwrap_or_default()
    }

    pub fn set_finish_time(&self, capacity: &Capacity, finish_time: VirtualFinishTime) {
        self.finish_times.borrow_mut().insert(capacity.clone(), finish_time);
    }

    /// Discards what was derived from `previous_record`. `has_transitioned` is true if the new
    /// record has another generation or state.
    pub fn handle_record_change(&self, previous_record: &ServiceRecord, has_transitioned: bool) {
        let rollout = &self.inventory.get_record().current_rollout;
        if has_transitioned
            || previous_record.current_rollout.canary_step_index != rollout.canary_step_index
            || previous_record.current_rollout.desired_state != rollout.desired_state
        {
            self.progress_timer.take();
        }
        self.backend.handle_record_change(&self.inventory, previous_record, has_transitioned);
        // Events are valid only for the record version from which they were planned.
        self.actions.borrow_mut().clear_events();
    }

    /// Replans if a plan is due, or the latest is older than `max_age`. Every write follows this
    /// check.
    pub fn refresh_plan_if_stale(&self, max_age: Duration) {
        if !self.inventory.is_plan_current() || self.inventory.get_plan_age() > max_age {
            self.refresh_plan();
        }
    }

    /// Computes a plan, replaces the pending actions, and publishes the status and the quota usage.
    pub fn refresh_plan(&self) {
        let PlanCache { cx, cache, inventory, .. } = self;
        let mut plan = self.compute_plan();
        cache
            .get_quota_cache()
            .update_usage(|usage| plan.publish_usage(inventory.get_key(), usage));
        let can_send_mutation = self.backend.can_send_mutation();
        self.actions.replace(inventory.update_tasks(|tasks| {
            PendingActions::from_plan(cx, &mut plan, tasks, can_send_mutation)
        }));
        if let Some(wait_reason) = self.find_registration_quota_wait() {
            plan.wait_reason = Some(wait_reason);
        }
        let admission_delay = self.get_admission_delay(!plan.is_idle());
        self.progress_timer.borrow_mut().record_plan(&plan, admission_delay.is_some(), cx.now());
        self.report_warning(plan.warning.take());
        self.publish_plan(plan, admission_delay);
        match self.guard.can_write() {
            true => self.backend.update_reservations(),
            false => self.backend.release_reservations(),
        }
        self.informers.refresh_watch_set(inventory, &self.watch_set);
        self.is_dispatch_required.set(true);
        inventory.notify_plan_published();
    }

    fn compute_plan(&self) -> Plan {
        let PlanCache { cx, cache, inventory, .. } = self;
        let had_unrecorded_tasks = inventory.get_tasks().unrecorded_count > 0;
        assess_inventory(cx, cache, inventory);
        // The state table may also have lost the intents of launches that are not listed yet.
        let has_lost_state = !had_unrecorded_tasks && inventory.get_tasks().unrecorded_count > 0;
        // An unrecorded task that stops leaves targets that are not in the inventory.
        let has_possible_stale_targets = inventory.update_tasks(|tasks| {
            tasks.unrecorded_count > 0 || std::mem::take(&mut tasks.has_new_unowned_failure)
        });
        inventory.update_observations(|observations| {
            observations.has_possible_stale_targets |= has_possible_stale_targets;
            observations.has_possible_untracked_tasks |= has_lost_state;
        });
        let time_without_progress =
            self.progress_timer.borrow().get_time_without_progress(cx.now());
        compute_service_plan(cx, cache, inventory, self.guard.get_role(), time_without_progress)
    }

    /// The wait reason if a traffic source with pending registrations has rejected one for its
    /// quota.
    fn find_registration_quota_wait(&self) -> Option<WaitReason> {
        let informer = self.watch_set.get_registration_informer();
        let quota = (self.actions.borrow().iter_registration_queues())
            .filter(|((action, _), _)| *action == RegistrationAction::Register)
            .find_map(|((_, source), _)| informer.get_exhausted_quota(source))?;
        let usage = self.cache.get_quota_cache().get_usage();
        let consumer = QuotaConsumer::Service(self.inventory.get_key().clone());
        let used_units =
            usage.get_used_units(&quota).saturating_sub(usage.get_units_used_by(&consumer, &quota));
        let scope = quota.scope.to_string();
        Some(WaitReason::Quota { limit: quota.limit, scope, used_units, quota: used_units })
    }

    fn get_admission_delay(&self, is_active: bool) -> Option<WaitReason> {
        if !self.guard.can_write() {
            return Some(WaitReason::StateTable);
        }
        let pending_writes = list_pending_writes(
            &self.cx,
            &self.inventory.get_record(),
            &self.cache.get_resources(),
            &self.actions.borrow(),
            &self.finish_times.borrow(),
        );
        let informer = self.watch_set.get_registration_informer();
        let operations = iter_required_operations(&self.inventory, informer, is_active);
        get_admission_delay(&self.cx, &pending_writes, operations)
    }

    /// Emits `warning` if the previous plan had a different one.
    fn report_warning(&self, warning: Option<Diagnostic>) {
        if self.last_warning.replace(warning.clone()) != warning
            && let Some(warning) = warning
        {
            self.cx.emit_warning(Some(self.inventory.get_key()), warning);
        }
    }

    fn publish_plan(&self, plan: Plan, admission_delay: Option<WaitReason>) {
        let activity = match admission_delay {
            Some(WaitReason::RateLimit { .. }) if plan.is_only_launching => Activity::Queued,
            _ if plan.is_idle() => Activity::Idle,
            _ => Activity::Active,
        };
        // Restoring availability takes precedence over every rollout.
        let is_restoring = plan.is_below_min_available
            || matches!(plan.phase, Phase::Healing | Phase::RollingBack);
        let priority = if is_restoring { Priority::Critical } else { Priority::Rollout };
        let poll_at = compute_poll_time(&plan, admission_delay.as_ref(), self.cx.now());
        let status = Some(build_status(&self.inventory.get_record(), &plan, admission_delay));
        if self.inventory.get_plan_summary().status != status {
            status
                .iter()
                .for_each(|status| self.cx.emit_event(Event::StatusChanged(status.clone())));
        }
        let summary =
            PlanSummary { status, activity, priority, exhausted_quota: plan.exhausted_quota };
        self.inventory.publish_plan(summary, plan.replan_at.min(poll_at));
    }
}

/// When to replan a blocked service. Other services' quota usage and a rate limit's backlog change
/// without triggering a reconcile of this one.
fn compute_poll_time(plan: &Plan, admission_delay: Option<&WaitReason>, now: Time) -> Time {
    match (&plan.exhausted_quota, admission_delay) {
        (None, None) => Time::NEVER,
        (None, Some(WaitReason::RateLimit { until, .. })) => {
            let interval = (*until - now) / 2;
            now + interval.clamp(timing::MAX_POLL_INTERVAL, timing::ACTIVE_TASK_POLL_INTERVAL)
        }
        _ => now + timing::MAX_POLL_INTERVAL,
    }
}
