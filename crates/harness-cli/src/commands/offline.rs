//! The setup and output of the commands that run without a model.

use harness_app::App;
use harness_app::operations::offline::{OfflineAgent, RoutedTurnReport};

use crate::args::config::ConfigArgs;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::frontend::headless::DiagnosticFrontend;
use crate::ui::Ui;

pub fn open_offline_agent<'a>(ui: &Ui, app: &'a App) -> CommandResult<OfflineAgent<'a>> {
    let overrides = ConfigArgs::from_variables()?.into();
    Ok(OfflineAgent::new(
        app,
        overrides,
        DiagnosticFrontend::from_ui(ui),
        ui,
    )?)
}

pub fn print_routed_turn(ui: &Ui, report: &RoutedTurnReport) -> CommandResult {
    ui.print_json(report)?;
    // The user probably expected a model to answer.
    if report.matches.is_empty() && ui.is_stderr_terminal() {
        ui.print_hint(format!(
            "this ran offline, and matched nothing; `harness ask -r {} \"PROMPT\"` asks a model",
            report.session.session_id.get_short_id()
        ));
    }
    Ok(ExitStatus::Success)
}
