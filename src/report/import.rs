//! The output of `import`: written files, warnings and skipped services.

use std::path::Path;

use serde::Serialize;

use super::console::{Console, View};
use super::format::{format_count, quote_shell_word};
use super::json_v1::ImportV1;
use super::text::{Line, Tone};
use crate::commands::ImportResult;
use crate::manifest::ExportedFile;
use crate::model::{ClusterName, Diagnostic};

pub struct ImportView<'a> {
    pub import: &'a ImportResult,
    pub cluster: &'a ClusterName,
    pub output_directory: &'a Path,
}

impl ImportView<'_> {
    pub fn print_with_warnings(&self, console: &Console) {
        console.print_result(self);
        let services = &self.import.services;
        for (name, export) in
            services.iter().filter(|(_, export)| !export.unknown_fields.is_empty())
        {
            let fields = export.unknown_fields.join(", ");
            let message = format!("service {name} has fields that were not imported: {fields}");
            let hint = "this version of ecs-roll does not support these fields, and a new task \
                        definition would omit them; upgrade ecs-roll before applying";
            console.print_warning(&Diagnostic::new(message).with_hint(hint));
        }
        if self.iter_files().any(|file| file.has_environment) {
            let warning = Diagnostic::new("the marked files contain plaintext environment values");
            console.print_warning(
                &warning.with_hint("check the marked files for secrets before committing"),
            );
        }
        if !services.is_empty() {
            let directory = quote_shell_word(&self.output_directory.to_string_lossy());
            console
                .print_note(&format!("`ecs-roll plan {directory}` should now report no changes"));
        }
    }

    fn iter_files(&self) -> impl Iterator<Item = &ExportedFile> {
        self.import.services.iter().flat_map(|(_, export)| &export.files)
    }
}

impl View for ImportView<'_> {
    fn render_lines(&self, _: &Console) -> Vec<Line> {
        let ImportResult { services, skipped_services } = self.import;
        let file_lines = self.iter_files().map(|file| {
            let marker = if file.has_environment { "  (contains environment values)" } else { "" };
            Line::new(Tone::Success, "wrote ")
                .append_text(Tone::Plain, self.output_directory.join(&file.name).display())
                .append_text(Tone::Warning, marker)
        });
        let skipped_lines = skipped_services.iter().map(|service| {
            Line::new(Tone::Warning, "skipped ")
                .append_text(Tone::Plain, format!("{}: {}", service.name, service.reason))
        });
        let service_count_text =
            format_count(services.len() + skipped_services.len(), "ECS service");
        let summary_text =
            format!("imported {} of {service_count_text} in {}", services.len(), self.cluster);
        file_lines.chain(skipped_lines).chain([Line::new(Tone::Bold, summary_text)]).collect()
    }

    fn to_json(&self) -> impl Serialize {
        ImportV1::new(self.import, self.cluster, self.output_directory)
    }
}
