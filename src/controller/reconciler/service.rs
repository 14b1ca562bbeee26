//! Composes the parts of one service's reconciler, and runs its loop.

use std::rc::Rc;

use super::claim_writer::ClaimWriter;
use super::plan_cache::PlanCache;
use super::record_writer::RecordWriter;
use super::recovery::{RecoveryInput, prepare_recovery};
use super::scheduler_backend::SchedulerBackend;
use super::worker_pool::{WorkerKey, WorkerPool};
use super::workers::{
    DefinitionWorker, LaunchWorker, MutationWorker, PreDeployWorker, RegistrationWorker,
    is_revision_recovery_required, persist_intents, recover_revisions, resolve_address_owners,
    stop_tasks, watch_dependencies,
};
use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::controller::coordination::{
    AcquiredClaim, ClaimGuard, ClusterCoordinator, CoordinatorRegistry, is_reconciliation_required,
};
use crate::controller::informer::{
    AlarmInformer, ClusterInformers, WatchSet, find_stale_targets, is_relisting_required,
    measure_quotas, poll_undescribed_instances, resolve_unconfirmed_launches,
    run_deployment_task_discovery,
};
use crate::controller::notifier::Notifier;
use crate::executor::{Context, run_until_cancelled};
use crate::inventory::{QuotaConsumer, Usage};
use crate::model::{ApiError, Diagnostic, RolloutOutcome};
use crate::planner::is_monitoring_alarms;
use crate::rollout::{RolloutEvent, ServiceRecord};

/// The process-wide and cluster-wide components from which a `ServiceReconciler` builds its parts.
pub struct ReconcilerDependencies {
    pub cx: Context,
    pub cache: Rc<AwsCache>,
    pub coordinator: Rc<ClusterCoordinator>,
    /// For `dependsOn`, which can name a service in another cluster.
    pub coordinators: Rc<CoordinatorRegistry>,
    pub informers: Rc<ClusterInformers>,
    pub alarms: Rc<AlarmInformer>,
    pub notifier: Notifier,
}

pub struct ServiceReconciler {
    shared_dependencies: Rc<ReconcilerDependencies>,
    guard: Rc<ClaimGuard>,
    inventory: Rc<ServiceInventory>,
    backend: SchedulerBackend,
    watch_set: Rc<WatchSet>,
    plan_cache: Rc<PlanCache>,
    pool: Rc<WorkerPool>,
    claim_writer: Rc<ClaimWriter>,
    record_writer: Rc<RecordWriter>,
}

impl ServiceReconciler {
    pub fn new(
        shared_dependencies: &Rc<ReconcilerDependencies>,
        acquired_claim: AcquiredClaim,
    ) -> ServiceReconciler {
        let AcquiredClaim { guard, claim, record } = acquired_claim;
        let ReconcilerDependencies { cx, cache, informers, notifier, .. } = &**shared_dependencies;
        let inventory = Rc::new(ServiceInventory::new(cx, record));
        let backend = SchedulerBackend::new(cx, cache, &inventory);
        let watch_set = Rc::new(backend.build_watch_set(cx, cache, &inventory));
        let plan_cache =
            Rc::new(PlanCache::new(cx, cache, informers, &guard, &inventory, &backend, &watch_set));
        let pool = Rc::new(WorkerPool::new(cx, &guard, &inventory, &plan_cache));
        let claim_writer = Rc::new(ClaimWriter::new(cx, &guard, &inventory, claim));
        let resources = cache.get_resource_cache();
        let record_writer = Rc::new(RecordWriter::new(
            cx,
            resources,
            notifier,
            &guard,
            &inventory,
            &plan_cache,
            &pool,
        ));
        let shared_dependencies = shared_dependencies.clone();
        ServiceReconciler {
            shared_dependencies,
            guard,
            inventory,
            backend,
            watch_set,
            plan_cache,
            pool,
            claim_writer,
            record_writer,
        }
    }

    pub fn get_record(&self) -> Rc<ServiceRecord> {
        self.inventory.get_record()
    }

    pub fn get_record_writer(&self) -> &Rc<RecordWriter> {
        &self.record_writer
    }

