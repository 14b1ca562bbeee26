//! Reads the last log lines of a failed container, with secrets masked, for the failure report.

use std::time::Duration;

use crate::commands::awslogs::LogLocation;
use crate::executor::Context;
use crate::model::api::{DescribeTaskDefinition, GetLogEvents};
use crate::model::{ApiError, ApiErrorKind, Diagnostic, FailedContainer, TaskDefinition};

const MAX_LINE_COUNT: u32 = 20;
/// Short, because the failure report waits for these reads.
const RETRY_TIMEOUT: Duration = Duration::from_secs(3);
/// Shorter values, such as `1` and `on`, are not masked, because that would make lines unreadable.
const MIN_SECRET_LENGTH: usize = 4;

/// Returns the last lines of `failed_container`, with the environment values of its task definition
/// masked. The list is empty if the log stream does not exist.
pub async fn read_last_lines(
    cx: &Context,
    failed_container: &FailedContainer,
) -> Result<Vec<String>, Diagnostic> {
    let cx = cx.with_retry_timeout(RETRY_TIMEOUT);
    let name = failed_container.definition.to_string();
    let definition = cx.send_with_retry(DescribeTaskDefinition { name }).await?.definition;
    let location =
        LogLocation::from_definition(&definition, &failed_container.container, cx.get_region())?;
    let (group, stream) =
        (location.group.clone(), location.get_stream_name(&failed_container.task));
    let events =
        match cx.send_with_retry(GetLogEvents { group, stream, count: MAX_LINE_COUNT }).await {
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => Vec::new(),
            response => response.map_err(|error| location.redact_error(error))?,
        };
    let secrets = list_secrets(&definition);
    Ok(events.iter().map(|event| mask_secrets(&event.message, &secrets)).collect())
}

/// Lists each environment value of `definition` in its likely logged forms: line by line,
/// JSON-escaped, and the password of a URL.
fn list_secrets(definition: &TaskDefinition) -> Vec<String> {
    let variables =
        definition.list_containers().filter_map(|container| container["environment"].as_array());
    let mut secrets = Vec::new();
    for value in variables.flatten().map(|variable| &variable["value"]) {
        let (environment_value, quoted_text) =
            (value.as_str().unwrap_or_default(), value.to_string());
        let escaped_text =
            quoted_text.strip_prefix('"').and_then(|unquoted_text| unquoted_text.strip_suffix('"'));
        // The awslogs driver emits one event per line.
        let secret_variants = environment_value
            .lines()
            .map(str::trim)
            .chain(escaped_text)
            .chain(parse_url_password(environment_value));
        secrets.extend(
            secret_variants
                .filter(|secret_variant| secret_variant.len() >= MIN_SECRET_LENGTH)
                .map(str::to_owned),
        );
    }
    secrets
}

fn parse_url_password(url: &str) -> Option<&str> {
    let (credentials, _) = url.split_once("://")?.1.rsplit_once('@')?;
    Some(credentials.split_once(':')?.1)
}

/// Replaces `secrets` in `line` with `***`. Matches are found in the original line, so overlapping
/// secrets are masked completely.
fn mask_secrets(line: &str, secrets: &[String]) -> String {
    let (mut masked_text, mut masked_until) = (String::new(), 0);
    for (offset, character) in line.char_indices() {
        let matching_secrets = secrets.iter().filter(|secret| line[offset..].starts_with(*secret));
        let match_end = matching_secrets.map(|secret| offset + secret.len()).max();
        match match_end {
            _ if offset < masked_until => {}
            Some(_) => masked_text.push_str("***"),
            None => masked_text.push(character),
        }
        masked_until = masked_until.max(match_end.unwrap_or(0));
    }
    masked_text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Document;

    fn mask_environment_values(values: &[&str], line: &str) -> String {
        let environment: Vec<_> =
            values.iter().map(|value| json!({"name": "X", "value": value})).collect();
        let definition = json!({"containerDefinitions": [{}, {"environment": environment}]});
        mask_secrets(line, &list_secrets(&TaskDefinition(Document::from_value(definition))))
    }

    #[test]
    fn masks_literal_escaped_multiline_and_url_password_values() {
        assert_eq!(mask_environment_values(&["hünter2"], "é hünter2 or hünter2"), "é *** or ***");
        assert_eq!(
            mask_environment_values(&["say \"hi\"\n"], r#"{"x":"say \"hi\"\n"}"#),
            r#"{"x":"***"}"#
        );
        assert_eq!(mask_environment_values(&["BEGIN\n  c2VjcmV0\n"], "key c2VjcmV0"), "key ***");
        assert_eq!(
            mask_environment_values(&["postgres://app:s3cret@db/shop"], "bad: s3cret"),
            "bad: ***"
        );
    }

    #[test]
    fn masks_overlapping_values_completely() {
        assert_eq!(mask_environment_values(&["abcdef", "defghi", "abcd"], "<abcdefghi>"), "<***>");
    }

    #[test]
    fn ignores_values_below_minimum_length() {
        assert_eq!(
            mask_environment_values(&["", "1", "on"], "connection 1 lost"),
            "connection 1 lost"
        );
    }
}
