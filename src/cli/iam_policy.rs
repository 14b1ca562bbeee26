use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::manifest_flags::ManifestFlags;
use crate::iam::{IamRole, build_iam_policy, check_iam_policy_size};

/// Print the least-privilege IAM policy for these manifests
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll iam-policy manifests/ > pipeline-policy.json
  ecs-roll iam-policy manifests/ --role controller")]
pub struct IamPolicyArgs {
    #[command(flatten)]
    manifest_flags: ManifestFlags,
    /// The role that the policy will be attached to
    #[arg(long, value_enum, default_value_t)]
    role: IamRole,
}

impl IamPolicyArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let mut manifests = self.manifest_flags.load_manifests()?;
        manifests.account.region = app.resolve_region(&manifests.account)?;
        let policy = build_iam_policy(&manifests.services, &manifests.account, self.role);
        app.console.print_json(&policy);
        if let Some(diagnostic) = check_iam_policy_size(&policy) {
            app.console.print_warning(&diagnostic);
        }
        Ok(0)
    }
}
