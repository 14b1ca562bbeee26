//! Rebuilds a service's inventory from AWS, and from the intents that the last owner left in the
//! claim.

use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::controller::cache::{AwsCache, ResourceCache, ServiceInventory};
use crate::controller::informer::{
    ClusterInformers, DeploymentTracker, RegistrationInformer, WatchSet,
    describe_container_instances, describe_ecs_services, discover_tasks, track_tasks,
};
use crate::executor::Context;
use crate::inventory::{
    Resources, TrafficSource, has_possible_unclaimed_targets, resolve_absent_registrations,
    resolve_endpoints, restore_from_claim,
};
use crate::model::{ApiError, RolloutOutcome, Time, timing};
use crate::planner::{quotas, split_by_capacity};
use crate::rate_limit::Priority;
use crate::rollout::{Claim, DeploymentRef, Revision, RolloutState, ServiceRecord};

pub struct RecoveryInput<'a> {
    pub inventory: &'a ServiceInventory,
    pub watch_set: &'a WatchSet,
    /// `None` for an inspection, which must not affect polling.
    pub informers: Option<&'a ClusterInformers>,
    pub claim: &'a Claim,
    /// A task listing is reused only if it started at or after this time.
    pub started_at: Time,
    /// The number of services in the cluster that could share one task listing.
    pub service_count: usize,
}

/// Initializes `inventory` for the current generation, and loads the resources that its record
/// uses. With `is_read_only`, quotas are not loaded.
pub async fn prepare_recovery(
    cx: &Context,
    cache: &AwsCache,
    inventory: &ServiceInventory,
    claim: &Claim,
    is_read_only: bool,
) -> Result<(), ApiError> {
    let (record, resources) = (inventory.get_record(), cache.get_resource_cache());
    inventory.reset_for_generation(record.current_rollout.started_at.min(cx.now()));
    inventory.update_observations(|observations| {
        observations.observe_pre_deploy_run(claim.pre_deploy_run.as_ref())
    });
    if is_read_only {
        let fields = record.list_active_revisions().map(|revision| &revision.fields).collect_vec();
        return resources.load_missing_resources(&record.key.cluster, &fields).await;
    }
    load_resources_and_quotas(resources, &record).await
}

/// Loads the uncached resources and quotas of the active revisions of `record`.
pub async fn load_resources_and_quotas(
    resources: &ResourceCache,
    record: &ServiceRecord,
) -> Result<(), ApiError> {
    let fields = record.list_active_revisions().map(|revision| &revision.fields).collect_vec();
    let (load_result, ()) = futures::join!(
        resources.load_missing_resources(&record.key.cluster, &fields),
        resources.load_quotas(&fields, Duration::MAX)
    );
    load_result
}

pub async fn recover_ecs_service(
    cx: &Context,
    inventory: &ServiceInventory,
    tracker: &Rc<DeploymentTracker>,
) -> Result<(), ApiError> {
    if has_possible_unobserved_mutation(&inventory.get_record()) {
        cx.sleep(timing::READ_CONSISTENCY_DELAY).await;
    }
    describe_ecs_services(cx, &inventory.get_key().cluster, std::slice::from_ref(tracker)).await
}

/// Whether the last owner may just have sent a mutation for a desired state that has since been
/// abandoned. A stale read would then show nothing to revert.
fn has_possible_unobserved_mutation(record: &ServiceRecord) -> bool {
    let previous_outcome = record.history.last().map(|history_entry| &history_entry.outcome);
    !matches!(record.current_rollout.deployment, Some(DeploymentRef::Linked(_)))
        && match record.current_rollout.state {
            RolloutState::Progressing => {
                matches!(previous_outcome, Some(RolloutOutcome::Superseded { .. }))
            }
            RolloutState::RollingBack(_) => true,
            RolloutState::Finished { .. } => false,
        }
}

