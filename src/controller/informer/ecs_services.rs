//! Polls a cluster's ECS services in DescribeServices batches, and discovers their deployments'
//! tasks.

use std::cell::RefCell;
use std::rc::Rc;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::deployment_tracker::DeploymentTracker;
use crate::controller::cache::{ReconcileUrgency, describe_tasks, list_tasks};
use crate::executor::{Context, Signal};
use crate::model::api::DescribeServices;
use crate::model::{ApiError, ClusterName, Event, ServiceName, timing};

pub struct EcsServiceInformer {
    cx: Context,
    cluster: ClusterName,
    trackers: RefCell<FxHashMap<ServiceName, Rc<DeploymentTracker>>>,
    tracker_added: Signal,
}

impl EcsServiceInformer {
    pub fn new(cx: &Context, cluster: &ClusterName) -> EcsServiceInformer {
        EcsServiceInformer {
            cx: cx.with_retry_timeout(timing::OPTIONAL_READ_TIMEOUT),
            cluster: cluster.clone(),
            trackers: RefCell::default(),
            tracker_added: Signal::default(),
        }
    }

    pub fn add_tracker(&self, tracker: &Rc<DeploymentTracker>) {
        let name = tracker.get_inventory().get_key().name.clone();
        self.trackers.borrow_mut().insert(name, tracker.clone());
        self.tracker_added.notify_all();
    }

    pub fn remove_tracker(&self, name: &ServiceName) {
        self.trackers.borrow_mut().remove(name);
    }

    pub async fn poll_services(&self) {
        loop {
            let (now, tracker_added) = (self.cx.now(), self.tracker_added.listen());
            let mut trackers = self.trackers.borrow().values().cloned().collect_vec();
            let is_idle = trackers.is_empty();
            trackers.retain(|tracker| tracker.is_poll_due(now));
            let batches = trackers.chunks(DescribeServices::MAX_BATCH_SIZE);
            join_all(batches.map(|batch| self.poll_batch(batch))).await;
            if is_idle {
                tracker_added.await;
            }
            self.cx.sleep_until(now + timing::MIN_POLL_INTERVAL).await;
        }
    }

    async fn poll_batch(&self, trackers: &[Rc<DeploymentTracker>]) {
        let describe_result = describe_ecs_services(&self.cx, &self.cluster, trackers).await;
        for tracker in trackers {
            match &describe_result {
                Err(error) if error.is_rejection() => {
                    tracker.get_inventory().report_permanent_error(error.clone())
                }
                Ok(()) | Err(_) => tracker.handle_poll(),
            }
        }
    }
}

/// Updates `trackers` with one DescribeServices call, so they must fit in one batch.
pub async fn describe_ecs_services(
    cx: &Context,
    cluster: &ClusterName,
    trackers: &[Rc<DeploymentTracker>],
) -> Result<(), ApiError> {
    let names = trackers.iter().map(|tracker| &tracker.get_inventory().get_key().name);
    let request =
        DescribeServices { cluster: cluster.clone(), names: names.clone().cloned().collect() };
    let requested_at = cx.now();
    let services = cx.send_with_retry(request).await?;
    for (tracker, name) in trackers.iter().zip(names) {
        // The response can have both a deleted and an active service with the same name.
        let matching_services = services.iter().filter(|service| service.name == *name);
        tracker.observe_service(
            matching_services.min_by_key(|service| service.status as u8),
            requested_at,
        );
    }
    Ok(())
}

/// Lists the deployment's tasks whenever a poll shows that some have not been described.
pub async fn run_deployment_task_discovery(cx: &Context, tracker: &DeploymentTracker) {
    let inventory = tracker.get_inventory();
    loop {
        tracker.get_discovery_signal().listen().await;
        match discover_deployment_tasks(cx, tracker).await {
            Err(error) if error.is_rejection() => inventory.report_permanent_error(error),
            Ok(()) | Err(_) => inventory.request_reconcile(ReconcileUrgency::Debounced),
        }
        // The delay grows with the cost of a listing, which is one call for each 100 tasks.
        let task_count = inventory.get_tasks().tasks.len() as u32;
        cx.sleep(timing::MIN_POLL_INTERVAL * (2 + task_count / 100)).await;
    }
}

async fn discover_deployment_tasks(
    cx: &Context,
    tracker: &DeploymentTracker,
) -> Result<(), ApiError> {
    let key = tracker.get_inventory().get_key();
    let Some(deployment) = tracker.get_deployment() else { return Ok(()) };
    let filters = tracker.list_discovery_filters(&deployment).into_iter();
    let listings = filters.map(|filter| list_tasks(cx, &key.cluster, filter));
    let mut task_ids = try_join_all(listings).await?.concat();
    task_ids.retain(|id| !tracker.is_task_described(id));
    let observations = describe_tasks(cx, &key.cluster, &task_ids).await?;
    let task_count = tracker.insert_deployment_tasks(&deployment, observations);
    if task_count > 0 {
        cx.emit_event(Event::TasksLaunched { service: key.clone(), task_count });
    }
    Ok(())
}
