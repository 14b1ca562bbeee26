//! Resolves the service names of a command line to records.

use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use crate::executor::Context;
use crate::manifest::find_similar_name;
use crate::model::api::ListClusters;
use crate::model::{ClusterName, Diagnostic, get_short_name};
use crate::rollout::ServiceRecord;
use crate::store::{SERVICES, Versioned};

/// The services named on the command line.
#[derive(Clone, Debug, Default)]
pub struct ServiceSelection {
    /// Each name is `cluster/name` or an unqualified name. An empty list selects every applied
    /// service.
    pub names: Vec<String>,
    /// The clusters to search for unqualified names. An empty list searches every cluster.
    pub clusters: Vec<ClusterName>,
}

/// Returns the records of `selection`, in the order of its `names`. A deleted service is returned
/// only if it is named.
pub async fn find_services(
    cx: &Context,
    selection: &ServiceSelection,
) -> Result<Vec<Versioned<ServiceRecord>>, Diagnostic> {
    let clusters = match selection.clusters.is_empty() && !is_every_name_qualified(&selection.names)
    {
        true => cx.list_all_pages(ListClusters { page_token: None }).await.map_err(|error| {
            match Diagnostic::from(error) {
                diagnostic if diagnostic.is_access_denied() => {
                    diagnostic.with_hint("name each service as CLUSTER/NAME, or pass --cluster")
                }
                diagnostic => diagnostic,
            }
        })?,
        false => selection.clusters.clone(),
    };
    if selection.names.is_empty() {
        let records = collect_readable_results(
            join_all(clusters.iter().map(|cluster| SERVICES.list_values(cx, cluster))).await,
        )?;
        return Ok(records.into_iter().filter(|record| !record.value.is_deleted()).collect());
    }
    let records =
        try_join_all(selection.names.iter().map(|name| find_record_by_name(cx, name, &clusters)))
            .await?;
    Ok(records.into_iter().unique_by(|record| record.value.key.clone()).collect())
}

pub async fn find_service(
    cx: &Context,
    name: &str,
    clusters: &[ClusterName],
) -> Result<ServiceRecord, Diagnostic> {
    let selection = ServiceSelection { names: vec![name.to_owned()], clusters: clusters.to_vec() };
    let record_by_name = find_services(cx, &selection).await?.pop();
    record_by_name.map(|record| record.value).ok_or_else(|| build_unknown_service_error(name, &[]))
}

fn is_every_name_qualified(names: &[String]) -> bool {
    !names.is_empty() && names.iter().all(|name| name.contains('/'))
}

async fn find_record_by_name(
    cx: &Context,
    requested_name: &str,
    clusters: &[ClusterName],
) -> Result<Versioned<ServiceRecord>, Diagnostic> {
    let (clusters, name) = match requested_name.rsplit_once('/') {
        Some((cluster, name)) => (&[get_short_name(cluster).into()][..], name),
        None => (clusters, requested_name),
    };
    let mut records = collect_readable_results(
        join_all(clusters.iter().map(|cluster| SERVICES.get_value(cx, cluster, name))).await,
    )?;
    if records.iter().any(|record| !record.value.is_deleted()) {
        records.retain(|record| !record.value.is_deleted());
    }
    match records.into_iter().at_most_one() {
        Ok(Some(record)) => Ok(record),
        Ok(None) => {
            let cluster_records =
                join_all(clusters.iter().map(|cluster| SERVICES.list_values(cx, cluster))).await;
            Err(build_unknown_service_error(
                requested_name,
                &collect_readable_results(cluster_records).unwrap_or_default(),
            ))
        }
        Err(matching_records) => Err(Diagnostic::from_invalid_input(format!(
            "`{requested_name}` is in more than one cluster"
        ))
        .with_hint(format!(
            "specify one of: {}",
            matching_records.map(|record| record.value.into_data().key).join(" or ")
        ))),
    }
}

fn build_unknown_service_error(
    requested_name: &str,
    records: &[Versioned<ServiceRecord>],
) -> Diagnostic {
    let name = get_short_name(requested_name);
    let mut keys = records.iter().map(|record| &record.value.key);
    let similar_name = find_similar_name(name, keys.clone().map(|key| key.name.as_str()));
    let similar_key = keys.find(|key| Some(key.name.as_str()) == similar_name);
    Diagnostic::from_invalid_input(format!(
        "no service `{requested_name}` has been applied in this account and Region"
    ))
    .with_hint(match similar_key {
        Some(key) => format!("did you mean {key}?"),
        None => {
            "`ecs-roll status` lists the applied services; check --region and --profile".to_owned()
        }
    })
}

/// Concatenates per-cluster `results`. IAM may allow only some clusters, so an access-denied error
/// is returned only if no read succeeded.
fn collect_readable_results<T>(
    results: Vec<Result<impl IntoIterator<Item = T>, Diagnostic>>,
) -> Result<Vec<T>, Diagnostic> {
    let (readable_results, errors): (Vec<_>, Vec<Diagnostic>) =
        results.into_iter().partition_result();
    match errors
        .into_iter()
        .find(|diagnostic| readable_results.is_empty() || !diagnostic.is_access_denied())
    {
        Some(diagnostic) => Err(diagnostic),
        None => Ok(readable_results.into_iter().flatten().collect()),
    }
}
