//! Indexes the inventories of the services that this process is reconciling.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::service_inventory::ServiceInventory;
use crate::model::{ClusterName, ServiceKey, ServiceName};

/// A service is registered from the end of its recovery until its claim is released.
#[derive(Default)]
pub struct InventoryRegistry {
    inventories_by_cluster:
        RefCell<BTreeMap<ClusterName, FxHashMap<ServiceName, Rc<ServiceInventory>>>>,
}

impl InventoryRegistry {
    pub fn insert_inventory(&self, inventory: &Rc<ServiceInventory>) {
        let ServiceKey { cluster, name } = inventory.get_key().clone();
        self.inventories_by_cluster
            .borrow_mut()
            .entry(cluster)
            .or_default()
            .insert(name, inventory.clone());
    }

    pub fn remove_inventory(&self, key: &ServiceKey) {
        if let Some(inventories) = self.inventories_by_cluster.borrow_mut().get_mut(&key.cluster) {
            inventories.remove(&key.name);
        }
    }

    pub fn find_inventory(&self, key: &ServiceKey) -> Option<Rc<ServiceInventory>> {
        self.inventories_by_cluster.borrow().get(&key.cluster)?.get(&key.name).cloned()
    }

    pub fn has_inventory(&self, key: &ServiceKey) -> bool {
        self.find_inventory(key).is_some()
    }

    pub fn count_cluster_inventories(&self, cluster: &ClusterName) -> usize {
        self.inventories_by_cluster.borrow().get(cluster).map_or(0, FxHashMap::len)
    }

    pub fn list_cluster_inventories(&self, cluster: &ClusterName) -> Vec<Rc<ServiceInventory>> {
        let inventories_by_cluster = self.inventories_by_cluster.borrow();
        inventories_by_cluster
            .get(cluster)
            .into_iter()
            .flat_map(FxHashMap::values)
            .cloned()
            .collect()
    }

    pub fn list_inventories(&self) -> Vec<Rc<ServiceInventory>> {
        self.inventories_by_cluster.borrow().values().flat_map(FxHashMap::values).cloned().collect()
    }
}
