//! Sends RunTask calls for persisted launch intents, and handles their responses.

use std::rc::Rc;
use std::sync::Arc;

use super::definitions::DefinitionWorker;
use crate::controller::cache::{AwsCache, ServiceInventory, compute_launch_cost};
use crate::controller::reconciler::launch_feedback::{
    record_quota_rejection, record_run_task_failure,
};
use crate::controller::reconciler::one_off::build_run_task_request;
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::controller::reconciler::worker_pool::{WorkerKey, WorkerPool};
use crate::executor::{Context, Permit, run_until_cancelled};
use crate::inventory::{Launch, LaunchState, QuotaKey, TrackedTask};
use crate::model::api::RunTaskOutput;
use crate::model::{
    ApiError, ApiErrorKind, ApiOperation, Capacity, Event, IdempotencyToken, Limit,
    RunTaskFailureCause, Task, TaskStatus, Time, WriteOutcome,
};
use crate::rate_limit::{Cost, FairQueueEntry, Priority};
use crate::rollout::LaunchIntent;

pub struct LaunchWorker {
    cx: Context,
    cache: Rc<AwsCache>,
    inventory: Rc<ServiceInventory>,
    plan_cache: Rc<PlanCache>,
    pool: Rc<WorkerPool>,
    definition_worker: Rc<DefinitionWorker>,
}

impl LaunchWorker {
    pub fn new(
        cx: &Context,
        cache: &Rc<AwsCache>,
        inventory: &Rc<ServiceInventory>,
        plan_cache: &Rc<PlanCache>,
        pool: &Rc<WorkerPool>,
        definition_worker: Rc<DefinitionWorker>,
    ) -> LaunchWorker {
        LaunchWorker {
            cx: cx.clone(),
            cache: cache.clone(),
            inventory: inventory.clone(),
            plan_cache: plan_cache.clone(),
            pool: pool.clone(),
            definition_worker,
        }
    }

    /// Sends the pending launches on `capacity`, until there are none.
    pub async fn launch_tasks(self: &Rc<Self>, capacity: &Capacity) {
        let get_next_launch_size = || self.plan_cache.get_actions().get_next_launch_size(capacity);
        let mut queue_entry = None;
        while let Some(task_count) = get_next_launch_size() {
            if let Some(permit) = self.acquire_permit(capacity, task_count, &mut queue_entry).await
            {
                self.send_launch(permit, capacity, task_count);
            }
        }
    }

    /// The generation that has tasks to launch.
    fn get_launching_generation(&self) -> Option<u64> {
        let has_launches = self.plan_cache.get_actions().has_pending_launches();
        has_launches.then(|| self.inventory.get_record().current_rollout.generation)
    }

    /// Waits for a permit to launch `task_count` tasks, and updates the fair `queue_entry`. `None`
    /// if a plan changes the priority or the launching generation first.
    async fn acquire_permit(
        &self,
        capacity: &Capacity,
        task_count: u32,
        queue_entry: &mut Option<FairQueueEntry>,
    ) -> Option<Permit> {
        let (priority, generation) =
            (self.inventory.get_priority(), self.get_launching_generation());
        let record = self.inventory.get_record();
        let cost = compute_launch_cost(&record, &self.cache.get_resources(), capacity, task_count);
        // Services at `Priority::Critical` bypass the queue and alternate, so that each regains
        // tasks.
        let is_queued = priority == Priority::Rollout;
        if is_queued && queue_entry.is_none() {
            *queue_entry = self.enqueue_launches(&cost, task_count);
        }
        let finish_time =
            queue_entry.as_ref().filter(|_| is_queued).map(FairQueueEntry::get_finish_time);
        self.plan_cache.set_finish_time(capacity, finish_time.unwrap_or_default());
        let plan_changed = self.inventory.get_plan_signal().wait_until(|| {
            self.inventory.get_priority() != priority
                || self.get_launching_generation() != generation
        });
        let key = WorkerKey::Launch(capacity.clone());
        let permit = self.pool.acquire_write_permit(&key, priority, cost);
        let permit = run_until_cancelled(plan_changed, permit).await;
        *queue_entry = match permit {
            Some(_) => queue_entry
                .take()
                .and_then(|fair_queue_entry| fair_queue_entry.record_launches(task_count)),
            None => queue_entry.take().filter(|_| self.get_launching_generation() == generation),
        };
        permit
    }

