//! The reads and checks that `apply` and `plan` perform before any write.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;

use futures::future::{Either, join_all, select};
use itertools::Itertools;

use super::checks::run_preflight_checks;
use super::cluster_services::{ClusterServices, read_cluster};
use super::intent::ServiceIntent;
use super::other_clusters::{describe_other_service, find_in_other_clusters};
use super::request::ApplyRequest;
use super::submission_order::sort_for_submission;
use super::tags::{TagDigests, compare_tags};
use crate::commands::action::Action;
use crate::commands::records::filter_undeleted;
use crate::controller::Controller;
use crate::executor::Context;
use crate::inventory::TaskInventory;
use crate::model::{Diagnostic, Event, Phase, ServiceKey, ServiceStatus, TaskCounts, timing};
use crate::rollout::ServiceRecord;
use crate::store::Versioned;

#[derive(Default)]
pub struct PreflightResult {
    /// In submission order: by dependency depth, then by replica count, descending.
    pub intents: Vec<ServiceIntent>,
    pub prunable_records: Vec<Versioned<ServiceRecord>>,
    /// The task inventories of the services that were inspected.
    pub inventories: BTreeMap<ServiceKey, TaskInventory>,
    /// The selected services whose records cannot be decoded. They have no intent.
    pub unreadable_records: Vec<(ServiceKey, Diagnostic)>,
    pub tag_digests: TagDigests,
}

pub async fn run_preflight(
    controller: &Rc<Controller>,
    request: ApplyRequest,
) -> Result<PreflightResult, Vec<Diagnostic>> {
    match select(
        pin!(load_and_check_resources(controller, request)),
        pin!(report_admission_delays(&controller.cx)),
    )
    .await
    {
        Either::Left((result, _)) => result,
        Either::Right((infallible, _)) => match infallible {},
    }
}

/// Emits each distinct rate limiter delay once. During preflight no service has a status that could
/// report it.
async fn report_admission_delays(cx: &Context) -> Infallible {
    let mut reported_labels = BTreeSet::new();
    loop {
        cx.sleep(timing::MAX_POLL_INTERVAL).await;
        if let Some(wait_reason) = cx
            .get_admission_delay()
            .filter(|wait_reason| reported_labels.insert(wait_reason.get_label()))
        {
            cx.emit_event(Event::PreflightWaiting(wait_reason));
        }
    }
}

async fn load_and_check_resources(
    controller: &Rc<Controller>,
    request: ApplyRequest,
) -> Result<PreflightResult, Vec<Diagnostic>> {
    let ApplyRequest { services, prune_labels, declared_services, tag_lookup } = request;
    let specs_by_cluster = services.into_iter().into_group_map_by(|spec| spec.key.cluster.clone());
    let specs_by_cluster =
        specs_by_cluster.into_iter().sorted_by(|left, right| left.0.cmp(&right.0));
    let cluster_results = specs_by_cluster
        .map(|(name, specs)| read_cluster(controller, name, specs, prune_labels.as_ref()));
    let (cluster_results, diagnostics): (Vec<ClusterServices>, Vec<Vec<Diagnostic>>) =
        join_all(cluster_results).await.into_iter().partition_result();
    if !diagnostics.is_empty() {
        return Err(diagnostics.concat().into_iter().dedup().collect());
    }
    let (mut intents, mut prunable_records, mut unreadable_records) =
        (Vec::new(), Vec::new(), Vec::new());
    for cluster_result in cluster_results {
        intents.extend(cluster_result.intents);
        prunable_records.extend(cluster_result.prunable_records);
        unreadable_records.extend(cluster_result.unreadable_records);
    }
    prunable_records.retain(|record| !declared_services.contains(&record.value.key));

    let tag_digests = compare_tags(controller, &mut intents, tag_lookup)
        .await
        .map_err(|diagnostic| vec![diagnostic])?;

    let (check_result, inspection_result, mut other_cluster_services) = futures::join!(
        run_preflight_checks(controller, &intents, controller.cx.now()),
        inspect_unchanged_services(controller, &intents),
        find_in_other_clusters(&controller.cx, &intents, &declared_services),
    );
    let firing_alarms = check_result?;
    other_cluster_services
        .retain(|key| prunable_records.iter().all(|record| record.value.key != *key));
    let (statuses, inventories) = inspection_result.map_err(|diagnostic| vec![diagnostic])?;
    for (intent, status) in intents.iter_mut().zip(statuses) {
        if status.as_ref().is_some_and(|status| status.phase != Phase::Stable) {
            intent.action = Action::Repair;
        }
        intent.status = status;
        let same_name_services =
            other_cluster_services.iter().filter(|key| key.name == intent.spec.key.name);
        intent.notes.extend(same_name_services.map(describe_other_service));
        ignore_firing_alarms(&controller.cx, intent, &firing_alarms);
    }
    sort_for_submission(&mut intents);
    Ok(PreflightResult { intents, prunable_records, inventories, unreadable_records, tag_digests })
}

fn ignore_firing_alarms(cx: &Context, intent: &mut ServiceIntent, firing_alarms: &[String]) {
    let alarms = intent.spec.policy.rollback_on_alarms.iter();
    intent.firing_alarms = alarms.filter(|name| firing_alarms.contains(name)).cloned().collect();
    if matches!(intent.action, Action::Create | Action::Update) {
        for name in &intent.firing_alarms {
            let message = format!(
                "alarm {name} is already firing, so it triggers a rollback only if it recovers \
                 and fires again"
            );
            cx.emit_note(Some(&intent.spec.key), message);
        }
    }
}

/// Returns one status per intent, set if its action is `NoChange`, and the inventories that were
/// read. Exit code 0 must mean that an unchanged service is available.
async fn inspect_unchanged_services(
    controller: &Rc<Controller>,
    intents: &[ServiceIntent],
) -> Result<(Vec<Option<ServiceStatus>>, BTreeMap<ServiceKey, TaskInventory>), Diagnostic> {
    let needs_inspection = |intent: &&ServiceIntent| {
        intent.action == Action::NoChange && intent.get_live_service().is_none()
    };
    let records = intents
        .iter()
        .filter(needs_inspection)
        .filter_map(|intent| intent.record.clone())
        .collect_vec();
    let inspections = controller.inspect_services(&records).await?;
    let mut statuses: BTreeMap<ServiceKey, ServiceStatus> = inspections
        .iter()
        .map(|inspection| (inspection.status.key.clone(), inspection.status.clone()))
        .collect();
    let inventories = inspections
        .into_iter()
        .map(|inspection| (inspection.status.key, inspection.tasks))
        .collect();
    let take_status = |intent: &ServiceIntent| match intent.get_live_service() {
        Some(live_service) if intent.action == Action::NoChange => Some(ServiceStatus {
            generation: filter_undeleted(intent.get_record())
                .map_or(1, |record| record.current_rollout.generation),
            phase: Phase::Stable,
            tasks: TaskCounts {
                ready_count: live_service.service.desired_count,
                ..TaskCounts::default()
            },
            ..intent.build_initial_status()
        }),
        _ => statuses.remove(&intent.spec.key),
    };
    Ok((intents.iter().map(take_status).collect(), inventories))
}
