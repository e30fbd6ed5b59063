//! `harness commands`: lists the slash commands.

use harness_app::App;

use super::offline::open_offline_agent;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_list_commands(ui: &Ui, app: &App) -> CommandResult {
    ui.print_json(&open_offline_agent(ui, app)?.list_commands())?;
    Ok(ExitStatus::Success)
}
