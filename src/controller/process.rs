//! The composition root, and the interface that commands use.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::cache::{AwsCache, TaskObservation, describe_tasks, list_tasks};
use super::cluster::ClusterController;
use super::coordination::{
    ClusterCoordinator, CoordinatorRegistry, Role, publish_change_notification, watch_record,
};
use super::informer::{AlarmInformer, ClusterInformers, describe_alarms};
use super::leader::run_leader_election;
use super::notifier::Notifier;
use super::reconciler::{ReconcilerDependencies, ServiceInspection, inspect_services};
use crate::executor::Context;
use crate::inventory::{QuotaUsage, Resources, Usage};
use crate::model::api::TaskFilter;
use crate::model::{
    Alarm, ApiError, ApiOperation, CallerIdentity, ClusterName, Diagnostic, ProcessId,
    ServiceFields, ServiceKey, ServiceStatus, Task, TaskId, Time, WaitReason, timing,
};
use crate::rollout::ServiceRecord;
use crate::store::Versioned;

/// Reconciles services for one process. All of them share its rate limiter and its cache.
pub struct Controller {
    pub cx: Context,
    pub identity: CallerIdentity,
    pub notifier: Notifier,
    role: Role,
    cache: Rc<AwsCache>,
    coordinators: Rc<CoordinatorRegistry>,
    alarms: Rc<AlarmInformer>,
    clusters: RefCell<BTreeMap<ClusterName, Rc<ClusterController>>>,
}

/// Lifecycle.
impl Controller {
    pub fn new(cx: &Context, identity: CallerIdentity, role: Role) -> Rc<Controller> {
        let cache = Rc::new(AwsCache::new(cx));
        Rc::new(Controller {
            cx: cx.clone(),
            notifier: Notifier::start(cx, &identity.account),
            identity,
            role,
            coordinators: Rc::new(CoordinatorRegistry::new(cx, role, cache.get_inventories())),
            alarms: Rc::new(AlarmInformer::new(cx, cache.get_inventories())),
            cache,
            clusters: RefCell::default(),
        })
    }

    fn get_coordinator(&self, cluster: &ClusterName) -> Rc<ClusterCoordinator> {
        self.coordinators.get_coordinator(cluster)
    }

    fn get_cluster_controller(&self, cluster: &ClusterName) -> Rc<ClusterController> {
        let create_controller = || {
            Rc::new(ClusterController::new(ReconcilerDependencies {
                cx: self.cx.clone(),
                cache: self.cache.clone(),
                coordinator: self.get_coordinator(cluster),
                coordinators: self.coordinators.clone(),
                informers: Rc::new(ClusterInformers::new(
                    &self.cx,
                    cluster,
                    self.role,
                    &self.cache,
                )),
                alarms: self.alarms.clone(),
                notifier: self.notifier.clone(),
            }))
        };
        self.clusters.borrow_mut().entry(cluster.clone()).or_insert_with(create_controller).clone()
    }

    /// Acquires a lease in `cluster` and starts its informers. Later calls have no effect.
    pub fn join_cluster(&self, cluster: &ClusterName) {
        self.get_cluster_controller(cluster).join_cluster();
    }

    /// Reconciles every service of `cluster` while this process is its leader. Never completes.
    pub async fn run_leader_election(&self, cluster: &ClusterName) {
        run_leader_election(&self.get_cluster_controller(cluster)).await;
    }

    /// Waits for the calls in flight, releases every claim and lease, and flushes the notifier.
    pub async fn shut_down(&self) {
        let coordinators = self.coordinators.list_coordinators();
        let release_future =
            join_all(coordinators.iter().map(|coordinator| coordinator.leave_cluster()));
        let deadline = self.cx.now() + timing::SHUTDOWN_TIMEOUT;
        futures::join!(self.cx.run_with_deadline(deadline, release_future), self.notifier.flush());
    }
}

/// Claims and records.
impl Controller {
    /// Reconciles the service `key` whenever no live process has priority for it.
    pub fn request_claim(&self, key: &ServiceKey) {
        self.get_cluster_controller(&key.cluster).request_claim(key);
    }

    /// Releases the claim on `key`, after its calls in flight have completed.
    pub fn cancel_claim_request(&self, key: &ServiceKey) {
        if let Some(request) = self.get_coordinator(&key.cluster).find_claim_request(&key.name) {
            request.cancel_request();
        }
    }

    pub fn is_reconciling(&self, key: &ServiceKey) -> bool {
        self.cache.get_inventories().has_inventory(key)
    }