    /// `None` for a rollout's first call, which bypasses the queue so that a faulty release fails
    /// early.
    fn enqueue_launches(&self, cost: &Cost, next_task_count: u32) -> Option<FairQueueEntry> {
        let has_started = self.inventory.get_observations().has_launched
            || self.inventory.get_tasks().has_sent_launches();
        let task_count =
            self.plan_cache.get_actions().estimate_tasks_per_capacity().max(next_task_count);
        has_started.then(|| {
            self.cx.with_rate_limiter(|limiter| limiter.get_fair_queue(cost)).enqueue(task_count)
        })
    }

    /// The plan may have changed during the wait, so this sends any launch that `permit` covers.
    fn send_launch(self: &Rc<Self>, permit: Permit, capacity: &Capacity, task_count: u32) {
        let token =
            self.plan_cache.take_action(|actions| actions.take_launch(capacity, task_count));
        let record = self.inventory.get_record();
        let prepared_launch = self.inventory.update_tasks(|tasks| {
            let launch = tasks.find_launch_mut(&token?)?;
            let revision = record.find_revision(&launch.intent.revision)?;
            let request = build_run_task_request(&record.key, revision, &launch.intent, None);
            let previous_launch = launch.clone();
            launch.state = LaunchState::InFlight;
            Some((request, previous_launch))
        });
        let Some((request, launch)) = prepared_launch else { return };
        let (worker, sent_at) = (self.clone(), self.cx.now());
        self.pool.spawn_response_handler(permit.send(request), move |response| match response {
            Ok(output) => worker.handle_output(&launch, sent_at, output),
            Err(error) => worker.handle_error(&launch, sent_at, error),
        });
    }

    /// `launch` has its state from before the call.
    fn handle_error(&self, launch: &Launch, sent_at: Time, error: ApiError) {
        let (intent, now) = (&launch.intent, self.cx.now());
        match (&error.kind, error.get_write_outcome()) {
            (_, WriteOutcome::NotApplied) => self.set_launch_state(&intent.token, launch.state),
            (_, WriteOutcome::Unknown) => {
                self.set_launch_state(&intent.token, LaunchState::Unconfirmed { since: now })
            }
            (ApiErrorKind::TokenInUse(task_ids), _) => {
                self.remove_launch(&intent.token);
                self.inventory.update_tasks(|inventory| {
                    for id in task_ids {
                        let create_tracked_task =
                            || TrackedTask::from_id(id.clone(), intent.revision.clone(), now);
                        inventory
                            .tasks
                            .entry(id.clone())
                            .or_insert_with(create_tracked_task)
                            .is_inherited = true;
                    }
                });
            }
            (ApiErrorKind::QuotaReached, _) => {
                self.remove_launch(&intent.token);
                let quota = QuotaKey::new(Limit::Provisioning, &self.inventory.get_key().cluster);
                record_quota_rejection(&self.cache, &self.inventory, quota);
            }
            (ApiErrorKind::NoCapacity, _) => {
                self.remove_launch(&intent.token);
                let placement = launch.get_placement();
                self.inventory.update_tasks(|tasks| {
                    tasks.placement_backoff.record_failure(placement, &error.message, sent_at, now)
                });
            }
            (kind, WriteOutcome::Rejected) => {
                match kind {
                    // `Denied` does not resolve the outcome of an earlier attempt with this token.
                    ApiErrorKind::Denied => self.set_launch_state(&intent.token, launch.state),
                    _ => self.remove_launch(&intent.token),
                }
                let key = WorkerKey::Launch(intent.capacity.clone());
                self.definition_worker.handle_launch_rejection(
                    key,
                    intent.definition.clone(),
                    error,
                );
            }
        }
    }

    fn set_launch_state(&self, token: &IdempotencyToken, state: LaunchState) {
        self.inventory
            .update_tasks(|tasks| tasks.find_launch_mut(token).map(|launch| launch.state = state));
    }

    fn remove_launch(&self, token: &IdempotencyToken) {
        self.inventory
            .update_tasks(|tasks| tasks.launches.retain(|launch| launch.intent.token != *token));
    }

