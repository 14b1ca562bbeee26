//! Exports a live ECS service as a minimal manifest and task definition file.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::fields::ManifestKind;
use super::writer::DocumentWriter;
use crate::ecs_schema::{
    ECS_MODEL, canonicalize_definition, canonicalize_fields, extract_live_fields, is_service_field,
};
use crate::model::{ClusterName, EcsService, Scheduler, TaskDefinition};

pub struct ExportedService {
    /// The manifest, followed by its task definition. Both must be written to the same directory.
    pub files: Vec<ExportedFile>,
    /// The paths of live fields that the ECS model lacks, and that `files` therefore omits.
    ///
    /// The next apply preserves such a service field, but drops one under `taskDefinition.`.
    pub unknown_fields: Vec<String>,
}

/// Does not implement `Debug`, because `text` may contain secrets.
pub struct ExportedFile {
    pub name: String,
    pub text: String,
    /// Whether `text` contains plaintext environment values, which should be reviewed before a
    /// commit.
    pub has_environment: bool,
}

/// Loading the exported files yields no field drift from `service`, and a task definition with the
/// same hash as `definition`.
pub fn export_service(
    service: &EcsService,
    cluster: &ClusterName,
    definition: &TaskDefinition,
) -> ExportedService {
    let file_stem = service
        .name
        .replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    let definition_file = format!("{file_stem}.json");
    let mut writer = DocumentWriter { escapes_placeholders: true, ..DocumentWriter::default() };

    let mut spec = Value::Object(simplify_fields(service));
    let is_daemon = spec["schedulingStrategy"] == "DAEMON";
    spec["scheduler"] = json!(Scheduler::Native);
    spec["cluster"] = json!(cluster);
    spec["taskDefinition"] = json!(definition_file);
    let mut manifest = writer
        .write_manifest(ManifestKind::Service, &json!({"name": service.name}), &spec)
        .to_yaml();
    if !is_daemon {
        let comment = format!(
            "  # replicas is omitted, so ECS keeps the service's `desiredCount`: {} at import.\n",
            service.desired_count
        );
        manifest =
            manifest.replacen("\n  taskDefinition:", &format!("\n{comment}  taskDefinition:"), 1);
    }

    let definition_json =
        writer.write_definition(&simplify_definition(definition).into()).to_json();

    let is_known_field =
        |field: &str| ECS_MODEL.service_names.contains(&field) || is_service_field(field);
    let unknown_names = service.document.keys().filter(|field| !is_known_field(field)).cloned();
    ExportedService {
        files: vec![
            ExportedFile {
                name: format!("{file_stem}.yaml"),
                text: manifest,
                has_environment: false,
            },
            ExportedFile {
                name: definition_file,
                text: definition_json,
                has_environment: has_environment(definition),
            },
        ],
        unknown_fields: unknown_names.chain(writer.unknown_paths).unique().collect(),
    }
}

fn has_environment(definition: &TaskDefinition) -> bool {
    definition.list_containers().any(|container| container["environment"].get(0).is_some())
}

/// Keeps the order of the containers, because commands run in the first essential container.
fn simplify_definition(definition: &TaskDefinition) -> Map<String, Value> {
    let mut simplified_definition = canonicalize_definition(definition);
    if let Some(Value::Array(containers)) = simplified_definition.get_mut("containerDefinitions") {
        containers.sort_by_key(|container| {
            definition
                .list_containers()
                .position(|live_container| live_container["name"] == container["name"])
        });
    }
    simplified_definition
}

fn simplify_fields(service: &EcsService) -> Map<String, Value> {
    let mut fields = canonicalize_fields(&extract_live_fields(service));
    if fields.contains_key("capacityProviderStrategy") {
        fields.remove("launchType");
    }
    // Removes the values that ECS sets on a new service. They depend on other fields, so the
    // canonical form keeps them.
    let is_daemon = fields.get("schedulingStrategy").is_some_and(|strategy| strategy == "DAEMON");
    let (default_maximum, default_minimum, default_rebalancing) =
        if is_daemon { (100, 0, "DISABLED") } else { (200, 100, "ENABLED") };
    fields.retain(|field, value| match (field.as_str(), value) {
        ("availabilityZoneRebalancing", value) => value != default_rebalancing,
        ("deploymentConfiguration", Value::Object(settings)) => {
            let is_rolling = !settings.contains_key("strategy");
            settings.retain(|setting, value| match setting.as_str() {
                "maximumPercent" => *value != default_maximum,
                "minimumHealthyPercent" => *value != default_minimum,
                "bakeTimeInMinutes" => !(is_rolling && *value == 0),
                _ => true,
            });
            !settings.is_empty()
        }
        _ => true,
    });
    fields
}
