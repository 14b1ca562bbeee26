//! Canonical forms of task definitions and service fields, and their hashes.
//!
//! A change to these functions' results restarts every service, so golden tests pin them.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::defaults::get_default_value;
use super::fields::{
    READ_ONLY_IN_DEFINITION, can_be_empty_string, get_key_fields, is_free_form, is_unordered,
};
use crate::model::{RevisionId, ServiceFields, TaskDefinition, parse_cpu_units};

/// Service fields that configure a rollout but affect neither a task nor its registrations.
const ROLLOUT_SETTINGS: [&str; 3] =
    ["availabilityZoneRebalancing", "deploymentConfiguration", "healthCheckGracePeriodSeconds"];

/// Hex SHA-256 of the canonical form of `definition`. Two definitions have the same hash exactly
/// when ECS would run identical tasks from them.
pub fn hash_definition(definition: &TaskDefinition) -> String {
    hash_json(canonicalize_definition(definition).into())
}

/// Hashes every input that determines a service's tasks and their registrations.
pub fn compute_revision_id(
    definition_hash: &str,
    fields: &ServiceFields,
    restart_count: u32,
) -> RevisionId {
    let mut fields = canonicalize_fields(fields);
    fields.retain(|field, _| !ROLLOUT_SETTINGS.contains(&field.as_str()));
    let mut hash = hash_json(json!([definition_hash, fields, restart_count]));
    hash.truncate(12);
    hash.into()
}

fn hash_json(mut value: Value) -> String {
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}

/// The result is valid input for RegisterTaskDefinition.
pub fn canonicalize_definition(definition: &TaskDefinition) -> Map<String, Value> {
    let mut fields = definition.0.0.clone();
    fields.retain(|field, _| !READ_ONLY_IN_DEFINITION.contains(&field.as_str()));
    for (field, parse_quantity) in
        [("cpu", parse_cpu_units as fn(&str) -> _), ("memory", parse_memory_mebibytes)]
    {
        if let Some(quantity) = definition.0.get_string(field).and_then(parse_quantity) {
            fields.insert(field.into(), quantity.to_string().into());
        }
    }
    let has_equal_host_ports =
        matches!(definition.0.get_string("networkMode"), Some("awsvpc" | "host"));
    for container in iter_objects_mut(fields.get_mut("containerDefinitions")) {
        let is_log_router = container.get("firelensConfiguration").is_some_and(Value::is_object);
        if is_log_router && container.get("user").is_some_and(|user| user == "0") {
            container.remove("user");
        }
        for port_mapping in iter_objects_mut(container.get_mut("portMappings")) {
            if has_equal_host_ports
                && port_mapping.get("hostPort") == port_mapping.get("containerPort")
            {
                port_mapping.remove("hostPort");
            }
        }
        deduplicate_environment(container);
    }
    normalize_object("", &mut fields);
    fields
}

/// The result is valid input for CreateService.
pub fn canonicalize_fields(fields: &ServiceFields) -> Map<String, Value> {
    let mut fields = fields.to_document().0;
    let service_connect = fields.get_mut("serviceConnectConfiguration");
    for service in iter_objects_mut(
        service_connect.and_then(|service_connect| service_connect.get_mut("services")),
    ) {
        if service.get("discoveryName") == service.get("portName") {
            service.remove("discoveryName");
        }
    }
    normalize_object("", &mut fields);
    fields
}

/// Parses a task's `memory`: `"1024"` and `"1 GB"` are both 1,024.
pub fn parse_memory_mebibytes(memory_text: &str) -> Option<u32> {
    let memory_text = memory_text.trim().to_ascii_lowercase();
    match memory_text.strip_suffix("gb") {
        Some(gigabytes) => Some((gigabytes.trim().parse::<f64>().ok()? * 1024.0).round() as u32),
        None => memory_text.parse().ok(),
    }
}

fn iter_objects_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

/// Keeps the last entry of each name in `environment`, which is the value that the container gets.
fn deduplicate_environment(container: &mut Map<String, Value>) {
    if let Some(Value::Array(variables)) = container.get_mut("environment") {
        variables.reverse();
        variables.sort_by(|left, right| left["name"].as_str().cmp(&right["name"].as_str()));
        variables.dedup_by(|left, right| left["name"] == right["name"]);
    }
}

/// Recursively removes empty and default values from `fields`, and sorts unordered lists.
fn normalize_object(parent: &str, fields: &mut Map<String, Value>) {
    fields.retain(|field, value| {
        match value {
            Value::Object(nested_fields) if !is_free_form(field) => {
                normalize_object(field, nested_fields)
            }
            Value::Array(items) => normalize_list(field, items),
            _ => {}
        }
        !is_empty(field, value) && get_default_value(parent, field).as_ref() != Some(value)
    });
}

fn normalize_list(list_name: &str, items: &mut Vec<Value>) {
    if list_name == "tags" {
        // AWS generates tags with the `aws:` prefix, and rejects them as input.
        items.retain(|tag| !tag["key"].as_str().is_some_and(|key| key.starts_with("aws:")));
    }
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        normalize_object(list_name, item);
    }
    if is_unordered(list_name) {
        items.iter_mut().for_each(Value::sort_all_objects);
        items.sort_by_cached_key(|item| (get_item_key(list_name, item), item.to_string()));
    }
}

