//! The common form of command errors and manifest errors.

use crate::manifest;
use crate::model::Diagnostic;

/// A [`Diagnostic`], or a manifest error with its source location.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RenderedDiagnostic {
    pub message: String,
    pub hint: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

impl From<Diagnostic> for RenderedDiagnostic {
    fn from(Diagnostic { message, hint, .. }: Diagnostic) -> Self {
        Self { message, hint, ..Self::default() }
    }
}

impl From<manifest::Error> for RenderedDiagnostic {
    fn from(manifest::Error { file, line, column, message, hint }: manifest::Error) -> Self {
        Self { message, hint, file: file.map(|file| file.display().to_string()), line, column }
    }
}

impl RenderedDiagnostic {
    /// Formats the diagnostic as `FILE:LINE:COLUMN: MESSAGE`, omitting the parts that are absent.
    pub fn format_with_location(&self) -> String {
        let position: String =
            self.line.iter().chain(&self.column).map(|number| format!(":{number}")).collect();
        let location = self.file.as_ref().map(|file| format!("{file}{position}: "));
        format!("{}{}", location.unwrap_or_default(), self.message)
    }
}
