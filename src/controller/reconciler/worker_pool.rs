//! Runs a service's workers, and admits their writes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::plan_cache::PlanCache;
use crate::controller::cache::{ReconcileUrgency, ServiceInventory};
use crate::controller::coordination::ClaimGuard;
use crate::executor::{Context, Permit, Signal, run_until_cancelled};
use crate::inventory::{RegistrationAction, TrafficSource};
use crate::model::{ApiError, Capacity, Time, timing};
use crate::rate_limit::{Cost, Priority, VirtualFinishTime};

/// A kind of work. A service has at most one worker for each key, so no kind can starve the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkerKey {
    Launch(Capacity),
    Registration(RegistrationAction, TrafficSource),
    Stop,
    Mutation,
    Events,
    Intents,
    Pinning,
    DefinitionReplacement,
    PreDeploy,
    Dependencies,
    RegistrationPoll(TrafficSource),
    ContainerInstances,
    AddressOwners,
    QuotaMeasurement,
    Relisting,
    RevisionRecovery,
    StaleTargets,
}

pub struct WorkerPool {
    cx: Context,
    guard: Rc<ClaimGuard>,
    inventory: Rc<ServiceInventory>,
    plan_cache: Rc<PlanCache>,
    running_workers: RefCell<BTreeSet<WorkerKey>>,
    /// The earliest time of the next write, for each worker whose last write was rejected.
    retry_after: RefCell<BTreeMap<WorkerKey, Time>>,
    in_flight_count: Cell<u32>,
    idle_signal: Signal,
}

impl WorkerPool {
    pub fn new(
        cx: &Context,
        guard: &Rc<ClaimGuard>,
        inventory: &Rc<ServiceInventory>,
        plan_cache: &Rc<PlanCache>,
    ) -> WorkerPool {
        WorkerPool {
            cx: cx.clone(),
            guard: guard.clone(),
            inventory: inventory.clone(),
            plan_cache: plan_cache.clone(),
            running_workers: RefCell::default(),
            retry_after: RefCell::default(),
            in_flight_count: Cell::new(0),
            idle_signal: Signal::default(),
        }
    }

    /// Runs `worker_future` in the background, and cancels it when the claim is revoked.
    pub fn spawn_until_revoked(&self, worker_future: impl Future<Output = ()> + 'static) {
        // Without the box, each wrapping future would contain another copy of the state of `worker_future`.
        let (guard, worker_future) = (self.guard.clone(), Box::pin(worker_future));
        self.cx.spawn(async move {
            run_until_cancelled(guard.wait_until_revoked(), worker_future).await;
        });
    }

    /// Runs the future from `build_future` as the worker for `key`, unless one is running.
    pub fn spawn_worker<F: Future<Output = ()> + 'static>(
        self: &Rc<Self>,
        key: WorkerKey,
        build_future: impl FnOnce() -> F,
    ) {
        if self.running_workers.borrow_mut().insert(key.clone()) {
            let (pool, worker_future) = (self.clone(), Box::pin(build_future()));
            self.spawn_until_revoked(async move {
                worker_future.await;
                pool.running_workers.borrow_mut().remove(&key);
            });
        }
    }

    /// Passes the `response` of a write to `handle_response`, even if the claim is revoked first.
    pub fn spawn_response_handler<T: 'static>(
        self: &Rc<Self>,
        response: impl Future<Output = T> + 'static,
        handle_response: impl FnOnce(T) + 'static,
    ) {
        let pool = self.clone();
        self.in_flight_count.update(|count| count + 1);
        self.cx.spawn(async move {
            handle_response(response.await);
            pool.inventory.request_reconcile(ReconcileUrgency::Debounced);
            pool.in_flight_count.update(|count| count - 1);
            if pool.in_flight_count.get() == 0 {
                pool.idle_signal.notify_all();
            }
        });
    }

    /// Completes when every response handler has run.
    pub async fn wait_until_idle(&self) {
        self.idle_signal.wait_until(|| self.in_flight_count.get() == 0).await;
    }

    /// Waits for the retry delay of `key`, the lease and the tokens in `cost`, in that order. Then
    /// checks the lease again, because the wait for tokens can be long, and replans if the plan is
    /// stale.
    pub async fn acquire_write_permit(
        &self,
        key: &WorkerKey,
        priority: Priority,
        cost: Cost,
    ) -> Permit {
        loop {
            let retry_at = self.retry_after.borrow().get(key).copied();
            if let Some(retry_at) = retry_at {
                self.cx.sleep_until(retry_at).await;
                self.retry_after.borrow_mut().retain(|_, retry_at| *retry_at > self.cx.now());
            }
            self.guard.wait_until_writable().await;
            let finish_time = match key {
                WorkerKey::Launch(capacity) => self.plan_cache.get_finish_time(capacity),
                _ => VirtualFinishTime::default(),
            };
            let cx = self.cx.with_priority(priority).with_finish_time(finish_time);
            let permit = cx.acquire_permit(cost.clone()).await;
            if self.guard.can_write() && !self.retry_after.borrow().contains_key(key) {
                self.plan_cache.refresh_plan_if_stale(match key {
                    // A launch does not reduce availability, so it can use a debounced plan.
                    WorkerKey::Launch(_) => (self.inventory)
                        .get_replan_delay(ReconcileUrgency::Debounced)
                        .max(timing::MAX_PLAN_AGE),
                    _ => timing::MAX_PLAN_AGE,
                });
                return permit;
            }
        }
    }

    /// Blocks the writes of `key` for `REJECTED_RETRY_DELAY`.
    pub fn delay_writes(&self, key: WorkerKey) {
        self.retry_after.borrow_mut().insert(key, self.cx.now() + timing::REJECTED_RETRY_DELAY);
    }

    /// Delays the writes of `key`, and reports the non-retryable `error`.
    pub fn handle_rejection(&self, key: WorkerKey, error: ApiError) {
        self.delay_writes(key);
        self.inventory.report_permanent_error(error);
    }

    pub fn clear_retry_delays(&self) {
        self.retry_after.borrow_mut().clear();
    }
}
