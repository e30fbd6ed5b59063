//! A session's recorded changes, and their fold into one sequence for each path.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use blake3::Hash;
use harness_core::text::format_count;

use super::blobs::{Blob, BlobFile};
use super::file_state::{ContentsByHash, FileChange};
use super::journal::{JournalEntry, Span, SpanStatus};

use super::signature::{is_valid_signature, needs_signature};

/// The saved contents that changes refer to.
#[derive(Debug, Default)]
pub struct ContentSource {
    pub blobs: Option<BlobFile>,
    /// Contents that are not in the journal.
    pub contents_in_memory: ContentsByHash,
}

impl ContentSource {
    pub fn read_content(&self, hash: &Hash) -> io::Result<Vec<u8>> {
        match (self.contents_in_memory.get(hash), &self.blobs) {
            (Some(content), _) => Ok(content.clone()),
            (None, Some(blobs)) => blobs.read_blob(hash)?.decode_content(),
            (None, None) => Err(io::Error::other("the saved content is missing")),
        }
    }

    /// Returns the stored form of a content, which is not verified if it comes from the journal.
    pub fn read_blob(&self, hash: &Hash) -> io::Result<Blob> {
        match &self.blobs {
            Some(blobs) if !self.contents_in_memory.contains_key(hash) => blobs.read_blob(hash),
            _ => Blob::encode_content(*hash, &self.read_content(hash)?),
        }
    }
}

/// The changes of one span.
#[derive(Debug)]
pub struct SpanChanges {
    pub span: Span,
    pub changes: Vec<FileChange>,
}

/// The recorded changes of some part of a session.
#[derive(Debug, Default)]
pub struct ChangeHistory {
    /// In chronological order. A span can occur more than once.
    pub entries: Vec<SpanChanges>,
    pub contents: ContentSource,
    /// The spans that may have changed more than was recorded, by id.
    pub incomplete_spans: HashMap<u64, IncompleteSpan>,
    /// The spans of commands, as opposed to those of file tools.
    pub command_span_ids: HashSet<u64>,
    /// The turns that changed files, and whose undo data is not in this store.
    pub turns_without_undo_data: BTreeSet<u64>,
    pub corrupt_line_count: usize,
    /// The paths that a rewind must not write, since this user did not record their changes.
    pub unsigned_paths: HashSet<PathBuf>,
}

/// A span that may have changed more than was recorded.
#[derive(Debug)]
pub struct IncompleteSpan {
    pub span: Span,
    pub status: SpanStatus,
}

/// Which part of a session's history to read.
#[derive(Clone, Copy, Debug)]
pub enum SpanSelection {
    All,
    /// The turn with this index.
    Turn(u64),
    /// The work that started after this line of the log.
    AfterSeq(u64),
}

impl SpanSelection {
    /// Whether the work that started at line `seq`, in the turn `turn_index`, is selected.
    pub fn contains_span(self, seq: u64, turn_index: Option<u64>) -> bool {
        match self {
            Self::All => true,
            Self::Turn(selected_index) => turn_index == Some(selected_index),
            Self::AfterSeq(start_seq) => seq > start_seq,
        }
    }
}

impl ChangeHistory {
    /// Adds `entry`, and verifies its signature with the key in `state_directory`.
    pub fn add_entry(&mut self, entry: JournalEntry, state_directory: Option<&Path>) {
        let JournalEntry {
            span,
            status,
            changes,
            signature,
            ..
        } = entry;
        if status == SpanStatus::Complete {
            self.incomplete_spans.remove(&span.id);
        } else {
            self.incomplete_spans
                .insert(span.id, IncompleteSpan { span, status });
            self.command_span_ids.insert(span.id);
        }
        let is_signed = match (signature, state_directory) {
            (Some(signature), Some(directory)) => {
                is_valid_signature(&signature, &changes, directory)
            }
            _ => false,
        };
        if !is_signed {
            let paths = changes.iter().map(|change| &change.path);
            self.unsigned_paths
                .extend(paths.filter(|path| needs_signature(path)).cloned());
        }
        self.entries.push(SpanChanges { span, changes });
    }

    /// Returns the net changes of each path after line `start_seq`, oldest first. Consecutive
    /// changes are joined, so a path has several only if something else changed it in between.
    pub fn fold_changes(&self, start_seq: u64) -> BTreeMap<PathBuf, Vec<FileChange>> {
        let mut net_changes = BTreeMap::<PathBuf, Vec<FileChange>>::new();
        // For each path, the last line whose changes a later rewind has not reverted.
        let mut last_live_seqs = HashMap::<&Path, u64>::new();
        for SpanChanges { span, changes } in self.entries.iter().rev() {
            let rewound_to_seq = span.rewound_to_seq.filter(|&seq| seq >= start_seq);
            for change in changes.iter().rev() {
                if last_live_seqs
                    .get(change.path.as_path())
                    .is_some_and(|&seq| span.seq > seq)
                {
                    continue;
                }
                match rewound_to_seq {
                    // An interrupted rewind may have missed this path, so it is reverted again.
                    Some(_) if self.incomplete_spans.contains_key(&span.id) => {}
                    Some(seq) => {
                        last_live_seqs.insert(&change.path, seq);
                    }
                    None => {
                        prepend_change(net_changes.entry(change.path.clone()).or_default(), change)
                    }
                }
            }
        }
        net_changes.retain(|_, changes| {
            changes.reverse();
            !changes.is_empty()
        });
        net_changes
    }

    /// Returns a noun phrase for each part of the selected work whose changes are not known.
    pub fn describe_unrecorded_work(&self) -> Vec<String> {
        let mut descriptions = Vec::new();
        let mut spans: Vec<_> = self.incomplete_spans.values().collect();
        spans.sort_by_key(|incomplete_span| incomplete_span.span.seq);
        for IncompleteSpan { span, status } in spans {
            let Some(turn_index) = span.turn_index else {
                continue;
            };
            let description = if *status == SpanStatus::Untracked {
                format!(
                    "what the commands of turn {turn_index} changed, \
                     since the project could not be scanned"
                )
            } else {
                format!(
                    "what event {} of turn {turn_index} may have changed in its last moment, \
                     as it did not finish",
                    span.seq
                )
            };
            descriptions.push(description);
        }
        descriptions.dedup();
        for turn_index in &self.turns_without_undo_data {
            descriptions.push(format!(
                "the changes of turn {turn_index}, whose snapshots are not in this store"
            ));
        }
        if self.corrupt_line_count > 0 {
            let lines = format_count(self.corrupt_line_count, "corrupt line");
            descriptions.push(format!("the changes in {lines} of the undo journal"));
        }
        descriptions
    }
}

/// Adds an older `change` to `changes`, which is ordered from newest to oldest.
fn prepend_change(changes: &mut Vec<FileChange>, change: &FileChange) {
    let mut joined_change = change.clone();
    if let Some(newer_change) = changes.pop_if(|newer_change| newer_change.before == change.after) {
        joined_change.after = newer_change.after;
        joined_change.is_ignored_or_external &= newer_change.is_ignored_or_external;
    }
    if joined_change.before != joined_change.after {
        changes.push(joined_change);
    }
}
