//! Polls a cluster's tasks, in DescribeTasks batches that span services.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use rustc_hash::{FxHashMap, FxHashSet};

use super::task_watch::TaskWatch;
use crate::controller::cache::{Activity, AwsCache, ReconcileUrgency};
use crate::controller::coordination::Role;
use crate::executor::{Context, Signal};
use crate::model::api::DescribeTasks;
use crate::model::{ApiOperation, ClusterName, Limit, ServiceName, Task, TaskId, timing};
use crate::rate_limit::{Cost, Priority};

/// The maximum number of non-blocking tasks in one polling round, which bounds the latency that
/// they add to blocking tasks.
const MAX_EXTRA_TASKS_PER_ROUND: usize = 1000;
/// A sweep selects again after this many tasks, so that a skipped task does not wait for a full
/// pass.
const MAX_TASKS_PER_SWEEP: usize = 2000;
const MAX_CONCURRENT_SWEEP_CALLS: usize = 4;

/// Task IDs, grouped by service.
type TaskBatch = Vec<(Rc<TaskWatch>, Vec<TaskId>)>;

pub struct TaskInformer {
    cx: Context,
    cluster: ClusterName,
    role: Role,
    cache: Rc<AwsCache>,
    watches: RefCell<FxHashMap<ServiceName, Rc<TaskWatch>>>,
    /// The services that are active or have transitioning tasks.
    active_names: RefCell<FxHashSet<ServiceName>>,
    /// Notified when a service in `active_names` has a new schedule.
    schedule_changed: Signal,
}

impl TaskInformer {
    pub fn new(
        cx: &Context,
        cluster: &ClusterName,
        role: Role,
        cache: &Rc<AwsCache>,
    ) -> TaskInformer {
        TaskInformer {
            cx: cx.clone(),
            cluster: cluster.clone(),
            role,
            cache: cache.clone(),
            watches: RefCell::default(),
            active_names: RefCell::default(),
            schedule_changed: Signal::default(),
        }
    }

    pub fn add_watch(&self, watch: &Rc<TaskWatch>) {
        let name = watch.get_inventory().get_key().name.clone();
        self.watches.borrow_mut().insert(name, watch.clone());
    }

    pub fn remove_watch(&self, name: &ServiceName) {
        self.watches.borrow_mut().remove(name);
        self.active_names.borrow_mut().remove(name);
    }

    pub fn refresh_watch(&self, watch: &TaskWatch) {
        let name = &watch.get_inventory().get_key().name;
        if watch.refresh_schedule(&self.cache.get_resources(), self.cx.now()) {
            self.active_names.borrow_mut().insert(name.clone());
            self.schedule_changed.notify_all();
        } else {
            self.active_names.borrow_mut().remove(name);
        }
    }

    pub fn has_container_instances(&self) -> bool {
        self.watches.borrow().values().any(|watch| watch.has_container_instances())
    }

    /// Polls the tasks that are starting or stopping, and refreshes the others of active services.
    pub async fn poll_active_tasks(&self) {
        loop {
            let (now, schedule_changed) = (self.cx.now(), self.schedule_changed.listen());
            let mut watches = self.list_active_watches();
            let is_idle = watches.is_empty();
            watches.retain(|watch| watch.is_poll_due(now));
            let mut extra_count = MAX_EXTRA_TASKS_PER_ROUND;
            let due_tasks = sort_by_oldest_poll(watches).into_iter().map(|watch| {
                let task_ids = watch.select_due_tasks(now, &mut extra_count);
                (watch, task_ids)
            });
            let batches = split_into_batches(due_tasks.collect()).into_iter();
            join_all(batches.map(|batch| self.describe_batch(batch, Priority::BlockingRead))).await;
            if is_idle {
                schedule_changed.await;
            }
            self.cx.sleep_until(now + timing::MIN_POLL_INTERVAL).await;
        }
    }

