//! One session of a source, and the metadata that can be read from its two ends.

use std::cmp::{Ordering, Reverse};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use harness_core::text::truncate_to_line;
use harness_core::{Event, SessionId};
use harness_secrets::Masker;
use harness_session::{
    ReadReport, Scope, SessionDescriptor, SessionMetadata, Source, SourceRecord, TextSearch,
};
use serde::{Deserialize, Serialize};

use crate::origin::AgentKind;
use crate::time::serialize_iso_time;

/// The numbers of bytes that are read, in turn, until a value is found.
const LAST_EVENT_WINDOW_BYTES: [u64; 4] = [2 << 10, 10 << 10, 64 << 10, 4 << 20];
const START_TIME_WINDOW_BYTES: [u64; 2] = [4 << 10, 256 << 10];
const WORKING_DIRECTORY_WINDOW_BYTES: [u64; 3] = [2 << 10, 64 << 10, 4 << 20];
const FIRST_PROMPT_WINDOW_BYTES: [u64; 4] = [16 << 10, 64 << 10, 256 << 10, 4 << 20];
/// Contains the start of the first prompt, unless other lines precede it.
const FIRST_LINES_BYTES: u64 = 256;
const MAX_TITLE_LENGTH: usize = 120;

/// A session together with the source that can read it.
#[derive(Clone)]
pub struct SourceSession<'a> {
    /// The reader for the session's format.
    pub source: &'a dyn Source,
    /// The session's id, path and size.
    pub descriptor: SessionDescriptor,
    updated_ms: OnceLock<u64>,
}

/// The description of a session in listings, search results and digests.
#[derive(Clone, Debug, Serialize)]
pub struct SessionHeader {
    /// The name of the agent that wrote the session.
    pub agent: &'static str,
    /// The id in that agent's own format.
    pub session_id: String,
    /// `AGENT:ID`, which selects the session from any directory.
    pub selector: String,
    /// The stored title or the first prompt: masked, and truncated to one line.
    pub title: String,
    /// The working directory, if the session records it.
    pub cwd: Option<String>,
    /// The time of the last event, in Unix milliseconds.
    #[serde(rename = "updated_at", serialize_with = "serialize_iso_time")]
    pub updated_ms: u64,
    /// The size of the log, or 0 for a session in a database.
    pub size_bytes: u64,
    /// The log or database file.
    pub path: String,
    /// Whether the agent has deleted the session, and `path` is the copy that `backup` kept.
    #[serde(rename = "kept", skip_serializing_if = "std::ops::Not::not")]
    pub is_kept: bool,
}

/// The start of a session. The title in `report` can be its first prompt or command.
#[derive(Default)]
struct SessionHead {
    report: ReadReport,
    has_prompt: bool,
}

/// Orders sessions that contain the same events so that the original is first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CreationOrder {
    started_ms: u64,
    file_created_ms: u64,
}

/// Orders the copies of one event so that the original is first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CopyOrder {
    /// The log states that the event happened in another session.
    pub is_known_copy: bool,
    pub session_order: CreationOrder,
}

impl<'a> SourceSession<'a> {
    /// Creates the session without reading it.
    pub fn new(source: &'a dyn Source, descriptor: SessionDescriptor) -> Self {
        Self {
            source,
            descriptor,
            updated_ms: OnceLock::new(),
        }
    }

    /// Passes the records in `scope` to `sink`, in order.
    pub fn read_records(&self, scope: Scope<'_>, sink: &mut dyn FnMut(SourceRecord)) -> ReadReport {
        self.source.read_session(&self.descriptor, scope, sink)
    }

    /// Calls `query` with this session, whose reads use no file if its log is small.
    pub(crate) fn query_loaded_log<T>(&self, query: impl FnOnce(&Self) -> T) -> T {
        let Some(content) = self.source.load_small_log(&self.descriptor) else {
            return query(self);
        };
        let mut loaded_session = self.clone();
        loaded_session.descriptor.loaded_log = Some(Arc::new(content));
        let result = query(&loaded_session);
        if let Some(&updated_ms) = loaded_session.updated_ms.get() {
            _ = self.updated_ms.set(updated_ms);
        }
        result
    }

    /// Passes to `sink` the records that can match `search`, unless that counts them itself.
    pub(crate) fn search_records(
        &self,
        search: &dyn TextSearch,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        self.source.search_session(&self.descriptor, search, sink)
    }

    /// Returns whether harness or another agent wrote the session.
    pub fn get_agent_kind(&self) -> AgentKind {
        AgentKind::from_name(self.source.get_agent())
    }

    /// Returns `AGENT:ID`, which selects the session from any directory.
    pub fn format_selector(&self) -> String {
        format!("{}:{}", self.source.get_agent(), self.descriptor.id)
    }

    /// Returns a selector with the short form of the id, if the id has one.
    pub(crate) fn format_short_selector(&self) -> String {
        match self.descriptor.id.parse::<SessionId>() {
            Ok(id) if !self.descriptor.metadata.is_subagent => {
                format!("{}:{}", self.source.get_agent(), id.get_short_id())
            }
            _ => self.format_selector(),
        }
    }

