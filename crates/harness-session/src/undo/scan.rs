//! Compares one directory with its entries in the baseline, by metadata alone.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::{HashSet, HashSetExt};
use harness_os::attributes::FileAttributes;
use harness_os::files::{get_change_time_ns, get_inode, get_link_count};
use harness_os::replace::is_staged_file_name;

use super::baseline::{BaselineEntry, DirectoryEntries, EntryState, StatFingerprint};
use super::file_state::FileState;
use super::packed::file_locator::PackedFileLocator;
use crate::identity::Repository;
use crate::layout::disk;
use crate::layout::names::STORE_DIRECTORY_NAME;
use crate::stable_hash::compute_stable_hash;
use crate::storage::Storage;

pub struct UpdatedEntry {
    pub name: OsString,
    pub metadata: Metadata,
}

/// How a directory differs from the baseline.
#[derive(Default)]
pub struct DirectoryScan {
    /// The entries that are new, or may have changed.
    pub updated_entries: Vec<UpdatedEntry>,
    /// The new files that do not need to be read.
    pub packed_entries: DirectoryEntries,
    pub removed_names: Vec<OsString>,
    /// The subdirectories whose inode is the one in the baseline.
    pub known_subdirectories: Vec<OsString>,
    pub entry_count: usize,
    /// A file here can change through a link elsewhere, with no event for this directory.
    pub has_hard_links: bool,
    pub has_repository: bool,
}

impl DirectoryScan {
    /// Moves the files that `locator` finds to `packed_entries`. All entries of this scan of the
    /// absolute `directory` must be new.
    pub fn extract_packed_files(&mut self, directory: &Path, locator: &PackedFileLocator) {
        let mut packed_entries = Vec::with_capacity(self.updated_entries.len());
        for entry in std::mem::take(&mut self.updated_entries) {
            let Some(object) = locator.find_object(&entry.metadata) else {
                self.updated_entries.push(entry);
                continue;
            };
            let attributes =
                FileAttributes::read_attributes(&directory.join(&entry.name), &entry.metadata);
            let baseline_entry = BaselineEntry {
                fingerprint: StatFingerprint::from_metadata(&entry.metadata),
                // The file's last change is older than git's index.
                is_racy: false,
                state: EntryState::Packed { object, attributes },
            };
            packed_entries.push((entry.name, baseline_entry));
        }
        self.packed_entries = packed_entries.into_iter().collect();
    }
}

/// Lists the absolute paths of the store and the state directory, which are never scanned.
pub fn list_excluded_directories(storage: &Storage) -> Vec<PathBuf> {
    let mut directories = Vec::new();
    directories.extend(storage.directory.canonicalize());
    directories.extend(storage.state_directory.clone());
    directories
}

/// Scans `directory`, except `excluded_paths`, stores and caches.
pub fn scan_directory(
    directory: &Path,
    known_entries: &DirectoryEntries,
    excluded_paths: &[PathBuf],
) -> io::Result<DirectoryScan> {
    let mut scan = DirectoryScan::default();
    let mut present_names = HashSet::with_capacity(known_entries.len());
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let Some(metadata) = disk::ignore_not_found(entry.metadata())? else {
            continue;
        };
        let name = entry.file_name();
        let known_entry = known_entries.get_key_value(&name);
        let is_tracked = if metadata.is_dir() {
            known_entry.is_some() || !is_excluded_directory(&entry.path(), excluded_paths)
        } else {
            // A concurrent file tool is about to rename a staged file, and journals that itself.
            (metadata.is_file() && !is_staged_file_name(&name)) || metadata.is_symlink()
        };
        if !is_tracked {
            continue;
        }
        scan.entry_count += 1;
        scan.has_hard_links |= metadata.is_file() && get_link_count(&metadata) > 1;
        scan.has_repository |= name == ".git";
        let Some((known_name, known_entry)) = known_entry else {
            scan.updated_entries.push(UpdatedEntry { name, metadata });
            continue;
        };
        present_names.insert(known_name.as_os_str());
        if metadata.is_dir() && is_same_directory(known_entry, &metadata) {
            scan.known_subdirectories.push(name.clone());
        }
        if is_updated(directory, &name, known_entry, &metadata) {
            scan.updated_entries.push(UpdatedEntry { name, metadata });
        }
    }
    if present_names.len() < known_entries.len() {
        let removed_names = known_entries
            .keys()
            .filter(|name| !present_names.contains(name.as_os_str()));
        scan.removed_names = removed_names.cloned().collect();
    }
    Ok(scan)
}

