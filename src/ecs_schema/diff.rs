//! Field-level differences between two canonical documents. The output contains no secret values.

use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
use serde_json::{Map, Value};

use super::canonical::{
    canonicalize_definition, canonicalize_fields, format_unquoted, get_item_key,
};
use super::defaults::get_default_value;
use super::fields::{get_key_fields, is_secret_field};
use crate::model::{ChangeKind, FieldChange, ServiceFields, TaskDefinition};

/// The result is empty exactly when `old_definition` and `new_definition` have the same
/// [`hash_definition`](super::hash_definition).
pub fn diff_definitions(
    old_definition: &TaskDefinition,
    new_definition: &TaskDefinition,
) -> Vec<FieldChange> {
    diff_documents(canonicalize_definition(old_definition), canonicalize_definition(new_definition))
}

/// Compares log options by hash, because a service record stores only their hashes.
pub fn diff_fields(old_fields: &ServiceFields, new_fields: &ServiceFields) -> Vec<FieldChange> {
    let [old_fields, new_fields] = [old_fields, new_fields].map(|fields| {
        let mut fields = fields.clone();
        fields.hash_log_options();
        canonicalize_fields(&fields)
    });
    diff_documents(old_fields, new_fields)
}

fn diff_documents(
    old_document: Map<String, Value>,
    new_document: Map<String, Value>,
) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    let root_context = DiffContext {
        path: String::new(),
        parent: "",
        field: "",
        is_secret: false,
        is_on_both_sides: true,
    };
    compare_values(
        &root_context,
        Some(&old_document.into()),
        Some(&new_document.into()),
        &mut changes,
    );
    changes
}

struct DiffContext<'a> {
    path: String,
    parent: &'a str,
    field: &'a str,
    is_secret: bool,
    /// False inside a list item that was added or removed. There, a missing value is not replaced
    /// by ECS's default.
    is_on_both_sides: bool,
}

fn compare_values(
    context: &DiffContext,
    old_value: Option<&Value>,
    new_value: Option<&Value>,
    changes: &mut Vec<FieldChange>,
) {
    if old_value == new_value {
        return;
    }
    let default_value =
        get_default_value(context.parent, context.field).filter(|_| context.is_on_both_sides);
    let (old_value, new_value) =
        (old_value.or(default_value.as_ref()), new_value.or(default_value.as_ref()));
    let has_both_values =
        |predicate: fn(&Value) -> bool| old_value.into_iter().chain(new_value).all(predicate);
    if has_both_values(Value::is_object) {
        for (field, old_value, new_value) in
            join_by_key(index_members(old_value), index_members(new_value))
        {
            let separator = if context.path.is_empty() { "" } else { "." };
            let path = format!("{}{separator}{field}", context.path);
            let is_secret = context.is_secret || is_secret_field(field);
            compare_values(
                &DiffContext { path, parent: context.field, field, is_secret, ..*context },
                old_value,
                new_value,
                changes,
            );
        }
    } else if has_both_values(|value| {
        value.as_array().is_some_and(|list| list.iter().all(Value::is_object))
    }) {
        compare_items(context, old_value, new_value, changes);
    } else {
        changes.push(build_change(context, old_value, new_value));
    }
}

fn compare_items(
    context: &DiffContext,
    old_value: Option<&Value>,
    new_value: Option<&Value>,
    changes: &mut Vec<FieldChange>,
) {
    for ((name, _), old_value, new_value) in
        join_by_key(index_items(context.field, old_value), index_items(context.field, new_value))
    {
        match get_value_field(context.field) {
            Some(field) => {
                let context = DiffContext { path: format!("{}.{name}", context.path), ..*context };
                let [old_value, new_value] =
                    [old_value, new_value].map(|item| item.map(|item| &item[field]));
                changes.extend(
                    (old_value != new_value).then(|| build_change(&context, old_value, new_value)),
                );
            }
            None => {
                let is_on_both_sides =
                    context.is_on_both_sides && old_value.is_some() && new_value.is_some();
                let path = format!("{}[{name}]", context.path);
                compare_values(
                    &DiffContext { path, parent: context.field, is_on_both_sides, ..*context },
                    old_value,
                    new_value,
                    changes,
                );
            }
        }
    }
}

/// For a list of name-value pairs, the item field that contains the value.
fn get_value_field(list_name: &str) -> Option<&'static str> {
    match list_name {
        "environment" | "properties" | "systemControls" | "tags" => Some("value"),
        "secrets" | "secretOptions" => Some("valueFrom"),
        _ => None,
    }
}

fn build_change(
    context: &DiffContext,
    old_value: Option<&Value>,
    new_value: Option<&Value>,
) -> FieldChange {
    let kind = match (old_value, new_value) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Removed,
        _ => ChangeKind::Changed,
    };
    let format_value = |value: Option<&Value>| {
        value.filter(|value| !context.is_secret && is_flat(value)).map(format_unquoted)
    };
    FieldChange {
        path: context.path.clone(),
        kind,
        old_value: format_value(old_value),
        new_value: format_value(new_value),
    }
}

