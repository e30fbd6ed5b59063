//! `harness summary`: counts the commands and tools.

use harness_app::App;

use super::offline::open_offline_agent;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_summary(ui: &Ui, app: &App) -> CommandResult {
    let summary = open_offline_agent(ui, app)?.summarize_registries();
    ui.print_plain_report(&summary, |summary| {
        format!(
            "commands={} tools={} denied_prefixes={}",
            summary.command_count,
            summary.tool_count,
            summary.denied_prefixes.join(",")
        )
    })?;
    Ok(ExitStatus::Success)
}
