//! Lists the services whose resources `limits` measures.

use futures::future::join_all;
use itertools::Itertools;

use super::collector::UsageCollector;
use crate::model::api::ListClusters;
use crate::model::{ClusterName, Diagnostic, Scheduler, ServiceFields, ServiceKey, ServiceSpec};
use crate::store::SERVICES;

/// A service whose resources are measured.
pub struct MeasuredService {
    pub key: ServiceKey,
    pub scheduler: Scheduler,
    pub fields: ServiceFields,
}

/// Returns the clusters to measure, and their applied services followed by those of `specs`.
pub async fn list_measured_services(
    collector: &UsageCollector,
    clusters: &[ClusterName],
    specs: &[ServiceSpec],
) -> (Vec<ClusterName>, Vec<MeasuredService>) {
    let clusters = match clusters.is_empty() {
        true => {
            collector.list_all_pages(ListClusters { page_token: None }).await.unwrap_or_default()
        }
        false => clusters.to_vec(),
    };
    let manifest_clusters = specs.iter().map(|spec| spec.key.cluster.clone());
    let clusters = clusters.into_iter().chain(manifest_clusters).unique().collect_vec();
    let listing_results =
        join_all(clusters.iter().map(|cluster| SERVICES.list_values(&collector.cx, cluster))).await;
    let (records, errors): (Vec<_>, Vec<Diagnostic>) =
        listing_results.into_iter().partition_result();
    if let Some(diagnostic) = errors.first() {
        collector.cx.emit_note(None, format!("applied services are not measured: {diagnostic}"));
    }
    let applied_services = records.into_iter().flatten().map(|stored_record| stored_record.value);
    let applied_services =
        applied_services.filter(|record| !record.is_deleted()).filter_map(|record| {
            let fields = record.get_desired_revision()?.fields.clone();
            Some(MeasuredService { key: record.key.clone(), scheduler: record.scheduler, fields })
        });
    let manifest_services = specs.iter().map(|spec| MeasuredService {
        key: spec.key.clone(),
        scheduler: spec.scheduler,
        fields: spec.fields.clone(),
    });
    (clusters, applied_services.chain(manifest_services).collect())
}
