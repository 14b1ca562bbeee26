//! The guard that authorizes writes for one service.

use std::cell::Cell;
use std::rc::Rc;

use super::claim_request::ClaimRequest;
use super::coordinator::ClusterCoordinator;
use super::role::Role;
use crate::executor::Signal;
use crate::model::{Diagnostic, ProcessId};

/// Proof that the process `owner` wrote a service's claim. It is valid until it is revoked, and
/// only while the lease of `owner` is being renewed.
pub struct ClaimGuard {
    coordinator: Rc<ClusterCoordinator>,
    request: Rc<ClaimRequest>,
    owner: ProcessId,
    is_revoked: Cell<bool>,
    revocation_signal: Signal,
}

impl ClaimGuard {
    pub(super) fn new(
        coordinator: &Rc<ClusterCoordinator>,
        request: &Rc<ClaimRequest>,
        owner: ProcessId,
    ) -> ClaimGuard {
        ClaimGuard {
            coordinator: coordinator.clone(),
            request: request.clone(),
            owner,
            is_revoked: Cell::new(false),
            revocation_signal: Signal::default(),
        }
    }

    pub fn get_role(&self) -> Role {
        self.coordinator.get_role()
    }

    /// Whether a write for the service may be sent now.
    pub fn can_write(&self) -> bool {
        !self.is_revoked.get()
            && self.coordinator.get_lease().get_writer_id().as_ref() == Some(&self.owner)
    }

    pub async fn wait_until_writable(&self) {
        self.coordinator.get_change_signal().wait_until(|| self.can_write()).await;
    }

    /// Whether the lease under which the claim was written still exists, even if a renewal is
    /// overdue.
    pub fn is_lease_held(&self) -> bool {
        self.coordinator.get_lease().is_held_by(&self.owner)
    }

    /// Permanently disables writes, and cancels the service's workers.
    pub fn revoke_claim(&self) {
        self.is_revoked.set(true);
        self.revocation_signal.notify_all();
    }

    pub async fn wait_until_revoked(&self) {
        self.revocation_signal.wait_until(|| self.is_revoked.get()).await;
    }

    /// Publishes a non-retryable `error` to the command that requested the claim.
    pub fn report_error(&self, error: Diagnostic) {
        self.request.set_error(Some(error));
        self.coordinator.get_change_signal().notify_all();
    }
}