    /// Polls every task in turn, within the background fraction of the read rate.
    pub async fn sweep_tasks(&self) {
        loop {
            let now = self.cx.now();
            let watches: Vec<_> = self.watches.borrow().values().cloned().collect();
            let priority = self.select_sweep_priority(&watches);
            let mut remaining_count = MAX_TASKS_PER_SWEEP;
            let due_tasks = sort_by_oldest_poll(watches).into_iter().map_while(|watch| {
                let task_ids =
                    watch.list_tasks_polled_before(now - timing::IDLE_TASK_POLL_INTERVAL / 2);
                let is_within_limit = remaining_count > 0;
                remaining_count = remaining_count.saturating_sub(task_ids.len());
                is_within_limit.then_some((watch, task_ids))
            });
            let batches = split_into_batches(due_tasks.collect());
            let paced_batches = stream::iter(batches).then(|batch| async {
                self.cache.get_idle_read_pacer().wait_for_slot(Limit::TaskRead).await;
                batch
            });
            let describe_batch = |batch| self.describe_batch(batch, priority);
            paced_batches.for_each_concurrent(MAX_CONCURRENT_SWEEP_CALLS, describe_batch).await;
            self.cx.sleep_until(now + timing::IDLE_TASK_POLL_INTERVAL).await;
        }
    }

    /// Only the sweep detects a failed task of an idle or queued service, so rollouts must not
    /// starve it.
    fn select_sweep_priority(&self, watches: &[Rc<TaskWatch>]) -> Priority {
        let is_queued = |watch: &Rc<TaskWatch>| {
            watch.get_inventory().get_plan_summary().activity == Activity::Queued
        };
        match self.role {
            Role::Controller => Priority::Critical,
            Role::Command if watches.iter().any(is_queued) => Priority::BlockingRead,
            Role::Command => Priority::Background,
        }
    }

    fn list_active_watches(&self) -> Vec<Rc<TaskWatch>> {
        let watches = self.watches.borrow();
        self.active_names.borrow().iter().filter_map(|name| watches.get(name).cloned()).collect()
    }

    async fn describe_batch(&self, batch: TaskBatch, priority: Priority) {
        let tasks = batch.iter().flat_map(|(_, task_ids)| task_ids).cloned().collect();
        let cost = Cost::from_operation(ApiOperation::DescribeTasks);
        let permit = self.cx.with_priority(priority).acquire_permit(cost).await;
        let requested_at = self.cx.now();
        let response = permit.send(DescribeTasks { cluster: self.cluster.clone(), tasks }).await;
        let inventories = batch.iter().map(|(watch, _)| watch.get_inventory());
        match response {
            Ok(tasks) => {
                let descriptions: FxHashMap<&str, &Arc<Task>> =
                    tasks.iter().map(|task| (task.id.as_str(), task)).collect();
                for (watch, task_ids) in &batch {
                    watch.apply_descriptions(task_ids, &descriptions, requested_at, self.cx.now());
                }
            }
            Err(error) if error.is_rejection() => {
                inventories.for_each(|inventory| inventory.report_permanent_error(error.clone()));
                self.cx.sleep(timing::REJECTED_RETRY_DELAY).await;
            }
            Err(_) => inventories
                .filter(|inventory| inventory.is_active())
                .for_each(|inventory| inventory.request_reconcile(ReconcileUrgency::Debounced)),
        }
    }
}

/// With a fixed order, the last of many services would be polled far less often than the first.
fn sort_by_oldest_poll(mut watches: Vec<Rc<TaskWatch>>) -> Vec<Rc<TaskWatch>> {
    watches.sort_by_cached_key(|watch| watch.get_oldest_poll_time());
    watches
}

/// Packs `due_tasks` into batches of `DescribeTasks::MAX_BATCH_SIZE` IDs.
fn split_into_batches(due_tasks: TaskBatch) -> Vec<TaskBatch> {
    let (mut batches, mut remaining_capacity) = (Vec::<TaskBatch>::new(), 0);
    for (watch, mut task_ids) in due_tasks {
        while !task_ids.is_empty() {
            if remaining_capacity == 0 {
                batches.push(TaskBatch::new());
                remaining_capacity = DescribeTasks::MAX_BATCH_SIZE;
            }
            let batch_task_ids =
                task_ids.split_off(task_ids.len().saturating_sub(remaining_capacity));
            remaining_capacity -= batch_task_ids.len();
            if let Some(batch) = batches.last_mut() {
                batch.push((watch.clone(), batch_task_ids));
            }
        }
    }
    batches
}
