use clap::Args;
use clap_complete::Shell;

use super::app::App;
use super::error::ExitResult;

/// Print the completion script for a shell
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll completions bash > ~/.local/share/bash-completion/completions/ecs-roll
  ecs-roll completions zsh > ~/.zfunc/_ecs-roll
  ecs-roll completions fish > ~/.config/fish/completions/ecs-roll.fish")]
pub struct CompletionsArgs {
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run_command(self, app: &App, mut root_command: clap::Command) -> ExitResult {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root_command, "ecs-roll", &mut script);
        app.console.write_stdout(&String::from_utf8_lossy(&script));
        Ok(0)
    }
}
