//! Copies corrupt data into the session's directory before a write replaces it.

use std::path::{Path, PathBuf};

use harness_core::Event;
use harness_core::input::DOCUMENT_LIMIT;

use super::auxiliary_files::write_auxiliary_file;
use crate::bounded_read::BoundedRead;
use crate::documents::state::SessionState;
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::names::SessionFile;

/// The end of the name of a quarantined `<id>.json`.
pub const SESSION_FILE_SUFFIX: &str = "session.json";
const TRANSCRIPT_FILE_SUFFIX: &str = "transcript.json";

/// Stores `content` as `damaged-<hash of content>-<suffix>`, and returns its path.
pub fn quarantine_file(session: &SessionHandle, suffix: &str, content: &[u8]) -> Result<PathBuf> {
    let hash = blake3::hash(content).to_hex();
    write_auxiliary_file(
        session,
        &format!("damaged-{}-{suffix}", &hash[..12]),
        content,
    )
}

/// Quarantines each JSON file that is unreadable or differs from `state`. Returns the copies'
/// paths.
pub fn quarantine_diverged_files(
    session: &SessionHandle,
    state: &SessionState,
) -> Result<Vec<PathBuf>> {
    let is_document_current = session.parse_document_file().is_ok_and(|mut document| {
        document.log_position = None;
        document == state.document
    });
    let is_transcript_current = session
        .parse_transcript_file()
        .is_ok_and(|transcript| transcript.entries == state.entries);
    let mut paths = Vec::new();
    if !is_document_current {
        paths.extend(quarantine_if_present(
            session,
            SessionFile::Document,
            SESSION_FILE_SUFFIX,
        )?);
    }
    if !is_transcript_current {
        paths.extend(quarantine_if_present(
            session,
            SessionFile::Transcript,
            TRANSCRIPT_FILE_SUFFIX,
        )?);
    }
    Ok(paths)
}

fn quarantine_if_present(
    session: &SessionHandle,
    file: SessionFile,
    suffix: &str,
) -> Result<Option<PathBuf>> {
    let path = session.get_path(file);
    match disk::ignore_not_found(DOCUMENT_LIMIT.read_file(&path)).with_path(&path)? {
        Some(content) => quarantine_file(session, suffix, &content).map(Some),
        None => Ok(None),
    }
}

/// Creates the event that records that the data with `description` was copied to `path`.
pub fn create_quarantine_event(description: &str, path: &Path) -> Event {
    Event::DamageSetAside {
        description: description.to_owned(),
        quarantine_file: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        was_altered: false,
    }
}
