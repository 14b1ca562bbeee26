//! Tracks the ECS deployment that carries out a native service's rollout.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::read_barrier::ReadBarrier;
use super::scheduler_tokens::{
    LimitTokens, SchedulerTokens, compute_scheduler_tokens, count_launches,
};
use crate::controller::cache::{
    ReconcileUrgency, ResourceCache, ServiceInventory, TaskObservation,
};
use crate::executor::{Context, Signal};
use crate::inventory::{TargetListing, TrackedTask, mirror_registrations};
use crate::model::api::TaskFilter;
use crate::model::{Deployment, DeploymentId, DeploymentState, EcsService, TaskId, Time, timing};
use crate::planner::EcsServiceObservation;
use crate::planner::native::LAUNCH_BATCH_SIZE;
use crate::rollout::DeploymentRef;

pub struct DeploymentTracker {
    cx: Context,
    resources: Rc<ResourceCache>,
    inventory: Rc<ServiceInventory>,
    last_mutation: RefCell<LastMutation>,
    progress: RefCell<DeploymentProgress>,
    tokens: RefCell<SchedulerTokens>,
    /// Notified when the deployment's counts show tasks that have not been described.
    discovery_required: Signal,
}

/// The state of this process's last CreateService, UpdateService or DeleteService call.
#[derive(Default)]
struct LastMutation {
    read_barrier: ReadBarrier,
    response: Option<MutationResponse>,
}

struct MutationResponse {
    deployment_id: DeploymentId,
    desired_count: u32,
    received_at: Time,
}

impl LastMutation {
    /// A read is stale if it precedes the barrier, or if it contradicts `response` within
    /// `READ_CONSISTENCY_DELAY`.
    fn is_read_stale(&self, service: Option<&EcsService>, requested_at: Time) -> bool {
        let is_contradicted = |response: &MutationResponse| {
            let is_consistent = service.is_some_and(|service| {
                service.desired_count == response.desired_count
                    && (service.deployments.iter())
                        .any(|deployment| deployment.id == response.deployment_id)
            });
            requested_at - response.received_at < timing::READ_CONSISTENCY_DELAY && !is_consistent
        };
        !self.read_barrier.is_read_accepted(requested_at)
            || self.response.as_ref().is_some_and(is_contradicted)
    }
}

/// Reset whenever the record refers to another deployment.
#[derive(Default)]
struct DeploymentProgress {
    tracked_since: Time,
    polled_at: Time,
    /// The tasks that have been described, including those of other deployments.
    described_task_ids: FxHashSet<TaskId>,
    /// The deployment's `failed_task_count` at the last discovery.
    described_failure_count: u32,
    was_in_progress: bool,
}

impl DeploymentTracker {
    pub fn new(
        cx: &Context,
        resources: &Rc<ResourceCache>,
        inventory: &Rc<ServiceInventory>,
    ) -> DeploymentTracker {
        DeploymentTracker {
            cx: cx.clone(),
            resources: resources.clone(),
            inventory: inventory.clone(),
            last_mutation: RefCell::default(),
            progress: RefCell::default(),
            tokens: RefCell::default(),
            discovery_required: Signal::default(),
        }
    }

    pub(super) fn get_inventory(&self) -> &ServiceInventory {
        &self.inventory
    }

    /// The ID in the record or, until the record has one, the ID in the last mutation's response.
    fn get_deployment_id(&self) -> Option<DeploymentId> {
        match &self.inventory.get_record().current_rollout.deployment {
            Some(DeploymentRef::Linked(id)) => Some(id.clone()),
            _ => self.inventory.get_observations().created_deployment.clone(),
        }
    }

    /// The last observation of the deployment. `None` once the rollout has finished.
    pub(super) fn get_deployment(&self) -> Option<Deployment> {
        let observations = self.inventory.get_observations();
        let deployment = observations.ecs_service.as_ref()?.tracked_deployment.as_ref();
        deployment.filter(|_| !self.inventory.is_rollout_finished()).cloned()
    }

    /// Whether the observed ECS service reflects the last mutation, so that another may be planned.
    pub fn can_send_mutation(&self) -> bool {
        let read_barrier = self.last_mutation.borrow().read_barrier;
        (self.inventory.get_observations().ecs_service.as_ref())
            .is_some_and(|observation| read_barrier.is_read_accepted(observation.observed_at))
    }

    pub fn set_read_barrier(&self, read_barrier: ReadBarrier) {
        self.last_mutation.borrow_mut().read_barrier = read_barrier;
    }

