//! The leader's periodic resync, which requests a claim for every recorded service.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::cluster::ClusterController;
use super::coordination::{acquire_leadership, hold_leadership, is_reconciliation_required};
use super::reconciler::ReconcilerDependencies;
use crate::executor::run_until_cancelled;
use crate::model::api::{Item, VersionToken};
use crate::model::{Diagnostic, Event, ServiceFields, ServiceKey, ServiceName, seconds, timing};
use crate::rate_limit::Priority;
use crate::rollout::ServiceRecord;
use crate::store::{SERVICES, Versioned, decode_item};

/// The records of a cluster, classified against the local inventories.
#[derive(Default)]
struct RecordListing {
    /// The services that need an owner.
    active_names: BTreeSet<ServiceName>,
    corrupt_names: BTreeSet<ServiceName>,
    /// The active services whose version is not in a local inventory.
    changed_records: Vec<(ServiceKey, VersionToken)>,
    /// The fields of each active service's desired revision.
    desired_fields: Vec<ServiceFields>,
}

impl RecordListing {
    fn add_active_service(&mut self, record: &ServiceRecord) {
        self.active_names.insert(record.key.name.clone());
        let revision = record.get_desired_revision();
        self.desired_fields.extend(revision.map(|revision| revision.fields.clone()));
    }
}

/// Alternates between standby and leadership of `cluster`. Never completes.
pub async fn run_leader_election(cluster: &Rc<ClusterController>) {
    cluster.join_cluster();
    let ReconcilerDependencies { cx, coordinator, informers, .. } = cluster.get_dependencies();
    let emit_leadership = |is_leader| {
        let cluster = coordinator.get_cluster().clone();
        cx.emit_event(Event::LeadershipChanged { cluster, is_leader })
    };
    loop {
        emit_leadership(false);
        let process_id = acquire_leadership(cx, coordinator).await;
        emit_leadership(true);
        let leadership_future = hold_leadership(cx, coordinator, &process_id);
        run_until_cancelled(leadership_future, run_resync_loop(cluster)).await;
        // After a lease loss, the requests stay, and resume if this process is elected again.
        if coordinator.get_lease().is_held_by(&process_id) {
            coordinator.cancel_claim_requests();
        }
        informers.get_unrecorded_task_reporter().reset_task_counts();
    }
}

async fn run_resync_loop(cluster: &Rc<ClusterController>) {
    let cx = &cluster.get_dependencies().cx;
    loop {
        let interval = resync_cluster(cluster).await.unwrap_or_else(|error| {
            cx.emit_warning(None, error);
            timing::REJECTED_RETRY_DELAY
        });
        cx.sleep(interval).await;
    }
}

/// Returns the interval until the next resync.
async fn resync_cluster(cluster: &Rc<ClusterController>) -> Result<Duration, Diagnostic> {
    let dependencies = cluster.get_dependencies();
    let ReconcilerDependencies { cx, cache, coordinator, informers, .. } = dependencies;
    let (cluster_name, resources) = (coordinator.get_cluster(), cache.get_resource_cache());
    let record_items =
        SERVICES.list_items(&cx.with_priority(Priority::Background), cluster_name).await?;
    let listing = classify_records(dependencies, &record_items);
    let fields = listing.desired_fields.iter().collect_vec();
    // This bulk read only warms the cache. If it fails, each reconciler reports its own error.
    let _ = resources.load_resources(cluster_name, &fields).await;
    resources.load_quotas(&fields, timing::RESYNC_INTERVAL).await;
    resources.evict_container_instances();
    for (key, version) in listing.changed_records {
        match cluster.find_record_writer(&key) {
            Some(record_writer) => record_writer.invalidate_if_changed(version),
            None => cluster.request_claim(&key),
        }
    }
    let orphaned_writers = (cache.get_inventories().list_cluster_inventories(cluster_name).iter())
        .filter(|inventory| !listing.active_names.contains(&inventory.get_key().name))
        .filter_map(|inventory| cluster.find_record_writer(inventory.get_key()))
        .collect_vec();
    for record_writer in &orphaned_writers {
        record_writer.invalidate_if_changed(VersionToken::MISSING);
    }
    let cluster_tasks = cache.get_cluster_tasks(cluster_name);
    cluster_tasks.refresh_tasks(cx.now()).await?;
    let recorded_names = &listing.active_names | &listing.corrupt_names;
    let has_unrecorded_tasks =
        informers.get_unrecorded_task_reporter().report_services_without_record(&recorded_names);
    Ok(match has_unrecorded_tasks || !orphaned_writers.is_empty() {
        // One second for each page keeps the listing within the background fraction of the read
        // rate.
        true => seconds(cluster_tasks.estimate_page_count())
            .clamp(timing::UNRECORDED_TASK_POLL_INTERVAL, timing::RESYNC_INTERVAL),
        false => timing::RESYNC_INTERVAL,
    })
}

/// Decodes only the `record_items` whose version is not already in an inventory.
fn classify_records(dependencies: &ReconcilerDependencies, record_items: &[Item]) -> RecordListing {
    let mut listing = RecordListing::default();
    for item in record_items {
        let name = SERVICES.get_item_name(item).into();
        let key = ServiceKey { cluster: item.key.cluster.clone(), name };
        if let Some(inventory) = dependencies.cache.get_inventories().find_inventory(&key)
            && inventory.get_record_version() == item.version
        {
            listing.add_active_service(&inventory.get_record());
            continue;
        }
        match decode_item::<ServiceRecord>(item) {
            Ok(Versioned { value: record, version }) if is_reconciliation_required(&record) => {
                listing.add_active_service(&record);
                listing.changed_records.push((key, version));
            }
            Ok(_) => {}
            Err(error) => {
                listing.corrupt_names.insert(key.name);
                dependencies.cx.emit_warning(None, error);
            }
        }
    }
    listing
}