    /// `launch` has its state from before the call.
    fn handle_output(&self, launch: &Launch, sent_at: Time, output: RunTaskOutput) {
        let LaunchWorker { cx, cache, inventory, .. } = self;
        let (intent, is_replay) = (&launch.intent, !launch.is_unsent());
        self.remove_launch(&intent.token);
        let returned_count = output.tasks.len() as u32;
        let new_count = self.track_launched_tasks(intent, &output.tasks, is_replay);
        if returned_count > 0 {
            let placement = launch.get_placement();
            inventory
                .update_tasks(|tasks| tasks.placement_backoff.record_success(&placement, sent_at));
        }
        let is_desired =
            intent.revision == inventory.get_record().current_rollout.desired_state.revision;
        inventory.update_observations(|observations| {
            if returned_count > 0 {
                observations.has_launched |= is_desired;
                observations.observe_launch_success();
            }
            observations.has_possible_untracked_tasks |= !output.failures.is_empty();
        });
        let mut failures = output.failures.iter();
        let failure = failures.find(|failure| failure.cause != RunTaskFailureCause::Throttled);
        let missing_count = intent.count.saturating_sub(returned_count);
        if is_replay {
            // A repeated token does not launch the same tasks again.
            self.refund_launch_tokens(intent, returned_count - new_count, None);
        } else if missing_count > 0 && failure.is_none() {
            // A partial batch without another cause means that a token bucket is empty.
            self.refund_launch_tokens(intent, missing_count, Some(sent_at));
        }
        if new_count > 0 {
            let service = inventory.get_key().clone();
            cx.emit_event(Event::TasksLaunched { service, task_count: new_count });
        }
        match failure {
            Some(failure) if missing_count > 0 => record_run_task_failure(
                cx,
                cache,
                inventory,
                launch,
                sent_at,
                failure,
                returned_count,
            ),
            None if returned_count == 0 => {
                self.pool.delay_writes(WorkerKey::Launch(intent.capacity.clone()))
            }
            _ => {}
        }
    }

    /// Adds `tasks` to the inventory, and returns how many were new to it.
    fn track_launched_tasks(
        &self,
        intent: &LaunchIntent,
        tasks: &[Arc<Task>],
        is_replay: bool,
    ) -> u32 {
        self.inventory.update_tasks(|inventory| {
            let previous_count = inventory.tasks.len();
            for task in tasks {
                if inventory.tasks.contains_key(&task.id) || (is_replay && task.stop.is_some()) {
                    continue;
                }
                let task = self.set_missing_placement(task.clone(), intent);
                let tracked_task = TrackedTask {
                    is_inherited: is_replay && task.status >= TaskStatus::Running,
                    ..TrackedTask::from_launch(task, intent.revision.clone(), self.cx.now())
                };
                inventory.tasks.insert(tracked_task.task.id.clone(), tracked_task);
            }
            (inventory.tasks.len() - previous_count) as u32
        })
    }

    /// The response can precede ECS's assignment of the subnet and zone, which the next plan needs.
    fn set_missing_placement(&self, mut task: Arc<Task>, intent: &LaunchIntent) -> Arc<Task> {
        if task.subnet.is_none() && intent.subnet.is_some() || task.zone.is_none() {
            let resources = self.cache.get_resources();
            let subnet = intent.subnet.as_ref().and_then(|id| resources.subnets.get(id));
            let task = Arc::make_mut(&mut task);
            task.subnet = intent.subnet.clone();
            task.zone = task.zone.take().or(subnet.map(|subnet| subnet.zone.clone()));
        }
        task
    }

    /// Refunds the per-task tokens of `task_count` tasks. With `throttled_at`, also records a
    /// throttle.
    fn refund_launch_tokens(
        &self,
        intent: &LaunchIntent,
        task_count: u32,
        throttled_at: Option<Time>,
    ) {
        let (pool, now) = (intent.capacity.get_pool(), self.cx.now());
        let cost = Cost::from_operation(ApiOperation::RunTask).with_launches(pool, 1, false);
        for (limit, _) in cost.tokens.into_iter().filter(|(limit, _)| *limit != Limit::TaskWrite) {
            self.cx.with_rate_limiter(|limiter| {
                limiter.consume_tokens(limit, -f64::from(task_count), now);
                if let Some(sent_at) = throttled_at {
                    limiter.record_throttle(limit, sent_at, now);
                }
            });
        }
    }
}