    /// Recovers the inventory, and reconciles until the service needs no owner or the claim is
    /// revoked.
    pub async fn reconcile_service(self: &Rc<Self>) -> Result<(), Diagnostic> {
        if !is_reconciliation_required(&self.get_record()) {
            return Ok(());
        }
        if let Err(error) = self.recover_inventory().await {
            return Err(self.fail_rollout(error.into()).await);
        }
        self.shared_dependencies.informers.add_service(&self.inventory, &self.watch_set);
        self.shared_dependencies.coordinator.get_change_signal().notify_all();
        let (reconciler, record_writer) = (self.clone(), self.record_writer.clone());
        self.pool.spawn_until_revoked(async move { reconciler.run_reconcile_loop().await });
        self.pool.spawn_until_revoked(async move { record_writer.poll_record().await });
        if let Some(tracker) = self.backend.get_deployment_tracker().cloned() {
            let cx = self.shared_dependencies.cx.clone();
            let discovery_future =
                async move { run_deployment_task_discovery(&cx, &tracker).await };
            self.pool.spawn_until_revoked(discovery_future);
        }
        run_until_cancelled(self.guard.wait_until_revoked(), self.wait_until_finished()).await;
        Ok(())
    }

    /// Stops the workers, waits for the writes in flight, and leaves the claim item for the next
    /// owner. Returns whether the claim is confirmed not to be held by this process.
    pub async fn release_service(&self) -> bool {
        let (key, quotas) =
            (self.inventory.get_key(), self.shared_dependencies.cache.get_quota_cache());
        self.guard.revoke_claim();
        self.backend.release_reservations();
        self.shared_dependencies.informers.remove_service(key);
        quotas.update_usage(|usage| usage.remove_active_rollout(key));
        self.inventory.get_record_signal().notify_all();
        self.pool.wait_until_idle().await;
        let is_released = self.claim_writer.release_claim().await;
        quotas.publish_usage(&QuotaConsumer::Surge(key.clone()), Usage::new());
        is_released
    }

    async fn recover_inventory(&self) -> Result<(), ApiError> {
        let ReconcilerDependencies { cx, cache, coordinator, .. } = &*self.shared_dependencies;
        let (claim, started_at) = (&self.claim_writer.get_claim().unwrap_or_default(), cx.now());
        prepare_recovery(cx, cache, &self.inventory, claim, false).await?;
        let input = RecoveryInput {
            inventory: &self.inventory,
            watch_set: &self.watch_set,
            informers: Some(&self.shared_dependencies.informers),
            claim,
            started_at,
            service_count: coordinator.count_recovering_services(),
        };
        self.backend.recover_inventory(cx, cache, &input).await?;
        self.claim_writer.mark_inventory_recovered();
        Ok(())
    }

    /// Fails an unfinished rollout with a non-retryable `error`, so that no command waits for it
    /// indefinitely. Returns `error`.
    async fn fail_rollout(&self, error: Diagnostic) -> Diagnostic {
        if !error.is_transient() {
            let outcome = RolloutOutcome::Failed { failure: error.clone().into() };
            let event = RolloutEvent::from_outcome(outcome);
            let _ = self.record_writer.commit_event(|_| Some(event.clone())).await;
        }
        error
    }

    /// Completes when the record needs no owner, the plan is current, and no `preDeploy` run
    /// remains.
    async fn wait_until_finished(&self) {
        let inventory = &self.inventory;
        let is_required = || is_reconciliation_required(&inventory.get_record());
        let is_quiescent =
            || inventory.is_plan_current() && inventory.get_observations().pre_deploy.is_none();
        loop {
            // Plans are frequent, so the plan signal is awaited only when the record allows an
            // exit.
            inventory.get_record_signal().wait_until(|| !is_required()).await;
            inventory.get_plan_signal().wait_until(|| is_required() || is_quiescent()).await;
            if !is_required() {
                return;
            }
        }
    }

    /// Replans when a plan is due. Starts workers after every plan, including one that a worker
    /// made.
    async fn run_reconcile_loop(self: &Rc<Self>) {
        let cx = &self.shared_dependencies.cx;
        self.inventory.update_tasks(|tasks| tasks.mark_initial_reads_stale(cx.now()));
        loop {
            let schedule_changed = self.inventory.get_schedule_signal().listen();
            if self.plan_cache.take_dispatch_request() {
                self.spawn_action_workers();
                self.spawn_prerequisite_workers();
                self.spawn_observation_workers();
            }
            let due_at = self.inventory.get_next_plan_time();
            if due_at <= cx.now() {
                self.plan_cache.refresh_plan();
            } else {
                cx.run_with_deadline(due_at, schedule_changed).await;
            }
        }
    }

