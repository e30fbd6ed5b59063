//! Computes a session's current state from its JSON files and its log.
//!
//! The files are stale while a turn is running or after a writer was killed, and the later records
//! are then applied to them. They have diverged if they were written or edited manually. Diverged
//! files take precedence, and the log adopts them in a `Baseline` event.

use harness_core::{Event, Record, TranscriptEntry};

use crate::documents::schema::{LogPosition, SessionDocument};
use crate::documents::state::SessionState;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::layout::names::SessionFile;
use crate::log::file::Log;
use crate::log::line::LogLine;

/// If `<id>.json` is larger, the two files are read in parallel.
const PARALLEL_READ_THRESHOLD_BYTES: u64 = 1 << 20;

/// A session's current state, and what the log must record to agree with it.
pub struct ReconciledState {
    pub state: SessionState,
    /// The log folds to a different state, or does not exist.
    pub needs_baseline: bool,
    /// The line that the files reflect, if the log no longer contains it.
    pub lost_seq: Option<u64>,
}

impl ReconciledState {
    /// Wraps a `state` that the log folds to.
    pub fn from_folded_state(state: SessionState) -> Self {
        Self {
            state,
            needs_baseline: false,
            lost_seq: None,
        }
    }

    /// Wraps a `state` that needs a baseline unless it equals `folded_state`.
    pub fn from_diverged_files(state: SessionState, folded_state: &SessionState) -> Self {
        Self {
            needs_baseline: !state.has_same_documents(folded_state),
            state,
            lost_seq: None,
        }
    }
}

/// Reads the JSON files of `session` and reconciles them with `log`.
pub fn reconcile_files(session: &SessionHandle, log: Option<&Log>) -> Result<ReconciledState> {
    let read_entries = || -> Result<_> {
        if !session.has_file(SessionFile::Transcript) {
            return Ok(None);
        }
        Ok(Some(session.parse_transcript_file()?.entries))
    };
    let is_large = session
        .get_path(SessionFile::Document)
        .metadata()
        .is_ok_and(|metadata| metadata.len() > PARALLEL_READ_THRESHOLD_BYTES);
    let files = if is_large {
        rayon::join(|| session.parse_document_file(), read_entries)
    } else {
        (session.parse_document_file(), read_entries())
    };
    match files {
        (Ok(document), Ok(entries)) => reconcile_documents(document, entries, log),
        (Err(error), _) | (_, Err(error)) => session
            .recover_state(error)
            .map(ReconciledState::from_folded_state),
    }
}

/// Reconciles `document` and the transcript's `entries`, if there is a transcript, with `log`.
pub fn reconcile_documents(
    mut document: SessionDocument,
    entries: Option<Vec<TranscriptEntry>>,
    log: Option<&Log>,
) -> Result<ReconciledState> {
    let log_position = document.log_position.take();
    let has_transcript = entries.is_some();
    let entries = entries.unwrap_or_else(|| document.to_entries());
    let last_turn_index = log_position
        .as_ref()
        .and_then(|position| position.last_turn_index);
    let mut file_state = SessionState::new(document, entries, last_turn_index);
    let Some(log) = log else {
        return Ok(ReconciledState {
            state: file_state,
            needs_baseline: true,
            lost_seq: None,
        });
    };

    // Fast path: the files are unedited, so only the lines after their position must be read.
    if let Some(position) = &log_position
        && position.digest == file_state.compute_digest()?
    {
        let tail = log.read_tail(|record| record.seq <= position.seq)?;
        if let Some((first_line, new_lines)) = tail.split_first()
            && position.matches_line(first_line)
        {
            for line in new_lines {
                file_state.apply_record(&line.record);
            }
            return Ok(ReconciledState::from_folded_state(file_state));
        }
    }
    let mut comparison = LogComparison::new(file_state, has_transcript, log_position);
    log.visit_lines(|line| comparison.apply_line(line))?;
    Ok(comparison.into_reconciled_state())
}

/// Compares the JSON files with every line of the log.
struct LogComparison {
    file_state: SessionState,
    has_transcript: bool,
    log_position: Option<LogPosition>,
    folded_state: SessionState,
    /// The folded entries at `log_position`, once that line has been found.
    entries_at_position: Option<Vec<TranscriptEntry>>,
    records_after_position: Vec<Record>,
    /// The transcript equals the folded entries at a line after `log_position`, as when a writer
    /// is killed between its two renames.
    is_transcript_ahead: bool,
    /// The document has no position, and equals the folded document at some line.
    matched_log_prefix: bool,
    is_redacted_after_position: bool,
}

impl LogComparison {
    fn new(
        file_state: SessionState,
        has_transcript: bool,
        log_position: Option<LogPosition>,
    ) -> Self {
        Self {
            folded_state: SessionState::new_empty(&file_state.document.session_id),
            file_state,
            has_transcript,
            log_position,
            entries_at_position: None,
            records_after_position: Vec::new(),
            is_transcript_ahead: false,
            matched_log_prefix: false,
            is_redacted_after_position: false,
        }
    }

    fn apply_line(&mut self, line: LogLine) {
        self.folded_state.apply_record(&line.record);
        let Some(position) = &self.log_position else {
            self.matched_log_prefix =
                self.matched_log_prefix || self.folded_state.document == self.file_state.document;
            return;
        };
        if matches!(line.record.event, Event::Redacted { .. }) && line.record.seq > position.seq {
            self.is_redacted_after_position = true;
        }
        if self.entries_at_position.is_some() {
            self.is_transcript_ahead =
                self.is_transcript_ahead || self.folded_state.entries == self.file_state.entries;
            self.records_after_position.push(line.record);
        } else if position.matches_line(&line) {
            self.entries_at_position = Some(self.folded_state.entries.clone());
        }
    }

