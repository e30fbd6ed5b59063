//! The format of a cache file: the summaries, their index, and a trailer that locates the index.
//!
//! Every part has a checksum, so a write needs no sync and no rename. A writer replaces the inode,
//! so concurrent processes never write to the same file, and a reader retains the one it opened.

use std::fs::{self, File};
use std::hash::{BuildHasher, Hash};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use foldhash::quality::FixedState;
use harness_core::input::DOCUMENT_LIMIT;
use harness_os::files::{create_private_directories, create_private_open_options, read_at};
use harness_session::FileFingerprint;
use serde::{Deserialize, Serialize};

/// The offset and the checksum of the index.
const TRAILER_BYTES: u64 = 16;
/// A writer creates its file when it has this many bytes, or when it finishes.
const WRITE_BUFFER_BYTES: usize = 1 << 20;
/// One read of a file up to this size is faster than one for each of its summaries.
const MAX_PRELOADED_BYTES: u64 = 1 << 20;

/// The state of a log when it was summarized.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LogVersion {
    pub fingerprint: FileFingerprint,
    /// Recognizes this version at the start of a longer log. `None` if the summary cannot be extended.
    pub prefix_checksum: Option<u64>,
}

/// The location of one summary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IndexEntry {
    pub version: LogVersion,
    offset: u64,
    length: u64,
    checksum: u64,
}

/// The entries of a file, each with its key.
pub type Index = Vec<(String, IndexEntry)>;

pub fn compute_checksum(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn read_range(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    DOCUMENT_LIMIT.check_size(length).ok()?;
    let mut bytes = vec![0; length as usize];
    read_at(file, &mut bytes, offset).ok()?;
    Some(bytes)
}

pub struct CacheReader {
    file: File,
    /// All summaries of a small file. Empty for a large one.
    preloaded_bytes: Vec<u8>,
    pub size_bytes: u64,
}

impl CacheReader {
    /// Returns `None` if the file is missing, is corrupt, or was written with another `build_id`.
    pub fn open_file(path: &Path, build_id: u64) -> Option<(Self, Index)> {
        // Opening a FIFO would block.
        if !path.is_file() {
            return None;
        }
        let file = create_private_open_options().write(false).open(path).ok()?;
        let size_bytes = file.metadata().ok()?.len();
        let trailer_offset = size_bytes.checked_sub(TRAILER_BYTES)?;
        let trailer = read_range(&file, trailer_offset, TRAILER_BYTES)?;
        let index_offset = u64::from_le_bytes(*trailer.first_chunk()?);
        let checksum = u64::from_le_bytes(*trailer.last_chunk()?);
        let index_length = trailer_offset.checked_sub(index_offset)?;
        let index_bytes = read_range(&file, index_offset, index_length)?;
        if compute_checksum((build_id, &index_bytes)) != checksum {
            return None;
        }
        let index = postcard::from_bytes(&index_bytes).ok()?;
        let mut preloaded_bytes = Vec::new();
        if index_offset <= MAX_PRELOADED_BYTES {
            preloaded_bytes = read_range(&file, /* offset */ 0, index_offset)?;
        }
        let reader = Self {
            file,
            preloaded_bytes,
            size_bytes,
        };
        Some((reader, index))
    }

    /// Returns `None` if the summary is corrupt.
    pub fn read_summary(&self, entry: &IndexEntry) -> Option<Vec<u8>> {
        let byte_range = entry.offset as usize..entry.offset.checked_add(entry.length)? as usize;
        let summary = match self.preloaded_bytes.get(byte_range) {
            Some(bytes) => bytes.to_vec(),
            None => read_range(&self.file, entry.offset, entry.length)?,
        };
        (compute_checksum(&summary) == entry.checksum).then_some(summary)
    }
}

pub struct CacheWriter {
    path: PathBuf,
    /// `None` until the first flush. After an error, nothing more is written.
    file: Option<io::Result<File>>,
    buffer: Vec<u8>,
    /// The number of bytes in `file` and `buffer`.
    size_bytes: u64,
    index: Index,
}

impl CacheWriter {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: None,
            buffer: Vec::new(),
            size_bytes: 0,
            index: Vec::new(),
        }
    }

    /// Whether the previous file has already been replaced.
    pub fn has_started(&self) -> bool {
        self.file.is_some()
    }

    pub fn add_summary(&mut self, key: String, version: LogVersion, summary: &[u8]) {
        let entry = IndexEntry {
            version,
            offset: self.size_bytes,
            length: summary.len() as u64,
            checksum: compute_checksum(summary),
        };
        self.index.push((key, entry));
        self.size_bytes += entry.length;
        self.buffer.extend_from_slice(summary);
        if self.buffer.len() >= WRITE_BUFFER_BYTES {
            self.flush_buffer();
        }
    }

    pub fn finish_file(mut self, build_id: u64) {
        let Ok(index_bytes) = postcard::to_vec(&self.index) else {
            return;
        };
        let checksum = compute_checksum((build_id, &index_bytes));
        self.buffer.extend(index_bytes);
        self.buffer.extend(self.size_bytes.to_le_bytes());
        self.buffer.extend(checksum.to_le_bytes());
        self.flush_buffer();
    }

    fn flush_buffer(&mut self) {
        let file = self.file.take().unwrap_or_else(|| create_file(&self.path));
        self.file = Some(file.and_then(|mut file| {
            file.write_all(&self.buffer)?;
            Ok(file)
        }));
        self.buffer.clear();
    }
}

/// Fails if another process creates `path` at the same time. Its file is then the one retained.
fn create_file(path: &Path) -> io::Result<File> {
    create_private_directories(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    drop(fs::remove_file(path));
    create_private_open_options().create_new(true).open(path)
}
