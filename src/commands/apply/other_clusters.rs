//! Finds the service that a manifest leaves running when its `cluster` changes.

use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;

use super::intent::ServiceIntent;
use crate::commands::action::Action;
use crate::commands::records::{filter_undeleted, read_records};
use crate::executor::Context;
use crate::model::ServiceKey;
use crate::model::api::ListClusters;

/// The search only produces a note, so it must not delay a deployment for long.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(4);

/// Returns the applied services in other clusters that have the name of a service that `intents`
/// create, and are not in `declared_services`. Skips clusters that IAM denies access to.
pub async fn find_in_other_clusters(
    cx: &Context,
    intents: &[ServiceIntent],
    declared_services: &[ServiceKey],
) -> Vec<ServiceKey> {
    let created_keys = intents
        .iter()
        .filter(|intent| intent.action == Action::Create)
        .map(|intent| &intent.spec.key);
    let search = async {
        created_keys.clone().next()?;
        let clusters = cx.list_all_pages(ListClusters { page_token: None }).await.ok()?;
        let read_futures = clusters.iter().map(|cluster| {
            let other_cluster_keys = created_keys.clone().filter(|key| key.cluster != *cluster);
            let names = other_cluster_keys.map(|key| key.name.clone()).unique().collect_vec();
            async move { read_records(cx, cluster, &names, false).await.unwrap_or_default() }
        });
        let records = join_all(read_futures)
            .await
            .into_iter()
            .flatten()
            .filter_map(|(_, record)| record.ok());
        Some(
            records
                .filter_map(|record| Some(filter_undeleted(Some(&record.value))?.key.clone()))
                .collect_vec(),
        )
    };
    let mut service_keys =
        cx.run_with_deadline(cx.now() + SEARCH_TIMEOUT, search).await.flatten().unwrap_or_default();
    service_keys.retain(|key| {
        !declared_services.contains(key) && intents.iter().all(|intent| intent.spec.key != *key)
    });
    service_keys
}

pub fn describe_other_service(key: &ServiceKey) -> String {
    format!(
        "{key} is still running: if this service moved from that cluster, run `ecs-roll \
         delete {key}`"
    )
}