    /// Returns the time of the last event. The file's modification time is only a fallback,
    /// because copying the file changes it.
    pub fn get_updated_ms(&self) -> u64 {
        *self.updated_ms.get_or_init(|| {
            let stored_updated_ms = self.descriptor.metadata.updated_ms;
            stored_updated_ms
                .or_else(|| self.read_last_event_ms())
                .unwrap_or(self.descriptor.modified_ms)
        })
    }

    fn read_last_event_ms(&self) -> Option<u64> {
        for window_bytes in LAST_EVENT_WINDOW_BYTES {
            let report = self.read_records(Scope::LastTimestamp(window_bytes), &mut drop);
            if report.metadata.updated_ms.is_some() || !report.is_partial {
                return report.metadata.updated_ms;
            }
        }
        None
    }

    fn read_started_ms(&self) -> Option<u64> {
        for window_bytes in START_TIME_WINDOW_BYTES {
            let report = self.read_records(Scope::Head(window_bytes), &mut drop);
            if report.metadata.started_ms.is_some() || !report.is_partial {
                return report.metadata.started_ms;
            }
        }
        None
    }

    /// Returns the directory in which the agent ran, and reads as little as possible to find it.
    pub fn read_working_directory(&self) -> Option<String> {
        let listed_directory = self.descriptor.metadata.cwd.clone();
        listed_directory.or_else(|| self.read_logged_directory())
    }

    /// Like [`Self::read_working_directory`], but always reads the start of the session.
    pub fn read_logged_directory(&self) -> Option<String> {
        for window_bytes in WORKING_DIRECTORY_WINDOW_BYTES {
            let report = self.read_records(Scope::Head(window_bytes), &mut drop);
            if report.metadata.cwd.is_some() || !report.is_partial {
                return report.metadata.cwd;
            }
        }
        None
    }

    fn read_file_created_ms(&self) -> Option<u64> {
        let created_time = self.descriptor.path.metadata().ok()?.created().ok()?;
        Some(created_time.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
    }

    pub(crate) fn read_creation_order(&self) -> CreationOrder {
        CreationOrder {
            started_ms: self.read_started_ms().unwrap_or_default(),
            file_created_ms: self
                .read_file_created_ms()
                .unwrap_or(self.descriptor.modified_ms),
        }
    }

    /// A total order, so that results do not depend on the order of discovery.
    pub(crate) fn compare_newest_first(&self, other: &Self) -> Ordering {
        self.get_sort_key().cmp(&other.get_sort_key())
    }

    fn get_sort_key(&self) -> impl Ord {
        let descriptor = &self.descriptor;
        let timestamp_ms = descriptor
            .metadata
            .sort_key_ms
            .unwrap_or_else(|| self.get_updated_ms());
        (Reverse(timestamp_ms), &descriptor.id, &descriptor.path)
    }

    /// Reads the start of the session. The title in the report is the stored title, or else the
    /// first prompt, or else a command.
    pub(crate) fn read_metadata(&self) -> ReadReport {
        let mut report = self.read_through_first_prompt();
        let stored_title = self.read_records(Scope::Title, &mut drop).metadata.title;
        report.metadata.title = stored_title.or(report.metadata.title);
        report
    }

    /// Like [`Self::read_metadata`], for a log of independent lines whose `stored_title` is known.
    pub(crate) fn read_metadata_with_title(&self, stored_title: Option<String>) -> SessionMetadata {
        let mut head = self.read_head(FIRST_LINES_BYTES);
        if !head.has_prompt || head.report.metadata.cwd.is_none() {
            head.report = self.read_through_first_prompt();
        }
        let mut metadata = head.report.metadata;
        metadata.title = stored_title.or(metadata.title);
        metadata
    }

    fn read_through_first_prompt(&self) -> ReadReport {
        let mut head = SessionHead::default();
        for window_bytes in FIRST_PROMPT_WINDOW_BYTES {
            head = self.read_head(window_bytes);
            if head.has_prompt || !head.report.is_partial {
                break;
            }
        }
        head.report
    }

    fn read_head(&self, window_bytes: u64) -> SessionHead {
        let mut first_prompt = None;
        let mut command: Option<String> = None;
        let mut report = self.read_records(Scope::Head(window_bytes), &mut |source_record| {
            match source_record.record.event {
                Event::PromptReceived { prompt } if first_prompt.is_none() => {
                    first_prompt = Some(prompt)
                }
                // Replace a command without arguments, such as `/model`: it is a poor title.
                Event::MessageReceived { text }
                    if command
                        .as_ref()
                        .is_none_or(|command| !command.contains(' ')) =>
                {
                    command = Some(text);
                }
                _ => {}
            }
        });
        let has_prompt = first_prompt.is_some();
        report.metadata.title = report.metadata.title.or(first_prompt).or(command);
        SessionHead { report, has_prompt }
    }

    pub(crate) fn create_header(
        &self,
        metadata: SessionMetadata,
        masker: &Masker,
    ) -> SessionHeader {
        let title = masker.to_masked(metadata.title.unwrap_or_default());
        SessionHeader {
            agent: self.source.get_agent(),
            session_id: self.descriptor.id.clone(),
            selector: self.format_selector(),
            title: truncate_to_line(&title, MAX_TITLE_LENGTH),
            cwd: metadata.cwd,
            updated_ms: self.get_updated_ms(),
            size_bytes: self.descriptor.size_bytes,
            path: self.descriptor.path.display().to_string(),
            is_kept: self.descriptor.metadata.original_path.is_some(),
        }
    }
}
