//! Tracks which container instances of a cluster are DRAINING.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::lock::Mutex;

use super::inventory_registry::InventoryRegistry;
use super::resources::ResourceCache;
use super::service_inventory::ReconcileUrgency;
use crate::executor::Context;
use crate::model::api::ListContainerInstances;
use crate::model::{ClusterName, ContainerInstanceArn, Time, timing};

pub struct DrainingInstanceCache {
    cx: Context,
    cluster: ClusterName,
    resources: Rc<ResourceCache>,
    inventories: Rc<InventoryRegistry>,
    /// Locked during a refresh, so that concurrent callers share one ListContainerInstances call.
    last_listing: Mutex<InstanceListing>,
}

#[derive(Default)]
struct InstanceListing {
    requested_at: Option<Time>,
    arns: BTreeSet<ContainerInstanceArn>,
}

impl DrainingInstanceCache {
    pub fn new(
        cx: &Context,
        cluster: &ClusterName,
        resources: &Rc<ResourceCache>,
        inventories: &Rc<InventoryRegistry>,
    ) -> DrainingInstanceCache {
        DrainingInstanceCache {
            cx: cx.clone(),
            cluster: cluster.clone(),
            resources: resources.clone(),
            inventories: inventories.clone(),
            last_listing: Mutex::default(),
        }
    }

    /// Updates `Resources::draining_instances`, unless the last listing is younger than half of
    /// `CONTAINER_INSTANCE_POLL_INTERVAL`. A change triggers a reconcile of the cluster's services.
    pub async fn refresh_instances(&self) {
        let mut listing = self.last_listing.lock().await;
        let (now, max_age) = (self.cx.now(), timing::CONTAINER_INSTANCE_POLL_INTERVAL / 2);
        if listing.requested_at.is_some_and(|requested_at| now - requested_at < max_age) {
            return;
        }
        listing.requested_at = Some(now);
        let request = ListContainerInstances {
            cluster: self.cluster.clone(),
            only_draining: true,
            page_token: None,
        };
        let response = self.cx.list_all_pages(request).await;
        let Ok(Some(arns)) = self.resources.skip_if_denied(response) else { return };
        let previous_arns = std::mem::replace(&mut listing.arns, arns.into_iter().collect());
        if previous_arns != listing.arns {
            self.resources.update_resources(|resources| {
                resources.draining_instances.retain(|arn| !previous_arns.contains(arn));
                resources.draining_instances.extend(listing.arns.iter().cloned());
            });
            for inventory in self.inventories.list_cluster_inventories(&self.cluster) {
                inventory.request_reconcile(ReconcileUrgency::Debounced);
            }
        }
    }
}
