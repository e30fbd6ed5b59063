//! Computes the file changes of a session, as contents to compare.

use std::path::{Path, PathBuf};

use crate::documents::excerpt::EntrySelection;
use crate::error::{IoResultExt, Result, UndoDataError};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::undo::file_diff::{FileDiff, read_diff};
use crate::undo::history::SpanSelection;
use crate::undo::history_reader::read_change_history;

/// The result of [`compute_changes`].
#[derive(Clone, Debug, Default)]
pub struct ProjectChanges {
    /// Sorted by path. A path is repeated if something else changed it between two tool calls.
    pub files: Vec<FileDiff>,
    /// Changed paths that are not in `files`: their content was not saved, or a command changed
    /// them and they are ignored by git or outside the project.
    pub omitted_paths: Vec<PathBuf>,
    /// Describes each call or turn whose changes are not known.
    pub unrecorded_work: Vec<String>,
}

/// Computes what `session`, or only its turn `turn_index`, changed in the project at `root`.
pub fn compute_changes(
    session: &SessionHandle,
    root: &Path,
    turn_index: Option<u64>,
) -> Result<ProjectChanges> {
    let mut records = Vec::new();
    let mut is_turn_logged = false;
    session.visit_records(|record| {
        is_turn_logged |= record.turn_index == turn_index;
        if record.event.refers_to_undo_data() {
            records.push(record);
        }
    })?;
    if let Some(turn_index) = turn_index
        && !is_turn_logged
    {
        // This fails unless the turn is in a baseline, or the session has no log.
        session
            .open_transcript()?
            .select_entries(EntrySelection::Turn(turn_index))?;
    }
    let selection = turn_index.map_or(SpanSelection::All, SpanSelection::Turn);
    let history = read_change_history(session, root, &records, selection)?;
    if history.entries.is_empty() && !history.turns_without_undo_data.is_empty() {
        return Err(UndoDataError::Missing.into());
    }

    let mut changes = ProjectChanges {
        unrecorded_work: history.describe_unrecorded_work(),
        ..ProjectChanges::default()
    };
    for change in history
        .fold_changes(/* start_seq */ 0)
        .into_values()
        .flatten()
    {
        if !change.involves_content() {
            continue;
        }
        if change.is_ignored_or_external || !change.is_restorable() {
            changes.omitted_paths.push(change.path);
            continue;
        }
        // `NotFound` means that a redaction has erased the content.
        match disk::ignore_not_found(read_diff(&change, &history.contents))
            .with_path(&change.path)?
        {
            Some(diff) => changes.files.push(diff),
            None => changes.omitted_paths.push(change.path),
        }
    }
    changes.omitted_paths.dedup();
    Ok(changes)
}
