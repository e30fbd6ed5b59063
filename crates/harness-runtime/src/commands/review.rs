//! `/review`: a prompt to review the uncommitted changes, or in an offline turn a summary of them.

use harness_commands::WorkTreeChanges;
use harness_core::text::truncate_middle;

use super::output::{CommandOutput, CommandResult, SlashCommandError};
use crate::prompt::Prompt;
use crate::settings::Settings;

/// The limit on the attached diff. The model can read the remainder with tools.
const MAX_DIFF_BYTES: usize = 100_000;

/// Lists the files with uncommitted changes.
pub fn describe_changes(settings: &Settings) -> CommandResult<String> {
    let project = &settings.project;
    let cleared_config_keys = project.list_executable_git_config_keys();
    let create_git_command = || project.create_git_command(&cleared_config_keys);
    Ok(
        match WorkTreeChanges::find_changes(&project.root, &create_git_command)? {
            Some(changes) => changes.to_string(),
            None => SlashCommandError::NotGitRepository.to_string(),
        },
    )
}

/// Returns a prompt with the diff attached. `focus` is the user's additional instruction.
pub fn create_review_prompt(settings: &Settings, focus: &str) -> CommandResult {
    let project = &settings.project;
    let cleared_config_keys = project.list_executable_git_config_keys();
    let create_git_command = || project.create_git_command(&cleared_config_keys);
    let changes = WorkTreeChanges::find_changes(&project.root, &create_git_command)?
        .ok_or(SlashCommandError::NotGitRepository)?;
    if changes.files.is_empty() {
        if focus.is_empty() {
            return Ok(CommandOutput::Message(changes.to_string()));
        }
        return Ok(CommandOutput::Prompt(Prompt {
            text: format!("Nothing is uncommitted. Review this, and put bugs first: {focus}"),
            ..Prompt::default()
        }));
    }
    let mut protected_paths = Vec::new();
    for file in &changes.files {
        let path = project.resolve_path(&project.root.join(&file.path).to_string_lossy());
        if !settings.policy.allows_reading(&path) {
            protected_paths.push(file.path.as_str());
        }
    }
    let diff = changes.read_patch(&protected_paths)?;
    let masked_diff = settings.store.get_masker().to_masked(diff);
    let text = format!(
        "Review the uncommitted changes, and read any untracked files. Put bugs first. {focus}"
    );
    Ok(CommandOutput::Prompt(Prompt {
        text: text.trim_end().into(),
        attachment: format!(
            "{changes}\n\n{}",
            truncate_middle(&masked_diff, MAX_DIFF_BYTES)
        ),
        ..Prompt::default()
    }))
}
