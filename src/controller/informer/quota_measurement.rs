//! Measures the quotas that block a service's launches, or soon could.

use itertools::Itertools;

use crate::controller::cache::{AwsCache, ReconcileUrgency, ServiceInventory};
use crate::executor::Context;
use crate::model::{ApiOperation, Limit, timing};

/// Runs one round of measurements, and then sleeps for `MIN_POLL_INTERVAL`.
pub async fn measure_quotas(cx: &Context, cache: &AwsCache, inventory: &ServiceInventory) {
    let (resources, record) = (cache.get_resource_cache(), inventory.get_record());
    let exhausted_limit =
        inventory.get_plan_summary().exhausted_quota.as_ref().map(|quota| quota.limit);
    let max_age = match exhausted_limit {
        Some(Limit::SubnetAddresses | Limit::Interfaces) => timing::MIN_POLL_INTERVAL * 2,
        _ => timing::MAX_OBSERVATION_AGE,
    };
    let subnets = record.get_desired_revision().map(|revision| revision.fields.get_subnets());
    let has_measured = resources.refresh_subnets(subnets.unwrap_or_default(), max_age).await;
    if has_measured.is_some() {
        inventory.request_reconcile(ReconcileUrgency::Debounced);
    }
    if cx.with_rate_limiter(|limiter| limiter.get_persistent_error(ApiOperation::RunTask).is_some())
    {
        // The account's burst may be smaller than one batch, and its first read may have failed.
        let record = inventory.get_record();
        let fields = record.get_desired_revision().map(|revision| &revision.fields);
        resources.load_quotas(&fields.into_iter().collect_vec(), timing::RESYNC_INTERVAL).await;
    }
    match exhausted_limit {
        Some(Limit::Interfaces) if has_measured == Some(true) => {
            resources.measure_network_interfaces().await
        }
        Some(Limit::FargateVcpus | Limit::SpotVcpus | Limit::Provisioning) => {
            // The interval grows with the page count, to stay within the background read rate.
            let cluster_tasks = cache.get_cluster_tasks(&inventory.get_key().cluster);
            let interval = timing::ACTIVE_TARGET_POLL_INTERVAL
                + timing::MAX_POLL_INTERVAL * cluster_tasks.estimate_page_count() / 4;
            let _ = cluster_tasks.refresh_tasks(cx.now() - interval).await;
        }
        _ => {}
    }
    cx.sleep(timing::MIN_POLL_INTERVAL).await;
}