fn is_empty(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() && !can_be_empty_string(field),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// The key of `item` in the list `list_name`, such as a container's name. Empty if the list has no
/// key fields.
pub fn get_item_key(list_name: &str, item: &Value) -> String {
    let key_values = get_key_fields(list_name).iter().filter_map(|field| item.get(field));
    key_values.map(format_unquoted).collect::<Vec<_>>().join("/")
}

/// Formats a string `value` without quotes, and any other `value` as JSON.
pub(super) fn format_unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_json_definition(definition: Value) -> String {
        hash_definition(&serde_json::from_value(definition).unwrap())
    }

    fn compute_json_revision_id(fields: Value) -> RevisionId {
        compute_revision_id("abc", &serde_json::from_value(fields).unwrap(), 0)
    }

    fn build_input_definition() -> Value {
        json!({
            "family": "web", "networkMode": "awsvpc", "cpu": "0.25 vCPU", "memory": "1 GB",
            "containerDefinitions": [
                {"name": "proxy", "image": "envoy:1", "firelensConfiguration": {"type": "fluentbit"}},
                {
                    "name": "app", "image": "web:1", "command": ["serve", "--fast"],
                    "portMappings": [{"containerPort": 8080}],
                    "environment": [{"name": "B", "value": ""}, {"name": "A", "value": "1"}],
                    "healthCheck": {"command": ["CMD", "true"]},
                },
            ],
            "volumes": [{"name": "tmp"}, {"name": "efs", "efsVolumeConfiguration": {"fileSystemId": "fs-1"}}],
        })
    }

    #[test]
    fn hash_ignores_ecs_defaults_and_list_order() {
        let described_definition = json!({
            "taskDefinitionArn": "arn", "revision": 7, "status": "ACTIVE", "compatibilities": ["EC2"],
            "family": "web", "networkMode": "awsvpc", "cpu": "256", "memory": "1024",
            "placementConstraints": [], "pidMode": null, "tags": [{"key": "aws:owner", "value": "x"}],
            "containerDefinitions": [
                {
                    "name": "app", "image": "web:1", "command": ["serve", "--fast"], "cpu": 0,
                    "essential": true, "mountPoints": [], "volumesFrom": [], "systemControls": [],
                    "portMappings": [{"containerPort": 8080, "hostPort": 8080, "protocol": "tcp"}],
                    "environment": [{"name": "A", "value": "1"}, {"name": "B", "value": ""}],
                    "healthCheck": {"command": ["CMD", "true"], "interval": 30, "timeout": 5, "retries": 3},
                },
                {"name": "proxy", "image": "envoy:1", "user": "0", "firelensConfiguration": {"type": "fluentbit"}},
            ],
            "volumes": [
                {"name": "efs", "efsVolumeConfiguration": {"fileSystemId": "fs-1", "rootDirectory": "/"}},
                {"name": "tmp", "host": {}},
            ],
        });
        assert_eq!(
            hash_json_definition(build_input_definition()),
            hash_json_definition(described_definition)
        );
    }

    #[test]
    fn hash_depends_on_command_order_empty_values_and_fixed_host_ports() {
        for (field, value) in [
            ("command", json!(["--fast", "serve"])),
            ("environment", json!([{"name": "A", "value": "1"}])),
            ("dockerLabels", json!({"empty": ""})),
            ("essential", json!(false)),
        ] {
            let mut changed_definition = build_input_definition();
            changed_definition["containerDefinitions"][1][field] = value;
            assert_ne!(
                hash_json_definition(build_input_definition()),
                hash_json_definition(changed_definition),
                "{field}"
            );
        }
        let hash_bridge_mapping = |port_mapping| {
            hash_json_definition(
                json!({"containerDefinitions": [{"portMappings": [port_mapping]}]}),
            )
        };
        assert_ne!(
            hash_bridge_mapping(json!({"containerPort": 80})),
            hash_bridge_mapping(json!({"containerPort": 80, "hostPort": 80}))
        );
    }

    #[test]
    fn revision_id_ignores_order_defaults_and_rollout_settings() {
        let build_network = |awsvpc| json!({"awsvpcConfiguration": awsvpc});
        let minimal_id = compute_json_revision_id(
            json!({"networkConfiguration": build_network(json!({"subnets": ["a", "b"]}))}),
        );
        let explicit_id = compute_json_revision_id(json!({
            "networkConfiguration": build_network(json!({"subnets": ["b", "a"], "assignPublicIp": "DISABLED"})),
            "platformVersion": "LATEST", "loadBalancers": [], "healthCheckGracePeriodSeconds": 60,
            "deploymentConfiguration": {"maximumPercent": 150},
        }));
        assert_eq!(minimal_id, explicit_id);
        assert_ne!(
            minimal_id,
            compute_json_revision_id(
                json!({"networkConfiguration": build_network(json!({"subnets": ["a"]}))})
            )
        );
    }

    #[test]
    fn hash_and_revision_id_match_golden_values() {
        let hash = hash_json_definition(build_input_definition());
        let fields = serde_json::from_value(json!({
            "capacityProviderStrategy": [{"capacityProvider": "FARGATE", "weight": 1}],
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["b", "a"]}},
            "loadBalancers": [{"targetGroupArn": "tg", "containerName": "app", "containerPort": 8080}],
        }))
        .unwrap();
        let revision_ids = [0, 1]
            .map(|restart_count| compute_revision_id(&hash, &fields, restart_count).to_string());
        assert_eq!(
            format!("{hash} {}", revision_ids.join(" ")),
            "584e3dccb4492017c87462611623c1577c627ab3e1875582f5d1b122eef38b8b 1f3a41c1d82c eb5611bbd5f0"
        );
    }
}