/// Whether `value` contains no object. An object may contain a nested secret, so it is not printed.
fn is_flat(value: &Value) -> bool {
    value.as_array().map_or(!value.is_object(), |items| items.iter().all(is_flat))
}

fn index_members(object: Option<&Value>) -> BTreeMap<&str, &Value> {
    let fields = object.and_then(Value::as_object).into_iter().flatten();
    fields.map(|(field, value)| (field.as_str(), value)).collect()
}

/// Indexes the items of `list` by key (or by position, if `field` has no key fields) and by the
/// number of earlier items with the same key.
fn index_items<'a>(field: &str, list: Option<&'a Value>) -> BTreeMap<(String, usize), &'a Value> {
    let mut occurrence_counts = BTreeMap::<String, usize>::new();
    let list = list.and_then(Value::as_array).into_iter().flatten().enumerate();
    list.map(|(index, item)| {
        let is_positional = get_key_fields(field).is_empty();
        let name = if is_positional { index.to_string() } else { get_item_key(field, item) };
        let occurrence = *occurrence_counts
            .entry(name.clone())
            .and_modify(|occurrence_count| *occurrence_count += 1)
            .or_default();
        ((name, occurrence), item)
    })
    .collect()
}

fn join_by_key<K: Ord, V>(
    old_entries: BTreeMap<K, V>,
    new_entries: BTreeMap<K, V>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    old_entries.into_iter().merge_join_by(new_entries, |left, right| left.0.cmp(&right.0)).map(
        |entry_pair| match entry_pair {
            EitherOrBoth::Left((key, old_value)) => (key, Some(old_value), None),
            EitherOrBoth::Right((key, new_value)) => (key, None, Some(new_value)),
            EitherOrBoth::Both((key, old_value), (_, new_value)) => {
                (key, Some(old_value), Some(new_value))
            }
        },
    )
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub fn format_changes(changes: Vec<FieldChange>) -> Vec<String> {
        let format_change = |change: FieldChange| {
            let value_transition =
                [change.old_value, change.new_value].into_iter().flatten().join(" -> ");
            format!("{:?} {} {value_transition}", change.kind, change.path).trim_end().to_owned()
        };
        changes.into_iter().map(format_change).collect()
    }

    fn build_definition(containers: Value) -> TaskDefinition {
        serde_json::from_value(json!({"containerDefinitions": containers})).unwrap()
    }

    #[test]
    fn lists_changed_variables_and_log_options_without_values() {
        let build_app = |image: &str, secret: &str, extra_variable_name: &str| {
            build_definition(json!([{
                "name": "app", "image": image,
                "environment": [{"name": "URL", "value": secret}, {"name": extra_variable_name, "value": secret}],
                "logConfiguration": {"logDriver": "splunk", "options": {"token": secret}},
            }]))
        };
        assert_eq!(
            format_changes(diff_definitions(
                &build_app("web:1", "old", "A"),
                &build_app("web:2", "new", "B")
            )),
            [
                "Removed containerDefinitions[app].environment.A",
                "Added containerDefinitions[app].environment.B",
                "Changed containerDefinitions[app].environment.URL",
                "Changed containerDefinitions[app].image web:1 -> web:2",
                "Changed containerDefinitions[app].logConfiguration.options.token",
            ]
        );
    }

    #[test]
    fn hides_secrets_of_added_container_and_service_connect_configuration() {
        let log_router = build_definition(json!([{
            "name": "router", "environment": [{"name": "KEY", "value": "hunter2"}],
            "firelensConfiguration": {"type": "fluentbit", "options": {"key": "hunter2"}},
        }]));
        let service_connect = json!({"serviceConnectConfiguration": {
            "enabled": true, "logConfiguration": {"options": {"key": "hunter2"}},
        }});
        let mut changes = diff_definitions(&TaskDefinition::default(), &log_router);
        changes.extend(diff_fields(
            &ServiceFields::default(),
            &serde_json::from_value(service_connect).unwrap(),
        ));
        let output = format_changes(changes).join("\n");
        assert!(
            output.contains("environment.KEY") && output.contains("logConfiguration.options.key")
        );
        assert!(!output.contains("hunter2"), "{output}");
    }

    #[test]
    fn shows_ecs_default_as_previous_value_of_omitted_field() {
        let old_definition = build_definition(json!([{"name": "app"}]));
        let new_definition = build_definition(json!([{"name": "app", "essential": false}]));
        assert_eq!(
            format_changes(diff_definitions(&old_definition, &new_definition)),
            ["Changed containerDefinitions[app].essential true -> false"]
        );
    }
}
