//! Collects the events of one write in memory.

use std::sync::Arc;

use harness_core::text::SharedText;
use harness_core::{AGENT_AUTHOR, Event, FORMAT_VERSION, Record};
use harness_secrets::SecretKinds;

use super::reconcile::ReconciledState;
use super::staging::{StagedFiles, StagingMode, StoredDocument};
use super::transcript_time::TranscriptTimeUpdate;
use crate::documents::state::SessionState;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::log::batch::LineBatch;
use crate::log::file::Log;
use crate::storage::Storage;
use crate::time::get_now_ms;

/// Records that have been masked, numbered and encoded, but not yet written.
pub struct PendingRecords {
    storage: Arc<Storage>,
    pub batch: LineBatch,
    pub records: Vec<Record>,
    /// The kinds of secrets that were masked in `records`.
    pub masked_kinds: SecretKinds,
    /// The turn that the next record belongs to.
    pub turn_index: Option<u64>,
    /// The text that [`Transaction::push_last_prompt`] has removed from the last of `records`.
    removed_prompt: Option<SharedText>,
}

impl PendingRecords {
    /// Creates an empty list that follows the last line of `log`.
    pub fn new(storage: &Arc<Storage>, log: Option<&Log>, turn_index: Option<u64>) -> Self {
        Self {
            storage: Arc::clone(storage),
            batch: LineBatch::from_head(log.map_or_default(|log| log.get_head().clone())),
            records: Vec::new(),
            masked_kinds: SecretKinds::new(),
            turn_index,
            removed_prompt: None,
        }
    }

    /// Frees the encoded lines, and returns the complete records.
    pub fn into_records(mut self) -> Vec<Record> {
        drop(self.batch);
        if let Some(prompt) = self.removed_prompt
            && let Some(record) = self.records.last_mut()
        {
            record.event = Event::PromptReceived {
                prompt: prompt.into(),
            };
        }
        self.records
    }

    pub fn push_event(
        &mut self,
        timestamp_ms: u64,
        author: &str,
        mut event: Event,
    ) -> Result<&Record> {
        self.masked_kinds
            .extend(self.storage.masker.mask_event(&mut event));
        let record = Record {
            seq: self.batch.get_head().seq.saturating_add(1),
            timestamp_ms,
            turn_index: self.turn_index,
            author: author.to_owned(),
            event,
        };
        self.batch.push_record(&record)?;
        Ok(self.records.push_mut(record))
    }
}

/// Pending records, and the state of the JSON files after them.
pub struct Transaction {
    pub pending_records: PendingRecords,
    pub state: SessionState,
}

impl Transaction {
    /// Starts with the events that make the log fold to `reconciled_state`. `pending_records` must
    /// be empty.
    pub fn from_reconciled_state(
        mut pending_records: PendingRecords,
        reconciled_state: ReconciledState,
    ) -> Result<Self> {
        let state = reconciled_state.state;
        if pending_records.batch.get_head().seq == 0 {
            let event = Event::SessionStarted {
                session_id: state.document.session_id.clone(),
                format: FORMAT_VERSION,
                project: None,
            };
            // Not applied to `state`, which keeps its creation time.
            pending_records.push_event(get_now_ms(), AGENT_AUTHOR, event)?;
        }
        let mut transaction = Self {
            pending_records,
            state,
        };
        if reconciled_state.needs_baseline {
            transaction.push_event(AGENT_AUTHOR, transaction.state.to_baseline())?;
        }
        Ok(transaction)
    }

    pub fn push_event(&mut self, author: &str, event: Event) -> Result<()> {
        self.push_event_at(get_now_ms(), author, event)
    }

    pub fn push_event_at(&mut self, timestamp_ms: u64, author: &str, event: Event) -> Result<()> {
        let record = self
            .pending_records
            .push_event(timestamp_ms, author, event)?;
        self.state.apply_record(record);
        Ok(())
    }

    /// Adds `prompt` as the last event. Its text moves from the record to `state` until the encoded
    /// line is freed, so that a large prompt is never in memory more than twice.
    pub fn push_last_prompt(&mut self, author: &str, prompt: String) -> Result<()> {
        let pending_records = &mut self.pending_records;
        pending_records.push_event(get_now_ms(), author, Event::PromptReceived { prompt })?;
        if let Some(record) = pending_records.records.last_mut()
            && let Event::PromptReceived { prompt } = &mut record.event
        {
            let prompt = SharedText::from(std::mem::take(prompt));
            self.state.add_prompt(record, prompt.clone());
            pending_records.removed_prompt = Some(prompt);
        }
        Ok(())
    }

    /// Assigns the following events to a new turn, and returns its index.
    pub fn advance_turn(&mut self) -> Result<u64> {
        let turn_index = self.state.get_next_turn_index()?;
        self.pending_records.turn_index = Some(turn_index);
        Ok(turn_index)
    }

    /// Writes the JSON files for `state` under temporary names.
    pub fn stage_files(&self, session: &SessionHandle, mode: StagingMode) -> Result<StagedFiles> {
        let transcript = self.state.to_transcript();
        StagedFiles::write_files(session, mode, &self.to_stored_document()?, &transcript)
    }

    /// Like [`Self::stage_files`], if the stored transcript already has the entries of `state`, and
    /// the update time `stored_time_ms`.
    pub fn stage_document(
        &self,
        session: &SessionHandle,
        stored_time_ms: u64,
    ) -> Result<StagedFiles> {
        match TranscriptTimeUpdate::new(session, stored_time_ms, &self.state.document) {
            Some(update) => {
                StagedFiles::write_document(session, &self.to_stored_document()?, update)
            }
            None => self.stage_files(session, StagingMode::Update),
        }
    }

    fn to_stored_document(&self) -> Result<StoredDocument<'_>> {
        let log_head = self.pending_records.batch.get_head();
        Ok(StoredDocument {
            document: &self.state.document,
            log_position: Some(self.state.to_log_position(log_head)?),
        })
    }
}
