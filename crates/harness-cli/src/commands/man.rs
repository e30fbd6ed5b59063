//! `harness man`: prints the manual page.

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::help::write_manual;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct ManArgs {
    /// Instead, print the licences of the built-in syntax definitions, as Markdown
    #[arg(long)]
    syntax_licenses: bool,
}

pub fn run_man(ui: &Ui, root_command: clap::Command, args: &ManArgs) -> CommandResult {
    if args.syntax_licenses {
        ui.print_plain(&two_face::acknowledgement::listing().to_md())?;
    } else {
        ui.write_stdout(|stdout| write_manual(root_command, stdout))?;
    }
    Ok(ExitStatus::Success)
}
