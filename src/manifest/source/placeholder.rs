//! Replaces `${{ env.NAME }}` and `${{ values.a.b }}` in parsed scalars. The result is not expanded
//! again.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::literal::{TextRole, add_markers, remove_markers};
use super::node::{Entry, Node, NodeKind, SizeBudget};
use super::values::Values;
use crate::manifest::error::{Error, ErrorCollector, quote_name};

const OPEN_DELIMITER: &str = "${{";
const CLOSE_DELIMITER: &str = "}}";

/// `render` prints this instead of a secret. Loading it is an error, so it cannot be applied by
/// mistake.
pub const HIDDEN_PLACEHOLDER: &str = "${{ hidden }}";

pub const PLACEHOLDER_SYNTAX_HINT: &str =
    "ecs-roll's placeholders are ${{ env.NAME }} and ${{ values.NAME }}";

/// The variables that `${{ env.NAME }}` reads. Does not implement `Debug`, because they may be
/// secrets.
#[derive(Clone, Default)]
pub enum Env {
    Variables(BTreeMap<String, String>),
    /// For the controller, whose environment differs from the pipeline's.
    #[default]
    Disabled,
}

impl Env {
    /// The environment of this process, without the variables that are not valid Unicode.
    pub fn from_process() -> Env {
        let variables = std::env::vars_os();
        let unicode_variables = variables
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Env::Variables(unicode_variables.collect())
    }

    fn get_variable(&self, name: &str) -> Result<&str, Error> {
        let format_name = || quote_name(&format!("env.{name}"));
        match self {
            Env::Variables(variables) => variables.get(name).map(String::as_str).ok_or_else(|| {
                Error::new(format!("{} is not set", format_name()))
                    .with_hint("export the variable before running ecs-roll")
            }),
            Env::Disabled => {
                Err(Error::new(format!("the controller does not read {}", format_name()))
                    .with_hint("write ${{ values.NAME }} and pass --values FILE"))
            }
        }
    }
}

/// Escapes `text` so that expanding the result yields `text`.
pub fn escape_placeholders(text: &str) -> String {
    add_markers(text, TextRole::Value).replace(OPEN_DELIMITER, "$${{")
}

pub fn build_foreign_placeholder_error(subject: &str) -> Error {
    Error::new(format!("{subject} contains another tool's `{{{{…}}}}` placeholder"))
        .with_hint(PLACEHOLDER_SYNTAX_HINT)
}

enum Segment<'a> {
    Text(&'a str),
    Env(&'a str),
    Value(&'a str),
}

/// The errors omit `text`, which may be a secret that resembles a placeholder.
fn split_segments(mut text: &str) -> Result<Vec<Segment<'_>>, Error> {
    let build_syntax_error = |message: &str| {
        Error::new(message)
            .with_hint(format!("{PLACEHOLDER_SYNTAX_HINT}; to escape the delimiter, write $${{{{"))
    };
    let mut segments = Vec::new();
    while let Some((preceding_text, following_text)) = text.split_once(OPEN_DELIMITER) {
        if let Some(preceding_text) = preceding_text.strip_suffix('$') {
            segments.extend([Segment::Text(preceding_text), Segment::Text(OPEN_DELIMITER)]);
            text = following_text;
            continue;
        }
        let (expression, remaining_text) = following_text
            .split_once(CLOSE_DELIMITER)
            .ok_or_else(|| build_syntax_error("a placeholder has no closing `}}`"))?;
        let placeholder = match expression.trim().split_once('.') {
            Some(("env", name)) if is_name(name) => Segment::Env(name),
            Some(("values", path)) if is_name(path) => Segment::Value(path),
            None if expression.trim() == "hidden" => {
                return Err(Error::new("`ecs-roll render` redacted this value")
                    .with_hint("render again with --show-values"));
            }
            _ => {
                return Err(build_syntax_error(
                    "a placeholder must name `env.NAME` or `values.NAME`",
                ));
            }
        };
        segments.extend([Segment::Text(preceding_text), placeholder]);
        text = remaining_text;
    }
    segments.push(Segment::Text(text));
    segments.retain(|segment| !matches!(segment, Segment::Text("")));
    Ok(segments)
}

fn is_name(name: &str) -> bool {
    name.contains(char::is_alphanumeric)
        && name.chars().all(|character| character.is_alphanumeric() || "_-.[]".contains(character))
}

pub struct Expander<'a> {
    pub env: &'a Env,
    pub values: &'a Values,
    pub size_budget: &'a mut SizeBudget,
    pub errors: &'a mut ErrorCollector,
}

