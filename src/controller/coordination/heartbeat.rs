//! Renews the lease, and publishes the statuses of active services in the heartbeat.

use super::coordinator::ClusterCoordinator;
use super::role::Role;
use crate::executor::{Context, run_until_cancelled};
use crate::model::{Diagnostic, Event, ProcessId, ServiceStatus, Time, WaitReason, timing};
use crate::store::{Heartbeat, MAX_FORMAT};

/// Bounds the size of the heartbeat item. Readers derive the remaining statuses from the records.
const MAX_HEARTBEAT_STATUSES: usize = 300;

/// Writes the heartbeat every `LEASE_RENEWAL_INTERVAL` and whenever a status changes, until the
/// process leaves the cluster.
pub async fn run_heartbeat_loop(cx: &Context, coordinator: &ClusterCoordinator) {
    let (lease, role) = (coordinator.get_lease(), coordinator.get_role());
    let is_controller = role == Role::Controller;
    let (mut process_id, mut was_connected) = (generate_process_id(cx, role), None);
    let (mut published_statuses, mut published_at) = (Vec::new(), Time::EPOCH);
    while !coordinator.is_leaving() {
        let (now, active_services) = (cx.now(), list_active_statuses(coordinator));
        if active_services != published_statuses
            || now - published_at >= timing::LEASE_RENEWAL_INTERVAL
            || lease.get_writer_id().is_none()
        {
            let heartbeat = Heartbeat {
                process: process_id.clone(),
                is_controller,
                max_format: MAX_FORMAT,
                written_at: now,
                active_services,
            };
            match lease.renew_lease(&heartbeat).await {
                Ok(true) => {
                    (published_statuses, published_at) = (heartbeat.active_services, now);
                    coordinator.replace_error(None);
                }
                Ok(false) => process_id = reset_after_lease_loss(cx, coordinator, &process_id),
                Err(error) => {
                    report_renewal_error(cx, coordinator, error, was_connected == Some(true))
                }
            }
            coordinator.get_change_signal().notify_all();
        }
        let is_connected = lease.get_writer_id().is_some();
        if is_controller && was_connected.replace(is_connected) != Some(is_connected) {
            let cluster = coordinator.get_cluster().clone();
            cx.emit_event(Event::ConnectivityChanged { cluster, is_connected });
        }
        let delay = cx.sleep_until(now + timing::COORDINATION_POLL_INTERVAL);
        run_until_cancelled(coordinator.wait_until_leaving(), delay).await;
    }
}

fn list_active_statuses(coordinator: &ClusterCoordinator) -> Vec<ServiceStatus> {
    // A format 1 reader fails on an unknown `WaitReason` variant such as `UnrecordedTasks`. Readers
    // derive that status by inspecting the service.
    let is_published = |status: &&ServiceStatus| {
        !status.phase.is_steady_state()
            && !matches!(status.wait_reason, Some(WaitReason::UnrecordedTasks { .. }))
    };
    (coordinator.get_inventories().list_cluster_inventories(coordinator.get_cluster()).iter())
        .filter_map(|inventory| {
            inventory.get_plan_summary().status.as_ref().filter(is_published).cloned()
        })
        .take(MAX_HEARTBEAT_STATUSES)
        .collect()
}

/// Peers may have taken over the claims of `expired_id`, so every reconciler stops. Returns a new
/// ID.
fn reset_after_lease_loss(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    expired_id: &ProcessId,
) -> ProcessId {
    let message = format!(
        "lease of process {expired_id} in cluster {} expired; releasing its claims and acquiring a \
         new lease",
        coordinator.get_cluster()
    );
    cx.emit_warning(None, Diagnostic::new(message));
    coordinator.interrupt_claim_requests();
    generate_process_id(cx, coordinator.get_role())
}

/// Stores a non-retryable `error`, and emits one warning for each outage.
fn report_renewal_error(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    error: Diagnostic,
    was_connected: bool,
) {
    let is_new_outage = if error.is_transient() {
        was_connected && coordinator.get_lease().get_writer_id().is_none()
    } else {
        coordinator.replace_error(Some(error.clone())).is_none()
            && coordinator.get_role() == Role::Controller
    };
    if is_new_outage {
        cx.emit_warning(None, error);
    }
}

fn generate_process_id(cx: &Context, role: Role) -> ProcessId {
    let prefix = if role == Role::Controller { "controller" } else { "command" };
    format!("{prefix}-{:012x}", cx.with_rng(|rng| rng.u64(..1 << 48))).into()
}
