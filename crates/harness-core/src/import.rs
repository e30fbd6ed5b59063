//! What an imported session records about its source session.

use serde::{Deserialize, Serialize};

use crate::usage::Usage;

/// One import. A later import from the same source appends only the new messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Import {
    /// The selector of the source session.
    #[serde(rename = "from")]
    pub source_selector: String,
    /// The path of the source session, if its id is too short to be unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The base directory of the relative paths in the imported calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The position in the source session up to which it has been imported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<ImportCursor>,
    /// The usage of the imported turns, which is counted here if the source is deleted.
    #[serde(rename = "charges", default, skip_serializing_if = "Vec::is_empty")]
    pub usage_records: Vec<ImportedUsage>,
}

/// A position in a conversation, independent of its text and timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImportCursor {
    /// The index of the turn in the source session.
    #[serde(rename = "turn")]
    pub turn_index: Option<u64>,
    /// The number of prompts, messages and replies so far in that turn.
    pub message_count: u32,
}

/// The usage of one model request that was made in the source session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportedUsage {
    /// Identifies the request in the source and in every copy, for deduplication.
    #[serde(rename = "key")]
    pub request_key: u64,
    /// The time of the reply, in Unix milliseconds.
    #[serde(rename = "ts_ms")]
    pub timestamp_ms: u64,
    /// The model that the request was sent to.
    pub model: String,
    /// The token counts of the request.
    pub usage: Usage,
    /// The cost in US dollars, if the source recorded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}
