//! Applies a restore plan to the file system.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use harness_os::attributes::update_mode;
use harness_os::files::{create_symlink, get_inode, get_link_count};
use harness_os::replace::{overwrite_file, stage_file};
use rayon::prelude::*;

use super::content_reader::MIN_PATHS_PER_TASK;
use super::file_state::{FileChange, FileState, SavedFile};
use super::history::ContentSource;
use super::journal::{Journal, Span, SpanStatus};
use super::plan::RestorePlan;
use crate::error::Result;
use crate::layout::disk;

/// A path that could not be restored.
pub struct RestoreFailure {
    pub path: PathBuf,
    pub error: io::Error,
}

/// Saves the current files in `journal` as `span`, so that the rewind can be undone, and then
/// applies `plan` below `root`. Returns the paths that failed; the others are still restored.
pub fn apply_plan(
    plan: &RestorePlan,
    root: &Path,
    journal: &mut Journal,
    span: Span,
) -> Result<Vec<RestoreFailure>> {
    // The plan has verified each content that it restores.
    let read_blob = |hash: &_| plan.contents.read_blob(hash);
    journal.append_entry(span, SpanStatus::Running, plan.changes.clone(), read_blob)?;
    journal.sync_changes()?;

    // In `plan.changes`, each directory precedes its entries.
    let mut restorer = Restorer {
        root,
        failures: Vec::new(),
    };
    restorer.run_phase(&plan.changes, make_directory_writable);
    restorer.run_phase(plan.changes.iter().rev(), remove_replaced_entry);
    let create_new_entry =
        |path: &Path, change: &FileChange| create_entry(path, &change.after, &plan.contents);
    let (file_changes, other_changes): (Vec<_>, Vec<_>) = plan
        .changes
        .iter()
        .partition(|change| change.after.as_file().is_some());
    restorer.run_phase(other_changes, create_new_entry);
    // Build output is written before its sources, so that a build tool finds it outdated.
    let (ignored_or_external_changes, source_changes): (Vec<_>, Vec<_>) = file_changes
        .into_iter()
        .partition(|change| change.is_ignored_or_external);
    for changes in [ignored_or_external_changes, source_changes] {
        // Two links to one file must not be written at the same time.
        let (linked_changes, independent_changes): (Vec<_>, Vec<_>) = changes
            .into_iter()
            .partition(|change| has_hard_links(&root.join(&change.path)));
        restorer.run_phase(linked_changes, create_new_entry);
        restorer.run_parallel_phase(&independent_changes, create_new_entry);
    }
    restorer.run_phase(plan.changes.iter().rev(), restore_directory_attributes);

    if restorer.failures.is_empty() {
        journal.append_entry(span, SpanStatus::Complete, Vec::new(), read_blob)?;
    }
    Ok(restorer.failures)
}

fn has_hard_links(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| get_link_count(&metadata) > 1)
}

struct Restorer<'a> {
    root: &'a Path,
    failures: Vec<RestoreFailure>,
}

impl Restorer<'_> {
    /// Calls `apply_change` with the absolute path of each of `changes`, and collects the errors.
    fn run_phase<'a>(
        &mut self,
        changes: impl IntoIterator<Item = &'a FileChange>,
        apply_change: impl Fn(&Path, &FileChange) -> io::Result<()>,
    ) {
        let failures = changes
            .into_iter()
            .filter_map(|change| try_change(self.root, change, &apply_change));
        self.failures.extend(failures);
    }

    /// Like [`Self::run_phase`], for `changes` that do not depend on each other.
    fn run_parallel_phase(
        &mut self,
        changes: &[&FileChange],
        apply_change: impl Fn(&Path, &FileChange) -> io::Result<()> + Sync,
    ) {
        let failures = changes
            .par_iter()
            .with_min_len(MIN_PATHS_PER_TASK)
            .filter_map(|change| try_change(self.root, change, &apply_change));
        self.failures.par_extend(failures);
    }
}

/// Applies `change` below `root`, and returns its failure, if any.
fn try_change(
    root: &Path,
    change: &FileChange,
    apply_change: impl Fn(&Path, &FileChange) -> io::Result<()>,
) -> Option<RestoreFailure> {
    let error = apply_change(&root.join(&change.path), change).err()?;
    Some(RestoreFailure {
        path: change.path.clone(),
        error,
    })
}

fn make_directory_writable(path: &Path, change: &FileChange) -> io::Result<()> {
    if change.before.is_directory() {
        update_mode(path, |mode| mode | 0o700)
    } else {
        Ok(())
    }
}

/// Removes the entry, unless a rename will replace it.
fn remove_replaced_entry(path: &Path, change: &FileChange) -> io::Result<()> {
    match (&change.before, &change.after) {
        (FileState::Absent, _) | (FileState::Directory(_), FileState::Directory(_)) => Ok(()),
        (FileState::Directory(_), _) => fs::remove_dir(path),
        (_, FileState::File(_)) => Ok(()),
        _ => fs::remove_file(path),
    }
}

fn create_entry(path: &Path, state: &FileState, contents: &ContentSource) -> io::Result<()> {
    // Unlike a failing `mkdir`, the check does not wait for other threads' writes to the directory.
    let create_parent = || match path.parent() {
        Some(parent) if !parent.is_dir() => fs::create_dir_all(parent),
        _ => Ok(()),
    };
    match state {
        FileState::Directory(_) => {
            create_parent()?;
            disk::ensure_non_symlink_directory(path)
        }
        FileState::Symlink { target } => {
            create_parent()?;
            create_symlink(target, path)
        }
        FileState::File(file) => {
            create_parent()?;
            restore_file(path, file, &contents.read_content(&file.hash)?)
        }
        FileState::Absent | FileState::Unsaved { .. } | FileState::Repository { .. } => Ok(()),
    }
}

/// Writes `content` to `path` with the attributes of `file`. A file that was changed through a hard
/// link is restored through it.
fn restore_file(path: &Path, file: &SavedFile, content: &[u8]) -> io::Result<()> {
    let is_same_linked_inode = path.symlink_metadata().is_ok_and(|metadata| {
        metadata.is_file() && get_link_count(&metadata) > 1 && get_inode(&metadata) == file.inode
    });
    if is_same_linked_inode {
        update_mode(path, |mode| mode | 0o600)?;
        return overwrite_file(path, content, &file.attributes);
    }
    match stage_file(path, content, Some(&file.attributes)) {
        // The file may be writable although its directory is not.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.is_file() => {
            overwrite_file(path, content, &file.attributes)
        }
        staging_result => Ok(staging_result?.persist(path).map(drop)?),
    }
}

fn restore_directory_attributes(path: &Path, change: &FileChange) -> io::Result<()> {
    match &change.after {
        FileState::Directory(attributes) => attributes.apply_attributes(&File::open(path)?),
        _ => Ok(()),
    }
}
