//! Converts each scalar to its `FieldType`, and reports values that do not match their type.

use std::fmt;
use std::ops::RangeInclusive;

use itertools::Itertools;
use serde_json::{Map, Number, Value};

use super::error::{Error, ErrorCollector, quote_name};
use super::field_type::FieldType;
use super::similarity::find_similar_name;
use super::source::node::{Node, NodeKind};
use super::source::placeholder::build_foreign_placeholder_error;
use crate::ecs_schema::{can_be_empty_string, is_secret_field};

/// The depth of `spec.taskDefinition.containerDefinitions[0].logConfiguration` in a manifest.
const MAX_SECRET_DEPTH: usize = 5;

/// The path from the document root to a value. It is formatted only when an error is reported.
#[derive(Clone, Copy)]
pub enum FieldPath<'a> {
    Root(&'a str),
    Field(&'a FieldPath<'a>, &'a str),
    Item(&'a FieldPath<'a>, usize),
}

impl FieldPath<'_> {
    /// Whether the path is under a secret field. There even a key may be part of a secret, because
    /// YAML parses `{value: a,b}` as two fields.
    fn is_secret(&self) -> bool {
        match self {
            FieldPath::Root(_) => false,
            FieldPath::Field(parent, name) => is_secret_field(name) || parent.is_secret(),
            FieldPath::Item(parent, _) => parent.is_secret(),
        }
    }

    fn can_be_empty_string(&self) -> bool {
        matches!(self, FieldPath::Field(_, name) if can_be_empty_string(name))
    }

    fn format_subject(&self) -> String {
        match self {
            FieldPath::Root("") => "the document".into(),
            _ => format!("`{self}`"),
        }
    }
}

impl fmt::Display for FieldPath<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FieldPath::Root(name) | FieldPath::Field(FieldPath::Root(""), name) => {
                formatter.write_str(name)
            }
            FieldPath::Field(parent, name) => write!(formatter, "{parent}.{name}"),
            FieldPath::Item(parent, index) => write!(formatter, "{parent}[{index}]"),
        }
    }
}

/// The valid fields of a struct, and the names of its invalid fields.
#[derive(Default)]
pub struct CoercedFields {
    pub valid_fields: Map<String, Value>,
    pub invalid_names: Vec<String>,
}

pub struct Coercer<'a> {
    pub errors: &'a mut ErrorCollector,
    /// Allows required fields to be missing, as in a `Defaults` document.
    pub is_partial: bool,
}

impl Coercer<'_> {
    /// Returns `None` if `node` does not match `field_type`, after reporting all of its errors.
    pub fn coerce_value(
        &mut self,
        node: &Node,
        field_type: &FieldType,
        path: &FieldPath,
    ) -> Option<Value> {
        match (field_type, &node.kind) {
            (_, NodeKind::Invalid) => None,
            (FieldType::Any, _) => coerce_untyped(node),
            (FieldType::String, NodeKind::Null { is_blank: true })
                if path.can_be_empty_string() =>
            {
                Some("".into())
            }
            (FieldType::Struct(_), NodeKind::Map(_)) => {
                let fields = self.coerce_fields(node, field_type, path);
                fields.invalid_names.is_empty().then(|| fields.valid_fields.into())
            }
            (FieldType::List(item_type), NodeKind::List(items)) => {
                let items = items.iter().enumerate();
                let items = items.map(|(index, node)| {
                    self.coerce_value(node, item_type, &FieldPath::Item(path, index))
                });
                items.collect_vec().into_iter().collect()
            }
            (FieldType::Map(value_type), NodeKind::Map(entries)) => {
                let path = FieldPath::Field(path, "*");
                let entries = entries
                    .iter()
                    .map(|(key, node)| Some((&**key, self.coerce_value(node, value_type, &path)?)));
                entries.collect_vec().into_iter().collect()
            }
            _ => {
                let value = node.as_text().and_then(|text| coerce_scalar(text, field_type));
                if value.is_none() {
                    self.report_error(node, || build_type_error(node, field_type, path));
                }
                value
            }
        }
    }

    pub fn coerce_fields(
        &mut self,
        node: &Node,
        field_type: &FieldType,
        path: &FieldPath,
    ) -> CoercedFields {
        let mut fields = CoercedFields::default();
        if !node.is_map() {
            self.coerce_value(node, field_type, path);
            fields
                .invalid_names
                .extend(field_type.get_fields().iter().map(|field| field.name.clone()));
            return fields;
        }
        for (name, value) in node.as_entries() {
            let Some(field) = field_type.find_field(name) else {
                self.report_error(value, || {
                    build_unknown_field_error(name, node, field_type, path)
                });
                // Marks the suggested field as invalid, so that a misspelled field is not also
                // reported as missing.
                let suggestion = (!self.errors.is_full())
                    .then(|| suggest_field_name(name, field_type))
                    .flatten();
                fields.invalid_names.push(
                    suggestion
                        .filter(|suggested_name| node.get(suggested_name).is_none())
                        .unwrap_or(name)
                        .into(),
                );
                continue;
            };
            if matches!(field.field_type, FieldType::Skipped)
                || is_omitted(name, value, &field.field_type)
            {
                continue;
            }
            match self.coerce_value(value, &field.field_type, &FieldPath::Field(path, name)) {
                Some(value) => fields.valid_fields.extend([(field.name.clone(), value)]),
                None => fields.invalid_names.push(field.name.clone()),
            }
        }
        let is_partial = self.is_partial;
        for field in field_type.get_fields().iter().filter(|field| field.is_required && !is_partial)
        {
            let field_node = node.get(&field.name);
            let is_missing =
                field_node.is_none_or(|value| is_omitted(&field.name, value, &field.field_type));
            if is_missing && !fields.invalid_names.contains(&field.name) {
                let absence_description = if field_node.is_some() { "empty" } else { "missing" };
                let error = Error::new(format!(
                    "`{}` is {absence_description}",
                    FieldPath::Field(path, &field.name)
                ));
                self.report_error(field_node.unwrap_or(node), || Error {
                    hint: field.help.map(str::to_owned),
                    ..error
                });
                fields.invalid_names.push(field.name.clone());
            }
        }
        fields
    }

    fn report_error(&mut self, node: &Node, build_error: impl FnOnce() -> Error) {
        if !self.errors.is_full() {
            self.errors.add_error(build_error().with_location(&node.location));
        }
    }
}

