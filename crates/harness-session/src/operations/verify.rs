//! Checks a log's hash chain, and that the JSON files agree with the log.

use std::path::PathBuf;

use harness_core::Event;

use crate::documents::hashed_state::{HashedDocument, HashedState, HashedTranscript};
use crate::documents::schema::LogPosition;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::layout::names::SessionFile;
use crate::log::line::{LogHead, LogLine};
use crate::problem::{Problem, ProblemCode};

/// The result of [`check_integrity`].
#[derive(Clone, Debug, Default)]
pub struct IntegrityReport {
    /// The hash of the last line, or `None` for a session without a log.
    pub head_hash: Option<String>,
    /// Empty if the session is intact.
    pub problems: Vec<Problem>,
    /// A readable line does not match its hash.
    pub(crate) has_altered_line: bool,
    /// A line before the last readable one cannot be parsed.
    pub(crate) has_unreadable_line: bool,
}

/// Checks `session`. If `expected_head_hash` is given, some line must have that hash; the log may
/// have grown since. Unparsable lines are not reported here, but by
/// [`crate::read_session_records`].
pub fn check_integrity(
    session: &SessionHandle,
    expected_head_hash: Option<&str>,
) -> Result<IntegrityReport> {
    let mut problems = Vec::new();
    // The files are read before the log, which a running turn can only make longer.
    let document = unwrap_or_report_problem(
        HashedDocument::read_file(session),
        session.get_path(SessionFile::Document),
        &mut problems,
    );
    let transcript = unwrap_or_report_problem(
        HashedTranscript::read_file(session),
        session.get_path(SessionFile::Transcript),
        &mut problems,
    );
    let log = session.open_log()?;
    let last_seq = log.as_ref().map_or(0, |log| log.get_head().seq);

    let mut file_comparison = FileComparison::new(document, transcript, last_seq);
    let mut chain_checker = ChainChecker {
        log_path: session.get_path(SessionFile::Log),
        line_number: 0,
        previous_head: Some(LogHead::default()),
        has_altered_line: false,
        has_unreadable_line: false,
        problems,
    };
    let mut has_expected_head = false;
    if let Some(log) = &log {
        log.visit_raw_lines(|bytes| {
            if let Some(line) = chain_checker.check_line(bytes) {
                has_expected_head |=
                    expected_head_hash.is_some_and(|hash| hash.eq_ignore_ascii_case(&line.hash));
                file_comparison.apply_line(&line);
            }
        })?;
    }
    if let Some(problem) = file_comparison.find_position_problem(session, chain_checker.line_number)
    {
        chain_checker.problems.push(problem);
    } else if log.is_some() {
        chain_checker
            .problems
            .extend(file_comparison.list_divergence_problems(session));
    }
    if expected_head_hash.is_some() && !has_expected_head {
        chain_checker.report_problem(ProblemCode::HeadMismatch, "no line has the expected hash");
    }
    Ok(IntegrityReport {
        head_hash: log.map(|log| log.get_head().hash.clone()),
        problems: chain_checker.problems,
        has_altered_line: chain_checker.has_altered_line,
        has_unreadable_line: chain_checker.has_unreadable_line,
    })
}

fn unwrap_or_report_problem<T>(
    read_result: Result<T>,
    path: PathBuf,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    match read_result {
        Ok(value) => Some(value),
        Err(error) => {
            problems.push(Problem::from_read_error(path, error));
            None
        }
    }
}

/// Checks the sequence number and the hash of each line against the previous line.
struct ChainChecker {
    log_path: PathBuf,
    /// The number of the current line, from 1. It is 0 before the first line.
    line_number: u64,
    /// `None` after an unreadable line.
    previous_head: Option<LogHead>,
    has_altered_line: bool,
    has_unreadable_line: bool,
    problems: Vec<Problem>,
}

impl ChainChecker {
    /// Checks the next line, and returns it if it is readable.
    fn check_line(&mut self, bytes: &[u8]) -> Option<LogLine> {
        self.line_number += 1;
        let Ok(line) = LogLine::parse_line_without_imported_usage(bytes)? else {
            self.previous_head = None;
            self.has_unreadable_line = true;
            return None;
        };
        if let Some(previous_head) = self.previous_head.replace(line.to_log_head()) {
            self.check_seq(previous_head.seq, line.record.seq);
            if !line.is_chained_to(&previous_head.hash, bytes) {
                self.has_altered_line = true;
                self.report_problem(
                    ProblemCode::HashMismatch,
                    "the hash does not match this line and the previous hash",
                );
            }
        }
        match line.record.event {
            Event::Redacted {
                was_intact: false, ..
            } => self.report_rewrite_of_broken_chain("redaction"),
            Event::DamageSetAside {
                was_altered: true, ..
            } => self.report_rewrite_of_broken_chain("repair"),
            _ => {}
        }
        Some(line)
    }