impl<'a> Expander<'a> {
    /// Fails only if `size_budget` is exhausted. Any other error is added to `errors`, and makes
    /// its scalar invalid.
    pub fn expand_node(&mut self, node: &Node) -> Result<Node, Error> {
        let kind = match &node.kind {
            NodeKind::Scalar { text, .. } if text.contains("{{") && !self.errors.is_full() => {
                self.expand_scalar(node, text)?
            }
            NodeKind::List(items) => {
                NodeKind::List(items.iter().map(|item| self.expand_node(item)).try_collect()?)
            }
            NodeKind::Map(entries) => self.expand_entries(entries)?,
            _ => return Ok(node.clone()),
        };
        Ok(node.with_kind(kind))
    }

    fn expand_entries(&mut self, entries: &[Entry]) -> Result<NodeKind, Error> {
        let (mut expanded_entries, mut is_invalid) = (Vec::with_capacity(entries.len()), false);
        for (key, value) in entries {
            let unescaped_key = remove_markers(key, TextRole::Key)
                .map_err(|error| error.with_location(&value.location));
            let value = self.expand_node(value)?;
            match self.errors.collect_error(unescaped_key) {
                Some(Cow::Borrowed(_)) => expanded_entries.push((Rc::clone(key), value)),
                Some(Cow::Owned(key)) => expanded_entries.push((key.into(), value)),
                None => is_invalid = true,
            }
        }
        // Removing a marker can change the order of the keys.
        expanded_entries.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(if is_invalid { NodeKind::Invalid } else { NodeKind::Map(expanded_entries.into()) })
    }

    fn expand_scalar(&mut self, node: &Node, text: &str) -> Result<NodeKind, Error> {
        let add_location = |error: Error| error.with_location(&node.location);
        let Some(text) =
            self.errors.collect_error(remove_markers(text, TextRole::Value).map_err(add_location))
        else {
            return Ok(NodeKind::Invalid);
        };
        let Some(segments) = self.errors.collect_error(split_segments(&text).map_err(add_location))
        else {
            return Ok(NodeKind::Invalid);
        };
        if let [Segment::Value(path)] = segments[..] {
            let value = self
                .errors
                .collect_error(self.values.get_value(path).map_err(add_location))
                .flatten();
            self.size_budget.consume_bytes(value.map_or(0, |value| value.size))?;
            return Ok(value.map_or(NodeKind::Invalid, |value| value.kind.clone()));
        }
        let mut resolved_segments = Vec::new();
        for segment in &segments {
            let resolved_segment = self.resolve_segment(segment).map_err(add_location);
            resolved_segments.push(self.errors.collect_error(resolved_segment).flatten());
        }
        let Some(resolved_segments) = resolved_segments.into_iter().collect::<Option<Vec<_>>>()
        else {
            return Ok(NodeKind::Invalid);
        };
        self.size_budget.consume_bytes(
            resolved_segments.iter().map(|resolved_segment| resolved_segment.len()).sum(),
        )?;
        Ok(NodeKind::Scalar { text: resolved_segments.concat().into(), is_quoted: true })
    }

    fn resolve_segment<'t>(&self, segment: &Segment<'t>) -> Result<Option<&'t str>, Error>
    where
        'a: 't,
    {
        match *segment {
            Segment::Text(text) => Ok(Some(text)),
            Segment::Env(name) => self.env.get_variable(name).map(Some),
            Segment::Value(path) => match self.values.get_value(path)? {
                Some(value) if value.as_text().is_none() && !value.is_invalid() => {
                    let name = quote_name(&format!("values.{path}"));
                    let message = format!(
                        "{name} is a list, a map or null, so it cannot be part of a string"
                    );
                    let hint = "select one item, as in values.subnets[0], \
                                or make the placeholder the whole value";
                    Err(Error::new(message).with_hint(hint))
                }
                value => Ok(value.and_then(Node::as_text)),
            },
        }
    }
}
