//! Measures the usage of IP address, network interface, target and Cloud Map instance quotas.

use std::collections::BTreeMap;

use futures::future::join_all;
use itertools::Itertools;

use super::collector::UsageCollector;
use super::services::MeasuredService;
use super::usage::LimitUsage;
use crate::model::api::{
    DescribeAddresses, DescribeLoadBalancerAttributes, DescribeNetworkInterfaces, DescribeSubnets,
    DescribeTargetGroups, DescribeTargetHealth, GetService, MAX_EC2_FILTER_VALUES,
    TargetGroupFilter,
};
use crate::model::{
    ApiErrorKind, Limit, LoadBalancerArn, TargetGroup, TargetGroupArn, get_short_name,
};

pub async fn measure_network_usage(collector: &UsageCollector, services: &[MeasuredService]) {
    futures::join!(
        measure_subnet_addresses(collector, services),
        measure_network_interfaces(collector),
        measure_elastic_ips(collector),
        measure_targets(collector, services),
        measure_cloud_map_instances(collector, services),
    );
}

async fn measure_subnet_addresses(collector: &UsageCollector, services: &[MeasuredService]) {
    let ids = services.iter().flat_map(|service| service.fields.get_subnets()).cloned();
    let ids = ids.unique().collect_vec();
    let subnets =
        collector.send_batches(&ids, MAX_EC2_FILTER_VALUES, |ids| DescribeSubnets { ids }).await;
    for subnet in subnets.into_iter().flatten() {
        let (scope, free_units) = (subnet.id.to_string(), Some(subnet.available_address_count));
        let usage = LimitUsage { scope, free_units, ..LimitUsage::default() }
            .with_detail(format!("in {}", subnet.zone));
        collector.record_usage(Limit::SubnetAddresses, usage);
    }
}

async fn measure_network_interfaces(collector: &UsageCollector) {
    let zones = collector
        .list_all_pages(DescribeNetworkInterfaces { page_token: None })
        .await
        .unwrap_or_default();
    for (interface_count, zone) in zones.into_iter().sorted().dedup_with_count() {
        collector.record_usage(Limit::Interfaces, LimitUsage::new(zone, interface_count));
    }
}

async fn measure_elastic_ips(collector: &UsageCollector) {
    if let Some(address_count) = collector.send_request(DescribeAddresses).await {
        collector.record_usage(
            Limit::ElasticIps,
            LimitUsage::new(collector.cx.get_region(), address_count),
        );
    }
}

/// The target quota of a load balancer counts all of its target groups, including those of other
/// services.
async fn measure_targets(collector: &UsageCollector, services: &[MeasuredService]) {
    let service_groups =
        services.iter().flat_map(|service| service.fields.list_target_groups()).cloned();
    let service_groups = service_groups.unique().collect_vec();
    let batches = service_groups
        .chunks(DescribeTargetGroups::MAX_BATCH_SIZE)
        .map(|arns| describe_existing_target_groups(collector, arns));
    let service_groups = join_all(batches).await.concat();
    let load_balancers = service_groups.iter().flat_map(|group| &group.load_balancers).unique();
    let attached_groups = join_all(load_balancers.map(|load_balancer| async move {
        let filter = TargetGroupFilter::LoadBalancer(load_balancer.clone());
        Some((
            load_balancer,
            collector.list_all_pages(DescribeTargetGroups { filter, page_token: None }).await?,
        ))
    }));
    let attached_groups = attached_groups.await.into_iter().flatten().collect_vec();

    let all_groups =
        service_groups.iter().chain(attached_groups.iter().flat_map(|(_, groups)| groups));
    let target_counts =
        join_all(all_groups.map(|group| &group.arn).unique().map(|arn| async move {
            Some((
                arn,
                collector.send_request(DescribeTargetHealth { group: arn.clone() }).await?.len(),
            ))
        }));
    let target_counts: BTreeMap<_, _> = target_counts.await.into_iter().flatten().collect();
    for group in &service_groups {
        if let Some(&target_count) = target_counts.get(&group.arn) {
            collector.record_usage(
                Limit::TargetsPerGroup,
                LimitUsage::new(group.arn.get_name(), target_count),
            );
        }
    }
    join_all(attached_groups.iter().filter_map(|(load_balancer, groups)| {
        let total_target_count =
            groups.iter().map(|group| target_counts.get(&group.arn)).sum::<Option<usize>>()?;
        Some(record_load_balancer_usage(collector, load_balancer, total_target_count))
    }))
    .await;
}

/// One unknown ARN fails the whole batch, so after `NotFound` each of `arns` is described
/// separately.
async fn describe_existing_target_groups(
    collector: &UsageCollector,
    arns: &[TargetGroupArn],
) -> Vec<TargetGroup> {
    let build_describe_request = |arns: &[TargetGroupArn]| DescribeTargetGroups {
        filter: TargetGroupFilter::Arns(arns.to_vec()),
        page_token: None,
    };
    match collector.cx.list_all_pages(build_describe_request(arns)).await {
        Ok(groups) => groups,
        Err(error) if error.kind == ApiErrorKind::NotFound && arns.len() > 1 => {
            let responses = join_all(
                arns.chunks(1).map(|arn| collector.list_all_pages(build_describe_request(arn))),
            )
            .await;
            responses.into_iter().flatten().flatten().collect()
        }
        Err(error) => {
            collector.report_error(error);
            Vec::new()
        }
    }
}

async fn record_load_balancer_usage(
    collector: &UsageCollector,
    load_balancer: &LoadBalancerArn,
    target_count: usize,
) -> Option<()> {
    let usage =
        LimitUsage::new(load_balancer.rsplit('/').nth(1).unwrap_or(load_balancer), target_count);
    if !load_balancer.is_network() {
        collector.record_usage(Limit::TargetsPerAlb, usage);
        return Some(());
    }
    collector.record_usage(Limit::TargetsPerNlb, usage.clone());
    let describe_request = DescribeLoadBalancerAttributes { load_balancer: load_balancer.clone() };
    let usage = match collector.send_request(describe_request).await?.is_cross_zone_enabled {
        true => usage.with_detail(
            "cross-zone load balancing is enabled, so every target counts in each zone",
        ),
        false => LimitUsage { used_units: None, ..usage }
            .with_detail(format!("{target_count} targets across all zones")),
    };
    collector.record_usage(Limit::TargetsPerNlbZone, usage);
    Some(())
}

async fn measure_cloud_map_instances(collector: &UsageCollector, services: &[MeasuredService]) {
    let arns = services.iter().flat_map(|service| service.fields.get_service_registries());
    let cloud_map_services =
        join_all(arns.map(|service_registry| &service_registry.registry_arn).unique().map(
            |arn| async move {
                Some((arn, collector.send_request(GetService { service_arn: arn.clone() }).await?))
            },
        ));
    let mut instance_counts_by_namespace: BTreeMap<String, u64> = BTreeMap::new();
    for (arn, cloud_map_service) in cloud_map_services.await.into_iter().flatten() {
        collector.record_usage(
            Limit::InstancesPerCloudMapService,
            LimitUsage::new(get_short_name(arn), cloud_map_service.instance_count),
        );
        *instance_counts_by_namespace.entry(cloud_map_service.namespace).or_default() +=
            u64::from(cloud_map_service.instance_count);
    }
    for (namespace, instance_count) in instance_counts_by_namespace {
        let usage = LimitUsage::new(namespace, instance_count)
            .with_detail("counts only the measured services");
        collector.record_usage(Limit::InstancesPerNamespace, usage);
    }
}
