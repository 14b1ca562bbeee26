//! Keeps a claimed service's cached record current, and commits rollout events to the state table.

use std::cell::Cell;
use std::mem::discriminant;
use std::rc::Rc;

use futures::lock::Mutex;

use super::plan_cache::PlanCache;
use super::recovery::load_resources_and_quotas;
use super::rollout_events::emit_rollout_events;
use super::worker_pool::WorkerPool;
use crate::controller::cache::{ReconcileUrgency, ResourceCache, ServiceInventory};
use crate::controller::coordination::{ClaimGuard, Role};
use crate::controller::notifier::Notifier;
use crate::executor::Context;
use crate::model::api::{VersionToken, WriteCondition};
use crate::model::{Diagnostic, ServiceKey, Time, timing};
use crate::rate_limit::Priority;
use crate::rollout::{RolloutEvent, ServiceRecord, apply_event, apply_events};
use crate::store::{SERVICES, Versioned, decode_item};

pub struct RecordWriter {
    cx: Context,
    resources: Rc<ResourceCache>,
    notifier: Notifier,
    guard: Rc<ClaimGuard>,
    inventory: Rc<ServiceInventory>,
    plan_cache: Rc<PlanCache>,
    pool: Rc<WorkerPool>,
    read_at: Cell<Time>,
    /// Whether a listing of the state table has shown another version than the cached one.
    is_stale: Cell<bool>,
    /// Held during every read and write of the record.
    record_lock: Mutex<()>,
}

impl RecordWriter {
    pub fn new(
        cx: &Context,
        resources: &Rc<ResourceCache>,
        notifier: &Notifier,
        guard: &Rc<ClaimGuard>,
        inventory: &Rc<ServiceInventory>,
        plan_cache: &Rc<PlanCache>,
        pool: &Rc<WorkerPool>,
    ) -> RecordWriter {
        RecordWriter {
            cx: cx.clone(),
            resources: resources.clone(),
            notifier: notifier.clone(),
            guard: guard.clone(),
            inventory: inventory.clone(),
            plan_cache: plan_cache.clone(),
            pool: pool.clone(),
            read_at: Cell::new(cx.now()),
            is_stale: Cell::new(false),
            record_lock: Mutex::new(()),
        }
    }

    /// Triggers a read if `version` differs from the version of the cached record.
    pub fn invalidate_if_changed(&self, version: VersionToken) {
        if self.inventory.get_record_version() != version {
            self.is_stale.set(true);
            self.inventory.get_record_signal().notify_all();
        }
    }

    pub async fn refresh_record(&self) -> Result<(), Diagnostic> {
        let _guard = self.record_lock.lock().await;
        self.read_record().await
    }

    /// Polls the record every `RECORD_POLL_INTERVAL` during a rollout, in case a change
    /// notification was lost. Never completes.
    pub async fn poll_record(&self) {
        loop {
            let record_changed = self.inventory.get_record_signal().listen();
            let read_at = self.read_at.get();
            let due_at = match self.guard.get_role() {
                _ if self.is_stale.get() => self.cx.now(),
                _ if !self.inventory.is_rollout_finished() => {
                    read_at + timing::RECORD_POLL_INTERVAL
                }
                Role::Command => read_at + timing::RESYNC_INTERVAL,
                // The leader's resync lists all records with one query.
                Role::Controller => Time::NEVER,
            };
            if self.cx.run_with_deadline(due_at, record_changed).await.is_none()
                && self.refresh_record().await.is_err()
            {
                self.cx.sleep(timing::MAX_POLL_INTERVAL).await;
            }
        }
    }

    /// Commits the latest plan's events, conditional on the record version that they were planned
    /// from.
    pub async fn commit_planned_events(&self) {
        while self.plan_cache.get_actions().has_events() {
            self.guard.wait_until_writable().await;
            let _guard = self.record_lock.lock().await;
            self.plan_cache.refresh_plan_if_stale(timing::MAX_PLAN_AGE);
            let events = self.plan_cache.get_actions().get_events().to_vec();
            if events.is_empty() {
                return;
            }
            let commit_future = async {
                let record = self.inventory.get_record();
                let updated_record = apply_events(&record, events, self.cx.now())?;
                self.put_record(updated_record.unwrap_or_else(|| (*record).clone())).await
            };
            // After this timeout, the observations that justify the events may be out of date.
            let deadline = self.cx.now() + timing::EVENT_COMMIT_TIMEOUT;
            if let Some(Err(error)) = self.cx.run_with_deadline(deadline, commit_future).await {
                if !error.is_transient() {
                    self.cx.emit_warning(Some(self.inventory.get_key()), error.clone());
                    self.guard.report_error(error);
                    self.inventory.get_record_signal().notify_all();
                }
                self.cx.sleep(timing::REJECTED_RETRY_DELAY).await;
            }
        }
    }

