//! Registers and deregisters tasks with target groups and Cloud Map services.

use std::rc::Rc;

use crate::controller::cache::{ReconcileUrgency, ResourceCache, ServiceInventory};
use crate::controller::informer::RegistrationInformer;
use crate::controller::reconciler::admission_delay::compute_registration_cost;
use crate::controller::reconciler::pending_actions::RegistrationQueueKey;
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::controller::reconciler::worker_pool::{WorkerKey, WorkerPool};
use crate::executor::{Context, Permit};
use crate::inventory::RegistrationAction::{Deregister, Register};
use crate::inventory::{
    RegistrationAction, RegistrationState, TrafficSource, build_cloud_map_instance,
};
use crate::model::api::{
    DeregisterInstance, DeregisterTargets, GetOperation, MAX_TARGETS_PER_CALL, RegisterInstance,
    RegisterTargets,
};
use crate::model::{
    ApiError, ApiErrorKind, Diagnostic, OperationId, OperationStatus, RegistryArn, TargetGroupArn,
    TargetHealth, Time, WriteOutcome, timing,
};
use crate::planner::{RegistrationStep, quotas};
use crate::rate_limit::Priority;

/// The error codes of a failed Cloud Map operation that a retry would repeat.
const PERMANENT_ERROR_CODES: [&str; 2] = ["ACCESS_DENIED", "HOSTED_ZONE_NOT_FOUND"];

pub struct RegistrationWorker {
    cx: Context,
    resources: Rc<ResourceCache>,
    inventory: Rc<ServiceInventory>,
    informer: Rc<RegistrationInformer>,
    plan_cache: Rc<PlanCache>,
    pool: Rc<WorkerPool>,
}

impl RegistrationWorker {
    pub fn new(
        cx: &Context,
        resources: &Rc<ResourceCache>,
        inventory: &Rc<ServiceInventory>,
        informer: &Rc<RegistrationInformer>,
        plan_cache: &Rc<PlanCache>,
        pool: &Rc<WorkerPool>,
    ) -> RegistrationWorker {
        RegistrationWorker {
            cx: cx.clone(),
            resources: resources.clone(),
            inventory: inventory.clone(),
            informer: informer.clone(),
            plan_cache: plan_cache.clone(),
            pool: pool.clone(),
        }
    }

    /// Sends the pending steps for `action` in `source`, until there are none.
    pub async fn send_steps(self: &Rc<Self>, action: RegistrationAction, source: &TrafficSource) {
        let queue_key = (action, source.clone());
        let worker_key = WorkerKey::Registration(action, source.clone());
        while self.plan_cache.get_actions().has_registration_steps(&queue_key) {
            let (priority, cost) =
                (self.inventory.get_priority(), compute_registration_cost(action, source));
            let permit = self.pool.acquire_write_permit(&worker_key, priority, cost).await;
            match source {
                TrafficSource::TargetGroup(arn) => {
                    self.send_target_group_request(permit, &queue_key, arn)
                }
                TrafficSource::CloudMapService(arn) => {
                    self.send_cloud_map_request(permit, &queue_key, arn)
                }
            }
        }
    }

    /// Takes up to `max_count` steps from the plan, and marks their registrations as in flight.
    fn begin_steps(&self, key: &RegistrationQueueKey, max_count: usize) -> Vec<RegistrationStep> {
        let mut steps =
            self.plan_cache.take_action(|actions| actions.take_registration_steps(key, max_count));
        steps.retain(|step| {
            (self.inventory)
                .update_registration(step, |registration| registration.begin_call(step.action))
                .is_some()
        });
        steps
    }

    fn send_target_group_request(
        self: &Rc<Self>,
        permit: Permit,
        key: &RegistrationQueueKey,
        arn: &TargetGroupArn,
    ) {
        let (action, source) = key;
        let max_count = self.informer.get_max_batch_size(source).filter(|_| *action == Register);
        let steps = self.begin_steps(key, max_count.unwrap_or(MAX_TARGETS_PER_CALL));
        if steps.is_empty() {
            return;
        }
        let (group, targets) =
            (arn.clone(), steps.iter().map(|step| step.target.clone()).collect());
        let (worker, source) = (self.clone(), source.clone());
        match action {
            Register => self.pool.spawn_response_handler(
                permit.send(RegisterTargets { group, targets }),
                move |response| worker.handle_register_targets(&source, &steps, response),
            ),
            Deregister => self.pool.spawn_response_handler(
                permit.send(DeregisterTargets { group, targets }),
                move |response| match response {
                    Ok(()) => {
                        let state = RegistrationState::Draining { since: worker.cx.now() };
                        worker.finish_steps(&steps, Some(state))
                    }
                    Err(error) => worker.handle_error(&steps, error),
                },
            ),
        }
    }

