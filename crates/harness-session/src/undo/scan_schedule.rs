//! Decides which directories a refresh must scan.
//!
//! A directory is scanned if it has no watch, or if its watch has had an event. Watches are added
//! once scans have taken about as long as closing a watcher does, which is several milliseconds. A
//! small project is watched from its second call on, and each of its files is watched too.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use harness_os::watcher::{DirectoryWatcher, WatchId};

use super::scan::DirectoryScan;

/// Scanning this many entries takes about as long as closing a watcher.
const MAX_UNWATCHED_ENTRY_COUNT: usize = 2000;
/// A project with at most this many entries is small.
const MAX_SMALL_ENTRY_COUNT: usize = 250;
/// The assumed size of a directory that is about to be scanned.
const ESTIMATED_DIRECTORY_ENTRY_COUNT: usize = 10;

/// What may have changed since the previous refresh.
#[derive(Default)]
pub struct StalePaths {
    /// The directories in which anything may have changed.
    pub directories: Vec<PathBuf>,
    /// The directories in which these entries have changed.
    pub entry_names: Vec<(PathBuf, HashSet<OsString>)>,
}

/// The directories that this process has scanned. Their paths are relative to the project's root.
#[derive(Debug)]
pub struct ScanSchedule {
    watcher: Option<DirectoryWatcher>,
    watched_directories: HashMap<WatchId, PathBuf>,
    /// The directories that every refresh scans.
    polled_directories: HashSet<PathBuf>,
    /// The directories that contain a `.git`.
    work_trees: HashSet<PathBuf>,
    /// The number of entries in each directory, at its last scan.
    entry_counts: HashMap<PathBuf, usize>,
    total_entry_count: usize,
    /// The sum of the entry counts of all scans.
    scanned_entry_count: usize,
    call_count: usize,
}

impl ScanSchedule {
    /// Creates a schedule in which only the root is stale.
    pub fn new() -> Self {
        Self {
            watcher: None,
            watched_directories: HashMap::new(),
            polled_directories: HashSet::from([PathBuf::new()]),
            work_trees: HashSet::new(),
            entry_counts: HashMap::new(),
            total_entry_count: 0,
            scanned_entry_count: 0,
            call_count: 0,
        }
    }

    pub fn get_total_entry_count(&self) -> usize {
        self.total_entry_count
    }

    pub fn was_scanned(&self, path: &Path) -> bool {
        self.entry_counts.contains_key(path)
    }

    pub fn list_scanned_directories(&self) -> Vec<PathBuf> {
        self.entry_counts.keys().cloned().collect()
    }

    pub fn record_call_start(&mut self) {
        self.call_count += 1;
    }

    /// Returns what may have changed since the previous call. No watch covers the content of a
    /// `.git`, so `has_head_moved` is called for each work tree.
    pub fn take_stale_paths(&self, has_head_moved: impl Fn(&Path) -> bool) -> StalePaths {
        let mut paths = StalePaths::default();
        let directories = &mut paths.directories;
        directories.extend(self.polled_directories.iter().cloned());
        let watcher = self.watcher.as_ref();
        let Some(changed_names) = watcher.and_then(DirectoryWatcher::take_changed_names) else {
            // There is no watcher, or it has lost events.
            directories.extend(self.entry_counts.keys().cloned());
            return paths;
        };
        let work_trees = self.work_trees.iter();
        directories.extend(work_trees.filter(|path| has_head_moved(path)).cloned());
        let mut has_inode_event = false;
        for (watch_id, names) in changed_names {
            if let Some(directory) = self.watched_directories.get(&watch_id) {
                paths.entry_names.push((directory.clone(), names));
            } else {
                has_inode_event = true;
            }
        }
        if has_inode_event && self.is_project_small() {
            directories.extend(self.entry_counts.keys().cloned());
        }
        paths
    }

    fn is_project_small(&self) -> bool {
        self.total_entry_count <= MAX_SMALL_ENTRY_COUNT
    }

    /// Watches the entries `names` of the directory at `path` below `root`, in a small project.
    pub fn watch_entries<'a>(
        &mut self,
        root: &Path,
        path: &Path,
        mut names: impl Iterator<Item = &'a OsString>,
    ) {
        let Some(watcher) = self.watcher.as_ref().filter(|_| self.is_project_small()) else {
            return;
        };
        let directory = root.join(path);
        if names.any(|name| watcher.add_inode(&directory.join(name)).is_err()) {
            self.poll_directory(path);
        }
    }

    /// Creates the watcher of the project at `root`, if it is due before the next
    /// `directory_count` directories are scanned.
    pub fn start_watcher_if_needed(&mut self, root: &Path, directory_count: usize) {
        let entry_count =
            self.scanned_entry_count + directory_count * ESTIMATED_DIRECTORY_ENTRY_COUNT;
        let needs_watcher = entry_count > MAX_UNWATCHED_ENTRY_COUNT
            || (self.call_count > 1 && self.is_project_small());
        if self.watcher.is_none() && needs_watcher {
            self.watcher = DirectoryWatcher::new(root).ok();
        }
    }

    /// Starts watching a directory. Returns `None` if there is no watcher, or if it cannot watch
    /// `absolute_path`.
    pub fn add_watch(&self, absolute_path: &Path) -> Option<WatchId> {
        self.watcher.as_ref()?.add_directory(absolute_path).ok()
    }

    /// Records the result of scanning `path`. `scan` is `None` if the directory was unreadable.
    pub fn record_scan(
        &mut self,
        path: &Path,
        watch_id: Option<WatchId>,
        scan: Option<&DirectoryScan>,
    ) {
        if let Some(watch_id) = watch_id {
            self.watched_directories.insert(watch_id, path.to_owned());
        }
        if watch_id.is_some() && scan.is_some_and(|scan| !scan.has_hard_links) {
            self.polled_directories.remove(path);
        } else {
            self.poll_directory(path);
        }
        let Some(scan) = scan else {
            return;
        };
        let previous_count = self.entry_counts.insert(path.to_owned(), scan.entry_count);
        self.scanned_entry_count += scan.entry_count;
        self.total_entry_count += scan.entry_count;
        self.total_entry_count -= previous_count.unwrap_or(0);
        if scan.has_repository {
            self.work_trees.insert(path.to_owned());
        } else {
            self.work_trees.remove(path);
        }
    }

    /// Makes the next refresh scan `path`, even if it has had no event.
    pub fn poll_directory(&mut self, path: &Path) {
        self.polled_directories.insert(path.to_owned());
    }

    pub fn remove_directory(&mut self, path: &Path) {
        self.total_entry_count -= self.entry_counts.remove(path).unwrap_or(0);
        self.polled_directories.remove(path);
        self.work_trees.remove(path);
    }
}
