//! Removes secrets from AWS's error messages.

use serde_json::{Map, Value};

use crate::ecs_schema::is_secret_field;
use crate::model::Document;

/// A shorter value, such as `1` or `on`, is redacted only where it is a whole word.
const MIN_SUBSTRING_MATCH_BYTES: usize = 6;

/// Truncates `message` before the request headers that a signature error includes, which contain
/// the session token, and before the ciphertext that an EC2 authorization error includes.
pub fn strip_debug_details(message: &str) -> &str {
    let markers = ["The Canonical String", "Encoded authorization failure message"];
    let end_index = markers.iter().filter_map(|marker| message.find(marker)).min();
    end_index.and_then(|end_index| message.get(..end_index)).unwrap_or(message).trim()
}

/// Replaces each environment value and log option of `request_fields` in `message` with `***`.
pub fn redact_secrets(message: &str, request_fields: Option<&Document>) -> String {
    let mut secrets = Vec::new();
    if let Some(fields) = request_fields {
        collect_secrets(fields, &mut secrets);
    }
    let mut is_secret_byte = vec![false; message.len()];
    for pattern in secrets.into_iter().flat_map(list_search_patterns) {
        for (start_index, _) in message.match_indices(&pattern) {
            let end_index = start_index + pattern.len();
            if pattern.len() >= MIN_SUBSTRING_MATCH_BYTES
                || is_whole_word(message, start_index, end_index)
            {
                is_secret_byte[start_index..end_index].fill(true);
            }
        }
    }
    let mut redacted_message = String::new();
    for (index, character) in message.char_indices() {
        match (is_secret_byte[index], index > 0 && is_secret_byte[index - 1]) {
            (false, _) => redacted_message.push(character),
            (true, false) => redacted_message.push_str("***"),
            (true, true) => {}
        }
    }
    redacted_message
}

fn collect_secrets<'a>(fields: &'a Map<String, Value>, secrets: &mut Vec<&'a str>) {
    for (name, value) in fields {
        match value {
            Value::Array(name_value_pairs) if is_secret_field(name) => {
                secrets.extend(name_value_pairs.iter().filter_map(|pair| pair["value"].as_str()));
            }
            Value::Object(options) if is_secret_field(name) => {
                secrets.extend(options.values().filter_map(Value::as_str));
            }
            Value::Object(nested_fields) => collect_secrets(nested_fields, secrets),
            Value::Array(array_elements) => {
                for nested_fields in array_elements.iter().filter_map(Value::as_object) {
                    collect_secrets(nested_fields, secrets);
                }
            }
            _ => {}
        }
    }
}

/// An error message may contain `secret` JSON-escaped, or only one of its lines.
fn list_search_patterns(secret: &str) -> impl Iterator<Item = String> {
    let json = Value::from(secret).to_string();
    let escaped_secret = json.get(1..json.len() - 1).map(str::to_owned);
    let lines = secret.lines().map(|line| line.trim().to_owned());
    lines.chain(escaped_secret).filter(|pattern| !pattern.is_empty())
}

fn is_whole_word(message: &str, start_index: usize, end_index: usize) -> bool {
    !message[..start_index].ends_with(char::is_alphanumeric)
        && !message[end_index..].starts_with(char::is_alphanumeric)
}
