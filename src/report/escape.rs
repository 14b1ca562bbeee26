//! Escapes untrusted text, so that terminals and CI runners cannot interpret it as commands.

use serde::Serialize;

/// GitHub Actions and Azure Pipelines parse these command prefixes anywhere in a line. Each must
/// end with `[`, which is the character that gets escaped.
const CI_MARKERS: [&str; 2] = ["##[", "##vso["];

/// Matches control characters except tab, Unicode line separators and bidirectional controls.
fn is_unsafe_character(character: char) -> bool {
    (character.is_control() && character != '\t')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_characters(
    text: &str,
    escaped_bracket: &str,
    escape_character: impl Fn(char) -> String,
) -> String {
    let mut escaped_text = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe_character(character) {
            true => escaped_text.push_str(&escape_character(character)),
            false => escaped_text.push(character),
        }
    }
    for marker in CI_MARKERS {
        if escaped_text.contains(marker) {
            escaped_text = escaped_text.replace(marker, &marker.replace('[', escaped_bracket));
        }
    }
    escaped_text
}

/// Escapes unsafe characters, including newlines, and `CI_MARKERS` in `text` with backslashes.
pub fn escape_text(text: &str) -> String {
    escape_characters(text, "\\[", |character| character.escape_default().to_string())
}

/// Like [`escape_text`] for one line of JSON, using `\uXXXX` escapes so that its value is unchanged.
pub fn escape_json(line: &str) -> String {
    escape_characters(line, "\\u005b", |character| format!("\\u{:04x}", u32::from(character)))
}

pub fn to_json_line(value: &impl Serialize) -> String {
    escape_json(&serde_json::to_string(value).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn escapes_json_without_changing_its_value(text in r"(##\[|##vso\[|::|\\|[\x00-\x{a0}]|\x{202e})*") {
            let json = to_json_line(&text);
            prop_assert_eq!(&escape_text(&json), &json);
            prop_assert!(!json.trim_start().starts_with("::"));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
