//! Watches a service's record, whichever process reconciles the service.

use std::rc::Rc;

use super::coordinator::ClusterCoordinator;
use crate::controller::cache::ServiceInventory;
use crate::executor::Context;
use crate::model::api::{VersionToken, WriteCondition};
use crate::model::{Diagnostic, Phase, ServiceKey, ServiceStatus, Time, timing};
use crate::rollout::ServiceRecord;
use crate::store::{COORDINATION_ITEMS, CoordinationItem, SERVICES};

/// The watcher's copy of a record.
struct WatchedRecord {
    record: Option<Rc<ServiceRecord>>,
    /// `None` if the next read is due immediately.
    read_at: Option<Time>,
    /// The version in the local inventory at the last `copy_from_inventory`.
    inventory_version: Option<VersionToken>,
    /// From the owner's status at the last read: generation, phase, and whether any task was ready.
    reported_progress: Option<(u64, Phase, bool)>,
}

impl WatchedRecord {
    /// Returns false if `inventory` has an earlier generation than this copy. Then its record is
    /// stale, or the state table has been restored or deleted.
    fn copy_from_inventory(&mut self, inventory: &ServiceInventory, now: Time) -> bool {
        let (record, version) = (inventory.get_record(), inventory.get_record_version());
        let is_new_version = self.inventory_version.replace(version) != Some(version);
        let generation = self.record.as_ref().map_or(0, |record| record.current_rollout.generation);
        let is_current = generation <= record.current_rollout.generation;
        if is_current {
            self.read_at = Some(now);
            if is_new_version {
                self.record = Some(record);
            }
        }
        is_current
    }

    /// While the owner reports a `status`, the record changes only together with that status. So an
    /// unchanged status lengthens the polling interval.
    async fn read_record_if_due(
        &mut self,
        cx: &Context,
        key: &ServiceKey,
        status: Option<ServiceStatus>,
    ) -> Result<(), Diagnostic> {
        let progress =
            status.map(|status| (status.generation, status.phase, status.tasks.ready_count > 0));
        let interval = match progress.is_some() && progress == self.reported_progress {
            true => timing::RECORD_POLL_INTERVAL / 2,
            false => timing::MAX_POLL_INTERVAL,
        };
        if self.read_at.is_none_or(|read_at| cx.now() - read_at >= interval) {
            self.read_at = Some(cx.now());
            let cx = cx.with_retry_timeout(timing::OPTIONAL_READ_TIMEOUT);
            let record = SERVICES.get_value(&cx, &key.cluster, &key.name).await?;
            self.record = record.map(|record| Rc::new(record.value));
            (self.inventory_version, self.reported_progress) = (None, progress);
        }
        Ok(())
    }
}

/// Calls `evaluate_record` whenever the record of `key` may have changed, until it returns `Some`.
///
/// `evaluate_record` receives the record, or `None` if there is none, and the latest status if this
/// process reconciles the service. With an `initial_record`, the first read is deferred by one
/// interval.
pub async fn watch_record<T>(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    key: &ServiceKey,
    initial_record: Option<ServiceRecord>,
    mut evaluate_record: impl FnMut(Option<&ServiceRecord>, Option<ServiceStatus>) -> Option<T>,
) -> Result<T, Diagnostic> {
    let inventories = coordinator.get_inventories();
    let mut watched_record = WatchedRecord {
        read_at: initial_record.is_some().then(|| cx.now()),
        record: initial_record.map(Rc::new),
        inventory_version: None,
        reported_progress: None,
    };
    let mut last_inventory = None;
    loop {
        // The inventory of a service that has just been released holds the rollout's outcome.
        let inventory = inventories.find_inventory(key).or(last_inventory.take());
        let is_current = (inventory.as_ref())
            .is_some_and(|inventory| watched_record.copy_from_inventory(inventory, cx.now()));
        if !is_current {
            match watched_record
                .read_record_if_due(cx, key, coordinator.get_service_status(key))
                .await
            {
                Err(error) if !error.is_transient() => return Err(error),
                Err(_) if watched_record.record.is_none() => {
                    watched_record.read_at = None;
                    continue;
                }
                Ok(()) | Err(_) => {}
            }
        }
        let status = inventory.and_then(|inventory| inventory.get_status());
        if let Some(result) = evaluate_record(watched_record.record.as_deref(), status) {
            return Ok(result);
        }
        last_inventory = inventories.find_inventory(key);
        let deadline = cx.now() + timing::MAX_POLL_INTERVAL;
        match &last_inventory {
            Some(inventory)
                if watched_record.inventory_version != Some(inventory.get_record_version()) => {}
            Some(inventory) if is_current => inventory.get_record_signal().listen().await,
            Some(inventory) => {
                cx.run_with_deadline(deadline, inventory.get_record_signal().listen()).await;
            }
            None => {
                let is_claimed = || inventories.has_inventory(key);
                let claim_acquisition = coordinator.get_change_signal().wait_until(is_claimed);
                cx.run_with_deadline(deadline, claim_acquisition).await;
            }
        }
    }
}

/// Notifies the owner of `key`, or the cluster's leader, that the service's record has changed.
pub async fn publish_change_notification(cx: &Context, key: &ServiceKey) -> Result<(), Diagnostic> {
    let notification_item = CoordinationItem::RecordChanged(key.name.to_string());
    let (item_name, condition) = (notification_item.format_name(), WriteCondition::Unconditional);
    COORDINATION_ITEMS
        .put_value(cx, &key.cluster, &item_name, &notification_item, condition)
        .await
        .map(drop)
}
