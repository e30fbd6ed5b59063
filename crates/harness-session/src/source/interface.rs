//! The [`Source`] trait and the values that it exchanges.

use std::collections::BTreeMap;
use std::fs::{DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use harness_core::{ImportedUsage, Record, Role, SessionId, Usage};

use super::incremental::IncrementalReader;
use crate::layout::fingerprint::FileFingerprint;
use crate::problem::Problem;
use crate::undo::file_edits::FileEdit;

/// The sessions of one agent.
pub trait Source: Send + Sync {
    /// Returns the agent's name, as used in an `AGENT:ID` selector.
    fn get_agent(&self) -> &'static str;

    /// Whether two sessions with the same id can have different records. If not, the larger one
    /// contains the smaller.
    fn copies_diverge(&self) -> bool {
        false
    }

    /// Lists the sessions, lazily and without reading them if the format allows it.
    fn list_sessions(&self) -> DescriptorIterator<'_>;

    /// Lists sessions with a `parent_id`. They include the subagents of `ancestor` at any depth, and
    /// can include others.
    fn list_subagents(&self, _ancestor: &SessionDescriptor) -> Vec<SessionDescriptor> {
        Vec::new()
    }

    /// Passes the records within `scope` to `sink`, in order. Unreadable parts are skipped and
    /// reported.
    fn read_session(
        &self,
        descriptor: &SessionDescriptor,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport;

    /// Returns the content of the session's log, if it is so small that to open the file for each of
    /// several reads would be a large part of their cost.
    fn load_small_log(&self, _descriptor: &SessionDescriptor) -> Option<Vec<u8>> {
        None
    }

    /// Like a read with [`Scope::Containing`], but can omit the records that have no text, and those
    /// that `search` counts without them.
    fn search_session(
        &self,
        descriptor: &SessionDescriptor,
        search: &dyn TextSearch,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let scope = Scope::Containing(&|json| search.find_candidate_offset(json));
        self.read_session(descriptor, scope, sink)
    }

    /// Returns a reader whose results can be cached while the session's log is unchanged.
    fn find_incremental_reader(
        &self,
        _descriptor: &SessionDescriptor,
    ) -> Option<&dyn IncrementalReader> {
        None
    }

    /// Returns the edits in the session's undo data, oldest first. With a `file_name`, it may
    /// return none if no edit is of a file with that name.
    fn read_file_edits(
        &self,
        _descriptor: &SessionDescriptor,
        _file_name: Option<&str>,
    ) -> Result<Vec<FileEdit>, Problem> {
        Ok(Vec::new())
    }
}

/// A search in one session, which examines JSON before it is decoded.
pub trait TextSearch: Sync {
    /// Returns an offset in the first part of `json` that can decode to a match.
    fn find_candidate_offset(&self, json: &[u8]) -> Option<usize>;

    /// Counts or excludes the reply or result whose text is the JSON string with this `content`.
    /// Returns false if it needs the record instead.
    fn count_or_exclude_text(&self, role: Role, timestamp_ms: u64, content: &[u8]) -> bool;
}

/// Sessions in no particular order, and a problem for each location that could not be listed.
pub type DescriptorIterator<'a> =
    Box<dyn Iterator<Item = Result<SessionDescriptor, Problem>> + Send + 'a>;

/// Identifies a session within its source.
#[derive(Clone, Debug, Default)]
pub struct SessionDescriptor {
    /// The id that the session's agent uses.
    pub id: String,
    /// The file or directory that contains the session.
    pub path: PathBuf,
    /// The size of the session's log, or 0 if it is unknown.
    pub size_bytes: u64,
    /// The modification time of `path`. Copying a file changes it, so it is only an upper bound on
    /// the time of the last record.
    pub modified_ms: u64,
    /// The state of the file when it was listed, if it exists.
    pub fingerprint: Option<FileFingerprint>,
    /// The listing has shown that the session has no directory of long outputs and subagents.
    pub lacks_auxiliary_directory: bool,
    /// The result of [`Source::load_small_log`], which reads then use instead of the file.
    pub loaded_log: Option<Arc<Vec<u8>>>,
    /// The metadata that is known without reading the log.
    pub metadata: SessionMetadata,
}

impl SessionDescriptor {
    /// Describes the session `id`, whose log is the file at `path`.
    pub fn from_path(id: impl Into<String>, path: PathBuf) -> Self {
        let file_metadata = path.metadata().ok();
        Self::from_file_metadata(id.into(), path, file_metadata)
    }

    /// Like [`Self::from_path`], but faster, because the directories are not looked up again.
    pub fn from_entry(id: String, entry: &DirEntry) -> Self {
        match entry.metadata() {
            Ok(metadata) if !metadata.is_symlink() => {
                Self::from_file_metadata(id, entry.path(), Some(metadata))
            }
            _ => Self::from_path(id, entry.path()),
        }
    }

    fn from_file_metadata(id: String, path: PathBuf, file_metadata: Option<Metadata>) -> Self {
        let mut descriptor = Self {
            id,
            path,
            ..Self::default()
        };
        if let Some(file_metadata) = file_metadata {
            descriptor.size_bytes = file_metadata.len();
            descriptor.fingerprint = Some(FileFingerprint::from_metadata(&file_metadata));
            if let Ok(modified_time) = file_metadata.modified()
                && let Ok(since_epoch) = modified_time.duration_since(UNIX_EPOCH)
            {
                descriptor.modified_ms = since_epoch.as_millis() as u64;
            }
        }
        descriptor
    }

    /// Returns `id` if a store accepts it, and otherwise a newly generated id.
    pub fn get_session_id(&self) -> SessionId {
        self.id.parse().unwrap_or_else(|_| SessionId::generate_id())
    }
}

/// The metadata that a session records. Times are in Unix milliseconds.
#[derive(Clone, Debug, Default)]
pub struct SessionMetadata {
    /// The stored title or label.
    pub title: Option<String>,
    /// The directory in which the agent ran.
    pub cwd: Option<String>,
    /// That directory with hyphens for its separators, in a format that may store nothing else.
    pub encoded_cwd: Option<String>,
    /// The first recorded time. That of a fork is not earlier than that of its parent.
    pub started_ms: Option<u64>,
    /// The last recorded time.
    pub updated_ms: Option<u64>,
    /// For a kept copy of another agent's session, the path at which the original was.
    pub original_path: Option<PathBuf>,
    /// Replaces `updated_ms` in the sort order, if the clock was behind an earlier turn.
    pub sort_key_ms: Option<u64>,
    /// Whether a tool call of another session started this one.
    pub is_subagent: bool,
    /// The id of the session that started this subagent, if another agent records it.
    pub parent_id: Option<String>,
}

impl SessionMetadata {
    /// Whether the agent ran in the directory `project` or below it.
    pub fn is_in_project(&self, project: &Path) -> bool {
        match &self.cwd {
            Some(cwd) => Path::new(cwd).starts_with(project),
            None => self.match_encoded_cwd(project) == Some(true),
        }
    }

    /// Returns whether `encoded_cwd` is the encoding of `directory`, or `None` unless only
    /// `encoded_cwd` is known. A prefix does not match, because `a-b` can be a sibling of `a`.
    pub fn match_encoded_cwd(&self, directory: &Path) -> Option<bool> {
        if self.cwd.is_some() {
            return None;
        }
        let encoded_words = split_words(self.encoded_cwd.as_deref()?);
        Some(encoded_words.eq(split_words(&directory.to_string_lossy())))
    }
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// The part of a session that a caller needs. A source may return more.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// All records. Only [`Self::Usage`] is certain to read the `usage_records` of an import.
    Full,
    /// The records in about this many bytes from the start.
    Head(u64),
    /// The records in about this many bytes from the end.
    Tail(u64),
    /// No records, only the last time in about this many bytes from the end.
    LastTimestamp(u64),
    /// Only the last prompt, at any distance from the end.
    LastPrompt,
    /// No records, only the stored title.
    Title,
    /// No records, only [`ReadReport::usage_records`].
    Usage,
    /// The records in whose raw JSON this function finds a match, whose offset it returns. A
    /// truncated tool result includes its complete output, if that is stored and has a match.
    Containing(&'a (dyn Fn(&[u8]) -> Option<usize> + Sync)),
}

/// A record and its location.
#[derive(Clone, Debug)]
pub struct SourceRecord {
    /// The record, converted to the native format if necessary.
    pub record: Record,
    /// The line number in the session's file, from 1, if it is known.
    pub line_number: Option<u64>,
    /// If false, the log has no time for the record, and its `timestamp_ms` is a substitute.
    pub has_recorded_time: bool,
    /// Whether the record was copied from the session that this one was forked from.
    pub is_inherited: bool,
}

impl SourceRecord {
    /// Creates a record that has a recorded time and is not inherited.
    pub fn new(record: Record, line_number: Option<u64>) -> Self {
        Self {
            record,
            line_number,
            has_recorded_time: true,
            is_inherited: false,
        }
    }

    /// Returns the time of the record in Unix milliseconds, if the log has one.
    pub fn get_recorded_ms(&self) -> Option<u64> {
        self.has_recorded_time.then_some(self.record.timestamp_ms)
    }
}

/// The token usage of one model request.
#[derive(Clone, Debug)]
pub struct UsageRecord {
    /// Identifies the request. Copies of the record, as in a fork, have the same key.
    pub request_key: u64,
    /// The request is known to have been made in another session.
    pub is_copy: bool,
    /// `harness` made the request, so `model` has a prefix unless it was sent to a custom server.
    pub is_native: bool,
    /// When the reply was recorded, in Unix milliseconds.
    pub timestamp_ms: u64,
    /// The name of the model.
    pub model: Arc<str>,
    /// The token counts.
    pub usage: Usage,
    /// The cost in US dollars, if the log records it.
    pub cost: Option<f64>,
}

impl From<ImportedUsage> for UsageRecord {
    fn from(imported_usage: ImportedUsage) -> Self {
        Self {
            request_key: imported_usage.request_key,
            is_copy: true,
            is_native: false,
            timestamp_ms: imported_usage.timestamp_ms,
            model: imported_usage.model.into(),
            usage: imported_usage.usage,
            cost: imported_usage.cost,
        }
    }
}

impl From<UsageRecord> for ImportedUsage {
    fn from(record: UsageRecord) -> Self {
        Self {
            request_key: record.request_key,
            timestamp_ms: record.timestamp_ms,
            model: record.model.to_string(),
            usage: record.usage,
            cost: record.cost,
        }
    }
}

/// The results of reading a session, other than its records.
#[derive(Clone, Debug, Default)]
pub struct ReadReport {
    /// The metadata that was found within the scope.
    pub metadata: SessionMetadata,
    /// `metadata.title` is the one that [`Scope::Title`] would return.
    pub has_final_title: bool,
    /// Part of the session was outside the scope.
    pub is_partial: bool,
    /// The files and lines that were skipped because they are unreadable.
    pub problems: Vec<Problem>,
    /// The records that were read, but refer to a record that the log does not contain.
    pub warnings: Vec<Problem>,
    /// Filled only for [`Scope::Usage`].
    pub usage_records: Vec<UsageRecord>,
    /// Some of `usage_records` may be requests that another agent made.
    pub has_imported_usage: bool,
    /// The number of lines of a type that the reader does not know.
    pub unknown_line_count: usize,
    /// How many items of each kind have no record.
    pub omitted_content: BTreeMap<OmittedContent, usize>,
}

/// A kind of content that a session contains, but a copy of its conversation does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OmittedContent {
    /// The summary that a compaction wrote.
    Summary,
    /// An image in a prompt or a tool result.
    Image,
    /// A message in the user's role that the agent added.
    InjectedMessage,
    /// A reasoning block, which only its own model accepts.
    Reasoning,
    /// A prompt that a rewind removed from the conversation.
    RewoundPrompt,
    /// A reply, call or result of a subagent, in the log of its parent.
    SubagentRecord,
    /// A tool result that belongs to no call.
    UnmatchedResult,
}

impl OmittedContent {
    /// Formats `count` with a noun, as in `3 reasoning blocks`.
    pub fn format_count(self, count: usize) -> String {
        let noun = match self {
            Self::Summary if count != 1 => return format!("{count} compaction summaries"),
            Self::Summary => "compaction summary",
            Self::Image => "image",
            Self::InjectedMessage => "injected message",
            Self::Reasoning => "reasoning block",
            Self::RewoundPrompt => "rewound prompt",
            Self::SubagentRecord => "subagent record",
            Self::UnmatchedResult => "unmatched tool result",
        };
        harness_core::text::format_count(count, noun)
    }
}
