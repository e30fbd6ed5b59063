//! Passes the lines of a JSON Lines file to a reader, and reports those that cannot be parsed.

use std::ops::ControlFlow;
use std::path::Path;

use harness_core::input::LINE_LIMIT;
use harness_core::text::{LazyDocument, LazyValue, repair_invalid_unicode};
use harness_session::{Problem, ProblemCode};
use memchr::{memchr, memrchr};

use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::{ReadOutcome, is_compressed, visit_blocks};
use crate::framing::split_records;
use crate::window::{LineFilter, Window};

/// Calls `parse` for each line in the window of `emitter`.
pub fn visit_lines(
    path: &Path,
    emitter: &mut RecordEmitter<'_>,
    parse: impl FnMut(&[u8], &mut RecordEmitter<'_>) -> serde_json::Result<LineStatus>,
) {
    let mut window = emitter.window;
    // A compressed file cannot be read from an offset.
    if window.start_offset > 0 && is_compressed(path) {
        window.start_offset = 0;
        window.end_offset = None;
    }
    let mut visitor = LineVisitor {
        path,
        window,
        line_count: 0,
        parse,
    };
    let read_outcome = visit_blocks(path, window, |block| {
        visitor.visit_block(block, emitter);
        ControlFlow::Continue(())
    });
    match read_outcome {
        Ok(read_outcome) => {
            emitter.report.is_partial |=
                window.start_offset > 0 || read_outcome == ReadOutcome::Stopped
        }
        Err(error) => emitter.add_problem(Problem::from_read_error(path, error)),
    }
}

/// Calls `visit` with the parsed value of each line in the window of `emitter`.
pub fn visit_values(
    path: &Path,
    emitter: &mut RecordEmitter<'_>,
    mut visit: impl FnMut(&LazyValue<'_>, &mut RecordEmitter<'_>) -> LineStatus,
) {
    visit_lines(path, emitter, |json, emitter| {
        let document = LazyDocument::from_strict_json(json)?;
        Ok(visit(&document, emitter))
    });
}

/// Returns the first line of `block` that passes `filter`, and advances `block` past that line.
pub fn take_selected_line<'a>(
    block: &mut &'a [u8],
    filter: Option<LineFilter<'_>>,
) -> Option<&'a [u8]> {
    let bytes = *block;
    let offset = match filter {
        Some(filter) => filter(bytes)?,
        None => 0,
    };
    if offset >= bytes.len() {
        return None;
    }
    let line_start = memrchr(b'\n', &bytes[..offset]).map_or(0, |newline| newline + 1);
    let line_end =
        memchr(b'\n', &bytes[offset..]).map_or(bytes.len(), |distance| offset + distance + 1);
    *block = &bytes[line_end..];
    Some(&bytes[line_start..line_end])
}

struct LineVisitor<'a, F> {
    path: &'a Path,
    window: Window<'a>,
    line_count: u64,
    parse: F,
}

impl<F: FnMut(&[u8], &mut RecordEmitter<'_>) -> serde_json::Result<LineStatus>> LineVisitor<'_, F> {
    fn visit_block(&mut self, mut block: &[u8], emitter: &mut RecordEmitter<'_>) {
        // A block that exceeds the limit is a single line.
        if let Err(error) = LINE_LIMIT.check_size(block.len() as u64) {
            let line_number = self.advance_line_number();
            emitter.add_problem(Problem::from_code(
                ProblemCode::CorruptLine,
                self.path,
                line_number,
                error,
            ));
            return;
        }
        while let Some(line) = take_selected_line(&mut block, self.window.filter) {
            self.visit_line(line, emitter);
        }
    }

    fn advance_line_number(&mut self) -> Option<u64> {
        self.line_count += 1;
        self.window
            .is_unfiltered_prefix()
            .then_some(self.line_count)
    }

    fn visit_line(&mut self, line: &[u8], emitter: &mut RecordEmitter<'_>) {
        let line_number = self.advance_line_number();
        let json = line.trim_ascii();
        if json.is_empty() {
            return;
        }
        emitter.line_number = line_number;
        let error = match self.parse_line(json, emitter) {
            Ok(status) => return emitter.count_line(status),
            Err(error) => error,
        };
        let split_line = split_records(json);
        let mut has_skipped_bytes = split_line.has_fragment;
        for record in split_line.records {
            emitter.line_number = line_number;
            match self.parse_line(record, emitter) {
                Ok(status) => emitter.count_line(status),
                Err(_) => has_skipped_bytes = true,
            }
        }
        if has_skipped_bytes {
            let code = if line.ends_with(b"\n") {
                ProblemCode::CorruptLine
            } else {
                ProblemCode::TornLine
            };
            emitter.add_problem(Problem::from_code(code, self.path, line_number, error));
        }
    }

    /// Retries once with invalid Unicode replaced, because JavaScript writes unpaired surrogates.
    fn parse_line(
        &mut self,
        json: &[u8],
        emitter: &mut RecordEmitter<'_>,
    ) -> serde_json::Result<LineStatus> {
        let result = (self.parse)(json, emitter);
        if result.is_err()
            && let Some(repaired_json) = repair_invalid_unicode(json)
        {
            return (self.parse)(repaired_json.as_bytes(), emitter);
        }
        result
    }
}
