//! Prints the errors of a failed command, each with its source location and hint.

use super::console::{Console, OutputFormat};
use super::diagnostic::RenderedDiagnostic;
use super::format::format_count;
use super::github::{StepSummary, print_annotation};
use super::json_v1::ErrorsV1;
use super::text::{Line, Tone};
use crate::model::Diagnostic;

pub fn print_errors(console: &Console, errors: &[RenderedDiagnostic], exit_code: u8) {
    let mut step_summary = StepSummary::new(console, &format_count(errors.len(), "error"));
    for error in errors {
        let diagnostic = Diagnostic {
            hint: error.hint.clone(),
            ..Diagnostic::new(error.format_with_location())
        };
        let label = Line::new(Tone::Error, "error: ");
        console.print_stderr_lines(console.format_diagnostic(label, &diagnostic));
        print_annotation(console, error);
        let hint = diagnostic.hint.as_deref().unwrap_or("");
        step_summary.add_paragraph("Error", &format!("{diagnostic}\n{hint}"));
    }
    step_summary.append_to_file();
    if console.format == OutputFormat::Json {
        // Uses a single line, because stdout may already hold a JSON Lines stream.
        console.print_json_line(&ErrorsV1::new(errors, exit_code));
    }
}
