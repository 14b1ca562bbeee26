//! A coerced map of a manifest, for the validation that a `FieldType` cannot express.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::coerce::{CoercedFields, Coercer, FieldPath};
use super::error::{Error, ErrorCollector, quote_name};
use super::field_type::FieldType;
use super::source::node::{Node, split_path};
use crate::ecs_schema::is_secret_field;

/// An invalid field is omitted and produces no further errors. The other fields are still
/// validated, so that one run reports every error.
pub struct Section<'a> {
    pub errors: &'a mut ErrorCollector,
    node: &'a Node,
    name: &'a str,
    fields: CoercedFields,
}

impl<'a> Section<'a> {
    pub fn from_node(
        node: &'a Node,
        name: &'a str,
        field_type: &FieldType,
        errors: &'a mut ErrorCollector,
    ) -> Section<'a> {
        let fields = Coercer { errors, is_partial: false }.coerce_fields(
            node,
            field_type,
            &FieldPath::Root(name),
        );
        Section { errors, node, name, fields }
    }

    /// The value at `path`, such as `a.b[0].c`, or null if it does not exist.
    pub fn get(&self, path: &str) -> &Value {
        let mut segments = split_path(path);
        let top_level_value = segments.next().and_then(|field| self.fields.valid_fields.get(field));
        segments.fold(top_level_value.unwrap_or(&Value::Null), |value, segment| {
            match segment.parse::<usize>() {
                Ok(index) => &value[index],
                Err(_) => &value[segment],
            }
        })
    }

    pub fn has_value(&self, path: &str) -> bool {
        let value = self.get(path);
        !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
    }

    pub fn get_u32(&self, path: &str) -> Option<u32> {
        self.get(path).as_u64()?.try_into().ok()
    }

    pub fn get_list(&self, path: &str) -> &[Value] {
        self.get(path).as_array().map_or(&[], Vec::as_slice)
    }

    pub fn is_valid(&self) -> bool {
        self.fields.invalid_names.is_empty()
    }

    pub fn is_field_invalid(&self, field: &str) -> bool {
        self.fields.invalid_names.iter().any(|invalid_name| invalid_name == field)
    }

    pub fn get_valid_fields(&self) -> &Map<String, Value> {
        &self.fields.valid_fields
    }

    pub fn into_valid_fields(self) -> Map<String, Value> {
        self.fields.valid_fields
    }

    /// Reports the error "`path` `description`" at the location of `path`, or of its nearest
    /// existing ancestor. Does nothing if the top-level field of `path` is already invalid.
    pub fn reject_field(&mut self, path: &str, description: &str, hint: &str) {
        if !split_path(path).next().is_some_and(|field| self.is_field_invalid(field)) {
            let message =
                format!("`{}` {description}", FieldPath::Field(&FieldPath::Root(self.name), path));
            self.errors.add_error(
                Error::new(message).with_location(self.node.find_location(path)).with_hint(hint),
            );
        }
    }

    pub fn check_max_length(&mut self, max_length: usize, path: &str) {
        let item_count = self.get_list(path).len();
        if item_count > max_length {
            self.reject_field(
                path,
                &format!("has {item_count} items"),
                &format!("AWS allows at most {max_length}"),
            );
        }
    }

    /// Reports each item of the list at `path` for which `get_key` returns the key of an earlier
    /// item.
    pub fn reject_duplicates(&mut self, path: &str, get_key: impl Fn(&Value) -> String) {
        let mut seen_keys = HashSet::new();
        let indexed_keys = self.get_list(path).iter().map(get_key).enumerate();
        let duplicates: Vec<_> =
            indexed_keys.filter(|(_, key)| !seen_keys.insert(key.clone())).collect();
        for (index, key) in duplicates {
            // In the typo `{name: A=secret}`, the name contains the value.
            let is_hidden = split_path(path).any(is_secret_field)
                && !key.chars().all(|character| {
                    character.is_ascii_alphanumeric() || "_.-".contains(character)
                });
            let subject = if is_hidden { "an earlier name".into() } else { quote_name(&key) };
            self.reject_field(
                &format!("{path}[{index}]"),
                &format!("repeats {subject}"),
                "remove the duplicate list item",
            );
        }
    }
}

/// Returns `""` if `value` is not a string, such as the null of an absent field.
pub fn to_string_or_empty(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
