//! Deletes sessions.
//!
//! Invariant: a session becomes invisible in one rename, of `<id>.json` to `<id>.pending`. The next
//! prune removes the files that a crash leaves after that.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use harness_core::SessionId;

use crate::error::{Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::lock::{AppendLock, Lease, SHORT_LOCK_TIMEOUT};
use crate::layout::names::SessionFile;
use crate::listing::cache::evict_sessions;
use crate::listing::order::remove_from_order;
use crate::storage::Storage;
use crate::undo::lifecycle::release_undo_data;
use crate::write::log_file::restore_from_backup;
use crate::write::pending::remove_pending_session;

/// Deletes `session`, even if it is corrupt, and returns the paths of the JSON files that it had.
/// Fails with [`Error::Busy`] if a turn is running in it.
pub fn delete_session(session: &SessionHandle, lease_owner_name: &str) -> Result<Vec<PathBuf>> {
    let removed_paths = delete_session_if(session, lease_owner_name, SHORT_LOCK_TIMEOUT, || {
        session.is_stored()
    })?;
    release_shared_data(session.get_storage(), &[session.get_id()])?;
    removed_paths.ok_or_else(|| Error::NotFound(session.get_id().to_string()))
}

/// Deletes the files of `session` if `should_delete`, which runs under both locks, returns true.
/// The caller must then call [`release_shared_data`].
pub fn delete_session_if(
    session: &SessionHandle,
    lease_owner_name: &str,
    lease_timeout: Duration,
    should_delete: impl FnOnce() -> bool,
) -> Result<Option<Vec<PathBuf>>> {
    let store_directory = &session.get_storage().directory;
    let _lease = Lease::acquire_lock(
        store_directory,
        session.get_id(),
        lease_owner_name,
        lease_timeout,
        /* cancellation_token */ None,
    )?;
    let _append_lock = AppendLock::acquire_lock(
        store_directory,
        session.get_id(),
        /* cancellation_token */ None,
    )?;
    restore_from_backup(session)?;
    if !should_delete() {
        return Ok(None);
    }
    let json_paths = [SessionFile::Document, SessionFile::Transcript]
        .into_iter()
        .filter(|&file| session.has_file(file))
        .map(|file| session.get_path(file))
        .collect();
    let document_path = session.get_path(SessionFile::Document);
    let pending_path = session.get_path(SessionFile::PendingMarker);
    let rename_result = fs::rename(&document_path, &pending_path);
    if disk::ignore_not_found(rename_result)
        .with_path(&document_path)?
        .is_none()
    {
        disk::create_file(&pending_path).with_path(&pending_path)?;
    }
    remove_pending_session(session)?;
    Ok(Some(json_paths))
}

/// Removes the data of `deleted_ids` from the files that all sessions of the store share.
pub fn release_shared_data(storage: &Storage, deleted_ids: &[&SessionId]) -> Result<()> {
    evict_sessions(storage, deleted_ids);
    remove_from_order(storage, deleted_ids);
    storage.remove_staged_copies(deleted_ids)?;
    release_undo_data(storage, deleted_ids)
}

/// Removes the files of the creations and deletions that a crash interrupted. It ignores errors.
pub fn remove_pending_sessions(storage: &Arc<Storage>, lease_owner_name: &str) {
    for entry in disk::iter_readable_entries(&storage.directory) {
        // Another program's file may have the same suffix, but not a generated id.
        if let Some(id) = SessionFile::PendingMarker.parse_session_id_from_path(&entry.path())
            && id.is_ulid_or_uuid()
            && let Ok(_lease) = Lease::acquire_lock(
                &storage.directory,
                &id,
                lease_owner_name,
                Duration::ZERO,
                /* cancellation_token */ None,
            )
            && release_undo_data(storage, &[&id]).is_ok()
        {
            drop(remove_pending_session(&SessionHandle::new(storage, &id)));
        }
    }
}
