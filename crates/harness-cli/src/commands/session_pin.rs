//! `harness session-pin`: protects a session from pruning.

use harness_app::App;
use harness_app::operations::metadata::{MetadataChange, change_metadata};

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_session_pin(ui: &Ui, app: &App, args: &LocalSessionArg) -> CommandResult {
    let report = change_metadata(app, &args.selector, MetadataChange::Pin, ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
