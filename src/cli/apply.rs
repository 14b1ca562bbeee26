use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::release_flags::ReleaseFlags;
use super::wait::{ChangeRequest, WaitFlags};
use crate::model::Diagnostic;

/// Roll out services until they match their manifests
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll apply manifests/ --sandbox
  ecs-roll apply manifests/ --image web/app=shop/web:2.1 --timeout 30m
  ecs-roll apply manifests/ --values production.yaml --report release.html
  ecs-roll apply manifests/ -l team=shop --prune --yes")]
pub struct ApplyArgs {
    #[command(flatten)]
    release: ReleaseFlags,
    /// Confirm --prune
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    wait_flags: WaitFlags,
}

impl ApplyArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        if self.release.prune && !self.yes {
            return Err(Diagnostic::from_invalid_input(
                "--prune deletes services, so it requires --yes",
            )
            .with_hint("run `plan` with the same flags to list the services that it would delete")
            .into());
        }
        let (mut runner, request, report_file) = self.release.prepare_release(app)?;
        let request = ChangeRequest::Apply(request);
        self.wait_flags.run_rollout(app, &mut runner, request, report_file.as_ref())
    }
}
