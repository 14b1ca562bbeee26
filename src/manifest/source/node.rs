//! A parsed document. Every value has its source location, and scalars are unconverted text.

use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools};

use crate::manifest::error::Error;
use crate::manifest::location::SourceLocation;

/// The approximate size of a node in bytes, excluding its text.
pub const NODE_BYTES: usize = 64;
const MAX_EXPANDED_MIB: usize = 512;

/// Cloning is O(1). Does not implement `Debug`, because a node may contain secrets.
#[derive(Clone)]
pub struct Node {
    /// For a map entry, the location of its key.
    pub location: SourceLocation,
    pub kind: NodeKind,
    /// In bytes. A shared subtree is counted once per reference.
    pub size: usize,
    pub depth: usize,
}

pub type Entry = (Rc<str>, Node);

#[derive(Clone)]
pub enum NodeKind {
    /// `is_blank` if the value is empty, rather than `null` or `~`.
    Null {
        is_blank: bool,
    },
    Scalar {
        text: Rc<str>,
        is_quoted: bool,
    },
    List(Rc<[Node]>),
    /// Sorted by key.
    Map(Rc<[Entry]>),
    /// A value whose error has been reported. It produces no further errors.
    Invalid,
}

impl Node {
    pub fn new(location: SourceLocation, kind: NodeKind) -> Node {
        let add_child = |(size, depth): (usize, usize), key: &str, child: &Node| {
            (size.saturating_add(child.size).saturating_add(key.len()), depth.max(child.depth + 1))
        };
        let (size, depth) = match &kind {
            NodeKind::Null { .. } | NodeKind::Invalid => (0, 0),
            NodeKind::Scalar { text, .. } => (text.len(), 0),
            NodeKind::List(items) => items
                .iter()
                .fold((0, 0), |size_and_depth, item| add_child(size_and_depth, "", item)),
            NodeKind::Map(entries) => entries
                .iter()
                .fold((0, 0), |size_and_depth, (key, value)| add_child(size_and_depth, key, value)),
        };
        Node { location, kind, size: size.saturating_add(NODE_BYTES), depth }
    }

    /// A node of `kind` at the location of `self`.
    pub fn with_kind(&self, kind: NodeKind) -> Node {
        Node::new(self.location.clone(), kind)
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn as_items(&self) -> &[Node] {
        match &self.kind {
            NodeKind::List(items) => items,
            _ => &[],
        }
    }

    pub fn as_entries(&self) -> &[Entry] {
        match &self.kind {
            NodeKind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, NodeKind::Map(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, NodeKind::Null { .. })
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.kind, NodeKind::Invalid)
    }

    /// Gets a map entry by key, or a list item by index.
    pub fn get(&self, segment: &str) -> Option<&Node> {
        match &self.kind {
            NodeKind::Map(entries) => {
                let index = entries.binary_search_by(|(key, _)| (**key).cmp(segment)).ok()?;
                entries.get(index).map(|(_, value)| value)
            }
            _ => self.as_items().get(segment.parse::<usize>().ok()?),
        }
    }

    /// Finds the node at `path`, such as `a.b[0].c`.
    pub fn find_path(&self, path: &str) -> Option<&Node> {
        split_path(path).try_fold(self, Node::get)
    }

    /// The location of the node at `path`, or of its nearest existing ancestor.
    pub fn find_location(&self, path: &str) -> &SourceLocation {
        let (Ok(node) | Err(node)) =
            split_path(path).try_fold(self, |node, segment| node.get(segment).ok_or(node));
        &node.location
    }

    /// Keeps the entries whose key satisfies `predicate`. A node that is not a map is unchanged.
    pub fn filter_fields(&self, predicate: impl Fn(&str) -> bool) -> Node {
        if !self.is_map() {
            return self.clone();
        }
        self.with_kind(NodeKind::Map(
            self.as_entries().iter().filter(|(key, _)| predicate(key)).cloned().collect(),
        ))
    }

    pub fn without_field(&self, field: &str) -> Node {
        self.filter_fields(|key| key != field)
    }

    /// A copy of this map with `field` set to `value`.
    pub fn with_field(&self, field: &str, value: Node) -> Node {
        self.with_kind(NodeKind::Map([(field.into(), value)].into()))
            .merge_over(&self.without_field(field))
    }

    /// Merges two maps recursively, with `self` taking precedence. Any other `self` replaces
    /// `base_node`.
    pub fn merge_over(&self, base_node: &Node) -> Node {
        if !(self.is_map() && base_node.is_map()) {
            return self.clone();
        }
        let entry_pairs = self
            .as_entries()
            .iter()
            .merge_join_by(base_node.as_entries(), |left, right| left.0.cmp(&right.0));
        let merged_entries = entry_pairs.map(|entry_pair| match entry_pair {
            EitherOrBoth::Both((key, value), (_, base_value)) => {
                (key.clone(), value.merge_over(base_value))
            }
            EitherOrBoth::Left(entry) | EitherOrBoth::Right(entry) => entry.clone(),
        });
        self.with_kind(NodeKind::Map(merged_entries.collect()))
    }
}

pub fn split_path(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|segment| !segment.is_empty())
}

/// The remaining bytes that the input may expand to through aliases, placeholders and `Defaults`.
pub struct SizeBudget(usize);

impl Default for SizeBudget {
    fn default() -> SizeBudget {
        SizeBudget(MAX_EXPANDED_MIB << 20)
    }
}

impl SizeBudget {
    /// After the budget is exhausted, every call returns the same error.
    pub fn consume_bytes(&mut self, byte_count: usize) -> Result<(), Error> {
        self.0 = self.0.saturating_sub(byte_count);
        if !self.is_exhausted() {
            return Ok(());
        }
        let hint = "check for a large value that placeholders or `Defaults` repeat, \
                    or apply fewer files at once";
        Err(Error::new(format!("the input expands to more than {MAX_EXPANDED_MIB} MiB"))
            .with_hint(hint))
    }

    pub fn is_exhausted(&self) -> bool {
        self.0 == 0
    }
}
