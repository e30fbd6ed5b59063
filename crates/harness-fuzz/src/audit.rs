//! The check that every target with an audit index shares.

use harness_history::audit::{
    AuditIndex, Replay, ReplayOptions, inspect_session, verify_session, write_replay_json,
};
use harness_secrets::Masker;
use serde_json::value::RawValue;

/// Runs every audit report. Invariant: a replay that is written without error is valid JSON.
pub fn run_audit_reports(build_index: impl Fn() -> AuditIndex) {
    let integrity_report = None;
    verify_session(build_index(), integrity_report);
    let replay = Replay::from_index(build_index(), ReplayOptions::default()).unwrap();
    inspect_session(&replay);
    let mut json = Vec::new();
    if write_replay_json(&replay, &Masker::default(), &mut json).is_ok() {
        serde_json::from_slice::<&RawValue>(&json).unwrap();
    }
}
