//! The context that precedes the first request of a turn: workspace changes and attachments.

use std::collections::HashSet;

use harness_core::text::find_file_mentions;
use harness_core::{CancellationToken, Event, ToolCall, Workspace};
use harness_tools::{Policy, Project};
use serde_json::{Value, json};

use super::executor::ToolExecutor;
use super::log::TurnLog;
use super::recorded_hooks::RecordedHooks;
use crate::conversation::state::Conversation;
use crate::conversation::stored_text::ATTACHMENT_CALL_ID_PREFIX;
use crate::conversation::workspace_changes::list_changes;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::event_sink::EventSink;
use crate::git_head::read_git_head;
use crate::prompt::Prompt;

/// The number of workspace changes that are listed to the user. The model receives all of them.
const MAX_LISTED_CHANGE_COUNT: usize = 8;

/// Compares the workspace with the last observation in `conversation`, and reports the changes to
/// `events`. Returns the event to log, unless nothing has changed.
pub fn observe_workspace(
    conversation: &Conversation,
    project: &Project,
    policy: &Policy,
    events: &EventSink,
    cancellation: &CancellationToken,
) -> Option<Event> {
    let client_files = events.open_client_files(cancellation);
    let workspace = Workspace {
        date: jiff::Timestamp::now().strftime("%F").to_string(),
        root: Some(project.root.to_string_lossy().into_owned()),
        cwd: Some(project.format_root_relative_path(&project.cwd)),
        mode: Some(policy.mode.to_string()),
        git: read_git_head(project),
        uncommitted_files: None,
        changed_files: conversation
            .notified_file_versions
            .list_changed_files(project, client_files.as_ref()),
    };
    if workspace == conversation.workspace {
        return None;
    }
    let changes = list_changes(&conversation.workspace, &workspace);
    let file_count = changes.len().saturating_sub(MAX_LISTED_CHANGE_COUNT);
    for change in changes.into_iter().take(MAX_LISTED_CHANGE_COUNT) {
        events.emit_diagnostic(&Diagnostic::WorkspaceChanged(change));
    }
    if file_count > 0 {
        events.emit_diagnostic(&Diagnostic::WorkspaceChangesOmitted { file_count });
    }
    Some(Event::WorkspaceObserved(Box::new(workspace)))
}

/// Runs the shell commands of `prompt`, and reads the files that it mentions, as ordinary calls.
/// `resource_mentions` name MCP resources instead of files.
pub fn execute_attachment_calls(
    prompt: &Prompt,
    resource_mentions: &[&str],
    executor: &mut ToolExecutor<'_>,
    log: &mut TurnLog,
    hooks: &mut RecordedHooks<'_>,
) -> Result<()> {
    let project = executor.runner.project;
    let events = executor.runner.events;
    let mut execute_call = |tool_name: &str, args: Value| {
        let id = format!("{ATTACHMENT_CALL_ID_PREFIX}{}", log.get_last_seq());
        executor.execute_calls(&[ToolCall::new(id, tool_name, args)], log, hooks)
    };
    for command in &prompt.shell_commands {
        execute_call("Bash", json!({"command": command}))?;
    }
    let mut attached_paths = HashSet::new();
    let listed_paths = prompt.file_paths.iter().map(String::as_str);
    for mention in find_file_mentions(&prompt.text).chain(listed_paths) {
        if resource_mentions.contains(&mention) {
            continue;
        }
        let path = if project.resolve_path(mention).real.exists() {
            mention
        } else {
            strip_line_numbers(mention)
        };
        let real_path = project.resolve_path(path).real;
        // A missing `@word` without these characters is more likely a user name than a path.
        let resembles_path = path.contains(['.', '/']);
        if real_path.is_file() {
            if attached_paths.insert(path) {
                execute_call("ReadFile", json!({"file_path": path}))?;
            }
        } else if real_path.is_dir() || (resembles_path && !real_path.exists()) {
            events.emit_diagnostic(&Diagnostic::MentionIsNotFile { path: path.into() });
        }
    }
    Ok(())
}

/// Returns the path in a code reference such as `a.rs:12` or `a.rs#L1-2`.
fn strip_line_numbers(reference: &str) -> &str {
    let prefix = reference
        .trim_end_matches(|character: char| character.is_ascii_digit() || character == '-');
    prefix
        .strip_suffix(':')
        .or(prefix.strip_suffix("#L"))
        .unwrap_or(reference)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_numbers_are_stripped() {
        assert_eq!(strip_line_numbers("a.rs:12"), "a.rs");
        assert_eq!(strip_line_numbers("a.rs#L1-2"), "a.rs");
    }

    #[test]
    fn digits_in_a_file_name_are_retained() {
        assert_eq!(strip_line_numbers("track-01"), "track-01");
    }
}
