//! Reads the prompts of a stored or converted session in bounded memory.

use std::env::temp_dir;
use std::sync::Arc;

use harness_core::text::SharedText;
use harness_core::{SessionId, TranscriptEntry, Usage};

use crate::documents::array_index::{ArrayWriter, IndexedArray};
use crate::documents::excerpt::IndexedTranscript;
use crate::documents::item_list::ItemList;
use crate::documents::schema::{SessionDocument, Timestamps};
use crate::documents::state::SessionState;
use crate::documents::summary::SessionSummary;
use crate::error::{IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::list_limit::ListLimit;

/// A session that is only read.
#[derive(Debug)]
pub enum SessionView {
    /// A session in a store. Each method reads only the file that it needs.
    Stored(SessionHandle),
    /// A session that was converted from another agent's format.
    Converted(Box<ConvertedSession>),
}

/// The two documents of a session that is in no store.
#[derive(Debug)]
pub struct ConvertedSession {
    /// Its `messages` is empty.
    document: SessionDocument,
    messages: Arc<IndexedArray>,
    entries: Arc<IndexedArray>,
}

impl SessionView {
    /// Returns the id in the store, or the one that an import would have.
    pub fn get_id(&self) -> &SessionId {
        match self {
            Self::Stored(session) => session.get_id(),
            Self::Converted(session) => &session.document.session_id,
        }
    }

    /// See [`SessionHandle::read_summary`].
    pub fn read_summary(&self) -> Result<SessionSummary> {
        match self {
            Self::Stored(session) => session.read_summary(),
            Self::Converted(session) => Ok(SessionSummary::from_document(
                &session.document,
                session.messages.count_items(),
            )),
        }
    }

    /// Opens `<id>.json`, with the prompts that are within `limit`.
    pub fn open_document(&self, limit: ListLimit) -> Result<SessionDocument<ItemList<SharedText>>> {
        match self {
            Self::Stored(session) => session.open_document(limit),
            Self::Converted(session) => {
                let messages = ItemList::from_limit(&session.messages, limit);
                Ok(session.document.clone().with_messages(messages))
            }
        }
    }

    /// See [`SessionHandle::open_transcript`].
    pub fn open_transcript(&self) -> Result<IndexedTranscript> {
        match self {
            Self::Stored(session) => session.open_transcript(),
            Self::Converted(session) => Ok(IndexedTranscript::new(
                session.document.get_timestamps(),
                Arc::clone(&session.entries),
            )),
        }
    }
}

/// Collects the prompts of a [`SessionView::Converted`]. Many megabytes of them are kept in unnamed
/// temporary files.
#[derive(Debug, Default)]
pub struct SessionViewBuilder {
    messages: ArrayWriter,
    entries: ArrayWriter,
    last_turn_index: Option<u64>,
}

impl SessionViewBuilder {
    /// Adds a masked prompt. It is in the transcript only if its turn follows that of the last.
    pub fn add_prompt(&mut self, entry: &TranscriptEntry) -> Result<()> {
        let mut result = self.messages.write_item(&entry.prompt);
        if self.last_turn_index < Some(entry.turn_index) {
            self.last_turn_index = Some(entry.turn_index);
            result = result.and(self.entries.write_item(entry));
        }
        result.or_else(|error| Err(error).with_path(&temp_dir()))
    }

    /// Returns the session `id`, which has the prompts that were added.
    pub fn into_view(
        self,
        id: &SessionId,
        timestamps: Timestamps,
        usage: Usage,
    ) -> Result<SessionView> {
        let document = SessionDocument {
            created_at_ms: timestamps.created_at_ms,
            updated_at_ms: timestamps.updated_at_ms,
            usage,
            ..SessionState::new_empty(id).document
        };
        Ok(SessionView::Converted(Box::new(ConvertedSession {
            document,
            messages: self.messages.into_array().with_path(&temp_dir())?.into(),
            entries: self.entries.into_array().with_path(&temp_dir())?.into(),
        })))
    }
}
