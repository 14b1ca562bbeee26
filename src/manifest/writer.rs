//! Serializes documents with their fields in the order of their `FieldType`.
//!
//! This is the only user of serde_yaml, whose `Value` preserves that order for JSON too.

use serde_json::Value;
use serde_yaml::Value as OrderedValue;

use super::ecs_fields::TASK_DEFINITION;
use super::field_type::FieldType;
use super::fields::{API_VERSION, ManifestKind};
use super::source::literal::{TextRole, add_markers};
use super::source::placeholder::{HIDDEN_PLACEHOLDER, escape_placeholders};
use super::source::yaml::escape_unprintable_json;
use crate::ecs_schema::is_secret_field;

/// GitHub Actions and Azure Pipelines interpret these markers as commands anywhere in a log line.
const CI_MARKERS: [&str; 2] = ["##[", "##vso["];

#[derive(Clone, serde::Serialize)]
#[serde(transparent)]
pub struct OrderedDocument(OrderedValue);

impl OrderedDocument {
    pub fn to_yaml(&self) -> String {
        let yaml = serde_yaml::to_string(self).unwrap_or_default();
        // serde_yaml treats U+2028 and U+2029 as line breaks, unlike YAML 1.2. JSON is valid YAML,
        // so it is the fallback.
        let has_separator = yaml.contains(['\u{2028}', '\u{2029}']);
        // serde_yaml has no option to escape a string that a CI runner would interpret as a
        // command.
        let has_ci_command = CI_MARKERS.iter().any(|marker| yaml.contains(marker))
            || yaml.lines().any(|line| line.trim_start().starts_with("::"));
        if has_separator || has_ci_command { self.to_json() } else { yaml }
    }

    pub fn to_json(&self) -> String {
        let json = serde_json::to_string_pretty(self).unwrap_or_default() + "\n";
        let json = escape_unprintable_json(&json).into_owned();
        CI_MARKERS
            .iter()
            .fold(json, |json, marker| json.replace(marker, &marker.replace('[', "\\u005b")))
    }
}

#[derive(Default)]
pub struct DocumentWriter {
    pub hides_secrets: bool,
    /// Whether to escape placeholder syntax in strings, so that the output can be loaded.
    pub escapes_placeholders: bool,
    /// The paths of the fields that have no `FieldSpec`. They are omitted from the output.
    pub unknown_paths: Vec<String>,
}

impl DocumentWriter {
    pub fn write_manifest(
        &mut self,
        kind: ManifestKind,
        metadata: &Value,
        spec: &Value,
    ) -> OrderedDocument {
        let mut document = serde_yaml::Mapping::new();
        document.insert("apiVersion".into(), API_VERSION.into());
        document.insert("kind".into(), kind.to_string().into());
        if let Some(field) =
            kind.build_envelope_type().find_field("metadata").filter(|_| !metadata.is_null())
        {
            document.insert(
                "metadata".into(),
                self.write_value(metadata, &field.field_type, "", false),
            );
        }
        document.insert("spec".into(), self.write_value(spec, kind.get_spec_type(), "", false));
        OrderedDocument(document.into())
    }

    pub fn write_definition(&mut self, definition: &Value) -> OrderedDocument {
        OrderedDocument(self.write_value(definition, &TASK_DEFINITION, "taskDefinition.", false))
    }

    /// `path_prefix` is the path of `value` followed by a dot, or empty at the top level.
    fn write_value(
        &mut self,
        value: &Value,
        field_type: &FieldType,
        path_prefix: &str,
        is_secret: bool,
    ) -> OrderedValue {
        match (value, field_type) {
            (Value::Object(_), FieldType::Skipped) => self.write_definition(value).0,
            (Value::Object(fields), FieldType::Struct(_)) => {
                self.write_fields(fields, field_type, path_prefix, is_secret)
            }
            (Value::Object(entries), _) => {
                let entries = entries.iter().map(|(key, value)| {
                    let key = if self.escapes_placeholders {
                        add_markers(key, TextRole::Key)
                    } else {
                        key.clone()
                    };
                    (key.into(), self.write_value(value, &FieldType::Any, path_prefix, is_secret))
                });
                OrderedValue::Mapping(entries.collect())
            }
            (Value::Array(items), _) => {
                let item_type = if let FieldType::List(item_type) = field_type {
                    item_type
                } else {
                    &FieldType::Any
                };
                items
                    .iter()
                    .map(|value| self.write_value(value, item_type, path_prefix, is_secret))
                    .collect()
            }
            _ if is_secret && self.hides_secrets => HIDDEN_PLACEHOLDER.into(),
            (Value::String(text), _) if self.escapes_placeholders => {
                escape_placeholders(text).into()
            }
            _ => serde_yaml::to_value(value).unwrap_or_default(),
        }
    }

    fn write_fields(
        &mut self,
        fields: &serde_json::Map<String, Value>,
        field_type: &FieldType,
        path_prefix: &str,
        is_secret: bool,
    ) -> OrderedValue {
        let unknown_names = fields.keys().filter(|name| field_type.find_field(name).is_none());
        self.unknown_paths.extend(unknown_names.map(|name| format!("{path_prefix}{name}")));
        let mut mapping = serde_yaml::Mapping::new();
        for field in field_type.get_fields() {
            let name = field.name.as_str();
            let Some(value) = fields.get(name).filter(|value| !value.is_null()) else { continue };
            if is_unknown_enum_value(&field.field_type, value) {
                self.unknown_paths.push(format!("{path_prefix}{name}"));
                continue;
            }
            let is_secret = is_secret_field(name) || (is_secret && name != "name");
            mapping.insert(
                name.into(),
                self.write_value(
                    value,
                    &field.field_type,
                    &format!("{path_prefix}{name}."),
                    is_secret,
                ),
            );
        }
        mapping.into()
    }
}

fn is_unknown_enum_value(field_type: &FieldType, value: &Value) -> bool {
    let (FieldType::Enum(variants), Value::String(text)) = (field_type, value) else {
        return false;
    };
    !variants.iter().any(|variant| variant.eq_ignore_ascii_case(text))
}
