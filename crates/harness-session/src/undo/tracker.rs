//! Finds what has changed in a project since the previous refresh, and updates its baseline.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use harness_os::files::{get_birth_time_ns, get_change_time_ns, get_link_count, is_same_device};
use harness_os::watcher::WatchId;
use rayon::prelude::*;

use super::baseline::{BaselineEntry, ProjectBaseline, StatFingerprint};
use super::content_reader::{ContentReader, LoadedFile, MIN_PATHS_PER_TASK, PendingFile};
use super::file_state::{FileChange, FileState};
use super::ignore_rules::{EntryKind, IgnoreRules};
use super::named_files::list_unsaved_files;
use super::packed::file_locator::PackedFileLocator;
use super::refresh::Refresh;
use super::scan::{
    DirectoryScan, is_same_directory, read_repository_state, scan_directory, scan_known_files,
};
use super::scan_schedule::ScanSchedule;
use crate::time::get_now_ms;

/// Beyond this many entries, further ignored directories are not entered.
const MAX_ENTRY_COUNT_WITH_IGNORED: usize = 150_000;
/// A project with more entries is not tracked.
const MAX_ENTRY_COUNT: usize = 400_000;
/// The number of directories that are scanned between two checks of the limits.
const SCAN_BATCH_SIZE: usize = 256;
/// A larger file is saved by at most one checkpoint of a call, so that a growing log file is not
/// stored once per checkpoint.
const MAX_REPEATED_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefreshKind {
    /// A refresh during a call, which may leave large files to a later one.
    Checkpoint,
    Complete,
}

/// Tracks the files of one project. Paths are relative to its root unless stated otherwise.
#[derive(Debug)]
pub struct ChangeTracker {
    pub baseline: ProjectBaseline,
    pub ignore_rules: IgnoreRules,
    root: PathBuf,
    /// The absolute paths of directories that are not scanned.
    excluded_paths: Vec<PathBuf>,
    schedule: ScanSchedule,
    /// When the last refresh started, on the file system's clock.
    pub refresh_time_ns: i64,
    /// Every change that the last refresh found is from an earlier tick of that clock.
    pub is_last_refresh_stable: bool,
}

struct ScanResult {
    watch_id: Option<WatchId>,
    /// `None` if the directory is unreadable.
    scan: Option<DirectoryScan>,
}

impl ChangeTracker {
    pub fn new(root: &Path, excluded_paths: Vec<PathBuf>, baseline: ProjectBaseline) -> Self {
        Self {
            baseline,
            ignore_rules: IgnoreRules::new(root),
            root: root.to_owned(),
            excluded_paths,
            schedule: ScanSchedule::new(),
            refresh_time_ns: 0,
            is_last_refresh_stable: false,
        }
    }

    /// Updates the baseline. If a call has been running since `call_start_ns`, returns the changes.
    /// After an error the tracker must be discarded.
    pub fn refresh_baseline(
        &mut self,
        call_start_ns: Option<i64>,
        kind: RefreshKind,
    ) -> io::Result<Vec<FileChange>> {
        let mut refresh = Refresh::new(self.read_clock_ns(), call_start_ns);
        if call_start_ns.is_none() {
            self.schedule.record_call_start();
            if self.baseline.is_empty() {
                refresh.packed_files = Some(PackedFileLocator::default());
                self.locate_packed_files(Path::new(""), &mut refresh);
            }
        }
        self.scan_stale_paths(&mut refresh)?;
        if kind == RefreshKind::Checkpoint {
            self.defer_repeated_changes(&mut refresh);
        }
        let mut reader = ContentReader::new(std::mem::take(&mut refresh.pending_files));
        while reader.has_pending_files() {
            for loaded_file in
                reader.read_batch(&self.root, &mut self.ignore_rules, &mut self.baseline.blobs)?
            {
                self.update_file(loaded_file, &mut refresh);
            }
        }
        for path in &refresh.scanned_directories {
            if let Some(entries) = self.baseline.find_directory(path) {
                self.schedule
                    .watch_entries(&self.root, path, entries.keys());
            }
        }
        self.refresh_time_ns = refresh.start_ns;
        self.is_last_refresh_stable = !refresh.has_recent_change;
        Ok(refresh.into_changes())
    }

