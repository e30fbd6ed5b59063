//! Replaces a session's two JSON files in two steps: write temporary files, then rename them.
//!
//! The files are synced only if they have no log position. Otherwise the synced log folds to them,
//! and [`SessionHandle::recover_state`] replaces one that a power failure leaves incomplete.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use harness_core::TranscriptEntry;
use harness_core::input::DOCUMENT_LIMIT;
use serde::Serialize;

use super::pending::remove_pending_session;
use super::transcript_time::TranscriptTimeUpdate;
use crate::documents::schema::{LogPosition, SessionDocument, Transcript};
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::layout::names::SessionFile;

/// With at least this many prompts, the two files are written in parallel.
const PARALLEL_WRITE_THRESHOLD: usize = 1000;

/// Whether staged files create a session or update one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StagingMode {
    /// The document is staged as [`SessionFile::PendingMarker`], which hides the session's other
    /// files.
    Create,
    Update,
}

/// `<id>.json` as it is stored.
#[derive(Serialize)]
pub struct StoredDocument<'a> {
    #[serde(flatten)]
    pub document: &'a SessionDocument,
    #[serde(rename = "log", skip_serializing_if = "Option::is_none")]
    pub log_position: Option<LogPosition>,
}

impl StoredDocument<'_> {
    fn get_durability(&self) -> Durability {
        match self.log_position {
            Some(_) => Durability::Buffered,
            None => Durability::Synced,
        }
    }
}

/// Both JSON files, written under temporary names. They are removed on drop unless they
/// were published.
pub struct StagedFiles {
    session: SessionHandle,
    mode: StagingMode,
    document_path: PathBuf,
    transcript_path: PathBuf,
    /// If this is `Some`, it updates the stored transcript, and `transcript_path` does not exist.
    time_update: Option<TranscriptTimeUpdate>,
    is_published: bool,
}

impl StagedFiles {
    fn new(session: &SessionHandle, mode: StagingMode) -> Self {
        let document_path = match mode {
            StagingMode::Create => session.get_path(SessionFile::PendingMarker),
            StagingMode::Update => session.get_staging_path(SessionFile::Document),
        };
        Self {
            session: session.clone(),
            mode,
            document_path,
            transcript_path: session.get_staging_path(SessionFile::Transcript),
            time_update: None,
            is_published: false,
        }
    }

    /// Stages only `document`, for a session whose transcript needs only `time_update`.
    pub fn write_document(
        session: &SessionHandle,
        document: &StoredDocument<'_>,
        time_update: TranscriptTimeUpdate,
    ) -> Result<Self> {
        let mut staged_files = Self::new(session, StagingMode::Update);
        staged_files.time_update = Some(time_update);
        write_json(
            &staged_files.document_path,
            document,
            document.get_durability(),
        )?;
        Ok(staged_files)
    }

    pub fn write_files<Entries: AsRef<[TranscriptEntry]> + Serialize + Sync>(
        session: &SessionHandle,
        mode: StagingMode,
        document: &StoredDocument<'_>,
        transcript: &Transcript<Entries>,
    ) -> Result<Self> {
        let staged_files = Self::new(session, mode);
        let durability = document.get_durability();
        let write_document = || write_json(&staged_files.document_path, document, durability);
        let write_transcript = || write_json(&staged_files.transcript_path, transcript, durability);
        if transcript.entries.as_ref().len() >= PARALLEL_WRITE_THRESHOLD {
            let (document_result, transcript_result) =
                rayon::join(write_document, write_transcript);
            document_result.and(transcript_result)?;
        } else {
            write_document()?;
            write_transcript()?;
        }
        Ok(staged_files)
    }

    /// Renames the files into place. The document is last, because it contains the log position.
    pub fn publish_files(mut self) -> Result<()> {
        match &self.time_update {
            Some(update) => update.overwrite_time()?,
            None => self.rename_file(&self.transcript_path, SessionFile::Transcript)?,
        }
        self.rename_file(&self.document_path, SessionFile::Document)?;
        self.is_published = true;
        let storage = self.session.get_storage();
        for file in SessionFile::REGULAR_FILES {
            storage.back_up_file(&self.session.get_path(file), Durability::Synced);
        }
        match self.mode {
            StagingMode::Create => storage.sync_directory(),
            // If a crash loses these renames, the next write rebuilds the files from the log.
            StagingMode::Update => Ok(()),
        }
    }

    fn rename_file(&self, staging_path: &Path, file: SessionFile) -> Result<()> {
        let path = self.session.get_path(file);
        fs::rename(staging_path, &path).with_path(&path)
    }
}

impl Drop for StagedFiles {
    fn drop(&mut self) {
        if self.is_published {
            return;
        }
        drop(fs::remove_file(&self.transcript_path));
        match self.mode {
            StagingMode::Create => drop(remove_pending_session(&self.session)),
            StagingMode::Update => drop(fs::remove_file(&self.document_path)),
        }
    }
}

fn write_json(path: &Path, value: &impl Serialize, durability: Durability) -> Result<()> {
    let result = disk::write_file(path, durability, |file| {
        serde_json::to_writer_pretty(&mut *file, value)?;
        file.write_all(b"\n")?;
        // Reject a file that readers would reject.
        DOCUMENT_LIMIT.check_size(file.stream_position()?)
    });
    result.with_path(path)
}
