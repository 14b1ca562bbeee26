//! Reads the records, ECS services and resources of one cluster, and builds an intent for each
//! manifest.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::join_all;
use itertools::Itertools;

use super::checks::{check_cluster_exists, check_dropped_registrations, check_scheduler};
use super::intent::ServiceIntent;
use crate::commands::autoscaling::{ScalableTargets, check_scale_down, read_scalable_targets};
use crate::commands::live_service::describe_active_services;
use crate::commands::live_state::LiveState;
use crate::commands::log_options::check_controller_format;
use crate::commands::records::read_records;
use crate::controller::Controller;
use crate::model::{
    ClusterName, Diagnostic, EcsService, Labels, ServiceKey, ServiceName, ServiceSpec, timing,
};
use crate::rollout::ServiceRecord;
use crate::store::Versioned;

pub struct ClusterServices {
    pub intents: Vec<ServiceIntent>,
    /// The records that match the prune labels and have no selected manifest.
    pub prunable_records: Vec<Versioned<ServiceRecord>>,
    /// The selected services whose records cannot be decoded.
    pub unreadable_records: Vec<(ServiceKey, Diagnostic)>,
}

pub async fn read_cluster(
    controller: &Rc<Controller>,
    cluster: ClusterName,
    specs: Vec<ServiceSpec>,
    prune_labels: Option<&Labels>,
) -> Result<ClusterServices, Vec<Diagnostic>> {
    let (cx, fields) = (&controller.cx, specs.iter().map(|spec| &spec.fields).collect_vec());
    let names = specs.iter().map(|spec| spec.key.name.clone()).collect_vec();
    let ecs_service_specs =
        specs.iter().filter(|spec| spec.scheduler.get_capabilities().has_ecs_service).collect_vec();
    let services = async {
        let response = describe_active_services(cx, &cluster, &names).await;
        // For `direct` services this read only detects a name conflict, so IAM may deny it.
        if ecs_service_specs.is_empty() {
            controller.skip_if_denied(response).map(Option::unwrap_or_default)
        } else {
            response
        }
    };
    let keys_with_replicas = ecs_service_specs
        .iter()
        .filter(|spec| spec.replicas.is_some())
        .map(|spec| spec.key.clone())
        .collect_vec();
    let (records, services, scalable_targets, resources, peer_refresh_result, ()) = futures::join!(
        read_records(cx, &cluster, &names, prune_labels.is_some()),
        services,
        read_scalable_targets(cx, &keys_with_replicas),
        controller.load_resources(&cluster, &fields),
        controller.refresh_peers(&cluster),
        controller.load_quotas(&fields, timing::RESYNC_INTERVAL),
    );
    let read_result = resources
        .map_err(Diagnostic::from)
        .and_then(|()| check_cluster_exists(controller, &cluster))
        .and(peer_refresh_result);
    let (mut records, services) = read_result
        .and_then(|_| Ok((records?, services?)))
        .map_err(|diagnostic| vec![diagnostic])?;
    let mut services: BTreeMap<ServiceName, EcsService> =
        services.into_iter().map(|service| (service.name.clone(), service)).collect();

    let mut unreadable_records = Vec::new();
    let intents = specs.into_iter().filter_map(|spec| {
        let record = records.remove(&spec.key.name).transpose();
        let record = record
            .map_err(|diagnostic| unreadable_records.push((spec.key.clone(), diagnostic)))
            .ok()?;
        let ecs_service = services.remove(&spec.key.name);
        Some(build_intent(controller, spec, record, ecs_service, &scalable_targets))
    });
    let (intents, diagnostics): (Vec<ServiceIntent>, Vec<Diagnostic>) =
        join_all(intents.collect_vec()).await.into_iter().partition_result();
    let is_prunable = |record: &ServiceRecord| {
        !record.is_deleted()
            && prune_labels.is_some_and(|labels| {
                labels.iter().all(|(name, value)| record.labels.get(name) == Some(value))
            })
    };
    let unselected_records = records.into_values().filter_map(|record| {
        record.map_err(|diagnostic| cx.emit_warning_once(None, diagnostic)).ok()
    });
    let prunable_records = unselected_records.filter(|record| is_prunable(&record.value)).collect();
    if diagnostics.is_empty() {
        Ok(ClusterServices { intents, prunable_records, unreadable_records })
    } else {
        Err(diagnostics)
    }
}

async fn build_intent(
    controller: &Controller,
    mut spec: ServiceSpec,
    stored_record: Option<Versioned<ServiceRecord>>,
    ecs_service: Option<EcsService>,
    scalable_targets: &ScalableTargets,
) -> Result<ServiceIntent, Diagnostic> {
    let record = stored_record.as_ref().map(|stored_record| &stored_record.value);
    check_scheduler(&spec, record, ecs_service.as_ref())?;
    check_dropped_registrations(&spec, record)?;
    let live_state =
        LiveState::read_live_state(&controller.cx, spec.scheduler, ecs_service, record).await?;
    let live_count =
        live_state.get_live_service().map(|live_service| live_service.service.desired_count);
    let live_and_requested_counts = live_count.zip(spec.replicas);
    let mut initial_replicas = None;
    match (live_and_requested_counts, scalable_targets) {
        (Some(_), Ok(targets)) if targets.contains(&spec.key) => {
            initial_replicas = spec.replicas.take()
        }
        (Some(live_and_requested_counts), Err(error)) => {
            check_scale_down(&spec.key, record, live_and_requested_counts, error)?
        }
        _ => {}
    }
    let intent =
        ServiceIntent { initial_replicas, ..ServiceIntent::new(spec, stored_record, live_state) };
    check_controller_format(controller, &intent.spec.key, &intent.find_plaintext_log_options())?;
    Ok(intent)
}
