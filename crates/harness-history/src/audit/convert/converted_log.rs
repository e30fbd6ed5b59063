//! Stores the content of converted events in bounded memory.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_core::{DecisionSource, Usage};
use harness_session::SpillBuffer;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use crate::audit::event::{AuditEvent, AuditPayload, Envelope};
use crate::audit::indexed_event::EventLocation;

/// An [`AuditEvent`] without the fields that are the same in all events of a converted session.
#[derive(Serialize, Deserialize)]
pub struct ConvertedEvent {
    pub seq: i64,
    pub id: String,
    pub timestamp_micros: i64,
    pub has_recorded_time: bool,
    pub type_name: Cow<'static, str>,
    pub source_line: Option<u64>,
    pub payload: AuditPayload,
}

/// The events that were converted from the log at `path`.
#[derive(Debug)]
pub struct ConvertedLog {
    pub path: PathBuf,
    pub session_id: Arc<str>,
    pub writer: Arc<str>,
    /// The sum of the usage events.
    pub usage: Usage,
    /// The editors and SDK programs that approved or denied a call.
    pub clients: BTreeSet<String>,
    events: SpillBuffer,
}

impl ConvertedLog {
    pub fn new(path: &Path, session_id: &str, writer: &str) -> Self {
        Self {
            path: path.to_owned(),
            session_id: session_id.into(),
            writer: writer.into(),
            usage: Usage::default(),
            clients: BTreeSet::new(),
            events: SpillBuffer::default(),
        }
    }

    /// Appends `event`, and returns its location.
    pub fn push_event(&mut self, event: &ConvertedEvent) -> EventLocation {
        if let AuditPayload::Usage(usage) = event.payload {
            self.usage += usage;
        }
        let decision_source = match &event.payload {
            AuditPayload::ActionResult(result) => result.denied_by.as_str(),
            payload => payload.get_approver(),
        };
        let client =
            decision_source.and_then(|text| text.strip_prefix(DecisionSource::CLIENT_LABEL));
        self.clients.extend(client.map(String::from));
        EventLocation {
            segment_index: 0,
            line_number: event.source_line.unwrap_or(0).try_into().unwrap_or(0),
            offset: self.events.push_item(event),
        }
    }

    pub fn read_event(&self, location: EventLocation) -> io::Result<AuditEvent> {
        let event: ConvertedEvent = self.events.read_item(location.offset)?;
        let envelope = Envelope {
            session_id: Arc::clone(&self.session_id),
            writer: Arc::clone(&self.writer),
            seq: event.seq,
            id: event.id,
            timestamp_micros: event.timestamp_micros,
            has_recorded_time: event.has_recorded_time,
            monotonic_time: 0.into(),
            type_name: event.type_name,
            source_line: event.source_line,
        };
        Ok(AuditEvent {
            envelope,
            payload: event.payload,
            extra_fields: Map::new(),
            corrections: Vec::new(),
        })
    }
}
