//! Elects one controller for each cluster, by a conditional write of the leader item.

use super::coordinator::ClusterCoordinator;
use crate::executor::{Context, run_until_cancelled};
use crate::model::ProcessId;
use crate::store::{COORDINATION_ITEMS, CoordinationItem, Versioned, build_write_condition};

/// Waits until no live peer is the leader, and writes the leader item. Returns the process ID in
/// it.
pub async fn acquire_leadership(cx: &Context, coordinator: &ClusterCoordinator) -> ProcessId {
    let (cluster, peers) = (coordinator.get_cluster(), coordinator.get_peers());
    loop {
        let change_listener = coordinator.get_change_signal().listen();
        if peers.is_loaded()
            && !peers.is_peer_leader()
            && let Some(process_id) = coordinator.get_lease().get_writer_id()
        {
            let condition = build_write_condition(peers.get_leader().as_ref());
            let leader_item = CoordinationItem::Leader(process_id.clone());
            let item_name = leader_item.format_name();
            let write_future =
                COORDINATION_ITEMS.put_value(cx, cluster, &item_name, &leader_item, condition);
            if let Ok(Some(version)) = write_future.await {
                peers.set_leader(Versioned { value: process_id.clone(), version });
                return process_id;
            }
        }
        change_listener.await;
    }
}

/// Rewrites the leader item whenever it is deleted or corrupted. Completes when the lease of
/// `process_id` is lost, or another live controller has written the item first.
pub async fn hold_leadership(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    process_id: &ProcessId,
) {
    let change_signal = coordinator.get_change_signal();
    let is_lost = || {
        !coordinator.get_lease().is_held_by(process_id) || coordinator.get_peers().is_peer_leader()
    };
    while !is_lost() {
        change_signal.wait_until(|| !coordinator.is_leader()).await;
        run_until_cancelled(change_signal.wait_until(is_lost), acquire_leadership(cx, coordinator))
            .await;
    }
}
