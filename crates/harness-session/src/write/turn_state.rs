//! Keeps a session's state in memory during a turn, so that the end of the turn reads no file.

use std::fs::File;

use harness_core::Record;

use crate::documents::state::SessionState;
use crate::handle::SessionHandle;
use crate::layout::fingerprint::FileFingerprint;
use crate::layout::names::SessionFile;

/// The state that was stored with a turn's prompt, and the later records applied to it.
#[derive(Debug)]
pub struct TurnState {
    state: SessionState,
    last_seq: u64,
    /// Those of both JSON files, after the prompt was stored.
    fingerprints: [FileFingerprint; 2],
}

impl TurnState {
    /// `state` has just been written to the JSON files of `session`, and reflects `last_seq`.
    pub fn new(session: &SessionHandle, state: SessionState, last_seq: u64) -> Option<Self> {
        Some(Self {
            state,
            last_seq,
            fingerprints: read_fingerprints(session)?,
        })
    }

    /// Returns `None` if `records` do not continue the log, as after its truncation.
    pub fn apply_records(mut self, records: &[Record]) -> Option<Self> {
        for record in records {
            if Some(record.seq) != self.last_seq.checked_add(1) {
                return None;
            }
            self.state.apply_record(record);
            self.last_seq = record.seq;
        }
        Some(self)
    }

    /// Returns the state if it reflects `last_seq`, and no other writer has changed a JSON file.
    pub fn into_current_state(
        self,
        session: &SessionHandle,
        last_seq: u64,
    ) -> Option<SessionState> {
        let is_current =
            self.last_seq == last_seq && read_fingerprints(session) == Some(self.fingerprints);
        is_current.then_some(self.state)
    }
}

fn read_fingerprints(session: &SessionHandle) -> Option<[FileFingerprint; 2]> {
    let directory = File::open(&session.get_storage().directory).ok()?;
    let read_fingerprint = |file: SessionFile| {
        FileFingerprint::from_entry(&directory, &file.format_file_name(session.get_id())).ok()
    };
    Some([
        read_fingerprint(SessionFile::Document)?,
        read_fingerprint(SessionFile::Transcript)?,
    ])
}
