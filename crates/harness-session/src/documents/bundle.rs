//! A complete session as one JSON value, for transfer between stores.

use std::path::Path;

use harness_core::{AGENT_AUTHOR, Event, FORMAT_VERSION, Record, SessionId};
use harness_secrets::Masker;
use serde::{Deserialize, Serialize};

use super::bundle_files::BundleFiles;
use super::bundle_log::{BundleLog, SpilledLog};
use super::bundle_parser;
use super::schema::{SessionDocument, Transcript};
use super::state::SessionState;
use crate::error::{BundleError, Error, Result};

/// All files of a session, except its undo data. Only its two documents are in memory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bundle {
    /// The id that an import stores the session under. Both documents must have the same one.
    pub exported_session_id: SessionId,
    /// The content of `<id>.json`.
    pub session: SessionDocument,
    /// The content of `<id>.transcript.json`.
    pub transcript: Transcript,
    #[serde(default, skip_serializing_if = "BundleLog::is_empty")]
    pub(crate) events: BundleLog,
    #[serde(default, skip_serializing_if = "BundleFiles::is_empty")]
    pub(crate) files: BundleFiles,
}

impl Bundle {
    /// Reads the bundle at `path`, or from stdin if `path` is `None`. It is UTF-8 unless it starts
    /// with another byte order mark.
    pub fn read_bundle(path: Option<&Path>) -> Result<Self> {
        let origin = match path {
            Some(path) => path.display().to_string(),
            None => "stdin".to_owned(),
        };
        match bundle_parser::read_bundle(path) {
            Ok(result) => result.map_err(|source| Error::BundleUnparsable { origin, source }),
            Err(source) => Err(Error::BundleUnreadable { origin, source }),
        }
    }

    /// Creates the session `id` from `records`, which are renumbered and masked with `masker`.
    pub fn from_records(
        id: SessionId,
        records: &mut dyn Iterator<Item = Record>,
        masker: &Masker,
    ) -> Result<Self> {
        let mut records = records.peekable();
        let start_record = Record {
            seq: 1,
            timestamp_ms: records.peek().map_or(0, |record| record.timestamp_ms),
            turn_index: None,
            author: AGENT_AUTHOR.into(),
            event: Event::SessionStarted {
                session_id: id.clone(),
                format: FORMAT_VERSION,
                project: None,
            },
        };
        let mut log = SpilledLog::default();
        let mut state = SessionState::new_empty(&id);
        for (seq, mut record) in (1..).zip(std::iter::once(start_record).chain(records)) {
            record.seq = seq;
            masker.mask_event(&mut record.event);
            state.apply_record(&record);
            log.push_record(record)?;
        }
        Ok(Self {
            exported_session_id: id,
            transcript: state.document.to_transcript(state.entries),
            session: state.document,
            events: log.into(),
            files: BundleFiles::default(),
        })
    }

    /// Gives the session a newly generated id.
    pub fn with_new_id(mut self) -> Self {
        let id = SessionId::generate_id();
        self.session.session_id = id.clone();
        self.transcript.session_id = id.clone();
        self.exported_session_id = id;
        self
    }

    /// Masks the prompts and the label, because manually written documents were never masked.
    pub(crate) fn mask_documents(&mut self, masker: &Masker) {
        let prompts = self
            .transcript
            .entries
            .iter_mut()
            .map(|entry| &mut entry.prompt);
        for prompt in prompts.chain(&mut self.session.messages) {
            // A modification copies a prompt that both documents share.
            if !masker.find_secrets(prompt.as_bytes()).is_empty() {
                masker.mask_text(prompt.to_mut());
            }
        }
        if let Some(label) = &mut self.session.label {
            masker.mask_text(label);
        }
    }

    /// Checks that the two documents can be imported.
    pub(crate) fn validate_documents(&self) -> Result<(), BundleError> {
        self.validate_id("session", &self.session.session_id)?;
        self.validate_id("transcript", &self.transcript.session_id)?;
        self.validate_turn_indexes()
    }

    fn validate_id(
        &self,
        document_name: &'static str,
        actual_id: &SessionId,
    ) -> Result<(), BundleError> {
        if *actual_id == self.exported_session_id {
            return Ok(());
        }
        Err(BundleError::IdMismatch {
            document_name,
            actual_id: actual_id.clone(),
            expected_id: self.exported_session_id.clone(),
        })
    }

    fn validate_turn_indexes(&self) -> Result<(), BundleError> {
        let entries = &self.transcript.entries;
        // With a log, turn 0 may have been rewound.
        if let Some(first_entry) = entries.first()
            && first_entry.turn_index != 0
            && self.events.is_empty()
        {
            return Err(BundleError::NonzeroFirstTurn(first_entry.turn_index));
        }
        for [previous_entry, entry] in entries.array_windows() {
            if previous_entry.turn_index >= entry.turn_index {
                return Err(BundleError::UnorderedTurns {
                    previous_index: previous_entry.turn_index,
                    index: entry.turn_index,
                });
            }
        }
        Ok(())
    }
}
