//! Updates a transcript's `updated_at_ms` without rewriting the file.
//!
//! The end of a turn changes nothing else in a transcript. The new number has as many digits as the
//! old one, so the file is valid JSON at every moment.

use std::fs::File;
use std::path::PathBuf;

use harness_os::files::write_at;
use memchr::memmem;

use crate::documents::schema::SessionDocument;
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::names::SessionFile;

const TIME_PREFIX: &str = "\n  \"updated_at_ms\": ";

/// A prepared write to an open transcript.
pub struct TranscriptTimeUpdate {
    file: File,
    path: PathBuf,
    offset: u64,
    digits: String,
}

impl TranscriptTimeUpdate {
    /// Prepares to replace `stored_time_ms` with the time of `document`, in the transcript that this
    /// process has written. Returns `None` if the file must be rewritten instead.
    pub fn new(
        session: &SessionHandle,
        stored_time_ms: u64,
        document: &SessionDocument,
    ) -> Option<Self> {
        let digits = document.updated_at_ms.to_string();
        if digits.len() != stored_time_ms.to_string().len() {
            return None;
        }
        let header = serde_json::to_vec_pretty(&document.to_transcript(())).ok()?;
        let offset = memmem::find(&header, TIME_PREFIX.as_bytes())? + TIME_PREFIX.len();
        let path = session.get_path(SessionFile::Transcript);
        Some(Self {
            file: disk::create_private_open_options().open(&path).ok()?,
            path,
            offset: offset as u64,
            digits,
        })
    }

    pub fn overwrite_time(&self) -> Result<()> {
        write_at(&self.file, self.digits.as_bytes(), self.offset).with_path(&self.path)
    }
}
