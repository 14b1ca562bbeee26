//! Detects a file that may be an empty or truncated manifest, whose service `--prune` would delete.

use std::path::Path;

use super::node::{Node, SizeBudget};
use super::yaml;
use crate::manifest::error::Error;

/// Every top-level key of a manifest.
const MANIFEST_KEYS: [&str; 6] = ["$schema", "apiVersion", "kind", "metadata", "selector", "spec"];

/// Fails if `file_text`, in which no manifest was found, is empty or is a prefix of a manifest.
pub fn check_not_truncated(path: &Path, file_text: &str) -> Result<(), Error> {
    let description = if split_words(file_text).next().is_none() {
        "has no content"
    } else if is_manifest_prefix(path, file_text) {
        "ends before `apiVersion`, `kind` or `spec`"
    } else {
        return Ok(());
    };
    Err(Error::new(format!("{description}, so --prune could delete a service that it declared"))
        .with_file(path)
        .with_hint("restore the file, or delete it if it is not needed"))
}

/// Uses `split_words` instead of the parser where possible, because truncated JSON does not parse.
fn is_manifest_prefix(path: &Path, file_text: &str) -> bool {
    let mut words = split_words(file_text).peekable();
    if words.next_if_eq(&"$schema").is_some() {
        let is_other_schema = words.next().is_some_and(|schema| !schema.contains("ecs-roll"));
        if is_other_schema && file_text.trim_end().ends_with('}') && words.peek().is_none() {
            return false;
        }
    }
    match (words.next(), words.next()) {
        (None, _) => true,
        (Some(word), None) if MANIFEST_KEYS.iter().any(|key| key.starts_with(word)) => {
            // `a: {}` is a complete entry with another tool's key.
            MANIFEST_KEYS.contains(&word)
                || file_text.trim_end().trim_end_matches(['"', '\'']).ends_with(word)
        }
        (Some("metadata" | "selector"), _) => {
            let documents = yaml::parse_yaml(path, file_text, &mut SizeBudget::default()).documents;
            let map_nodes = documents.iter().flat_map(|root| root.as_items().iter().chain([root]));
            map_nodes.flat_map(Node::as_entries).all(|(key, _)| MANIFEST_KEYS.contains(&&**key))
        }
        _ => false,
    }
}

/// The words of `file_text`, without comments, directives, document markers, punctuation and nulls.
fn split_words(file_text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| {
        character.is_whitespace()
            || character.is_control()
            || "{}[],\"'\u{feff}".contains(character)
    };
    let lines = file_text.split(['\n', '\r']).filter(|line| !line.starts_with('%'));
    lines
        .flat_map(move |line| {
            line.split(is_separator)
                .take_while(|word| !word.starts_with('#') && !word.starts_with("//"))
        })
        .map(|word| word.trim_matches([':', '-', '.']))
        .filter(|word| !matches!(*word, "" | "~" | "null" | "Null" | "NULL"))
}
