//! Runs a revision's `preDeploy` tasks, each at most once for each request.

use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;

use crate::controller::cache::{
    ReconcileUrgency, ResourceCache, ServiceInventory, compute_launch_cost, describe_tasks,
    list_tasks,
};
use crate::controller::reconciler::claim_writer::ClaimWriter;
use crate::controller::reconciler::one_off::{build_run_task_request, wait_for_exit_code};
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::controller::reconciler::worker_pool::{WorkerKey, WorkerPool};
use crate::executor::{Context, Permit};
use crate::model::api::{RunTask, TaskFilter};
use crate::model::{
    ApiError, ApiErrorKind, Diagnostic, FailedContainer, RolloutFailure, TaskId, WriteOutcome,
    seconds, timing,
};
use crate::planner::{PreDeployAction, PreDeployStatus};
use crate::rate_limit::Priority;
use crate::rollout::{PreDeployRun, ServiceRecord};

pub struct PreDeployWorker<'a> {
    cx: &'a Context,
    resources: &'a ResourceCache,
    inventory: &'a ServiceInventory,
    plan_cache: &'a PlanCache,
    pool: &'a Rc<WorkerPool>,
    claim_writer: &'a ClaimWriter,
}

/// The result of one RunTask call.
enum LaunchAttempt {
    Launched(TaskId),
    /// ECS launched nothing, for this reason. A call with a new token may succeed.
    NotPlaced(String),
    Rejected(ApiError),
    /// The call can be repeated with the same token.
    Retryable {
        is_outcome_unknown: bool,
    },
}

