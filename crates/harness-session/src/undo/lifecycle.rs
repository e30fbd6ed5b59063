//! Copies a session's undo data when it is forked or moved, and removes it when it is deleted.

use std::{fs, io};

use harness_core::SessionId;

use super::baseline::remove_baselines;
use super::git_snapshots::{copy_git_snapshots, release_git_snapshots};
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::storage::Storage;

/// Gives `destination` a copy of the undo data of `source`, which may be in another store.
pub fn copy_undo_data(source: &SessionHandle, destination: &SessionHandle) -> Result<()> {
    let storage = destination.get_storage();
    let directory = storage.get_snapshots_directory();
    let source_paths = source.get_journal_paths();
    let destination_paths = destination.get_journal_paths();
    // The entries are copied first: a running turn appends a blob before the entry that needs it.
    for (source_path, path) in [
        (source_paths.entries, destination_paths.entries),
        (source_paths.blobs, destination_paths.blobs),
    ] {
        let Some(mut source_file) = source.get_storage().open_stored_file(&source_path)? else {
            continue;
        };
        disk::ensure_non_symlink_directory(&directory).with_path(&directory)?;
        disk::write_synced_file(&path, |copy| io::copy(&mut source_file, copy).map(drop))
            .with_path(&path)?;
        storage.back_up_file(&path, Durability::Synced);
    }
    copy_git_snapshots(source, destination)
}

/// Removes the shared undo data that only the sessions `deleted_ids` needed. Their journals are
/// removed with their other files.
pub fn release_undo_data(storage: &Storage, deleted_ids: &[&SessionId]) -> Result<()> {
    if deleted_ids.is_empty() {
        return Ok(());
    }
    release_git_snapshots(storage, deleted_ids)?;
    let directory = storage.get_snapshots_directory();
    // This fails while any session has undo data.
    if disk::ignore_not_found(fs::remove_dir(&directory)).is_ok() {
        storage.remove_backup_path(&directory)?;
        remove_baselines(storage)?;
    }
    Ok(())
}
