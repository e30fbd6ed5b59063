//! `harness session-prune`: deletes all but the newest and the pinned sessions.

use harness_app::App;
use harness_app::operations::prune::prune_by_count;
use harness_session::PruneMode;

use crate::args::values::parse_count;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SessionPruneArgs {
    /// The number of unpinned sessions to keep
    #[arg(long, value_name = "N", value_parser = parse_count)]
    keep: usize,
    /// Only show what would be deleted
    #[arg(long)]
    dry_run: bool,
}

pub fn run_session_prune(ui: &Ui, app: &App, args: &SessionPruneArgs) -> CommandResult {
    let mode = if args.dry_run {
        PruneMode::DryRun
    } else {
        PruneMode::Delete
    };
    let report = prune_by_count(app, args.keep, mode, ui)?;
    ui.print_json(&report)?;
    ui.print_corrupt_sessions(&report.corrupt_sessions);
    Ok(ExitStatus::from_success_flag(
        report.corrupt_sessions.is_empty(),
    ))
}
