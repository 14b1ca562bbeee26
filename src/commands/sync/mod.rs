//! Manifest sync: a controller applies each manifest at its path when that manifest changes.

mod holds;
mod observations;

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use self::holds::find_hold_reason;
use self::observations::{Checkout, FingerprintHistory};
use super::apply::{ApplyRequest, SubmissionOutcome, Submitter, TagLookup, run_preflight};
use super::records::read_records;
use crate::controller::{Controller, emit_rollout_events};
use crate::manifest::Manifests;
use crate::model::{ClusterName, Diagnostic, ServiceKey, ServiceSpec, timing};
use crate::rollout::{RolloutEvent, ServiceRecord, SyncedManifest, apply_event};
use crate::store::{SERVICES, Versioned};

pub async fn run_sync_loop(
    controller: &Rc<Controller>,
    clusters: &[ClusterName],
    mut manifest_receiver: UnboundedReceiver<Manifests>,
) {
    let cx = &controller.cx;
    let mut fingerprint_history = FingerprintHistory::default();
    let Some(first_manifests) = manifest_receiver.next().await else { return };
    let mut checkout = fingerprint_history.record_checkout(first_manifests, cx.now());
    let (mut synced_leases, mut retry_at, mut reported_diagnostics) =
        (Vec::new(), cx.now(), Vec::new());
    loop {
        // A new lease may belong to a recreated table, so each leadership term starts with a sync.
        let leases = clusters
            .iter()
            .filter_map(|cluster| Some((cluster.clone(), controller.get_leader_lease(cluster)?)));
        let leases = leases.collect_vec();
        if leases != synced_leases && cx.now() >= retry_at {
            let led_clusters = leases.iter().map(|(cluster, _)| cluster.clone()).collect_vec();
            let diagnostics =
                sync_manifests(controller, &checkout, &fingerprint_history, &led_clusters).await;
            for diagnostic in
                diagnostics.iter().filter(|diagnostic| !reported_diagnostics.contains(*diagnostic))
            {
                cx.emit_warning(None, diagnostic.clone());
            }
            match diagnostics.is_empty() {
                true => synced_leases = leases,
                false => retry_at = cx.now() + timing::MANIFEST_RETRY_INTERVAL,
            }
            reported_diagnostics = diagnostics;
        }
        let wake_at = cx.now() + timing::COORDINATION_POLL_INTERVAL;
        match cx.run_with_deadline(wake_at, manifest_receiver.next()).await {
            Some(Some(next_manifests)) => {
                checkout = fingerprint_history.record_checkout(next_manifests, cx.now());
                (synced_leases, retry_at, reported_diagnostics) =
                    (Vec::new(), cx.now(), Vec::new());
            }
            Some(None) => cx.sleep_until(wake_at).await,
            None => {}
        }
    }
}

/// Applies only the manifests whose fingerprint differs from the last synced one, so that a sync
/// does not revert an `undo` or a `scale`.
async fn sync_manifests(
    controller: &Rc<Controller>,
    checkout: &Checkout,
    fingerprint_history: &FingerprintHistory,
    clusters: &[ClusterName],
) -> Vec<Diagnostic> {
    let (cx, account) = (&controller.cx, &checkout.manifests.account);
    if account.id.as_ref().is_some_and(|id| *id != controller.identity.account)
        || account.region.as_ref().is_some_and(|region| region != cx.get_region())
    {
        return vec![Diagnostic::from_invalid_input(format!(
            "the Account manifest is for another account or Region, not {} in {}, so no \
             manifest is applied",
            controller.identity.account,
            cx.get_region()
        ))];
    }
    cx.set_account(account.clone());
    let read_futures = clusters
        .iter()
        .map(async |cluster| Ok((cluster, read_records(cx, cluster, &[], true).await?)));
    let mut records: BTreeMap<_, _> = match try_join_all(read_futures).await {
        Ok(records) => records.into_iter().collect(),
        Err(diagnostic) => return vec![diagnostic],
    };

    let (mut changed_specs, mut held_services, mut origin_updates) =
        (Vec::new(), BTreeMap::new(), Vec::new());
    for (spec, manifest) in checkout.list_services() {
        let Some(records) = records.get_mut(&spec.key.cluster) else { continue };
        let hold_reason = match records.remove(&spec.key.name).transpose() {
            Ok(Some(stored_record)) if is_synced(&stored_record.value, manifest) => {
                origin_updates.push(update_origin(controller, stored_record, manifest));
                continue;
            }
            Ok(Some(stored_record)) => {
                find_hold_reason(spec, &stored_record.value, checkout, fingerprint_history)
            }
            Ok(None) => None,
            Err(diagnostic) => Some(diagnostic),
        };
        match hold_reason {
            Some(diagnostic) => held_services.extend([(&spec.key, diagnostic)]),
            None => changed_specs.push(spec),
        }
    }
    hold_dependents(&mut changed_specs, &mut held_services);
    let build_hold_diagnostic = |(key, diagnostic): (_, Diagnostic)| Diagnostic {
        message: format!("{key} is held: {diagnostic}"),
        ..diagnostic
    };
    let (origin_update_results, failures) = futures::join!(
        join_all(origin_updates),
        apply_services(controller, checkout, &changed_specs)
    );
    let hold_diagnostics = held_services.into_iter().map(build_hold_diagnostic);
    hold_diagnostics
        .chain(origin_update_results.into_iter().filter_map(Result::err))
        .chain(failures)
        .collect()
}

