//! `harness rerun`: repeats a session's calls as a regression test, or only checks them against the rules.

use std::path::PathBuf;

use harness_app::operations::rerun::rules::{check_all_rules, check_session_rules};
use harness_app::operations::rerun::{RerunRequest, rerun_session};
use harness_app::{App, ConfigLayer, Error as AppError, Permissions};
use harness_core::CancellationToken;
use harness_tools::{Mode, Rule};

use crate::args::config::create_mode_parser;
use crate::args::selection::SessionFilterArgs;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::render::rerun::{render_junit, render_rerun_report, render_rules_report};
use crate::scan_progress::ScanProgressBar;
use crate::signals::shut_down_on_signals;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct RerunArgs {
    /// `latest`, a label, an id, AGENT:ID, or the path of a session or a bundle
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "agent", "here", "since"])]
    selector: Option<String>,
    /// Which tool calls run without approval [default: ask]
    #[arg(long, env = "HARNESS_MODE", value_parser = create_mode_parser())]
    mode: Option<Mode>,
    /// Run matching calls without approval, as in 'Bash(cargo test *)'
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Deny matching calls, as in 'Read(secrets/**)'
    #[arg(long, value_name = "RULE")]
    deny: Vec<Rule>,
    /// Also compare the text of each result
    #[arg(long)]
    compare_output: bool,
    /// Also write a JUnit report, with one test case for each call
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run nothing, and report which calls the rules would allow, ask about or deny
    #[arg(long, conflicts_with_all = ["compare_output", "junit"])]
    rules_only: bool,
    /// With --rules-only, check the sessions of every agent and project
    #[arg(long, requires = "rules_only", conflicts_with_all = ["compare_output", "junit"])]
    all: bool,
    #[command(flatten)]
    filter: SessionFilterArgs,
}

pub fn run_rerun(ui: &Ui, app: &App, args: RerunArgs) -> CommandResult {
    let overrides = ConfigLayer {
        mode: args.mode,
        permissions: Permissions {
            allow: args.allow,
            deny: args.deny,
            ask: Vec::new(),
        },
        ..ConfigLayer::default()
    };
    let rules_report = match &args.selector {
        Some(selector) if args.rules_only => check_session_rules(app, selector, overrides, ui)?,
        Some(selector) => {
            let request = RerunRequest {
                overrides,
                compares_output: args.compare_output,
                cancellation: &shut_down_on_signals(CancellationToken::default())?,
            };
            return run_calls(ui, app, selector, request, args.junit);
        }
        None => {
            let criteria = args.filter.to_criteria();
            let progress = ScanProgressBar::new(ui);
            check_all_rules(
                app,
                criteria,
                overrides,
                progress.create_scan_options(args.filter.agent.get_name()),
                ui,
            )?
        }
    };
    if ui.is_json() {
        ui.print_json(&rules_report)?;
    } else {
        ui.print_styled(render_rules_report(&rules_report, args.all))?;
    }
    Ok(ExitStatus::Success)
}

fn run_calls(
    ui: &Ui,
    app: &App,
    selector: &str,
    request: RerunRequest<'_>,
    junit_path: Option<PathBuf>,
) -> CommandResult {
    let report = rerun_session(app, selector, request, ui)?;
    // The file is written first, because a closed stdout ends the command.
    let junit_result = match junit_path {
        Some(path) => std::fs::write(&path, render_junit(&report))
            .map_err(|source| AppError::File { path, source }),
        None => Ok(()),
    };
    if ui.is_json() {
        ui.print_json(&report)?;
    } else {
        ui.print_styled(render_rerun_report(&report, ui.is_stdout_terminal()))?;
    }
    junit_result?;
    Ok(ExitStatus::from_success_flag(report.divergence.is_none()))
}
