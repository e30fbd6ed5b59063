//! The content of `<id>.json` and `<id>.transcript.json`.

use harness_core::text::SharedText;
use harness_core::{SessionId, TranscriptEntry, Usage, is_default};
use serde::{Deserialize, Serialize};

use crate::log::line::LogLine;
use crate::time::get_now_ms;

/// The times of a session, in Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timestamps {
    /// When the session was started or forked.
    pub created_at_ms: u64,
    /// When a turn last started or ended.
    pub updated_at_ms: u64,
}

/// The content of `<id>.json`. `Messages` is an [`ItemList`](crate::ItemList) where they need not be
/// in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionDocument<Messages = Vec<SharedText>> {
    /// When a stored document is read, the id in its file name replaces this one.
    pub session_id: SessionId,
    /// See [`Timestamps::created_at_ms`].
    #[serde(default = "get_now_ms")]
    pub created_at_ms: u64,
    /// See [`Timestamps::updated_at_ms`].
    #[serde(default = "get_now_ms")]
    pub updated_at_ms: u64,
    /// The prompts, oldest first.
    pub messages: Messages,
    /// The total token usage of all turns.
    #[serde(default)]
    pub usage: Usage,
    /// The name that the user gave the session. It need not be unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether pruning skips the session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// The session that this one is a fork of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<SessionId>,
    /// Present in the stored file, but never in output.
    #[serde(default, skip_serializing, rename = "log")]
    pub(crate) log_position: Option<LogPosition>,
}

impl SessionDocument {
    /// Returns both times of the document as one value.
    pub fn get_timestamps(&self) -> Timestamps {
        Timestamps {
            created_at_ms: self.created_at_ms,
            updated_at_ms: self.updated_at_ms,
        }
    }

    pub(crate) fn with_messages<Messages>(self, messages: Messages) -> SessionDocument<Messages> {
        SessionDocument {
            session_id: self.session_id,
            created_at_ms: self.created_at_ms,
            updated_at_ms: self.updated_at_ms,
            messages,
            usage: self.usage,
            label: self.label,
            pinned: self.pinned,
            forked_from: self.forked_from,
            log_position: self.log_position,
        }
    }

    /// Derives transcript entries from `messages`, for a session without a transcript file.
    pub(crate) fn to_entries(&self) -> Vec<TranscriptEntry> {
        (0..)
            .zip(&self.messages)
            .map(|(turn_index, prompt)| TranscriptEntry {
                turn_index,
                prompt: prompt.clone(),
            })
            .collect()
    }

    /// Creates the transcript of this session that contains `entries`.
    pub(crate) fn to_transcript<E>(&self, entries: E) -> Transcript<E> {
        Transcript {
            session_id: self.session_id.clone(),
            created_at_ms: self.created_at_ms,
            updated_at_ms: self.updated_at_ms,
            entries,
        }
    }
}

/// The content of `<id>.transcript.json`. `Entries` is a slice where a copy is not needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transcript<Entries = Vec<TranscriptEntry>> {
    /// When a stored transcript is read, the id in its file name replaces this one.
    pub session_id: SessionId,
    /// See [`Timestamps::created_at_ms`].
    #[serde(default = "get_now_ms")]
    pub created_at_ms: u64,
    /// See [`Timestamps::updated_at_ms`].
    #[serde(default = "get_now_ms")]
    pub updated_at_ms: u64,
    /// The prompts with their turn indexes, which may have gaps.
    pub entries: Entries,
}

impl<Entries> Transcript<Entries> {
    pub(crate) fn get_timestamps(&self) -> Timestamps {
        Timestamps {
            created_at_ms: self.created_at_ms,
            updated_at_ms: self.updated_at_ms,
        }
    }
}

/// Identifies the last log line that the two JSON files reflect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogPosition {
    pub seq: u64,
    pub hash: String,
    /// The highest turn index ever used, which a rewind may have removed from the transcript.
    #[serde(rename = "last_turn")]
    pub last_turn_index: Option<u64>,
    /// A hash of the content of both files. It reveals a manual edit without a read of the log.
    pub digest: String,
}

impl LogPosition {
    pub fn matches_line(&self, line: &LogLine) -> bool {
        line.record.seq == self.seq && line.hash == self.hash
    }
}
