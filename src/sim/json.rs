//! Helpers for the JSON documents of ECS requests.

use serde_json::{Map, Value};

/// Adds the fields of `defaults` that `object` lacks.
pub fn insert_defaults(object: &mut Map<String, Value>, defaults: Value) {
    let Value::Object(defaults) = defaults else { return };
    for (field, default_value) in defaults {
        object.entry(field).or_insert(default_value);
    }
}

pub fn iter_objects_mut(
    array: Option<&mut Value>,
) -> impl Iterator<Item = &mut Map<String, Value>> {
    array.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}
