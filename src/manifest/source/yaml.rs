//! Parses YAML, including its subset JSON, into `Node`s.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use itertools::Itertools;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::node::{Entry, Node, NodeKind, SizeBudget};
use super::placeholder::{PLACEHOLDER_SYNTAX_HINT, build_foreign_placeholder_error};
use crate::ecs_schema::is_secret_field;
use crate::manifest::error::{Error, ErrorCollector, quote_name};
use crate::manifest::fields::is_field_name;
use crate::manifest::location::SourceLocation;

const MAX_DEPTH: usize = 64;
const MAX_DOCUMENT_MIB: usize = 64;
/// The parser buffers an entire `[…]` or `{…}` in memory before it yields its first event.
const MAX_FLOW_INDICATORS: usize = 500_000;

/// `errors` is separate from the load's errors, because it is reported only if the file is a
/// manifest or is referenced by one.
pub struct ParsedFile {
    /// Excludes empty documents. After a syntax error, the last document is an invalid node.
    pub documents: Vec<Node>,
    pub errors: ErrorCollector,
}

pub fn parse_yaml(file: &Path, text: &str, size_budget: &mut SizeBudget) -> ParsedFile {
    let text = escape_unprintable_json(text);
    let text = &*join_surrogates(&text);
    let mut builder = NodeBuilder {
        file: file.into(),
        text,
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        size: 0,
        is_in_secret: false,
        size_budget,
        errors: ErrorCollector::default(),
    };
    let mut documents = Vec::new();
    if let Err(error) = builder.parse_documents(&mut documents) {
        builder.errors.add_error(error);
        documents.push(Node::new(builder.to_location(&Marker::new(0, 1, 0)), NodeKind::Invalid));
    }
    ParsedFile { documents, errors: builder.errors }
}

/// Whether `character` may appear unescaped in a JSON string, but not in a YAML scalar.
fn is_json_only_character(character: char) -> bool {
    matches!(character, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}')
}

/// If `text` is JSON, writes each `is_json_only_character` as a `\u` escape.
pub fn escape_unprintable_json(text: &str) -> Cow<'_, str> {
    if !text.contains(is_json_only_character)
        || serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
    {
        return text.into();
    }
    let mut escaped_text = String::with_capacity(text.len());
    for character in text.chars() {
        match is_json_only_character(character) {
            true => escaped_text += &format!("\\u{:04x}", u32::from(character)),
            false => escaped_text.push(character),
        }
    }
    escaped_text.into()
}

/// If `text` is JSON, rewrites each surrogate pair, such as `\ud83d\ude00`, as the YAML escape
/// `\U0001f600`.
fn join_surrogates(text: &str) -> Cow<'_, str> {
    let can_have_surrogate_pairs = text.contains("\\ud") || text.contains("\\uD");
    if !can_have_surrogate_pairs || serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() {
        return text.into();
    }
    let (mut joined_text, mut remaining_text) = (String::new(), text);
    while let Some((preceding_text, escape)) =
        remaining_text.find('\\').map(|start_index| remaining_text.split_at(start_index))
    {
        let surrogate_pair = escape.get(..12).and_then(|surrogate_pair| {
            serde_json::from_str::<char>(&format!("\"{surrogate_pair}\"")).ok()
        });
        let (original_escape, following_text) = escape
            .split_at_checked(if surrogate_pair.is_some() { 12 } else { 2 })
            .unwrap_or((escape, ""));
        joined_text += preceding_text;
        joined_text += &surrogate_pair.map_or(original_escape.into(), |surrogate_pair| {
            format!("\\U{:08x}", u32::from(surrogate_pair))
        });
        remaining_text = following_text;
    }
    (joined_text + remaining_text).into()
}

struct NodeBuilder<'a> {
    file: Rc<Path>,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// The size in bytes of the current document so far, with its aliases expanded.
    size: usize,
    /// Whether the current node is under a field for which `is_secret_field` is true.
    is_in_secret: bool,
    size_budget: &'a mut SizeBudget,
    errors: ErrorCollector,
}

