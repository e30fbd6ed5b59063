//! `harness session-selector-check`: prints the session that a selector resolves to.

use harness_app::App;
use harness_app::operations::listing::check_selector;

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_session_selector_check(ui: &Ui, app: &App, args: &LocalSessionArg) -> CommandResult {
    let report = check_selector(app, &args.selector, ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
