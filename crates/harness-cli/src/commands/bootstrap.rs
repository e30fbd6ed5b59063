//! `harness bootstrap`: starts a session with a routed turn.

use harness_app::App;

use super::offline::{open_offline_agent, print_routed_turn};
use crate::command_error::CommandResult;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct BootstrapArgs {
    /// Its words select the commands and tools to run
    prompt: String,
}

pub fn run_bootstrap(ui: &Ui, app: &App, args: &BootstrapArgs) -> CommandResult {
    let report = open_offline_agent(ui, app)?.start_session(&args.prompt)?;
    print_routed_turn(ui, &report)
}
