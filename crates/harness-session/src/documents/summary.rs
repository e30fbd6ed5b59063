//! The fields of a session document that a listing shows.

use harness_core::SessionId;
use serde::{Deserialize, Serialize};

use super::schema::{SessionDocument, Timestamps};

/// A session document that was read without keeping all its prompts.
#[derive(Clone, Debug)]
pub struct SessionHeader {
    /// Its `messages` contains only the first prompt.
    pub document: SessionDocument,
    /// The number of prompts in the file.
    pub message_count: usize,
}

/// One session in a listing.
// The field order is part of the format of the listing cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionSummary {
    /// The id, taken from the file name.
    pub session_id: SessionId,
    /// When the session was created and last updated.
    pub timestamps: Timestamps,
    /// The number of prompts.
    pub message_count: usize,
    /// See [`SessionDocument::label`].
    pub label: Option<String>,
    /// See [`SessionDocument::pinned`].
    pub pinned: bool,
    /// Replaces `updated_at_ms` in the sort order, if the clock was behind an earlier turn.
    #[serde(skip)]
    pub sort_key_ms: Option<u64>,
}

impl SessionSummary {
    pub(crate) fn from_document(document: &SessionDocument, message_count: usize) -> Self {
        Self {
            session_id: document.session_id.clone(),
            timestamps: document.get_timestamps(),
            message_count,
            label: document.label.clone(),
            pinned: document.pinned,
            sort_key_ms: None,
        }
    }
}
