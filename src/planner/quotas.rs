//! Maps tasks, addresses and registrations to the quotas that they use.

use crate::inventory::{
    QuotaConsumer, QuotaKey, QuotaUsage, Resources, TaskInventory, TrafficSource, Usage,
};
use crate::model::{
    CapacityPool, ClusterName, Limit, LoadBalancerArn, ServiceFields, ServiceKey, SubnetId, Task,
    TaskStatus, Zone, get_short_name,
};

/// With cross-zone load balancing enabled, a Network Load Balancer's per-zone quota applies to the
/// targets of all zones together.
fn list_load_balancer_quotas(
    arn: &LoadBalancerArn,
    zone: Option<&Zone>,
    resources: &Resources,
) -> Vec<QuotaKey> {
    let name = arn.split('/').nth(2).unwrap_or(arn);
    if !arn.is_network() {
        return vec![QuotaKey::new(Limit::TargetsPerAlb, name)];
    }
    let zonal_quota = match resources.cross_zone.get(arn) {
        Some(true) => Some(QuotaKey::new(Limit::TargetsPerNlbZone, name)),
        _ => zone.map(|zone| QuotaKey::new(Limit::TargetsPerNlbZone, &format!("{name} in {zone}"))),
    };
    zonal_quota.into_iter().chain([QuotaKey::new(Limit::TargetsPerNlb, name)]).collect()
}

/// Returns the quotas that one registration uses. The first is the quota of `traffic_source` itself.
pub fn list_registration_quotas(
    traffic_source: &TrafficSource,
    zone: Option<&Zone>,
    resources: &Resources,
) -> Vec<QuotaKey> {
    match traffic_source {
        TrafficSource::TargetGroup(group_arn) => {
            let load_balancer_quotas = (resources.get_load_balancers(group_arn).iter())
                .flat_map(|arn| list_load_balancer_quotas(arn, zone, resources));
            [QuotaKey::new(Limit::TargetsPerGroup, group_arn.get_name())]
                .into_iter()
                .chain(load_balancer_quotas)
                .collect()
        }
        TrafficSource::CloudMapService(service_arn) => {
            let namespace_quota = (resources.cloud_map_services.get(service_arn))
                .map(|service| QuotaKey::new(Limit::InstancesPerNamespace, &service.namespace));
            [QuotaKey::new(Limit::InstancesPerCloudMapService, get_short_name(service_arn))]
                .into_iter()
                .chain(namespace_quota)
                .collect()
        }
    }
}

pub fn list_traffic_sources(fields: &ServiceFields) -> impl Iterator<Item = TrafficSource> {
    let target_groups = fields.list_target_groups().cloned().map(TrafficSource::TargetGroup);
    let cloud_map_services = (fields.get_service_registries().iter())
        .map(|registry| TrafficSource::CloudMapService(registry.registry_arn.clone()));
    target_groups.chain(cloud_map_services)
}

pub fn get_vcpu_quota(pool: CapacityPool) -> Option<QuotaKey> {
    match pool {
        CapacityPool::Fargate => Some(QuotaKey::new(Limit::FargateVcpus, "")),
        CapacityPool::Spot => Some(QuotaKey::new(Limit::SpotVcpus, "")),
        CapacityPool::Instances | CapacityPool::AutoScaling => None,
    }
}

/// Returns the quota of `pool` that one task uses until it is STOPPED, and the number of units.
pub fn get_capacity_usage(
    cluster: &ClusterName,
    pool: CapacityPool,
    cpu_units: u32,
    is_provisioning: bool,
) -> Option<(QuotaKey, u32)> {
    match pool {
        CapacityPool::AutoScaling if is_provisioning => {
            Some((QuotaKey::new(Limit::Provisioning, cluster), 1))
        }
        _ => Some((get_vcpu_quota(pool)?, cpu_units)),
    }
}

