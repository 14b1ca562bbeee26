//! Captures the account state that `plan` loads into the simulator for its forecast.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::intent::ServiceIntent;
use super::preflight::PreflightResult;
use super::request::ApplyRequest;
use super::tags::TagLookup;
use crate::commands::action::Action;
use crate::commands::definitions::describe_definition;
use crate::commands::live_service::describe_active_services;
use crate::controller::Controller;
use crate::inventory::{QuotaUsage, Resources, TaskInventory, TrafficSource};
use crate::model::api::{DescribeTargetGroupAttributes, RegisteredTaskDefinition, TaskFilter};
use crate::model::{
    AccountSpec, ApiError, ClusterName, Diagnostic, EcsService, Limit, LimitValue, ServiceKey,
    ServiceSpec, Task, Time, seconds,
};
use crate::planner::quotas;
use crate::rollout::ServiceRecord;
use crate::store::Versioned;

#[derive(Clone, Debug)]
pub struct AccountSnapshot {
    pub taken_at: Time,
    /// Excludes the unchanged `native` services, to avoid reading their tasks.
    pub request: ApplyRequest,
    pub account: AccountSpec,
    /// The limits whose values are known.
    pub limits: BTreeMap<Limit, LimitValue>,
    pub resources: Resources,
    pub quota_usage: QuotaUsage,
    pub definitions: Vec<RegisteredTaskDefinition>,
    pub records: Vec<ServiceRecord>,
    /// The task inventories of the `direct` services.
    pub inventories: BTreeMap<ServiceKey, TaskInventory>,
    pub ecs_services: Vec<(ClusterName, EcsService)>,
    /// The tasks of the `native` services, and any unmanaged tasks from a cluster listing.
    pub other_tasks: BTreeMap<ClusterName, Vec<Arc<Task>>>,
}

/// Completes `preflight`, which started at `since`, with the reads that only the forecast needs.
pub async fn take_snapshot(
    controller: &Rc<Controller>,
    request: ApplyRequest,
    preflight: PreflightResult,
    mut definitions: Vec<RegisteredTaskDefinition>,
    since: Time,
) -> Result<AccountSnapshot, Diagnostic> {
    let PreflightResult { mut intents, prunable_records, mut inventories, tag_digests, .. } =
        preflight;
    // The manifests determine which clusters are pruned, so pruning needs every intent.
    intents.retain(|intent| {
        intent.action != Action::NoChange
            || intent.get_live_service().is_none()
            || !prunable_records.is_empty()
    });
    let records =
        intents.iter().filter_map(|intent| intent.record.as_ref()).chain(&prunable_records);
    let needs_inspection = |record: &&Versioned<ServiceRecord>| {
        record.value.scheduler.get_capabilities().launches_tasks
            && !inventories.contains_key(&record.value.key)
    };
    let uninspected_records = records.clone().filter(needs_inspection).cloned().collect_vec();
    let inspections = controller.inspect_services(&uninspected_records).await?;
    inventories.extend(
        inspections.into_iter().map(|inspection| (inspection.status.key, inspection.tasks)),
    );

    let ecs_services = read_ecs_services(controller, &intents, &prunable_records).await?;
    let clusters: BTreeSet<_> = intents.iter().map(|intent| &intent.spec.key.cluster).collect();
    let tasks = clusters.into_iter().map(|cluster| {
        let services =
            ecs_services.iter().filter(|(service_cluster, _)| service_cluster == cluster);
        read_other_tasks(controller, cluster, services.map(|(_, service)| service).collect(), since)
    });
    let (other_tasks, ()) = futures::try_join!(
        try_join_all(tasks),
        read_deregistration_delays(controller, &intents, &prunable_records)
    )?;

    let tracked_tasks = inventories.values().flat_map(|inventory| {
        inventory.tasks.values().map(|tracked_task| tracked_task.task.get_description())
    });
    let tasks = tracked_tasks.chain(other_tasks.iter().flat_map(|(_, tasks)| tasks));
    definitions.extend(describe_unrecorded_definitions(controller, &intents, tasks).await?);

    // The simulated account has no scalable targets and no ECR images, so the request contains the
    // resolved replica counts and tag digests.
    let replicas_by_service: BTreeMap<_, _> =
        intents.iter().map(|intent| (&intent.spec.key, intent.spec.replicas)).collect();
    let services = request.services.into_iter();
    let services = services
        .filter_map(|spec| {
            Some(ServiceSpec { replicas: *replicas_by_service.get(&spec.key)?, ..spec })
        })
        .collect();
    let get_limit_value = |limit| {
        Some((
            limit,
            controller.cx.with_rate_limiter(|rate_limiter| rate_limiter.get_limit_value(limit))?.0,
        ))
    };
    Ok(AccountSnapshot {
        taken_at: controller.cx.now(),
        request: ApplyRequest { services, tag_lookup: TagLookup::Known(tag_digests), ..request },
        account: controller.cx.get_account(),
        limits: Limit::iter().filter_map(get_limit_value).collect(),
        resources: controller.get_resources().clone(),
        quota_usage: controller.get_quota_usage().clone(),
        definitions,
        records: records.map(|record| record.value.clone()).collect(),
        inventories,
        ecs_services,
        other_tasks: other_tasks.into_iter().collect(),
    })
}

