//! Stores a bundle as a new session, atomically.

use std::sync::Arc;

use harness_core::SessionId;

use super::auxiliary_files::write_auxiliary_file;
use super::pending::remove_pending_session;
use super::staging::{StagedFiles, StagingMode, StoredDocument};
use crate::documents::bundle::Bundle;
use crate::documents::bundle_log::SpilledLog;
use crate::documents::hashed_state::{HashedDocument, HashedTranscript};
use crate::documents::schema::Transcript;
use crate::documents::state::SessionState;
use crate::error::{Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::lock::{Lease, SHORT_LOCK_TIMEOUT};
use crate::layout::names::SessionFile;
use crate::storage::Storage;

/// Stores `bundle` under its own id. `write_extra_files` runs before the session becomes visible.
/// `lease_owner_name` is recorded only in the lease.
pub fn import_bundle(
    storage: &Arc<Storage>,
    mut bundle: Bundle,
    lease_owner_name: &str,
    write_extra_files: impl FnOnce(&SessionHandle) -> Result<()>,
) -> Result<SessionId> {
    bundle.validate_documents()?;
    let log = std::mem::take(&mut bundle.events).into_spilled_log()?;
    log.validate_lines()?;
    let auxiliary_files = std::mem::take(&mut bundle.files);
    auxiliary_files.validate_files()?;
    log.check_format(&bundle.exported_session_id)?;
    bundle.mask_documents(&storage.masker);
    let session = SessionHandle::new(storage, &bundle.exported_session_id);
    // The first check avoids a wait for the lease of an existing session.
    check_id_unused(&session)?;
    storage.ensure_directory()?;
    let _lease = Lease::acquire_lock(
        &storage.directory,
        session.get_id(),
        lease_owner_name,
        SHORT_LOCK_TIMEOUT,
        /* cancellation_token */ None,
    )?;
    check_id_unused(&session)?;
    remove_pending_session(&session)?;

    let staged_files = stage_documents(&session, bundle, &log)?;
    if !log.is_empty() {
        let path = session.get_path(SessionFile::Log);
        disk::write_synced_file(&path, |file| log.write_bytes(file)).with_path(&path)?;
    }
    auxiliary_files
        .visit_files(|name, content| write_auxiliary_file(&session, name, content).map(drop))?;
    write_extra_files(&session)?;
    staged_files.publish_files()?;
    Ok(session.get_id().clone())
}

/// Fails with [`Error::AlreadyExists`] if the store has a file of `session`, unless it was left by
/// an interrupted creation or deletion.
fn check_id_unused(session: &SessionHandle) -> Result<()> {
    let has_files = SessionFile::PUBLISHED_FILES
        .into_iter()
        .any(|file| session.has_file(file));
    let is_pending =
        session.has_file(SessionFile::PendingMarker) && !session.has_file(SessionFile::Document);
    if has_files && !is_pending {
        return Err(Error::AlreadyExists(session.get_id().clone()));
    }
    Ok(())
}

/// Whether `log` folds to the documents of `bundle`.
fn matches_documents(log: &SpilledLog, bundle: &Bundle) -> bool {
    let folded_state = &log.folded_state;
    folded_state.matches_document(&HashedDocument::from_document(&bundle.session))
        && folded_state.matches_entries(&HashedTranscript::from_transcript(&bundle.transcript))
}

/// Stages the documents of `bundle`, with the position of the last line of `log` if it folds to them.
fn stage_documents(
    session: &SessionHandle,
    bundle: Bundle,
    log: &SpilledLog,
) -> Result<StagedFiles> {
    let log_head = log
        .head
        .as_ref()
        .filter(|_| matches_documents(log, &bundle));
    let state = SessionState {
        document: bundle.session,
        entries: bundle.transcript.entries,
        last_turn_index: log.folded_state.get_last_turn_index(),
    };
    let document = StoredDocument {
        document: &state.document,
        log_position: log_head
            .map(|head| state.to_log_position(head))
            .transpose()?,
    };
    let transcript = Transcript {
        created_at_ms: bundle.transcript.created_at_ms,
        updated_at_ms: bundle.transcript.updated_at_ms,
        ..state.to_transcript()
    };
    StagedFiles::write_files(session, StagingMode::Create, &document, &transcript)
}
