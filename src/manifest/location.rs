//! A position in a source file.

use std::fmt;
use std::path::Path;
use std::rc::Rc;

#[derive(Clone)]
pub struct SourceLocation {
    pub file: Rc<Path>,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", escape_unprintable(&self.file.to_string_lossy()), self.line)
    }
}

/// Escapes the control characters and invisible characters of `text`.
pub fn escape_unprintable(text: &str) -> String {
    let escape_character = |character: char| match character {
        '\\' | '"' | '\'' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(escape_character).collect()
}
