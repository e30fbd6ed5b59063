//! `harness correct`: records that a field of an event was wrong.

use harness_app::App;
use harness_app::operations::amend::{CorrectionRequest, correct_event};
use serde_json::Value;

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct CorrectArgs {
    #[command(flatten)]
    session: LocalSessionArg,
    /// The event's id, as `replay` shows it
    event: String,
    /// The field to correct, such as user_id, text or caused_by
    #[arg(long)]
    field: String,
    /// The correct value
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    value: Value,
    /// Why the recorded value is wrong
    #[arg(long, value_name = "TEXT", default_value = "")]
    reason: String,
}

fn parse_json(text: &str) -> Result<Value, String> {
    text.parse()
        .map_err(|error| format!(r#"{error}; a string needs its quotes, as in '"sam"'"#))
}

pub fn run_correct(ui: &Ui, app: &App, args: CorrectArgs) -> CommandResult {
    let request = CorrectionRequest {
        event_id: args.event,
        field: args.field,
        value: args.value,
        reason: args.reason,
    };
    let event = correct_event(app, &args.session.selector, request, ui)?;
    ui.print_plain_report(&event, |event| {
        format!(
            "Recorded as event {} of session {}",
            event.event_id, event.session_id
        )
    })?;
    Ok(ExitStatus::Success)
}