    fn handle_register_targets(
        &self,
        source: &TrafficSource,
        steps: &[RegistrationStep],
        response: Result<(), ApiError>,
    ) {
        // A quota or one invalid target fails the whole batch, so the retry has half the size.
        let is_divisible = response.as_ref().is_err_and(|error| {
            matches!(error.kind, ApiErrorKind::QuotaReached | ApiErrorKind::Invalid)
        });
        self.informer.set_max_batch_size(source, is_divisible.then_some((steps.len() / 2).max(1)));
        match response {
            Ok(()) => {
                self.finish_steps(steps, Some(RegistrationState::Registered(TargetHealth::Initial)))
            }
            Err(_) if is_divisible && steps.len() > 1 => self.finish_steps(steps, None),
            Err(error) => self.handle_error(steps, error),
        }
    }

    fn send_cloud_map_request(
        self: &Rc<Self>,
        permit: Permit,
        key: &RegistrationQueueKey,
        arn: &RegistryArn,
    ) {
        let Some(step) = self.begin_steps(key, 1).pop() else { return };
        let (record, tasks) = (self.inventory.get_record(), self.inventory.get_tasks());
        let Some(tracked_task) = tasks.tasks.get(&step.task) else { return };
        let revision = record.find_revision(&tracked_task.revision);
        let family = revision.map_or("", |revision| &revision.definition_summary.family);
        let region = self.cx.get_region();
        let instance =
            build_cloud_map_instance(&record.key, region, family, &tracked_task.task, &step.target);
        let (worker, service_arn, sent_at) = (self.clone(), arn.clone(), self.cx.now());
        let action = step.action;
        let handle_response =
            move |response| worker.handle_cloud_map_response(step, sent_at, response);
        match action {
            Register => {
                let token = self.cx.generate_token();
                let request = RegisterInstance { service_arn, instance, token };
                self.pool.spawn_response_handler(permit.send(request), handle_response)
            }
            Deregister => {
                let request = DeregisterInstance { service_arn, instance_id: instance.id };
                self.pool.spawn_response_handler(permit.send(request), handle_response)
            }
        }
    }

