//! The types of ECS's input fields: the generated ECS model, with added constraints.

use std::sync::LazyLock;

use super::field_type::{FieldSpec, FieldType};
use super::format;
use crate::ecs_schema::{
    ECS_MODEL, MANAGED_IN_SERVICE, Member, MemberType, READ_ONLY_IN_DEFINITION,
};
use crate::model::Scheduler;

/// RegisterTaskDefinition's input, plus the read-only fields of a DescribeTaskDefinition response.
pub static TASK_DEFINITION: LazyLock<FieldType> = LazyLock::new(|| {
    let mut fields = build_fields("", &ECS_MODEL.register_task_definition_input);
    fields.extend(READ_ONLY_IN_DEFINITION.map(|name| FieldSpec::new(name, FieldType::Skipped)));
    FieldType::Struct(fields)
});

pub const USE_NATIVE_HINT: &str = "remove the field, or use `scheduler: native`";

/// The CreateService fields that RunTask lacks and that ecs-roll implements under `direct`.
const IMPLEMENTED_BY_DIRECT: [&str; 3] =
    ["loadBalancers", "serviceRegistries", "healthCheckGracePeriodSeconds"];

/// The fields of CreateService that a manifest may set.
pub fn list_service_fields() -> impl Iterator<Item = FieldSpec> {
    build_fields("", &ECS_MODEL.create_service_input)
        .into_iter()
        .filter(|field| !MANAGED_IN_SERVICE.contains(&field.name.as_str()))
        .map(restrict_scheduler)
}

/// Restricts `field` to `native` unless RunTask accepts it or ecs-roll implements it.
fn restrict_scheduler(field: FieldSpec) -> FieldSpec {
    let name = field.name.as_str();
    if ECS_MODEL.run_task_input_names.contains(&name) || IMPLEMENTED_BY_DIRECT.contains(&name) {
        return field;
    }
    let hint = match name {
        "deploymentConfiguration" => "use `strategy` and `rollbackOnAlarms` instead",
        _ => USE_NATIVE_HINT,
    };
    field.with_scheduler(Scheduler::Native, hint)
}

fn build_fields(parent: &str, members: &'static [Member]) -> Vec<FieldSpec> {
    let build_field = |Member { name, member_type }: &'static Member| FieldSpec {
        is_required: list_required_fields(parent).contains(&name.as_str()),
        ..FieldSpec::new(name, build_type(parent, name, member_type))
    };
    members.iter().map(build_field).collect()
}

fn build_type(parent: &str, field: &str, member_type: &'static MemberType) -> FieldType {
    match member_type {
        MemberType::String => get_string_type(parent, field),
        MemberType::Enum(enum_values) => FieldType::Enum(enum_values),
        MemberType::Boolean => FieldType::Boolean,
        MemberType::Integer => get_integer_type(parent, field),
        MemberType::Long => FieldType::Integer(i64::MIN..=i64::MAX),
        MemberType::Double => FieldType::Number,
        MemberType::Document => FieldType::Any,
        MemberType::List(item_type) => FieldType::new_list(build_type(parent, field, item_type)),
        MemberType::Map(value_type) => {
            FieldType::Map(Box::new(build_type(parent, field, value_type)))
        }
        MemberType::Structure(members) => FieldType::Struct(build_fields(field, members)),
    }
}

/// The ECS model has no string formats, integer ranges or required members, so they are added here.
fn get_string_type(parent: &str, field: &str) -> FieldType {
    match (parent, field) {
        ("", "family") | ("containerDefinitions", "name") => FieldType::Formatted(&format::NAME),
        ("", "cpu") => FieldType::Quantity(&format::CPU),
        ("", "memory") => FieldType::Quantity(&format::MEMORY),
        (_, "subnets" | "securityGroups") => FieldType::Formatted(&format::ID),
        (_, "targetGroupArn" | "registryArn") => FieldType::Formatted(&format::ARN),
        (_, "image" | "valueFrom" | "credentialsParameter") => {
            FieldType::Formatted(&format::REFERENCE)
        }
        _ if field.ends_with("Arn") => FieldType::Formatted(&format::REFERENCE),
        _ => FieldType::String,
    }
}

fn get_integer_type(parent: &str, field: &str) -> FieldType {
    match (parent, field) {
        (
            _,
            "containerPort" | "hostPort" | "port" | "ingressPortOverride" | "transitEncryptionPort",
        ) => FieldType::Integer(0..=65_535),
        ("capacityProviderStrategy", "weight") => FieldType::Integer(0..=1000),
        ("capacityProviderStrategy", "base") => FieldType::Integer(0..=100_000),
        ("healthCheck", "interval") => FieldType::Integer(5..=300),
        // The API reference gives a maximum of 60, but the CDK allows 120. ECS validates the values
        // between them.
        ("healthCheck", "timeout") => FieldType::Integer(2..=120),
        ("healthCheck", "retries") => FieldType::Integer(1..=10),
        ("healthCheck", "startPeriod") => FieldType::Integer(0..=300),
        ("restartPolicy", "restartAttemptPeriod") => FieldType::Integer(60..=1800),
        ("ephemeralStorage", "sizeInGiB") => FieldType::Integer(21..=200),
        ("linuxParameters", "swappiness")
        | ("deploymentConfiguration", "minimumHealthyPercent")
        | ("earlySuccessCriteria", "healthyPercent") => FieldType::Integer(0..=100),
        (_, "bakeTimeInMinutes" | "canaryBakeTimeInMinutes" | "stepBakeTimeInMinutes") => {
            FieldType::Integer(0..=1440)
        }
        ("timeoutConfiguration", "timeoutInMinutes") => FieldType::Integer(1..=20_160),
        ("deregistrationDelay", "timeoutSeconds") => FieldType::Integer(0..=3600),
        ("", _)
        | (
            "containerDefinitions",
            "cpu" | "memory" | "memoryReservation" | "startTimeout" | "stopTimeout",
        )
        | ("linuxParameters", "maxSwap")
        | ("deploymentConfiguration", "maximumPercent")
        | ("timeout", "idleTimeoutSeconds" | "perRequestTimeoutSeconds") => FieldType::COUNT,
        _ => FieldType::Integer(i32::MIN.into()..=i32::MAX.into()),
    }
}

fn list_required_fields(parent: &str) -> &'static [&'static str] {
    match parent {
        "" => &["family", "containerDefinitions"],
        "awsvpcConfiguration" => &["subnets"],
        "capacityProviderStrategy" => &["capacityProvider"],
        "containerDefinitions" => &["name", "image"],
        "dependsOn" => &["containerName", "condition"],
        "deploymentCircuitBreaker" => &["enable", "rollback"],
        "environment" => &["name"],
        "healthCheck" => &["command"],
        "loadBalancers" => &["containerName", "containerPort"],
        "logConfiguration" => &["logDriver"],
        "secrets" | "secretOptions" => &["name", "valueFrom"],
        "serviceRegistries" => &["registryArn"],
        "tags" => &["key"],
        "ulimits" => &["name", "softLimit", "hardLimit"],
        _ => &[],
    }
}
