//! Writes hansard directories, and describes replays.

use std::fs;
use std::path::{Path, PathBuf};

use harness_history::audit::{
    AuditIndex, Replay, ReplayOptions, convert_records, read_hansard_directory, write_replay_json,
};
use harness_history::format_iso_time;
use harness_secrets::Masker;
use harness_session::{Problem, ProblemCode};
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::FakeSession;

/// Relative to the crate, which is the working directory of its tests.
pub const FIXTURE_PATH: &str = "tests/fixtures/hansard";
/// The `caused_by` of an action that records no causes.
pub const UNRECORDED_CAUSES: Value = Value::Null;
/// The `context_message_ids` of a turn that records no context.
pub const UNRECORDED_CONTEXT: Value = Value::Null;

/// Creates an event at a Unix time. [`write_segment`] adds the rest of its envelope.
pub fn create_event(
    timestamp_seconds: u64,
    id: &str,
    event_type: &str,
    mut payload: Value,
) -> Value {
    payload["id"] = id.into();
    payload["ts"] = format_iso_time(timestamp_seconds * 1000).into();
    payload["type"] = event_type.into();
    payload
}

/// Creates a message from `user_id`, which is also its event id.
pub fn create_message(timestamp_seconds: u64, user_id: &str) -> Value {
    create_event(
        timestamp_seconds,
        user_id,
        "message",
        json!({"user_id": user_id, "text": "hi"}),
    )
}

pub fn create_turn_start(
    timestamp_seconds: u64,
    turn_id: &str,
    context_message_ids: Value,
) -> Value {
    let payload = json!({"turn_id": turn_id, "context_message_ids": context_message_ids});
    create_event(timestamp_seconds, turn_id, "turn.start", payload)
}

pub fn create_turn_end(timestamp_seconds: u64, turn_id: &str) -> Value {
    create_event(
        timestamp_seconds,
        &format!("{turn_id}-end"),
        "turn.end",
        json!({"turn_id": turn_id}),
    )
}

/// Creates an action whose id is `a` followed by `timestamp_seconds`.
pub fn create_action(timestamp_seconds: u64, turn_id: &str, caused_by: Value) -> Value {
    let payload =
        json!({"turn_id": turn_id, "kind": "tool", "name": "run", "caused_by": caused_by});
    create_event(
        timestamp_seconds,
        &format!("a{timestamp_seconds}"),
        "agent.action",
        payload,
    )
}

/// Creates the failed result of the action at the same `timestamp_seconds`.
pub fn create_failed_result(timestamp_seconds: u64, turn_id: &str) -> Value {
    let payload = json!({"turn_id": turn_id, "action_id": format!("a{timestamp_seconds}"), "status": "error"});
    create_event(
        timestamp_seconds,
        &format!("r{timestamp_seconds}"),
        "agent.action_result",
        payload,
    )
}

pub fn create_correction(id: &str, target_id: &str, field: &str, value: Value) -> Value {
    let payload = json!({"target_id": target_id, "field": field, "value": value, "user_id": "lee"});
    create_event(9000, id, "correction", payload)
}

pub fn create_footer() -> Value {
    create_event(9999, "footer", "writer.end", json!({}))
}

/// Creates the header of a segment that the test process is still writing.
pub fn create_running_writer_header() -> Value {
    let uname_output = std::process::Command::new("uname")
        .arg("-n")
        .output()
        .unwrap();
    let host = String::from_utf8(uname_output.stdout).unwrap();
    let metadata = json!({"host": host.trim(), "pid": std::process::id()});
    create_event(
        0,
        "header",
        "writer.start",
        json!({"writer_id": "w", "meta": metadata}),
    )
}

/// Writes `WRITER.jsonl`. A key of an event overrides the default envelope.
pub fn write_segment(directory: &Path, writer: &str, events: &[Value]) {
    let session_id = directory.file_name().unwrap().to_str().unwrap();
    let mut content = String::new();
    for (event, seq) in events.iter().zip(1..) {
        let mut line = json!({"v": 3, "sid": session_id, "w": writer, "seq": seq, "mono": 0});
        line.as_object_mut()
            .unwrap()
            .extend(event.as_object().unwrap().clone());
        content += &format!("{line}\n");
    }
    fs::create_dir_all(directory).unwrap();
    fs::write(directory.join(format!("{writer}.jsonl")), content).unwrap();
}

/// A temporary hansard session with the id `s`.
pub struct TestSession {
    _temp_dir: TempDir,
    pub directory: PathBuf,
}

impl TestSession {
    /// Writes `events` as the segment `w.jsonl`.
    pub fn new(events: &[Value]) -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let directory = temp_dir.path().join("s");
        write_segment(&directory, "w", events);
        Self {
            _temp_dir: temp_dir,
            directory,
        }
    }

    /// Replaces the bytes of `w.jsonl` with the result of `edit`.
    pub fn edit_segment<T: AsRef<[u8]>>(&self, edit: impl FnOnce(String) -> T) {
        let path = self.directory.join("w.jsonl");
        let content = fs::read_to_string(&path).unwrap();
        fs::write(path, edit(content)).unwrap();
    }

    pub fn read_index(&self) -> AuditIndex {
        read_hansard_directory(&self.directory).unwrap()
    }

    pub fn create_replay(&self) -> Replay {
        create_replay(self.read_index())
    }
}

pub fn create_replay(index: AuditIndex) -> Replay {
    Replay::from_index(index, ReplayOptions::default()).unwrap()
}

pub fn read_fixture() -> AuditIndex {
    read_hansard_directory(Path::new(FIXTURE_PATH)).unwrap()
}

pub fn convert_session(agent: &str, session: &FakeSession) -> AuditIndex {
    convert_records(agent, "s", Path::new("s.jsonl"), |sink| {
        session.read_records(sink)
    })
}

pub fn format_replay_json(replay: &Replay) -> String {
    let mut output = Vec::new();
    write_replay_json(replay, &Masker::default(), &mut output).unwrap();
    String::from_utf8(output).unwrap()
}

pub fn list_events(replay: &Replay) -> Vec<Value> {
    let mut document: Value = format_replay_json(replay).parse().unwrap();
    serde_json::from_value(document["events"].take()).unwrap()
}

pub fn list_event_ids(replay: &Replay) -> Vec<String> {
    list_events(replay)
        .iter()
        .map(|event| event["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Describes each attribution as its method, confidence, `[candidate users]` and markers.
pub fn describe_attributions(replay: &Replay) -> Vec<String> {
    let mut descriptions = Vec::new();
    let result = replay.visit_events(&Masker::default(), |event| {
        if let Some(attribution) = event.attribution {
            let method: &str = attribution.method.into();
            let users = attribution
                .candidates
                .iter()
                .map(|candidate| candidate.user_id)
                .join(",");
            let mut description = format!("{method} {:.2} [{users}]", attribution.confidence);
            for marker in attribution.markers {
                description += " ";
                description += json!(marker).as_str().unwrap();
            }
            descriptions.push(description);
        }
        Ok(())
    });
    result.unwrap();
    descriptions
}

pub fn list_problem_codes(problems: &[Problem]) -> Vec<ProblemCode> {
    problems.iter().map(|problem| problem.code).collect()
}