impl<'a> NodeBuilder<'a> {
    fn parse_documents(&mut self, documents: &mut Vec<Node>) -> Result<(), Error> {
        if self.text.matches([',', '[', '{']).nth(MAX_FLOW_INDICATORS).is_some() {
            let message =
                format!("contains more than {MAX_FLOW_INDICATORS} commas and opening brackets");
            return Err(Error::new(message)
                .with_file(&self.file)
                .with_hint("split the file into smaller files"));
        }
        loop {
            match self.read_event()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentStart(_), _) => {
                    self.size = 0;
                    documents.extend(self.parse_node(0)?.filter(|document| !document.is_null()));
                }
                _ => {}
            }
        }
    }

    /// Parses the next value. Returns `None` at the end of a list or a map.
    fn parse_node(&mut self, depth: usize) -> Result<Option<Node>, Error> {
        let (event, location) = self.read_event()?;
        if depth > MAX_DEPTH {
            return Err(build_depth_error(&location));
        }
        let initial_size = self.size;
        let (kind, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (parse_scalar(&text, style, tag.as_deref()), anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                let items = std::iter::from_fn(|| self.parse_node(depth + 1).transpose());
                (NodeKind::List(items.try_collect()?), anchor, tag)
            }
            Event::MappingStart(anchor, tag) => (self.parse_map(depth + 1)?, anchor, tag),
            Event::Alias(anchor) => match self.anchors.get(&anchor) {
                Some(node) => (node.kind.clone(), 0, None),
                None => {
                    return Err(
                        Error::new("this alias is inside its own anchor").with_location(&location)
                    );
                }
            },
            _ => return Ok(None),
        };
        let kind = if self.check_tag(tag.as_deref(), &location) { kind } else { NodeKind::Invalid };
        let node = Node::new(location, kind);
        if depth + node.depth > MAX_DEPTH {
            return Err(build_depth_error(&node.location));
        }
        self.update_size(initial_size.saturating_add(node.size), &node.location)?;
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn parse_map(&mut self, depth: usize) -> Result<NodeKind, Error> {
        let (mut entries, mut merged_entries) = (Vec::<Entry>::new(), Vec::new());
        let mut is_invalid = false;
        while let Some(key) = self.parse_node(depth)? {
            let is_parent_in_secret = self.is_in_secret;
            self.is_in_secret |= key.as_text().is_some_and(is_secret_field);
            let value = self.parse_node(depth)?;
            self.is_in_secret = is_parent_in_secret;
            let Some(value) = value else { break };
            match &key.kind {
                NodeKind::Scalar { text, is_quoted: false }
                    if &**text == "<<" && value.depth > 0 =>
                {
                    let merge_sources = if value.is_map() {
                        std::slice::from_ref(&value)
                    } else {
                        value.as_items()
                    };
                    if !merge_sources.iter().all(Node::is_map) {
                        self.errors.add_error(
                            Error::new("the value of `<<` must be a map or a list of maps")
                                .with_location(&key.location),
                        );
                    }
                    merged_entries.extend(merge_sources.iter().flat_map(Node::as_entries).cloned());
                }
                NodeKind::Scalar { text, .. } => {
                    entries.push((text.clone(), Node { location: key.location, ..value }))
                }
                _ => {
                    is_invalid = true;
                    self.errors.add_error(build_invalid_key_error(&key));
                }
            }
        }
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        for (first_entry, second_entry) in
            entries.iter().tuple_windows().filter(|(left, right)| left.0 == right.0)
        {
            if !self.errors.is_full() {
                self.errors.add_error(build_duplicate_key_error(
                    first_entry,
                    second_entry,
                    self.is_in_secret,
                ));
            }
        }
        // The sort is stable, so the map's own keys take precedence over merged keys, and earlier
        // merges over later ones.
        entries.append(&mut merged_entries);
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        entries.dedup_by(|left, right| left.0 == right.0);
        Ok(if is_invalid { NodeKind::Invalid } else { NodeKind::Map(entries.into()) })
    }

    fn check_tag(&mut self, tag: Option<&Tag>, location: &SourceLocation) -> bool {
        let supported_tags = ["str", "int", "float", "bool", "null", "seq", "map"];
        let is_supported = tag
            .is_none_or(|tag| tag.is_yaml_core_schema() && supported_tags.contains(&&*tag.suffix));
        if !is_supported {
            let hint = "quote a string that starts with `!`; to reference an external value, write ${{ values.NAME }}";
            self.errors.add_error(
                Error::new("YAML tags are not supported").with_location(location).with_hint(hint),
            );
        }
        is_supported
    }

    fn update_size(
        &mut self,
        document_bytes: usize,
        location: &SourceLocation,
    ) -> Result<(), Error> {
        if document_bytes > MAX_DOCUMENT_MIB << 20 {
            let message = format!("this document expands to more than {MAX_DOCUMENT_MIB} MiB");
            return Err(Error::new(message)
                .with_location(location)
                .with_hint("use fewer aliases, or split the document"));
        }
        self.size_budget.consume_bytes(document_bytes.saturating_sub(self.size))?;
        self.size = self.size.max(document_bytes);
        Ok(())
    }

    fn read_event(&mut self) -> Result<(Event<'a>, SourceLocation), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.to_location(&span.start))),
            Some(Err(error)) if error.info().contains("recursion limit") => {
                Err(build_depth_error(&self.to_location(error.marker())))
            }
            Some(Err(error)) => Err(self.build_syntax_error(&error)),
            None => Err(Error::new("unexpected end of file").with_file(&self.file)),
        }
    }

    fn to_location(&self, marker: &Marker) -> SourceLocation {
        let to_saturated_u32 = |position: usize| position.try_into().unwrap_or(u32::MAX);
        SourceLocation {
            file: self.file.clone(),
            line: to_saturated_u32(marker.line()),
            column: to_saturated_u32(marker.col() + 1),
        }
    }

    fn build_syntax_error(&self, error: &ScanError) -> Error {
        // The parser's message quotes the input after `: `, and the input may be a secret.
        let parser_message = error.info().split(": `").next().unwrap_or_default();
        let hint = choose_syntax_hint(self.text, error);
        Error::new(format!("not valid YAML or JSON: {parser_message}"))
            .with_location(&self.to_location(error.marker()))
            .with_hint(hint)
    }
}

