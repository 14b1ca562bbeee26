//! Watches the record of the `dependsOn` service that blocks a rollout. The planner evaluates it.

use std::convert::Infallible;
use std::future::pending;

use crate::controller::cache::{ReconcileUrgency, ServiceInventory};
use crate::controller::coordination::{ClusterCoordinator, CoordinatorRegistry, watch_record};
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::executor::{Context, run_until_cancelled};
use crate::model::{IdempotencyToken, ServiceKey, timing};
use crate::planner::{DependencyObservation, RolloutObservations};
use crate::rollout::ServiceRecord;

/// Watches each plan's `pending_dependency`, until a plan has none.
pub async fn watch_dependencies(
    cx: &Context,
    coordinators: &CoordinatorRegistry,
    inventory: &ServiceInventory,
    plan_cache: &PlanCache,
) {
    // A new generation discards the observations, so its request token restarts the watch.
    let get_watched_dependency = || {
        let dependency = plan_cache.get_actions().get_pending_dependency()?.clone();
        Some((dependency, inventory.get_record().current_rollout.request_token.clone()))
    };
    while let Some(watched_dependency) = get_watched_dependency() {
        let (dependency, request_token) = &watched_dependency;
        let coordinator = coordinators.get_coordinator(&dependency.cluster);
        let watch_future = async {
            observe_dependency(cx, &coordinator, inventory, dependency, request_token).await;
            pending::<()>().await
        };
        let dependency_changed = inventory
            .get_plan_signal()
            .wait_until(|| get_watched_dependency().as_ref() != Some(&watched_dependency));
        run_until_cancelled(dependency_changed, watch_future).await;
    }
}

/// Stores each version of the record of `dependency`, for the rollout with `request_token`. Returns
/// after storing `ReadFailed` or `NoOwner`.
async fn observe_dependency(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    inventory: &ServiceInventory,
    dependency: &ServiceKey,
    request_token: &IdempotencyToken,
) {
    let store_observation = |update: &dyn Fn(&mut RolloutObservations) -> bool| {
        if inventory.get_record().current_rollout.request_token == *request_token
            && inventory.update_observations(update)
        {
            inventory.request_reconcile(ReconcileUrgency::Immediate);
        }
    };
    let store_record = |record: Option<&ServiceRecord>, _| {
        store_observation(&|observations| {
            observations.observe_dependency_record(dependency, record)
        });
        None::<Infallible>
    };
    let watch_future = watch_record(cx, coordinator, dependency, None, store_record);
    let observation =
        match run_until_cancelled(wait_until_unowned(cx, coordinator, dependency), watch_future)
            .await
        {
            Some(Err(error)) => DependencyObservation::ReadFailed(error),
            None => DependencyObservation::NoOwner,
        };
    store_observation(&|observations| {
        observations.dependencies.insert(dependency.clone(), observation.clone());
        true
    });
}

/// Completes when `dependency` has had no owner process for `DEPENDENCY_OWNER_TIMEOUT`.
async fn wait_until_unowned(
    cx: &Context,
    coordinator: &ClusterCoordinator,
    dependency: &ServiceKey,
) {
    let mut last_owned_at = cx.now();
    while cx.now() - last_owned_at < timing::DEPENDENCY_OWNER_TIMEOUT {
        cx.sleep(timing::RECORD_POLL_INTERVAL).await;
        if coordinator.has_claim_request(&dependency.name)
            || coordinator.has_live_owner(&dependency.name).await != Ok(false)
        {
            last_owned_at = cx.now();
        }
    }
}