    /// Starts tracking `deployment`, the primary deployment of the `service` that a mutation
    /// returned. The mutation's permit included the tokens for `prepaid_launch_count` launches.
    pub fn observe_mutation_response(
        &self,
        service: &EcsService,
        deployment: &Deployment,
        prepaid_launch_count: u32,
    ) {
        let received_at = self.cx.now();
        self.inventory.update_observations(|observations| {
            observations.created_deployment = Some(deployment.id.clone());
            observations.has_launched = true;
        });
        self.last_mutation.borrow_mut().response = Some(MutationResponse {
            deployment_id: deployment.id.clone(),
            desired_count: service.desired_count,
            received_at,
        });
        let launch_count = count_launches(deployment) + prepaid_launch_count;
        self.tokens.borrow_mut().set_charged_launch_count(launch_count);
        self.store_observation(Some(service.clone()), received_at);
    }

    /// Discards the state of the previous deployment. With `has_new_desired_state`, also discards
    /// the observed ECS service.
    pub fn reset_deployment(&self, has_new_desired_state: bool) {
        self.inventory.update_tasks(|inventory| inventory.tasks.clear());
        let tracked_since = self.cx.now();
        self.progress.replace(DeploymentProgress { tracked_since, ..Default::default() });
        let previous_observation = self.inventory.update_observations(|observations| {
            observations.created_deployment = None;
            observations.ecs_service.take()
        });
        if has_new_desired_state {
            self.tokens.borrow_mut().set_charged_launch_count(0);
        } else if let Some(previous_observation) = previous_observation {
            self.store_observation(previous_observation.service, previous_observation.observed_at);
        }
    }

    pub(super) fn is_poll_due(&self, now: Time) -> bool {
        let DeploymentProgress { tracked_since, polled_at, .. } = *self.progress.borrow();
        let interval = match self.get_deployment_id() {
            Some(_) => timing::compute_poll_interval(now - tracked_since),
            None => timing::MAX_POLL_INTERVAL,
        };
        self.inventory.get_observations().ecs_service.is_none()
            || now - polled_at + timing::MIN_POLL_INTERVAL / 2 >= interval
    }

    /// Applies a DescribeServices result, unless it is stale. `service` is `None` if it was
    /// MISSING.
    pub(super) fn observe_service(&self, service: Option<&EcsService>, requested_at: Time) {
        self.progress.borrow_mut().polled_at = requested_at;
        if !self.last_mutation.borrow().is_read_stale(service, requested_at) {
            self.store_observation(service.cloned(), requested_at);
        }
    }

    fn store_observation(&self, service: Option<EcsService>, observed_at: Time) {
        let tracked_id = self.get_deployment_id();
        let is_tracked = |deployment: &Deployment| Some(&deployment.id) == tracked_id.as_ref();
        let deployments = service.as_ref().map_or(&[][..], |service| &service.deployments);
        let deployment = deployments.iter().find(|deployment| is_tracked(deployment)).cloned();
        let is_superseded = tracked_id.is_some() && !deployments.first().is_some_and(is_tracked);
        self.progress.borrow_mut().was_in_progress |= (deployment.as_ref())
            .is_some_and(|deployment| deployment.state == Some(DeploymentState::InProgress));
        self.inventory.update_observations(|observations| {
            let (previous_deployment, missing_since) =
                (observations.ecs_service.take()).map_or((None, None), |last_observation| {
                    (last_observation.tracked_deployment, last_observation.missing_since)
                });
            observations.ecs_service = Some(EcsServiceObservation {
                service,
                observed_at,
                tracked_deployment: deployment.or(previous_deployment),
                missing_since: is_superseded.then(|| missing_since.unwrap_or(observed_at)),
            });
        });
    }

    /// After a poll: requests a plan, charges ECS's new launches, and triggers task discovery.
    pub(super) fn handle_poll(&self) {
        self.inventory.request_reconcile(ReconcileUrgency::Debounced);
        let Some(deployment) = self.get_deployment() else { return };
        let launch_count = self.tokens.borrow_mut().take_uncharged_launches(&deployment);
        for (limit, token_count) in self.compute_tokens(launch_count) {
            let now = self.cx.now();
            self.cx.with_rate_limiter(|limiter| {
                limiter.consume_tokens(limit, token_count.into(), now)
            });
        }
        if !self.list_discovery_filters(&deployment).is_empty() {
            self.discovery_required.notify_all();
        }
    }

    /// Reserves the tokens for ECS's next batch, so that this process's own launches leave them.
    pub fn reserve_tokens(&self) {
        let remaining_count = self.get_deployment().map_or(0, |deployment| {
            let live_count = deployment.running_count + deployment.pending_count;
            deployment.desired_count.saturating_sub(live_count)
        });
        let tokens = self.compute_tokens(remaining_count.min(LAUNCH_BATCH_SIZE));
        self.tokens.borrow_mut().replace_reservation(&self.cx, tokens);
    }

