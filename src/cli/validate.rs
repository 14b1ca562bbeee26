use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::manifest_flags::ManifestFlags;
use crate::report::ValidationView;

/// Validate manifests, without calling AWS
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll validate manifests/
  ecs-roll validate manifests/ --values production.yaml")]
pub struct ValidateArgs {
    #[command(flatten)]
    manifest_flags: ManifestFlags,
}

impl ValidateArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        app.console.print_result(&ValidationView(&self.manifest_flags.load_manifests()?.services));
        Ok(0)
    }
}
