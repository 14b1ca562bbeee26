//! Checks that a JSON value has every field and value of a recorded one. Added fields are allowed.

use std::mem::discriminant;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    /// Every recorded value must be equal.
    Exact,
    /// Times, durations and random IDs must have the recorded type, and free-text messages must be
    /// non-empty strings. Other values must be equal.
    IgnoreVolatile,
}

/// The fields that hold a measured duration. Configured ones, such as `bakeSeconds`, are compared.
const MEASURED_DURATION_FIELDS: [&str; 6] = [
    "seconds",
    "fromSeconds",
    "toSeconds",
    "servingSeconds",
    "doneSeconds",
    "doublingSavesSeconds",
];

#[track_caller]
pub fn assert_preserved(
    recorded_value: &Value,
    actual_value: &Value,
    comparison: Comparison,
    context: &str,
) {
    let differences = find_differences(recorded_value, actual_value, comparison, "");
    assert!(differences.is_empty(), "{context}\n{}", differences.join("\n"));
}

/// Describes each value of `recorded_value` that `actual_value` lacks. `path` is the JSON pointer
/// of both.
pub fn find_differences(
    recorded_value: &Value,
    actual_value: &Value,
    comparison: Comparison,
    path: &str,
) -> Vec<String> {
    let compare_child =
        |key: &str, recorded_value: &Value, actual_value: Option<&Value>| match actual_value {
            Some(actual_value) => {
                find_differences(recorded_value, actual_value, comparison, &format!("{path}/{key}"))
            }
            None => vec![format!("{path}/{key}: recorded {recorded_value}, now absent")],
        };
    match (recorded_value, actual_value) {
        (Value::Object(recorded_value), Value::Object(actual_value)) => recorded_value
            .iter()
            .flat_map(|(key, value)| compare_child(key, value, actual_value.get(key)))
            .collect(),
        // The output of `limits` is keyed by name, and later versions may add limits.
        (Value::Array(recorded_value), Value::Array(actual_value))
            if path == "/stdout/0/limits" =>
        {
            recorded_value
                .iter()
                .flat_map(|limit| {
                    let actual_limit = actual_value
                        .iter()
                        .find(|candidate_limit| candidate_limit["name"] == limit["name"]);
                    compare_child(limit["name"].as_str().unwrap(), limit, actual_limit)
                })
                .collect()
        }
        (Value::Array(recorded_value), Value::Array(actual_value))
            if recorded_value.len() == actual_value.len() =>
        {
            (recorded_value.iter().enumerate())
                .flat_map(|(index, value)| {
                    compare_child(&index.to_string(), value, actual_value.get(index))
                })
                .collect()
        }
        _ if recorded_value == actual_value => Vec::new(),
        _ if comparison == Comparison::IgnoreVolatile
            && is_equivalent(recorded_value, actual_value, path) =>
        {
            Vec::new()
        }
        _ => vec![format!("{path}: recorded {recorded_value}, now {actual_value}")],
    }
}

fn is_equivalent(recorded_value: &Value, actual_value: &Value, path: &str) -> bool {
    let field = path.rsplit('/').next().unwrap_or_default();
    match (recorded_value, actual_value) {
        _ if MEASURED_DURATION_FIELDS.contains(&field) => {
            discriminant(recorded_value) == discriminant(actual_value)
        }
        (Value::String(_), Value::String(actual_value)) if is_free_text(path) => {
            !actual_value.is_empty()
        }
        // The `id` of an SNS message is a hash, not a random id.
        (Value::String(recorded_value), Value::String(actual_value)) if field != "id" => {
            mask_volatile_words(recorded_value) == mask_volatile_words(actual_value)
        }
        _ => false,
    }
}

/// Whether the JSON pointer `path` locates text for human readers, whose wording may change.
fn is_free_text(path: &str) -> bool {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    matches!(
        segments.as_slice(),
        // A line of the controller's log.
        ["message"]
            | [.., "errors", _, "message" | "hint"]
            | [.., "failure", "message" | "hint"]
            | [.., "limits", _, "about"]
            | [.., "limits", _, "usage", _, "detail"]
    )
}

/// Splits `text` into words, and replaces each time, duration and random id with a placeholder.
fn mask_volatile_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for word in text.split([' ', '/', '(', ')', ',', ';']) {
        let token = word.trim_end_matches([':', '.']);
        let masked_word = if token.ends_with('Z') && token.parse::<Timestamp>().is_ok() {
            "[time]"
        } else if token.parse::<SignedDuration>().is_ok() && token.ends_with(['h', 'm', 's']) {
            "[duration]"
        } else if words.last().is_some_and(|word: &&str| word.ends_with(":task-definition")) {
            // The revision number depends on how many definitions were registered before.
            token.split(':').next().unwrap_or(word)
        } else if is_random_id(token) {
            "[id]"
        } else {
            word
        };
        // One duration can be several words, as in `1m 5s`.
        if masked_word != "[duration]" || words.last() != Some(&masked_word) {
            words.push(masked_word);
        }
    }
    words
}

/// Matches a task id, its 8-digit prefix, and the 19-digit id of an ECS deployment.
fn is_random_id(token: &str) -> bool {
    matches!(token.len(), 8 | 19 | 32) && token.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[test]
fn reports_removed_fields_and_changed_values_but_not_added_fields() {
    let cases = [
        // Recorded, actual, and the difference counts under `Exact` and `IgnoreVolatile`.
        (json!({"a": 1}), json!({"a": 1, "b": 2}), [0, 0]),
        (json!({"a": null}), json!({}), [1, 1]),
        (json!({"a": [{"b": 1}]}), json!({"a": [{"b": 2}]}), [1, 1]),
        (json!([1]), json!([1, 2]), [1, 1]),
        (json!({"seconds": 1}), json!({"seconds": 2.5}), [1, 0]),
        (json!({"seconds": 1}), json!({"seconds": "1"}), [1, 1]),
        (json!({"bakeSeconds": 1}), json!({"bakeSeconds": 2}), [1, 1]),
        (json!("2027-01-01T00:00:00Z"), json!("2027-01-01T00:00:01.5Z"), [1, 0]),
        (json!("2027-01-01T00:00:00Z"), json!("2027-01-01 00:00:00"), [1, 1]),
        (
            json!("task 0123abcd exited after 59s"),
            json!("task 4567ef01 exited after 1m 2s"),
            [1, 0],
        ),
        (json!("exit code 1"), json!("exit code 2"), [1, 1]),
        (json!({"failure": {"message": "a"}}), json!({"failure": {"message": "b"}}), [1, 0]),
        (json!({"failure": {"message": "a"}}), json!({"failure": {"message": ""}}), [1, 1]),
        (json!({"failure": {"message": "a"}}), json!({"failure": {"message": null}}), [1, 1]),
        (json!({"failure": {"kind": "a"}}), json!({"failure": {"kind": "b"}}), [1, 1]),
        (json!({"other": {"message": "a"}}), json!({"other": {"message": "b"}}), [1, 1]),
        (json!({"id": "0123abcd"}), json!({"id": "4567ef01"}), [1, 1]),
    ];
    for (recorded_value, actual_value, expected_counts) in cases {
        let difference_counts = [Comparison::Exact, Comparison::IgnoreVolatile].map(|comparison| {
            find_differences(&recorded_value, &actual_value, comparison, "").len()
        });
        assert_eq!(difference_counts, expected_counts, "{recorded_value} and {actual_value}");
    }
}