    pub async fn wait_until_released(&self, key: &ServiceKey) {
        while let Some(inventory) = self.cache.get_inventories().find_inventory(key) {
            inventory.get_record_signal().listen().await;
        }
    }

    /// If this process reconciles `key`, waits until the plan reflects the latest record.
    pub async fn wait_for_current_plan(&self, key: &ServiceKey) {
        if let Some(inventory) = self.cache.get_inventories().find_inventory(key) {
            inventory.get_plan_signal().wait_until(|| inventory.is_plan_current()).await;
        }
    }

    /// The latest status that the owner of `key` has published.
    pub fn get_service_status(&self, key: &ServiceKey) -> Option<ServiceStatus> {
        self.get_coordinator(&key.cluster).get_service_status(key)
    }

    /// The wait reason of a service that has no status yet.
    pub fn get_claim_wait_reason(&self, key: &ServiceKey) -> WaitReason {
        let request = self.get_coordinator(&key.cluster).find_claim_request(&key.name);
        match request.and_then(|request| request.get_current_owner()) {
            Some(process_id) => WaitReason::Owner { process: process_id.to_string() },
            None => WaitReason::Inventory,
        }
    }

    /// The non-retryable error that prevents this process from reconciling `key`.
    pub fn get_reconcile_error(&self, key: &ServiceKey) -> Option<Diagnostic> {
        self.get_coordinator(&key.cluster).find_claim_request(&key.name)?.get_error()
    }

    /// Reads the record of `key` now if this process reconciles it, and otherwise requests its
    /// claim.
    pub async fn refresh_record(&self, key: &ServiceKey) {
        let cluster = self.get_cluster_controller(&key.cluster);
        match cluster.find_record_writer(key) {
            Some(record_writer) => drop(record_writer.refresh_record().await),
            None => cluster.request_claim(key),
        }
    }

    /// Calls `evaluate_record` whenever the record of `key` may have changed, until it returns `Some`. It
    /// receives the record, if there is one, and the status, if this process reconciles the
    /// service.
    pub async fn watch_record<T>(
        &self,
        key: &ServiceKey,
        initial_record: Option<ServiceRecord>,
        evaluate_record: impl FnMut(Option<&ServiceRecord>, Option<ServiceStatus>) -> Option<T>,
    ) -> Result<T, Diagnostic> {
        let coordinator = self.get_coordinator(&key.cluster);
        watch_record(&self.cx, &coordinator, key, initial_record, evaluate_record).await
    }

    /// Notifies the owner of `key`, or the cluster's leader, that the service's record has changed.
    pub async fn publish_change_notification(&self, key: &ServiceKey) -> Result<(), Diagnostic> {
        publish_change_notification(&self.cx, key).await
    }
}

/// Peers. The synchronous methods use the result of the last `refresh_peers`.
impl Controller {
    pub async fn refresh_peers(&self, cluster: &ClusterName) -> Result<(), Diagnostic> {
        self.get_coordinator(cluster).get_peers().refresh_peers().await.map(drop)
    }

    /// The process ID under which this process leads `cluster`. It changes with each lease.
    pub fn get_leader_lease(&self, cluster: &ClusterName) -> Option<ProcessId> {
        let coordinator = self.get_coordinator(cluster);
        coordinator.get_lease().get_process_id().filter(|_| coordinator.is_leader())
    }

    /// Whether another process has a lease in the cluster of `key`.
    pub fn has_live_peers(&self, key: &ServiceKey) -> bool {
        self.get_coordinator(&key.cluster).get_peers().has_peers()
    }

    /// Whether another process reports an active service in `cluster`.
    pub fn has_peer_rollout(&self, cluster: &ClusterName) -> bool {
        self.get_coordinator(cluster).get_peers().has_reported_statuses()
    }

    /// Whether a controller's heartbeat is recent. This is advisory: the controller may have
    /// exited.
    pub fn has_recent_controller_heartbeat(&self, cluster: &ClusterName) -> bool {
        self.get_coordinator(cluster).get_peers().has_recent_controller_heartbeat()
    }

    /// A live controller of `cluster` that cannot read items of `format`.
    pub fn find_outdated_controller(
        &self,
        cluster: &ClusterName,
        format: u32,
    ) -> Option<ProcessId> {
        self.get_coordinator(cluster).get_peers().find_outdated_controller(format)
    }

    /// Whether a controller of `cluster` is observed to renew its lease.
    pub async fn has_live_controller(&self, cluster: &ClusterName) -> Result<bool, Diagnostic> {
        self.get_coordinator(cluster).get_peers().has_confirmed_owner(None).await
    }

