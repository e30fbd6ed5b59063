//! `harness session-rename`: sets or replaces a session's label.

use harness_app::App;
use harness_app::operations::metadata::{MetadataChange, change_metadata};

use crate::args::selection::LabelArgs;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_session_rename(ui: &Ui, app: &App, args: &LabelArgs) -> CommandResult {
    let change = MetadataChange::Rename(&args.label);
    let report = change_metadata(app, &args.session.selector, change, ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