    /// Commits the event that `build_event` returns for the latest record, and calls it again after
    /// each conflict. Writes nothing if it returns `None` or the event changes nothing.
    pub async fn commit_event(
        &self,
        build_event: impl Fn(&ServiceRecord) -> Option<RolloutEvent>,
    ) -> Result<(), Diagnostic> {
        let _guard = self.record_lock.lock().await;
        loop {
            let record = self.inventory.get_record();
            let Some(event) = build_event(&record) else { return Ok(()) };
            let Some(record) = apply_event(&record, event, self.cx.now())? else { return Ok(()) };
            if self.put_record(record).await? {
                return Ok(());
            }
        }
    }

    /// Replaces the cached version with `record`. Returns false on a conflict. In both cases, the
    /// cached record is then current.
    async fn put_record(&self, record: ServiceRecord) -> Result<bool, Diagnostic> {
        let ServiceKey { cluster, name } = self.inventory.get_key();
        let cx = self.cx.with_priority(Priority::Rollout);
        let condition = WriteCondition::Version(self.inventory.get_record_version());
        match SERVICES.put_value(&cx, cluster, name, &record, condition).await? {
            Some(version) => {
                self.cache_record(Versioned { value: record, version }).await.map(|()| true)
            }
            None => self.read_record().await.map(|()| false),
        }
    }

    async fn read_record(&self) -> Result<(), Diagnostic> {
        let key = self.inventory.get_key();
        let response = SERVICES.get_item(&self.cx, &key.cluster, &key.name).await;
        if matches!(&response, Ok(Some(item)) if item.version == self.inventory.get_record_version())
        {
            self.mark_record_fresh();
            return Ok(());
        }
        let scheduler = self.inventory.get_record().scheduler;
        match response.and_then(|item| item.as_ref().map(decode_item::<ServiceRecord>).transpose())
        {
            Ok(Some(record)) if record.value.scheduler == scheduler => {
                self.cache_record(record).await
            }
            Err(error) if error.is_transient() => Err(error),
            // The record is deleted, unreadable or for another scheduler. The tasks are left
            // running.
            read_result => {
                self.guard.revoke_claim();
                Err(read_result.err().unwrap_or_else(|| {
                    Diagnostic::new(format!("the record of {key} has been deleted or replaced"))
                }))
            }
        }
    }

    fn mark_record_fresh(&self) {
        self.read_at.set(self.cx.now());
        self.is_stale.set(false);
    }

    /// Loads the resources of a new generation, and then makes `record` the planner's input.
    async fn cache_record(&self, record: Versioned<ServiceRecord>) -> Result<(), Diagnostic> {
        if self.inventory.get_record_version() != record.version {
            let is_new_generation = record.value.current_rollout.request_token
                != self.inventory.get_record().current_rollout.request_token;
            let load_error = match is_new_generation {
                true => load_resources_and_quotas(&self.resources, &record.value).await.err(),
                false => None,
            };
            if let Some(error) = load_error.clone().filter(|error| error.is_transient()) {
                return Err(error.into());
            }
            let previous_record = self.inventory.replace_record(record);
            self.reset_derived_state(&previous_record, is_new_generation);
            self.report_transition(&previous_record, is_new_generation);
            if let Some(error) = load_error {
                self.inventory.report_permanent_error(error);
            }
            self.inventory.request_reconcile(ReconcileUrgency::Immediate);
            self.inventory.get_record_signal().notify_all();
        }
        self.mark_record_fresh();
        Ok(())
    }

    fn reset_derived_state(&self, previous_record: &ServiceRecord, is_new_generation: bool) {
        let state = &self.inventory.get_record().current_rollout.state;
        let has_transitioned = is_new_generation
            || discriminant(&previous_record.current_rollout.state) != discriminant(state);
        self.plan_cache.handle_record_change(previous_record, has_transitioned);
        if is_new_generation {
            self.inventory.reset_for_generation(self.cx.now());
        } else if has_transitioned {
            self.inventory
                .update_observations(|observations| observations.reset_for_state_change());
        }
        if has_transitioned {
            self.pool.clear_retry_delays();
        }
    }

    /// Reports from the cached record, not from the write, so that a lost response loses no report.
    fn report_transition(&self, previous_record: &ServiceRecord, is_new_generation: bool) {
        let record = self.inventory.get_record();
        if self.guard.get_role() == Role::Controller {
            emit_rollout_events(&self.cx, Some(&previous_record.current_rollout), &record);
            for note in record
                .current_rollout
                .notes
                .iter()
                .filter(|_| previous_record.current_rollout != record.current_rollout)
            {
                self.cx.emit_note(Some(&record.key), note);
            }
        }
        if !is_new_generation
            && previous_record.current_rollout.get_outcome().is_none()
            && record.current_rollout.get_outcome().is_some()
        {
            self.notifier.enqueue_notifications(&record);
        }
    }
}
