//! The inputs of a service's spec. Manifest sync uses them to determine which input changed.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::source::node::{Node, NodeKind};
use crate::ecs_schema::can_be_empty_string;
use crate::model::ServiceSpec;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceSource {
    /// Hex SHA-256 of the service's own document, after placeholders are replaced and its task
    /// definition file is read, before any `Defaults`. Independent of file paths, source
    /// locations, comments and formatting.
    pub manifest_hash: String,
    /// One identifier for each `Defaults` document that applies to the service, sorted; duplicates
    /// kept. It is the path of its file relative to the PATH argument that it was found under (the
    /// file name if PATH is the file), so it is equal on two machines and across a swapped
    /// symlink; then `#NAME` if the document has `metadata.name`.
    pub defaults: Vec<String>,
    /// The spec that results from `Defaults::merge_by_replacement`, with no default containers
    /// merged, if it is valid and differs from the real spec.
    pub spec_by_replacement: Option<ServiceSpec>,
}

/// The controller stores this hash, so a test pins its value.
pub fn hash_manifest(document: &Node, resolved_spec: &Node) -> String {
    let metadata = document.get("metadata").map(|metadata| encode_node(metadata, false));
    let encoded_source = json!([metadata, encode_node(resolved_spec, false)]);
    hex::encode(Sha256::digest(encoded_source.to_string()))
}

/// Keeps nulls, which cancel defaults. Quotes matter only if `is_untyped`: where the field accepts
/// any JSON, so that `1` and `"1"` differ.
fn encode_node(node: &Node, is_untyped: bool) -> Value {
    match &node.kind {
        NodeKind::Null { .. } | NodeKind::Invalid => Value::Null,
        NodeKind::Scalar { text, is_quoted: false } if is_untyped => {
            serde_json::from_str(text).unwrap_or_else(|_| json!(**text))
        }
        NodeKind::Scalar { text, .. } => json!(**text),
        NodeKind::List(items) => items.iter().map(|item| encode_node(item, is_untyped)).collect(),
        NodeKind::Map(entries) => {
            let entries = entries.iter().map(|(key, value)| match value.kind {
                NodeKind::Null { is_blank: true } if can_be_empty_string(key) => {
                    (&**key, json!(""))
                }
                _ => (&**key, encode_node(value, is_untyped || &**key == "hookDetails")),
            });
            entries.collect()
        }
    }
}

/// The identifier of the `Defaults` `document` in `file`, which was found under the PATH `root`.
pub fn format_defaults_id(root: &Path, file: &Path, document: &Node) -> String {
    let relative_path = file.strip_prefix(root).ok().filter(|path| !path.as_os_str().is_empty());
    let relative_path = relative_path.or(file.file_name().map(Path::new)).unwrap_or(file);
    let path = relative_path.iter().map(|component| component.to_string_lossy()).join("/");
    match document
        .find_path("metadata.name")
        .and_then(Node::as_text)
        .filter(|name| !name.is_empty())
    {
        Some(name) => format!("{path}#{name}"),
        None => path,
    }
}
