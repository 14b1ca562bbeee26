//! Persists launch intents and targets before the calls that need them.

use crate::controller::cache::{ReconcileUrgency, ServiceInventory};
use crate::controller::reconciler::claim_writer::ClaimWriter;
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::executor::Context;
use crate::inventory::has_unpersisted_intents;
use crate::model::timing;

/// Writes the claim immediately if a call is blocked on it, and otherwise after
/// `CLAIM_CLEANUP_INTERVAL`. Returns when the claim is up to date.
pub async fn persist_intents(
    cx: &Context,
    inventory: &ServiceInventory,
    plan_cache: &PlanCache,
    claim_writer: &ClaimWriter,
) {
    loop {
        let is_blocking = || has_unpersisted_intents(&inventory.get_tasks());
        let deadline = cx.now() + timing::CLAIM_CLEANUP_INTERVAL;
        cx.run_with_deadline(deadline, inventory.get_plan_signal().wait_until(is_blocking)).await;
        match claim_writer.persist_intents().await {
            Ok(true) if plan_cache.get_actions().is_blocked_on_intents() => {
                inventory.request_reconcile(ReconcileUrgency::Immediate)
            }
            Ok(true) => inventory.request_reconcile(ReconcileUrgency::Debounced),
            Ok(false) => return,
            Err(error) => {
                if !error.is_transient() {
                    inventory.report_permanent_error(error);
                }
                cx.sleep(timing::REJECTED_RETRY_DELAY).await;
            }
        }
    }
}
