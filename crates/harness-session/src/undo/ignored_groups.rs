//! Keeps build output out of the journal.
//!
//! Build output is restored either completely or not at all, so an ignored directory with many
//! writes or with unsaved content becomes one change that cannot be reverted. Removals and oversized
//! files do not count, because the directory may have contained data that no build can create again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use harness_os::attributes::FileAttributes;

use super::file_state::{FileChange, FileState, MAX_FILE_BYTES};
use super::ignore_rules::{EntryKind, IgnoreRules};

/// More writes in one ignored directory are merged into one change.
const MAX_IGNORED_WRITE_COUNT: usize = 100;

/// Sets `is_ignored_or_external` on the changes to ignored paths, and groups them. `created_paths`
/// accumulates the ignored paths that the call creates.
pub fn group_ignored_changes(
    changes: Vec<FileChange>,
    ignore_rules: &mut IgnoreRules,
    created_paths: &mut HashSet<PathBuf>,
) -> Vec<FileChange> {
    let mut grouped_changes = Vec::new();
    let mut ignored_groups = HashMap::<PathBuf, Vec<FileChange>>::new();
    for change in changes {
        let is_directory = change.before.is_directory() || change.after.is_directory();
        let kind = if is_directory {
            EntryKind::Directory
        } else {
            EntryKind::File
        };
        match ignore_rules.find_ignored_ancestor(&change.path, kind) {
            Some(ancestor) => {
                if change.before == FileState::Absent {
                    created_paths.insert(change.path.clone());
                }
                let change = FileChange {
                    is_ignored_or_external: true,
                    ..change
                };
                ignored_groups.entry(ancestor).or_default().push(change);
            }
            None => grouped_changes.push(change),
        }
    }
    for (ancestor, group) in ignored_groups {
        let is_restorable = group
            .iter()
            .all(|change| change.is_restorable() || involves_oversized_file(change));
        let write_count = group
            .iter()
            .filter(|change| change.after != FileState::Absent)
            .count();
        if (is_restorable && write_count <= MAX_IGNORED_WRITE_COUNT)
            || group.iter().all(|change| change.path == ancestor)
        {
            grouped_changes.extend(group);
        } else {
            grouped_changes.push(merge_group(ancestor, &group, created_paths));
        }
    }
    grouped_changes
}

/// Such a file is never saved, which must not prevent restoring the files beside it.
fn involves_oversized_file(change: &FileChange) -> bool {
    [&change.before, &change.after]
        .into_iter()
        .any(|state| matches!(state, FileState::Unsaved { size, .. } if *size > MAX_FILE_BYTES))
}

/// Summarizes the changes in `group`, which are all within `directory`, as one unrestorable change.
fn merge_group(
    directory: PathBuf,
    group: &[FileChange],
    created_paths: &HashSet<PathBuf>,
) -> FileChange {
    let iter_preexisting_changes = || {
        group
            .iter()
            .filter(|change| !created_paths.contains(&change.path))
    };
    let is_new_directory = group
        .iter()
        .any(|change| change.path == directory && change.before == FileState::Absent);
    let before = if is_new_directory {
        FileState::Absent
    } else if iter_preexisting_changes().next().is_none() {
        // The directory has only gained files, so nothing in it is lost.
        FileState::Directory(FileAttributes::from_mode(0o755))
    } else {
        FileState::new_unknown()
    };
    FileChange {
        is_ignored_or_external: true,
        has_removed_files: iter_preexisting_changes()
            .any(|change| change.after == FileState::Absent),
        ..FileChange::new(directory, before, FileState::new_unknown())
    }
}
