//! Plans the action of a rewind for each path, without changing any.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use harness_core::text::quote_path;
use serde::Serialize;

use super::file_state::{FileChange, FileState};
use super::history::{ChangeHistory, ContentSource, SpanChanges};
use super::only_copies::find_only_copies;
use super::revert::revert_change;

/// The action of a rewind for one path.
#[derive(Clone, Debug, Serialize)]
pub struct FileStep {
    /// Relative to the project's root if inside it, and otherwise absolute.
    pub path: String,
    /// The action that is applied to the path.
    pub action: FileAction,
    /// Why the path cannot be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip)]
    quoted_path: String,
}

/// The kind of a [`FileStep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAction {
    /// The path gets its earlier content and attributes.
    Restore,
    /// The path is removed, because the session created it.
    Remove,
    /// The same lines have been changed since, so the rewind is not applied.
    Conflict,
    /// The path is left unchanged, and the other paths are still restored.
    Unrestorable,
}

impl FileStep {
    pub(crate) fn new(path: &Path, action: FileAction, reason: Option<String>) -> Self {
        let quoted_path = quote_path(path).into_owned();
        Self {
            path: path.to_string_lossy().into_owned(),
            action,
            reason,
            quoted_path,
        }
    }
}

impl fmt::Display for FileStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.action {
            FileAction::Restore => "restore",
            FileAction::Remove => "remove",
            FileAction::Conflict => "conflict",
            FileAction::Unrestorable => "cannot restore",
        };
        write!(formatter, "{verb} {}", self.quoted_path)?;
        if let Some(reason) = &self.reason {
            write!(formatter, ": {reason}")?;
        }
        Ok(())
    }
}

/// Why a path cannot be restored.
#[derive(Debug, thiserror::Error)]
enum RestoreError {
    #[error("it has been changed since")]
    Conflict,
    #[error("its content was not saved")]
    Unsaved,
    #[error("commits, checkouts and resets are not undone")]
    Repository,
    #[error("it may be the only copy of a file that was not saved")]
    OnlyCopy,
    #[error("its change was not recorded with this user's key")]
    Unsigned,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The changes that revert a part of a session.
#[derive(Debug)]
pub struct RestorePlan {
    /// Each leads from the current state to the restored one. Parents precede their children.
    pub changes: Vec<FileChange>,
    /// Describes `changes` for the user, and also the paths that cannot be restored.
    pub steps: Vec<FileStep>,
    pub contents: ContentSource,
}

struct Planner<'a> {
    root: &'a Path,
    contents: ContentSource,
    changes: BTreeMap<PathBuf, FileChange>,
    failed_steps: BTreeMap<PathBuf, FileStep>,
}

impl RestorePlan {
    /// Plans to revert `history`, which starts after line `start_seq`, in the project at `root`.
    pub fn new(root: &Path, history: ChangeHistory, start_seq: u64) -> Self {
        let net_changes = history.fold_changes(start_seq);
        let mut planner = Planner {
            root,
            contents: history.contents,
            changes: BTreeMap::new(),
            failed_steps: BTreeMap::new(),
        };
        planner.plan_paths(&net_changes, &history.unsigned_paths);
        planner.reject_blocked_paths();
        planner.keep_only_copies(&history.entries, &history.command_span_ids);
        planner.keep_non_empty_directories();
        let steps = planner.list_steps();
        Self {
            changes: planner.changes.into_values().collect(),
            steps,
            contents: planner.contents,
        }
    }
}