/// Whether `value` is equivalent to omitting the field `name`. Exported task definitions write an
/// absent field as null or `""`, and ECS rejects `tags: []`.
fn is_omitted(name: &str, value: &Node, field_type: &FieldType) -> bool {
    match &value.kind {
        NodeKind::Null { is_blank } => {
            !(*is_blank && can_be_empty_string(name) && matches!(field_type, FieldType::String))
        }
        NodeKind::Scalar { text, .. } => {
            let is_string = matches!(
                field_type,
                FieldType::String | FieldType::Formatted(_) | FieldType::Enum(_)
            );
            // ECS types a task's `cpu` and `memory` as strings. Any other empty number is an error,
            // because it is probably an unset variable.
            (is_string || matches!(name, "cpu" | "memory"))
                && text.is_empty()
                && !can_be_empty_string(name)
        }
        NodeKind::List(items) => name == "tags" && items.is_empty(),
        NodeKind::Map(_) | NodeKind::Invalid => false,
    }
}

fn coerce_scalar(text: &str, field_type: &FieldType) -> Option<Value> {
    let is_any_of =
        |spellings: [&str; 3]| spellings.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    match field_type {
        FieldType::String => Some(text.into()),
        FieldType::Formatted(format) => (format.is_valid)(text).then(|| text.into()),
        FieldType::Quantity(format) => {
            coerce_scalar(strip_zero_fraction(text), &FieldType::Formatted(format))
        }
        FieldType::Enum(variants) => variants
            .iter()
            .find(|variant| variant.eq_ignore_ascii_case(text))
            .map(|&variant| variant.into()),
        FieldType::Integer(range) => strip_zero_fraction(text)
            .parse::<i64>()
            .ok()
            .filter(|number| range.contains(number))
            .map(Value::from),
        FieldType::Number => Number::from_f64(text.trim().parse().ok()?).map(Value::Number),
        FieldType::Boolean if is_any_of(["true", "yes", "on"]) => Some(true.into()),
        FieldType::Boolean if is_any_of(["false", "no", "off"]) => Some(false.into()),
        _ => None,
    }
}

/// Some JSON encoders write 256 as `256.0`. `1.000` is not stripped, because it may mean 1,000.
fn strip_zero_fraction(text: &str) -> &str {
    text.trim().strip_suffix(".0").unwrap_or(text.trim())
}

fn coerce_untyped(node: &Node) -> Option<Value> {
    match &node.kind {
        NodeKind::Invalid => None,
        NodeKind::Null { .. } => Some(Value::Null),
        NodeKind::Scalar { text, is_quoted } => {
            let parsed_value = serde_json::from_str(text)
                .ok()
                .filter(|value: &Value| value.is_number() || value.is_boolean());
            Some(parsed_value.filter(|_| !is_quoted).unwrap_or_else(|| (**text).into()))
        }
        NodeKind::List(items) => items.iter().map(coerce_untyped).collect(),
        NodeKind::Map(entries) => {
            entries.iter().map(|(key, value)| Some((&**key, coerce_untyped(value)?))).collect()
        }
    }
}

