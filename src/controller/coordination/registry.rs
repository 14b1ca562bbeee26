//! Indexes the coordinators of a process by cluster.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::coordinator::ClusterCoordinator;
use super::role::Role;
use crate::controller::cache::InventoryRegistry;
use crate::executor::Context;
use crate::model::ClusterName;

pub struct CoordinatorRegistry {
    cx: Context,
    role: Role,
    inventories: Rc<InventoryRegistry>,
    coordinators: RefCell<BTreeMap<ClusterName, Rc<ClusterCoordinator>>>,
}

impl CoordinatorRegistry {
    pub fn new(
        cx: &Context,
        role: Role,
        inventories: &Rc<InventoryRegistry>,
    ) -> CoordinatorRegistry {
        CoordinatorRegistry {
            cx: cx.clone(),
            role,
            inventories: inventories.clone(),
            coordinators: RefCell::default(),
        }
    }

    /// The coordinator of `cluster`. A new one is read-only until
    /// `ClusterCoordinator::join_cluster`.
    pub fn get_coordinator(&self, cluster: &ClusterName) -> Rc<ClusterCoordinator> {
        let create_coordinator =
            || Rc::new(ClusterCoordinator::new(&self.cx, cluster, self.role, &self.inventories));
        let mut coordinators = self.coordinators.borrow_mut();
        coordinators.entry(cluster.clone()).or_insert_with(create_coordinator).clone()
    }

    pub fn list_coordinators(&self) -> Vec<Rc<ClusterCoordinator>> {
        self.coordinators.borrow().values().cloned().collect()
    }
}
