//! Validates the summaries of one cache file against their logs, and replaces the stale ones.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use harness_session::{FileFingerprint, get_now_ms};

use super::file::{CacheReader, CacheWriter, IndexEntry, LogVersion, compute_checksum};
use super::prefix::compute_prefix_checksum;
use crate::source_session::SourceSession;

/// Separates the agent's name from the absolute path in a key.
const KEY_SEPARATOR: &str = ":";

/// The stored summary of a log.
pub enum CachedSummary {
    /// The log is unchanged.
    Complete(Vec<u8>),
    /// Lines were appended to the log, which had `size_bytes`.
    Prefix {
        summary: Vec<u8>,
        size_bytes: u64,
    },
    Missing,
}

struct StoredEntry {
    entry: IndexEntry,
    /// The listing has shown that the log is unchanged, or has grown.
    is_confirmed: AtomicBool,
    is_replaced: AtomicBool,
}

/// The summaries of one kind, for the duration of one query. Only their index is in memory.
pub struct SummaryTable {
    reader: Option<CacheReader>,
    stored_entries: HashMap<String, StoredEntry>,
    writer: Mutex<CacheWriter>,
    /// The number of bytes of logs that only the summaries in `writer` cover.
    summarized_bytes: AtomicU64,
    reread_limit_bytes: u64,
    build_id: u64,
    working_directory: PathBuf,
    /// Precedes the fingerprints of all sessions.
    opened_ms: u64,
}

impl SummaryTable {
    pub fn open_table(path: PathBuf, reread_limit_bytes: u64) -> io::Result<Self> {
        // Another build can have other readers, or another layout of summaries.
        let executable = env::current_exe()?.metadata()?;
        let build_id = compute_checksum((executable.len(), executable.modified()?));
        let (reader, index) = CacheReader::open_file(&path, build_id).unzip();
        let stored_entries = index.unwrap_or_default().into_iter().map(|(key, entry)| {
            let stored_entry = StoredEntry {
                entry,
                is_confirmed: AtomicBool::new(false),
                is_replaced: AtomicBool::new(false),
            };
            (key, stored_entry)
        });
        Ok(Self {
            reader,
            stored_entries: stored_entries.collect(),
            writer: Mutex::new(CacheWriter::new(path)),
            summarized_bytes: AtomicU64::new(0),
            reread_limit_bytes,
            build_id,
            working_directory: env::current_dir()?,
            opened_ms: get_now_ms(),
        })
    }

    fn create_key(&self, session: &SourceSession<'_>) -> Option<String> {
        let path = self.working_directory.join(&session.descriptor.path);
        Some([session.source.get_agent(), KEY_SEPARATOR, path.to_str()?].concat())
    }

    pub fn find_summary(&self, session: &SourceSession<'_>) -> CachedSummary {
        self.read_valid_summary(session)
            .unwrap_or(CachedSummary::Missing)
    }

    fn read_valid_summary(&self, session: &SourceSession<'_>) -> Option<CachedSummary> {
        let reader = self.reader.as_ref()?;
        let fingerprint = session.descriptor.fingerprint?;
        let stored_entry = self.stored_entries.get(&self.create_key(session)?)?;
        let version = stored_entry.entry.version;
        if !is_same_or_grown(fingerprint, version) {
            return None;
        }
        let summary = reader.read_summary(&stored_entry.entry)?;
        stored_entry.is_confirmed.store(true, Ordering::Relaxed);
        if fingerprint == version.fingerprint {
            return Some(CachedSummary::Complete(summary));
        }
        let expected_checksum = version.prefix_checksum?;
        let size_bytes = version.fingerprint.get_size();
        let checksum = compute_prefix_checksum(&session.descriptor.path, fingerprint, size_bytes)?;
        (checksum == expected_checksum).then_some(CachedSummary::Prefix {
            summary,
            size_bytes,
        })
    }

    /// Whether no earlier query has left a valid file.
    pub fn is_new(&self) -> bool {
        self.reader.is_none()
    }

