//! Validates a task definition against Fargate's requirements.

use serde_json::Value;

use crate::ecs_schema::parse_memory_mebibytes;
use crate::manifest::section::Section;
use crate::model::{LaunchType, ServiceFields, TaskDefinition, parse_cpu_units};

pub fn is_fargate(provider: &str) -> bool {
    matches!(provider, "FARGATE" | "FARGATE_SPOT")
}

pub fn is_on_fargate(fields: &ServiceFields) -> bool {
    fields.launch_type == Some(LaunchType::Fargate)
        || fields
            .get_capacity_provider_strategy()
            .iter()
            .any(|strategy_item| is_fargate(&strategy_item.capacity_provider))
}

pub fn check_task(spec: &mut Section, fields: &ServiceFields, definition: &TaskDefinition) {
    let capacity_path =
        if fields.launch_type.is_some() { "launchType" } else { "capacityProviderStrategy" };
    if definition.0.get_string("networkMode") != Some("awsvpc") {
        spec.reject_field(
            capacity_path,
            "is Fargate, which requires `networkMode: awsvpc`",
            "set `networkMode: awsvpc` in the task definition",
        );
    }
    let cpu_units = definition.0.get_string("cpu").and_then(parse_cpu_units);
    match cpu_units.zip(definition.0.get_string("memory").and_then(parse_memory_mebibytes)) {
        None => {
            let hint = "set `cpu` and `memory` at the top level of the task definition, such as `cpu: 256` and `memory: 512`";
            spec.reject_field(
                capacity_path,
                "is Fargate, which requires the task's `cpu` and `memory`",
                hint,
            );
        }
        Some((cpu_units, memory_mib)) => {
            if let Err(hint) = check_size(cpu_units, memory_mib) {
                spec.reject_field(
                    capacity_path,
                    &format!("is Fargate, which does not support a task size of {cpu_units} CPU units and {memory_mib} MiB"),
                    &hint,
                );
            }
        }
    }
    for field in ["placementStrategy", "placementConstraints"] {
        if spec.has_value(field) {
            spec.reject_field(
                field,
                "is not supported on Fargate",
                &format!("remove `{field}`; Fargate spreads tasks over the subnets' zones"),
            );
        }
    }
}

/// Whether `definition` requires Fargate compatibility. RegisterTaskDefinition then applies
/// Fargate's limits, regardless of the launch type.
pub fn is_required_by(definition: &TaskDefinition) -> bool {
    let compatibilities = definition.0.get("requiresCompatibilities").and_then(Value::as_array);
    compatibilities.is_some_and(|compatibility_names| {
        compatibility_names.iter().any(|compatibility_name| compatibility_name == "FARGATE")
    })
}

pub fn check_containers(spec: &mut Section, definition: &TaskDefinition) {
    let task_cpu = definition.0.get_string("cpu").and_then(parse_cpu_units).map(u64::from);
    let task_memory =
        definition.0.get_string("memory").and_then(parse_memory_mebibytes).map(u64::from);
    let memory_rule = "at most the task's `memory`";
    for (index, container) in definition.list_containers().enumerate() {
        for (field, allowed_range, range_description) in [
            ("stopTimeout", 2..=120, "2 to 120 seconds"),
            // The API reference gives a maximum of 120, but deployed task definitions exceed it.
            ("startTimeout", 2..=u64::MAX, "at least 2 seconds"),
            ("memory", 0..=task_memory.unwrap_or(u64::MAX), memory_rule),
            ("memoryReservation", 0..=task_memory.unwrap_or(u64::MAX), memory_rule),
        ] {
            if let Some(field_value) =
                container[field].as_u64().filter(|field_value| !allowed_range.contains(field_value))
            {
                spec.reject_field(
                    &format!("taskDefinition.containerDefinitions[{index}].{field}"),
                    &format!("is {field_value}, which Fargate does not allow"),
                    &format!("on Fargate, a container's `{field}` is {range_description}"),
                );
            }
        }
    }
    let total_cpu: u64 =
        definition.list_containers().filter_map(|container| container["cpu"].as_u64()).sum();
    if let Some(task_cpu) = task_cpu.filter(|task_cpu| total_cpu > *task_cpu) {
        spec.reject_field(
            "taskDefinition.cpu",
            &format!("is {task_cpu} CPU units, but the containers reserve {total_cpu} CPU units"),
            "increase the task's `cpu`, or decrease the containers' `cpu`",
        );
    }
}

/// Checks the combination of `cpu_units` and `memory_mib`, and returns a hint on failure. ECS
/// validates `cpu` values above 16,384.
fn check_size(cpu_units: u32, memory_mib: u32) -> Result<(), String> {
    let (min_gb, max_gb, step_gb) = match cpu_units {
        256 if memory_mib == 512 => return Ok(()),
        256 => (1, 2, 1),
        512 => (1, 4, 1),
        1024 => (2, 8, 1),
        2048 => (4, 16, 1),
        4096 => (8, 30, 1),
        8192 => (16, 60, 4),
        16_384 => (32, 120, 8),
        16_385.. => return Ok(()),
        _ => return Err("`cpu` may be 256, 512, 1024, 2048, 4096, 8192 or 16384".into()),
    };
    if (min_gb * 1024..=max_gb * 1024).contains(&memory_mib)
        && memory_mib.is_multiple_of(step_gb * 1024)
    {
        return Ok(());
    }
    let extra_size_text = if cpu_units == 256 { "512, or " } else { "" };
    Err(format!(
        "with `cpu` {cpu_units}, `memory` may be {extra_size_text}{min_gb} GB to {max_gb} GB in steps of {step_gb} GB"
    ))
}
