//! `harness route`: prints what a prompt would run offline.

use harness_app::App;

use super::offline::open_offline_agent;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct RouteArgs {
    /// The words to match
    prompt: String,
}

pub fn run_route(ui: &Ui, app: &App, args: &RouteArgs) -> CommandResult {
    let matches = open_offline_agent(ui, app)?.route_prompt(&args.prompt);
    ui.print_json(&matches)?;
    Ok(ExitStatus::Success)
}