/// Returns those of the entries `names` of `directory` that may have changed. Returns `None` unless
/// each is known, and is a file with one link, so that the result equals that of [`scan_directory`].
pub fn scan_known_files(
    directory: &Path,
    known_entries: &DirectoryEntries,
    names: impl IntoIterator<Item = OsString>,
) -> Option<Vec<UpdatedEntry>> {
    let mut updated_entries = Vec::new();
    for name in names {
        let known_entry = known_entries.get(&name).filter(|_| name != ".git")?;
        let metadata = directory.join(&name).symlink_metadata().ok()?;
        if !metadata.is_file() || get_link_count(&metadata) > 1 {
            return None;
        }
        if is_updated(directory, &name, known_entry, &metadata) {
            updated_entries.push(UpdatedEntry { name, metadata });
        }
    }
    Some(updated_entries)
}

pub fn is_same_directory(known_entry: &BaselineEntry, metadata: &Metadata) -> bool {
    known_entry
        .state
        .as_loaded()
        .is_some_and(FileState::is_directory)
        && known_entry.fingerprint.inode == get_inode(metadata)
}

fn is_updated(directory: &Path, name: &OsStr, entry: &BaselineEntry, metadata: &Metadata) -> bool {
    if name == ".git" {
        return entry.state.as_loaded() != Some(&read_repository_state(directory));
    }
    entry.is_racy || entry.fingerprint != StatFingerprint::from_metadata(metadata)
}

/// Whether `path` is a store, is in `excluded_paths`, or declares its content to be a cache, as
/// Cargo's `target` and `.pytest_cache` do.
fn is_excluded_directory(path: &Path, excluded_paths: &[PathBuf]) -> bool {
    path.ends_with(STORE_DIRECTORY_NAME)
        || path.ends_with("__pycache__")
        || excluded_paths
            .iter()
            .any(|excluded_path| excluded_path == path)
        || (!path.ends_with(".git") && disk::path_exists(&path.join("CACHEDIR.TAG")))
}

/// Reads the state of the `.git` in `work_tree`.
pub fn read_repository_state(work_tree: &Path) -> FileState {
    let reflog_size = find_reflog(work_tree).and_then(|path| Some(path.metadata().ok()?.len()));
    FileState::Repository {
        fingerprint: compute_stable_hash(reflog_size),
    }
}

/// Whether anything in `directory` that a scan covers may have changed at or after `time_ns`.
pub fn has_change_since(directory: &Path, time_ns: i64, excluded_paths: &[PathBuf]) -> bool {
    let is_recent = |path: &Path| {
        path.symlink_metadata()
            .is_ok_and(|metadata| get_change_time_ns(&metadata) >= time_ns)
    };
    let Ok(scan) = scan_directory(directory, &DirectoryEntries::new(), excluded_paths) else {
        return true;
    };
    is_recent(directory)
        || scan
            .updated_entries
            .iter()
            .any(|UpdatedEntry { name, metadata }| {
                if name == ".git" {
                    find_reflog(directory).is_some_and(|path| is_recent(&path))
                } else if metadata.is_dir() {
                    has_change_since(&directory.join(name), time_ns, excluded_paths)
                } else {
                    get_change_time_ns(metadata) >= time_ns
                }
            })
}

/// Returns the path of the work tree's reflog. The reflog of `HEAD` grows at each commit, reset and
/// checkout.
fn find_reflog(work_tree: &Path) -> Option<PathBuf> {
    let repository = Repository::open_repository(work_tree)?;
    Some(repository.git_directory.join("logs/HEAD"))
}

#[cfg(test)]
mod tests {
    use harness_os::replace::stage_file;

    use super::*;

    #[test]
    fn file_that_a_tool_has_staged_is_not_scanned() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(".harness-notes"), "").unwrap();
        let _staged_file = stage_file(
            &directory.path().join("a.txt"),
            b"new",
            /* attributes */ None,
        )
        .unwrap();
        let scan = scan_directory(directory.path(), &DirectoryEntries::new(), &[]).unwrap();
        let names: Vec<_> = scan
            .updated_entries
            .iter()
            .map(|entry| &entry.name)
            .collect();
        assert_eq!(names, [".harness-notes"]);
    }
}
