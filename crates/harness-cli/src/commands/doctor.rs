//! `harness doctor`: checks the installation, and says how to fix each problem.

use harness_app::App;
use harness_app::operations::doctor::{CheckStatus, DoctorReport, run_checks};

use crate::args::config::ConfigArgs;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::render::style::{ACCENT, DIM, ERROR, SUCCESS, WARNING, apply_style};
use crate::render::text::escape_control_characters;
use crate::ui::Ui;

const STATUS_WIDTH: usize = "warning ".len();
const SUBJECT_WIDTH: usize = "settings ".len();

pub fn run_doctor(ui: &Ui, app: &App, args: ConfigArgs) -> CommandResult {
    let report = run_checks(app, args.into());
    ui.print_report(&report, render_report)?;
    Ok(ExitStatus::from_success_flag(report.is_healthy))
}

fn render_report(report: &DoctorReport) -> String {
    let mut lines = Vec::new();
    for check in &report.checks {
        let style = match check.status {
            CheckStatus::Ok => SUCCESS,
            CheckStatus::Skipped => DIM,
            CheckStatus::Warning => WARNING,
            CheckStatus::Error => ERROR,
        };
        let status = apply_style(style, format!("{:STATUS_WIDTH$}", check.status));
        let message = escape_control_characters(&check.message);
        lines.push(format!("{status}{:SUBJECT_WIDTH$}{message}", check.subject));
        if let Some(fix) = &check.fix {
            let label = apply_style(ACCENT, format!("{:SUBJECT_WIDTH$}", "fix:"));
            let fix = escape_control_characters(fix);
            lines.push(format!("{:STATUS_WIDTH$}{label}{fix}", ""));
        }
    }
    lines.join("\n")
}
