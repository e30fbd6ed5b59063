//! Counts each request once, and saves the state that is needed to count those of later lines.

use std::hash::Hash;
use std::sync::Arc;

use harness_core::{AGENT_AUTHOR, Api, Event, Reply, Usage};
use harness_session::{UsageLayout, UsageRecord, compute_stable_hash};
use serde::{Deserialize, Serialize};

use super::RecordEmitter;

/// The fields of a [`RecordEmitter`] that the usage of later lines depends on.
#[derive(Serialize, Deserialize)]
pub struct UsageState {
    /// `None` if no line had a time.
    timestamp_ms: Option<u64>,
    model: String,
    cwd: Option<String>,
    requests: Vec<RecordedRequest>,
    node_hashes: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct RecordedRequest {
    key_hash: u64,
    #[serde(with = "UsageLayout")]
    usage: Usage,
}

impl RecordEmitter<'_> {
    /// Records the tokens of one request. If `request_key` repeats, only the increase counts.
    ///
    /// Imported sessions store the hash of `request_key`, so a reader must not change its type.
    pub fn record_usage(&mut self, request_key: impl Hash, usage: Usage, cost_usd: Option<f64>) {
        if self.window.search.is_some() {
            return;
        }
        let key_hash = compute_stable_hash(request_key);
        let recorded_usage = self.recorded_usage.get_or_insert_value(key_hash);
        let is_repeated_request = recorded_usage.get_total_tokens() > 0;
        let usage_delta = usage.subtract_usage(recorded_usage);
        *recorded_usage += usage_delta;
        if usage_delta.get_total_tokens() == 0 {
            return;
        }
        if self.window.is_usage_only {
            self.has_untimed_usage |= !self.has_read_time();
            self.report.usage_records.push(UsageRecord {
                request_key: compute_stable_hash((key_hash, usage.output_tokens)),
                is_copy: false,
                is_native: false,
                timestamp_ms: self.timestamp_ms,
                model: self.get_shared_model_name(),
                usage: usage_delta,
                cost: if is_repeated_request { None } else { cost_usd },
            });
        } else {
            let mut reply = Reply::new(self.get_model_or_unknown(), Api::Chat);
            reply.usage = usage_delta;
            self.emit_record(AGENT_AUTHOR, Event::ModelReplied(Box::new(reply)));
        }
    }

    /// Returns the model name, reusing the allocation of the previous usage record if it is equal.
    fn get_shared_model_name(&self) -> Arc<str> {
        let model = self.get_model_or_unknown();
        match self.report.usage_records.last() {
            Some(previous_record) if *previous_record.model == *model => {
                Arc::clone(&previous_record.model)
            }
            _ => model.into(),
        }
    }

    fn has_read_time(&self) -> bool {
        self.report.metadata.started_ms.is_some()
    }

    /// Returns `None` if a request has the file's modification time, which an append changes.
    pub fn save_usage_state(&self) -> Option<UsageState> {
        if self.has_untimed_usage {
            return None;
        }
        let requests = self.recorded_usage.iter_entries();
        let nodes = self.references.node_hashes.iter_entries();
        Some(UsageState {
            timestamp_ms: self.has_read_time().then_some(self.timestamp_ms),
            model: self.model.clone(),
            cwd: self.report.metadata.cwd.clone(),
            requests: requests
                .map(|(key_hash, &usage)| RecordedRequest { key_hash, usage })
                .collect(),
            node_hashes: nodes.map(|(hash, ())| hash).collect(),
        })
    }

    pub fn restore_usage_state(&mut self, state: UsageState) {
        self.set_timestamp(state.timestamp_ms);
        self.model = state.model;
        self.report.metadata.cwd = state.cwd;
        for request in state.requests {
            *self.recorded_usage.get_or_insert_value(request.key_hash) = request.usage;
        }
        for hash in state.node_hashes {
            self.references.node_hashes.get_or_insert_value(hash);
        }
    }
}
