//! `harness session-export`: prints a whole session as one bundle.

use harness_app::App;
use harness_app::operations::read::export_session;

use crate::args::selection::AnyAgentSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_session_export(ui: &Ui, app: &App, args: &AnyAgentSessionArg) -> CommandResult {
    let bundle = export_session(app, &args.selector, ui)?;
    ui.print_json(&bundle)?;
    Ok(ExitStatus::Success)
}
