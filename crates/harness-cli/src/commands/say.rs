//! `harness say`: adds a message to a session.

use harness_app::App;
use harness_app::operations::amend::add_message;

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SayArgs {
    #[command(flatten)]
    session: LocalSessionArg,
    /// The model receives it at its next step or turn
    text: String,
}

pub fn run_say(ui: &Ui, app: &App, args: SayArgs) -> CommandResult {
    let event = add_message(app, &args.session.selector, args.text, ui)?;
    ui.print_plain_report(&event, |event| {
        format!(
            "Added as event {} of session {}",
            event.event_id, event.session_id
        )
    })?;
    Ok(ExitStatus::Success)
}
