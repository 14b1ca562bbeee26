//! Generates the JSON Schema that editors use for manifests and task definition files.
//!
//! It allows everything that the loader may accept: a placeholder or null in any field, and a
//! number written as a string.

use itertools::Itertools;
use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::ecs_fields::TASK_DEFINITION;
use super::field_type::{FieldSpec, FieldType};
use super::fields::{self, ManifestKind};

const PLACEHOLDER_PATTERN: &str = r"\$\{\{.+\}\}";

/// Returns the schema as pretty-printed JSON, with a trailing newline.
pub fn generate_schema() -> String {
    let kind_schemas = ManifestKind::iter().map(|kind| {
        let kind_condition =
            json!({"properties": {"kind": {"const": kind.to_string()}}, "required": ["kind"]});
        json!({"if": kind_condition, "then": build_manifest_schema(kind)})
    });
    let mut header_schema = build_type_schema(&FieldType::Struct(fields::list_header_fields()));
    header_schema["additionalProperties"] = true.into();
    header_schema["allOf"] = kind_schemas.collect();
    let definition_conditions = ["family", "containerDefinitions", "taskDefinition"]
        .map(|field| json!({"required": [field]}));
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An ecs-roll manifest, or an ECS task definition",
        "if": {"anyOf": definition_conditions, "type": "object"},
        "then": build_reference("taskDefinition"),
        "else": {"if": {"type": "array"}, "then": {"items": build_reference("manifest")}, "else": build_reference("manifest")},
        "definitions": {"manifest": header_schema, "serviceSpec": build_service_spec_schema(), "taskDefinition": build_task_definition_schema()},
    });
    format!("{schema:#}\n")
}

fn build_reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn build_manifest_schema(kind: ManifestKind) -> Value {
    let mut schema = build_type_schema(&kind.build_envelope_type());
    schema["properties"]["spec"] = match kind {
        ManifestKind::Account => build_type_schema(kind.get_spec_type()),
        ManifestKind::Service => {
            json!({"allOf": [build_reference("serviceSpec")], "properties": {"selector": false}})
        }
        ManifestKind::Defaults => build_reference("serviceSpec"),
    };
    schema["required"] = list_required_names(&kind.build_envelope_type());
    schema
}

fn build_service_spec_schema() -> Value {
    let mut schema = build_type_schema(ManifestKind::Service.get_spec_type());
    let definition_schema = &mut schema["properties"]["taskDefinition"];
    definition_schema["if"] = json!({"type": "string"});
    definition_schema["else"] = build_reference("taskDefinition");
    schema["properties"]["selector"] = json!({"description": "Defaults only: the labels of the services that the defaults apply to"});
    schema
}

fn build_task_definition_schema() -> Value {
    let mut schema = build_type_schema(&TASK_DEFINITION);
    schema["properties"]["taskDefinition"] = build_reference("taskDefinition");
    // A container merges with the default container of the same name, so either may lack `image`.
    schema["properties"]["containerDefinitions"]["items"]["required"] = json!(["name"]);
    for ignored_field in ["$schema", "ResponseMetadata"] {
        schema["properties"][ignored_field] = json!({});
    }
    schema
}

fn build_type_schema(field_type: &FieldType) -> Value {
    // JSON Schema applies `pattern` only to strings.
    let build_container_schema = |json_type: &str| json!({"type": [json_type, "string", "null"], "pattern": PLACEHOLDER_PATTERN});
    let build_scalar_schema = |json_type: &str, value_pattern: &str| {
        let pattern = format!("^({value_pattern})$|{PLACEHOLDER_PATTERN}");
        json!({"type": [json_type, "string", "null"], "pattern": pattern})
    };
    match field_type {
        FieldType::String | FieldType::Formatted(_) | FieldType::Quantity(_) => {
            json!({"type": ["string", "number", "boolean", "null"]})
        }
        FieldType::Enum(variants) => {
            let empty_or_placeholder =
                json!({"type": ["string", "null"], "pattern": format!("^$|{PLACEHOLDER_PATTERN}")});
            json!({"anyOf": [{"enum": variants}, empty_or_placeholder]})
        }
        FieldType::Integer(range) => add_keywords(
            build_scalar_schema("integer", "-?[0-9]+"),
            [("minimum", json!(range.start())), ("maximum", json!(range.end()))],
        ),
        FieldType::Number => build_scalar_schema("number", "[0-9.]+"),
        FieldType::Boolean => build_scalar_schema("boolean", "true|false|yes|no|on|off"),
        FieldType::List(item_type) => {
            // Only list items have `required`, because `Defaults` can supply the missing fields of
            // any other map.
            let has_required_field = item_type.get_fields().iter().any(|field| field.is_required);
            let required_keyword =
                has_required_field.then(|| ("required", list_required_names(item_type)));
            add_keywords(
                build_container_schema("array"),
                [("items", add_keywords(build_type_schema(item_type), required_keyword))],
            )
        }
        FieldType::Map(value_type) => add_keywords(
            build_container_schema("object"),
            [("additionalProperties", build_type_schema(value_type))],
        ),
        FieldType::Struct(fields) => {
            let properties: Map<_, _> = fields
                .iter()
                .map(|field| (field.name.clone(), build_field_schema(field)))
                .collect();
            add_keywords(
                build_container_schema("object"),
                [("properties", properties.into()), ("additionalProperties", false.into())],
            )
        }
        FieldType::Any | FieldType::Skipped => json!({}),
    }
}

fn build_field_schema(field: &FieldSpec) -> Value {
    let format_description = match field.field_type {
        FieldType::Formatted(format) | FieldType::Quantity(format) => Some(format.description),
        _ => None,
    };
    let sentences = [
        field.help.or(format_description).map(str::to_owned),
        field.default.as_ref().map(|default_value| format!("Default: {default_value}")),
        field
            .restriction
            .map(|restriction| format!("Requires `scheduler: {}`", restriction.scheduler)),
    ];
    let description = sentences.into_iter().flatten().join(". ");
    let keyword = (!description.is_empty()).then(|| ("description", description.into()));
    add_keywords(build_type_schema(&field.field_type), keyword)
}

fn list_required_names(field_type: &FieldType) -> Value {
    field_type
        .get_fields()
        .iter()
        .filter(|field| field.is_required)
        .map(|field| field.name.as_str())
        .collect()
}

fn add_keywords(
    mut schema: Value,
    keywords: impl IntoIterator<Item = (&'static str, Value)>,
) -> Value {
    for (keyword, value) in keywords {
        schema[keyword] = value;
    }
    schema
}
