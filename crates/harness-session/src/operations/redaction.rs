//! Removes a given text from all files of a stored session.

use std::collections::BTreeSet;
use std::path::PathBuf;

use harness_core::{Block, Event, Record, SessionId};
use serde::Serialize;
use serde_json::Value;

use super::verify::check_integrity;
use crate::documents::state::SessionState;
use crate::error::{Error, RedactionError, Result};
use crate::handle::SessionHandle;
use crate::layout::names::SessionFile;
use crate::listing::cache::evict_sessions;
use crate::log::encoder::{ByteSink, LogEncoder};
use crate::log::file::Log;
use crate::log::line::LogLine;
use crate::redaction_pattern::RedactionPattern;
use crate::time::get_now_ms;
use crate::undo::redaction::redact_undo_data;
use crate::write::auxiliary_files::{visit_auxiliary_files, write_auxiliary_file};
use crate::write::exclusive_writer::ExclusiveWriter;
use crate::write::log_file::rewrite_log;
use crate::write::reconcile::ReconciledState;

/// The event fields whose JSON keys a model or a user chose.
const USER_DATA_FIELDS: [&str; 2] = ["args", "plan"];

/// The result of [`redact_session`].
#[derive(Clone, Debug, Serialize)]
pub struct RedactionReport {
    /// The session that was searched.
    pub session_id: SessionId,
    /// The number of events that contained the text.
    #[serde(rename = "events")]
    pub event_count: usize,
    /// The number of files in the session's directory that contained the text.
    #[serde(rename = "side_files")]
    pub auxiliary_file_count: usize,
    /// The number of file versions that were erased from the undo data.
    #[serde(rename = "saved_versions")]
    pub saved_version_count: usize,
    /// The paths of those files, relative to the project's root.
    #[serde(skip)]
    pub saved_paths: BTreeSet<PathBuf>,
}

impl RedactionReport {
    /// Whether the text was found nowhere.
    pub fn is_empty(&self) -> bool {
        self.event_count + self.auxiliary_file_count + self.saved_version_count == 0
    }
}

/// Replaces `text` with a placeholder in `session` and its subagents, and erases the saved file
/// versions that contain it. The log gets a new hash chain and a `Redacted` event.
pub fn redact_session(
    session: &SessionHandle,
    author: &str,
    text: &str,
) -> Result<RedactionReport> {
    let redactor = Redactor {
        author,
        plain_pattern: RedactionPattern::from_plain_text(text)?,
        json_pattern: RedactionPattern::from_json_escaped_text(text)?,
    };
    redactor.redact_session(session)
}

/// Creates the record that follows `log` after `event_count` of its events were redacted.
/// `was_intact` states whether the replaced hash chain was valid.
pub fn create_redaction_record(
    log: &Log,
    author: &str,
    event_count: usize,
    was_intact: bool,
) -> Record {
    Record {
        seq: log.get_head().seq.saturating_add(1),
        timestamp_ms: get_now_ms(),
        turn_index: None,
        author: author.to_owned(),
        event: Event::Redacted {
            event_count,
            was_intact,
        },
    }
}

struct Redactor<'a> {
    author: &'a str,
    plain_pattern: RedactionPattern,
    json_pattern: RedactionPattern,
}

