//! User-facing errors and warnings.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A user-facing error or warning of a command or a rollout, with an optional `hint` for fixing it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnostic {
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(default)]
    pub kind: DiagnosticKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DiagnosticKind {
    /// The user's input is invalid, and no resource was modified.
    InvalidInput,
    /// IAM denied an action.
    Denied,
    /// AWS was unreachable, throttled a call or rejected the credentials. A retry may succeed.
    Transient,
    #[default]
    Other,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Diagnostic {
        Diagnostic { message: message.into(), hint: None, kind: DiagnosticKind::Other }
    }

    pub fn from_invalid_input(message: impl Into<String>) -> Diagnostic {
        Diagnostic { kind: DiagnosticKind::InvalidInput, ..Diagnostic::new(message) }
    }

    pub fn is_transient(&self) -> bool {
        self.kind == DiagnosticKind::Transient
    }

    pub fn is_access_denied(&self) -> bool {
        self.kind == DiagnosticKind::Denied
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Diagnostic {
        Diagnostic { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