impl Planner<'_> {
    fn plan_paths(
        &mut self,
        net_changes: &BTreeMap<PathBuf, Vec<FileChange>>,
        unsigned_paths: &HashSet<PathBuf>,
    ) {
        let mut unsaved_paths = HashSet::new();
        for (path, changes) in net_changes {
            let is_ignored_or_external = changes.iter().all(|change| change.is_ignored_or_external);
            // Build output is restored either completely or not at all.
            if is_ignored_or_external
                && path
                    .ancestors()
                    .any(|ancestor| unsaved_paths.contains(ancestor))
            {
                continue;
            }
            match self.plan_path(path, changes) {
                Ok(None) => {}
                Ok(Some(_)) if unsigned_paths.contains(path) => {
                    self.add_failed_step(path, is_ignored_or_external, &RestoreError::Unsigned)
                }
                Ok(Some(change)) => {
                    self.changes.insert(
                        path.clone(),
                        FileChange {
                            is_ignored_or_external,
                            ..change
                        },
                    );
                }
                Err(error) => self.add_failed_step(path, is_ignored_or_external, &error),
            }
            if has_unsaved_state(changes) {
                unsaved_paths.insert(path.as_path());
            }
        }
    }

    fn keep_only_copies(&mut self, entries: &[SpanChanges], command_span_ids: &HashSet<u64>) {
        let is_restored = |path: &Path| !self.failed_steps.contains_key(path);
        for path in find_only_copies(entries, command_span_ids, &self.contents, is_restored) {
            if let Some(change) = self.changes.remove(&path) {
                self.add_failed_step(
                    &path,
                    change.is_ignored_or_external,
                    &RestoreError::OnlyCopy,
                );
            }
        }
    }

    /// Returns the change that reverts `changes`, or `None` if `path` needs none.
    fn plan_path(
        &mut self,
        path: &Path,
        changes: &[FileChange],
    ) -> Result<Option<FileChange>, RestoreError> {
        let current_state = if self.has_symlink_ancestor(path) {
            FileState::Absent
        } else {
            FileState::read_state(&self.root.join(path), &mut self.contents.contents_in_memory)
        };
        let (Some(first_change), Some(last_change)) = (changes.first(), changes.last()) else {
            return Ok(None);
        };
        // A directory's state covers its attributes, but not the files in it.
        let has_unsaved_content = current_state.is_directory() && has_unsaved_state(changes);
        // The path already has its old state. If the session's last change led to that state, it
        // reverted another edit, and must itself be reverted.
        if first_change.before == current_state
            && last_change.after != current_state
            && !has_unsaved_content
        {
            return Ok(None);
        }
        if has_unsaved_state(changes) {
            let was_created_and_removed =
                first_change.before == FileState::Absent && current_state == first_change.before;
            return if was_created_and_removed {
                Ok(None)
            } else {
                Err(RestoreError::Unsaved)
            };
        }
        if iter_states(changes).any(|state| matches!(state, FileState::Repository { .. })) {
            return Err(RestoreError::Repository);
        }
        let mut target_state = current_state.clone();
        for change in changes.iter().rev() {
            target_state = revert_change(change, target_state, &mut self.contents)?
                .ok_or(RestoreError::Conflict)?;
        }
        if let Some(file) = target_state.as_file() {
            // Corruption is reported in the preview, before anything is changed.
            self.contents.read_content(&file.hash)?;
        }
        Ok((target_state != current_state)
            .then(|| FileChange::new(path.to_owned(), current_state, target_state)))
    }

    fn has_symlink_ancestor(&self, path: &Path) -> bool {
        iter_parents(path).any(|parent| self.root.join(parent).is_symlink())
    }

    /// Records that `path` cannot be restored because of `error`. A conflict prevents the complete
    /// rewind, unless the change `is_ignored_or_external`.
    fn add_failed_step(&mut self, path: &Path, is_ignored_or_external: bool, error: &RestoreError) {
        let step = match error {
            RestoreError::Conflict if !is_ignored_or_external => {
                FileStep::new(path, FileAction::Conflict, /* reason */ None)
            }
            _ => FileStep::new(path, FileAction::Unrestorable, Some(error.to_string())),
        };
        self.failed_steps.insert(path.to_owned(), step);
    }

    /// Cancels the removal of each directory that will not be empty.
    fn keep_non_empty_directories(&mut self) {
        let restored_changes = self
            .changes
            .values()
            .filter(|change| change.after != FileState::Absent);
        let needed_directories: HashSet<_> = restored_changes
            .flat_map(|change| iter_parents(&change.path))
            .map(Path::to_owned)
            .collect();
        let removed_directories: Vec<_> = self
            .changes
            .values()
            .filter(|change| change.before.is_directory() && !change.after.is_directory())
            .map(|change| change.path.clone())
            .collect();
        for path in removed_directories.iter().rev() {
            let is_emptied = fs::read_dir(self.root.join(path)).is_ok_and(|entries| {
                entries
                    .flatten()
                    .all(|entry| self.changes.contains_key(&path.join(entry.file_name())))
            });
            if (!is_emptied || needed_directories.contains(path))
                && let Some(change) = self.changes.remove(path)
                && change.after != FileState::Absent
            {
                self.add_failed_step(path, change.is_ignored_or_external, &RestoreError::Conflict);
            }
        }
    }

    /// Removes the changes that would write below a file or through a link.
    fn reject_blocked_paths(&mut self) {
        let is_blocked = |parent: &Path| match self.changes.get(parent) {
            Some(change) => !change.after.is_directory() && change.after != FileState::Absent,
            None => self
                .root
                .join(parent)
                .symlink_metadata()
                .is_ok_and(|metadata| !metadata.is_dir()),
        };
        let blocked_changes: Vec<_> = self
            .changes
            .values()
            .filter(|change| {
                change.after != FileState::Absent && iter_parents(&change.path).any(is_blocked)
            })
            .cloned()
            .collect();
        for change in blocked_changes {
            self.changes.remove(&change.path);
            self.add_failed_step(
                &change.path,
                change.is_ignored_or_external,
                &RestoreError::Conflict,
            );
        }
    }

    /// Lists the failed and planned steps, sorted by path. A directory that is created or removed
    /// with the files in it has no step of its own.
    fn list_steps(&self) -> Vec<FileStep> {
        let parents: HashSet<_> = self
            .changes
            .keys()
            .flat_map(|path| iter_parents(path))
            .collect();
        let mut steps = self.failed_steps.clone();
        for FileChange {
            path,
            before,
            after,
            ..
        } in self.changes.values()
        {
            let is_implied = parents.contains(path.as_path())
                && (*before == FileState::Absent || *after == FileState::Absent);
            if !is_implied {
                let action = if *after == FileState::Absent {
                    FileAction::Remove
                } else {
                    FileAction::Restore
                };
                steps.insert(path.clone(), FileStep::new(path, action, /* reason */ None));
            }
        }
        steps.into_values().collect()
    }
}

fn iter_states(changes: &[FileChange]) -> impl Iterator<Item = &FileState> {
    changes
        .iter()
        .flat_map(|change| [&change.before, &change.after])
}

fn has_unsaved_state(changes: &[FileChange]) -> bool {
    iter_states(changes).any(|state| matches!(state, FileState::Unsaved { .. }))
}

fn iter_parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|parent| !parent.is_empty())
}