pub async fn recover_standalone_tasks(
    cx: &Context,
    cache: &AwsCache,
    input: &RecoveryInput<'_>,
) -> Result<(), ApiError> {
    let RecoveryInput { inventory, watch_set, informers, claim, started_at, service_count } =
        *input;
    let (record, resources) = (inventory.get_record(), cache.get_resource_cache());
    let cluster_tasks = cache.get_cluster_tasks(&record.key.cluster);
    let (discovery_result, ()) = futures::join!(
        discover_tasks(cx, &cluster_tasks, inventory, started_at, service_count),
        load_draining_instances(cache, &record)
    );
    discovery_result?;
    track_claimed_tasks(cx, inventory, claim).await?;
    inventory.update_tasks(|tasks| restore_from_claim(tasks, claim, cx.now()));
    match informers {
        Some(informers) => informers.refresh_task_watch(watch_set),
        None => _ = watch_set.get_task_watch().refresh_schedule(&cache.get_resources(), cx.now()),
    }

    let revisions = (inventory.get_tasks().tasks.values())
        .map(|tracked_task| &tracked_task.revision)
        .chain([&record.current_rollout.desired_state.revision])
        .unique()
        .filter_map(|id| record.find_revision(id))
        .collect_vec();
    let fields = revisions.iter().map(|revision| &revision.fields).collect_vec();
    let instance_arns = watch_set.get_task_watch().list_undescribed_instances();
    futures::try_join!(
        resources.load_missing_resources(&record.key.cluster, &fields),
        describe_container_instances(cx, resources, inventory, &instance_arns)
    )?;

    let declared_sources = (revisions.into_iter().chain(record.get_stable_revision()))
        .flat_map(|revision| quotas::list_traffic_sources(&revision.fields));
    let task_sources = resolve_task_endpoints(inventory, &record, &cache.get_resources());
    let sources = task_sources.into_iter().chain(declared_sources).unique().collect_vec();
    let informer = watch_set.get_registration_informer();
    try_join_all(sources.iter().map(|source| read_source_with_retry(cx, informer, source))).await?;
    let has_possible_stale_targets = inventory.update_tasks(|tasks| {
        resolve_absent_registrations(tasks, &record, &cache.get_resources());
        sources.iter().any(|source| tasks.is_shared(source, cx.now()))
            && has_possible_unclaimed_targets(tasks)
    });
    inventory.update_observations(|observations| {
        observations.has_possible_stale_targets = has_possible_stale_targets
    });
    Ok(())
}

async fn load_draining_instances(cache: &AwsCache, record: &ServiceRecord) {
    let has_container_instances = |revision: &Revision| {
        let resources = cache.get_resources();
        let cluster = resources.clusters.get(&record.key.cluster);
        let shares = split_by_capacity(&revision.fields, cluster, 1);
        shares.iter().any(|(capacity, _)| !capacity.get_pool().is_fargate())
    };
    if record.list_active_revisions().any(has_container_instances) {
        cache.get_draining_instances(&record.key.cluster).refresh_instances().await;
    }
}

/// Describes the tasks in `claim` that ListTasks omitted. Both reads are eventually consistent, so
/// a MISSING task that has targets is described again after `READ_CONSISTENCY_DELAY`.
async fn track_claimed_tasks(
    cx: &Context,
    inventory: &ServiceInventory,
    claim: &Claim,
) -> Result<(), ApiError> {
    let claimed_ids = claim.targets.keys().chain(claim.starting_tasks.values().flatten()).unique();
    let list_untracked_ids = || {
        let tasks = &inventory.get_tasks().tasks;
        claimed_ids.clone().filter(|id| !tasks.contains_key(*id)).cloned().collect_vec()
    };
    track_tasks(cx, inventory, &list_untracked_ids()).await?;
    if list_untracked_ids().iter().any(|id| claim.targets.contains_key(id)) {
        cx.sleep(timing::READ_CONSISTENCY_DELAY).await;
        track_tasks(cx, inventory, &list_untracked_ids()).await?;
    }
    Ok(())
}

/// Returns the traffic sources in which the tasks may be registered.
fn resolve_task_endpoints(
    inventory: &ServiceInventory,
    record: &ServiceRecord,
    resources: &Resources,
) -> Vec<TrafficSource> {
    inventory.update_tasks(|inventory| {
        for tracked_task in inventory.tasks.values_mut() {
            if let Some(revision) = record.find_revision(&tracked_task.revision) {
                resolve_endpoints(tracked_task, revision, resources);
            }
        }
        let registrations = inventory.iter_registrations();
        registrations
            .map(|(_, registration)| &registration.traffic_source)
            .unique()
            .cloned()
            .collect()
    })
}

/// Retries transient errors for up to `RESYNC_INTERVAL`.
async fn read_source_with_retry(
    cx: &Context,
    informer: &RegistrationInformer,
    source: &TrafficSource,
) -> Result<(), ApiError> {
    let deadline = cx.now() + timing::RESYNC_INTERVAL;
    loop {
        match informer.read_traffic_source(source, Priority::Rollout).await {
            Err(error) if error.is_transient() && cx.now() < deadline => {}
            read_result => return read_result,
        }
    }
}
