//! Removes a text from a session's undo data.
//!
//! A saved file that contains the text is erased instead of masked, because a rewind must never
//! replace a value in the project with a placeholder.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::baseline::remove_baselines;
use super::blobs::{Blob, BlobFile};
use super::file_state::{FileChange, FileState};
use super::git_snapshots::erase_git_objects;
use super::journal::JournalEntry;
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::layout::lock::Lease;
use crate::redaction_pattern::RedactionPattern;

/// The file versions that a redaction has made unrestorable.
pub struct ErasedVersions {
    pub count: usize,
    /// The paths whose content was erased from the journal.
    pub paths: BTreeSet<PathBuf>,
}

pub fn redact_undo_data(
    session: &SessionHandle,
    _lease: &Lease,
    pattern: &RedactionPattern,
) -> Result<ErasedVersions> {
    let storage = session.get_storage();
    remove_baselines(storage)?;
    let mut erased_versions = ErasedVersions {
        count: erase_git_objects(session, pattern)?,
        paths: BTreeSet::new(),
    };
    let paths = session.get_journal_paths();
    let Some(old_lines) =
        disk::ignore_not_found(fs::read(&paths.entries)).with_path(&paths.entries)?
    else {
        return Ok(erased_versions);
    };
    let blobs_file = disk::create_private_open_options()
        .open(&paths.blobs)
        .with_path(&paths.blobs)?;
    let blobs = BlobFile::new(blobs_file, []);
    // A backup on another file system is a copy, which would still contain the text.
    storage.remove_backup_path(&paths.entries)?;
    storage.remove_backup_path(&paths.blobs)?;

    let mut new_lines = Vec::new();
    for line in old_lines.split_inclusive(|&byte| byte == b'\n') {
        let Ok(mut entry) = serde_json::from_slice::<JournalEntry>(line) else {
            new_lines.extend(line);
            continue;
        };
        redact_entry(&mut entry, &blobs, pattern, &mut erased_versions).with_path(&paths.blobs)?;
        serde_json::to_writer(&mut new_lines, &entry)?;
        new_lines.push(b'\n');
    }
    if new_lines != old_lines {
        replace_file(&paths.entries, &new_lines).with_path(&paths.entries)?;
    }
    storage.back_up_file(&paths.blobs, Durability::Synced);
    storage.back_up_file(&paths.entries, Durability::Synced);
    Ok(erased_versions)
}

fn redact_entry(
    entry: &mut JournalEntry,
    blobs: &BlobFile,
    pattern: &RedactionPattern,
    erased_versions: &mut ErasedVersions,
) -> io::Result<()> {
    for location in &entry.blobs {
        let content = blobs.read_blob_at(location).and_then(Blob::decode_content);
        if !content.is_ok_and(|content| pattern.matches_file_content(&content)) {
            continue;
        }
        blobs.erase_blob(location)?;
        erased_versions.count += 1;
        for change in &entry.changes {
            if change.iter_hashes().any(|hash| hash == location.hash) {
                erased_versions.paths.insert(change.path.clone());
            }
        }
    }
    for change in &mut entry.changes {
        if redact_paths(change, pattern) {
            erased_versions.count += 1;
        }
    }
    Ok(())
}

/// Makes `change` unrestorable if its path or a link target matches `pattern`. Returns whether
/// there was a match.
fn redact_paths(change: &mut FileChange, pattern: &RedactionPattern) -> bool {
    let has_matching_target =
        [&change.before, &change.after]
            .into_iter()
            .any(|state| match state {
                FileState::Symlink { target } => {
                    pattern.matches_file_content(target.as_os_str().as_encoded_bytes())
                }
                _ => false,
            });
    let mut path = change.path.to_string_lossy().into_owned();
    let has_match = pattern.redact_text(&mut path) || has_matching_target;
    if has_match {
        *change = FileChange::new(
            path.into(),
            FileState::new_unknown(),
            FileState::new_unknown(),
        );
    }
    has_match
}

fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut staged_file = tempfile::NamedTempFile::new_in(directory)?;
    staged_file.write_all(content)?;
    staged_file.as_file().sync_data()?;
    staged_file.persist(path)?;
    Ok(())
}
