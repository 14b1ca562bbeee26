//! Validates the CreateService fields of a spec against its scheduler and its task definition.

use itertools::Itertools;
use serde_json::Value;

use super::fargate::{self, is_fargate, is_on_fargate};
use crate::ecs_schema::{get_item_key, is_service_field, parse_service_fields};
use crate::manifest::error::quote_name;
use crate::manifest::section::{Section, to_string_or_empty};
use crate::model::{LaunchType, NetworkMode, Scheduler, ServiceFields, TaskDefinition};

const AWSVPC_PATH: &str = "networkConfiguration.awsvpcConfiguration";
const STRATEGY_PATH: &str = "capacityProviderStrategy";

pub fn read_service_fields(
    spec: &mut Section,
    scheduler: Option<Scheduler>,
    definition: Option<&TaskDefinition>,
) -> ServiceFields {
    let service_entries =
        spec.get_valid_fields().iter().filter(|(field, _)| is_service_field(field));
    let fields = parse_service_fields(
        service_entries.map(|(field, value)| (field.clone(), value.clone())).collect(),
    );
    check_lists(spec);
    check_capacity(spec, &fields);
    if let Some(definition) = definition {
        check_network(spec, &fields, scheduler, definition.to_summary().network_mode);
        check_ports(spec, &fields, definition);
        if is_on_fargate(&fields) {
            fargate::check_task(spec, &fields, definition);
        }
        if is_on_fargate(&fields) || fargate::is_required_by(definition) {
            fargate::check_containers(spec, definition);
        }
    }
    fields
}

fn check_lists(spec: &mut Section) {
    let (subnets_path, security_groups_path) =
        (format!("{AWSVPC_PATH}.subnets"), format!("{AWSVPC_PATH}.securityGroups"));
    for (max_length, path) in [
        (16, &*subnets_path),
        (5, &security_groups_path),
        (5, "loadBalancers"),
        (20, STRATEGY_PATH),
        (50, "tags"),
        (10, "placementConstraints"),
        (5, "placementStrategy"),
    ] {
        spec.check_max_length(max_length, path);
    }
    for list_path in [&subnets_path, &security_groups_path] {
        spec.reject_duplicates(list_path, to_string_or_empty);
    }
    for list_path in [STRATEGY_PATH, "serviceRegistries", "tags"] {
        spec.reject_duplicates(list_path, |list_item| get_item_key(list_path, list_item));
    }
    spec.reject_duplicates("loadBalancers", |load_balancer| {
        format!(
            "{}:{}",
            get_item_key("loadBalancers", load_balancer),
            load_balancer["containerPort"]
        )
    });
    if spec.has_value(AWSVPC_PATH) && !spec.has_value(&subnets_path) {
        spec.reject_field(&subnets_path, "is empty", "specify at least one subnet");
    }
}

fn check_capacity(spec: &mut Section, fields: &ServiceFields) {
    let strategy = fields.get_capacity_provider_strategy();
    if fields.launch_type.is_some() && !strategy.is_empty() {
        spec.reject_field(
            STRATEGY_PATH,
            "cannot be set together with `launchType`",
            "remove `launchType` or `capacityProviderStrategy`",
        );
    }
    if !strategy.is_empty() && strategy.iter().all(|strategy_item| strategy_item.weight == 0) {
        spec.reject_field(
            STRATEGY_PATH,
            "has no provider with a weight above 0",
            "`weight` defaults to 0; add `weight: 1`",
        );
    }
    if strategy.iter().filter(|strategy_item| strategy_item.base > 0).count() > 1 {
        spec.reject_field(
            STRATEGY_PATH,
            "has more than one provider with a `base`",
            "set `base` on one provider only",
        );
    }
    if !strategy
        .iter()
        .map(|strategy_item| is_fargate(&strategy_item.capacity_provider))
        .all_equal()
    {
        spec.reject_field(
            STRATEGY_PATH,
            "mixes Fargate with other providers",
            "FARGATE can be mixed only with FARGATE_SPOT",
        );
    }
    let has_spot =
        strategy.iter().any(|strategy_item| &*strategy_item.capacity_provider == "FARGATE_SPOT");
    let is_cluster_default = fields.launch_type.is_none() && strategy.is_empty();
    if spec.get("spotFallback") == true && !has_spot && !is_cluster_default {
        spec.reject_field(
            "spotFallback",
            "has no Spot capacity to fall back from",
            "add FARGATE_SPOT to `capacityProviderStrategy`",
        );
    }
    let public_ip_path = format!("{AWSVPC_PATH}.assignPublicIp");
    if fields.launch_type == Some(LaunchType::Ec2) && spec.get(&public_ip_path) == "ENABLED" {
        spec.reject_field(
            &public_ip_path,
            "cannot be ENABLED on EC2",
            "use a NAT gateway for internet access, or use Fargate",
        );
    }
}