    pub fn release_tokens(&self) {
        self.tokens.borrow_mut().replace_reservation(&self.cx, Vec::new());
    }

    /// Empty unless this process started the deployment.
    fn compute_tokens(&self, task_count: u32) -> LimitTokens {
        if task_count == 0 || self.last_mutation.borrow().response.is_none() {
            return Vec::new();
        }
        let (record, resources) = (self.inventory.get_record(), self.resources.get_resources());
        compute_scheduler_tokens(&record, &resources, task_count)
    }

    pub(super) fn get_discovery_signal(&self) -> &Signal {
        &self.discovery_required
    }

    /// The ListTasks filters that find the undescribed live and failed tasks of `deployment`.
    pub(super) fn list_discovery_filters(&self, deployment: &Deployment) -> Vec<TaskFilter> {
        let tasks = &self.inventory.get_tasks().tasks;
        let tracked_count =
            tasks.values().filter(|tracked_task| !tracked_task.is_terminating()).count();
        let mut filters = Vec::new();
        if (deployment.running_count + deployment.pending_count) as usize > tracked_count {
            filters.push(TaskFilter::StartedBy(deployment.id.to_string()));
        }
        if deployment.failed_task_count > self.progress.borrow().described_failure_count {
            filters.push(TaskFilter::StoppedInService(self.inventory.get_key().name.clone()));
        }
        filters
    }

    pub(super) fn is_task_described(&self, task_id: &TaskId) -> bool {
        self.progress.borrow().described_task_ids.contains(task_id)
    }

    /// Adds the tasks of `deployment` in `observations` to the inventory. Returns how many of them
    /// count as launches of a new release.
    pub(super) fn insert_deployment_tasks(
        &self,
        deployment: &Deployment,
        observations: Vec<TaskObservation>,
    ) -> u32 {
        let record = self.inventory.get_record();
        let is_tracked = self.get_deployment_id().as_ref() == Some(&deployment.id);
        let Some(desired_state) = record.get_desired_state().filter(|_| is_tracked) else {
            return 0;
        };
        let mut progress = self.progress.borrow_mut();
        let is_first_listing_after_takeover = self.last_mutation.borrow().response.is_none()
            && progress.described_task_ids.is_empty();
        progress.described_task_ids.extend(observations.iter().map(|(task, _)| task.id.clone()));
        progress.described_failure_count = deployment.failed_task_count;
        let (mut stopped_tasks, live_tasks): (Vec<_>, Vec<_>) = (observations.into_iter())
            .filter(|(task, _)| task.started_by == deployment.id.as_str())
            .partition(|(task, _)| task.stop.is_some());
        if is_first_listing_after_takeover {
            // ECS may have recovered from earlier failures. One task is kept for its stop reason.
            stopped_tasks.truncate(1);
        }
        let is_new_release = record.is_new_release();
        self.inventory.update_tasks(|inventory| {
            // Every task of a new release is inside the failure window, whatever its AWS timestamp.
            let min_launch_time =
                if is_new_release { inventory.failure_window_start } else { Time::EPOCH };
            let previous_count = inventory.tasks.len();
            for (task, observed_at) in live_tasks.into_iter().chain(stopped_tasks) {
                let revision = desired_state.revision.clone();
                let mut tracked_task = TrackedTask::from_listing(task, revision, observed_at);
                tracked_task.launched_at = tracked_task.launched_at.max(min_launch_time);
                inventory.tasks.insert(tracked_task.task.id.clone(), tracked_task);
            }
            if is_new_release { (inventory.tasks.len() - previous_count) as u32 } else { 0 }
        })
    }

    /// Copies the state of each task's registration from `listing`. Returns false if the record has
    /// no desired revision.
    pub(super) fn mirror_listing(&self, listing: &TargetListing) -> bool {
        let record = self.inventory.get_record();
        let Some(revision) = record.get_desired_revision() else { return false };
        // ECS completes a deployment only after it has registered the tasks. That does not hold for
        // a change of `desiredCount`, during which the deployment is never IN_PROGRESS.
        let is_confirmed_by_ecs = self.progress.borrow().was_in_progress
            && (self.get_deployment())
                .is_some_and(|deployment| deployment.state == Some(DeploymentState::Completed));
        let resources = self.resources.get_resources();
        self.inventory.update_tasks(|inventory| {
            for tracked_task in inventory.tasks.values_mut() {
                mirror_registrations(tracked_task, revision, &resources, listing);
                tracked_task.has_resolved_endpoints |=
                    is_confirmed_by_ecs && tracked_task.task.is_running();
            }
        });
        true
    }
}
