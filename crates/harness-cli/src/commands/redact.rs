//! `harness redact`: removes the text on stdin from a session and its related sessions.

use std::io;

use harness_app::App;
use harness_app::operations::redact::{RedactionSummary, redact_text};
use harness_core::input::STDIN_LIMIT;
use harness_core::text::format_count;
use harness_session::RedactionReport;

use crate::args::selection::LocalSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::scan_progress::ScanProgressBar;
use crate::ui::Ui;

pub fn run_redact(ui: &Ui, app: &App, args: &LocalSessionArg) -> CommandResult {
    let input = STDIN_LIMIT.read_text(io::stdin())?;
    let text = input.trim_matches(['\r', '\n']);
    let progress = ScanProgressBar::new(ui);
    let summary = redact_text(
        app,
        &args.selector,
        text,
        progress.create_scan_options(None),
        ui,
    )?;
    ui.print_plain_report(&summary, format_summary)?;
    Ok(ExitStatus::from_success_flag(summary.is_complete))
}

fn format_summary(summary: &RedactionSummary) -> String {
    let mut lines = vec![format!("Removed from {}.", format_counts(&summary.session))];
    for report in &summary.related_sessions {
        let counts = format_counts(report);
        lines.push(format!(
            "Removed from {counts} of related session {}.",
            report.session_id
        ));
    }
    for copy in &summary.remaining_copies {
        lines.push(format!("Still in {}: {}", copy.location, copy.reason));
    }
    lines.push("Bundles and pages that you exported keep their own copies.".into());
    lines.join("\n")
}

fn format_counts(report: &RedactionReport) -> String {
    format!(
        "{}, {} and {}",
        format_count(report.event_count, "event"),
        format_count(report.auxiliary_file_count, "auxiliary file"),
        format_count(report.saved_version_count, "saved file version")
    )
}