fn parse_scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> NodeKind {
    let is_quoted = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
    if !is_quoted && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        return NodeKind::Null { is_blank: text.is_empty() };
    }
    NodeKind::Scalar { text: text.into(), is_quoted }
}

/// Inspects the line of `error` and the two lines before it, because the parser often reports an
/// error after its cause.
fn choose_syntax_hint(text: &str, error: &ScanError) -> &'static str {
    let line = error.marker().line();
    let nearby_lines = text.lines().take(line).skip(line.saturating_sub(3)).collect_vec();
    let has_line_prefix = |prefixes: &[&str]| {
        nearby_lines
            .iter()
            .any(|line| prefixes.iter().any(|prefix| line.trim_start().starts_with(prefix)))
    };
    let error_line = nearby_lines.last().copied().unwrap_or_default();
    if error.info().contains("tab") {
        "indent YAML with spaces"
    } else if text.starts_with("```") {
        "remove the ``` lines around the document"
    } else if has_line_prefix(&["<<<<<<<", "=======", ">>>>>>>"]) {
        "resolve the merge conflict"
    } else if has_line_prefix(&["//", "/*"]) {
        "a comment starts with #"
    } else if nearby_lines.iter().any(|line| line.contains('\u{a0}')) {
        "replace the no-break spaces here with ASCII spaces"
    } else if error_line.contains("${{") {
        "inside […] or {…}, quote each placeholder: \"${{ values.NAME }}\""
    } else if error_line.contains("{{") {
        PLACEHOLDER_SYNTAX_HINT
    } else {
        "check the indentation, quotes and brackets at and before this position; \
         quote a string that contains `: `"
    }
}

fn build_depth_error(location: &SourceLocation) -> Error {
    Error::new(format!("nested more than {MAX_DEPTH} levels deep")).with_location(location)
}

/// YAML parses an unquoted `{{name}}` as a map whose key is a map.
fn build_invalid_key_error(key: &Node) -> Error {
    let error = if key.is_map() {
        build_foreign_placeholder_error("this value")
    } else {
        Error::new("a key must be a string")
    };
    error.with_location(&key.location)
}

fn build_duplicate_key_error(
    (key, first_value): &Entry,
    (_, second_value): &Entry,
    is_in_secret: bool,
) -> Error {
    // Prints only known field names. Any other key may be part of a secret, also in a values file
    // or under a misspelled field.
    let is_printable = !is_in_secret && !second_value.is_null() && is_field_name(key);
    let key_description = if is_printable { quote_name(key) } else { "this key".to_owned() };
    Error::new(format!("{key_description} is defined twice"))
        .with_location(&second_value.location)
        .with_hint(format!(
            "the first definition is on line {}; remove one, or separate manifests with `---`",
            first_value.location.line
        ))
}
