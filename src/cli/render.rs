use clap::Args;

use super::app::App;
use super::error::ExitResult;
use super::manifest_flags::ManifestFlags;
use crate::manifest::{render_json, render_yaml};
use crate::report::{Line, OutputFormat};

/// Print manifests with defaults merged and placeholders resolved, without calling AWS
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll render manifests/ --only web
  ecs-roll render manifests/ --values production.yaml -o json")]
pub struct RenderArgs {
    #[command(flatten)]
    manifest_flags: ManifestFlags,
    /// Also print environment values and log options, which may contain secrets
    #[arg(long)]
    show_values: bool,
}

impl RenderArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let (console, manifests) = (&app.console, self.manifest_flags.load_manifests()?);
        match (console.format, self.show_values) {
            (OutputFormat::Json, show_values) => {
                console.print_json(&render_json(&manifests, show_values));
            }
            // This output must round-trip, so it bypasses `Line`. YAML escapes control characters.
            (OutputFormat::Text, true) => console.write_stdout(&render_yaml(&manifests, true)),
            (OutputFormat::Text, false) => {
                console.print_lines(render_yaml(&manifests, false).lines().map(Line::from_plain));
            }
        }
        Ok(0)
    }
}
