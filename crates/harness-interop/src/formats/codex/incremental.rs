//! Continues an earlier read of a thread that does not depend on the file of an ancestor.

use harness_core::Usage;
use harness_core::text::LazyDocument;
use harness_session::{SessionDescriptor, UsageLayout};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::CodexReader;
use super::fork::Ancestry;
use crate::emitter::RecordEmitter;
use crate::formats::format::LineContent;

pub const HISTORY_BASE_KEY: &str = "\"history_base\"";

/// The fields of a [`CodexReader`] that usage depends on.
#[derive(Default, Serialize, Deserialize)]
struct UsageState {
    thread_id: Option<String>,
    turn_id: Option<String>,
    cumulative_usage: Option<StoredUsage>,
}

#[derive(Serialize, Deserialize)]
struct StoredUsage(#[serde(with = "UsageLayout")] Usage);

pub fn read_usage(
    descriptor: &SessionDescriptor,
    emitter: &mut RecordEmitter<'_>,
    state_bytes: &[u8],
) -> Option<Vec<u8>> {
    let mut state = UsageState::default();
    if !state_bytes.is_empty() {
        state = postcard::from_bytes(state_bytes).ok()?;
    }
    let mut reader = CodexReader {
        ancestry: state
            .thread_id
            .map(|thread_id| Ancestry::new(thread_id, &descriptor.path)),
        turn_id: state.turn_id,
        cumulative_usage: state.cumulative_usage.map(|usage| usage.0),
        ..CodexReader::default()
    };
    reader.read_file(&descriptor.path, emitter);
    let thread_id = match reader.ancestry {
        Some(ancestry) => Some(ancestry.into_independent_thread_id()?),
        None => None,
    };
    let new_state = UsageState {
        thread_id,
        turn_id: reader.turn_id,
        cumulative_usage: reader.cumulative_usage.map(StoredUsage),
    };
    postcard::to_vec(&new_state).ok()
}

pub fn classify_line(line: &[u8]) -> LineContent {
    if memmem::find(line, HISTORY_BASE_KEY.as_bytes()).is_none() {
        return LineContent::UserText;
    }
    match LazyDocument::from_json(line) {
        Ok(header) if !header["payload"]["history_base"].is_object() => LineContent::UserText,
        _ => LineContent::ExternalHistory,
    }
}
