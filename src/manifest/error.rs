//! Manifest errors. No error includes an environment value or a log option.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::location::{SourceLocation, escape_unprintable};
use super::similarity::find_similar_name;
use crate::ecs_schema::is_secret_field;

const MAX_ERRORS: usize = 1000;
const MAX_QUOTED_CHARS: usize = 80;

/// One error in the input. `file` is `None` for an error in a flag, and `line` is `None` for an
/// error that applies to a whole file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Error {
    pub file: Option<PathBuf>,
    /// 1-based.
    pub line: Option<u32>,
    /// 1-based.
    pub column: Option<u32>,
    pub message: String,
    /// May have several lines.
    pub hint: Option<String>,
}

/// All errors of a load, sorted by file and line. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().format("\n"))]
pub struct Errors(pub Vec<Error>);

impl Error {
    pub(super) fn new(message: impl Into<String>) -> Error {
        Error { file: None, line: None, column: None, message: message.into(), hint: None }
    }

    pub(super) fn with_file(self, file: &Path) -> Error {
        Error { file: Some(file.into()), ..self }
    }

    pub(super) fn with_location(self, location: &SourceLocation) -> Error {
        Error {
            line: Some(location.line),
            column: Some(location.column),
            ..self.with_file(&location.file)
        }
    }

    pub(super) fn with_hint(self, hint: impl Into<String>) -> Error {
        Error { hint: Some(hint.into()), ..self }
    }

    /// Sets the hint to the entry of `names` that is most similar to `input`, if any is similar.
    pub(super) fn with_suggestion<'a>(
        self,
        input: &str,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Error {
        match find_similar_name(input, names) {
            Some(name) => self.with_hint(format!("did you mean {}?", quote_name(name))),
            None => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(formatter, "{}", escape_unprintable(&file.to_string_lossy()))?;
            for line_or_column in [self.line, self.column].into_iter().flatten() {
                write!(formatter, ":{line_or_column}")?;
            }
            write!(formatter, ": ")?;
        }
        write!(formatter, "{}", self.message)?;
        self.hint
            .iter()
            .flat_map(|hint| hint.lines())
            .try_for_each(|line| write!(formatter, "\n  hint: {line}"))
    }
}

/// Collects up to `MAX_ERRORS` errors. Deduplicates them, because an error in `Defaults` or in a
/// shared file is reported once per service.
#[derive(Default)]
pub(super) struct ErrorCollector(BTreeSet<Error>);

impl ErrorCollector {
    pub fn add_error(&mut self, error: Error) {
        if !self.is_full() {
            self.0.insert(error);
        }
    }

    pub fn collect_error<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.add_error(error)).ok()
    }

    pub fn merge_errors(&mut self, other_collector: ErrorCollector) {
        other_collector.0.into_iter().for_each(|error| self.add_error(error));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_ERRORS
    }

    pub fn into_result<T>(self, value: T) -> Result<T, Errors> {
        let truncation_error =
            self.is_full().then(|| Error::new(format!("stopped after {MAX_ERRORS} errors")));
        if self.is_empty() {
            Ok(value)
        } else {
            Err(Errors(self.0.into_iter().chain(truncation_error).collect()))
        }
    }
}

/// Formats `name` for a message: in backticks, escaped, and truncated at `MAX_QUOTED_CHARS` or
/// before a secret.
pub(super) fn quote_name(name: &str) -> String {
    let mut prefix: String = name.chars().take(MAX_QUOTED_CHARS).collect();
    prefix.truncate(find_secret_start(&prefix).unwrap_or(prefix.len()));
    let ellipsis = if prefix.len() < name.len() { "…" } else { "" };
    format!("`{}{ellipsis}`", escape_unprintable(&prefix))
}

/// A missing space or quote makes a field and its value part of another scalar, as in
/// `{environment:A=secret}`. Returns the offset of the `:` or `=` after such a field's name.
fn find_secret_start(text: &str) -> Option<usize> {
    text.match_indices([':', '=']).map(|(offset, _)| offset).find(|&offset| {
        let preceding_text = text[..offset].trim_end_matches(['"', '\'', ' ']);
        let word = preceding_text
            .rsplit([' ', '\n', '\t', ',', '{', '"', '\''])
            .next()
            .unwrap_or_default();
        word == "value" || is_secret_field(word)
    })
}
