//! The state of one refresh of the tracker.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::PathBuf;

use super::baseline::{BaselineEntry, EntryState, StatFingerprint};
use super::content_reader::PendingFile;
use super::file_state::{FileChange, FileState};
use super::packed::file_locator::PackedFileLocator;

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;
/// The assumed resolution of a file system that records only whole seconds, such as FAT.
const COARSE_CLOCK_TICK_NS: i64 = 2 * NANOSECONDS_PER_SECOND;

/// The pending files and changes of one refresh. All times are on the file system's clock.
pub struct Refresh {
    /// When the running call started. If there is none, changes are discarded.
    pub call_start_ns: Option<i64>,
    /// The time before anything was scanned.
    pub start_ns: i64,
    pub pending_files: Vec<PendingFile>,
    /// `Some` only for the refresh that fills an empty baseline.
    pub packed_files: Option<PackedFileLocator>,
    pub scanned_directories: HashSet<PathBuf>,
    /// Some entry changed in the clock tick of `start_ns` or later, or was not read.
    pub has_recent_change: bool,
    changes: Vec<FileChange>,
    /// The inodes that were replaced with an identical file, as by `sed -i.bak` without a match.
    replaced_inodes: HashSet<u64>,
}

impl Refresh {
    pub fn new(start_ns: i64, call_start_ns: Option<i64>) -> Self {
        Self {
            call_start_ns,
            start_ns,
            pending_files: Vec::new(),
            packed_files: None,
            scanned_directories: HashSet::new(),
            has_recent_change: false,
            changes: Vec::new(),
            replaced_inodes: HashSet::new(),
        }
    }

    /// Creates the entry for a path that was read in `state`, after `metadata` was read.
    pub fn create_entry(&mut self, metadata: &Metadata, state: FileState) -> BaselineEntry {
        let fingerprint = StatFingerprint::from_metadata(metadata);
        // A nested mount may have a coarser clock than the root.
        let tick_ns = if fingerprint.change_time_ns % NANOSECONDS_PER_SECOND == 0 {
            COARSE_CLOCK_TICK_NS
        } else {
            0
        };
        let is_recent = fingerprint.change_time_ns.saturating_add(tick_ns) >= self.start_ns;
        self.has_recent_change |= is_recent;
        BaselineEntry {
            fingerprint,
            is_racy: is_recent && state.is_restorable(),
            state: EntryState::Loaded(state),
        }
    }

    /// Keeps `change`, which a running call has made, if its states differ.
    pub fn add_change(&mut self, change: FileChange) {
        if change.before != change.after {
            self.changes.push(change);
        } else if let Some(file) = change.before.as_file() {
            self.replaced_inodes.insert(file.inode);
        }
    }

    pub fn into_changes(mut self) -> Vec<FileChange> {
        for change in &mut self.changes {
            // A file was not moved away from a path that still has its content.
            change.is_moved &= change
                .after
                .as_file()
                .is_some_and(|file| !self.replaced_inodes.contains(&file.inode));
        }
        self.changes
    }
}
