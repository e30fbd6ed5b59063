//! The content of both JSON files, computed as a fold over the log.

use std::io::{BufWriter, Write};

use harness_core::text::SharedText;
use harness_core::{Baseline, Event, Record, SessionId, TranscriptEntry, Usage};
use serde::Serialize;
use serde::ser::Error as _;

use super::schema::{LogPosition, SessionDocument, Transcript};
use crate::error::{Error, Result};
use crate::layout::disk::IO_BUFFER_BYTES;
use crate::log::file::Log;
use crate::log::line::LogHead;

/// The length of a digest, in hexadecimal digits.
const DIGEST_LENGTH: usize = 32;

/// The content of both JSON files of a session.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionState {
    /// The content of `<id>.json`.
    pub document: SessionDocument,
    /// The entries of the transcript, in ascending order.
    pub entries: Vec<TranscriptEntry>,
    /// The highest turn index ever used. A rewind does not lower it.
    pub(crate) last_turn_index: Option<u64>,
}

impl SessionState {
    /// Raises `last_turn_index` to the index of the last of `entries`, if that is higher.
    pub(crate) fn new(
        mut document: SessionDocument,
        entries: Vec<TranscriptEntry>,
        last_turn_index: Option<u64>,
    ) -> Self {
        document.log_position = None;
        let last_turn_index = last_turn_index.max(entries.last().map(|entry| entry.turn_index));
        Self {
            document,
            entries,
            last_turn_index,
        }
    }

    /// Creates the state of the session `id` before its first record.
    pub(crate) fn new_empty(id: &SessionId) -> Self {
        let document = SessionDocument {
            session_id: id.clone(),
            created_at_ms: 0,
            updated_at_ms: 0,
            messages: Vec::new(),
            usage: Usage::default(),
            label: None,
            pinned: false,
            forked_from: None,
            log_position: None,
        };
        Self::new(document, Vec::new(), /* last_turn_index */ None)
    }

    pub(crate) fn from_records<'a>(
        id: &SessionId,
        records: impl IntoIterator<Item = &'a Record>,
    ) -> Self {
        let mut state = Self::new_empty(id);
        for record in records {
            state.apply_record(record);
        }
        state
    }

    /// Folds the readable lines of `log`.
    pub(crate) fn from_log(id: &SessionId, log: &Log) -> Result<Self> {
        let mut state = Self::new_empty(id);
        log.visit_lines(|line| state.apply_record(&line.record))?;
        Ok(state)
    }

    /// Whether both states would be written as the same JSON documents.
    pub(crate) fn has_same_documents(&self, other: &Self) -> bool {
        self.document == other.document && self.entries == other.entries
    }

    pub(crate) fn get_next_turn_index(&self) -> Result<u64> {
        let Some(last_turn_index) = self.last_turn_index else {
            return Ok(0);
        };
        last_turn_index
            .checked_add(1)
            .ok_or_else(|| Error::TurnsExhausted(self.document.session_id.clone()))
    }

    pub(crate) fn apply_record(&mut self, record: &Record) {
        let document = &mut self.document;
        document.usage += record.event.get_usage();
        self.last_turn_index = self.last_turn_index.max(record.turn_index);
        match &record.event {
            Event::SessionStarted { .. } => {
                document.created_at_ms = record.timestamp_ms;
                document.updated_at_ms = record.timestamp_ms;
            }
            Event::SessionForked { forked_from, .. } => {
                document.created_at_ms = record.timestamp_ms;
                document.updated_at_ms = record.timestamp_ms;
                document.label = None;
                document.pinned = false;
                document.forked_from = Some(forked_from.clone());
            }
            Event::Baseline(baseline) => self.apply_baseline((**baseline).clone()),
            Event::LabelChanged { label } => document.label.clone_from(label),
            Event::PinChanged { pinned } => document.pinned = *pinned,
            Event::PromptReceived { prompt } => {
                self.add_prompt(record, prompt.as_str().into());
            }
            Event::Rewound {
                removed_turn_indexes,
                restored_entries,
                ..
            } => {
                self.entries.retain(|entry| {
                    removed_turn_indexes
                        .binary_search(&entry.turn_index)
                        .is_err()
                });
                self.entries.extend_from_slice(restored_entries);
                self.entries.sort_by_key(|entry| entry.turn_index);
                document.messages = copy_prompts(&self.entries);
            }
            Event::TurnCompleted { .. } => document.updated_at_ms = record.timestamp_ms,
            _ => {}
        }
    }

    /// Applies `record`, a `PromptReceived` with the text `prompt`.
    pub(crate) fn add_prompt(&mut self, record: &Record, prompt: SharedText) {
        self.last_turn_index = self.last_turn_index.max(record.turn_index);
        let turn_index = record.turn_index.unwrap_or_default();
        if self
            .entries
            .last()
            .is_none_or(|last_entry| last_entry.turn_index < turn_index)
        {
            self.entries.push(TranscriptEntry {
                turn_index,
                prompt: prompt.clone(),
            });
        }
        self.document.messages.push(prompt);
        self.document.updated_at_ms = record.timestamp_ms;
    }

    fn apply_baseline(&mut self, baseline: Baseline) {
        let document = SessionDocument {
            session_id: self.document.session_id.clone(),
            created_at_ms: baseline.created_at_ms,
            updated_at_ms: baseline.updated_at_ms,
            messages: baseline
                .messages
                .unwrap_or_else(|| copy_prompts(&baseline.entries)),
            usage: baseline.usage,
            label: baseline.label,
            pinned: baseline.pinned,
            forked_from: baseline.forked_from,
            log_position: None,
        };
        *self = Self::new(document, baseline.entries, self.last_turn_index);
    }

    /// Creates the event after which any log folds to this state.
    pub(crate) fn to_baseline(&self) -> Event {
        let document = &self.document;
        Event::Baseline(Box::new(Baseline {
            created_at_ms: document.created_at_ms,
            updated_at_ms: document.updated_at_ms,
            entries: self.entries.clone(),
            messages: self.get_diverged_messages().cloned(),
            usage: document.usage,
            label: document.label.clone(),
            pinned: document.pinned,
            forked_from: document.forked_from.clone(),
        }))
    }

    /// Returns the content of `<id>.transcript.json`.
    pub fn to_transcript(&self) -> Transcript<&[TranscriptEntry]> {
        self.document.to_transcript(self.entries.as_slice())
    }

    /// Returns the session's messages if they differ from the prompts of `entries`.
    fn get_diverged_messages(&self) -> Option<&Vec<SharedText>> {
        let messages = &self.document.messages;
        let prompts = self.entries.iter().map(|entry| &entry.prompt);
        prompts.ne(messages).then_some(messages)
    }

    /// Computes [`LogPosition::digest`]. The hashed bytes are part of the store format.
    pub(crate) fn compute_digest(&self) -> Result<String> {
        let document = &self.document;
        let scalar_fields = (
            &document.session_id,
            document.created_at_ms,
            document.updated_at_ms,
            &document.usage,
            &document.label,
            document.pinned,
            &document.forked_from,
        );
        let mut writer = BufWriter::with_capacity(IO_BUFFER_BYTES, blake3::Hasher::new());
        serde_json::to_writer(&mut writer, &scalar_fields)?;
        // The prompts use postcard, which is several times faster than JSON. These are the bytes of
        // `(entries, diverged_messages)`, encoded without a copy of any prompt.
        let mut buffer = Vec::new();
        write_postcard(&self.entries.len(), &mut buffer, &mut writer)?;
        for entry in &self.entries {
            write_postcard(
                &(entry.turn_index, entry.prompt.len()),
                &mut buffer,
                &mut writer,
            )?;
            writer
                .write_all(entry.prompt.as_bytes())
                .map_err(serde_json::Error::io)?;
        }
        write_postcard(&self.get_diverged_messages(), &mut buffer, &mut writer)?;
        let (mut hasher, buffered_bytes) = writer.into_parts();
        hasher.update(&buffered_bytes.unwrap_or_default());
        Ok(hasher.finalize().to_hex()[..DIGEST_LENGTH].to_owned())
    }

    /// Creates the position that states that the log up to `head` folds to this state.
    pub(crate) fn to_log_position(&self, head: &LogHead) -> Result<LogPosition> {
        Ok(LogPosition {
            seq: head.seq,
            hash: head.hash.clone(),
            last_turn_index: self.last_turn_index,
            digest: self.compute_digest()?,
        })
    }
}

