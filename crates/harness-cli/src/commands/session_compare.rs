//! `harness session-compare`: compares the times and lengths of two sessions.

use harness_app::App;
use harness_app::operations::read::compare_sessions;

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SessionCompareArgs {
    /// A selector
    left: String,
    /// A selector; differences are this one minus LEFT
    right: String,
}

pub fn run_session_compare(ui: &Ui, app: &App, args: &SessionCompareArgs) -> CommandResult {
    let report = compare_sessions(app, &args.left, &args.right, ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
