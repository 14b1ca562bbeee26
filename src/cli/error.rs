//! The error type of commands, and its mapping to exit codes.

use crate::manifest;
use crate::model::{Diagnostic, DiagnosticKind};
use crate::report::{Console, RenderedDiagnostic, print_errors};
use crate::runtime::EXIT_INTERRUPTED;

const EXIT_FAILED: u8 = 1;
const EXIT_INVALID_INPUT: u8 = 2;

/// The exit code of a command that printed its result, or the error that stopped it.
pub type ExitResult = Result<u8, CommandError>;

pub struct CommandError {
    exit_code: u8,
    diagnostics: Vec<RenderedDiagnostic>,
}

impl CommandError {
    pub fn from_interrupt() -> Self {
        Self { exit_code: EXIT_INTERRUPTED, diagnostics: Vec::new() }
    }

    /// Prints the diagnostics, if any, and returns the exit code.
    pub fn print_diagnostics(self, console: &Console) -> u8 {
        if !self.diagnostics.is_empty() {
            print_errors(console, &self.diagnostics, self.exit_code);
        }
        self.exit_code
    }
}

impl From<Vec<Diagnostic>> for CommandError {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        let is_invalid_input =
            diagnostics.iter().any(|diagnostic| diagnostic.kind == DiagnosticKind::InvalidInput);
        Self {
            exit_code: if is_invalid_input { EXIT_INVALID_INPUT } else { EXIT_FAILED },
            diagnostics: diagnostics.into_iter().map(RenderedDiagnostic::from).collect(),
        }
    }
}

impl From<manifest::Errors> for CommandError {
    fn from(errors: manifest::Errors) -> Self {
        Self {
            exit_code: EXIT_INVALID_INPUT,
            diagnostics: errors.0.into_iter().map(RenderedDiagnostic::from).collect(),
        }
    }
}

impl From<Diagnostic> for CommandError {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic].into()
    }
}