/// Encodes `value` into the reusable `buffer`, and writes it to `output`.
fn write_postcard(
    value: &impl Serialize,
    buffer: &mut Vec<u8>,
    output: &mut impl Write,
) -> serde_json::Result<()> {
    buffer.clear();
    postcard::to_extend(value, buffer).map_err(serde_json::Error::custom)?;
    output.write_all(buffer).map_err(serde_json::Error::io)
}

/// Returns the `messages` of a session document that correspond to `entries`.
pub fn copy_prompts(entries: &[TranscriptEntry]) -> Vec<SharedText> {
    entries.iter().map(|entry| entry.prompt.clone()).collect()
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::test_support::{create_entry, create_prompt_record, create_record, parse_id};

    fn fold_records(records: &[Record]) -> SessionState {
        SessionState::from_records(&parse_id("main"), records)
    }

    #[test]
    fn prompts_set_update_time_and_labels_do_not() {
        let label = Some("name".to_owned());
        let state = fold_records(&[
            create_prompt_record(1, 0, "one"),
            create_record(
                2,
                /* turn_index */ None,
                Event::LabelChanged {
                    label: label.clone(),
                },
            ),
        ]);
        assert_eq!(state.document.label, label);
        assert_eq!(state.document.updated_at_ms, 1000);
    }

    #[test]
    fn rewind_replaces_entries_but_keeps_next_index() {
        let rewind = Event::Rewound {
            to_seq: 1,
            to_turn: Some(1),
            removed_turn_indexes: vec![2],
            restored_entries: vec![create_entry(0, "zero")],
        };
        let state = fold_records(&[
            create_prompt_record(1, 1, "one"),
            create_prompt_record(2, 2, "two"),
            create_record(3, /* turn_index */ None, rewind),
        ]);
        assert_eq!(state.document.messages, ["zero", "one"]);
        assert_eq!(state.get_next_turn_index().unwrap(), 3);
    }

    #[test]
    fn baseline_replaces_earlier_state() {
        let mut expected = fold_records(&[create_prompt_record(1, 4, "entry")]);
        expected
            .document
            .messages
            .push("only in the document".into());
        expected.document.pinned = true;
        let actual = fold_records(&[
            create_prompt_record(1, 0, "replaced"),
            create_record(2, /* turn_index */ None, expected.to_baseline()),
        ]);
        assert_eq!(actual, expected);
    }

    #[test]
    fn turn_index_does_not_overflow() {
        let state = fold_records(&[create_prompt_record(1, u64::MAX, "last")]);
        assert_matches!(state.get_next_turn_index(), Err(Error::TurnsExhausted(_)));
    }

    #[test]
    fn digest_covers_messages_that_differ_from_entries() {
        let mut state = fold_records(&[create_prompt_record(1, 0, "one")]);
        let original_digest = state.compute_digest().unwrap();
        state.document.messages[0] = "edited".into();
        assert_ne!(state.compute_digest().unwrap(), original_digest);
    }
}
