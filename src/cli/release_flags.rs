//! The flags and setup that `apply` and `plan` share.

use std::path::PathBuf;

use clap::Args;

use super::app::App;
use super::error::CommandError;
use super::manifest_flags::ManifestFlags;
use super::report_file::{ReportFile, parse_report_path};
use crate::commands::ApplyRequest;
use crate::manifest::{self, LoadOptions};
use crate::runtime::CommandRunner;

#[derive(Args)]
pub struct ReleaseFlags {
    #[command(flatten)]
    manifest_flags: ManifestFlags,
    /// Also delete each applied service in the manifests' clusters that matches -l and has no
    /// manifest
    #[arg(long, requires = "labels", conflicts_with = "only")]
    pub prune: bool,
    /// Write an HTML report with the timeline and critical path of the release
    #[arg(long, value_name = "FILE.html", value_parser = parse_report_path)]
    report: Option<PathBuf>,
}

impl ReleaseFlags {
    /// Loads the manifests, connects to the account, and creates the `--report` file.
    pub fn prepare_release(
        &self,
        app: &App,
    ) -> Result<(CommandRunner, ApplyRequest, Option<ReportFile>), CommandError> {
        let manifests = manifest::load_manifests(&LoadOptions {
            rejects_empty_files: self.prune,
            ..self.manifest_flags.to_load_options()
        })?;
        let runner = app.create_runner_for_manifests(&manifests)?;
        let report_file = self.report.as_deref().map(ReportFile::create_empty).transpose()?;
        let request = ApplyRequest {
            services: manifests.services,
            prune_labels: self.prune.then(|| self.manifest_flags.labels.iter().cloned().collect()),
            declared_services: manifests.declared_keys,
            ..ApplyRequest::default()
        };
        Ok((runner, request, report_file))
    }
}
