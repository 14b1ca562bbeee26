//! Creates the resources that manifests refer to.

use super::limits::{get_quota, set_limit};
use super::state::{
    AccountState, InstanceType, LaunchSpec, PlacementOptions, list_capacity_options,
};
use super::timings::DurationRange;
use crate::model::{
    AccountSpec, AwsVpcConfiguration, Capacity, CapacityPool, CloudMapService, Limit,
    SecurityGroup, ServiceSpec, Subnet, TargetGroup, TargetGroupArn, TargetKind,
};
use crate::sim::services::cloud_map::add_cloud_map_service;
use crate::sim::services::cloudwatch::ensure_alarm;
use crate::sim::services::cloudwatch_logs::add_log_group;
use crate::sim::services::ec2::add_subnet;
use crate::sim::services::ecs::clusters::ensure_cluster;
use crate::sim::services::ecs::container_instances::{
    add_capacity_provider, add_container_instances,
};
use crate::sim::services::elb::target_groups::add_target_group;
use crate::sim::services::sns::add_topic;

pub const VPC: &str = "vpc-sandbox";

const NAMESPACE: &str = "ns-sandbox";

const MIN_CONTAINER_INSTANCES: u32 = 6;

/// Creates the resources that `services` refer to and that do not exist yet. Applies
/// `account_spec.limits`, and gives an empty account the ID and Region of `account_spec`.
pub fn provision_resources(
    account: &mut AccountState,
    services: &[ServiceSpec],
    account_spec: &AccountSpec,
) {
    if account.clusters.is_empty() {
        account.id = account_spec.id.as_ref().unwrap_or(&account.id).clone();
        account.region = account_spec.region.as_ref().unwrap_or(&account.region).clone();
    }
    for (&limit, &limit_value) in &account_spec.limits {
        set_limit(account, limit, limit_value);
    }
    account_spec.topic_arns.iter().for_each(|topic| add_topic(account, topic));
    services.iter().for_each(|spec| provision_service_resources(account, spec));
}

fn provision_service_resources(account: &mut AccountState, spec: &ServiceSpec) {
    let (fields, launch_spec) = (&spec.fields, LaunchSpec::from_definition(&spec.task_definition));
    ensure_cluster(account, &spec.key.cluster);
    fields
        .get_awsvpc_configuration()
        .into_iter()
        .for_each(|network| provision_network(account, network));
    fields.list_target_groups().for_each(|arn| provision_target_group(account, arn, &launch_spec));
    for service_registry in fields.get_service_registries() {
        if !account.cloud_map.services.contains_key(&service_registry.registry_arn) {
            let has_port = service_registry.port.or(service_registry.container_port).is_some();
            let service = CloudMapService {
                namespace: NAMESPACE.into(),
                record_types: vec![if has_port { "SRV" } else { "A" }.into()],
                ttl_seconds: get_midpoint_seconds(account.timings.dns_ttl),
                instance_count: 0,
            };
            add_cloud_map_service(account, service_registry.registry_arn.clone(), service);
        }
    }
    for capacity in list_capacity_options(fields) {
        provision_capacity(account, spec, &capacity, &launch_spec);
    }
    let log_configs =
        launch_spec.containers.iter().filter_map(|container| container.log_config.as_ref());
    log_configs
        .filter(|log_config| !log_config.group.contains("missing"))
        .for_each(|log_config| add_log_group(account, &log_config.group));

    let ecs_alarms = fields
        .other_fields
        .get("deploymentConfiguration")
        .and_then(|configuration| configuration["alarms"]["alarmNames"].as_array());
    let ecs_alarms = ecs_alarms.into_iter().flatten().filter_map(|name| name.as_str());
    for name in spec.policy.rollback_on_alarms.iter().map(String::as_str).chain(ecs_alarms) {
        let monitored_services = &mut ensure_alarm(account, name).monitored_services;
        if !monitored_services.contains(&spec.key) {
            monitored_services.push(spec.key.clone());
        }
    }
}

