//! The merged `--values` files, which `${{ values.… }}` reads. A later file takes precedence.

use super::node::{Node, NodeKind, split_path};
use crate::manifest::error::{Error, quote_name};

#[derive(Default)]
pub struct Values {
    root: Option<Node>,
    /// A file was unreadable or invalid, so a missing value is not reported as an error.
    is_incomplete: bool,
}

impl Values {
    /// Merges `document` over the documents added earlier.
    pub fn add_document(&mut self, document: &Node) -> Result<(), Error> {
        if document.is_map() {
            let document = unwrap_terraform_outputs(document).unwrap_or_else(|| document.clone());
            let merged_values =
                self.root.as_ref().map(|earlier_values| document.merge_over(earlier_values));
            self.root = merged_values.or(Some(document));
            return Ok(());
        }
        self.mark_incomplete();
        if document.is_invalid() {
            return Ok(());
        }
        Err(Error::new("a values file must be a map of names")
            .with_location(&document.location)
            .with_hint("write `name: value` lines, or save the output of `terraform output -json`"))
    }

    pub fn mark_incomplete(&mut self) {
        self.is_incomplete = true;
    }

    /// Returns `Ok(None)` if `path` is not found and `is_incomplete` is set.
    pub fn get_value(&self, path: &str) -> Result<Option<&Node>, Error> {
        let build_unset_error =
            || Error::new(format!("{} is not set", quote_name(&format!("values.{path}"))));
        let lookup_result = match &self.root {
            None => Err(build_unset_error()
                .with_hint("pass --values FILE with a file that defines the value")),
            Some(root) => split_path(path).try_fold(root, |node, segment| {
                let field_names = node.as_entries().iter().map(|(name, _)| &**name);
                node.get(segment).ok_or_else(|| {
                    build_unset_error()
                        .with_hint("define the value in a --values file")
                        .with_suggestion(segment, field_names)
                })
            }),
        };
        if self.is_incomplete { Ok(lookup_result.ok()) } else { lookup_result.map(Some) }
    }
}

/// If `document` is the output of `terraform output -json`, removes the `type` and `sensitive`
/// wrapper from each value.
fn unwrap_terraform_outputs(document: &Node) -> Option<Node> {
    let outputs = document.as_entries();
    outputs.iter().find_map(|(_, output)| output.get("type").and(output.get("sensitive")))?;
    let outputs =
        outputs.iter().map(|(name, output)| Some((name.clone(), output.get("value")?.clone())));
    Some(document.with_kind(NodeKind::Map(outputs.collect::<Option<_>>()?)))
}
