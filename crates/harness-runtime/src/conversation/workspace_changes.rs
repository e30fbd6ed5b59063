//! Describes how the workspace has changed since the model last observed it.

use std::fmt;
use std::path::Path;

use harness_core::text::quote_path;
use harness_core::{GitHead, UncommittedFiles, Workspace};
use harness_tools::Mode;

/// A change that is reported both to the model and to the user. `Display` writes one sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each field is the value before or after the change"
)]
pub enum WorkspaceChange {
    /// The project root has a different path.
    ProjectMoved { previous: String, current: String },
    /// The working directory, relative to the project root, is different.
    WorkingDirectoryChanged { previous: String, current: String },
    /// Another git branch is checked out.
    BranchChanged { previous: String, current: String },
    /// `HEAD` is at another commit.
    CommitChanged { previous: String, current: String },
    /// A file that the model has read has different content.
    FileModified { path: String },
    /// A file that the model has read no longer exists.
    FileDeleted { path: String },
}

impl fmt::Display for WorkspaceChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ProjectMoved { previous, current } => write!(
                formatter,
                "The project moved from {} to {}.",
                quote_path(previous),
                quote_path(current)
            ),
            Self::WorkingDirectoryChanged { previous, current } => write!(
                formatter,
                "The working directory moved from {previous} to {current} in the project."
            ),
            Self::BranchChanged { previous, current } => {
                write!(
                    formatter,
                    "The branch changed from {previous} to {current}."
                )
            }
            Self::CommitChanged { previous, current } => {
                write!(
                    formatter,
                    "The commit moved from {previous:.12} to {current:.12}."
                )
            }
            Self::FileModified { path } => {
                write!(
                    formatter,
                    "{} has changed since it was last read.",
                    quote_path(path)
                )
            }
            Self::FileDeleted { path } => {
                write!(
                    formatter,
                    "{} has been deleted since it was last read.",
                    quote_path(path)
                )
            }
        }
    }
}

/// Lists the differences between two observations. A value that either lacks is not compared.
pub(crate) fn list_changes(previous: &Workspace, current: &Workspace) -> Vec<WorkspaceChange> {
    let mut changes = Vec::new();
    if let (Some(previous), Some(current)) = (&previous.root, &current.root)
        && previous != current
    {
        changes.push(WorkspaceChange::ProjectMoved {
            previous: previous.clone(),
            current: current.clone(),
        });
    }
    if let (Some(previous), Some(current)) = (&previous.cwd, &current.cwd)
        && previous != current
    {
        changes.push(WorkspaceChange::WorkingDirectoryChanged {
            previous: previous.clone(),
            current: current.clone(),
        });
    }
    if let (Some(previous), Some(current)) = (&previous.git, &current.git) {
        if previous.branch != current.branch {
            changes.push(WorkspaceChange::BranchChanged {
                previous: previous.branch.clone(),
                current: current.branch.clone(),
            });
        }
        if previous.commit != current.commit {
            changes.push(WorkspaceChange::CommitChanged {
                previous: previous.commit.clone(),
                current: current.commit.clone(),
            });
        }
    }
    for version in &current.changed_files {
        let path = version.path.clone();
        changes.push(match version.digest {
            Some(_) => WorkspaceChange::FileModified { path },
            None => WorkspaceChange::FileDeleted { path },
        });
    }
    changes
}

/// Returns the `<workspace>` message that updates the model from `previous` to `current`, or
/// `None` if there is nothing to report.
pub(crate) fn format_workspace_message(
    previous: &Workspace,
    current: &Workspace,
) -> Option<String> {
    let mut lines = Vec::new();
    if previous.date != current.date {
        lines.push(format!("Today is {} (UTC).", current.date));
    }
    if previous.git.is_none()
        && let Some(GitHead { branch, commit }) = &current.git
    {
        lines.push(format!("Git is on branch {branch} at commit {commit:.12}."));
    }
    lines.extend(
        current
            .uncommitted_files
            .as_ref()
            .and_then(describe_uncommitted_files),
    );
    lines.extend(describe_mode_change(previous, current));
    lines.extend(
        list_changes(previous, current)
            .iter()
            .map(ToString::to_string),
    );
    if !current.changed_files.is_empty() {
        lines.push(
            "What you saw of those files is out of date. Read them again before you rely on them."
                .into(),
        );
    }
    (!lines.is_empty()).then(|| format!("<workspace>\n{}\n</workspace>", lines.join("\n")))
}

fn describe_uncommitted_files(files: &UncommittedFiles) -> Option<String> {
    if files.entries.is_empty() && files.omitted_count == 0 {
        return None;
    }
    let mut text = String::from("Uncommitted files at the start of this turn:");
    for entry in &files.entries {
        text.extend(["\n- ", entry]);
    }
    if files.omitted_count > 0 {
        text += &format!("\n- {} not listed", files.omitted_count);
    }
    Some(text)
}

/// Returns a notice if a conversation was imported from `directory`, and continues in another.
pub(crate) fn format_import_directory_notice(
    directory: &str,
    workspace: &Workspace,
) -> Option<String> {
    let working_directory = Path::new(workspace.root.as_ref()?).join(workspace.cwd.as_ref()?);
    (working_directory != Path::new(directory)).then(|| {
        format!(
            "[The imported conversation ran in {}, so its paths may not be this project's.]",
            quote_path(directory)
        )
    })
}

fn describe_mode_change(previous: &Workspace, current: &Workspace) -> Option<String> {
    if previous.mode == current.mode {
        return None;
    }
    let mode_name = current.mode.as_deref()?;
    match mode_name.parse() {
        Ok(Mode::Plan) => Some(
            "Mode: plan. You can only read and search: files, the web, and with plain commands such \
             as ls, grep and git log. For a change, your final answer is the plan. The user accepts \
             it or asks for changes."
                .into(),
        ),
        Ok(Mode::Auto) => Some(
            "Mode: auto. Shell commands run in a sandbox with no network. They share a private /tmp \
             and localhost, which other tools cannot reach."
                .into(),
        ),
        _ if previous.mode.is_some() => Some(format_mode_change(mode_name)),
        _ => None,
    }
}

pub(crate) fn format_mode_change(mode_name: &str) -> String {
    format!(
        "The mode is now {mode_name}, so a call that was denied before may be allowed, or the \
         reverse."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_workspace(mode: &str, branch: &str) -> Workspace {
        Workspace {
            date: "2026-01-02".into(),
            mode: Some(mode.into()),
            git: Some(GitHead {
                branch: branch.into(),
                commit: "0123456789abcdef".into(),
            }),
            ..Workspace::default()
        }
    }

    #[test]
    fn first_message_has_the_date_and_git_head() {
        assert_eq!(
            format_workspace_message(&Workspace::default(), &create_workspace("ask", "main"))
                .unwrap(),
            "<workspace>\nToday is 2026-01-02 (UTC).\n\
             Git is on branch main at commit 0123456789ab.\n</workspace>"
        );
    }

    #[test]
    fn later_message_has_only_the_changes() {
        let previous = create_workspace("plan", "main");
        assert_eq!(
            format_workspace_message(&previous, &create_workspace("plan", "topic")).unwrap(),
            "<workspace>\nThe branch changed from main to topic.\n</workspace>"
        );
    }
}