    /// Runs `run_worker` with this reconciler as the worker for `key`, unless one is running.
    fn spawn_worker(
        self: &Rc<Self>,
        key: WorkerKey,
        run_worker: impl AsyncFnOnce(&Self) + 'static,
    ) {
        self.pool.spawn_worker(key, || {
            let reconciler = self.clone();
            async move { run_worker(&reconciler).await }
        });
    }

    /// Starts the workers that commit events and change tasks, registrations or the ECS service.
    fn spawn_action_workers(self: &Rc<Self>) {
        let actions = self.plan_cache.get_actions();
        if actions.has_events() {
            self.spawn_worker(WorkerKey::Events, async |Self { record_writer, .. }| {
                record_writer.commit_planned_events().await
            });
        }
        for capacity in actions.list_launch_capacities() {
            self.spawn_worker(WorkerKey::Launch(capacity.clone()), async move |reconciler| {
                reconciler.build_launch_worker().launch_tasks(&capacity).await
            });
        }
        for (action, source) in actions.list_registration_queues() {
            let key = WorkerKey::Registration(action, source.clone());
            self.spawn_worker(key, async move |reconciler| {
                reconciler.build_registration_worker().send_steps(action, &source).await
            });
        }
        for source in self.watch_set.get_registration_informer().list_traffic_sources() {
            let key = WorkerKey::RegistrationPoll(source.clone());
            self.spawn_worker(key, async move |Self { watch_set, .. }| {
                watch_set.get_registration_informer().poll_traffic_source(&source).await
            });
        }
        if actions.has_stops() {
            self.spawn_worker(
                WorkerKey::Stop,
                async |Self { shared_dependencies, inventory, plan_cache, pool, .. }| {
                    stop_tasks(&shared_dependencies.cx, inventory, plan_cache, pool).await
                },
            );
        }
        if actions.get_mutation().is_some() {
            self.spawn_worker(WorkerKey::Mutation, async |reconciler| {
                if let Some(worker) = reconciler.build_mutation_worker() {
                    worker.send_mutations().await
                }
            });
        }
    }

    /// Starts the workers for what launches wait on: intents, pinning, dependencies and
    /// `preDeploy`.
    fn spawn_prerequisite_workers(self: &Rc<Self>) {
        let actions = self.plan_cache.get_actions();
        if self.inventory.has_standalone_tasks() {
            self.spawn_worker(
                WorkerKey::Intents,
                async |Self {
                           shared_dependencies, inventory, plan_cache, claim_writer, ..
                       }| {
                    persist_intents(&shared_dependencies.cx, inventory, plan_cache, claim_writer)
                        .await
                },
            );
        }
        if actions.get_revision_to_pin().is_some() {
            self.spawn_worker(WorkerKey::Pinning, async |reconciler| {
                reconciler.build_definition_worker().pin_revision().await
            });
        }
        if actions.get_pending_dependency().is_some() {
            self.spawn_worker(
                WorkerKey::Dependencies,
                async |Self { shared_dependencies, inventory, plan_cache, .. }| {
                    watch_dependencies(
                        &shared_dependencies.cx,
                        &shared_dependencies.coordinators,
                        inventory,
                        plan_cache,
                    )
                    .await
                },
            );
        }
        if actions.get_pre_deploy_action().is_some() {
            self.spawn_worker(WorkerKey::PreDeploy, async |reconciler| {
                let Self { shared_dependencies, inventory, plan_cache, pool, claim_writer, .. } =
                    reconciler;
                let resources = shared_dependencies.cache.get_resource_cache();
                let worker = PreDeployWorker::new(
                    &shared_dependencies.cx,
                    resources,
                    inventory,
                    plan_cache,
                    pool,
                    claim_writer,
                );
                worker.run_pre_deploy().await
            });
        }
    }