    fn check_seq(&mut self, previous_seq: u64, seq: u64) {
        match seq.checked_sub(previous_seq) {
            Some(1) => {}
            Some(0) => {
                self.report_problem(ProblemCode::DuplicateSeq, &format!("seq {seq} is repeated"))
            }
            Some(_) => {
                let message = format!("seq {} to {} is missing", previous_seq + 1, seq - 1);
                self.report_problem(ProblemCode::SeqGap, &message);
            }
            None => self.report_problem(
                ProblemCode::SeqOrder,
                &format!("seq {seq} follows {previous_seq}"),
            ),
        }
    }

    fn report_rewrite_of_broken_chain(&mut self, operation_name: &str) {
        let message =
            format!("the hash chain was already broken when this {operation_name} recomputed it");
        self.report_problem(ProblemCode::HashMismatch, &message);
    }

    fn report_problem(&mut self, code: ProblemCode, message: &str) {
        let line = (self.line_number > 0).then_some(self.line_number);
        self.problems
            .push(Problem::from_code(code, &self.log_path, line, message));
    }
}

/// Compares the readable JSON files with the folded log, at the line that they reflect.
struct FileComparison {
    document: Option<HashedDocument>,
    transcript: Option<HashedTranscript>,
    /// Without a position, the files reflect the line `last_seq`.
    log_position: Option<LogPosition>,
    last_seq: u64,
    folded_state: HashedState,
    /// The transcript has this time if a power failure has lost the update at the end of the turn.
    last_prompt_time_ms: Option<u64>,
    has_reached_position: bool,
    is_document_equal: bool,
    is_transcript_equal: bool,
}

impl FileComparison {
    fn new(
        mut document: Option<HashedDocument>,
        transcript: Option<HashedTranscript>,
        last_seq: u64,
    ) -> Self {
        Self {
            log_position: document
                .as_mut()
                .and_then(|document| document.document.log_position.take()),
            document,
            transcript,
            last_seq,
            folded_state: HashedState::default(),
            last_prompt_time_ms: None,
            has_reached_position: false,
            is_document_equal: false,
            is_transcript_equal: false,
        }
    }

    fn apply_line(&mut self, line: &LogLine) {
        self.folded_state.apply_record(&line.record);
        if matches!(line.record.event, Event::PromptReceived { .. }) {
            self.last_prompt_time_ms = Some(line.record.timestamp_ms);
        }
        let folded_times = self.folded_state.get_timestamps();
        let is_at_position = match &self.log_position {
            Some(position) => position.matches_line(line),
            None => line.record.seq == self.last_seq,
        };
        if is_at_position {
            self.has_reached_position = true;
            self.is_document_equal = self
                .document
                .as_ref()
                .is_none_or(|document| self.folded_state.matches_document(document));
        }
        // A writer that is killed between its two renames leaves a transcript of a later line.
        if self.has_reached_position && !self.is_transcript_equal {
            self.is_transcript_equal = self.transcript.as_ref().is_none_or(|transcript| {
                let times = transcript.timestamps;
                times.created_at_ms == folded_times.created_at_ms
                    && (times.updated_at_ms == folded_times.updated_at_ms
                        || Some(times.updated_at_ms) == self.last_prompt_time_ms)
                    && self.folded_state.matches_entries(transcript)
            });
        }
    }

    /// Returns a problem if the log, of `line_count` lines, lacks the line at `log_position`.
    fn find_position_problem(&self, session: &SessionHandle, line_count: u64) -> Option<Problem> {
        if self.has_reached_position {
            return None;
        }
        let seq = self.log_position.as_ref()?.seq;
        let (code, description) = if seq > self.last_seq {
            (ProblemCode::LogTruncated, "the log ends before it")
        } else {
            (ProblemCode::HashMismatch, "that line has changed")
        };
        let line = (seq > 0).then_some(seq.min(line_count + 1));
        let message = format!("the session file reflects seq {seq}, and {description}");
        Some(Problem::from_code(
            code,
            session.get_path(SessionFile::Log),
            line,
            message,
        ))
    }

    fn list_divergence_problems(&self, session: &SessionHandle) -> Vec<Problem> {
        let create_problem = |file| {
            Problem::from_code(
                ProblemCode::FilesDisagree,
                session.get_path(file),
                /* line */ Some(1),
                "the file differs from the state recorded in the log",
            )
        };
        let mut problems = Vec::new();
        if !self.is_document_equal {
            problems.push(create_problem(SessionFile::Document));
        }
        if !self.is_transcript_equal {
            problems.push(create_problem(SessionFile::Transcript));
        }
        problems
    }
}
