//! The reader for hansard directories, and the same directories as a source of records.

use std::path::Path;

use harness_history::audit::{HansardSource, read_hansard_directory};
use harness_session::{ProblemCode, Scope, SessionDescriptor, Source};
use serde_json::{Value, json};

use super::support::{
    FIXTURE_PATH, TestSession, create_message, create_replay, list_event_ids, list_problem_codes,
    write_segment,
};

fn create_two_message_session() -> TestSession {
    TestSession::new(&[create_message(1, "ann"), create_message(2, "bob")])
}

/// Returns the problem of a session whose second message has `value` under `key`.
fn describe_problem_for_field(key: &str, value: Value) -> String {
    let mut message = create_message(2, "bob");
    message[key] = value;
    let session = TestSession::new(&[create_message(1, "ann"), message]);
    assert_eq!(list_event_ids(&session.create_replay()), ["ann"]);
    session.read_index().read_problems[0].to_string()
}

#[test]
fn invalid_utf8_line_is_skipped_and_reported() {
    let session = create_two_message_session();
    session.edit_segment(|content| {
        let (first_line, second_line) = content.split_once('\n').unwrap();
        [
            first_line.as_bytes(),
            b"\n\xFF junk\n",
            second_line.as_bytes(),
        ]
        .concat()
    });
    let index = session.read_index();
    assert_eq!(
        list_problem_codes(&index.read_problems),
        [ProblemCode::CorruptLine]
    );
    assert_eq!(index.read_problems[0].line, Some(2));
    assert!(index.is_corrupt());
    assert_eq!(list_event_ids(&create_replay(index)), ["ann", "bob"]);
}

#[test]
fn incomplete_last_line_is_not_corruption() {
    let session = create_two_message_session();
    session.edit_segment(|content| content + r#"{"v":"#);
    let index = session.read_index();
    assert_eq!(
        list_problem_codes(&index.read_problems),
        [ProblemCode::TornLine]
    );
    assert!(!index.is_corrupt());
}

#[test]
fn byte_order_mark_and_blank_lines_are_ignored() {
    let session = create_two_message_session();
    session.edit_segment(|content| format!("\u{FEFF}{}", content.replace('\n', "\r\n\n")));
    assert_eq!(list_event_ids(&session.create_replay()), ["ann", "bob"]);
}

#[test]
fn time_without_offset_is_utc() {
    let session = create_two_message_session();
    session.edit_segment(|content| content.replace("02.000Z", "02"));
    write_segment(
        &session.directory,
        "x",
        &[create_message(1, "before"), create_message(3, "after")],
    );
    assert_eq!(
        list_event_ids(&session.create_replay()),
        ["ann", "before", "bob", "after"]
    );
}

#[test]
fn other_schema_version_is_skipped() {
    assert_eq!(
        describe_problem_for_field("v", json!(4)),
        "w.jsonl:2: the event has version 4, not 3 [unsupported_version]"
    );
}

#[test]
fn invalid_envelope_field_is_skipped() {
    assert_eq!(
        describe_problem_for_field("ts", json!("noon")),
        "w.jsonl:2: `ts` is missing or invalid [corrupt_line]"
    );
}

#[test]
fn event_without_required_field_is_skipped() {
    assert_eq!(
        describe_problem_for_field("type", json!("turn.end")),
        "w.jsonl:2: `turn_id` is missing or invalid [corrupt_line]"
    );
}

#[test]
fn event_of_another_session_is_skipped() {
    assert_eq!(
        describe_problem_for_field("sid", json!("other")),
        "w.jsonl:2: the event belongs to another session [foreign_sid]"
    );
}

#[test]
fn renamed_directory_retains_its_session_id() {
    let session = create_two_message_session();
    let renamed_directory = session.directory.with_file_name("renamed");
    std::fs::rename(&session.directory, &renamed_directory).unwrap();
    let index = read_hansard_directory(&renamed_directory).unwrap();
    assert_eq!(index.session_id, "s");
    assert_eq!(index.read_problems, []);
}

#[test]
fn error_contains_path_of_missing_directory() {
    let error = read_hansard_directory(Path::new("/nonexistent")).unwrap_err();
    assert!(error.to_string().starts_with("/nonexistent: "), "{error}");
}

#[test]
fn source_emits_corrected_conversation() {
    let descriptor = SessionDescriptor::from_path("hansard", FIXTURE_PATH.into());
    let mut lines = Vec::new();
    let report = HansardSource.read_session(&descriptor, Scope::Full, &mut |item| {
        lines.push(String::from_utf8(item.record.to_json().unwrap()).unwrap());
    });
    assert_eq!(report.problems, []);
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn source_reports_directory_without_events_as_unreadable() {
    let session = TestSession::new(&[]);
    let descriptor = SessionDescriptor::from_path("s", session.directory.clone());
    let report = HansardSource.read_session(&descriptor, Scope::Full, &mut drop);
    assert_eq!(
        list_problem_codes(&report.problems),
        [ProblemCode::UnreadableFile]
    );
}
