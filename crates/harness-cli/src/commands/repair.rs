//! `harness repair`: rebuilds a corrupt session from its log.

use harness_app::App;
use harness_app::operations::maintenance::repair_session;
use harness_core::text::format_count;
use harness_session::RepairReport;

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

pub fn run_repair(ui: &Ui, app: &App, args: &LocalSessionArg) -> CommandResult {
    let report = repair_session(app, &args.selector, ui)?;
    ui.print_plain_report(&report, format_repair_report)?;
    Ok(ExitStatus::Success)
}

fn format_repair_report(report: &RepairReport) -> String {
    let outcome = if report.repaired {
        "repaired"
    } else {
        "nothing to repair"
    };
    let prompts = format_count(report.message_count, "prompt");
    let mut text = format!("{}: {outcome}; {prompts}", report.session_id);
    for path in &report.quarantined_paths {
        text += &format!("\nquarantined: {}", path.display());
    }
    text
}
