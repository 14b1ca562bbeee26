//! Finds the YAML and JSON files under a path, and decodes them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::manifest::error::{Error, ErrorCollector};
use crate::manifest::location::SourceLocation;

const MAX_FILE_MIB: usize = 16;
const MAX_DIRECTORY_ENTRIES: usize = 100_000;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Resolves symlinks, so that all paths of one file are equal. Returns `path` unchanged on error.
pub fn canonicalize_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Lists the YAML and JSON files under `directory` recursively, sorted by name.
///
/// Skips hidden entries, such as `.git` and the `..data` symlink of a Kubernetes volume.
pub fn find_data_files(directory: &Path, errors: &mut ErrorCollector) -> Vec<PathBuf> {
    let mut visited_directories = HashSet::new();
    let directory_entries =
        WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter();
    let directory_entries = directory_entries.filter_entry(|entry| {
        let is_skipped = entry.depth() > 0 && is_hidden(entry.path());
        !is_skipped
            && (!entry.file_type().is_dir()
                || visited_directories.insert(canonicalize_path(entry.path())))
    });
    let mut data_files = Vec::new();
    for (entry_count, entry) in directory_entries.enumerate() {
        if entry_count > MAX_DIRECTORY_ENTRIES {
            let message =
                format!("contains more than {MAX_DIRECTORY_ENTRIES} files and directories");
            errors.add_error(
                Error::new(message)
                    .with_file(directory)
                    .with_hint("pass the directory that contains the manifests"),
            );
            return Vec::new();
        }
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_data_file(entry.path()) => {
                data_files.push(entry.into_path())
            }
            Ok(_) => {}
            // The target of a symlink to an ancestor directory is already being traversed.
            Err(error) if error.loop_ancestor().is_some() => {}
            // A dangling symlink is an error too: its target may have contained manifests, whose
            // services `--prune` would delete.
            Err(error) => {
                let path = error.path().unwrap_or(directory);
                if let Some(cause) =
                    error.io_error().filter(|_| path == directory || !is_hidden(path))
                {
                    errors.add_error(build_read_error(path, cause));
                }
            }
        }
    }
    data_files
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_data_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"]
        .iter()
        .any(|data_extension| extension.eq_ignore_ascii_case(data_extension))
}

pub fn read_file(path: &Path) -> Result<String, Error> {
    decode_text(path, File::open(path).map_err(|error| build_read_error(path, &error))?)
}

pub fn decode_text(path: &Path, byte_source: impl Read) -> Result<String, Error> {
    let max_bytes = MAX_FILE_MIB << 20;
    let mut bytes = Vec::with_capacity(4096);
    byte_source
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| build_read_error(path, &error))?;
    if bytes.len() > max_bytes {
        let error = Error::new(format!("is larger than {MAX_FILE_MIB} MiB")).with_file(path);
        return Err(error.with_hint(
            "split the file, or move a file that is not a manifest out of the directory",
        ));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.split_once(|character| {
        character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER)
    }) {
        None => Ok(text.into_owned()),
        Some((valid_prefix, _)) => {
            let line = valid_prefix.split('\n').count() as u32;
            let location = SourceLocation { file: path.into(), line, column: 1 };
            Err(Error::new("this line is not UTF-8 text")
                .with_location(&location)
                .with_hint("save the file as UTF-8"))
        }
    }
}

fn build_read_error(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("cannot be read: {cause}")).with_file(path)
}
