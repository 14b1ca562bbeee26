//! Runs the address lookups that a plan requires before it deregisters a stopped task's target.

use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::controller::informer::look_up_address_owners;
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::executor::Context;
use crate::model::timing;

pub async fn resolve_address_owners(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    plan_cache: &PlanCache,
) {
    loop {
        let lookups = plan_cache.get_actions().get_address_lookups().to_vec();
        if lookups.is_empty() {
            return;
        }
        match look_up_address_owners(cx, cache, inventory, &lookups).await {
            Ok(()) => plan_cache.refresh_plan(),
            Err(error) if error.is_transient() => cx.sleep(timing::MAX_POLL_INTERVAL).await,
            Err(error) => {
                inventory.report_permanent_error(error);
                cx.sleep(timing::REJECTED_RETRY_DELAY).await;
            }
        }
    }
}
