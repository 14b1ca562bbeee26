//! Composes the caches that all services of a process share.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::cluster_tasks::ClusterTaskCache;
use super::draining_instances::DrainingInstanceCache;
use super::idle_read_pacer::IdleReadPacer;
use super::inventory_registry::InventoryRegistry;
use super::quota_usage::QuotaCache;
use super::resources::ResourceCache;
use crate::executor::Context;
use crate::inventory::Resources;
use crate::model::ClusterName;

/// The cached AWS state of one process. It sends only reads, and needs no lease or state table.
pub struct AwsCache {
    cx: Context,
    inventories: Rc<InventoryRegistry>,
    quotas: Rc<QuotaCache>,
    resources: Rc<ResourceCache>,
    idle_read_pacer: IdleReadPacer,
    cluster_tasks: RefCell<BTreeMap<ClusterName, Rc<ClusterTaskCache>>>,
    draining_instances: RefCell<BTreeMap<ClusterName, Rc<DrainingInstanceCache>>>,
}

impl AwsCache {
    pub fn new(cx: &Context) -> AwsCache {
        let inventories = Rc::new(InventoryRegistry::default());
        let quotas = Rc::new(QuotaCache::new(cx, &inventories));
        AwsCache {
            cx: cx.clone(),
            resources: Rc::new(ResourceCache::new(cx, &quotas)),
            inventories,
            quotas,
            idle_read_pacer: IdleReadPacer::new(cx),
            cluster_tasks: RefCell::default(),
            draining_instances: RefCell::default(),
        }
    }

    pub fn get_inventories(&self) -> &Rc<InventoryRegistry> {
        &self.inventories
    }

    pub fn get_quota_cache(&self) -> &Rc<QuotaCache> {
        &self.quotas
    }

    pub fn get_resource_cache(&self) -> &Rc<ResourceCache> {
        &self.resources
    }

    pub fn get_resources(&self) -> Ref<'_, Resources> {
        self.resources.get_resources()
    }

    pub fn get_idle_read_pacer(&self) -> &IdleReadPacer {
        &self.idle_read_pacer
    }

    pub fn get_cluster_tasks(&self, cluster: &ClusterName) -> Rc<ClusterTaskCache> {
        let AwsCache { cx, resources, quotas, inventories, .. } = self;
        let create_cache =
            || Rc::new(ClusterTaskCache::new(cx, cluster, resources, quotas, inventories));
        self.cluster_tasks.borrow_mut().entry(cluster.clone()).or_insert_with(create_cache).clone()
    }

    pub fn get_draining_instances(&self, cluster: &ClusterName) -> Rc<DrainingInstanceCache> {
        let AwsCache { cx, resources, inventories, .. } = self;
        let create_cache =
            || Rc::new(DrainingInstanceCache::new(cx, cluster, resources, inventories));
        let mut caches = self.draining_instances.borrow_mut();
        caches.entry(cluster.clone()).or_insert_with(create_cache).clone()
    }
}
