//! This process's lease in a cluster: a heartbeat item that it must renew in order to write.

use std::cell::RefCell;

use crate::executor::Context;
use crate::model::api::{VersionToken, WriteCondition};
use crate::model::{ClusterName, Diagnostic, ProcessId, Time, timing};
use crate::rate_limit::Priority;
use crate::store::{COORDINATION_ITEMS, CoordinationItem, Heartbeat};

pub struct Lease {
    cx: Context,
    cluster: ClusterName,
    last_renewal: RefCell<Option<Renewal>>,
}

/// A successful write of the heartbeat item.
struct Renewal {
    process_id: ProcessId,
    version: VersionToken,
    sent_at: Time,
}

impl Lease {
    pub fn new(cx: &Context, cluster: &ClusterName) -> Lease {
        Lease {
            cx: cx.with_priority(Priority::Critical),
            cluster: cluster.clone(),
            last_renewal: RefCell::default(),
        }
    }

    pub fn get_process_id(&self) -> Option<ProcessId> {
        self.last_renewal.borrow().as_ref().map(|renewal| renewal.process_id.clone())
    }

    /// The process ID, if the last renewal was sent within `LEASE_WRITE_WINDOW`. AWS calls take no
    /// fencing token, so writes must stop well before a peer can expire the lease.
    pub fn get_writer_id(&self) -> Option<ProcessId> {
        let renewal = self.last_renewal.borrow();
        let is_recent =
            |renewal: &&Renewal| self.cx.now() - renewal.sent_at < timing::LEASE_WRITE_WINDOW;
        renewal.as_ref().filter(is_recent).map(|renewal| renewal.process_id.clone())
    }

    pub fn is_held_by(&self, process_id: &ProcessId) -> bool {
        self.last_renewal.borrow().as_ref().is_some_and(|renewal| renewal.process_id == *process_id)
    }

    /// Writes `heartbeat`. Returns false, and drops the lease, if a peer has deleted the item.
    pub async fn renew_lease(&self, heartbeat: &Heartbeat) -> Result<bool, Diagnostic> {
        let cx = &self.cx.with_retry_timeout(timing::LEASE_RENEWAL_INTERVAL);
        let item_name = CoordinationItem::format_heartbeat_name(&heartbeat.process);
        let heartbeat_item = CoordinationItem::Heartbeat(heartbeat.clone());
        let version = self.last_renewal.borrow().as_ref().map(|renewal| renewal.version);
        let mut condition = version.map_or(WriteCondition::Unconditional, WriteCondition::Version);
        loop {
            let write_future = COORDINATION_ITEMS.put_value(
                cx,
                &self.cluster,
                &item_name,
                &heartbeat_item,
                condition,
            );
            if let Some(version) = write_future.await? {
                let (process_id, sent_at) = (heartbeat.process.clone(), heartbeat.written_at);
                self.last_renewal.replace(Some(Renewal { process_id, version, sent_at }));
                return Ok(true);
            }
            // Only this process writes the item. If it exists, the response to a renewal was lost.
            let Some(stored_item) =
                COORDINATION_ITEMS.get_item(cx, &self.cluster, &item_name).await?
            else {
                self.last_renewal.take();
                return Ok(false);
            };
            condition = WriteCondition::Version(stored_item.version);
        }
    }

    /// Deletes the heartbeat item, so that peers need not wait for the lease to expire.
    pub async fn release_lease(&self) {
        let Some(Renewal { process_id, mut version, .. }) = self.last_renewal.take() else {
            return;
        };
        let (cx, item_name) = (&self.cx, CoordinationItem::format_heartbeat_name(&process_id));
        // A renewal that was in flight may have changed the version.
        while COORDINATION_ITEMS.delete_item(cx, &self.cluster, &item_name, version).await
            == Ok(false)
        {
            let Ok(Some(heartbeat_item)) =
                COORDINATION_ITEMS.get_item(cx, &self.cluster, &item_name).await
            else {
                return;
            };
            version = heartbeat_item.version;
        }
    }
}
