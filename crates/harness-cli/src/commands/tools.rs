//! `harness tools`: lists the built-in tools and those of MCP servers.

use harness_app::App;

use super::offline::open_offline_agent;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_tools(ui: &Ui, app: &App) -> CommandResult {
    ui.print_json(&open_offline_agent(ui, app)?.list_tools())?;
    Ok(ExitStatus::Success)
}
