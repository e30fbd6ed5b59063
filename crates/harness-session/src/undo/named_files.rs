//! Finds the files that a command names, and that no scan has saved because of its limits.

use std::path::{Path, PathBuf};

use super::baseline::{ProjectBaseline, StatFingerprint};
use super::content_reader::PendingFile;
use super::file_state::{MAX_FILE_BYTES, MAX_NAMED_BYTES};

const MAX_NAMED_FILE_COUNT: usize = 10_000;

/// Lists the unsaved files at or below each of `named_paths`, which are absolute. A directory that
/// exceeds a limit is omitted, because a part of `node_modules` is of no use.
pub fn list_unsaved_files(
    baseline: &ProjectBaseline,
    root: &Path,
    named_paths: &[PathBuf],
) -> Vec<PendingFile> {
    let mut files = Vec::new();
    let mut remaining_bytes = MAX_NAMED_BYTES;
    for named_path in named_paths {
        // A command such as `cp file .` names the root, and destroys little in it.
        let Some(path) = named_path
            .strip_prefix(root)
            .ok()
            .filter(|path| !path.is_empty())
        else {
            continue;
        };
        let Some(paths) = list_unsaved_paths(baseline, path, MAX_NAMED_FILE_COUNT - files.len())
        else {
            continue;
        };
        let new_files = paths
            .into_iter()
            .map(|path| create_pending_file(baseline, root, path));
        let Some(new_files) = new_files.collect::<Option<Vec<_>>>() else {
            continue;
        };
        let byte_count = new_files.iter().map(|file| file.metadata.len()).sum();
        if let Some(new_remaining_bytes) = remaining_bytes.checked_sub(byte_count) {
            remaining_bytes = new_remaining_bytes;
            files.extend(new_files);
        }
    }
    files
}

/// Omits the files that are too large to save. Returns `None` if there are more than `max_count`.
fn list_unsaved_paths(
    baseline: &ProjectBaseline,
    top_path: &Path,
    max_count: usize,
) -> Option<Vec<PathBuf>> {
    let mut unsaved_paths = Vec::new();
    let mut pending_paths = vec![top_path.to_owned()];
    while let Some(path) = pending_paths.pop() {
        if let Some(entries) = baseline.find_directory(&path) {
            pending_paths.extend(entries.keys().map(|name| path.join(name)));
        } else if let Some(entry) = baseline.find_entry(&path)
            && !entry.state.is_restorable()
            && entry.fingerprint.size <= MAX_FILE_BYTES
        {
            if unsaved_paths.len() == max_count {
                return None;
            }
            unsaved_paths.push(path);
        }
    }
    Some(unsaved_paths)
}

/// Returns `None` unless `path` is a regular file, and is as the baseline has it.
fn create_pending_file(
    baseline: &ProjectBaseline,
    root: &Path,
    path: PathBuf,
) -> Option<PendingFile> {
    let metadata = root.join(&path).symlink_metadata().ok()?;
    let is_usable = metadata.is_file()
        && baseline.find_entry(&path)?.fingerprint == StatFingerprint::from_metadata(&metadata);
    is_usable.then_some(PendingFile { path, metadata })
}
