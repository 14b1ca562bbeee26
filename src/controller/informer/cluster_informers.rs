//! Composes the informers that batch their reads across the services of a cluster.

use std::rc::Rc;

use super::ecs_services::EcsServiceInformer;
use super::tasks::TaskInformer;
use super::unrecorded_tasks::UnrecordedTaskReporter;
use super::watch_set::WatchSet;
use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::controller::coordination::Role;
use crate::executor::Context;
use crate::model::{ClusterName, ServiceKey, timing};

pub struct ClusterInformers {
    cx: Context,
    cluster: ClusterName,
    cache: Rc<AwsCache>,
    tasks: TaskInformer,
    ecs_services: EcsServiceInformer,
    unrecorded_tasks: UnrecordedTaskReporter,
}

impl ClusterInformers {
    pub fn new(
        cx: &Context,
        cluster: &ClusterName,
        role: Role,
        cache: &Rc<AwsCache>,
    ) -> ClusterInformers {
        ClusterInformers {
            cx: cx.clone(),
            cluster: cluster.clone(),
            cache: cache.clone(),
            tasks: TaskInformer::new(cx, cluster, role, cache),
            ecs_services: EcsServiceInformer::new(cx, cluster),
            unrecorded_tasks: UnrecordedTaskReporter::new(cx, cluster, role, cache),
        }
    }

    /// Runs every polling loop until the future is dropped.
    pub async fn run_polling_loops(&self) {
        futures::join!(
            self.tasks.poll_active_tasks(),
            self.tasks.sweep_tasks(),
            self.poll_draining_instances(),
            self.ecs_services.poll_services(),
        );
    }

    /// ECS does not move standalone tasks off a DRAINING container instance, so without this poll
    /// the instance could stay DRAINING for days.
    async fn poll_draining_instances(&self) {
        loop {
            self.cx.sleep(timing::CONTAINER_INSTANCE_POLL_INTERVAL).await;
            if self.tasks.has_container_instances() {
                self.cache.get_draining_instances(&self.cluster).refresh_instances().await;
            }
        }
    }

    /// Registers `inventory` in the cache, and starts polling for `watch_set`.
    pub fn add_service(&self, inventory: &Rc<ServiceInventory>, watch_set: &WatchSet) {
        self.cache.get_inventories().insert_inventory(inventory);
        self.tasks.add_watch(watch_set.get_task_watch());
        if let Some(tracker) = watch_set.get_deployment_tracker() {
            self.ecs_services.add_tracker(tracker);
        }
    }

    pub fn remove_service(&self, key: &ServiceKey) {
        self.cache.get_inventories().remove_inventory(key);
        self.tasks.remove_watch(&key.name);
        self.ecs_services.remove_tracker(&key.name);
    }

    /// Reschedules the polls of `watch_set` after a new plan for `inventory`.
    pub fn refresh_watch_set(&self, inventory: &ServiceInventory, watch_set: &WatchSet) {
        let unrecorded_count = inventory.get_tasks().unrecorded_count;
        self.unrecorded_tasks.report_task_count(&inventory.get_key().name, unrecorded_count);
        self.refresh_task_watch(watch_set);
        watch_set.get_registration_informer().refresh_watches();
    }

    pub fn refresh_task_watch(&self, watch_set: &WatchSet) {
        self.tasks.refresh_watch(watch_set.get_task_watch());
    }

    pub fn get_unrecorded_task_reporter(&self) -> &UnrecordedTaskReporter {
        &self.unrecorded_tasks
    }
}
