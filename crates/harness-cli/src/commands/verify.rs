//! `harness verify`: checks that a session's log is complete and unmodified.

use harness_app::App;
use harness_app::operations::audit::{verify_all_sessions, verify_session};
use harness_core::text::format_count;
use harness_history::audit::Verification;

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::render::style::{DIM, ERROR, SUCCESS, WARNING, apply_style};
use crate::render::text::escape_control_characters;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct VerifyArgs {
    /// A selector
    #[arg(required_unless_present = "all")]
    selector: Option<String>,
    /// Check every session in the store
    #[arg(long, conflicts_with_all = ["selector", "head"])]
    all: bool,
    /// Also check against a head hash that you saved elsewhere
    #[arg(long, value_name = "HASH")]
    head: Option<String>,
}

pub fn run_verify(ui: &Ui, app: &App, args: &VerifyArgs) -> CommandResult {
    let Some(selector) = &args.selector else {
        return run_verify_all(ui, app);
    };
    let verification = verify_session(app, selector, args.head.as_deref(), ui)?;
    ui.print_report(&verification, render_verification)?;
    Ok(ExitStatus::from_success_flag(verification.is_valid))
}

fn run_verify_all(ui: &Ui, app: &App) -> CommandResult {
    let report = verify_all_sessions(app, ui)?;
    let session_count = report.verifications.len() + report.errors.len();
    let valid_count = report
        .verifications
        .iter()
        .filter(|verification| verification.is_valid)
        .count();
    for error in report.errors {
        ui.print_error(&error.into());
    }
    ui.print_report(&report.verifications, |verifications| {
        let mut lines: Vec<_> = verifications.iter().map(render_verification).collect();
        let sessions = format_count(session_count, "session");
        lines.push(format!("{valid_count} of {sessions} verified"));
        lines.join("\n")
    })?;
    Ok(ExitStatus::from_success_flag(valid_count == session_count))
}

fn render_verification(verification: &Verification) -> String {
    let outcome = if verification.is_valid {
        apply_style(SUCCESS, "ok")
    } else {
        apply_style(ERROR, format_count(verification.findings.len(), "problem"))
    };
    let location = escape_control_characters(&verification.display_path);
    let events = format_count(verification.event_count, "event");
    let mut lines = vec![format!("{location}: {outcome}, {events}")];
    for problem in &verification.findings {
        lines.push(escape_control_characters(&problem.to_string()).into_owned());
    }
    for problem in &verification.warnings {
        lines.push(apply_style(WARNING, format!("warning: {problem}")));
    }
    if verification.is_valid {
        lines.push(apply_style(
            DIM,
            format!("checked {}", verification.check_names.join(", ")),
        ));
        if let Some(head) = &verification.head_hash {
            lines.push(format!("head {}", escape_control_characters(head)));
        }
    }
    lines.join("\n  ")
}
