//! Emits each tool result once, and after its call, in whatever order the log stores them.

use std::collections::VecDeque;

use harness_core::Event;
use harness_core::text::LazyText;
use harness_session::{ProblemCode, SourceRecord};

use super::hash_index::HashIndex;
use super::{RecordEmitter, compute_hash};

/// The maximum number of results that are retained until their calls appear.
const MAX_EARLY_RESULT_COUNT: usize = 64;

#[derive(Default)]
pub struct CallTracker {
    /// Keyed by the hash of the call id, which some agents reuse.
    calls: HashIndex<CallState>,
    early_results: VecDeque<EarlyResult>,
}

#[derive(Default)]
struct CallState {
    /// The number of calls with this id that have no result yet.
    open_count: usize,
    last_call_hash: Option<u64>,
    last_result_hash: Option<u64>,
}

/// A result that precedes its call.
struct EarlyResult {
    id_hash: u64,
    record: SourceRecord,
}

impl RecordEmitter<'_> {
    /// Registers a result before its record is created. Returns false if it is a repetition.
    /// `output` must be decoded, except in a search.
    pub(super) fn accept_result(
        &mut self,
        call_id: &str,
        output: &LazyText<'_>,
        has_failed: bool,
    ) -> bool {
        if call_id.is_empty() {
            return true;
        }
        let result_hash = if self.window.search.is_some() {
            // A reader need not determine the status for a search.
            compute_hash(output.to_encoded())
        } else {
            compute_hash((output, has_failed))
        };
        let calls = &mut self.call_tracker.calls;
        let state = calls.get_or_insert_value(compute_hash(call_id));
        let previous_result_hash = state.last_result_hash.replace(result_hash);
        if state.open_count == 0 && previous_result_hash == Some(result_hash) {
            return false;
        }
        state.open_count = state.open_count.saturating_sub(1);
        true
    }

    /// Sends `record`, unless it is a repeated call, or a result whose call can still follow.
    pub(super) fn pair_record(&mut self, record: SourceRecord) {
        match &record.record.event {
            Event::ToolInvoked {
                name,
                call_id,
                args,
                ..
            } if !call_id.is_empty() => {
                let id_hash = compute_hash(call_id);
                let call_hash = compute_hash((name, args, self.turn_count));
                self.pair_call(id_hash, call_hash, record);
            }
            // A filter can skip the call.
            Event::ToolCompleted { call_id, .. }
                if !call_id.is_empty() && self.window.filter.is_none() =>
            {
                self.pair_result(compute_hash(call_id), record);
            }
            _ => self.send_record(record),
        }
    }

    fn pair_call(&mut self, id_hash: u64, call_hash: u64, record: SourceRecord) {
        let CallTracker {
            calls,
            early_results,
        } = &mut self.call_tracker;
        let state = calls.get_or_insert_value(id_hash);
        if state.open_count > 0 && state.last_call_hash == Some(call_hash) {
            return;
        }
        state.last_call_hash = Some(call_hash);
        let early_result = early_results
            .iter()
            .position(|result| result.id_hash == id_hash)
            .and_then(|index| early_results.remove(index));
        if early_result.is_none() {
            state.open_count += 1;
        }
        self.send_record(record);
        if let Some(result) = early_result {
            self.send_record(result.record);
        }
    }

    fn pair_result(&mut self, id_hash: u64, record: SourceRecord) {
        let state = self.call_tracker.calls.find_value(id_hash);
        if state.is_some_and(|state| state.last_call_hash.is_some()) {
            return self.send_record(record);
        }
        let result = EarlyResult { id_hash, record };
        self.call_tracker.early_results.push_back(result);
        self.send_unmatched_results(MAX_EARLY_RESULT_COUNT);
    }

    /// Sends the oldest results whose calls have not appeared, until `retained_count` remain.
    pub(super) fn send_unmatched_results(&mut self, retained_count: usize) {
        while self.call_tracker.early_results.len() > retained_count
            && let Some(result) = self.call_tracker.early_results.pop_front()
        {
            self.references.add_warning(
                ProblemCode::UnresolvedReference,
                result.record.line_number,
                "the call of this tool result is not in the log",
            );
            self.send_record(result.record);
        }
    }
}
