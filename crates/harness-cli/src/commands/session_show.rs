//! `harness session-show`: prints a session's prompts and usage.

use harness_app::App;
use harness_app::operations::read::read_document;

use crate::args::selection::SessionListLimitArgs;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_session_show(ui: &Ui, app: &App, args: &SessionListLimitArgs) -> CommandResult {
    let report = read_document(app, &args.session.selector, args.list_limit.into(), ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