    /// Whether a controller, or the holder of the claim on `key`, is observed to renew its lease.
    pub async fn has_live_owner(&self, key: &ServiceKey) -> Result<bool, Diagnostic> {
        self.get_coordinator(&key.cluster).has_live_owner(&key.name).await
    }
}

/// Reads of AWS. They need no lease.
impl Controller {
    /// Computes the status of each of `records`, in order, without any write.
    pub async fn inspect_services(
        &self,
        records: &[Versioned<ServiceRecord>],
    ) -> Result<Vec<ServiceInspection>, Diagnostic> {
        let find_reported_status = |key: &ServiceKey| {
            self.get_coordinator(&key.cluster).get_peers().find_reported_status(&key.name)
        };
        inspect_services(&self.cx, &self.cache, self.role, records, find_reported_status).await
    }

    pub fn get_resources(&self) -> Ref<'_, Resources> {
        self.cache.get_resources()
    }

    pub fn update_resources<T>(&self, update: impl FnOnce(&mut Resources) -> T) -> T {
        self.cache.get_resource_cache().update_resources(update)
    }

    pub fn get_quota_usage(&self) -> Ref<'_, QuotaUsage> {
        self.cache.get_quota_cache().get_usage()
    }

    /// Caches `cluster` and the subnets, target groups and Cloud Map services in `fields`.
    pub async fn load_resources(
        &self,
        cluster: &ClusterName,
        fields: &[&ServiceFields],
    ) -> Result<(), ApiError> {
        self.cache.get_resource_cache().load_resources(cluster, fields).await
    }

    /// Reads the limits that apply to `fields`, except those requested within `max_age`.
    pub async fn load_quotas(&self, fields: &[&ServiceFields], max_age: Duration) {
        self.cache.get_resource_cache().load_quotas(fields, max_age).await;
    }

    /// Maps a `Denied` or `Invalid` `response` of an optional read to `None`, with a note.
    pub fn skip_if_denied<T>(&self, response: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
        self.cache.get_resource_cache().skip_if_denied(response)
    }

    pub fn is_operation_skipped(&self, operation: ApiOperation) -> bool {
        self.cache.get_resource_cache().is_operation_skipped(operation)
    }

    pub async fn measure_network_interfaces(&self) {
        self.cache.get_resource_cache().measure_network_interfaces().await;
    }

    pub async fn read_vcpu_usage_metrics(&self) -> Usage {
        self.cache.get_quota_cache().read_vcpu_usage_metrics().await
    }

    /// Attributes the part of `metric_usage` that exceeds the counted tasks to other clusters.
    pub fn record_external_usage(&self, metric_usage: Usage) {
        self.cache.get_quota_cache().record_external_usage(metric_usage);
    }

    /// Lists all tasks of `cluster`, unless the last listing started at or after `since`.
    pub async fn refresh_cluster_tasks(
        &self,
        cluster: &ClusterName,
        since: Time,
    ) -> Result<(), ApiError> {
        self.cache.get_cluster_tasks(cluster).refresh_tasks(since).await
    }

    /// The tasks in the last listing of `cluster` that no reconciler tracks as its own.
    pub fn list_untracked_tasks(&self, cluster: &ClusterName) -> Vec<Arc<Task>> {
        self.cache.get_cluster_tasks(cluster).list_untracked_tasks()
    }

    /// Whether the last listing of `cluster` has a service with two revisions or deployments.
    pub fn has_mixed_revisions(&self, cluster: &ClusterName) -> bool {
        self.cache.get_cluster_tasks(cluster).has_mixed_revisions()
    }

    pub fn estimate_page_count(&self, cluster: &ClusterName) -> u32 {
        self.cache.get_cluster_tasks(cluster).estimate_page_count()
    }

    pub fn is_cluster_listing_cheaper(&self, cluster: &ClusterName, service_count: usize) -> bool {
        self.cache.get_cluster_tasks(cluster).is_cluster_listing_cheaper(service_count)
    }

    pub async fn list_tasks(
        &self,
        cluster: &ClusterName,
        filter: TaskFilter,
    ) -> Result<Vec<TaskId>, ApiError> {
        list_tasks(&self.cx, cluster, filter).await
    }

    pub async fn describe_tasks(
        &self,
        cluster: &ClusterName,
        task_ids: &[TaskId],
    ) -> Result<Vec<TaskObservation>, ApiError> {
        describe_tasks(&self.cx, cluster, task_ids).await
    }

    pub async fn describe_alarms(&self, names: &[String]) -> Result<Vec<Alarm>, ApiError> {
        describe_alarms(&self.cx, names).await
    }
}
