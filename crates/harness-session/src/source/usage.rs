//! Extracts the usage records from a native log.

use harness_core::{Event, Record, SessionId};
use serde::{Deserialize, Serialize};

use super::incremental::{UsageCheckpoint, UsageIncrement};
use super::interface::{ReadReport, Scope, UsageRecord};
use super::records::read_records_from_offset;
use crate::handle::SessionHandle;
use crate::stable_hash::compute_stable_hash;

/// Reads the usage of `session` after `checkpoint`, or all of it.
pub fn read_usage_increment(
    session: &SessionHandle,
    checkpoint: Option<UsageCheckpoint<'_>>,
) -> UsageIncrement {
    let mut collector = UsageCollector {
        session_id: session.get_id().as_str(),
        state: CollectorState::default(),
        usage_records: Vec::new(),
        has_imported_usage: false,
    };
    if let Some(checkpoint) = checkpoint {
        match postcard::from_bytes(checkpoint.reader_state) {
            Ok(state) => collector.state = state,
            Err(_) => return UsageIncrement::default(),
        }
    }
    let start_offset = checkpoint.map_or(0, |checkpoint| checkpoint.offset);
    let mut report =
        read_records_from_offset(session, Scope::Usage, start_offset, &mut |source_record| {
            collector.add_record(source_record.record);
        });
    let reader_state = postcard::to_vec(&collector.state).ok();
    report.metadata.cwd = collector.state.project;
    report.metadata.started_ms = collector.state.started_ms;
    UsageIncrement {
        report: ReadReport {
            usage_records: collector.usage_records,
            has_imported_usage: collector.has_imported_usage,
            ..report
        },
        is_cacheable: true,
        reader_state,
    }
}

/// The values that earlier lines of the log have set.
#[derive(Default, Serialize, Deserialize)]
struct CollectorState {
    /// The session that wrote the current line. In a fork, that is at first the parent.
    writing_session_id: Option<SessionId>,
    project: Option<String>,
    started_ms: Option<u64>,
}

struct UsageCollector<'a> {
    session_id: &'a str,
    state: CollectorState,
    usage_records: Vec<UsageRecord>,
    has_imported_usage: bool,
}

impl UsageCollector<'_> {
    fn add_record(&mut self, record: Record) {
        match record.event {
            // A reply without `last_sent_seq` was imported. Its usage is in the `Imported` event.
            Event::ModelReplied(reply) if reply.last_sent_seq.is_none() => {}
            Event::SessionStarted {
                session_id,
                project,
                ..
            } => {
                self.state = CollectorState {
                    writing_session_id: Some(session_id),
                    project: project.or(self.state.project.take()),
                    started_ms: Some(record.timestamp_ms),
                };
            }
            Event::SessionForked { session_id, .. } => {
                self.state.writing_session_id = Some(session_id);
            }
            Event::Imported(import) => {
                self.has_imported_usage = true;
                // `collect` reuses the allocation of a list that can be many megabytes long.
                let imported_records = import.usage_records.into_iter().map(UsageRecord::from);
                if self.usage_records.is_empty() {
                    self.usage_records = imported_records.collect();
                } else {
                    self.usage_records.extend(imported_records);
                }
            }
            _ => self.add_request(&record),
        }
    }

    fn add_request(&mut self, record: &Record) {
        if let Some((model, usage)) = record.event.get_model_usage()
            && usage.get_total_tokens() > 0
        {
            self.usage_records.push(UsageRecord {
                request_key: compute_stable_hash((
                    &self.state.writing_session_id,
                    record.seq,
                    record.timestamp_ms,
                )),
                is_copy: self
                    .state
                    .writing_session_id
                    .as_ref()
                    .is_some_and(|id| id.as_str() != self.session_id),
                is_native: true,
                timestamp_ms: record.timestamp_ms,
                model: model.into(),
                usage,
                cost: None,
            });
        }
    }
}