impl Redactor<'_> {
    fn redact_session(&self, session: &SessionHandle) -> Result<RedactionReport> {
        let id = session.get_id();
        let mut writer = ExclusiveWriter::acquire_lease(
            session,
            self.author,
            /* cancellation_token */ None,
        )?;
        writer.sync_json_files()?;
        let append_lock = writer.acquire_append_lock()?;
        session.get_storage().remove_staged_copies(&[id])?;
        let integrity = check_integrity(session, /* expected_head_hash */ None)?;
        if integrity.has_unreadable_line {
            return Err(RedactionError::CorruptLog.into());
        }
        let old_log = session
            .open_log()?
            .ok_or_else(|| Error::NotFound(id.to_string()))?;

        let erased_versions = redact_undo_data(session, writer.get_lease(), &self.plain_pattern)?;
        let line_indexes = self.find_matching_lines(&old_log)?;
        let event_count = line_indexes.len();
        let auxiliary_file_count = self.redact_auxiliary_files(session)?;
        if event_count + auxiliary_file_count > 0 {
            let was_intact = integrity.problems.is_empty();
            let mut state = SessionState::new_empty(id);
            let write_lines = |encoder: &mut LogEncoder, sink: &mut ByteSink<'_>| {
                self.encode_redacted_lines(&old_log, &line_indexes, &mut state, encoder, sink)?;
                // If the process is killed before the JSON files are replaced, this record stops
                // the next writer from adopting them.
                let record =
                    create_redaction_record(&old_log, self.author, event_count, was_intact);
                state.apply_record(&record);
                encoder.encode_record(record, sink)
            };
            let log = rewrite_log(session, writer.get_lease(), &append_lock, write_lines)?;
            let reconciled_state = ReconciledState::from_folded_state(state);
            writer.replace_state(&append_lock, Some(log), reconciled_state, Vec::new())?;
            evict_sessions(session.get_storage(), &[id]);
        }
        Ok(RedactionReport {
            session_id: id.clone(),
            event_count,
            auxiliary_file_count,
            saved_version_count: erased_versions.count,
            saved_paths: erased_versions.paths,
        })
    }

    /// Returns the indexes of the lines of `log` that a redaction changes, in ascending order.
    fn find_matching_lines(&self, log: &Log) -> Result<Vec<usize>> {
        let mut line_indexes = Vec::new();
        let mut line_index = 0;
        log.try_visit_raw_lines(&mut |bytes| {
            if self.json_pattern.may_match_json(bytes)
                && let Some(line) = LogLine::parse_line(bytes)
                && redact_record(&mut line?.record, &self.plain_pattern)?
            {
                line_indexes.push(line_index);
            }
            line_index += 1;
            Ok(())
        })?;
        Ok(line_indexes)
    }

    /// Encodes the records of `log` and applies them to `state`. Those at `line_indexes` are redacted.
    fn encode_redacted_lines(
        &self,
        log: &Log,
        line_indexes: &[usize],
        state: &mut SessionState,
        encoder: &mut LogEncoder,
        sink: &mut ByteSink<'_>,
    ) -> Result<()> {
        let mut line_index = 0;
        log.try_visit_raw_lines(&mut |bytes| {
            if let Some(line) = LogLine::parse_long_import(bytes)
                && !self.json_pattern.may_match_json(bytes)
            {
                state.apply_record(&line.record);
                encoder.copy_line(line.record.seq, bytes, sink)?;
            } else if let Some(line) = LogLine::parse_line(bytes) {
                let mut record = line?.record;
                if line_indexes.binary_search(&line_index).is_ok() {
                    redact_record(&mut record, &self.plain_pattern)?;
                }
                state.apply_record(&record);
                encoder.encode_record(record, sink)?;
            }
            line_index += 1;
            Ok(())
        })
    }

    /// Redacts the files in the session's directory, and returns how many contained the text.
    fn redact_auxiliary_files(&self, session: &SessionHandle) -> Result<usize> {
        let child_storage = session.open_child_storage();
        let mut file_count = 0;
        visit_auxiliary_files(session, |name, content| {
            let mut text = String::from_utf8_lossy_owned(content);
            let has_plain_text = self.plain_pattern.redact_text(&mut text);
            let has_json_text = self.json_pattern.redact_text(&mut text);
            if !has_plain_text && !has_json_text {
                return Ok(());
            }
            let path = session.get_path(SessionFile::Directory).join(name);
            if let Some(child) = SessionHandle::from_file_path(&child_storage, &path) {
                self.redact_session(&child)?;
            } else {
                write_auxiliary_file(session, name, text.as_bytes())?;
            }
            file_count += 1;
            Ok(())
        })?;
        Ok(file_count)
    }
}

/// Redacts `pattern` in `record`, and returns whether it was changed.
fn redact_record(record: &mut Record, pattern: &RedactionPattern) -> Result<bool> {
    // An import can list so many requests that they must not be copied.
    if let Event::Imported(import) = &mut record.event
        && !import.usage_records.is_empty()
    {
        let mut usage_records = std::mem::take(&mut import.usage_records);
        let mut is_changed = redact_record(record, pattern)?;
        for usage_record in &mut usage_records {
            is_changed |= pattern.redact_text(&mut usage_record.model);
        }
        if let Event::Imported(import) = &mut record.event {
            import.usage_records = usage_records;
        }
        return Ok(is_changed);
    }
    let original_record = record.clone();
    if let Event::ModelReplied(reply) = &mut record.event {
        // A reasoning block is signed, so it is removed instead of edited.
        reply.blocks.retain(|block| match block {
            Block::Opaque(value) => !redact_value(&mut value.clone(), pattern, KeyOrigin::UserData),
            _ => true,
        });
    }
    record.event.visit_content(&mut |_, content| {
        pattern.redact_text(content);
    });
    pattern.redact_text(&mut record.author);
    // This covers paths, names and argument keys. If the result is not a valid event, the text is a
    // keyword of the log format and not a secret.
    let mut json = serde_json::to_value(&record.event)?;
    if redact_value(&mut json, pattern, KeyOrigin::Schema)
        && let Ok(event) = serde_json::from_value(json)
    {
        record.event = event;
    }
    Ok(*record != original_record)
}

/// The origin of the keys of a JSON value.
#[derive(Clone, Copy, PartialEq)]
enum KeyOrigin {
    /// The log format. These keys are not redacted.
    Schema,
    UserData,
}

/// Redacts `pattern` in `value`, and returns whether it had a match.
fn redact_value(value: &mut Value, pattern: &RedactionPattern, key_origin: KeyOrigin) -> bool {
    let mut is_changed = false;
    match value {
        Value::String(text) => is_changed = pattern.redact_text(text),
        Value::Array(items) => {
            for item in items {
                is_changed |= redact_value(item, pattern, key_origin);
            }
        }
        Value::Object(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                let field_origin = if USER_DATA_FIELDS.contains(&key.as_str()) {
                    KeyOrigin::UserData
                } else {
                    key_origin
                };
                is_changed |= redact_value(&mut field, pattern, field_origin);
                if key_origin == KeyOrigin::UserData {
                    is_changed |= pattern.redact_text(&mut key);
                }
                fields.insert(key, field);
            }
        }
        _ => {}
    }
    is_changed
}
