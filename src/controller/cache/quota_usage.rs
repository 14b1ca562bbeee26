//! The process-wide quota usage, to which each reconciler and informer publishes its own part.

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use futures::future::join_all;

use super::inventory_registry::InventoryRegistry;
use super::service_inventory::ReconcileUrgency;
use crate::executor::Context;
use crate::inventory::{QuotaConsumer, QuotaKey, QuotaUsage, Usage};
use crate::model::api::GetMetricStatistics;
use crate::model::{CapacityPool, timing};
use crate::planner::quotas;

pub struct QuotaCache {
    cx: Context,
    inventories: Rc<InventoryRegistry>,
    usage: RefCell<QuotaUsage>,
}

impl QuotaCache {
    pub fn new(cx: &Context, inventories: &Rc<InventoryRegistry>) -> QuotaCache {
        QuotaCache { cx: cx.clone(), inventories: inventories.clone(), usage: RefCell::default() }
    }

    pub fn get_usage(&self) -> Ref<'_, QuotaUsage> {
        self.usage.borrow()
    }

    pub fn update_usage<T>(&self, update: impl FnOnce(&mut QuotaUsage) -> T) -> T {
        update(&mut self.usage.borrow_mut())
    }

    /// Replaces the part of the usage that is attributed to `consumer`.
    pub fn publish_usage(&self, consumer: &QuotaConsumer, usage: Usage) {
        self.usage.borrow_mut().set_usage(consumer, usage);
    }

    /// Stores a measurement of `quota`. The measurement includes the new tasks that services have
    /// been counting against `quota`, so those services are replanned to drop them.
    pub fn record_measurement(&self, quota: QuotaKey, available_count: u32) {
        let mut usage = self.usage.borrow_mut();
        for consumer in usage.iter_consumers() {
            if let QuotaConsumer::Service(key) = consumer
                && usage.get_units_used_by(consumer, &quota) > 0
                && let Some(inventory) = self.inventories.find_inventory(key)
            {
                inventory.request_reconcile(ReconcileUrgency::Debounced);
            }
        }
        usage.set_available_units(quota, available_count);
    }

    /// Handles a launch that AWS rejected for `quota`. The limit is inferred to be the current
    /// usage, counting observed tasks and excluding planned launches.
    pub fn infer_limit(&self, quota: QuotaKey) {
        let mut inventories = self.inventories.list_inventories();
        inventories.retain(|inventory| inventory.has_standalone_tasks());
        let tasks: Vec<_> = inventories.iter().map(|inventory| inventory.get_tasks()).collect();
        let keys = inventories.iter().map(|inventory| inventory.get_key());
        let services = keys.zip(tasks.iter().map(|tasks| &**tasks));
        let mut usage = self.usage.borrow_mut();
        let limit = quotas::infer_limit(&usage, &quota, services);
        usage.record_inferred_limit(quota, limit, self.cx.now());
    }

    /// Reads the account's vCPU usage from CloudWatch, for each capacity pool with a known quota.
    pub async fn read_vcpu_usage_metrics(&self) -> Usage {
        let cx = &self.cx.with_retry_timeout(timing::OPTIONAL_READ_TIMEOUT);
        let read_futures = [CapacityPool::Fargate, CapacityPool::Spot].map(|pool| async move {
            let quota = quotas::get_vcpu_quota(pool)?;
            cx.with_rate_limiter(|limiter| limiter.get_quota(quota.limit))?;
            let request =
                GetMetricStatistics { is_spot: pool == CapacityPool::Spot, now: cx.now() };
            let deadline = cx.now() + timing::OPTIONAL_READ_TIMEOUT;
            let vcpus =
                cx.run_with_deadline(deadline, cx.send_with_retry(request)).await?.ok()??;
            let cpu_units = (vcpus * f64::from(quota.get_unit_scale())) as u32;
            Some((quota, cpu_units))
        });
        join_all(read_futures).await.into_iter().flatten().collect()
    }

    /// Attributes the part of `metric_usage` that exceeds the counted tasks to other clusters, for
    /// `USAGE_METRIC_TTL`.
    pub fn record_external_usage(self: &Rc<Self>, mut metric_usage: Usage) {
        for (quota, units) in &mut metric_usage {
            *units = units.saturating_sub(self.usage.borrow().get_used_units(quota));
        }
        self.publish_usage(&QuotaConsumer::OtherClusters, metric_usage);
        let cache = self.clone();
        self.cx.spawn(async move {
            cache.cx.sleep(timing::USAGE_METRIC_TTL).await;
            cache.publish_usage(&QuotaConsumer::OtherClusters, Usage::new());
        });
    }
}
