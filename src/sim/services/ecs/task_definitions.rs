//! Task definition registration, with ECS's normalization.

use serde_json::{Value, json};

use crate::model::api::{DescribeTaskDefinition, RegisterTaskDefinition, RegisteredTaskDefinition};
use crate::model::{
    ApiErrorKind, ApiOperation, Limit, NetworkMode, TaskDefinition, Time, parse_cpu_units,
};
use crate::sim::fault_injection::sample_fault;
use crate::sim::json::{insert_defaults, iter_objects_mut};
use crate::sim::response::{ServiceResult, build_error, validate_batch_size, validate_parameter};
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{AccountState, InjectedFault, parse_mebibytes};

/// Applies ECS's normalization: adds defaults, converts sizes, and reorders variables and secrets.
fn normalize_definition(definition: &TaskDefinition) -> TaskDefinition {
    let is_bridge = definition.to_summary().network_mode == NetworkMode::Bridge;
    let mut document = definition.0.clone();
    for (field, parse_size) in
        [("cpu", parse_cpu_units as fn(&str) -> Option<u32>), ("memory", parse_mebibytes)]
    {
        if let Some(size) = document.get_string(field).and_then(parse_size) {
            document.insert(field.into(), size.to_string().into());
        }
    }
    insert_defaults(&mut document, json!({"volumes": [], "placementConstraints": []}));
    for container in iter_objects_mut(document.get_mut("containerDefinitions")) {
        let defaults = json!({
            "cpu": 0, "essential": true, "environment": [], "mountPoints": [], "portMappings": [],
            "volumesFrom": [], "systemControls": [],
        });
        insert_defaults(container, defaults);
        for mapping in iter_objects_mut(container.get_mut("portMappings")) {
            insert_defaults(mapping, json!({"protocol": "tcp"}));
            if let Some(port) = mapping.get("containerPort").cloned() {
                insert_defaults(
                    mapping,
                    json!({"hostPort": if is_bridge { json!(0) } else { port }}),
                );
            }
        }
        if let Some(health_check) = container.get_mut("healthCheck").and_then(Value::as_object_mut)
        {
            insert_defaults(health_check, json!({"interval": 30, "timeout": 5, "retries": 3}));
        }
        for field in ["environment", "secrets"] {
            if let Some(variables) = container.get_mut(field).and_then(Value::as_array_mut) {
                variables.reverse();
            }
        }
    }
    TaskDefinition(document)
}

pub fn register_definition(
    account: &mut AccountState,
    definition: &TaskDefinition,
) -> ServiceResult<RegisteredTaskDefinition> {
    let family = definition.get_family();
    let is_name_character =
        |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    validate_parameter(
        !family.is_empty() && family.chars().all(is_name_character),
        "Family is not valid.",
    )?;
    validate_batch_size("containerDefinitions", definition.list_containers().count(), 10)?;
    let size_bytes = serde_json::to_vec(definition).map_or(0, |bytes| bytes.len());
    validate_parameter(
        size_bytes <= 64 * 1024,
        "Actual length exceeds the maximum of 65536 bytes.",
    )?;
    let has_essential_container = definition.to_summary().find_main_container().is_some();
    validate_parameter(
        has_essential_container,
        "Task definition doesn't have any essential container.",
    )?;

    let revisions = account.task_definitions.families.get(family);
    let latest_revision = revisions.and_then(|revisions| revisions.keys().last()).unwrap_or(&0);
    let arn =
        account.format_arn("ecs", &format!("task-definition/{family}:{}", latest_revision + 1));
    let registered_definition = RegisteredTaskDefinition {
        arn: arn.into(),
        is_active: true,
        definition: normalize_definition(definition),
    };
    account.task_definitions.insert(registered_definition.clone());
    if account.checker.is_client_call
        && sample_fault(
            account,
            InjectedFault::DefinitionRace,
            ApiOperation::RegisterTaskDefinition,
        )
    {
        let message = "ClientException: Too many concurrent attempts to create a new revision of \
                       the specified family.";
        return Err(build_error(ApiErrorKind::Conflict, message));
    }
    Ok(registered_definition)
}

impl HandleRequest for RegisterTaskDefinition {
    const RATE_LIMITS: &[Limit] = &[Limit::DefinitionWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        register_definition(account, &self.definition)
    }
}

impl HandleRequest for DescribeTaskDefinition {
    const RATE_LIMITS: &[Limit] = &[Limit::DefinitionRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.task_definitions.describe_definition(&self.name)
    }
}
