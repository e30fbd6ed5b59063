//! `harness session-import`: stores a bundle, or copies another agent's session.

use std::path::PathBuf;

use harness_app::App;
use harness_app::operations::import::{import_bundle, import_session};
use harness_session::Bundle;

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SessionImportArgs {
    /// A file from `session-export`, - for stdin, or another agent's session as AGENT:ID or a path
    path: PathBuf,
}

pub fn run_session_import(ui: &Ui, app: &App, args: &SessionImportArgs) -> CommandResult {
    let report = if args.path.as_os_str() == "-" {
        import_bundle(app, Bundle::read_bundle(None)?)?
    } else {
        import_session(app, &args.path, ui)?
    };
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
