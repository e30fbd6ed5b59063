//! Writes a [`ChangeSet`] to disk, through the editor if there is one.
//!
//! Invariant: undo has recorded every file before the first is written. If a write fails, the
//! earlier ones are reverted.

use std::path::{Path, PathBuf};
use std::{fs, io};

use harness_os::attributes::FileAttributes;
use harness_os::replace;

use super::file_change::{ChangeSet, FileChange};
use crate::files::client::ClientFiles;
use crate::tool::{PlannedWrite, ToolContext, ToolError};

#[derive(Debug, thiserror::Error)]
enum WriteError {
    #[error("not written, because undo cannot record it: {0}")]
    UndoRecording(#[source] io::Error),
    #[error("{0}; the other files were restored")]
    Reverted(#[source] io::Error),
    #[error("{source}; these files remain changed, because restoring them failed: {}", paths.join(", "))]
    NotReverted {
        source: io::Error,
        paths: Vec<String>,
    },
    #[error(transparent)]
    Io(io::Error),
}

pub fn write_changes(
    change_set: &ChangeSet<'_>,
    context: &ToolContext<'_>,
) -> Result<(), ToolError> {
    let project = context.project;
    let mut changes: Vec<_> = change_set
        .changes
        .iter()
        .filter(|change| change.get_old_content().is_some() || change.get_new_content().is_some())
        .collect();
    // Deletions are last, so that a crash during a move loses no content.
    changes.sort_by_key(|change| change.get_new_content().is_none());
    for change in &changes {
        let old_content = change.get_old_content();
        let write = PlannedWrite {
            path: &change.path,
            content: change.get_new_content(),
            unsaved_content: old_content.filter(|_| change.has_unsaved_changes),
        };
        (context.before_write)(write).map_err(|error| {
            ToolError::from_file(project, &change.path, WriteError::UndoRecording(error))
        })?;
    }
    let mut created_directories = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        let Err(source) = write_change(change, change_set, &mut created_directories) else {
            continue;
        };
        let paths: Vec<_> = revert_changes(
            &changes[..index],
            &created_directories,
            context.client_files,
        )
        .into_iter()
        .map(|path| project.format_cwd_relative_path(path))
        .collect();
        let error = if !paths.is_empty() {
            WriteError::NotReverted { source, paths }
        } else if index > 0 {
            WriteError::Reverted(source)
        } else {
            WriteError::Io(source)
        };
        return Err(ToolError::from_file(project, &change.path, error));
    }
    Ok(())
}

/// Appends each directory that it creates to `created_directories`, after its parent.
fn write_change(
    change: &FileChange,
    change_set: &ChangeSet<'_>,
    created_directories: &mut Vec<PathBuf>,
) -> io::Result<()> {
    if change.get_new_content().is_some() {
        let directory = change.path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let insertion_index = created_directories.len();
        for ancestor in directory.ancestors().take_while(|path| !path.exists()) {
            created_directories.insert(insertion_index, ancestor.to_owned());
        }
        fs::create_dir_all(directory)?;
    }
    let moved_attributes = change
        .source_index
        .and_then(|index| change_set.changes[index].old_attributes.as_ref());
    set_file_state(
        change,
        change.get_new_content(),
        moved_attributes,
        change_set.context.client_files,
    )
}

/// Returns the paths that could not be restored.
fn revert_changes<'a>(
    changes: &[&'a FileChange],
    created_directories: &[PathBuf],
    client_files: Option<&ClientFiles>,
) -> Vec<&'a Path> {
    let mut unrestored_paths = Vec::new();
    for change in changes.iter().rev() {
        let has_lost_attributes =
            change.get_new_content().is_none() || change.source_index.is_some();
        let attributes = if has_lost_attributes {
            change.old_attributes.as_ref()
        } else {
            None
        };
        if set_file_state(change, change.get_old_content(), attributes, client_files).is_err() {
            unrestored_paths.push(change.path.as_path());
        }
    }
    for directory in created_directories.iter().rev() {
        // Ignore errors: the directory was not created, or another process has written to it.
        drop(fs::remove_dir(directory));
    }
    unrestored_paths
}

/// Without `content`, deletes the file. Without `attributes`, an existing file keeps its own.
fn set_file_state(
    change: &FileChange,
    content: Option<&[u8]>,
    attributes: Option<&FileAttributes>,
    client_files: Option<&ClientFiles>,
) -> io::Result<()> {
    let path = &change.path;
    match (content, attributes) {
        (None, _) => fs::remove_file(path),
        (Some(content), None) => {
            if let Some(client_files) = client_files
                && let Some(format) = change.buffer_format
                && str::from_utf8(content).is_ok()
                && client_files.write_buffer(path, content, format)?
            {
                return Ok(());
            }
            // Commands read the disk, so the file is written even if the editor has not saved it.
            replace::write_file(path, content)
        }
        (Some(content), Some(_)) => {
            replace::publish_file(replace::stage_file(path, content, attributes)?, path)
        }
    }
}
