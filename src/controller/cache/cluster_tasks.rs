//! Lists a whole cluster, to count the tasks that no inventory tracks against the quotas.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use futures::lock::Mutex;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inventory_registry::InventoryRegistry;
use super::quota_usage::QuotaCache;
use super::resources::ResourceCache;
use super::service_inventory::ReconcileUrgency;
use super::task_reads::{TaskObservation, describe_tasks, list_tasks};
use crate::executor::Context;
use crate::inventory::QuotaConsumer;
use crate::model::api::{DescribeTasks, TaskFilter};
use crate::model::{
    ApiError, ClusterName, ServiceKey, ServiceName, Task, TaskId, TaskStatus, Time, timing,
};
use crate::planner::quotas;

type TasksByService = BTreeMap<ServiceName, Vec<TaskObservation>>;

/// The tasks of one cluster, except the standalone tasks that a `ServiceInventory` tracks.
pub struct ClusterTaskCache {
    cx: Context,
    cluster: ClusterName,
    resources: Rc<ResourceCache>,
    quotas: Rc<QuotaCache>,
    inventories: Rc<InventoryRegistry>,
    refresh_lock: Mutex<()>,
    listed_at: Cell<Option<Time>>,
    /// The size of the last listing, including tracked tasks.
    listed_task_count: Cell<u32>,
    tasks_by_service: RefCell<TasksByService>,
}

impl ClusterTaskCache {
    pub fn new(
        cx: &Context,
        cluster: &ClusterName,
        resources: &Rc<ResourceCache>,
        quotas: &Rc<QuotaCache>,
        inventories: &Rc<InventoryRegistry>,
    ) -> ClusterTaskCache {
        ClusterTaskCache {
            cx: cx.clone(),
            cluster: cluster.clone(),
            resources: resources.clone(),
            quotas: quotas.clone(),
            inventories: inventories.clone(),
            refresh_lock: Mutex::new(()),
            listed_at: Cell::new(None),
            listed_task_count: Cell::new(0),
            tasks_by_service: RefCell::default(),
        }
    }

    /// Estimates the number of ListTasks calls that list the whole cluster.
    pub fn estimate_page_count(&self) -> u32 {
        let resources = self.resources.get_resources();
        let described_count =
            resources.clusters.get(&self.cluster).map_or(0, |cluster| cluster.task_count);
        described_count.max(self.listed_task_count.get()) / DescribeTasks::MAX_BATCH_SIZE as u32
    }

    /// Whether one listing of the cluster takes fewer calls than `service_count` separate listings.
    pub fn is_cluster_listing_cheaper(&self, service_count: usize) -> bool {
        service_count > self.estimate_page_count() as usize + 4
    }

    pub fn is_listed_since(&self, min_listed_at: Time) -> bool {
        self.listed_at.get() >= Some(min_listed_at)
    }

    /// Whether the last listing has a service with tasks of two revisions or deployments.
    pub fn has_mixed_revisions(&self) -> bool {
        let tasks_by_service = self.tasks_by_service.borrow();
        let mut services = tasks_by_service.iter().filter(|(name, _)| !name.is_empty());
        services.any(|(_, observations)| {
            !observations.iter().map(|(task, _)| (&task.group, &task.started_by)).all_equal()
        })
    }

    pub fn list_untracked_tasks(&self) -> Vec<Arc<Task>> {
        self.tasks_by_service.borrow().values().flatten().map(|(task, _)| task.clone()).collect()
    }

    pub fn list_service_tasks(&self, name: &ServiceName) -> Vec<TaskObservation> {
        self.tasks_by_service.borrow().get(name).cloned().unwrap_or_default()
    }

    /// Lists the cluster, unless the last listing started at or after `since`.
    pub async fn refresh_tasks(&self, since: Time) -> Result<(), ApiError> {
        let _guard = self.refresh_lock.lock().await;
        if self.is_listed_since(since) {
            return Ok(());
        }
        let listed_at = self.cx.now();
        let listed_ids = list_tasks(&self.cx, &self.cluster, TaskFilter::DesiredRunning).await?;
        self.listed_task_count.set(listed_ids.len() as u32);
        let (tracked_ids, cached_tasks) = (self.collect_tracked_ids(), self.index_running_tasks());
        let untracked_ids = listed_ids.into_iter().filter(|id| !tracked_ids.contains(id));
        let (mut observations, uncached_ids): (Vec<TaskObservation>, Vec<TaskId>) =
            untracked_ids.map(|id| cached_tasks.get(&id).cloned().ok_or(id)).partition_result();
        observations.extend(describe_tasks(&self.cx, &self.cluster, &uncached_ids).await?);

        let mut tasks_by_service = TasksByService::new();
        for observation in observations {
            let name = get_service_name(&observation.0).into();
            tasks_by_service.entry(name).or_default().push(observation);
        }
        self.distribute_tasks(&mut tasks_by_service);
        self.tasks_by_service.replace(tasks_by_service);
        self.listed_at.set(Some(listed_at));
        Ok(())
    }

    fn collect_tracked_ids(&self) -> FxHashSet<TaskId> {
        let mut task_ids = FxHashSet::default();
        for inventory in self.inventories.list_cluster_inventories(&self.cluster) {
            if inventory.has_standalone_tasks() {
                task_ids.extend(inventory.get_tasks().tasks.keys().cloned());
            }
        }
        task_ids
    }

    /// The cached tasks that need no new description: the address and the quota usage of a task do
    /// not change after it reaches RUNNING.
    fn index_running_tasks(&self) -> FxHashMap<TaskId, TaskObservation> {
        (self.tasks_by_service.borrow().values().flatten())
            .filter(|(task, _)| task.status >= TaskStatus::Running)
            .map(|observation| (observation.0.id.clone(), observation.clone()))
            .collect()
    }

    /// Moves standalone tasks to the inventory of their service, if it is being reconciled, and
    /// publishes the quota usage of the remaining tasks.
    fn distribute_tasks(&self, tasks_by_service: &mut TasksByService) {
        let mut service_names: BTreeSet<ServiceName> = tasks_by_service.keys().cloned().collect();
        service_names.extend(self.quotas.get_usage().iter_consumers().filter_map(|consumer| {
            match consumer {
                QuotaConsumer::Service(key) if key.cluster == self.cluster => {
                    Some(key.name.clone())
                }
                _ => None,
            }
        }));
        let is_fresh = |(task, observed_at): &TaskObservation| {
            task.stop.is_none() && self.cx.now() - *observed_at < timing::MAX_OBSERVATION_AGE
        };
        for name in service_names {
            let key = ServiceKey { cluster: self.cluster.clone(), name };
            let inventory = self.inventories.find_inventory(&key);
            match inventory.filter(|inventory| inventory.has_standalone_tasks()) {
                Some(inventory) => {
                    if let Some(observations) = tasks_by_service.remove(&key.name) {
                        inventory.insert_observed_tasks(observations.into_iter().filter(is_fresh));
                        inventory.request_reconcile(ReconcileUrgency::Debounced);
                    }
                }
                None => {
                    let observations = tasks_by_service.get(&key.name).into_iter().flatten();
                    let tasks = observations.map(|(task, _)| &**task);
                    let usage = quotas::compute_task_usage(&self.cluster, tasks);
                    self.quotas.publish_usage(&QuotaConsumer::Service(key), usage);
                }
            }
        }
    }
}

/// The name of the service that `task` belongs to under either scheduler, or an empty string.
fn get_service_name(task: &Task) -> &str {
    task.parse_ownership().map(|(name, _)| name).or(task.get_ecs_service_name()).unwrap_or_default()
}
