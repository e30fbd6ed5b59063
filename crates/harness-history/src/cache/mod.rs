//! Caches a summary of each session log, so that a repeated query reads only what has changed.
//!
//! Invariant: a summary is validated against its log on every use, so a missing, corrupt or
//! unwritable cache only costs time. No summary contains the text of a session.

mod file;
mod prefix;
mod table;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::table::{CachedSummary, SummaryTable};

const DIRECTORY_NAME: &str = "history";
/// Reading this much of a log takes less than a millisecond.
const DEFAULT_REREAD_LIMIT_BYTES: u64 = 256 << 10;

/// The location of the summaries that speed up usage reports and searches in prompts.
#[derive(Clone, Debug)]
pub struct SummaryCache {
    directory: PathBuf,
    state_directory: PathBuf,
    reread_limit_bytes: u64,
}

impl SummaryCache {
    /// Uses a subdirectory of the user's `cache_directory`, and the key in `state_directory`.
    /// Neither is accessed until a query needs it.
    pub fn new(cache_directory: &Path, state_directory: PathBuf) -> Self {
        Self {
            directory: cache_directory.join(DIRECTORY_NAME),
            state_directory,
            reread_limit_bytes: DEFAULT_REREAD_LIMIT_BYTES,
        }
    }

    /// Sets the size below which reading again is preferred: a smaller log is read from its start
    /// after an append, and the summaries of fewer bytes are not saved.
    pub fn with_reread_limit(self, reread_limit_bytes: u64) -> Self {
        Self {
            reread_limit_bytes,
            ..self
        }
    }

    /// Removes all summaries from the user's `cache_directory`.
    pub fn remove_summaries(cache_directory: &Path) -> io::Result<()> {
        let directory = cache_directory.join(DIRECTORY_NAME);
        if directory.exists() {
            fs::remove_dir_all(directory)?;
        }
        Ok(())
    }

    /// Opens the summaries of one kind. The sessions must be listed after this call.
    pub(crate) fn open_table(&self, name: &str) -> Option<SummaryTable> {
        SummaryTable::open_table(self.directory.join(name), self.reread_limit_bytes).ok()
    }

    /// Derives the user's key for `purpose`, which is not stored in the cache.
    pub(crate) fn read_key(&self, purpose: &str) -> Option<[u8; blake3::KEY_LEN]> {
        harness_session::read_or_create_key(&self.state_directory, purpose)
    }
}
