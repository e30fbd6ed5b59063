//! Copies the files in a session's directory: long outputs, quarantined files and subagent
//! sessions.

use std::io::Write;
use std::path::PathBuf;

use harness_core::input::DOCUMENT_LIMIT;

use crate::bounded_read::BoundedRead;
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::layout::names::SessionFile;

/// Calls `visit` with the name, relative to the session's directory, and the content of each file.
pub fn visit_auxiliary_files(
    session: &SessionHandle,
    mut visit: impl FnMut(&str, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let directory = session.find_path(SessionFile::Directory);
    for path in session.list_auxiliary_files()? {
        // A running turn removes the file of a short output when the call ends.
        if let Ok(name) = path.strip_prefix(&directory)
            && let Some(content) =
                disk::ignore_not_found(DOCUMENT_LIMIT.read_file(&path)).with_path(&path)?
        {
            visit(&name.to_string_lossy(), content)?;
        }
    }
    Ok(())
}

/// Writes and syncs the file `name` in the session's directory, and returns its path.
pub fn write_auxiliary_file(
    session: &SessionHandle,
    name: &str,
    content: &[u8],
) -> Result<PathBuf> {
    let session_directory = session.get_path(SessionFile::Directory);
    let path = session_directory.join(name);
    for directory in [
        &session_directory,
        path.parent().unwrap_or(&session_directory),
    ] {
        disk::ensure_non_symlink_directory(directory).with_path(directory)?;
    }
    let storage = session.get_storage();
    // A redaction must not succeed while the backup has the old content.
    storage.remove_backup_path(&path)?;
    disk::write_synced_file(&path, |file| file.write_all(content)).with_path(&path)?;
    storage.back_up_file(&path, Durability::Synced);
    Ok(path)
}
