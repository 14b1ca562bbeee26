//! Diagnostics inside a result, and the output of a command that fails.

use serde::Serialize;

use crate::model::{Diagnostic, DiagnosticKind};
use crate::report::diagnostic::RenderedDiagnostic;

#[derive(Serialize)]
pub struct DiagnosticV1<'a> {
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'a str>,
    kind: DiagnosticKindV1,
}

impl<'a> From<&'a Diagnostic> for DiagnosticV1<'a> {
    fn from(diagnostic: &'a Diagnostic) -> Self {
        Self {
            message: &diagnostic.message,
            hint: diagnostic.hint.as_deref(),
            kind: diagnostic.kind.into(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum DiagnosticKindV1 {
    InvalidInput,
    Denied,
    Transient,
    Other,
}

impl From<DiagnosticKind> for DiagnosticKindV1 {
    fn from(kind: DiagnosticKind) -> Self {
        match kind {
            DiagnosticKind::InvalidInput => Self::InvalidInput,
            DiagnosticKind::Denied => Self::Denied,
            DiagnosticKind::Transient => Self::Transient,
            DiagnosticKind::Other => Self::Other,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorsV1<'a> {
    errors: Vec<ErrorV1<'a>>,
    exit_code: u8,
}

impl<'a> ErrorsV1<'a> {
    pub fn new(diagnostics: &'a [RenderedDiagnostic], exit_code: u8) -> Self {
        Self { errors: diagnostics.iter().map(Into::into).collect(), exit_code }
    }
}

#[derive(Serialize)]
struct ErrorV1<'a> {
    column: Option<u32>,
    file: Option<&'a str>,
    hint: Option<&'a str>,
    line: Option<u32>,
    message: &'a str,
}

impl<'a> From<&'a RenderedDiagnostic> for ErrorV1<'a> {
    fn from(diagnostic: &'a RenderedDiagnostic) -> Self {
        Self {
            column: diagnostic.column,
            file: diagnostic.file.as_deref(),
            hint: diagnostic.hint.as_deref(),
            line: diagnostic.line,
            message: &diagnostic.message,
        }
    }
}
