//! Opens a session's log for writing, and replaces it.

use std::fs;
use std::io::{self, Write};

use crate::backup::files::{link_missing_files, restore_file};
use crate::error::{Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::layout::lock::{AppendLock, Lease};
use crate::layout::names::SessionFile;
use crate::log::encoder::{ByteSink, LogEncoder};
use crate::log::file::Log;

/// Restores the session from the backup and opens its log. Returns `None` if it has no log.
pub fn open_writable_log(session: &SessionHandle) -> Result<Option<Log>> {
    restore_from_backup(session)?;
    Log::open_writable(session.get_id(), session.get_path(SessionFile::Log))
}

/// Restores the files of `session` that only the backup has.
pub fn restore_from_backup(session: &SessionHandle) -> Result<()> {
    let storage = session.get_storage();
    if storage.backup.is_none() {
        return Ok(());
    }
    storage.ensure_directory()?;
    if session.has_file(SessionFile::PendingMarker) {
        return Ok(());
    }
    let journal_paths = session.get_journal_paths();
    // `<id>.json` is the last of these, as when a session is created.
    let session_paths = SessionFile::REGULAR_FILES.map(|file| session.get_path(file));
    for path in [journal_paths.entries, journal_paths.blobs]
        .iter()
        .chain(&session_paths)
    {
        if let Some(backup_path) = storage.find_backup_path(path) {
            restore_file(&backup_path, path).with_path(path)?;
        }
    }
    let directory = session.get_path(SessionFile::Directory);
    if let Some(backup_directory) = storage.find_backup_path(&directory) {
        link_missing_files(&backup_directory, &directory).with_path(&directory)?;
    }
    Ok(())
}

/// Atomically replaces the log with the lines that `write_lines` encodes, under a new hash chain,
/// and opens the new log. The guards prove that no turn is running and that no other process is
/// appending.
pub fn rewrite_log(
    session: &SessionHandle,
    _lease: &Lease,
    _append_lock: &AppendLock,
    write_lines: impl FnOnce(&mut LogEncoder, &mut ByteSink<'_>) -> Result<()>,
) -> Result<Log> {
    let storage = session.get_storage();
    let staging_path = session.get_staging_path(SessionFile::Log);
    let mut encode_result = Ok(());
    let write_result = disk::write_synced_file(&staging_path, |file| {
        let mut write_bytes = |bytes: &[u8]| file.write_all(bytes).with_path(&staging_path);
        encode_result = write_lines(&mut LogEncoder::default(), &mut write_bytes);
        match encode_result {
            Ok(()) => Ok(()),
            // This removes the staged file.
            Err(_) => Err(io::ErrorKind::Other.into()),
        }
    });
    encode_result?;
    write_result.with_path(&staging_path)?;
    // The backup must not keep text that a redaction removes.
    for file in SessionFile::REGULAR_FILES.into_iter().rev() {
        storage.remove_backup_path(&session.get_path(file))?;
    }
    let path = session.get_path(SessionFile::Log);
    fs::rename(staging_path, &path).with_path(&path)?;
    storage.sync_directory()?;
    storage.back_up_file(&path, Durability::Synced);
    open_writable_log(session)?.ok_or_else(|| Error::NotFound(session.get_id().to_string()))
}
