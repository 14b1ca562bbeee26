//! The DynamoDB state table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::api::{Item, ItemKey};
use crate::model::{ClusterName, Time};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Table {
    pub active_at: Option<Time>,
    #[serde(default)]
    pub has_point_in_time_recovery: bool,
    #[serde(with = "crate::sim::map_as_pairs")]
    pub items: BTreeMap<ItemKey, Item>,
}

impl Table {
    /// Returns the items of `cluster` whose ID is at least `first_id`.
    pub fn iter_items_from(
        &self,
        cluster: &ClusterName,
        first_id: &str,
    ) -> impl Iterator<Item = &Item> {
        let first_key = ItemKey { cluster: cluster.clone(), id: first_id.to_owned() };
        self.items
            .range(first_key..)
            .map(|(_, item)| item)
            .take_while(move |item| item.key.cluster == *cluster)
    }
}
