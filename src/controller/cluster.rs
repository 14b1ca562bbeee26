//! Runs one cluster's background loops, and one reconciler for each claim that it acquires.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use futures::future::join;
use rustc_hash::FxHashMap;

use super::coordination::{
    AcquiredClaim, ClaimRequest, Role, acquire_claim, is_reconciliation_required,
    release_abandoned_claim, run_heartbeat_loop,
};
use super::reconciler::{ReconcilerDependencies, RecordWriter, ServiceReconciler};
use crate::executor::run_until_cancelled;
use crate::model::{Diagnostic, ServiceKey, ServiceName, timing};
use crate::store::{COORDINATION_ITEMS, CoordinationItem, Versioned};

pub struct ClusterController {
    dependencies: Rc<ReconcilerDependencies>,
    /// The record writer of each claimed service, to which change notifications are routed.
    record_writers: RefCell<FxHashMap<ServiceName, Rc<RecordWriter>>>,
    /// The services whose change notification is being handled.
    pending_notifications: RefCell<BTreeSet<ServiceName>>,
}

impl ClusterController {
    pub fn new(dependencies: ReconcilerDependencies) -> ClusterController {
        ClusterController {
            dependencies: Rc::new(dependencies),
            record_writers: RefCell::default(),
            pending_notifications: RefCell::default(),
        }
    }

    pub fn get_dependencies(&self) -> &ReconcilerDependencies {
        &self.dependencies
    }

    /// Starts the heartbeat, the peer poll and the informers. Later calls have no effect.
    pub fn join_cluster(self: &Rc<Self>) {
        if !self.dependencies.coordinator.join_cluster() {
            return;
        }
        let cluster = self.clone();
        self.dependencies.cx.spawn(async move {
            let ReconcilerDependencies { cx, coordinator, informers, .. } = &*cluster.dependencies;
            let polling_future = join(
                coordinator.poll_peers(|notification| cluster.handle_notification(notification)),
                informers.run_polling_loops(),
            );
            let polling_future =
                run_until_cancelled(coordinator.wait_until_leaving(), polling_future);
            join(run_heartbeat_loop(cx, coordinator), polling_future).await;
        });
    }

    /// `None` unless this process has claimed `key` and finished recovering its inventory.
    pub fn find_record_writer(&self, key: &ServiceKey) -> Option<Rc<RecordWriter>> {
        let record_writer = self.record_writers.borrow().get(&key.name).cloned();
        record_writer.filter(|_| self.dependencies.cache.get_inventories().has_inventory(key))
    }

    /// Reconciles the service `key` whenever no live process has priority for it.
    pub fn request_claim(self: &Rc<Self>, key: &ServiceKey) {
        self.join_cluster();
        let Some(request) = self.dependencies.coordinator.insert_claim_request(&key.name) else {
            return;
        };
        let (cluster, key) = (self.clone(), key.clone());
        self.dependencies.cx.spawn(async move {
            let ReconcilerDependencies { cx, coordinator, .. } = &*cluster.dependencies;
            cluster.run_claim_loop(&key, &request).await;
            coordinator.remove_claim_request(&key.name);
            if request.is_possibly_held() {
                let release_future = release_abandoned_claim(cx, coordinator, &key);
                run_until_cancelled(coordinator.wait_until_leaving(), release_future).await;
            }
        });
    }

    fn is_request_ended(&self, request: &ClaimRequest) -> bool {
        request.is_cancelled() || self.dependencies.coordinator.is_leaving()
    }

    /// Claims and reconciles `key`, again after each error or lost claim, until `request` ends or
    /// the service needs no owner.
    async fn run_claim_loop(&self, key: &ServiceKey, request: &Rc<ClaimRequest>) {
        let ReconcilerDependencies { cx, coordinator, .. } = &*self.dependencies;
        let wait_until_ended =
            || request.get_interrupt_signal().wait_until(|| self.is_request_ended(request));
        while let Some(reconcile_result) =
            run_until_cancelled(wait_until_ended(), acquire_claim(cx, coordinator, key, request))
                .await
        {
            let reconcile_result = match reconcile_result {
                Ok(Some(claim)) => self.reconcile_service(key, request, claim).await,
                Ok(None) => Ok(false),
                Err(error) => Err(error),
            };
            let error = match reconcile_result {
                Ok(true) => continue,
                Ok(false) => return,
                Err(error) => error,
            };
            if coordinator.get_role() == Role::Controller || error.is_transient() {
                cx.emit_warning(Some(key), error.clone());
            }
            let retry_delay = match error.is_transient() {
                true => timing::MAX_POLL_INTERVAL,
                false => timing::RESYNC_INTERVAL / 10,
            };
            request.set_error((!error.is_transient()).then_some(error));
            coordinator.get_change_signal().notify_all();
            run_until_cancelled(wait_until_ended(), cx.sleep(retry_delay)).await;
        }
    }

    /// Runs a reconciler for `claim`, and releases it. Returns whether the service still needs an
    /// owner.
    async fn reconcile_service(
        &self,
        key: &ServiceKey,
        request: &ClaimRequest,
        claim: AcquiredClaim,
    ) -> Result<bool, Diagnostic> {
        let guard = claim.guard.clone();
        let reconciler = Rc::new(ServiceReconciler::new(&self.dependencies, claim));
        let record_writer = reconciler.get_record_writer().clone();
        self.record_writers.borrow_mut().insert(key.name.clone(), record_writer);
        let is_lost = || self.is_request_ended(request) || !guard.is_lease_held();
        let claim_loss = request.get_interrupt_signal().wait_until(is_lost);
        let reconcile_result =
            run_until_cancelled(claim_loss, reconciler.reconcile_service()).await;
        self.record_writers.borrow_mut().remove(&key.name);
        request.set_possibly_held(!reconciler.release_service().await);
        reconcile_result.transpose()?;
        Ok(is_reconciliation_required(&reconciler.get_record()))
    }

    /// The owner of the service reads its record, or the leader requests its claim. Only the
    /// process that has handled `notification` deletes it.
    fn handle_notification(self: &Rc<Self>, notification: Versioned<ServiceName>) {
        let ReconcilerDependencies { cx, coordinator, .. } = &*self.dependencies;
        let Versioned { value: name, version } = notification;
        let key = ServiceKey { cluster: coordinator.get_cluster().clone(), name };
        let is_claim_required = coordinator.get_role() == Role::Controller
            && coordinator.is_leader()
            && !coordinator.has_claim_request(&key.name);
        let record_writer = self.find_record_writer(&key);
        if !(is_claim_required || record_writer.is_some())
            || !self.pending_notifications.borrow_mut().insert(key.name.clone())
        {
            return;
        }
        let cluster = self.clone();
        cx.spawn(async move {
            let is_handled = match record_writer {
                Some(record_writer) => {
                    record_writer.refresh_record().await.is_ok()
                        && cluster.find_record_writer(&key).is_some()
                }
                None => {
                    cluster.request_claim(&key);
                    true
                }
            };
            if is_handled {
                let item_name = CoordinationItem::RecordChanged(key.name.to_string()).format_name();
                let cx = &cluster.dependencies.cx;
                let _ = COORDINATION_ITEMS.delete_item(cx, &key.cluster, &item_name, version).await;
            }
            cluster.pending_notifications.borrow_mut().remove(&key.name);
        });
    }
}
