//! Removes the files of a session that is not visible, because its creation or deletion is pending.

use std::fs;

use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::names::SessionFile;

/// Removes `<id>.pending`, and before it all other files of `session` unless it has `<id>.json`.
pub fn remove_pending_session(session: &SessionHandle) -> Result<()> {
    let mut paths = Vec::new();
    if !disk::path_exists(&session.get_path(SessionFile::Document)) {
        hide_in_backup(session)?;
        let journal_paths = session.get_journal_paths();
        paths.extend(SessionFile::REGULAR_FILES.map(|file| session.get_staging_path(file)));
        paths.extend([journal_paths.blobs, journal_paths.entries]);
        let files = [
            SessionFile::Directory,
            SessionFile::Document,
            SessionFile::Transcript,
            SessionFile::Log,
        ];
        paths.extend(files.map(|file| session.get_path(file)));
    }
    paths.push(session.get_path(SessionFile::PendingMarker));
    for path in &paths {
        session.get_storage().remove_stored_path(path)?;
    }
    Ok(())
}

/// Makes `session` invisible in the backup, in one rename.
fn hide_in_backup(session: &SessionHandle) -> Result<()> {
    if let Some(path) = session
        .get_storage()
        .find_backup_path(&session.get_path(SessionFile::Document))
        && disk::path_exists(&path)
    {
        let pending_name = SessionFile::PendingMarker.format_file_name(session.get_id());
        fs::rename(&path, path.with_file_name(pending_name)).with_path(&path)?;
    }
    Ok(())
}
