//! Computes the status that a reconciler would publish, from one read of AWS and without any write.

use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use super::planning::{assess_inventory, build_status, compute_service_plan};
use super::recovery::{RecoveryInput, prepare_recovery};
use super::scheduler_backend::SchedulerBackend;
use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::controller::coordination::Role;
use crate::controller::informer::describe_ecs_services;
use crate::executor::Context;
use crate::inventory::TaskInventory;
use crate::model::api::DescribeServices;
use crate::model::{ApiError, Diagnostic, Phase, RolloutOutcome, ServiceKey, ServiceStatus, Time};
use crate::planner::native::has_finished;
use crate::rollout::{Claim, RolloutEvent, ServiceRecord, apply_event};
use crate::store::{CLAIMS, Versioned, decode_item};

pub struct ServiceInspection {
    pub status: ServiceStatus,
    pub tasks: TaskInventory,
}

/// Inspects `records`, in order. `find_reported_status` returns the status in the owner's
/// heartbeat.
pub async fn inspect_services(
    cx: &Context,
    cache: &Rc<AwsCache>,
    role: Role,
    records: &[Versioned<ServiceRecord>],
    find_reported_status: impl Fn(&ServiceKey) -> Option<ServiceStatus>,
) -> Result<Vec<ServiceInspection>, Diagnostic> {
    let started_at = cx.now();
    load_clusters(cache, records, started_at).await?;
    let services = (records.iter())
        .map(|record| Rc::new(ServiceInventory::new(cx, record.clone())))
        .map(|inventory| (SchedulerBackend::new(cx, cache, &inventory), inventory))
        .collect_vec();
    describe_deployments(cx, &services).await?;
    try_join_all(services.iter().map(async |(backend, inventory)| {
        if inventory.has_standalone_tasks() {
            recover_inventory(cx, cache, backend, inventory, started_at).await?;
        }
        let status = compute_status(cx, cache, role, inventory)?;
        // The owner's status is preferred: only it has the wait reasons that depend on local state.
        let reported_status = find_reported_status(inventory.get_key())
            .filter(|reported_status| reported_status.generation == status.generation)
            // A heartbeat lags the record by up to one second.
            .filter(|reported_status| {
                !inventory.is_rollout_finished() || reported_status.phase == Phase::Healing
            });
        let tasks = inventory.update_tasks(std::mem::take);
        Ok(ServiceInspection { status: reported_status.unwrap_or(status), tasks })
    }))
    .await
}

/// Loads each cluster's resources in bulk, and its tasks if one listing is cheaper than one for
/// each service.
async fn load_clusters(
    cache: &AwsCache,
    records: &[Versioned<ServiceRecord>],
    started_at: Time,
) -> Result<(), ApiError> {
    let records = records.iter().map(|record| &record.value);
    let records_by_cluster = records.into_group_map_by(|record| &record.key.cluster);
    let clusters = records_by_cluster.into_iter().sorted_by_key(|(cluster, _)| *cluster);
    let load_futures = clusters.map(|(cluster, records)| async move {
        let revisions = records.iter().filter_map(|record| record.get_desired_revision());
        let fields = revisions.map(|revision| &revision.fields).collect_vec();
        cache.get_resource_cache().load_resources(cluster, &fields).await?;
        let capabilities = records.iter().map(|record| record.scheduler.get_capabilities());
        let service_count = capabilities.filter(|capabilities| capabilities.launches_tasks).count();
        let cluster_tasks = cache.get_cluster_tasks(cluster);
        match cluster_tasks.is_cluster_listing_cheaper(service_count) {
            true => cluster_tasks.refresh_tasks(started_at).await,
            false => Ok(()),
        }
    });
    try_join_all(load_futures).await.map(drop)
}

async fn describe_deployments(
    cx: &Context,
    services: &[(SchedulerBackend, Rc<ServiceInventory>)],
) -> Result<(), ApiError> {
    let trackers = services.iter().filter_map(|(backend, inventory)| {
        Some((&inventory.get_key().cluster, backend.get_deployment_tracker()?.clone()))
    });
    let trackers_by_cluster = trackers.into_group_map();
    let clusters = trackers_by_cluster.iter().sorted_by_key(|(cluster, _)| **cluster);
    let read_futures = clusters.flat_map(|(cluster, trackers)| {
        let batches = trackers.chunks(DescribeServices::MAX_BATCH_SIZE);
        batches.map(|batch| describe_ecs_services(cx, cluster, batch))
    });
    try_join_all(read_futures).await.map(drop)
}

async fn recover_inventory(
    cx: &Context,
    cache: &Rc<AwsCache>,
    backend: &SchedulerBackend,
    inventory: &Rc<ServiceInventory>,
    started_at: Time,
) -> Result<(), Diagnostic> {
    let key = inventory.get_key();
    let claim = CLAIMS.get_item(cx, &key.cluster, &key.name).await?.and_then(|item| {
        decode_item::<Claim>(&item).map_err(|error| cx.emit_warning_once(Some(key), error)).ok()
    });
    let claim = &claim.map(|claim| claim.value).unwrap_or_default();
    prepare_recovery(cx, cache, inventory, claim, true).await?;
    let watch_set = &backend.build_watch_set(cx, cache, inventory);
    let input = RecoveryInput {
        inventory,
        watch_set,
        informers: None,
        claim,
        started_at,
        service_count: 1,
    };
    backend.recover_inventory(cx, cache, &input).await?;
    // Only an owner searches for stale targets, so an inspection must not wait for that search.
    inventory.update_observations(|observations| observations.has_possible_stale_targets = false);
    Ok(())
}

fn compute_status(
    cx: &Context,
    cache: &AwsCache,
    role: Role,
    inventory: &ServiceInventory,
) -> Result<ServiceStatus, Diagnostic> {
    let record = inventory.get_record();
    let is_deployment_finished = (inventory.get_observations().ecs_service.as_ref())
        .and_then(|observation| observation.service.as_ref())
        .is_some_and(|service| has_finished(&record, service));
    // ECS can finish a deployment that has no owner. Only this copy of the record is updated.
    let event = RolloutEvent::from_outcome(RolloutOutcome::Succeeded);
    if is_deployment_finished && let Some(finished_record) = apply_event(&record, event, cx.now())?
    {
        inventory.replace_record(Versioned {
            value: finished_record,
            version: inventory.get_record_version(),
        });
    }
    // A single read cannot observe `minReadySeconds` elapsing, so the time since RUNNING counts.
    // Nor can it confirm an absent registration with a second read.
    inventory.update_tasks(|inventory| {
        for tracked_task in inventory.tasks.values_mut() {
            tracked_task.passing_since = tracked_task.running_since;
            for registration in &mut tracked_task.registrations {
                registration.has_unconfirmed_register = false;
            }
        }
    });
    assess_inventory(cx, cache, inventory);
    let plan = compute_service_plan(cx, cache, inventory, role, Duration::ZERO);
    Ok(build_status(&inventory.get_record(), &plan, None))
}
