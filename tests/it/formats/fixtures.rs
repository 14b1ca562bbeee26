//! Reads the recorded files.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

pub fn get_fixture_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/d212583").join(relative_path)
}

/// Parses a sequence of JSON documents that are separated by whitespace.
pub fn parse_documents<T: DeserializeOwned>(bytes: &[u8]) -> Vec<T> {
    serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap).collect()
}

/// The JSON documents of a fixture. Panics if it has none.
pub fn read_fixture<T: DeserializeOwned>(relative_path: &str) -> Vec<T> {
    let documents = parse_documents(&fs::read(get_fixture_path(relative_path)).unwrap());
    assert!(!documents.is_empty(), "fixture {relative_path} is empty");
    documents
}
