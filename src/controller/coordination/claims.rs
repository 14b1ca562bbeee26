//! Acquires the claim item that makes this process the only writer for a service.

use std::rc::Rc;

use super::claim_guard::ClaimGuard;
use super::claim_request::ClaimRequest;
use super::coordinator::ClusterCoordinator;
use super::role::Role;
use crate::executor::Context;
use crate::model::{Diagnostic, ProcessId, ServiceKey, timing};
use crate::rollout::{Claim, ServiceRecord};
use crate::store::{
    CLAIMS, COORDINATION_ITEMS, CoordinationItem, SERVICES, Versioned, build_write_condition,
};

pub struct AcquiredClaim {
    pub guard: Rc<ClaimGuard>,
    /// The claim item, including the intents that the previous owner left in it.
    pub claim: Versioned<Claim>,
    pub record: Versioned<ServiceRecord>,
}

/// Whether the service needs an owner. Between rollouts, ECS maintains a native service.
pub fn is_reconciliation_required(record: &ServiceRecord) -> bool {
    record.current_rollout.get_outcome().is_none()
        || (record.scheduler.get_capabilities().requires_controller && !record.is_deleted())
}

/// Waits until the service `key` has no live owner, and claims it. `None` if it has no record.
pub async fn acquire_claim(
    cx: &Context,
    coordinator: &Rc<ClusterCoordinator>,
    key: &ServiceKey,
    request: &Rc<ClaimRequest>,
) -> Result<Option<AcquiredClaim>, Diagnostic> {
    let ServiceKey { cluster, name } = key;
    loop {
        let owner = wait_until_eligible(coordinator, request).await?;
        let previous_claim = CLAIMS.get_value(cx, cluster, name).await?;
        // The peer directory may be older than the claim, so the owner's heartbeat is read
        // directly.
        if let Some(current_owner) =
            previous_claim.as_ref().and_then(|claim| claim.value.owner.as_ref())
            && *current_owner != owner
            && let heartbeat_name = CoordinationItem::format_heartbeat_name(current_owner)
            && COORDINATION_ITEMS.get_item(cx, cluster, &heartbeat_name).await?.is_some()
        {
            request.set_current_owner(Some(current_owner.clone()));
            cx.sleep(timing::COORDINATION_POLL_INTERVAL).await;
            continue;
        }
        let condition = build_write_condition(previous_claim.as_ref());
        let claim = Claim {
            owner: Some(owner.clone()),
            ..previous_claim.map(|claim| claim.value).unwrap_or_default()
        };
        request.set_possibly_held(true);
        // The previous owner has stopped writing, so this read includes its last rollout event.
        let (version, record) = futures::try_join!(
            CLAIMS.put_value(cx, cluster, name, &claim, condition),
            SERVICES.get_value(cx, cluster, name)
        )?;
        let Some(version) = version else { continue };
        request.set_current_owner(None);
        let Some(record) = record else {
            // Only the claim identifies the service's targets, so the next `apply` needs them.
            if claim.targets.is_empty() {
                CLAIMS.delete_item(cx, cluster, name, version).await?;
            }
            return Ok(None);
        };
        let guard = Rc::new(ClaimGuard::new(coordinator, request, owner));
        return Ok(Some(AcquiredClaim {
            guard,
            claim: Versioned { value: claim, version },
            record,
        }));
    }
}

/// Waits until the lease permits writes and the role permits a claim. Returns the process ID.
async fn wait_until_eligible(
    coordinator: &ClusterCoordinator,
    request: &ClaimRequest,
) -> Result<ProcessId, Diagnostic> {
    loop {
        if let Some(error) = coordinator.get_error() {
            return Err(error);
        }
        match coordinator.get_lease().get_writer_id() {
            Some(process_id) if can_claim(coordinator, request) => return Ok(process_id),
            _ => coordinator.get_change_signal().listen().await,
        }
    }
}

/// A controller must be the leader. A command yields to any controller, and stores it in `request`.
fn can_claim(coordinator: &ClusterCoordinator, request: &ClaimRequest) -> bool {
    let peers = coordinator.get_peers();
    match (coordinator.get_role(), peers.find_controller()) {
        (Role::Controller, _) => coordinator.is_leader(),
        (Role::Command, None) => peers.is_loaded(),
        (Role::Command, controller) => {
            request.set_current_owner(controller);
            false
        }
    }
}

/// Clears the owner of a claim whose acquisition or release was interrupted. Otherwise the claim
/// would block every peer until this process exits. Polls for `LEASE_DURATION`, within which a
/// write that is in flight is applied.
pub async fn release_abandoned_claim(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    key: &ServiceKey,
) {
    let (ServiceKey { cluster, name }, deadline) = (key, cx.now() + timing::LEASE_DURATION);
    let is_abandoned = |claim: &Claim| {
        !coordinator.has_claim_request(name)
            && claim.owner.as_ref().is_some_and(|owner| coordinator.get_lease().is_held_by(owner))
    };
    let clear_owner = |claim: Option<&Claim>| {
        let abandoned_claim = claim.filter(|claim| is_abandoned(claim));
        Ok(abandoned_claim.map(|claim| Claim { owner: None, ..claim.clone() }))
    };
    loop {
        let is_last_attempt = cx.now() >= deadline;
        let release_attempt = async {
            let claim = CLAIMS.get_value(cx, cluster, name).await?;
            let was_abandoned = claim.as_ref().is_some_and(|claim| is_abandoned(&claim.value));
            let claim = CLAIMS.update_value(cx, cluster, name, claim, clear_owner).await?;
            let has_no_owner = claim.is_none_or(|claim| claim.value.owner.is_none());
            Ok::<_, Diagnostic>(was_abandoned && has_no_owner)
        };
        // The release changes the version, so an earlier conditional write can no longer succeed.
        if release_attempt.await.is_ok_and(|is_released| is_released || is_last_attempt) {
            return;
        }
        cx.sleep(timing::COORDINATION_POLL_INTERVAL).await;
    }
}
