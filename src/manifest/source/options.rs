//! The command-line options for loading manifests.

use std::path::PathBuf;

use super::placeholder::Env;

/// The paths and flags that select the manifests to load.
#[derive(Clone, Default)]
pub struct LoadOptions {
    /// Files, directories, and `-` for standard input.
    pub paths: Vec<PathBuf>,
    /// `--values`. A later file takes precedence.
    pub values_paths: Vec<PathBuf>,
    /// `--image`, unparsed: `[SERVICE/]CONTAINER=IMAGE`.
    pub images: Vec<String>,
    /// `--only`: one `name` or `cluster/name` each.
    pub only: Vec<String>,
    /// `-l`: a service must have all of these labels.
    pub labels: Vec<(String, String)>,
    pub env: Env,
    /// The content of the path `-`. If `None`, standard input is read.
    pub stdin: Option<Vec<u8>>,
    /// For commands that need only the `Account`.
    pub allows_no_services: bool,
    /// For `--prune`: an empty or truncated file under `paths` is an error instead of being ignored.
    pub rejects_empty_files: bool,
    /// Whether to compute `Manifests::sources`.
    pub needs_sources: bool,
}