fn check_network(
    spec: &mut Section,
    fields: &ServiceFields,
    scheduler: Option<Scheduler>,
    network_mode: NetworkMode,
) {
    // Under `native`, a missing `networkConfiguration` may come from the live service.
    if network_mode == NetworkMode::Awsvpc
        && fields.get_awsvpc_configuration().is_none()
        && scheduler == Some(Scheduler::Direct)
    {
        let hint = "add `networkConfiguration: {awsvpcConfiguration: {subnets: […], securityGroups: […]}}`";
        spec.reject_field(
            "networkConfiguration",
            "is required, because the task's `networkMode` is awsvpc",
            hint,
        );
    }
    if network_mode != NetworkMode::Awsvpc
        && fields.get_awsvpc_configuration().is_some()
        && !is_on_fargate(fields)
    {
        let hint = "set `networkMode: awsvpc` in the task definition, or remove `networkConfiguration`; `networkConfiguration: null` cancels a default";
        spec.reject_field("networkConfiguration", "requires `networkMode: awsvpc`", hint);
    }
    for list_path in ["loadBalancers", "serviceRegistries"] {
        if network_mode == NetworkMode::None && spec.has_value(list_path) {
            spec.reject_field(
                list_path,
                "cannot route to a task whose `networkMode` is none",
                "set `networkMode` to awsvpc, bridge or host",
            );
        }
    }
    for (index, registry) in fields.get_service_registries().iter().enumerate() {
        let has_container_and_port =
            registry.container_name.is_some() && registry.container_port.is_some();
        if matches!(network_mode, NetworkMode::Bridge | NetworkMode::Host)
            && !has_container_and_port
        {
            let hint = "in bridge and host mode, Cloud Map registers the host port that is mapped to `containerPort`";
            spec.reject_field(
                &format!("serviceRegistries[{index}]"),
                "requires `containerName` and `containerPort`",
                hint,
            );
        }
    }
}

fn check_ports(spec: &mut Section, fields: &ServiceFields, definition: &TaskDefinition) {
    for (index, load_balancer) in fields.get_load_balancers().iter().enumerate() {
        let path = format!("loadBalancers[{index}]");
        if load_balancer.target_group_arn.is_none()
            && !load_balancer.other_fields.contains_key("loadBalancerName")
        {
            spec.reject_field(
                &format!("{path}.targetGroupArn"),
                "is missing",
                "set the ARN of the target group",
            );
        }
        check_port(
            spec,
            &path,
            definition,
            &load_balancer.container_name,
            Some(load_balancer.container_port),
        );
    }
    for (index, registry) in fields.get_service_registries().iter().enumerate() {
        if let Some(container_name) = &registry.container_name {
            check_port(
                spec,
                &format!("serviceRegistries[{index}]"),
                definition,
                container_name,
                registry.container_port,
            );
        }
    }
}

fn check_port(
    spec: &mut Section,
    path: &str,
    definition: &TaskDefinition,
    container_name: &str,
    port: Option<u16>,
) {
    let Some(container) =
        find_container(spec, &format!("{path}.containerName"), definition, container_name)
    else {
        return;
    };
    let port_mappings = container["portMappings"].as_array().map_or(&[][..], Vec::as_slice);
    if let Some(port) = port
        && !port_mappings.iter().any(|port_mapping| has_container_port(port_mapping, port))
    {
        let container_ports = port_mappings
            .iter()
            .filter_map(|port_mapping| port_mapping["containerPort"].as_u64())
            .join(", ");
        let hint = if container_ports.is_empty() {
            "add the port to the container's `portMappings`".into()
        } else {
            format!("the container's `portMappings` have {container_ports}")
        };
        spec.reject_field(
            &format!("{path}.containerPort"),
            &format!(
                "is {port}, which is not a port of the container {}",
                quote_name(container_name)
            ),
            &hint,
        );
    }
}

fn has_container_port(port_mapping: &Value, port: u16) -> bool {
    let port_range = port_mapping["containerPortRange"]
        .as_str()
        .and_then(|port_range| port_range.split_once('-'));
    let port_range = port_range.and_then(|(first_port, last_port)| {
        Some(first_port.parse().ok()?..=last_port.parse().ok()?)
    });
    port_mapping["containerPort"] == port
        || port_range.is_some_and(|port_range| port_range.contains(&port))
}

/// Finds the container `name` in `definition`, or reports an error at `path`.
pub fn find_container<'a>(
    spec: &mut Section,
    path: &str,
    definition: &'a TaskDefinition,
    container_name: &str,
) -> Option<&'a Value> {
    let container =
        definition.list_containers().find(|container| container["name"] == container_name);
    if container.is_none() {
        let container_names = definition
            .list_containers()
            .map(|container| to_string_or_empty(&container["name"]))
            .join(", ");
        spec.reject_field(
            path,
            &format!("is {}, which is not a container of the task", quote_name(container_name)),
            &format!("the containers of the task definition are {container_names}"),
        );
    }
    container
}
