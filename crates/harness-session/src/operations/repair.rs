//! Rebuilds a corrupt session.
//!
//! The log is authoritative, so the JSON files are rebuilt from it. They are used only where the
//! log is itself incomplete. Every replaced file is quarantined first.

use std::fs;
use std::path::{Path, PathBuf};

use harness_core::{AGENT_AUTHOR, Event, FORMAT_VERSION, Record, SessionId};
use serde::Serialize;

use super::verify::check_integrity;
use crate::documents::schema::{SessionDocument, Transcript};
use crate::documents::state::{SessionState, copy_prompts};
use crate::error::{Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::lock::AppendLock;
use crate::layout::names::SessionFile;
use crate::log::file::Log;
use crate::log::line::LogLine;
use crate::write::exclusive_writer::ExclusiveWriter;
use crate::write::log_file::{open_writable_log, rewrite_log};
use crate::write::quarantine::{
    create_quarantine_event, quarantine_diverged_files, quarantine_file,
};
use crate::write::reconcile::ReconciledState;

/// A complete log has at least `SessionStarted`, and then a prompt or a baseline.
const MIN_COMPLETE_LOG_SEQ: u64 = 2;

/// The result of [`repair_session`].
#[derive(Clone, Debug, Serialize)]
pub struct RepairReport {
    /// The session that was checked.
    pub session_id: SessionId,
    /// False if the session was already valid.
    pub repaired: bool,
    /// The number of prompts after the repair.
    pub message_count: usize,
    /// The copies of the data that was replaced.
    #[serde(rename = "set_aside")]
    pub quarantined_paths: Vec<PathBuf>,
}

/// The state that the readable files of a session imply.
struct Diagnosis {
    state: SessionState,
    folded_state: SessionState,
    has_unreadable_lines: bool,
    /// A JSON file is unreadable, or the log is torn or incomplete.
    is_corrupt: bool,
}

/// Rebuilds the files of `session`, if any is missing, unreadable or differs from the log.
pub fn repair_session(session: &SessionHandle, author: &str) -> Result<RepairReport> {
    let mut writer =
        ExclusiveWriter::acquire_lease(session, author, /* cancellation_token */ None)?;
    let append_lock = writer.acquire_append_lock()?;
    let initial_auxiliary_paths = session.list_auxiliary_files()?;
    let initial_sizes = read_file_sizes(session);
    let log = open_writable_log(session)?;
    let was_restored_from_backup = read_file_sizes(session) != initial_sizes;

    let diagnosis = diagnose_session(session, log.as_ref())?;
    let message_count = diagnosis.state.document.messages.len();
    let diverged_paths = quarantine_diverged_files(session, &diagnosis.state)?;
    let needs_rebuild = diagnosis.is_corrupt || !diverged_paths.is_empty();
    if needs_rebuild {
        rebuild_files(&mut writer, &append_lock, log, diagnosis, &diverged_paths)?;
    }
    let mut quarantined_paths = session.list_auxiliary_files()?;
    quarantined_paths.retain(|path| !initial_auxiliary_paths.contains(path));
    Ok(RepairReport {
        session_id: session.get_id().clone(),
        repaired: needs_rebuild || was_restored_from_backup,
        message_count,
        quarantined_paths,
    })
}

fn read_file_sizes(session: &SessionHandle) -> [Option<u64>; 3] {
    SessionFile::REGULAR_FILES.map(|file| Some(session.get_path(file).metadata().ok()?.len()))
}

fn diagnose_session(session: &SessionHandle, log: Option<&Log>) -> Result<Diagnosis> {
    let mut folded_state = SessionState::new_empty(session.get_id());
    let mut has_unreadable_lines = false;
    let mut last_seq = 0;
    if let Some(log) = log {
        has_unreadable_lines = log.visit_lines(|line| folded_state.apply_record(&line.record))? > 0;
        last_seq = log.get_head().seq;
    }
    let document = session.parse_document_file().ok();
    let transcript = session.parse_transcript_file().ok();
    if last_seq == 0 && document.is_none() && transcript.is_none() {
        return Err(Error::Unrecoverable(session.get_id().clone()));
    }

    let log_position = document
        .as_ref()
        .and_then(|document| document.log_position.as_ref());
    let expected_seq = log_position.map_or(MIN_COMPLETE_LOG_SEQ, |position| position.seq);
    let is_log_complete = !has_unreadable_lines && expected_seq <= last_seq;
    let is_log_corrupt = log.is_some_and(|log| log.has_torn_tail() || !is_log_complete);
    let is_corrupt = is_log_corrupt || document.is_none() || transcript.is_none();
    let state = if is_log_complete {
        folded_state.clone()
    } else {
        merge_states(&folded_state, document, transcript)
    };
    Ok(Diagnosis {
        state,
        folded_state,
        has_unreadable_lines,
        is_corrupt,
    })
}

fn rebuild_files(
    writer: &mut ExclusiveWriter,
    append_lock: &AppendLock,
    mut log: Option<Log>,
    diagnosis: Diagnosis,
    diverged_paths: &[PathBuf],
) -> Result<()> {
    let mut events: Vec<_> = diverged_paths
        .iter()
        .map(|path| create_quarantine_event("a file that disagreed with the log", path))
        .collect();
    if diagnosis.has_unreadable_lines
        && let Some(corrupt_log) = &log
    {
        let session = writer.get_session();
        // The new hash chain would hide an altered line, so the event records whether there was
        // one.
        let was_altered = check_integrity(session, /* expected_head_hash */ None)?.has_altered_line;
        let content = fs::read(corrupt_log.get_path()).with_path(corrupt_log.get_path())?;
        let copy_path = quarantine_file(session, "events.jsonl", &content)?;
        let records = replace_unreadable_lines(session.get_id(), corrupt_log, &copy_path)?;
        log = Some(rewrite_log(
            session,
            writer.get_lease(),
            append_lock,
            |encoder, sink| {
                records
                    .into_iter()
                    .try_for_each(|record| encoder.encode_record(record, sink))
            },
        )?);
        events.push(Event::DamageSetAside {
            description: "the log as it was before its unreadable lines were dropped".into(),
            quarantine_file: copy_path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            was_altered,
        });
    }
    let reconciled_state =
        ReconciledState::from_diverged_files(diagnosis.state, &diagnosis.folded_state);
    writer.replace_state(append_lock, log, reconciled_state, events)
}

/// Reads the records of `log`, with a placeholder for each unreadable line. Other records refer to
/// sequence numbers, so those of the unreadable lines must not be reused.
fn replace_unreadable_lines(id: &SessionId, log: &Log, copy_path: &Path) -> Result<Vec<Record>> {
    let mut records = Vec::<Record>::new();
    let mut unreadable_line_count = 0;
    log.visit_raw_lines(|bytes| match LogLine::parse_line(bytes) {
        Some(Ok(LogLine { record, .. })) => {
            let next_seq = records
                .last()
                .map_or(1, |last_record| last_record.seq.saturating_add(1));
            for seq in (next_seq..record.seq).take(unreadable_line_count) {
                let event = if seq == 1 {
                    Event::SessionStarted {
                        session_id: id.clone(),
                        format: FORMAT_VERSION,
                        project: None,
                    }
                } else {
                    create_quarantine_event("an unreadable line", copy_path)
                };
                records.push(Record {
                    seq,
                    timestamp_ms: record.timestamp_ms,
                    turn_index: None,
                    author: AGENT_AUTHOR.into(),
                    event,
                });
            }
            unreadable_line_count = 0;
            records.push(record);
        }
        Some(Err(_)) => unreadable_line_count += 1,
        None => {}
    })?;
    Ok(records)
}

/// Combines the readable JSON files with the later turns of an incomplete log.
fn merge_states(
    folded_state: &SessionState,
    document: Option<SessionDocument>,
    transcript: Option<Transcript>,
) -> SessionState {
    let mut merged_document = document
        .clone()
        .unwrap_or_else(|| folded_state.document.clone());
    let mut entries = match transcript {
        Some(transcript) => {
            // The time is 0 if both the document and the log's first line are lost.
            if merged_document.created_at_ms == 0 {
                merged_document.created_at_ms = transcript.created_at_ms;
                merged_document.updated_at_ms = transcript.updated_at_ms;
            }
            transcript.entries
        }
        None => document
            .as_ref()
            .map_or_default(SessionDocument::to_entries),
    };
    let last_index = entries.last().map(|entry| entry.turn_index);
    let later_entries = folded_state
        .entries
        .iter()
        .filter(|entry| Some(entry.turn_index) > last_index);
    entries.extend(later_entries.cloned());
    if merged_document.messages.len() < entries.len() {
        merged_document.messages = copy_prompts(&entries);
    }
    let recorded_last_turn_index = merged_document
        .log_position
        .as_ref()
        .and_then(|position| position.last_turn_index);
    SessionState::new(
        merged_document,
        entries,
        recorded_last_turn_index.max(folded_state.last_turn_index),
    )
}
