//! `harness trust`: grants or revokes trust in the project's settings.

use harness_app::App;
use harness_app::operations::trust::{TrustAction, TrustReport, update_trust};

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct TrustArgs {
    /// Only list the settings that need trust
    #[arg(long)]
    dry_run: bool,
    /// Revoke the trust
    #[arg(long, conflicts_with = "dry_run")]
    revoke: bool,
}

pub fn run_trust(ui: &Ui, app: &App, args: &TrustArgs) -> CommandResult {
    let action = if args.dry_run {
        TrustAction::Inspect
    } else if args.revoke {
        TrustAction::Revoke
    } else {
        TrustAction::Grant
    };
    ui.print_plain_report(&update_trust(app, action)?, format_trust_report)?;
    Ok(ExitStatus::Success)
}

fn format_trust_report(report: &TrustReport) -> String {
    if report.grants.is_empty() {
        return "This project has no settings that need trust.".into();
    }
    let heading = if report.is_trusted {
        "Trusted, until they change:"
    } else {
        "Not trusted, so these are not applied:"
    };
    format!("{heading}\n  {}", report.grants.join("\n  "))
}
