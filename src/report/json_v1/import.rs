//! The output of `import`.

use std::path::Path;

use serde::Serialize;

use crate::commands::ImportResult;
use crate::manifest::ExportedFile;

#[derive(Serialize)]
pub struct ImportV1<'a> {
    cluster: &'a str,
    services: Vec<ImportedServiceV1<'a>>,
    #[serde(rename = "skipped")]
    skipped_services: Vec<SkippedServiceV1<'a>>,
}

impl<'a> ImportV1<'a> {
    pub fn new(import: &'a ImportResult, cluster: &'a str, output_directory: &Path) -> Self {
        let convert_file = |file: &ExportedFile| FileV1 {
            path: output_directory.join(&file.name).display().to_string(),
            has_environment: file.has_environment,
        };
        let services = import.services.iter().map(|(name, export)| ImportedServiceV1 {
            name,
            files: export.files.iter().map(convert_file).collect(),
            unknown_fields: &export.unknown_fields,
        });
        let skipped_services = (import.skipped_services.iter())
            .map(|service| SkippedServiceV1 { name: &service.name, reason: &service.reason });
        Self { cluster, services: services.collect(), skipped_services: skipped_services.collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ImportedServiceV1<'a> {
    name: &'a str,
    files: Vec<FileV1>,
    unknown_fields: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FileV1 {
    path: String,
    #[serde(rename = "holdsEnvironment")]
    has_environment: bool,
}

#[derive(Serialize)]
struct SkippedServiceV1<'a> {
    name: &'a str,
    reason: &'a str,
}