    /// Counts `session` towards the size at which the file is saved, without storing a summary.
    pub fn defer_summary(&self, session: &SourceSession<'_>) {
        self.summarized_bytes
            .fetch_add(session.descriptor.size_bytes, Ordering::Relaxed);
    }

    /// Whether a summary of `session` can be used after an append. Most logs never change again, so
    /// that is prepared only after the first change.
    pub fn can_extend_summary(&self, session: &SourceSession<'_>) -> bool {
        session.descriptor.size_bytes >= self.reread_limit_bytes
            && self
                .create_key(session)
                .is_some_and(|key| self.stored_entries.contains_key(&key))
    }

    /// Stores the `summary` of a read that started at `start_offset` and reached the end of the log.
    pub fn store_summary(
        &self,
        session: &SourceSession<'_>,
        start_offset: u64,
        summary: &[u8],
        is_extensible: bool,
    ) {
        let descriptor = &session.descriptor;
        let fingerprint = descriptor
            .fingerprint
            .and_then(|fingerprint| fingerprint.get_stable_fingerprint(self.opened_ms));
        let Some((fingerprint, key)) = fingerprint.zip(self.create_key(session)) else {
            return;
        };
        let size_bytes = fingerprint.get_size();
        let mut prefix_checksum = None;
        if is_extensible && self.can_extend_summary(session) {
            prefix_checksum = compute_prefix_checksum(&descriptor.path, fingerprint, size_bytes);
            // A line is being written. The earlier summary is retained, because it can be extended.
            if prefix_checksum.is_none() && start_offset > 0 {
                return;
            }
        }
        if let Some(stored_entry) = self.stored_entries.get(&key) {
            stored_entry.is_replaced.store(true, Ordering::Relaxed);
        }
        self.summarized_bytes
            .fetch_add(size_bytes.saturating_sub(start_offset), Ordering::Relaxed);
        let version = LogVersion {
            fingerprint,
            prefix_checksum,
        };
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        writer.add_summary(key, version, summary);
    }

    /// Replaces the file if it has the summary of a deleted or rewritten log, or if the new
    /// summaries save more time than the write takes.
    pub fn save_table(self) {
        let mut writer = self
            .writer
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let mut has_obsolete_entry = false;
        let mut retained_entries = Vec::with_capacity(self.stored_entries.len());
        for (key, stored_entry) in self.stored_entries {
            let is_confirmed = stored_entry.is_confirmed.into_inner();
            if stored_entry.is_replaced.into_inner() {
                has_obsolete_entry |= !is_confirmed;
            } else if is_confirmed || has_matching_log(&key, stored_entry.entry.version) {
                retained_entries.push((key, stored_entry.entry));
            } else {
                has_obsolete_entry = true;
            }
        }
        let file_bytes = self.reader.as_ref().map_or(0, |reader| reader.size_bytes);
        let saves_time =
            self.summarized_bytes.into_inner() >= file_bytes.max(self.reread_limit_bytes);
        if !has_obsolete_entry && !saves_time && !writer.has_started() {
            return;
        }
        for (key, entry) in retained_entries {
            if let Some(reader) = &self.reader
                && let Some(summary) = reader.read_summary(&entry)
            {
                writer.add_summary(key, entry.version, &summary);
            }
        }
        writer.finish_file(self.build_id);
    }
}

fn is_same_or_grown(fingerprint: FileFingerprint, version: LogVersion) -> bool {
    fingerprint == version.fingerprint || fingerprint.has_grown_from(&version.fingerprint)
}

/// Checks the log of an entry that the query did not use, such as that of another agent.
fn has_matching_log(key: &str, version: LogVersion) -> bool {
    key.split_once(KEY_SEPARATOR)
        .and_then(|(_, path)| Path::new(path).metadata().ok())
        .is_some_and(|metadata| {
            is_same_or_grown(FileFingerprint::from_metadata(&metadata), version)
        })
}