    /// Saves the files at or below the absolute `named_paths` that the last refresh did not save.
    pub fn save_named_files(&mut self, named_paths: &[PathBuf]) -> io::Result<()> {
        let files = list_unsaved_files(&self.baseline, &self.root, named_paths);
        let mut reader = ContentReader::without_ignored_budget(files);
        let mut refresh = Refresh::new(self.refresh_time_ns, /* call_start_ns */ None);
        while reader.has_pending_files() {
            for LoadedFile { file, state } in
                reader.read_batch(&self.root, &mut self.ignore_rules, &mut self.baseline.blobs)?
            {
                let entry = refresh.create_entry(&file.metadata, state);
                self.baseline.replace_entry(&file.path, Some(entry));
            }
        }
        Ok(())
    }

    /// Whether a scan would find a change at `absolute_path`.
    pub fn covers_path(&self, absolute_path: &Path) -> bool {
        let Some(existing_parent) = absolute_path
            .ancestors()
            .skip(1)
            .find(|parent| parent.is_dir())
        else {
            return false;
        };
        existing_parent
            .strip_prefix(&self.root)
            .is_ok_and(|path| self.baseline.contains_directory(path))
    }

    /// Reads the clock that sets the times of the project's files, which may be a file server's.
    fn read_clock_ns(&self) -> i64 {
        match self.touch_probe_file() {
            Ok(metadata) => get_change_time_ns(&metadata),
            Err(_) => get_now_ms().cast_signed().saturating_mul(1_000_000),
        }
    }

    /// Returns the metadata of a file on the project's device that has just been changed.
    fn touch_probe_file(&self) -> io::Result<Metadata> {
        let file = &self.baseline.blobs.file;
        // Setting any modification time sets the change time to the file system's current time.
        file.set_modified(UNIX_EPOCH)?;
        let metadata = file.metadata()?;
        if is_same_device(&metadata, &self.root.metadata()?) {
            return Ok(metadata);
        }
        tempfile::tempfile_in(&self.root)?.metadata()
    }

    fn has_head_moved(&self, work_tree: &Path) -> bool {
        let entry = self.baseline.find_entry(&work_tree.join(".git"));
        entry.and_then(|entry| entry.state.as_loaded())
            != Some(&read_repository_state(&self.root.join(work_tree)))
    }

    /// If `refresh` fills an empty baseline, lets it use git's packs for the files in `directory`.
    fn locate_packed_files(&mut self, directory: &Path, refresh: &mut Refresh) {
        if let Some(locator) = &mut refresh.packed_files {
            // Ignore errors: a file that is not located is copied.
            drop(locator.add_directory(&self.root.join(directory), &mut self.baseline.packs));
        }
    }

    /// Leaves the large files that were already saved during this call to a later refresh.
    fn defer_repeated_changes(&mut self, refresh: &mut Refresh) {
        let is_repeated = |file: &mut PendingFile| {
            file.metadata.len() > MAX_REPEATED_FILE_BYTES
                && self
                    .baseline
                    .find_entry(&file.path)
                    .is_some_and(|previous_entry| {
                        Some(previous_entry.fingerprint.change_time_ns) > refresh.call_start_ns
                            && previous_entry.fingerprint
                                != StatFingerprint::from_metadata(&file.metadata)
                    })
        };
        for file in refresh.pending_files.extract_if(.., is_repeated) {
            if let Some(directory) = file.path.parent() {
                self.schedule.poll_directory(directory);
            }
            refresh.has_recent_change = true;
        }
    }

    fn scan_stale_paths(&mut self, refresh: &mut Refresh) -> io::Result<()> {
        let mut stale_paths = self
            .schedule
            .take_stale_paths(|work_tree| self.has_head_moved(work_tree));
        let mut partial_scans = Vec::new();
        for (path, names) in stale_paths.entry_names {
            let known_entries = self.baseline.find_directory(&path);
            match known_entries
                .and_then(|entries| scan_known_files(&self.root.join(&path), entries, names))
            {
                Some(updated_entries) => partial_scans.push((path, updated_entries)),
                None => stale_paths.directories.push(path),
            }
        }
        self.scan_directories(stale_paths.directories, refresh)?;
        let has_hard_link = refresh
            .pending_files
            .iter()
            .any(|file| file.metadata.is_file() && get_link_count(&file.metadata) > 1);
        if has_hard_link {
            // The directories with the other links to that file have had no event.
            self.scan_directories(self.schedule.list_scanned_directories(), refresh)?;
        }
        for (path, updated_entries) in partial_scans {
            // A complete scan, or the removal of the directory, supersedes a partial one.
            if self.baseline.contains_directory(&path)
                && !refresh.scanned_directories.contains(&path)
            {
                for entry in updated_entries {
                    self.update_entry(&path, &entry.name, entry.metadata, refresh);
                }
            }
        }
        Ok(())
    }