    /// Whether files without a position are an earlier state of the log, as after an import or an
    /// interrupted adoption.
    fn is_earlier_log_state(&self) -> bool {
        let file_document = &self.file_state.document;
        let folded_document = &self.folded_state.document;
        self.matched_log_prefix
            && file_document.label == folded_document.label
            && file_document.pinned == folded_document.pinned
            && (!self.has_transcript
                || self
                    .folded_state
                    .entries
                    .starts_with(&self.file_state.entries))
    }

    fn into_reconciled_state(self) -> ReconciledState {
        // After a redaction, adopting the files would restore the removed text.
        if self.is_redacted_after_position || self.is_earlier_log_state() {
            return ReconciledState::from_folded_state(self.folded_state);
        }
        let mut state = self.file_state;
        let mut lost_seq = None;
        if let Some(entries) = self.entries_at_position {
            if self.is_transcript_ahead || !self.has_transcript {
                state.entries = entries;
            }
            for record in &self.records_after_position {
                state.apply_record(record);
            }
        } else {
            lost_seq = self.log_position.map(|position| position.seq);
        }
        state.last_turn_index = state.last_turn_index.max(self.folded_state.last_turn_index);
        ReconciledState {
            lost_seq,
            ..ReconciledState::from_diverged_files(state, &self.folded_state)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::store::Store;
    use crate::test_support::*;

    fn reconcile_session(session: &SessionHandle) -> ReconciledState {
        reconcile_files(session, session.open_log().unwrap().as_ref()).unwrap()
    }

    /// Runs a second turn, and then resets `stale_files` to their content before it.
    fn create_stale_session(env: &TestStore, stale_files: &[SessionFile]) -> SessionHandle {
        let session = env.create_session("main", &["one"]);
        let old_contents: Vec<_> = stale_files
            .iter()
            .map(|&file| read_text(session.get_path(file)))
            .collect();
        complete_turn(resume_session(&session, "two"));
        for (&file, content) in stale_files.iter().zip(old_contents) {
            fs::write(session.get_path(file), content).unwrap();
        }
        session
    }

    #[test]
    fn stale_files_are_updated_from_log() {
        let env = TestStore::new();
        let reconciled_state = reconcile_session(&create_stale_session(
            &env,
            &[SessionFile::Document, SessionFile::Transcript],
        ));
        assert_eq!(reconciled_state.state.document.messages, ["one", "two"]);
        assert!(!reconciled_state.needs_baseline);
    }

    #[test]
    fn kill_between_renames_needs_no_baseline() {
        let env = TestStore::new();
        let reconciled_state =
            reconcile_session(&create_stale_session(&env, &[SessionFile::Document]));
        assert_eq!(
            reconciled_state.state.entries,
            [create_entry(0, "one"), create_entry(1, "two")]
        );
        assert!(!reconciled_state.needs_baseline);
    }

    #[test]
    fn edited_transcript_takes_precedence_over_log() {
        let env = TestStore::new();
        let session = env.create_session("main", &["first"]);
        edit_file(&session, SessionFile::Transcript, "first", "edited");
        let reconciled_state = reconcile_session(&session);
        assert_eq!(reconciled_state.state.entries, [create_entry(0, "edited")]);
        assert!(reconciled_state.needs_baseline);
    }

    #[test]
    fn session_without_log_needs_baseline() {
        let env = TestStore::new();
        let reconciled_state = reconcile_session(&env.write_document_only_session("main", 1));
        assert_eq!(
            reconciled_state.state.entries,
            [create_entry(0, "written manually")]
        );
        assert!(reconciled_state.needs_baseline);
    }

    #[test]
    fn truncated_log_reports_lost_line_and_keeps_prompts() {
        let env = TestStore::new();
        let session = env.create_session("main", &["one", "two"]);
        edit_log_lines(&session, |lines| lines.truncate(3));
        let reconciled_state = reconcile_session(&session);
        assert_eq!(reconciled_state.lost_seq, Some(6));
        assert_eq!(reconciled_state.state.document.messages, ["one", "two"]);
    }

    fn list_reference_sessions(store_name: &str) -> Vec<SessionHandle> {
        let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../../archive/reference_data");
        let store = Store::new(format!("{archive}/{store_name}"));
        let summaries = store.list_sessions().unwrap().sessions;
        assert!(!summaries.is_empty());
        summaries
            .iter()
            .map(|summary| store.get_session(&summary.session_id))
            .collect()
    }

    fn read_stored_digest(session: &SessionHandle) -> String {
        session
            .read_document()
            .unwrap()
            .log_position
            .unwrap()
            .digest
    }

    /// A different digest would lose no data, but would make every write read the complete log.
    #[test]
    fn digest_matches_reference_session() {
        for session in list_reference_sessions("format-1-undo") {
            let state = reconcile_session(&session).state;
            assert_eq!(
                state.compute_digest().unwrap(),
                read_stored_digest(&session)
            );
        }
    }

    /// These sessions store an earlier kind of digest, which hashes the JSON of both documents.
    #[test]
    fn reference_sessions_with_json_digest_need_no_baseline() {
        for session in list_reference_sessions("format-1") {
            let ReconciledState {
                state,
                needs_baseline,
                lost_seq,
            } = reconcile_session(&session);
            let json = serde_json::to_vec(&(&state.document, &state.entries)).unwrap();
            assert_eq!(
                blake3::hash(&json).to_hex()[..32],
                read_stored_digest(&session)
            );
            assert!(!needs_baseline);
            assert_eq!(lost_seq, None);
            assert_intact(&session);
        }
    }
}
