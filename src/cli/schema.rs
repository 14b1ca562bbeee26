use clap::Args;

use super::app::App;
use super::error::ExitResult;
use crate::manifest::generate_schema;

/// Print the JSON Schema of manifests, for editor validation and completion
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll schema > ecs-roll.schema.json

Then start each manifest with:
  # yaml-language-server: $schema=ecs-roll.schema.json")]
pub struct SchemaArgs;

impl SchemaArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        app.console.write_stdout(&generate_schema());
        Ok(0)
    }
}
