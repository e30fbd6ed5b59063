//! `harness session-fork`: copies a session, and adds a prompt to the copy.

use harness_app::App;

use super::offline::open_offline_agent;
use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SessionForkArgs {
    #[command(flatten)]
    session: LocalSessionArg,
    /// The copy's next turn; it is not routed
    prompt: String,
}

pub fn run_session_fork(ui: &Ui, app: &App, args: &SessionForkArgs) -> CommandResult {
    let agent = open_offline_agent(ui, app)?;
    let report = agent.fork_session(&args.session.selector, &args.prompt, ui)?;
    ui.print_json(&report)?;
    Ok(ExitStatus::Success)
}
