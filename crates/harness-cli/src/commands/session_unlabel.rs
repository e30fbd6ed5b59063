//! `harness session-unlabel`: removes a session's label.

use harness_app::App;
use harness_app::operations::metadata::{MetadataChange, change_metadata};

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_session_unlabel(ui: &Ui, app: &App, args: &LocalSessionArg) -> CommandResult {
    let report = change_metadata(app, &args.selector, MetadataChange::Unlabel, ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
