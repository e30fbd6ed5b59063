//! Orders the recorded edits of a file, from all sessions, into a sequence of its versions.

use std::sync::Arc;

use blake3::Hash;
use foldhash::HashMap;
use harness_core::is_writing_tool;
use harness_session::{FileEdit, RecordedContent, SavedContent};

use super::renames::read_saved_text;
use super::report::LineAuthor;
use super::tracker::{Version, VersionCause};
use crate::blame::file_write::FileWrite;

/// The source of a version's content.
enum VersionContent<'a> {
    Text(&'a str),
    Saved(&'a SavedContent),
    Unknown,
}

impl VersionContent<'_> {
    fn compute_hash(&self) -> Hash {
        match self {
            Self::Text(text) => blake3::hash(text.as_bytes()),
            Self::Saved(content) => content.get_hash(),
            Self::Unknown => Hash::from([0; blake3::OUT_LEN]),
        }
    }
}

impl<'a> From<&'a RecordedContent> for VersionContent<'a> {
    fn from(content: &'a RecordedContent) -> Self {
        match content {
            RecordedContent::Absent => Self::Text(""),
            RecordedContent::Saved(content) => Self::Saved(content),
            RecordedContent::Unknown => Self::Unknown,
        }
    }
}

/// An edit, and the call that made it.
struct CallEdit<'a> {
    edit: &'a FileEdit,
    /// The write in the top-level session.
    write: &'a FileWrite,
    /// The write in the session that ran the call, which is `write` unless that is a subagent.
    call: &'a FileWrite,
    author: LineAuthor,
    /// False if the added lines come from git, or from a file whose history is unknown.
    is_authored: bool,
}

impl CallEdit<'_> {
    fn is_command(&self) -> bool {
        !is_writing_tool(&self.call.tool)
    }

    /// Whether this is a command that also recorded the edit `previous` of another session.
    fn contains_edit(&self, previous: &Self) -> bool {
        self.is_command()
            && self.write.selector != previous.write.selector
            && self.call.details.started_ms < previous.call.timestamp_ms
            && self.edit.before != previous.edit.after
    }
}

/// The versions of a file, oldest first.
#[derive(Default)]
pub struct Timeline<'a> {
    pub versions: Vec<Version>,
    /// The calls that `versions` refer to by index.
    pub authors: Vec<Arc<LineAuthor>>,
    contents: Vec<VersionContent<'a>>,
}

impl<'a> Timeline<'a> {
    /// Creates the timeline of the edits in `writes`, which ends with `current_content`.
    pub fn from_writes(writes: &'a [FileWrite], current_content: &'a str) -> Self {
        let mut timeline = Self::default();
        let edits = list_call_edits(writes);
        let mut indexes_before_span = HashMap::default();
        for (edit_index, call_edit) in edits.iter().enumerate() {
            let edit = call_edit.edit;
            let timestamp_ms = call_edit.call.timestamp_ms;
            let concurrent_edit = edits[..edit_index]
                .last()
                .filter(|previous| call_edit.contains_edit(previous));
            let mut is_authored = call_edit.is_authored;
            match concurrent_edit {
                // Two commands that run at once record each other's changes.
                Some(previous) if previous.is_command() => {
                    is_authored = false;
                    if let Some(version) = timeline.versions.last_mut() {
                        version.cause = VersionCause::Unrecorded;
                    }
                }
                Some(_) => {}
                None => timeline.push_changed_version((&edit.before).into(), timestamp_ms),
            }
            indexes_before_span.insert(edit.span_id, timeline.versions.len().saturating_sub(1));
            let cause = match edit.reverted_span_id {
                Some(span_id) => match indexes_before_span.get(&span_id) {
                    Some(&base_index) => VersionCause::Rewind(base_index),
                    None => VersionCause::Unrecorded,
                },
                None if is_authored => VersionCause::Call(edit_index),
                None => VersionCause::Unrecorded,
            };
            timeline.push_version((&edit.after).into(), cause, timestamp_ms);
        }
        let content = VersionContent::Text(current_content);
        timeline.push_version(content, VersionCause::Unrecorded, u64::MAX);
        timeline.authors = edits.into_iter().map(|edit| edit.author.into()).collect();
        timeline
    }

    /// Adds `content` as an unrecorded change, unless it is that of the last version.
    fn push_changed_version(&mut self, content: VersionContent<'a>, timestamp_ms: u64) {
        let hash = content.compute_hash();
        if self
            .versions
            .last()
            .is_none_or(|version| version.hash != hash)
        {
            self.push_version(content, VersionCause::Unrecorded, timestamp_ms);
        }
    }

    fn push_version(
        &mut self,
        content: VersionContent<'a>,
        cause: VersionCause,
        timestamp_ms: u64,
    ) {
        self.versions.push(Version {
            hash: content.compute_hash(),
            cause,
            timestamp_ms,
        });
        self.contents.push(content);
    }

    /// Reads the content of the version at `index`. `None` if it is not saved or is unreadable.
    pub fn read_version(&self, index: usize) -> Option<String> {
        match self.contents[index] {
            VersionContent::Text(text) => Some(text.to_owned()),
            VersionContent::Saved(content) => read_saved_text(content),
            VersionContent::Unknown => None,
        }
    }
}

/// Lists the edits in `writes`, oldest first.
fn list_call_edits(writes: &[FileWrite]) -> Vec<CallEdit<'_>> {
    let mut writes_by_session = HashMap::<&str, Vec<&FileWrite>>::default();
    for write in writes {
        let session_writes = writes_by_session.entry(&write.session_id).or_default();
        session_writes.push(write);
    }
    for session_writes in writes_by_session.values_mut() {
        session_writes.sort_by_key(|write| write.details.seq);
        // A rename is a write of both paths.
        session_writes.dedup_by_key(|write| write.details.seq);
    }
    let mut edits = Vec::new();
    for write in writes {
        let subagent_id = write.details.subagent_id.as_deref();
        let subagent_writes = subagent_id.and_then(|id| writes_by_session.get(id));
        add_call_edits(
            write,
            subagent_writes.map_or(&[], Vec::as_slice),
            &mut edits,
        );
    }
    // A copy, which changes no line, follows the edit of its source in the same call.
    edits.sort_by_key(|CallEdit { edit, call, .. }| {
        (call.timestamp_ms, edit.seq, edit.before == edit.after)
    });
    edits
}

/// Adds the edits of `write`. Those of a subagent are in the order of its `subagent_writes`.
fn add_call_edits<'a>(
    write: &'a FileWrite,
    subagent_writes: &[&'a FileWrite],
    edits: &mut Vec<CallEdit<'a>>,
) {
    let has_write_for_each_edit = subagent_writes.len() == write.details.edits.len();
    for (index, edit) in write.details.edits.iter().enumerate() {
        // After a removal, the file's next version follows from its last one.
        if edit.after == RecordedContent::Absent {
            continue;
        }
        let mut call = write;
        let mut author = LineAuthor::from_write(write);
        let mut restores_files = write.details.restores_files;
        if has_write_for_each_edit {
            call = subagent_writes[index];
            author = author.with_subagent_write(call);
            restores_files = call.details.restores_files;
        } else if let Some(first_write) = subagent_writes.first() {
            author.model.clone_from(&first_write.details.model);
            author.subagent_id = Some(first_write.session_id.clone());
            restores_files = subagent_writes
                .iter()
                .any(|call| call.details.restores_files);
        }
        edits.push(CallEdit {
            edit,
            write,
            call,
            author,
            is_authored: !restores_files && !edit.is_moved,
        });
    }
}