fn build_type_error(node: &Node, field_type: &FieldType, path: &FieldPath) -> Error {
    let has_braces = node.as_text().is_some_and(|text| text.contains("{{"));
    if has_braces
        && !matches!(field_type, FieldType::List(_) | FieldType::Map(_) | FieldType::Struct(_))
    {
        return build_foreign_placeholder_error(&path.format_subject());
    }
    let error =
        Error::new(format!("{} must be {}", path.format_subject(), describe_type(field_type)));
    match (field_type, &node.kind) {
        (FieldType::Enum(variants), NodeKind::Scalar { text, .. }) => {
            error.with_suggestion(text, variants.iter().copied())
        }
        (FieldType::List(_) | FieldType::Struct(_), _) if path.is_secret() => {
            error.with_hint("write each variable as a list item: {name: NAME, value: VALUE}")
        }
        (FieldType::List(_), NodeKind::Scalar { .. }) => {
            error.with_hint("write [first, second], even for one item")
        }
        (FieldType::List(_), NodeKind::Map(_)) => error.with_hint("start each item with `- `"),
        (FieldType::String, NodeKind::Null { .. }) => {
            error.with_hint("quote the value; \"\" is the empty string")
        }
        (FieldType::String, _) => {
            error.with_hint("quote a string that contains `: ` or starts with a bracket")
        }
        _ => error,
    }
}

fn describe_type(field_type: &FieldType) -> String {
    match field_type {
        FieldType::String | FieldType::Any | FieldType::Skipped => "a string".into(),
        FieldType::Formatted(format) | FieldType::Quantity(format) => format.description.into(),
        FieldType::Enum([variant]) => (*variant).into(),
        FieldType::Enum(variants) => format!("one of {}", variants.join(", ")),
        FieldType::Integer(range) => describe_integer_range(range),
        FieldType::Number => "a number".into(),
        FieldType::Boolean => "true or false".into(),
        FieldType::List(_) => "a list".into(),
        FieldType::Map(_) | FieldType::Struct(_) => "a map".into(),
    }
}

fn describe_integer_range(range: &RangeInclusive<i64>) -> String {
    match (range.start(), range.end()) {
        (..0, _) => "an integer, with no unit".into(),
        (minimum, maximum) => format!("an integer from {minimum} to {maximum}"),
    }
}

/// The field of `field_type` that is most similar to the unknown `name`, or that `name` is a known
/// alias of.
fn suggest_field_name<'a>(name: &str, field_type: &'a FieldType) -> Option<&'a str> {
    let canonical_name = match name {
        "desiredCount" => "replicas",
        "task" | "template" => "taskDefinition",
        "containers" => "containerDefinitions",
        "env" => "environment",
        "ports" => "portMappings",
        "args" => "command",
        _ => name,
    };
    find_similar_name(canonical_name, iter_field_names(field_type))
}

fn iter_field_names(field_type: &FieldType) -> impl Iterator<Item = &str> {
    field_type.get_fields().iter().map(|field| field.name.as_str())
}

/// Whether the unknown key `name` of `map_node` may be part of an environment value or a log option that
/// a comma, a bracket or wrong indentation moved out of its field.
fn can_be_secret_fragment(name: &str, map_node: &Node, field_type: &FieldType) -> bool {
    let has_value_sibling = name != "value" && map_node.get("value").is_some();
    // An alphabetic key is hidden only if a sibling field could be its origin.
    if name.chars().all(|character| character.is_ascii_alphabetic()) {
        has_value_sibling
            || has_secret_field(map_node, 0)
            || map_node.find_path("logConfiguration.options").is_some()
    } else {
        has_value_sibling
            || has_secret_field(map_node, MAX_SECRET_DEPTH)
            || iter_field_names(field_type).any(is_secret_field)
    }
}

/// Searches `node`, and its descendants down to `max_depth` levels below it.
fn has_secret_field(node: &Node, max_depth: usize) -> bool {
    let mut child_nodes =
        node.as_items().iter().chain(node.as_entries().iter().map(|(_, value)| value));
    node.as_entries().iter().any(|(key, _)| is_secret_field(key))
        || (max_depth > 0 && child_nodes.any(|child| has_secret_field(child, max_depth - 1)))
}

fn build_unknown_field_error(
    name: &str,
    map_node: &Node,
    field_type: &FieldType,
    path: &FieldPath,
) -> Error {
    if path.is_secret() {
        return Error::new(format!(
            "{} has a field other than `name` and `value`",
            path.format_subject()
        ))
        .with_hint(
            "write {name: NAME, value: \"VALUE\"}, with quotes if the value contains a comma",
        );
    }
    let error = Error::new(format!("{} has no field {}", path.format_subject(), quote_name(name)));
    match (name, suggest_field_name(name, field_type)) {
        ("serviceName", _) => error.with_hint("set the service name in `metadata.name`"),
        ("clientToken", _) => error.with_hint("ecs-roll generates `clientToken`; remove the field"),
        (_, Some(suggested_name)) => error.with_hint(format!("did you mean `{suggested_name}`?")),
        (_, None) if can_be_secret_fragment(name, map_node, field_type) => Error::new(format!(
            "{} has an unknown field here",
            path.format_subject()
        ))
        .with_hint(
            "the field name is redacted, because it may be part of an environment value or a log option; \
                 check the spelling, the indentation and the quotes",
        ),
        (_, None) => error,
    }
}