fn is_synced(record: &ServiceRecord, manifest: &SyncedManifest) -> bool {
    record.synced_fingerprint.as_ref() == Some(&manifest.fingerprint)
}

/// Updates the recorded origin of an unchanged manifest, for example after a `Defaults` file is
/// renamed.
async fn update_origin(
    controller: &Controller,
    versioned_record: Versioned<ServiceRecord>,
    manifest: &SyncedManifest,
) -> Result<(), Diagnostic> {
    let (cx, key) = (&controller.cx, versioned_record.value.key.clone());
    let update_record = |stored_record: Option<&ServiceRecord>| {
        let Some(record) = stored_record.filter(|record| is_synced(record, manifest)) else {
            return Ok(None);
        };
        Ok(apply_event(record, RolloutEvent::ManifestSynced(manifest.clone()), cx.now())?)
    };
    SERVICES
        .update_value(cx, &key.cluster, &key.name, Some(versioned_record), update_record)
        .await
        .map(drop)
}

/// Moves each of `changed_specs` that depends on a held service, directly or transitively, to
/// `held_services`.
fn hold_dependents<'a>(
    changed_specs: &mut Vec<&'a ServiceSpec>,
    held_services: &mut BTreeMap<&'a ServiceKey, Diagnostic>,
) {
    while let Some((index, dependency)) =
        changed_specs.iter().enumerate().find_map(|(index, spec)| {
            Some((
                index,
                spec.policy.depends_on.iter().find(|key| held_services.contains_key(key))?,
            ))
        })
    {
        let diagnostic = Diagnostic::new(format!("dependency {dependency} is held"));
        held_services.insert(&changed_specs.remove(index).key, diagnostic);
    }
}

async fn apply_services(
    controller: &Rc<Controller>,
    checkout: &Checkout,
    specs: &[&ServiceSpec],
) -> Vec<Diagnostic> {
    let request = ApplyRequest {
        services: specs.iter().copied().cloned().collect(),
        declared_services: checkout.manifests.declared_keys.clone(),
        // Only a manifest change starts a rollout, so tags are not resolved.
        tag_lookup: TagLookup::Known(BTreeMap::new()),
        prune_labels: None,
    };
    let preflight = match run_preflight(controller, request).await {
        Ok(preflight) => preflight,
        Err(diagnostics) => return diagnostics,
    };
    let (cx, submitter) = (&controller.cx, &Submitter::new(controller, &preflight.intents));
    let submissions = preflight.intents.iter().map(async |intent| {
        let key = &intent.spec.key;
        intent
            .notes
            .iter()
            .cloned()
            .chain(intent.describe_autoscaling())
            .for_each(|note| cx.emit_note(Some(key), note));
        match submitter.submit_intent(intent, checkout.get_manifest(key)).await {
            Ok(SubmissionOutcome::Started(record, _)) => {
                if !controller.is_reconciling(key) {
                    emit_rollout_events(cx, None, &record);
                }
                controller.refresh_record(key).await;
                None
            }
            Ok(SubmissionOutcome::Unchanged(_)) => None,
            Ok(SubmissionOutcome::Blocked(dependency)) => Some(Diagnostic::new(format!(
                "{key} was not applied, because its dependency {dependency} was not applied"
            ))),
            Err(diagnostic) => {
                Some(Diagnostic { message: format!("{key}: {diagnostic}"), ..diagnostic })
            }
        }
    });
    let failures = join_all(submissions).await.into_iter().flatten();
    failures
        .chain(preflight.unreadable_records.iter().map(|(_, diagnostic)| diagnostic.clone()))
        .collect()
}