impl<'a> PreDeployWorker<'a> {
    pub fn new(
        cx: &'a Context,
        resources: &'a ResourceCache,
        inventory: &'a ServiceInventory,
        plan_cache: &'a PlanCache,
        pool: &'a Rc<WorkerPool>,
        claim_writer: &'a ClaimWriter,
    ) -> PreDeployWorker<'a> {
        PreDeployWorker { cx, resources, inventory, plan_cache, pool, claim_writer }
    }

    /// Starts or resumes one run, and retries until it has been removed from the claim.
    pub async fn run_pre_deploy(&self) {
        while let Err(error) = self.complete_run().await {
            if !error.is_transient() {
                self.inventory.report_permanent_error(error);
            }
            self.cx.sleep(timing::REJECTED_RETRY_DELAY).await;
        }
    }

    async fn complete_run(&self) -> Result<(), Diagnostic> {
        let (run, is_new) = match self.claim_writer.get_pre_deploy_run() {
            Some(run) => (run, false),
            None => {
                let Some(run) = self.create_planned_run() else { return Ok(()) };
                self.claim_writer.persist_pre_deploy_run(Some(&run)).await?;
                (run, true)
            }
        };
        let has_result = (self.inventory.get_observations().pre_deploy.as_ref())
            .is_some_and(|observation| observation.status != PreDeployStatus::Running);
        if !has_result {
            let status = self.execute_run(run, is_new).await?;
            (self.inventory)
                .update_observations(|observations| observations.observe_pre_deploy_status(status));
            self.inventory.request_reconcile(ReconcileUrgency::Immediate);
        }
        // The run stays in the claim until the record has its result, so no later owner repeats it.
        let is_released = || {
            matches!(
                self.plan_cache.get_actions().get_pre_deploy_action(),
                Some(PreDeployAction::Release)
            )
        };
        self.inventory.get_plan_signal().wait_until(is_released).await;
        self.claim_writer.persist_pre_deploy_run(None).await?;
        self.inventory.request_reconcile(ReconcileUrgency::Immediate);
        Ok(())
    }

    fn create_planned_run(&self) -> Option<PreDeployRun> {
        self.plan_cache.refresh_plan_if_stale(Duration::MAX);
        match self.plan_cache.get_actions().get_pre_deploy_action()? {
            PreDeployAction::Start(draft) => Some(draft.clone().into_run(self.cx.generate_token())),
            PreDeployAction::Monitor | PreDeployAction::Release => None,
        }
    }

    /// Launches the task of `run` unless it has one, and waits for its result. `is_new` is true if
    /// no call has been sent with the token of `run`.
    async fn execute_run(
        &self,
        mut run: PreDeployRun,
        is_new: bool,
    ) -> Result<PreDeployStatus, Diagnostic> {
        let (mut is_possibly_launched, mut first_failure_at) = (!is_new, None);
        loop {
            if let Some(task_id) = run.task.clone() {
                return self.wait_for_result(&run, task_id).await;
            }
            let permit = self.acquire_permit(&run).await;
            let record = self.inventory.get_record();
            let Some(request) = build_request(&record, &run) else {
                drop(permit);
                if is_possibly_launched && let Some(task_id) = self.find_task(&run).await? {
                    return self.wait_for_result(&run, task_id).await;
                }
                return Ok(PreDeployStatus::NotLaunched);
            };
            match self.send_launch(permit, request).await {
                LaunchAttempt::Launched(task_id) => run.task = Some(task_id),
                LaunchAttempt::Rejected(error) => {
                    return Ok(PreDeployStatus::Failed(Diagnostic::from(error).into()));
                }
                LaunchAttempt::Retryable { is_outcome_unknown } => {
                    is_possibly_launched |= is_outcome_unknown;
                    continue;
                }
                LaunchAttempt::NotPlaced(reason) => {
                    let (now, policy) =
                        (self.cx.now(), &record.current_rollout.desired_state.policy);
                    let elapsed = now - *first_failure_at.get_or_insert(now);
                    if elapsed >= seconds(policy.progress_deadline_seconds) {
                        let message = format!(
                            "preDeploy {} could not be launched within `progressDeadlineSeconds` ({} s): {reason}",
                            run.name, policy.progress_deadline_seconds
                        );
                        return Ok(PreDeployStatus::Failed(Diagnostic::new(message).into()));
                    }
                    // ECS would replay the same failure for the same token.
                    run.launch_intent.token = self.cx.generate_token();
                    is_possibly_launched = false;
                    self.pool.delay_writes(WorkerKey::PreDeploy);
                }
            }
            self.claim_writer.persist_pre_deploy_run(Some(&run)).await?;
        }
    }

    async fn acquire_permit(&self, run: &PreDeployRun) -> Permit {
        let (record, capacity) = (self.inventory.get_record(), &run.launch_intent.capacity);
        let cost = compute_launch_cost(&record, &self.resources.get_resources(), capacity, 1);
        self.pool.acquire_write_permit(&WorkerKey::PreDeploy, Priority::Rollout, cost).await
    }

    async fn send_launch(&self, permit: Permit, request: RunTask) -> LaunchAttempt {
        // The pool's handler keeps the claim from being released while the call is in flight.
        let (sender, receiver) = oneshot::channel();
        self.pool
            .spawn_response_handler(permit.send(request), |response| drop(sender.send(response)));
        match receiver.await {
            Ok(Ok(output)) => match output.tasks.first() {
                Some(task) => LaunchAttempt::Launched(task.id.clone()),
                None => {
                    let failure = output.failures.into_iter().next();
                    LaunchAttempt::NotPlaced(
                        failure.map(|failure| failure.reason).unwrap_or_default(),
                    )
                }
            },
            Ok(Err(error)) => match (&error.kind, error.get_write_outcome()) {
                (ApiErrorKind::TokenInUse(task_ids), _) if let Some(task_id) = task_ids.first() => {
                    LaunchAttempt::Launched(task_id.clone())
                }
                (ApiErrorKind::QuotaReached | ApiErrorKind::NoCapacity, _) => {
                    LaunchAttempt::NotPlaced(error.message)
                }
                (_, WriteOutcome::Rejected) => LaunchAttempt::Rejected(error),
                (_, outcome) => LaunchAttempt::Retryable {
                    is_outcome_unknown: outcome == WriteOutcome::Unknown,
                },
            },
            Err(oneshot::Canceled) => LaunchAttempt::Retryable { is_outcome_unknown: false },
        }
    }

    /// Searches for `LAUNCH_VISIBILITY_DELAY` for the task of an obsolete `run`. Its token must not
    /// be sent again, because that could launch the task.
    async fn find_task(&self, run: &PreDeployRun) -> Result<Option<TaskId>, ApiError> {
        let key = self.inventory.get_key();
        let deadline = self.cx.now() + timing::LAUNCH_VISIBILITY_DELAY;
        loop {
            let filter = TaskFilter::StartedBy(key.format_one_off_started_by());
            let task_ids = list_tasks(self.cx, &key.cluster, filter).await?;
            let task_id = (describe_tasks(self.cx, &key.cluster, &task_ids).await?.iter())
                .find(|(task, _)| task.definition == run.launch_intent.definition)
                .map(|(task, _)| task.id.clone());
            if task_id.is_some() || self.cx.now() >= deadline {
                return Ok(task_id);
            }
            self.cx.sleep(timing::QUOTA_POLL_INTERVAL).await;
        }
    }

    /// Returns `Err` if DescribeTasks is denied. The task may still be running, so `run` stays in
    /// the claim.
    async fn wait_for_result(
        &self,
        run: &PreDeployRun,
        task_id: TaskId,
    ) -> Result<PreDeployStatus, Diagnostic> {
        let (cluster, name) = (&self.inventory.get_key().cluster, &run.name);
        let diagnostic = loop {
            match wait_for_exit_code(self.cx, cluster, &task_id, &run.container).await {
                // A task that `find_task` returned may belong to another run, so it proves no
                // success.
                Ok(0) if run.task.is_none() => return Ok(PreDeployStatus::NotLaunched),
                Ok(0) => return Ok(PreDeployStatus::Succeeded),
                Ok(exit_code) => {
                    break Diagnostic::new(format!(
                        "preDeploy {name} exited with code {exit_code}"
                    ))
                    .with_hint(format!("the next `ecs-roll apply` runs preDeploy {name} again"));
                }
                Err(error) if error.is_access_denied() => return Err(error),
                Err(error) if error.is_transient() => {
                    self.cx.sleep(timing::MAX_POLL_INTERVAL).await
                }
                Err(error) => {
                    break Diagnostic {
                        message: format!("preDeploy {name} failed: {error}"),
                        ..error
                    };
                }
            }
        };
        let failed_container = Some(FailedContainer {
            task: task_id,
            container: run.container.clone(),
            definition: run.launch_intent.definition.clone(),
        });
        Ok(PreDeployStatus::Failed(RolloutFailure { failed_container, ..diagnostic.into() }))
    }
}

/// `None` if `run` is obsolete: `record` has another generation or another pending `preDeploy`.
fn build_request(record: &ServiceRecord, run: &PreDeployRun) -> Option<RunTask> {
    let pre_deploy = record.find_pending_pre_deploy().filter(|pre_deploy| {
        pre_deploy.name == run.name && record.current_rollout.generation == run.generation
    })?;
    let revision = record.find_revision(&run.launch_intent.revision)?;
    let command = (pre_deploy.container.clone(), pre_deploy.command.clone());
    Some(build_run_task_request(&record.key, revision, &run.launch_intent, Some(command)))
}
