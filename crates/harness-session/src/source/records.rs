//! Reads the records of a native session within a [`Scope`].

use std::sync::LazyLock;

use harness_core::{AGENT_AUTHOR, Baseline, Event, Record};
use memchr::memmem::Finder;

use super::interface::{ReadReport, Scope, SourceRecord};
use super::outputs::StoredOutputs;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::layout::names::SessionFile;
use crate::log::file::Log;
use crate::log::line::LogLine;
use crate::problem::{Problem, ProblemCode};
use crate::write::reconcile::reconcile_files;

/// Each line that [`Scope::Usage`] needs contains one of these keys.
static USAGE_KEY_FINDERS: LazyLock<[Finder<'static>; 2]> =
    LazyLock::new(|| ["\"usage\"", "\"session_id\""].map(Finder::new));
/// The author of the prompts in a baseline, which records none.
const UNKNOWN_AUTHOR: &str = "unknown";

/// Passes the records of `session` within `scope` to `sink`. A baseline is preceded by a prompt
/// record for each of its turns that no earlier record has.
pub fn read_session_records(
    session: &SessionHandle,
    scope: Scope<'_>,
    sink: &mut dyn FnMut(SourceRecord),
) -> ReadReport {
    read_records_from_offset(session, scope, /* start_offset */ 0, sink)
}

/// Like [`read_session_records`], but a scope that covers the whole log skips its lines before
/// `start_offset`. The line numbers of problems then count from there.
pub(super) fn read_records_from_offset(
    session: &SessionHandle,
    scope: Scope<'_>,
    start_offset: u64,
    sink: &mut dyn FnMut(SourceRecord),
) -> ReadReport {
    let mut report = ReadReport::default();
    let outputs = match scope {
        Scope::Title => {
            report.metadata.title = session
                .read_summary()
                .ok()
                .and_then(|summary| summary.label);
            return report;
        }
        Scope::Containing(find_match) => {
            StoredOutputs::find_outputs(session, |content| find_match(content).is_some())
        }
        _ => StoredOutputs::default(),
    };
    // The log lines of a call need not match when its stored output does.
    let scope = if outputs.is_empty() {
        scope
    } else {
        Scope::Full
    };
    let mut reader = RecordReader {
        report,
        outputs,
        start_offset,
        last_turn_index: None,
        sink,
    };
    if let Err(error) = reader.read_session(session, scope) {
        let problem = Problem::from_read_error(session.get_path(SessionFile::Log), error);
        reader.report.problems.push(problem);
    }
    reader.report
}

struct RecordReader<'a> {
    report: ReadReport,
    outputs: StoredOutputs,
    start_offset: u64,
    /// The highest turn index that has been passed to `sink`.
    last_turn_index: Option<u64>,
    sink: &'a mut dyn FnMut(SourceRecord),
}

impl RecordReader<'_> {
    fn read_session(&mut self, session: &SessionHandle, scope: Scope<'_>) -> Result<()> {
        match (session.open_log()?, scope) {
            (None, _) => self.read_json_files(session),
            (Some(log), Scope::LastPrompt) => self.read_last_prompt(&log),
            (Some(log), _) => self.read_log(&log, scope),
        }
    }

    /// Emits the baseline that the first write to a session without a log would append.
    fn read_json_files(&mut self, session: &SessionHandle) -> Result<()> {
        let state = reconcile_files(session, /* log */ None)?.state;
        let mut event = state.to_baseline();
        session.get_storage().masker.mask_event(&mut event);
        let record = Record {
            seq: 2,
            timestamp_ms: state.document.updated_at_ms,
            turn_index: None,
            author: AGENT_AUTHOR.into(),
            event,
        };
        self.emit_record(record, /* line_number */ None);
        Ok(())
    }

    fn read_last_prompt(&mut self, log: &Log) -> Result<()> {
        let tail = log.read_tail(|record| {
            matches!(
                record.event,
                Event::PromptReceived { .. } | Event::Baseline(_)
            )
        })?;
        if let Some(line) = tail.into_iter().next() {
            self.emit_record(line.record, /* line_number */ None);
        }
        Ok(())
    }

    fn read_log(&mut self, log: &Log, scope: Scope<'_>) -> Result<()> {
        let size = log.get_valid_size();
        let byte_range = match scope {
            Scope::Head(byte_count) => 0..byte_count.min(size),
            Scope::Tail(byte_count) | Scope::LastTimestamp(byte_count) => {
                size.saturating_sub(byte_count)..size
            }
            _ => self.start_offset..size,
        };
        self.report.is_partial = byte_range != (self.start_offset..size);
        let has_line_numbers = byte_range.start == 0;
        let mut line_number = 0;
        log.visit_raw_range(byte_range, |bytes| {
            line_number += 1;
            if !is_in_scope(bytes, scope) {
                return;
            }
            let line = match scope {
                Scope::Usage => LogLine::parse_line(bytes),
                _ => LogLine::parse_line_without_imported_usage(bytes),
            };
            match line {
                Some(Ok(line)) => {
                    self.emit_record(line.record, has_line_numbers.then_some(line_number))
                }
                // The lines at the ends of a partial range are usually incomplete.
                Some(Err(error)) if !self.report.is_partial => {
                    let problem = Problem::from_code(
                        ProblemCode::CorruptLine,
                        log.get_path(),
                        Some(line_number),
                        error,
                    );
                    self.report.problems.push(problem);
                }
                _ => {}
            }
        })?;
        if log.has_torn_tail() {
            let message = "the last line is incomplete";
            let problem = Problem::from_code(
                ProblemCode::TornLine,
                log.get_path(),
                Some(line_number + 1),
                message,
            );
            self.report.problems.push(problem);
        }
        Ok(())
    }

    fn emit_record(&mut self, mut record: Record, line: Option<u64>) {
        self.outputs.restore_output(&mut record);
        if let Event::Baseline(baseline) = &record.event {
            self.emit_baseline_prompts(baseline, record.seq, line);
        }
        self.last_turn_index = self.last_turn_index.max(record.turn_index);
        (self.sink)(SourceRecord::new(record, line));
    }

    fn emit_baseline_prompts(&mut self, baseline: &Baseline, seq: u64, line: Option<u64>) {
        for entry in &baseline.entries {
            let turn_index = Some(entry.turn_index);
            if turn_index > self.last_turn_index {
                let record = Record {
                    seq,
                    timestamp_ms: baseline.updated_at_ms,
                    turn_index,
                    author: UNKNOWN_AUTHOR.into(),
                    event: Event::PromptReceived {
                        prompt: entry.prompt.to_string(),
                    },
                };
                (self.sink)(SourceRecord::new(record, line));
            }
        }
        self.last_turn_index = self
            .last_turn_index
            .max(baseline.entries.last().map(|entry| entry.turn_index));
    }
}

/// Whether the unparsed `line` must be parsed for `scope`.
fn is_in_scope(line: &[u8], scope: Scope<'_>) -> bool {
    match scope {
        Scope::Usage => USAGE_KEY_FINDERS
            .iter()
            .any(|finder| finder.find(line).is_some()),
        Scope::Containing(find_match) => find_match(line).is_some(),
        _ => true,
    }
}
