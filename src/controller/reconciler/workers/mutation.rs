//! Sends a native service's CreateService, UpdateService and DeleteService calls.

use std::rc::Rc;

use futures::TryFutureExt;

use super::definitions::DefinitionWorker;
use super::log_options::{find_hashed_log_options, load_log_options, restore_log_options};
use crate::controller::cache::{ResourceCache, ServiceInventory};
use crate::controller::informer::{DeploymentTracker, ReadBarrier};
use crate::controller::reconciler::admission_delay::compute_mutation_cost;
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::controller::reconciler::worker_pool::{WorkerKey, WorkerPool};
use crate::executor::{Context, Permit};
use crate::model::api::{CreateService, DeleteService, UpdateService};
use crate::model::{
    ApiError, ApiErrorKind, Diagnostic, EcsService, LogOptions, WriteOutcome, timing,
};
use crate::planner::{MutationKind, ServiceMutation};
use crate::rate_limit::Cost;
use crate::rollout::Rollout;

pub struct MutationWorker {
    cx: Context,
    resources: Rc<ResourceCache>,
    inventory: Rc<ServiceInventory>,
    tracker: Rc<DeploymentTracker>,
    plan_cache: Rc<PlanCache>,
    pool: Rc<WorkerPool>,
    definition_worker: Rc<DefinitionWorker>,
}

impl MutationWorker {
    pub fn new(
        cx: &Context,
        resources: &Rc<ResourceCache>,
        inventory: &Rc<ServiceInventory>,
        tracker: &Rc<DeploymentTracker>,
        plan_cache: &Rc<PlanCache>,
        pool: &Rc<WorkerPool>,
        definition_worker: Rc<DefinitionWorker>,
    ) -> MutationWorker {
        MutationWorker {
            cx: cx.clone(),
            resources: resources.clone(),
            inventory: inventory.clone(),
            tracker: tracker.clone(),
            plan_cache: plan_cache.clone(),
            pool: pool.clone(),
            definition_worker,
        }
    }

    pub async fn send_mutations(self: &Rc<Self>) {
        let get_pending_cost = || {
            self.plan_cache.get_actions().get_mutation().map(|mutation| self.compute_cost(mutation))
        };
        while let Some(cost) = get_pending_cost() {
            let (priority, operation) = (self.inventory.get_priority(), cost.api);
            let log_options = match self.load_pending_log_options().await {
                Ok(log_options) => log_options,
                Err(error) => {
                    if !error.is_transient() {
                        self.inventory.report_permanent_error(error);
                    }
                    self.cx.sleep(timing::REJECTED_RETRY_DELAY).await;
                    continue;
                }
            };
            let permit = self.pool.acquire_write_permit(&WorkerKey::Mutation, priority, cost).await;
            // The plan may have changed during the wait, to another operation or other log options.
            let mutation = self.plan_cache.take_action(|actions| {
                actions.take_mutation_if(|mutation| {
                    self.compute_cost(mutation).api == operation
                        && restore_log_options(mutation, log_options.as_ref())
                })
            });
            if let Some(mutation) = mutation {
                self.send_mutation(permit, mutation);
            }
        }
    }

    fn compute_cost(&self, mutation: &ServiceMutation) -> Cost {
        let (record, resources) = (self.inventory.get_record(), self.resources.get_resources());
        compute_mutation_cost(&record, &resources, mutation)
    }

    async fn load_pending_log_options(&self) -> Result<Option<LogOptions>, Diagnostic> {
        let hashed_options =
            self.plan_cache.get_actions().get_mutation().and_then(find_hashed_log_options);
        match hashed_options {
            Some(hashed_options) => {
                load_log_options(&self.cx, &self.inventory, &hashed_options).await.map(Some)
            }
            None => Ok(None),
        }
    }

    fn send_mutation(self: &Rc<Self>, permit: Permit, mutation: ServiceMutation) {
        self.tracker.set_read_barrier(ReadBarrier::WriteInFlight);
        let (worker, record) = (self.clone(), self.inventory.get_record());
        let (key, token) = (record.key.clone(), record.current_rollout.request_token.clone());
        let prepaid_launch_count = mutation.launches.iter().map(|(_, task_count)| task_count).sum();
        let handle_response = move |response| {
            let barrier =
                worker.handle_response(response, &record.current_rollout, prepaid_launch_count);
            worker.tracker.set_read_barrier(barrier);
        };
        match mutation.kind {
            MutationKind::Create(fields) => {
                let response = permit.send(CreateService { key, token, fields }).map_ok(Some);
                self.pool.spawn_response_handler(response, handle_response)
            }
            MutationKind::Update(fields) => {
                let response = permit.send(UpdateService { key, fields }).map_ok(Some);
                self.pool.spawn_response_handler(response, handle_response)
            }
            MutationKind::Delete => {
                let response = permit.send(DeleteService { key }).map_ok(|()| None);
                self.pool.spawn_response_handler(response, handle_response)
            }
        }
    }

    /// Handles the `response` to a mutation that was planned for `rollout`. Returns the barrier for
    /// the reads that may justify the next mutation.
    fn handle_response(
        &self,
        response: Result<Option<EcsService>, ApiError>,
        rollout: &Rollout,
        prepaid_launch_count: u32,
    ) -> ReadBarrier {
        let (record, now) = (self.inventory.get_record(), self.cx.now());
        let is_current = record.current_rollout.request_token == rollout.request_token
            && record.current_rollout.state == rollout.state;
        match response {
            Ok(Some(ref service))
                if is_current && let Some(deployment) = service.get_primary_deployment() =>
            {
                self.tracker.observe_mutation_response(service, deployment, prepaid_launch_count);
                ReadBarrier::After(now)
            }
            Ok(None) => ReadBarrier::After(now),
            // The mutation may have been applied and is not idempotent, so a read must precede a
            // retry.
            Ok(Some(_))
            | Err(ApiError { kind: ApiErrorKind::Conflict | ApiErrorKind::NotFound, .. }) => {
                ReadBarrier::After(now + timing::QUOTA_POLL_INTERVAL)
            }
            Err(error) => match error.get_write_outcome() {
                WriteOutcome::NotApplied => ReadBarrier::Open,
                WriteOutcome::Unknown => {
                    (self.inventory).update_observations(|observations| {
                        observations.has_launched |= is_current
                    });
                    ReadBarrier::After(now + timing::READ_CONSISTENCY_DELAY)
                }
                WriteOutcome::Rejected => {
                    let key = WorkerKey::Mutation;
                    match record.get_desired_revision().map(|revision| revision.definition.clone())
                    {
                        Some(arn) => {
                            self.definition_worker.handle_launch_rejection(key, arn, error)
                        }
                        None => self.pool.handle_rejection(key, error),
                    }
                    ReadBarrier::After(now)
                }
            },
        }
    }
}