    /// Starts the workers that read what the planner lacks.
    fn spawn_observation_workers(self: &Rc<Self>) {
        let (actions, inventory) = (self.plan_cache.get_actions(), &self.inventory);
        if self.watch_set.get_task_watch().has_undescribed_instances() {
            self.spawn_worker(
                WorkerKey::ContainerInstances,
                async |Self { shared_dependencies, watch_set, .. }| {
                    let resources = shared_dependencies.cache.get_resource_cache();
                    poll_undescribed_instances(
                        &shared_dependencies.cx,
                        resources,
                        watch_set.get_task_watch(),
                    )
                    .await
                },
            );
        }
        if !actions.get_address_lookups().is_empty() {
            self.spawn_worker(
                WorkerKey::AddressOwners,
                async |Self { shared_dependencies, inventory, plan_cache, .. }| {
                    resolve_address_owners(
                        &shared_dependencies.cx,
                        &shared_dependencies.cache,
                        inventory,
                        plan_cache,
                    )
                    .await
                },
            );
        }
        if inventory.get_plan_summary().exhausted_quota.is_some() || actions.has_pending_launches()
        {
            self.spawn_worker(
                WorkerKey::QuotaMeasurement,
                async |Self { shared_dependencies, inventory, .. }| {
                    measure_quotas(&shared_dependencies.cx, &shared_dependencies.cache, inventory)
                        .await
                },
            );
        }
        if is_relisting_required(inventory) {
            self.spawn_worker(
                WorkerKey::Relisting,
                async |Self { shared_dependencies, inventory, .. }| {
                    let cluster_tasks =
                        shared_dependencies.cache.get_cluster_tasks(&inventory.get_key().cluster);
                    resolve_unconfirmed_launches(&shared_dependencies.cx, &cluster_tasks, inventory)
                        .await
                },
            );
        }
        if is_revision_recovery_required(inventory) {
            self.spawn_worker(
                WorkerKey::RevisionRecovery,
                async |Self { shared_dependencies, inventory, record_writer, .. }| {
                    let resources = shared_dependencies.cache.get_resource_cache();
                    recover_revisions(&shared_dependencies.cx, resources, inventory, record_writer)
                        .await
                },
            );
        }
        if inventory.get_observations().has_possible_stale_targets
            && inventory.get_tasks().unrecorded_count == 0
        {
            self.spawn_worker(
                WorkerKey::StaleTargets,
                async |Self { shared_dependencies, inventory, .. }| {
                    find_stale_targets(
                        &shared_dependencies.cx,
                        shared_dependencies.cache.get_resource_cache(),
                        inventory,
                    )
                    .await
                },
            );
        }
        if is_monitoring_alarms(&inventory.get_record()) {
            self.shared_dependencies.alarms.start_polling();
        }
    }

    fn build_definition_worker(&self) -> Rc<DefinitionWorker> {
        let Self { shared_dependencies, inventory, plan_cache, pool, record_writer, .. } = self;
        Rc::new(DefinitionWorker::new(
            &shared_dependencies.cx,
            inventory,
            plan_cache,
            pool,
            record_writer,
        ))
    }

    fn build_launch_worker(&self) -> Rc<LaunchWorker> {
        let Self { shared_dependencies, inventory, plan_cache, pool, .. } = self;
        let definition_worker = self.build_definition_worker();
        Rc::new(LaunchWorker::new(
            &shared_dependencies.cx,
            &shared_dependencies.cache,
            inventory,
            plan_cache,
            pool,
            definition_worker,
        ))
    }

    fn build_registration_worker(&self) -> Rc<RegistrationWorker> {
        let Self { shared_dependencies, inventory, watch_set, plan_cache, pool, .. } = self;
        let (resources, informer) =
            (shared_dependencies.cache.get_resource_cache(), watch_set.get_registration_informer());
        Rc::new(RegistrationWorker::new(
            &shared_dependencies.cx,
            resources,
            inventory,
            informer,
            plan_cache,
            pool,
        ))
    }

    fn build_mutation_worker(&self) -> Option<Rc<MutationWorker>> {
        let Self { shared_dependencies, inventory, backend, plan_cache, pool, .. } = self;
        let (resources, tracker) =
            (shared_dependencies.cache.get_resource_cache(), backend.get_deployment_tracker()?);
        let definition_worker = self.build_definition_worker();
        let worker = MutationWorker::new(
            &shared_dependencies.cx,
            resources,
            inventory,
            tracker,
            plan_cache,
            pool,
            definition_worker,
        );
        Some(Rc::new(worker))
    }
}