    fn handle_cloud_map_response(
        self: Rc<Self>,
        step: RegistrationStep,
        sent_at: Time,
        response: Result<OperationId, ApiError>,
    ) {
        let worker = self.clone();
        match response {
            Ok(operation) => self.pool.spawn_until_revoked(async move {
                let (state, changed_at) = worker.poll_operation(&step, operation, sent_at).await;
                worker.finish_steps_at(&[step], Some(state), changed_at);
            }),
            // This step has not been applied, regardless of the concurrent operation's result.
            Err(ApiError { kind: ApiErrorKind::OperationInProgress(_), .. }) => {
                self.pool.spawn_until_revoked(async move {
                    worker.cx.sleep(timing::MAX_POLL_INTERVAL).await;
                    let state = RegistrationState::Unconfirmed(step.action);
                    worker.finish_steps(&[step], Some(state));
                })
            }
            // The instance is deregistered, or its registration is pending. A later listing
            // determines the state.
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) if step.action == Deregister => {
                let has_unconfirmed_register = (self.inventory)
                    .update_registration(&step, |registration| {
                        registration.has_unconfirmed_register
                    });
                let delay = match has_unconfirmed_register {
                    Some(true) => timing::CLOUD_MAP_OPERATION_TIMEOUT,
                    _ => timing::MAX_POLL_INTERVAL,
                };
                let state = RegistrationState::Draining { since: self.cx.now() + delay };
                self.finish_steps(&[step], Some(state));
            }
            Err(error) => self.handle_error(&[step], error),
        }
    }

    /// Polls `operation` until it ends. Returns the registration's new state, and the time of the
    /// change.
    async fn poll_operation(
        &self,
        step: &RegistrationStep,
        operation: OperationId,
        sent_at: Time,
    ) -> (RegistrationState, Time) {
        let cx = self.cx.with_priority(Priority::BlockingRead);
        let worker_key = WorkerKey::Registration(step.action, step.traffic_source.clone());
        let mut last_pending_at = sent_at;
        loop {
            // Each instance needs its own call, so the interval is longer than that of a listing.
            let interval = (cx.now() - sent_at) / 4;
            cx.sleep(interval.clamp(timing::MIN_POLL_INTERVAL * 2, timing::QUOTA_POLL_INTERVAL))
                .await;
            let requested_at = cx.now();
            match cx.send_with_retry(GetOperation { operation: operation.clone() }).await {
                Ok(OperationStatus::Pending) => last_pending_at = requested_at,
                Ok(OperationStatus::Succeeded) if step.action == Register => {
                    // After a gap in the polls, the success may be old and since have been
                    // reverted.
                    let changed_at = cx.now().min(last_pending_at + timing::READ_CONSISTENCY_DELAY);
                    return (RegistrationState::Registered(TargetHealth::Healthy), changed_at);
                }
                Ok(OperationStatus::Succeeded) => {
                    return (RegistrationState::Deregistered { since: cx.now() }, cx.now());
                }
                Ok(OperationStatus::Failed { code, message }) => {
                    if PERMANENT_ERROR_CODES.contains(&code.as_str()) {
                        self.pool.delay_writes(worker_key);
                        let source = &step.traffic_source;
                        let message =
                            format!("{source} rejected operation {operation}: {code}: {message}");
                        self.inventory.report_permanent_error(Diagnostic::new(message));
                    }
                    cx.sleep(timing::MAX_POLL_INTERVAL).await;
                    break;
                }
                Err(error) if !error.is_rejection() => {}
                Err(error) => {
                    if error.kind != ApiErrorKind::NotFound {
                        self.pool.handle_rejection(worker_key, error);
                    }
                    break;
                }
            }
        }
        (RegistrationState::Unconfirmed(step.action), cx.now())
    }

    fn handle_error(&self, steps: &[RegistrationStep], error: ApiError) {
        let Some(RegistrationStep { action, traffic_source: source, .. }) = steps.first() else {
            return;
        };
        let (outcome, unconfirmed_state) =
            (error.get_write_outcome(), RegistrationState::Unconfirmed(*action));
        self.finish_steps(
            steps,
            (outcome == WriteOutcome::Unknown).then(|| unconfirmed_state.clone()),
        );
        let worker_key = WorkerKey::Registration(*action, source.clone());
        match error.kind {
            ApiErrorKind::NotFound => {
                self.pool.delay_writes(worker_key);
                self.resources.mark_traffic_source_missing(source.clone());
            }
            ApiErrorKind::QuotaReached => {
                self.pool.delay_writes(worker_key);
                let resources = self.resources.get_resources();
                let source_quotas = quotas::list_registration_quotas(source, None, &resources);
                self.informer.set_exhausted_quota(source, source_quotas.into_iter().next());
            }
            // ELB does not deregister a target that it finds invalid, such as a terminated
            // instance.
            ApiErrorKind::Invalid
                if *action == Deregister && error.message.contains("InvalidTarget") =>
            {
                self.pool.delay_writes(worker_key);
                self.finish_steps(steps, Some(unconfirmed_state));
            }
            _ if outcome == WriteOutcome::Rejected => self.pool.handle_rejection(worker_key, error),
            _ => {}
        }
    }

    fn finish_steps(&self, steps: &[RegistrationStep], state: Option<RegistrationState>) {
        self.finish_steps_at(steps, state, self.cx.now());
    }

    /// Ends the calls of `steps`. With a `state` of `None`, each registration keeps its current
    /// state.
    fn finish_steps_at(
        &self,
        steps: &[RegistrationStep],
        state: Option<RegistrationState>,
        changed_at: Time,
    ) {
        for step in steps {
            if let Some(RegistrationState::Registered(_)) = state {
                self.informer.set_exhausted_quota(&step.traffic_source, None);
            }
            self.inventory.update_registration(step, |registration| {
                registration.finish_call(state.clone(), changed_at)
            });
        }
        self.inventory.request_reconcile(ReconcileUrgency::Debounced);
    }
}
