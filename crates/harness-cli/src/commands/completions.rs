//! `harness completions`: prints a completion script.

use clap_complete::Shell;

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

pub fn run_completions(
    ui: &Ui,
    mut root_command: clap::Command,
    args: &CompletionsArgs,
) -> CommandResult {
    // clap_complete panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root_command, "harness", &mut script);
    ui.write_stdout(|stdout| stdout.write_all(&script))?;
    Ok(ExitStatus::Success)
}
