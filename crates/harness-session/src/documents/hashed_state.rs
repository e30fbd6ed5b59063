//! Compares a session's documents with its log, without retaining the text of any prompt.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use harness_core::input::{DOCUMENT_LIMIT, decode_to_utf8};
use harness_core::text::SharedText;
use harness_core::{Event, Record, SessionId, TranscriptEntry};
use serde::de::DeserializeOwned;

use super::array_stream::stream_array_items;
use super::schema::{SessionDocument, Timestamps, Transcript};
use super::state::SessionState;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::layout::names::SessionFile;

const PROMPT_HASH_BYTES: usize = 16;

fn hash_prompt(prompt: &str) -> String {
    let hash = blake3::hash(prompt.as_bytes());
    BASE64_STANDARD_NO_PAD.encode(&hash.as_bytes()[..PROMPT_HASH_BYTES])
}

/// Hashes a list of prompts or transcript entries.
#[derive(Default)]
struct ListHasher(blake3::Hasher);

impl ListHasher {
    fn push_message(&mut self, prompt_hash: &str) {
        self.0.update(prompt_hash.as_bytes());
    }

    fn push_entry(&mut self, turn_index: u64, prompt_hash: &str) {
        self.0.update(&turn_index.to_le_bytes());
        self.push_message(prompt_hash);
    }
}

/// `<id>.json`, with one hash in place of its messages.
pub struct HashedDocument {
    pub document: SessionDocument,
    message_hash: blake3::Hash,
}

impl HashedDocument {
    pub fn from_document(document: &SessionDocument) -> Self {
        let mut hasher = ListHasher::default();
        for message in &document.messages {
            hasher.push_message(&hash_prompt(message));
        }
        Self {
            document: clone_without_messages(document),
            message_hash: hasher.0.finalize(),
        }
    }

    pub fn read_file(session: &SessionHandle) -> Result<Self> {
        let mut hasher = ListHasher::default();
        let path = session.find_path(SessionFile::Document);
        match stream_file(&path, "messages", |message: String| {
            hasher.push_message(&hash_prompt(&message))
        }) {
            Ok(document) => Ok(Self {
                document,
                message_hash: hasher.0.finalize(),
            }),
            // This classifies the error.
            Err(_) => Ok(Self::from_document(&session.parse_document_file()?)),
        }
    }
}

/// `<id>.transcript.json`, with one hash in place of its entries.
pub struct HashedTranscript {
    pub timestamps: Timestamps,
    entry_count: usize,
    entry_hash: blake3::Hash,
}

impl HashedTranscript {
    pub fn from_transcript(transcript: &Transcript) -> Self {
        let mut hasher = ListHasher::default();
        for entry in &transcript.entries {
            hasher.push_entry(entry.turn_index, &hash_prompt(&entry.prompt));
        }
        Self {
            timestamps: transcript.get_timestamps(),
            entry_count: transcript.entries.len(),
            entry_hash: hasher.0.finalize(),
        }
    }

    pub fn read_file(session: &SessionHandle) -> Result<Self> {
        let mut hasher = ListHasher::default();
        let mut entry_count = 0;
        let mut last_turn_index = 0;
        let mut is_sorted = true;
        let path = session.find_path(SessionFile::Transcript);
        let result: io::Result<Transcript> =
            stream_file(&path, "entries", |entry: TranscriptEntry| {
                is_sorted &= last_turn_index <= entry.turn_index;
                last_turn_index = entry.turn_index;
                entry_count += 1;
                hasher.push_entry(entry.turn_index, &hash_prompt(&entry.prompt));
            });
        match result {
            Ok(transcript) if is_sorted => Ok(Self {
                timestamps: transcript.get_timestamps(),
                entry_count,
                entry_hash: hasher.0.finalize(),
            }),
            // This sorts the entries, or classifies the error.
            _ => Ok(Self::from_transcript(&session.parse_transcript_file()?)),
        }
    }
}

fn stream_file<Document: DeserializeOwned, Item: DeserializeOwned>(
    path: &Path,
    array_key: &str,
    mut visit_item: impl FnMut(Item),
) -> io::Result<Document> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    DOCUMENT_LIMIT.check_size(size)?;
    let source = decode_to_utf8(file.take(size));
    let object = stream_array_items(source, array_key, |item, _| visit_item(item))?;
    Ok(serde_json::from_value(object)?)
}

fn clone_without_messages(document: &SessionDocument) -> SessionDocument {
    SessionDocument {
        session_id: document.session_id.clone(),
        messages: Vec::new(),
        label: document.label.clone(),
        forked_from: document.forked_from.clone(),
        log_position: document.log_position.clone(),
        ..*document
    }
}

/// A fold of a log in which each prompt is replaced by its hash.
#[derive(Debug)]
pub struct HashedState(SessionState);

impl Default for HashedState {
    fn default() -> Self {
        // No comparison includes the id.
        Self(SessionState::new_empty(&SessionId::generate_id()))
    }
}

impl HashedState {
    pub fn apply_record(&mut self, record: &Record) {
        let mut event = match &record.event {
            Event::PromptReceived { .. } | Event::Baseline(_) | Event::Rewound { .. } => {
                record.event.clone()
            }
            _ => return self.0.apply_record(record),
        };
        let mut prompts = Vec::new();
        match &mut event {
            Event::PromptReceived { prompt } => prompts.push(prompt),
            Event::Baseline(baseline) => {
                prompts.extend(
                    baseline
                        .entries
                        .iter_mut()
                        .map(|entry| entry.prompt.to_mut()),
                );
                prompts.extend(
                    baseline
                        .messages
                        .iter_mut()
                        .flatten()
                        .map(SharedText::to_mut),
                );
            }
            Event::Rewound {
                restored_entries, ..
            } => {
                prompts.extend(
                    restored_entries
                        .iter_mut()
                        .map(|entry| entry.prompt.to_mut()),
                );
            }
            _ => {}
        }
        for prompt in prompts {
            *prompt = hash_prompt(prompt);
        }
        self.0.apply_record(&Record {
            author: String::new(),
            event,
            ..*record
        });
    }

    pub fn get_timestamps(&self) -> Timestamps {
        self.0.document.get_timestamps()
    }

    pub fn get_last_turn_index(&self) -> Option<u64> {
        self.0.last_turn_index
    }

    /// Whether `other` has the folded content. Its id and its log position are ignored.
    pub fn matches_document(&self, other: &HashedDocument) -> bool {
        let mut hasher = ListHasher::default();
        for prompt_hash in &self.0.document.messages {
            hasher.push_message(prompt_hash);
        }
        let folded_document = SessionDocument {
            session_id: other.document.session_id.clone(),
            log_position: other.document.log_position.clone(),
            ..clone_without_messages(&self.0.document)
        };
        folded_document == other.document && hasher.0.finalize() == other.message_hash
    }

    pub fn matches_entries(&self, transcript: &HashedTranscript) -> bool {
        if self.0.entries.len() != transcript.entry_count {
            return false;
        }
        let mut hasher = ListHasher::default();
        for entry in &self.0.entries {
            hasher.push_entry(entry.turn_index, &entry.prompt);
        }
        hasher.0.finalize() == transcript.entry_hash
    }
}
