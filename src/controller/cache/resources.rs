//! Reads and caches the clusters, subnets, target groups and Cloud Map services that services use.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::lock::Mutex;
use itertools::Itertools;

use super::quota_usage::QuotaCache;
use super::service_quotas::{list_relevant_limits, read_quotas};
use super::task_reads::with_discovery_priority;
use crate::executor::Context;
use crate::inventory::{QuotaConsumer, QuotaKey, Resources, TrafficSource, Usage};
use crate::model::api::{
    DescribeClusters, DescribeLoadBalancerAttributes, DescribeNetworkInterfaces, DescribeSubnets,
    DescribeTargetGroups, GetService, MAX_EC2_FILTER_VALUES, TargetGroupFilter,
};
use crate::model::{
    ApiError, ApiErrorKind, ApiOperation, ClusterName, Limit, RegistryArn, ServiceFields, SubnetId,
    TargetGroupArn, Time, timing,
};

pub struct ResourceCache {
    cx: Context,
    quotas: Rc<QuotaCache>,
    resources: RefCell<Resources>,
    /// Serializes the reads of reconcilers, so that each reuses the results of the previous one.
    read_lock: Mutex<()>,
    /// The time of the last read, by resource name, ID or ARN, or by limit name.
    read_at: RefCell<BTreeMap<String, Time>>,
    /// The optional operations that returned `Denied` or `Invalid`.
    skipped_operations: RefCell<BTreeSet<ApiOperation>>,
}

#[derive(Default, PartialEq)]
struct ResourceIds {
    clusters: Vec<ClusterName>,
    subnets: Vec<SubnetId>,
    target_groups: Vec<TargetGroupArn>,
    cloud_map_services: Vec<RegistryArn>,
}

impl ResourceCache {
    pub fn new(cx: &Context, quotas: &Rc<QuotaCache>) -> ResourceCache {
        ResourceCache {
            cx: cx.clone(),
            quotas: quotas.clone(),
            resources: RefCell::default(),
            read_lock: Mutex::new(()),
            read_at: RefCell::default(),
            skipped_operations: RefCell::default(),
        }
    }

