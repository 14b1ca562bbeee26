//! This process's membership of one cluster.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::claim_request::ClaimRequest;
use super::lease::Lease;
use super::peers::PeerDirectory;
use super::role::Role;
use crate::controller::cache::InventoryRegistry;
use crate::executor::{Context, Signal};
use crate::model::{ClusterName, Diagnostic, ServiceKey, ServiceName, ServiceStatus, timing};
use crate::store::{CLAIMS, Versioned};

/// Owns the lease, the view of the peers and the claim requests of one cluster.
pub struct ClusterCoordinator {
    cx: Context,
    cluster: ClusterName,
    role: Role,
    inventories: Rc<InventoryRegistry>,
    lease: Rc<Lease>,
    peers: PeerDirectory,
    membership: Cell<Membership>,
    /// The non-retryable error that prevents renewing the lease or reading the peers.
    error: RefCell<Option<Diagnostic>>,
    claim_requests: RefCell<FxHashMap<ServiceName, Rc<ClaimRequest>>>,
    change_signal: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Membership {
    ReadOnly,
    Member,
    Leaving,
}

impl ClusterCoordinator {
    pub fn new(
        cx: &Context,
        cluster: &ClusterName,
        role: Role,
        inventories: &Rc<InventoryRegistry>,
    ) -> ClusterCoordinator {
        let lease = Rc::new(Lease::new(cx, cluster));
        ClusterCoordinator {
            cx: cx.clone(),
            cluster: cluster.clone(),
            role,
            inventories: inventories.clone(),
            peers: PeerDirectory::new(cx, cluster, &lease),
            lease,
            membership: Cell::new(Membership::ReadOnly),
            error: RefCell::default(),
            claim_requests: RefCell::default(),
            change_signal: Signal::default(),
        }
    }

    pub fn get_cluster(&self) -> &ClusterName {
        &self.cluster
    }

    pub fn get_role(&self) -> Role {
        self.role
    }

    pub fn get_lease(&self) -> &Lease {
        &self.lease
    }

    pub fn get_peers(&self) -> &PeerDirectory {
        &self.peers
    }

    pub(super) fn get_inventories(&self) -> &InventoryRegistry {
        &self.inventories
    }

    /// Notified when the lease, the peers, the claim requests or the reconciled services change.
    pub fn get_change_signal(&self) -> &Signal {
        &self.change_signal
    }

    pub(super) fn get_error(&self) -> Option<Diagnostic> {
        self.error.borrow().clone()
    }

    /// Returns the previous error.
    pub(super) fn replace_error(&self, error: Option<Diagnostic>) -> Option<Diagnostic> {
        self.error.replace(error)
    }

    /// Returns true on the first call only. The caller then starts the heartbeat and polling loops.
    pub fn join_cluster(&self) -> bool {
        let is_first_call = self.membership.get() == Membership::ReadOnly;
        if is_first_call {
            self.membership.set(Membership::Member);
        }
        is_first_call
    }

    /// Interrupts every claim request, waits until all have ended, and releases the lease.
    pub async fn leave_cluster(&self) {
        if self.membership.replace(Membership::Leaving) != Membership::Member {
            return;
        }
        self.interrupt_claim_requests();
        self.change_signal.notify_all();
        self.change_signal.wait_until(|| self.claim_requests.borrow().is_empty()).await;
        self.lease.release_lease().await;
    }

    pub fn is_leaving(&self) -> bool {
        self.membership.get() == Membership::Leaving
    }

    pub async fn wait_until_leaving(&self) {
        self.change_signal.wait_until(|| self.is_leaving()).await;
    }

    pub fn is_leader(&self) -> bool {
        self.peers.get_leader().is_some_and(|leader| self.lease.is_held_by(&leader.value))
    }

    /// Refreshes the peers every `COORDINATION_POLL_INTERVAL`, deletes expired leases, and passes
    /// each change notification to `handle_notification`.
    pub async fn poll_peers(&self, handle_notification: impl Fn(Versioned<ServiceName>)) {
        loop {
            let requested_at = self.cx.now();
            match self.peers.refresh_peers().await {
                Ok(notifications) => {
                    notifications.into_iter().for_each(&handle_notification);
                    self.peers.delete_expired_leases(requested_at).await;
                }
                Err(error) if error.is_transient() => {}
                Err(error) => *self.error.borrow_mut() = Some(error),
            }
            self.change_signal.notify_all();
            self.cx.sleep_until(requested_at + timing::COORDINATION_POLL_INTERVAL).await;
        }
    }

    /// `None` if the service `name` already has a request, or the process is leaving the cluster.
    pub fn insert_claim_request(&self, name: &ServiceName) -> Option<Rc<ClaimRequest>> {
        if self.has_claim_request(name) || self.is_leaving() {
            return None;
        }
        let request = Rc::new(ClaimRequest::default());
        self.claim_requests.borrow_mut().insert(name.clone(), request.clone());
        Some(request)
    }

    pub fn remove_claim_request(&self, name: &ServiceName) {
        self.claim_requests.borrow_mut().remove(name);
        self.change_signal.notify_all();
    }

    pub fn find_claim_request(&self, name: &ServiceName) -> Option<Rc<ClaimRequest>> {
        self.claim_requests.borrow().get(name).cloned()
    }

    pub fn has_claim_request(&self, name: &ServiceName) -> bool {
        self.claim_requests.borrow().contains_key(name)
    }

    /// The number of requested services whose recovery has not finished.
    pub fn count_recovering_services(&self) -> usize {
        let reconciled_count = self.inventories.count_cluster_inventories(&self.cluster);
        self.claim_requests.borrow().len().saturating_sub(reconciled_count)
    }

    pub fn cancel_claim_requests(&self) {
        self.claim_requests.borrow().values().for_each(|request| request.cancel_request());
    }

    /// Makes each request check again whether the lease is held and the process is a member.
    pub(super) fn interrupt_claim_requests(&self) {
        for request in self.claim_requests.borrow().values() {
            request.get_interrupt_signal().notify_all();
        }
    }

    /// The latest status of the service `key`, from the local reconciler or a peer's heartbeat.
    pub fn get_service_status(&self, key: &ServiceKey) -> Option<ServiceStatus> {
        match self.inventories.find_inventory(key) {
            Some(inventory) => inventory.get_status(),
            None => self.peers.find_reported_status(&key.name),
        }
    }

    /// Whether another process is confirmed live, and is a controller or holds the claim on `name`.
    pub async fn has_live_owner(&self, name: &ServiceName) -> Result<bool, Diagnostic> {
        let claim = CLAIMS.get_value(&self.cx, &self.cluster, name).await?;
        let owner = claim.and_then(|claim| claim.value.owner);
        self.peers.has_confirmed_owner(owner.as_ref()).await
    }
}