/// Returns the number of target entries that one `direct` task uses in the claim of `service`.
pub fn get_claim_usage(service: &ServiceKey, fields: &ServiceFields) -> Option<(QuotaKey, u32)> {
    let target_count = fields.list_target_groups().count() as u32;
    (target_count > 0)
        .then(|| (QuotaKey::new(Limit::TargetsPerService, &service.name), target_count))
}

pub(super) fn list_address_quotas(
    subnet_id: &SubnetId,
    resources: &Resources,
) -> impl Iterator<Item = QuotaKey> + use<> {
    let interface_quota = resources
        .subnets
        .get(subnet_id)
        .map(|subnet| QuotaKey::new(Limit::Interfaces, &subnet.zone));
    [QuotaKey::new(Limit::SubnetAddresses, subnet_id)].into_iter().chain(interface_quota)
}

/// Returns the quotas whose usage is measured by reading the subnets and traffic sources in `fields`.
pub fn list_measured_quotas<'a>(
    fields: &'a ServiceFields,
    resources: &'a Resources,
) -> impl Iterator<Item = QuotaKey> + 'a {
    let address_quotas =
        fields.get_subnets().iter().flat_map(|subnet_id| list_address_quotas(subnet_id, resources));
    let registration_quotas = list_traffic_sources(fields)
        .flat_map(|traffic_source| list_registration_quotas(&traffic_source, None, resources));
    address_quotas.chain(registration_quotas)
}

/// Returns the capacity usage of the `tasks` that are not STOPPED.
pub fn compute_task_usage<'a>(
    cluster: &ClusterName,
    tasks: impl Iterator<Item = &'a Task>,
) -> Usage {
    let mut usage = Usage::new();
    for task in tasks.filter(|task| task.status != TaskStatus::Stopped) {
        let is_provisioning = task.status == TaskStatus::Provisioning;
        add_usage(
            &mut usage,
            get_capacity_usage(cluster, task.capacity.get_pool(), task.cpu_units, is_provisioning),
            1,
        );
    }
    usage
}

/// Adds `per_task_usage` multiplied by `task_count` to `usage`.
pub fn add_usage(
    usage: &mut Usage,
    per_task_usage: impl IntoIterator<Item = (QuotaKey, u32)>,
    task_count: u32,
) {
    for (quota, units) in per_task_usage {
        let used_units = usage.entry(quota).or_default();
        *used_units = used_units.saturating_add(units.saturating_mul(task_count));
    }
}

/// Returns the limit implied by an AWS error that `quota` is exceeded: the current usage, with the
/// planned usage of each service in `inventories` replaced by the usage of its existing tasks.
pub fn infer_limit<'a>(
    quota_usage: &QuotaUsage,
    quota: &QuotaKey,
    inventories: impl Iterator<Item = (&'a ServiceKey, &'a TaskInventory)>,
) -> u32 {
    inventories.fold(quota_usage.get_used_units(quota), |limit, (service, inventory)| {
        let task_usage = compute_task_usage(
            &service.cluster,
            inventory.tasks.values().map(|tracked_task| &*tracked_task.task),
        );
        let planned_units =
            quota_usage.get_units_used_by(&QuotaConsumer::Service(service.clone()), quota);
        limit
            .saturating_sub(planned_units)
            .saturating_add(task_usage.get(quota).copied().unwrap_or(0))
    })
}

/// Formats `limit` for a message, with its `scope` and its Service Quotas code.
pub(super) fn format_quota_name(limit: Limit, scope: &str) -> String {
    let scope = if scope.is_empty() { String::new() } else { format!(" of {scope}") };
    let code =
        limit.get_spec().quota_codes.map(|codes| format!(" ({})", codes.code)).unwrap_or_default();
    format!("{limit}{scope}{code}")
}

/// Returns the hint for an exhausted `limit`.
pub(super) fn format_quota_hint(limit: Limit) -> String {
    match limit {
        Limit::SubnetAddresses => "add subnets to `networkConfiguration`".to_owned(),
        _ if limit.is_adjustable() => {
            "request a quota increase (`ecs-roll limits` prints the command)".to_owned()
        }
        _ => "decrease `spec.replicas` or `maxSurge`".to_owned(),
    }
}