    /// Scans breadth first, so that a directory whose parent was removed is never scanned.
    fn scan_directories(&mut self, paths: Vec<PathBuf>, refresh: &mut Refresh) -> io::Result<()> {
        let mut paths_by_depth = BTreeMap::<usize, Vec<PathBuf>>::new();
        for path in paths {
            paths_by_depth
                .entry(path.components().count())
                .or_default()
                .push(path);
        }
        self.baseline.add_directory(Path::new(""));
        while let Some((depth, mut paths)) = paths_by_depth.pop_first() {
            paths.retain(|path| {
                self.baseline.contains_directory(path)
                    && refresh.scanned_directories.insert(path.clone())
            });
            // With a fixed order, the limits always exclude the same files.
            paths.sort();
            for batch in paths.chunks(SCAN_BATCH_SIZE) {
                let subdirectories = self.scan_batch(batch, refresh)?;
                if !subdirectories.is_empty() {
                    paths_by_depth
                        .entry(depth + 1)
                        .or_default()
                        .extend(subdirectories);
                }
            }
        }
        Ok(())
    }

    /// Scans `paths` in parallel, and returns their subdirectories that must be scanned too.
    fn scan_batch(&mut self, paths: &[PathBuf], refresh: &mut Refresh) -> io::Result<Vec<PathBuf>> {
        self.schedule
            .start_watcher_if_needed(&self.root, paths.len());
        let locator = refresh
            .packed_files
            .as_ref()
            .filter(|locator| !locator.is_empty());
        let results: Vec<_> = paths
            .par_iter()
            .with_min_len(MIN_PATHS_PER_TASK)
            .map(|path| self.watch_and_scan(path, locator))
            .collect();
        let mut subdirectories = Vec::new();
        for (path, result) in paths.iter().zip(results) {
            self.schedule
                .record_scan(path, result.watch_id, result.scan.as_ref());
            // An unreadable directory keeps its entries.
            if let Some(scan) = result.scan {
                self.apply_scan(path, scan, refresh, &mut subdirectories);
            }
        }
        if self.schedule.get_total_entry_count() > MAX_ENTRY_COUNT {
            let message = format!("the project has more than {MAX_ENTRY_COUNT} files");
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, message));
        }
        Ok(subdirectories)
    }

    /// Adds a watch for the directory at `path`, and scans it. The watch is added first, so that no
    /// change between the two steps is missed.
    fn watch_and_scan(&self, path: &Path, locator: Option<&PackedFileLocator>) -> ScanResult {
        let absolute_path = self.root.join(path);
        let watch_id = self.schedule.add_watch(&absolute_path);
        let mut scan = self
            .baseline
            .find_directory(path)
            .and_then(|known_entries| {
                scan_directory(&absolute_path, known_entries, &self.excluded_paths).ok()
            });
        if let Some(scan) = &mut scan
            && let Some(locator) = locator
        {
            scan.extract_packed_files(&absolute_path, locator);
        }
        ScanResult { watch_id, scan }
    }

    /// Applies the `scan` of `directory`, and adds those that must be scanned to `subdirectories`.
    fn apply_scan(
        &mut self,
        directory: &Path,
        scan: DirectoryScan,
        refresh: &mut Refresh,
        subdirectories: &mut Vec<PathBuf>,
    ) {
        if scan.has_repository && !directory.is_empty() {
            self.locate_packed_files(directory, refresh);
        }
        self.baseline.add_entries(directory, scan.packed_entries);
        for name in scan.removed_names {
            self.remove_entry(directory.join(name), refresh);
        }
        for name in scan.known_subdirectories {
            let path = directory.join(name);
            if !self.schedule.was_scanned(&path) {
                subdirectories.push(path);
            }
        }
        for entry in scan.updated_entries {
            subdirectories.extend(self.update_entry(
                directory,
                &entry.name,
                entry.metadata,
                refresh,
            ));
        }
    }

    /// Updates the entry `name` of `directory`. Returns its path if it is a new directory to scan.
    fn update_entry(
        &mut self,
        directory: &Path,
        name: &OsStr,
        metadata: Metadata,
        refresh: &mut Refresh,
    ) -> Option<PathBuf> {
        let path = directory.join(name);
        if name == ".gitignore" {
            self.ignore_rules = IgnoreRules::new(&self.root);
        }
        let mut new_directory = None;
        let state = if name == ".git" {
            read_repository_state(&self.root.join(directory))
        } else if !metadata.is_dir() {
            self.remove_descendants(&path, refresh);
            refresh.pending_files.push(PendingFile { path, metadata });
            return None;
        } else if self.is_skipped_directory(&path) {
            FileState::from_unsaved(&metadata)
        } else {
            // A new directory that reuses the inode of a removed one is found by that one's watch.
            if !self
                .baseline
                .find_entry(&path)
                .is_some_and(|entry| is_same_directory(entry, &metadata))
            {
                new_directory = Some(path.clone());
            }
            self.baseline.add_directory(&path);
            FileState::read_without_content(&self.root.join(&path), &metadata)
        };
        let entry = refresh.create_entry(&metadata, state);
        if let Some(change) = self.replace_entry(path, Some(entry), refresh) {
            refresh.add_change(change);
        }
        new_directory
    }

    fn is_skipped_directory(&mut self, path: &Path) -> bool {
        self.schedule.get_total_entry_count() > MAX_ENTRY_COUNT_WITH_IGNORED
            && !self.baseline.contains_directory(path)
            && self
                .ignore_rules
                .find_ignored_ancestor(path, EntryKind::Directory)
                .is_some()
    }

    fn update_file(&mut self, loaded_file: LoadedFile, refresh: &mut Refresh) {
        let PendingFile { path, metadata } = loaded_file.file;
        let mut entry = refresh.create_entry(&metadata, loaded_file.state);
        let previous_entry = self.baseline.find_entry(&path);
        let mut is_moved = false;
        // An unchanged file may be within the budget of one refresh, but not of another.
        if let Some(previous_entry) = previous_entry
            && previous_entry.state.is_restorable() != entry.state.is_restorable()
            && (previous_entry.fingerprint == entry.fingerprint
                || previous_entry.state.as_loaded() == Some(&FileState::from_unsaved(&metadata)))
        {
            entry.state = previous_entry.state.clone();
        } else {
            is_moved = previous_entry.is_none_or(|previous_entry| {
                previous_entry.fingerprint.inode != entry.fingerprint.inode
            }) && get_link_count(&metadata) == 1
                && get_birth_time_ns(&metadata)
                    .is_some_and(|birth_ns| Some(birth_ns) < refresh.call_start_ns);
        }
        if let Some(change) = self.replace_entry(path, Some(entry), refresh) {
            refresh.add_change(FileChange { is_moved, ..change });
        }
    }

    fn remove_entry(&mut self, path: PathBuf, refresh: &mut Refresh) {
        self.remove_descendants(&path, refresh);
        if let Some(change) = self.replace_entry(path, /* entry */ None, refresh) {
            refresh.add_change(change);
        }
    }

    /// Sets or removes the entry at `path`. Returns the change if a call is running.
    fn replace_entry(
        &mut self,
        path: PathBuf,
        entry: Option<BaselineEntry>,
        refresh: &Refresh,
    ) -> Option<FileChange> {
        if refresh.call_start_ns.is_none() {
            self.baseline.replace_entry(&path, entry);
            return None;
        }
        // A directory is removed together with its files that have not been read yet.
        if !self.baseline.contains_directory(path.parent()?) {
            return None;
        }
        let previous_entry = self.baseline.replace_entry(&path, entry.clone());
        let [before, after] = [previous_entry, entry]
            .map(|entry| entry.map_or(FileState::Absent, |entry| self.baseline.load_state(entry)));
        Some(FileChange::new(path, before, after))
    }

    fn remove_descendants(&mut self, path: &Path, refresh: &mut Refresh) {
        let Some(entries) = self.baseline.remove_directory(path) else {
            return;
        };
        self.schedule.remove_directory(path);
        for (name, entry) in entries {
            let entry_path = path.join(name);
            self.remove_descendants(&entry_path, refresh);
            if refresh.call_start_ns.is_some() {
                let before = self.baseline.load_state(entry);
                refresh.add_change(FileChange::new(entry_path, before, FileState::Absent));
            }
        }
    }
}