    pub fn get_resources(&self) -> Ref<'_, Resources> {
        self.resources.borrow()
    }

    pub fn update_resources<T>(&self, update: impl FnOnce(&mut Resources) -> T) -> T {
        update(&mut self.resources.borrow_mut())
    }

    /// Marks `traffic_source` as deleted and clears its quota usage. Returns false if it already
    /// was.
    pub fn mark_traffic_source_missing(&self, traffic_source: TrafficSource) -> bool {
        let consumer = QuotaConsumer::TrafficSource(traffic_source.clone());
        self.quotas.publish_usage(&consumer, Usage::new());
        self.resources.borrow_mut().missing_traffic_sources.insert(traffic_source)
    }

    /// Evicts the container instances, which a task needs only until its endpoints are resolved.
    pub fn evict_container_instances(&self) {
        let mut resources = self.resources.borrow_mut();
        resources.container_instances.clear();
        resources.instance_addresses.clear();
    }

    /// Maps a `Denied` or `Invalid` `response` of an optional read to `None`, and emits one note
    /// for each operation.
    pub fn skip_if_denied<T>(&self, response: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
        match response {
            Err(ApiError {
                kind: ApiErrorKind::Denied | ApiErrorKind::Invalid,
                api,
                message,
                ..
            }) => {
                if self.skipped_operations.borrow_mut().insert(api) {
                    self.cx.emit_note(
                        None,
                        format!("skipped the checks that require {api}: {message}"),
                    );
                }
                Ok(None)
            }
            response => response.map(Some),
        }
    }

    /// Whether `skip_if_denied` skipped `operation`, so that its resources are unknown, not absent.
    pub fn is_operation_skipped(&self, operation: ApiOperation) -> bool {
        self.skipped_operations.borrow().contains(&operation)
    }

    /// Reads `cluster` and the resources in `fields`, except those read within `RESYNC_INTERVAL`.
    pub async fn load_resources(
        &self,
        cluster: &ClusterName,
        fields: &[&ServiceFields],
    ) -> Result<(), ApiError> {
        self.read_resources(self.list_expired_resources(cluster, fields, timing::RESYNC_INTERVAL))
            .await
    }

    /// Like `load_resources`, but accepts a cached resource of any age, so that recovery is not
    /// delayed.
    pub async fn load_missing_resources(
        &self,
        cluster: &ClusterName,
        fields: &[&ServiceFields],
    ) -> Result<(), ApiError> {
        let list_uncached_resources =
            || self.list_expired_resources(cluster, fields, Duration::MAX);
        if list_uncached_resources() == ResourceIds::default() {
            return Ok(());
        }
        let _guard = self.read_lock.lock().await;
        self.read_resources(list_uncached_resources()).await
    }

    /// Reads the account's values of the limits that apply to `fields`, except those requested
    /// within `max_age`.
    pub async fn load_quotas(&self, fields: &[&ServiceFields], max_age: Duration) {
        let mut limits = list_relevant_limits(fields);
        limits.retain(|limit| self.is_expired(limit.get_name(), max_age));
        self.record_read_time(limits.iter().map(|limit| limit.get_name()));
        read_quotas(&self.cx, &limits).await;
    }

    /// Measures again the `subnets` whose address count is at least `max_age` old. Returns `None`
    /// if there were none, and otherwise whether this call measured any.
    pub async fn refresh_subnets(&self, subnets: &[SubnetId], max_age: Duration) -> Option<bool> {
        let list_expired_subnets = || {
            let observed_at = &self.resources.borrow().subnet_observed_at;
            let is_expired = |subnet: &&SubnetId| {
                observed_at
                    .get(*subnet)
                    .is_some_and(|&measured_at| self.cx.now() - measured_at >= max_age)
            };
            subnets.iter().filter(is_expired).cloned().collect_vec()
        };
        if list_expired_subnets().is_empty() {
            return None;
        }
        let _guard = self.read_lock.lock().await;
        let expired_subnets = list_expired_subnets();
        Some(!expired_subnets.is_empty() && self.read_subnets(&expired_subnets).await.is_ok())
    }

    /// Measures the available network interfaces of each Availability Zone, if their quota is
    /// known.
    pub async fn measure_network_interfaces(&self) {
        let quota = self.cx.with_rate_limiter(|limiter| limiter.get_quota(Limit::Interfaces));
        let Some(quota) = quota else { return };
        let cx = self.cx.with_retry_timeout(timing::OPTIONAL_READ_TIMEOUT);
        let listing = cx.list_all_pages(DescribeNetworkInterfaces { page_token: None });
        let response = cx.run_with_deadline(cx.now() + timing::LEASE_WRITE_WINDOW, listing).await;
        let Some(Ok(Some(zones))) = response.map(|response| self.skip_if_denied(response)) else {
            return;
        };
        let counts_by_zone = zones.iter().counts();
        for zone in self.resources.borrow().subnets.values().map(|subnet| &subnet.zone).unique() {
            let used_count =
                counts_by_zone.get(zone).map_or(0, |&interface_count| interface_count as u32);
            let key = QuotaKey::new(Limit::Interfaces, zone);
            self.quotas.update_usage(|usage| {
                usage.set_available_units(key, quota.saturating_sub(used_count))
            });
        }
    }

    fn is_expired(&self, id: &str, max_age: Duration) -> bool {
        self.read_at.borrow().get(id).is_none_or(|&read_at| self.cx.now() - read_at >= max_age)
    }

    /// The distinct `ids` that have not been read within `max_age`, sorted.
    fn filter_expired_ids<'a, T: Ord + Clone + Deref<Target = str> + 'a>(
        &self,
        ids: impl Iterator<Item = &'a T>,
        max_age: Duration,
    ) -> Vec<T> {
        let expired_ids: BTreeSet<&T> = ids.filter(|id| self.is_expired(id, max_age)).collect();
        expired_ids.into_iter().cloned().collect()
    }

    fn record_read_time<'a>(&self, ids: impl IntoIterator<Item = &'a str>) {
        let now = self.cx.now();
        self.read_at.borrow_mut().extend(ids.into_iter().map(|id| (id.to_owned(), now)));
    }

    fn list_expired_resources(
        &self,
        cluster: &ClusterName,
        fields: &[&ServiceFields],
        max_age: Duration,
    ) -> ResourceIds {
        let subnets = fields.iter().flat_map(|fields| fields.get_subnets());
        let target_groups = fields.iter().flat_map(|fields| fields.list_target_groups());
        let registries = fields.iter().flat_map(|fields| fields.get_service_registries());
        let registry_arns = registries.map(|registry| &registry.registry_arn);
        ResourceIds {
            clusters: self.filter_expired_ids([cluster].into_iter(), max_age),
            subnets: self.filter_expired_ids(subnets, max_age),
            target_groups: self.filter_expired_ids(target_groups, max_age),
            cloud_map_services: self.filter_expired_ids(registry_arns, max_age),
        }
    }

    async fn read_resources(&self, ids: ResourceIds) -> Result<(), ApiError> {
        let ResourceIds { clusters, subnets, target_groups, cloud_map_services } = ids;
        let batches = target_groups.chunks(DescribeTargetGroups::MAX_BATCH_SIZE);
        futures::try_join!(
            try_join_all(clusters.into_iter().map(|cluster| self.read_cluster(cluster))),
            self.read_subnets(&subnets),
            try_join_all(batches.map(|batch| self.read_target_groups(batch))),
            try_join_all(
                cloud_map_services.into_iter().map(|arn| self.read_cloud_map_service(arn))
            ),
        )?;
        // A subnet that was not found may be created later, so its absence is not cached.
        let is_cacheable = |subnet: &&SubnetId| {
            self.resources.borrow().subnets.contains_key(*subnet)
                || self.is_operation_skipped(ApiOperation::DescribeSubnets)
        };
        self.record_read_time(subnets.iter().filter(is_cacheable).map(|subnet| subnet.as_str()));
        Ok(())
    }

    async fn read_cluster(&self, name: ClusterName) -> Result<(), ApiError> {
        let request = DescribeClusters { names: vec![name.clone()] };
        let response = self.skip_if_denied(self.cx.send_with_retry(request).await)?;
        if response.as_ref().is_none_or(|clusters| !clusters.is_empty()) {
            self.record_read_time([name.as_str()]);
        }
        let clusters = &mut self.resources.borrow_mut().clusters;
        match response.into_iter().flatten().next() {
            Some(cluster) => clusters.insert(name, cluster),
            None => clusters.remove(&name),
        };
        Ok(())
    }

    async fn read_subnets(&self, ids: &[SubnetId]) -> Result<(), ApiError> {
        let requested_at = self.cx.now();
        let requests = ids
            .chunks(MAX_EC2_FILTER_VALUES)
            .map(|batch| self.cx.send_with_retry(DescribeSubnets { ids: batch.to_vec() }));
        let batches = self.skip_if_denied(try_join_all(requests).await)?.unwrap_or_default();
        let mut resources = self.resources.borrow_mut();
        for subnet in batches.into_iter().flatten() {
            let quota = QuotaKey::new(Limit::SubnetAddresses, &subnet.id);
            self.quotas.record_measurement(quota, subnet.available_address_count);
            resources.subnet_observed_at.insert(subnet.id.clone(), requested_at);
            resources.subnets.insert(subnet.id.clone(), subnet);
        }
        Ok(())
    }

    async fn read_target_groups(&self, arns: &[TargetGroupArn]) -> Result<(), ApiError> {
        let filter = TargetGroupFilter::Arns(arns.to_vec());
        let request = DescribeTargetGroups { filter, page_token: None };
        let response = with_discovery_priority(&self.cx).list_all_pages(request).await;
        let target_groups = match (self.skip_if_denied(response), arns) {
            (Err(ApiError { kind: ApiErrorKind::NotFound, .. }), [arn]) => {
                self.mark_traffic_source_missing(TrafficSource::TargetGroup(arn.clone()));
                return Ok(());
            }
            // The error does not identify the missing ARN, so the batch is bisected.
            (Err(ApiError { kind: ApiErrorKind::NotFound, .. }), _) => {
                let split_batches = arns.chunks(arns.len().div_ceil(2));
                let read_futures =
                    split_batches.map(|batch| Box::pin(self.read_target_groups(batch)));
                return try_join_all(read_futures).await.map(drop);
            }
            (response, _) => response?.unwrap_or_default(),
        };
        let load_balancers = target_groups.iter().flat_map(|group| &group.load_balancers);
        let nlb_arns = load_balancers.filter(|arn| arn.is_network());
        let nlb_arns = self.filter_expired_ids(nlb_arns, timing::RESYNC_INTERVAL);
        self.record_read_time(nlb_arns.iter().map(|arn| arn.as_str()));
        let cx = self.cx.with_retry_timeout(timing::OPTIONAL_READ_TIMEOUT);
        let attribute_responses = join_all(nlb_arns.iter().map(|arn| {
            cx.send_with_retry(DescribeLoadBalancerAttributes { load_balancer: arn.clone() })
        }))
        .await;

        self.record_read_time(arns.iter().map(|arn| arn.as_str()));
        let mut resources = self.resources.borrow_mut();
        for (arn, response) in nlb_arns.into_iter().zip(attribute_responses) {
            let is_cross_zone_enabled =
                response.is_ok_and(|attributes| attributes.is_cross_zone_enabled);
            resources.cross_zone.insert(arn, is_cross_zone_enabled);
        }
        for group in target_groups {
            resources.deregistration_delays.remove(&group.arn);
            resources
                .missing_traffic_sources
                .remove(&TrafficSource::TargetGroup(group.arn.clone()));
            resources.target_groups.insert(group.arn.clone(), group);
        }
        Ok(())
    }

    /// This read is mandatory: a task cannot be stopped safely without the service's DNS TTL.
    async fn read_cloud_map_service(&self, arn: RegistryArn) -> Result<(), ApiError> {
        let traffic_source = TrafficSource::CloudMapService(arn.clone());
        match self.cx.send_with_retry(GetService { service_arn: arn.clone() }).await {
            Ok(service) => {
                self.record_read_time([arn.as_str()]);
                let mut resources = self.resources.borrow_mut();
                resources.missing_traffic_sources.remove(&traffic_source);
                resources.cloud_map_services.insert(arn, service);
            }
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => {
                self.mark_traffic_source_missing(traffic_source);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
