//! The state of one load: cached files, the remaining size budget and the errors.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use super::files;
use super::node::{Node, NodeKind, SizeBudget};
use super::options::LoadOptions;
use super::placeholder::Expander;
use super::values::Values;
use super::yaml::{self, ParsedFile};
use crate::manifest::error::{Error, ErrorCollector};

pub struct Reader<'a> {
    pub errors: ErrorCollector,
    pub size_budget: SizeBudget,
    pub values: Values,
    /// Cache of the files that `taskDefinition` fields reference, by canonical path.
    pub definitions: BTreeMap<PathBuf, Result<Node, Error>>,
    pub options: &'a LoadOptions,
    /// The canonical path of each path that was read, as first resolved.
    canonical_paths: HashMap<PathBuf, PathBuf>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a LoadOptions) -> Reader<'a> {
        Reader {
            errors: ErrorCollector::default(),
            size_budget: SizeBudget::default(),
            values: Values::default(),
            definitions: BTreeMap::new(),
            options,
            canonical_paths: HashMap::new(),
        }
    }

    /// Whether the error limit or the size limit has been reached, so that loading should stop.
    pub fn has_reached_limit(&self) -> bool {
        self.errors.is_full() || self.size_budget.is_exhausted()
    }

    pub fn canonicalize_path(&mut self, path: &Path) -> PathBuf {
        self.canonical_paths
            .entry(path.into())
            .or_insert_with(|| files::canonicalize_path(path))
            .clone()
    }

    pub fn read_text(&self, path: &Path) -> Result<String, Error> {
        match &self.options.stdin {
            _ if !files::is_stdin(path) => files::read_file(path),
            Some(bytes) => files::decode_text(path, bytes.as_slice()),
            None => files::decode_text(path, io::stdin()),
        }
    }

    pub fn parse_text(&mut self, path: &Path, text: &str) -> ParsedFile {
        yaml::parse_yaml(path, text, &mut self.size_budget)
    }

    /// Returns `document` with its placeholders replaced, or an invalid node if `size_budget` is
    /// exhausted.
    pub fn expand_placeholders(&mut self, document: &Node) -> Node {
        let Reader { errors, size_budget, values, options, .. } = self;
        let expanded_node =
            Expander { env: &options.env, values, size_budget, errors }.expand_node(document);
        self.errors
            .collect_error(expanded_node)
            .unwrap_or_else(|| document.with_kind(NodeKind::Invalid))
    }

    /// Reports a path whose target changed during the load. git-sync and Kubernetes publish a new
    /// version by swapping a symlink, so the load may have mixed files of two versions.
    pub fn check_symlinks_unchanged(&mut self) {
        let changed_paths = self
            .canonical_paths
            .iter()
            .filter(|(path, canonical_path)| files::canonicalize_path(path) != **canonical_path);
        if let Some((path, _)) = changed_paths.min() {
            self.errors.add_error(
                Error::new("was replaced while it was being read")
                    .with_file(path)
                    .with_hint("run the command again"),
            );
        }
    }
}
