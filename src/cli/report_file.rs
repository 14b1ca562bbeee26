//! The HTML file that `--report` writes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::app::App;
use crate::model::Diagnostic;
use crate::report::{HtmlReport, ReportSubject, Timeline};

pub struct ReportFile(PathBuf);

/// Requires an HTML extension, so that `--report manifests/*` cannot overwrite a manifest.
pub fn parse_report_path(argument: &str) -> Result<PathBuf, &'static str> {
    let is_html =
        [".html", ".htm"].iter().any(|extension| argument.to_lowercase().ends_with(extension));
    is_html.then(|| argument.into()).ok_or("the file name must end in .html or .htm")
}

impl ReportFile {
    /// Creates or truncates `path`. Called before any AWS write, so that an unwritable path fails
    /// early and a previous report is not mistaken for this run's.
    pub fn create_empty(path: &Path) -> Result<Self, Diagnostic> {
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| File::create(path))
            .map_err(|error| Diagnostic::from_invalid_input(format_write_error(path, &error)))?;
        Ok(Self(path.to_owned()))
    }

    pub fn write_report(
        &self,
        app: &App,
        timeline: &Timeline,
        subject: ReportSubject,
    ) -> Result<(), Diagnostic> {
        let report =
            HtmlReport { timeline, subject, console: &app.console, is_sandbox: app.is_sandbox() };
        fs::write(&self.0, report.render_html())
            .map_err(|error| Diagnostic::new(format_write_error(&self.0, &error)))?;
        app.console.print_note(&format!("wrote the report to {}", self.0.display()));
        Ok(())
    }
}

fn format_write_error(path: &Path, error: &std::io::Error) -> String {
    format!("cannot write the report to {}: {error}", path.display())
}
