//! Finds the files that appear to be new, but may contain data that is older than the session.
//!
//! Such data comes from a path whose content was not saved: a very large file, or one outside the
//! project. A rewind cannot move it back, so it must not remove the file that now contains it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::file_state::{FileChange, FileState};
use super::history::{ContentSource, SpanChanges};

/// A change that a tool call made.
struct CallChange<'a> {
    span_id: u64,
    change: &'a FileChange,
}

/// The paths that one span removed or overwrote.
#[derive(Default)]
struct SpanSources<'a> {
    /// The paths of the saved files, by inode.
    saved_paths: HashMap<u64, &'a Path>,
    changed_paths: HashSet<&'a Path>,
    /// The content of one of the paths cannot be restored.
    has_lost_data: bool,
}

/// The data that tool calls have removed or overwritten, and that a rewind cannot restore.
#[derive(Default)]
struct LostData<'a> {
    sources_by_span_id: HashMap<u64, SpanSources<'a>>,
    /// The sizes of the lost files that were not empty.
    file_sizes: HashSet<u64>,
    /// The index of the last change that removed data. Any earlier command may have copied it.
    last_removal_index: Option<usize>,
}

impl<'a> LostData<'a> {
    fn from_changes(call_changes: &[CallChange<'a>], is_restored: impl Fn(&Path) -> bool) -> Self {
        let mut lost_data = Self::default();
        let mut initial_states = HashMap::new();
        for (index, &CallChange { span_id, change }) in call_changes.iter().enumerate() {
            let sources = lost_data.sources_by_span_id.entry(span_id).or_default();
            // A span has several changes to one path if it ran for several checkpoints.
            let is_first_in_span = sources.changed_paths.insert(&change.path);
            let initial_state = *initial_states.entry(&change.path).or_insert(&change.before);
            let is_preexisting_path = *initial_state != FileState::Absent;
            let is_removal = change.after == FileState::Absent;
            match &change.before {
                FileState::File(_)
                    if is_preexisting_path && is_removal && !is_restored(&change.path) =>
                {
                    sources.has_lost_data = true;
                    lost_data.last_removal_index = Some(index);
                }
                FileState::File(file) if is_first_in_span => {
                    sources.saved_paths.insert(file.inode, &change.path);
                }
                FileState::Unsaved { size, .. } if is_preexisting_path => {
                    sources.has_lost_data = true;
                    if *size > 0 {
                        lost_data.file_sizes.insert(*size);
                    }
                    if is_removal || change.has_removed_files {
                        lost_data.last_removal_index = Some(index);
                    }
                }
                FileState::Repository { .. } if is_preexisting_path && is_removal => {
                    sources.has_lost_data = true
                }
                _ => {}
            }
        }
        lost_data
    }
}

/// Returns the paths that a rewind of `entries` must keep. `is_restored` returns whether the rewind
/// restores the saved content of a path.
pub fn find_only_copies(
    entries: &[SpanChanges],
    command_span_ids: &HashSet<u64>,
    contents: &ContentSource,
    is_restored: impl Fn(&Path) -> bool,
) -> HashSet<PathBuf> {
    let call_changes: Vec<_> = entries
        .iter()
        .filter(|entry| entry.span.rewound_to_seq.is_none())
        .flat_map(|entry| {
            entry.changes.iter().map(|change| CallChange {
                span_id: entry.span.id,
                change,
            })
        })
        .collect();
    let lost_data = LostData::from_changes(&call_changes, is_restored);
    let matches_lost_file_size = |hash| {
        !lost_data.file_sizes.is_empty()
            && contents
                .read_content(hash)
                .is_ok_and(|content| lost_data.file_sizes.contains(&(content.len() as u64)))
    };

    let mut only_copies = HashSet::new();
    for (index, &CallChange { span_id, change }) in call_changes.iter().enumerate() {
        let Some(file) = change.after.as_file() else {
            continue;
        };
        let sources = &lost_data.sources_by_span_id[&span_id];
        let is_only_copy = if change.is_moved {
            sources
                .saved_paths
                .get(&file.inode)
                .is_none_or(|&source_path| only_copies.contains(source_path))
        } else {
            let precedes_removal =
                command_span_ids.contains(&span_id) && Some(index) < lost_data.last_removal_index;
            change.before == FileState::Absent
                && (sources.has_lost_data || precedes_removal || matches_lost_file_size(&file.hash))
        };
        if is_only_copy {
            only_copies.insert(change.path.clone());
        }
    }
    only_copies
}
