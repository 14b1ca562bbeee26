//! Properties of ECS's fields that its API model omits: list keys, ordering and secrecy.
//!
//! A field is identified by its name, at any depth of a document.

use super::model::ECS_MODEL;

/// The fields that DescribeTaskDefinition returns and RegisterTaskDefinition rejects.
pub const READ_ONLY_IN_DEFINITION: [&str; 9] = [
    "taskDefinitionArn",
    "revision",
    "status",
    "requiresAttributes",
    "compatibilities",
    "registeredAt",
    "registeredBy",
    "deregisteredAt",
    "deleteRequestedAt",
];

/// The CreateService fields that ecs-roll sets, so a manifest cannot pass them through.
pub const MANAGED_IN_SERVICE: [&str; 5] =
    ["cluster", "serviceName", "taskDefinition", "desiredCount", "clientToken"];

/// Whether `field` is a CreateService field that a manifest passes through to ECS.
pub fn is_service_field(field: &str) -> bool {
    ECS_MODEL.create_service_input.iter().any(|member| member.name == field)
        && !MANAGED_IN_SERVICE.contains(&field)
}

/// Whether ECS ignores the order of the items of `list_name`. `command` and `placementStrategy` are
/// ordered.
pub fn is_unordered(list_name: &str) -> bool {
    !get_key_fields(list_name).is_empty()
        || matches!(
            list_name,
            "add"
                | "alarmNames"
                | "drop"
                | "ignoredExitCodes"
                | "links"
                | "permissions"
                | "placementConstraints"
                | "requiresCompatibilities"
                | "securityGroups"
                | "subnets"
        )
}

/// The fields that identify an item of the unordered list `list_name`.
pub fn get_key_fields(list_name: &str) -> &'static [&'static str] {
    match list_name {
        "containerDefinitions"
        | "environment"
        | "properties"
        | "secretOptions"
        | "secrets"
        | "ulimits"
        | "volumeConfigurations"
        | "volumes" => &["name"],
        "capacityProviderStrategy" => &["capacityProvider"],
        "clientAliases" => &["port"],
        "dependsOn" => &["containerName"],
        "devices" => &["hostPath"],
        "inferenceAccelerators" => &["deviceName"],
        "loadBalancers" | "vpcLatticeConfigurations" => &["targetGroupArn", "loadBalancerName"],
        "mountPoints" | "tmpfs" => &["containerPath"],
        "portMappings" => &["containerPort", "containerPortRange", "protocol"],
        "resourceRequirements" => &["type"],
        "serviceRegistries" => &["registryArn"],
        "services" => &["portName"],
        "systemControls" => &["namespace"],
        "tags" => &["key"],
        "volumesFrom" => &["sourceContainer"],
        _ => &[],
    }
}

/// Whether `field` is a map with user-defined keys, in which no entry counts as default or empty.
pub fn is_free_form(field: &str) -> bool {
    matches!(field, "dockerLabels" | "driverOpts" | "hookDetails" | "labels" | "options")
}

/// Whether `""` is a value of `field`. In any other field it is equivalent to omitting the field.
pub fn can_be_empty_string(field: &str) -> bool {
    field == "value"
}

/// Whether the values under `field` must never be printed. Their keys may be printed.
pub fn is_secret_field(field: &str) -> bool {
    matches!(field, "environment" | "options" | "driverOpts")
}
