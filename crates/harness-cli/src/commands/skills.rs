//! `harness skills`: installs skills that let other agents restore sessions.

use harness_app::App;
use harness_app::operations::handoff::install_skills;
use harness_core::text::format_count;
use harness_interop::skills::{InstallMode, SkillAction, SkillInstallation};

use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Subcommand)]
pub enum SkillsCommand {
    /// Write restore skills into the Claude Code, Codex, Grok and Kimi homes that exist
    Install {
        /// Only show what would be written
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run_skills(ui: &Ui, app: &App, command: &SkillsCommand) -> CommandResult {
    let SkillsCommand::Install {
        dry_run: is_dry_run,
    } = *command;
    let mode = if is_dry_run {
        InstallMode::DryRun
    } else {
        InstallMode::Write
    };
    let skills = install_skills(app, mode)?;
    ui.print_plain_report(&skills, |skills| format_skills(skills, is_dry_run))?;
    Ok(ExitStatus::from_success_flag(
        skills.iter().all(|skill| skill.error.is_none()),
    ))
}

fn format_skills(skills: &[SkillInstallation], is_dry_run: bool) -> String {
    let prefix = if is_dry_run { "would be " } else { "" };
    let mut text = String::new();
    for skill in skills {
        text += &format!("{prefix}{} {}", skill.action, skill.path.display());
        if let Some(error) = &skill.error {
            text += &format!(": {error}");
        } else if skill.action == SkillAction::Skipped {
            text += ": not written by harness";
        }
        text.push('\n');
    }
    text += &format_count(skills.len(), "skill");
    if is_dry_run {
        text += "; a dry run, so nothing was written";
    }
    text
}