fn provision_network(account: &mut AccountState, network: &AwsVpcConfiguration) {
    for id in &network.subnets {
        if account.network.get_subnet(id).is_none() {
            let existing_subnets =
                network.subnets.iter().filter_map(|id| account.network.get_subnet(id));
            let zones = (0..3).map(|index| account.format_zone_name(index));
            let least_used_zone = zones.min_by_key(|zone| {
                existing_subnets.clone().filter(|subnet| subnet.zone == *zone).count()
            });
            let (zone, available_address_count) =
                (least_used_zone.unwrap_or_default(), get_quota(account, Limit::SubnetAddresses));
            add_subnet(
                account,
                Subnet { id: id.clone(), vpc: VPC.into(), zone, available_address_count },
            );
        }
    }
    for id in &network.security_groups {
        let group = SecurityGroup { id: id.clone(), vpc: VPC.into() };
        account.network.security_groups.entry(id.clone()).or_insert(group);
    }
}

/// Creates target group `arn` with its own load balancer and AWS's default thresholds.
fn provision_target_group(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    launch_spec: &LaunchSpec,
) {
    if account.load_balancing.target_groups.contains_key(arn) {
        return;
    }
    let load_balancer_type = if arn.get_name().contains("nlb") { "net" } else { "app" };
    let resource = format!(
        "loadbalancer/{load_balancer_type}/{}/{:016x}",
        arn.get_name(),
        account.rng.next_u64()
    );
    let group = TargetGroup {
        arn: arn.clone(),
        kind: if launch_spec.is_awsvpc() { TargetKind::Ip } else { TargetKind::Instance },
        vpc: Some(VPC.into()),
        load_balancers: vec![account.format_arn("elasticloadbalancing", &resource).into()],
        check_interval_seconds: get_midpoint_seconds(account.timings.check_interval),
        healthy_threshold: 5,
        unhealthy_threshold: 2,
    };
    add_target_group(account, group, get_midpoint_seconds(account.timings.deregistration_delay));
}

fn provision_capacity(
    account: &mut AccountState,
    spec: &ServiceSpec,
    capacity: &Capacity,
    launch_spec: &LaunchSpec,
) {
    let cluster = &spec.key.cluster;
    let default_type = InstanceType::default();
    let instance_type = InstanceType {
        max_interfaces: get_quota(account, Limit::InterfacesPerInstance),
        cpu_units: default_type.cpu_units.max(launch_spec.cpu_units),
        memory_mib: default_type.memory_mib.max(launch_spec.memory_mib),
        ..default_type
    };
    let max_instances = get_quota(account, Limit::ContainerInstancesPerCluster);
    let cluster_capacity = account.cluster_capacity.entry(cluster.clone()).or_default();
    match (capacity, capacity.get_pool()) {
        (Capacity::Provider(name), CapacityPool::AutoScaling)
            if !cluster_capacity.providers.contains_key(name) =>
        {
            add_capacity_provider(account, cluster, name, instance_type, max_instances);
        }
        (_, CapacityPool::Instances) => {
            let has_explicit_instances = cluster_capacity.generated_counts.is_empty()
                && cluster_capacity.instances.values().any(|instance| instance.provider.is_none());
            if has_explicit_instances {
                return;
            }
            // Allows for a full surge while the previous release is still stopping.
            let task_count = spec.replicas.unwrap_or(1).saturating_mul(3);
            let tasks_per_instance = instance_type.compute_task_capacity(
                launch_spec,
                &PlacementOptions::new(None, &spec.fields.other_fields),
            );
            let required_count = task_count
                .div_ceil(tasks_per_instance.max(1))
                .min(max_instances)
                .next_multiple_of(3);
            let existing_count = cluster_capacity.instances.len() as u32;
            let generated_count =
                cluster_capacity.generated_counts.entry(spec.key.name.to_string()).or_default();
            let added_count = required_count
                .saturating_sub(*generated_count)
                .max(MIN_CONTAINER_INSTANCES.saturating_sub(existing_count));
            *generated_count += added_count;
            add_container_instances(
                account,
                cluster,
                added_count.min(max_instances.saturating_sub(existing_count)),
                &instance_type,
            );
        }
        _ => {}
    }
}

fn get_midpoint_seconds(range: DurationRange) -> u32 {
    range.get_midpoint().as_secs().try_into().unwrap_or(u32::MAX)
}