/// Describes the task definitions from which `apply` would recover the revisions that are missing
/// from the records of `intents`.
async fn describe_unrecorded_definitions(
    controller: &Controller,
    intents: &[ServiceIntent],
    tasks: impl Iterator<Item = &Arc<Task>>,
) -> Result<Vec<RegisteredTaskDefinition>, ApiError> {
    let records: BTreeMap<_, _> =
        intents.iter().map(|intent| (intent.spec.key.name.as_str(), intent.get_record())).collect();
    let is_unrecorded = |task: &&Arc<Task>| {
        task.parse_ownership().is_some_and(|(name, revision)| {
            records.get(name).is_some_and(|record| {
                record.is_none_or(|record| record.find_revision(&revision).is_none())
            })
        })
    };
    let arns = tasks.filter(is_unrecorded).map(|task| &task.definition).unique();
    Ok(try_join_all(arns.map(|arn| describe_definition(&controller.cx, arn)))
        .await?
        .into_iter()
        .flatten()
        .collect())
}

async fn read_ecs_services(
    controller: &Controller,
    intents: &[ServiceIntent],
    prunable_records: &[Versioned<ServiceRecord>],
) -> Result<Vec<(ClusterName, EcsService)>, ApiError> {
    let mut services = (intents.iter())
        .filter_map(|intent| {
            Some((intent.spec.key.cluster.clone(), intent.get_live_service()?.service.clone()))
        })
        .collect_vec();
    let pruned_names = (prunable_records.iter().map(|record| &record.value))
        .filter(|record| record.scheduler.get_capabilities().has_ecs_service)
        .map(|record| (&record.key.cluster, record.key.name.clone()))
        .into_group_map();
    for (cluster, names) in pruned_names.into_iter().sorted() {
        let active_services = describe_active_services(&controller.cx, cluster, &names).await?;
        services.extend(active_services.into_iter().map(|service| (cluster.clone(), service)));
    }
    Ok(services)
}

async fn read_other_tasks(
    controller: &Controller,
    cluster: &ClusterName,
    services: Vec<&EcsService>,
    since: Time,
) -> Result<(ClusterName, Vec<Arc<Task>>), ApiError> {
    if controller.is_cluster_listing_cheaper(cluster, services.len()) {
        controller.refresh_cluster_tasks(cluster, since).await?;
    }
    let mut tasks = controller.list_untracked_tasks(cluster);
    let listed_deployments: BTreeSet<&str> =
        tasks.iter().map(|task| task.started_by.as_str()).collect();
    let listings = (services.iter().flat_map(|service| &service.deployments))
        .filter(|deployment| {
            deployment.running_count + deployment.pending_count > 0
                && !listed_deployments.contains(deployment.id.as_str())
        })
        .map(|deployment| {
            controller.list_tasks(cluster, TaskFilter::StartedBy(deployment.id.to_string()))
        });
    let ids = try_join_all(listings).await?.concat();
    tasks.extend(controller.describe_tasks(cluster, &ids).await?.into_iter().map(|(task, _)| task));
    Ok((cluster.clone(), tasks))
}

/// Caches the deregistration delay of each target group from which tasks will be deregistered.
async fn read_deregistration_delays(
    controller: &Controller,
    intents: &[ServiceIntent],
    prunable_records: &[Versioned<ServiceRecord>],
) -> Result<(), ApiError> {
    let changed_intents = intents.iter().filter(|intent| intent.action != Action::NoChange);
    let records = changed_intents.clone().filter_map(ServiceIntent::get_record);
    let records = records.chain(prunable_records.iter().map(|record| &record.value));
    let recorded_fields =
        records.flat_map(ServiceRecord::list_active_revisions).map(|revision| &revision.fields);
    let live_fields = changed_intents.filter_map(|intent| Some(&intent.get_live_service()?.fields));
    let traffic_sources: BTreeSet<TrafficSource> =
        recorded_fields.chain(live_fields).flat_map(quotas::list_traffic_sources).collect();
    let read_futures = traffic_sources.into_iter().map(async |traffic_source| {
        let TrafficSource::TargetGroup(group) = traffic_source else { return Ok(()) };
        if !controller.get_resources().target_groups.contains_key(&group) {
            return Ok(());
        }
        let response = controller
            .cx
            .send_with_retry(DescribeTargetGroupAttributes { group: group.clone() })
            .await;
        let delay = controller
            .skip_if_denied(response)?
            .map(|attributes| seconds(attributes.deregistration_delay_seconds));
        controller.update_resources(|resources| {
            resources.deregistration_delays.extend(delay.map(|delay| (group, delay)))
        });
        Ok(())
    });
    try_join_all(read_futures).await.map(drop)
}
