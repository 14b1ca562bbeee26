//! The only `match` on `Scheduler` in `controller`.

use std::rc::Rc;

use super::recovery::{RecoveryInput, recover_ecs_service, recover_standalone_tasks};
use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::controller::informer::{DeploymentTracker, WatchSet};
use crate::executor::Context;
use crate::model::{ApiError, Scheduler};
use crate::rollout::{DeploymentRef, ServiceRecord};

/// The scheduler-specific state of one service. Clones share it.
#[derive(Clone)]
pub enum SchedulerBackend {
    /// ecs-roll launches, registers and stops standalone tasks. All state is in the inventory.
    Direct,
    /// ecs-roll updates an ECS service, and tracks the resulting deployment.
    Native(Rc<DeploymentTracker>),
}

impl SchedulerBackend {
    pub fn new(cx: &Context, cache: &AwsCache, inventory: &Rc<ServiceInventory>) -> Self {
        match inventory.get_record().scheduler {
            Scheduler::Direct => SchedulerBackend::Direct,
            Scheduler::Native => {
                let tracker = DeploymentTracker::new(cx, cache.get_resource_cache(), inventory);
                SchedulerBackend::Native(Rc::new(tracker))
            }
        }
    }

    pub fn get_deployment_tracker(&self) -> Option<&Rc<DeploymentTracker>> {
        match self {
            SchedulerBackend::Direct => None,
            SchedulerBackend::Native(tracker) => Some(tracker),
        }
    }

    pub fn build_watch_set(
        &self,
        cx: &Context,
        cache: &Rc<AwsCache>,
        inventory: &Rc<ServiceInventory>,
    ) -> WatchSet {
        WatchSet::new(cx, cache, inventory, self.get_deployment_tracker())
    }

    /// Reads the service's live state into `input.inventory`, before the first plan.
    pub async fn recover_inventory(
        &self,
        cx: &Context,
        cache: &AwsCache,
        input: &RecoveryInput<'_>,
    ) -> Result<(), ApiError> {
        match self {
            SchedulerBackend::Direct => recover_standalone_tasks(cx, cache, input).await,
            SchedulerBackend::Native(tracker) => {
                recover_ecs_service(cx, input.inventory, tracker).await
            }
        }
    }

    /// Resets the deployment tracker if the record in `inventory` differs from `previous_record` in its
    /// deployment, or in its generation or state (`has_transitioned`).
    pub fn handle_record_change(
        &self,
        inventory: &ServiceInventory,
        previous_record: &ServiceRecord,
        has_transitioned: bool,
    ) {
        let rollout = &inventory.get_record().current_rollout;
        if let SchedulerBackend::Native(tracker) = self
            && (has_transitioned
                || previous_record.current_rollout.deployment != rollout.deployment)
        {
            let is_linked = matches!(rollout.deployment, Some(DeploymentRef::Linked(_)));
            inventory.update_observations(|observations| observations.has_launched |= is_linked);
            tracker.reset_deployment(has_transitioned && rollout.get_outcome().is_none());
        }
    }

    pub fn can_send_mutation(&self) -> bool {
        self.get_deployment_tracker().is_some_and(|tracker| tracker.can_send_mutation())
    }

    /// Reserves the rate-limit tokens that ECS's scheduler needs for its next launches.
    pub fn update_reservations(&self) {
        if let SchedulerBackend::Native(tracker) = self {
            tracker.reserve_tokens();
        }
    }

    pub fn release_reservations(&self) {
        if let SchedulerBackend::Native(tracker) = self {
            tracker.release_tokens();
        }
    }
}
