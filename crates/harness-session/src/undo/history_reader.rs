//! Reads a session's recorded changes from its journal and its git snapshots.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;

use harness_core::text::{SkippedStrings, parse_compact_json};
use harness_core::{Event, Record};

use super::blobs::BlobFile;
use super::git_snapshots::read_git_snapshots;
use super::history::{ChangeHistory, SpanSelection};
use super::journal::{JournalEntry, SpanStatus};
use super::scan::{has_change_since, list_excluded_directories};
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;

/// Reads the changes in `selection` that `session`, whose log has `records`, made below `root`.
pub fn read_change_history(
    session: &SessionHandle,
    root: &Path,
    records: &[Record],
    selection: SpanSelection,
) -> Result<ChangeHistory> {
    let mut history = ChangeHistory::default();
    read_git_snapshots(
        session.get_storage(),
        root,
        records,
        selection,
        &mut history,
    )?;
    let journaled_turn_indexes = read_journal(session, selection, &mut history)?;
    for record in records {
        if selection.contains_span(record.seq, record.turn_index)
            && let Event::ToolCompleted { changed_paths, .. } = &record.event
            && !changed_paths.is_empty()
            && let Some(turn_index) = record.turn_index
            && !journaled_turn_indexes.contains(&turn_index)
        {
            history.turns_without_undo_data.insert(turn_index);
        }
    }
    let excluded_directories = list_excluded_directories(session.get_storage());
    // An interrupted span is complete if nothing in the project changed after its last checkpoint.
    history
        .incomplete_spans
        .retain(|_, incomplete_span| match incomplete_span.status {
            SpanStatus::RecordedUntilNs(time_ns) => {
                has_change_since(root, time_ns, &excluded_directories)
            }
            _ => true,
        });
    Ok(history)
}

/// Adds the selected journal entries to `history`, and returns the indexes of all its turns.
fn read_journal(
    session: &SessionHandle,
    selection: SpanSelection,
    history: &mut ChangeHistory,
) -> Result<HashSet<u64>> {
    let storage = session.get_storage();
    let journal_paths = session.get_journal_paths();
    let mut journaled_turn_indexes = HashSet::new();
    let mut blob_locations = Vec::new();
    visit_journal_lines(session, |line| {
        let entry = parse_compact_json(line.trim_ascii_end(), SkippedStrings::Validated);
        match entry.map_or_else(|| serde_json::from_slice::<JournalEntry>(line), Ok) {
            Ok(entry) => {
                // A selection can start between a call and its result.
                journaled_turn_indexes.extend(entry.span.turn_index);
                if selection.contains_span(entry.span.seq, entry.span.turn_index) {
                    blob_locations.extend_from_slice(&entry.blobs);
                    history.add_entry(entry, storage.state_directory.as_deref());
                }
            }
            Err(_) => history.corrupt_line_count += 1,
        }
    })?;
    let blobs_file = storage.open_stored_file(&journal_paths.blobs)?;
    history.contents.blobs = blobs_file.map(|file| BlobFile::new(file, blob_locations));
    Ok(journaled_turn_indexes)
}

/// Visits each line of the journal of `session`, if it has one.
pub fn visit_journal_lines(session: &SessionHandle, mut visit: impl FnMut(&[u8])) -> Result<()> {
    let path = session.get_journal_paths().entries;
    let Some(entries_file) = session.get_storage().open_stored_file(&path)? else {
        return Ok(());
    };
    let mut reader = BufReader::new(entries_file);
    let mut line = Vec::new();
    loop {
        line.clear();
        reader.read_until(b'\n', &mut line).with_path(&path)?;
        // Stop at the end of the file, and ignore a torn last line from an interrupted append.
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        visit(&line);
    }
}
