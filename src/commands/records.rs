//! Reads service records in bulk, and filters out those of deleted services.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use crate::executor::Context;
use crate::model::{ClusterName, Diagnostic, RolloutTrigger, ServiceName};
use crate::rollout::ServiceRecord;
use crate::store::{SERVICES, Versioned, decode_item};

/// Up to this many records are read with GetItem, which is cheaper than a Query of a large cluster.
const MAX_INDIVIDUAL_READS: usize = 8;

/// Reads the records of `names`, or all records of `cluster` if `is_whole_cluster`. Each record is
/// decoded separately.
pub async fn read_records(
    cx: &Context,
    cluster: &ClusterName,
    names: &[ServiceName],
    is_whole_cluster: bool,
) -> Result<BTreeMap<ServiceName, Result<Versioned<ServiceRecord>, Diagnostic>>, Diagnostic> {
    let items = match is_whole_cluster || names.len() > MAX_INDIVIDUAL_READS {
        true => SERVICES.list_items(cx, cluster).await?,
        false => {
            let read_futures = names.iter().map(|name| SERVICES.get_item(cx, cluster, name));
            try_join_all(read_futures).await?.into_iter().flatten().collect()
        }
    };
    let selected_names: BTreeSet<&str> = names.iter().map(ServiceName::as_str).collect();
    let items = items
        .iter()
        .filter(|item| is_whole_cluster || selected_names.contains(SERVICES.get_item_name(item)));
    Ok(items.map(|item| (SERVICES.get_item_name(item).into(), decode_item(item))).collect())
}

/// Returns `record` unless its current generation is a deletion. Such a record contains only the
/// history.
pub fn filter_undeleted(record: Option<&ServiceRecord>) -> Option<&ServiceRecord> {
    record.filter(|record| record.current_rollout.trigger != RolloutTrigger::Delete)
}
