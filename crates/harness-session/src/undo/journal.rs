//! A session's recorded file changes: `snapshots/<id>.changes.jsonl`, and `<id>.blobs` beside it.
//!
//! Both files are append-only, and only the process that has the session's lease writes them.
//! They contain the user's files unmasked, so they are not part of the log and are never exported.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use blake3::Hash;

use harness_os::files::read_at;
use serde::{Deserialize, Serialize};

use super::blobs::{Blob, BlobFile, BlobLocation};
use super::file_state::{FileChange, generate_random_id};
use super::signature::{needs_signature, sign_changes};
use crate::error::{IoResultExt, Result};
use crate::handle::{JournalPaths, SessionHandle};
use crate::layout::disk::{self, Durability};
use crate::layout::link_monitor::LinkMonitor;
use crate::storage::Storage;

/// The work that an entry is part of: one tool call, hook run or rewind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// Unique within the journal.
    pub id: u64,
    /// The line of the session's log at which the work started.
    pub seq: u64,
    #[serde(rename = "turn")]
    pub turn_index: Option<u64>,
    /// For a rewind, the last line of the log that it keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewound_to_seq: Option<u64>,
}

impl Span {
    /// Creates the span of a tool call or hook run, with a random id.
    pub fn new(seq: u64, turn_index: Option<u64>) -> Self {
        Self {
            id: generate_random_id(),
            seq,
            turn_index,
            rewound_to_seq: None,
        }
    }
}

/// Whether all changes of a span are in the journal. The status of its last entry applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanStatus {
    /// It is running, or its process was killed.
    Running,
    /// As `Running`, and every change before this time, on the file system's clock, is recorded.
    RecordedUntilNs(i64),
    Complete,
    /// The project could not be scanned.
    Untracked,
}

/// One line of the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalEntry {
    pub span: Span,
    pub status: SpanStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    /// The contents that `changes` refers to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<BlobLocation>,
    /// Present if a path in `changes` needs a signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

/// Appends to the journal of one session.
#[derive(Debug)]
pub struct Journal {
    storage: Arc<Storage>,
    paths: JournalPaths,
    entries_file: File,
    entries_monitor: LinkMonitor,
    blobs: BlobFile,
    blobs_monitor: LinkMonitor,
    has_unsynced_changes: bool,
}

impl Journal {
    pub fn open_journal(session: &SessionHandle) -> Result<Self> {
        let storage = Arc::clone(session.get_storage());
        let paths = session.get_journal_paths();
        let directory = storage.get_snapshots_directory();
        disk::ensure_non_symlink_directory(&directory).with_path(&directory)?;
        let entries_file = open_for_append(&paths.entries).with_path(&paths.entries)?;
        remove_torn_line(&entries_file).with_path(&paths.entries)?;
        let blobs = BlobFile::new(open_for_append(&paths.blobs).with_path(&paths.blobs)?, []);
        Ok(Self {
            storage,
            paths,
            entries_file,
            entries_monitor: LinkMonitor::default(),
            blobs,
            blobs_monitor: LinkMonitor::default(),
            has_unsynced_changes: false,
        })
    }

    /// Appends an entry. `read_blob` supplies the contents that the journal lacks.
    pub fn append_entry(
        &mut self,
        span: Span,
        status: SpanStatus,
        changes: Vec<FileChange>,
        read_blob: impl Fn(&Hash) -> io::Result<Blob>,
    ) -> Result<()> {
        self.reopen_removed_files()?;
        let mut blobs = Vec::new();
        for hash in changes.iter().flat_map(FileChange::iter_hashes) {
            self.save_blob(&hash, &read_blob)?;
            blobs.extend(self.blobs.find_location(&hash));
        }
        let signature = match &self.storage.state_directory {
            Some(directory) if changes.iter().any(|change| needs_signature(&change.path)) => {
                sign_changes(&changes, directory)
            }
            _ => None,
        };
        self.has_unsynced_changes |= !changes.is_empty();
        let mut line = serde_json::to_vec(&JournalEntry {
            span,
            status,
            changes,
            blobs,
            signature,
        })?;
        line.push(b'\n');
        if let Err(error) = self.entries_file.write_all(&line) {
            drop(remove_torn_line(&self.entries_file));
            return Err(error).with_path(&self.paths.entries);
        }
        self.update_backup(Durability::Buffered);
        Ok(())
    }

    /// Stores the content with `hash`, unless the journal has it. The next entry must refer to it.
    pub fn save_blob(
        &mut self,
        hash: &Hash,
        read_blob: &dyn Fn(&Hash) -> io::Result<Blob>,
    ) -> Result<()> {
        if self.blobs.find_location(hash).is_some() {
            return Ok(());
        }
        let blob = read_blob(hash).with_path(&self.paths.blobs)?;
        self.blobs.insert_blobs([blob]).with_path(&self.paths.blobs)
    }

    /// Makes the appended changes durable.
    pub fn sync_changes(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_unsynced_changes) {
            self.reopen_removed_files()?;
            self.blobs.file.sync_data().with_path(&self.paths.blobs)?;
            self.entries_file
                .sync_data()
                .with_path(&self.paths.entries)?;
            self.update_backup(Durability::Synced);
        }
        Ok(())
    }

    fn update_backup(&mut self, durability: Durability) {
        for (monitor, path) in [
            (&mut self.blobs_monitor, &self.paths.blobs),
            (&mut self.entries_monitor, &self.paths.entries),
        ] {
            if durability == Durability::Synced {
                monitor.request_backup_check();
            }
            monitor.update_backup(&self.storage, path, durability);
        }
    }

    /// Recreates each file from its open handle if a command has removed the store.
    fn reopen_removed_files(&mut self) -> Result<()> {
        let JournalPaths { blobs, entries } = &self.paths;
        for (file, monitor, path) in [
            (&mut self.blobs.file, &mut self.blobs_monitor, blobs),
            (&mut self.entries_file, &mut self.entries_monitor, entries),
        ] {
            if monitor
                .read_linked_size(file, path)
                .with_path(path)?
                .is_none()
            {
                self.storage.ensure_directory()?;
                *file = copy_open_file(file, path).with_path(path)?;
            }
        }
        Ok(())
    }
}

fn open_for_append(path: &Path) -> io::Result<File> {
    disk::create_private_open_options()
        .append(true)
        .create(true)
        .open(path)
}

fn copy_open_file(mut file: &File, path: &Path) -> io::Result<File> {
    if let Some(directory) = path.parent() {
        disk::ensure_non_symlink_directory(directory)?;
    }
    file.rewind()?;
    disk::write_synced_file(path, |copy| io::copy(&mut file, copy).map(drop))?;
    open_for_append(path)
}

/// Truncates `file` after its last line feed.
fn remove_torn_line(file: &File) -> io::Result<()> {
    let size = file.metadata()?.len();
    let mut valid_size = size;
    let mut buffer = [0; 4096];
    while valid_size > 0 {
        let length = valid_size.min(buffer.len() as u64);
        let block = &mut buffer[..length as usize];
        valid_size -= length;
        read_at(file, block, valid_size)?;
        if let Some(index) = memchr::memrchr(b'\n', block) {
            valid_size += index as u64 + 1;
            break;
        }
    }
    if valid_size < size {
        file.set_len(valid_size)?;
    }
    Ok(())
}
