//! Determines which AWS features and resources a service's manifest uses.

use serde_json::Value;

use crate::ecs_schema::is_secret_field;
use crate::model::api::ServiceFilter;
use crate::model::{Capacity, NetworkMode, SchedulerCapabilities, ServiceSpec};

pub fn is_filter_match(service: &ServiceSpec, filter: ServiceFilter) -> bool {
    let SchedulerCapabilities { launches_tasks, has_ecs_service, .. } =
        service.scheduler.get_capabilities();
    match filter {
        ServiceFilter::ManagesTasks => launches_tasks,
        ServiceFilter::LaunchesTasks => launches_tasks || !service.policy.pre_deploy.is_empty(),
        ServiceFilter::UsesEcsService => has_ecs_service,
        ServiceFilter::MayUseContainerInstances => can_use_capacity(service, false),
        ServiceFilter::MayUseFargate => can_use_capacity(service, true),
        ServiceFilter::UsesAwsvpc => {
            service.task_definition.to_summary().network_mode == NetworkMode::Awsvpc
        }
        ServiceFilter::MayUseLoadBalancers => match &service.fields.load_balancers {
            Some(load_balancers) => !load_balancers.is_empty(),
            // An ECS service keeps its current load balancers if the manifest omits the field.
            None => has_ecs_service,
        },
        ServiceFilter::UsesAlarms => !service.policy.rollback_on_alarms.is_empty(),
        ServiceFilter::UsesAwslogs => (service.task_definition.list_containers())
            .any(|container| container["logConfiguration"]["logDriver"] == "awslogs"),
    }
}

/// A manifest that specifies no capacity uses the cluster's default, which may be Fargate or not.
fn can_use_capacity(service: &ServiceSpec, is_fargate: bool) -> bool {
    let strategy = service.fields.get_capacity_provider_strategy().iter();
    let providers =
        strategy.map(|strategy_item| Capacity::Provider(strategy_item.capacity_provider.clone()));
    let mut capacities =
        providers.chain(service.fields.launch_type.map(Capacity::LaunchType)).peekable();
    capacities.peek().is_none()
        || capacities.any(|capacity| capacity.get_pool().is_fargate() == is_fargate)
}

/// Returns whether the tasks or the ECS service of `service` are tagged on creation.
pub fn has_resource_tags(service: &ServiceSpec) -> bool {
    let fields = &service.fields.other_fields;
    fields.contains_key("tags")
        || fields.get("enableECSManagedTags") == Some(&Value::Bool(true))
        || fields.get_string("propagateTags").is_some_and(|source| source != "NONE")
}

pub fn list_cloud_map_services(service: &ServiceSpec) -> impl Iterator<Item = String> {
    service.fields.get_service_registries().iter().map(|registry| registry.registry_arn.to_string())
}

pub fn list_images(service: &ServiceSpec) -> impl Iterator<Item = &str> {
    service.task_definition.list_containers().filter_map(|container| container["image"].as_str())
}

/// Lists the names or ARNs of the IAM roles that `service` passes to ECS.
pub fn list_passed_roles(service: &ServiceSpec) -> Vec<String> {
    let (definition, fields) = (&service.task_definition.0, service.fields.to_document());
    let top_level_roles = [
        definition.get_string("taskRoleArn"),
        definition.get_string("executionRoleArn"),
        fields.get_string("role"),
    ];
    let mut roles: Vec<_> = top_level_roles.into_iter().flatten().map(String::from).collect();
    // Volumes, hooks, VPC Lattice, Service Connect TLS and blue/green routing have a nested `roleArn`.
    let mut stack: Vec<_> = fields.values().collect();
    while let Some(field_value) = stack.pop() {
        roles.extend(field_value["roleArn"].as_str().map(String::from));
        stack.extend(field_value.as_array().into_iter().flatten());
        let members = field_value.as_object().into_iter().flatten();
        stack.extend(
            members.filter(|(name, _)| !is_secret_field(name)).map(|(_, field_value)| field_value),
        );
    }
    roles
}
