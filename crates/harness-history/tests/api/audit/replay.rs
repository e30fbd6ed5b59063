//! The order, the content and the user filter of a replay.

use harness_history::audit::{AuditEvent, AuditIndex, AuditPayload, Field, Replay, ReplayOptions};
use harness_secrets::Masker;
use serde_json::json;

use super::support::{
    TestSession, convert_session, create_action, create_correction, create_failed_result,
    create_message, create_replay, create_turn_end, create_turn_start, format_replay_json,
    list_event_ids, read_fixture, write_segment,
};
use crate::support::{FakeSession, create_call, create_prompt, create_result};

fn create_user_options(user: &str) -> ReplayOptions {
    ReplayOptions {
        user: Some(user.to_owned()),
        ..ReplayOptions::default()
    }
}

fn list_event_ids_for_user(index: AuditIndex, user: &str) -> Vec<String> {
    list_event_ids(&Replay::from_index(index, create_user_options(user)).unwrap())
}

fn read_fixture_event(event_id: &str) -> AuditEvent {
    let mut events = Vec::new();
    let replay = create_replay(read_fixture());
    let result = replay.visit_events(&Masker::default(), |mut event| {
        events.push(event.read_event()?);
        Ok(())
    });
    result.unwrap();
    events
        .into_iter()
        .find(|event| event.envelope.id == event_id)
        .unwrap()
}

#[test]
fn replays_fixture() {
    insta::assert_snapshot!(format_replay_json(&create_replay(read_fixture())));
}

#[test]
fn typed_event_retains_unknown_field() {
    assert_eq!(read_fixture_event("m1").extra_fields["channel"], "general");
}

#[test]
fn typed_event_retains_mistyped_field() {
    assert_eq!(
        read_fixture_event("m2").payload.get_text(),
        Some(&Field::Mistyped(Box::new(json!(5))))
    );
}

#[test]
fn typed_event_retains_unknown_type() {
    let event = read_fixture_event("x1");
    assert_eq!(event.payload, AuditPayload::Unknown);
    assert_eq!(event.envelope.type_name, "custom.metric");
    assert_eq!(event.extra_fields["latency"], 3);
}

#[test]
fn typed_event_has_its_corrections() {
    let event = read_fixture_event("m1");
    assert_eq!(event.payload.get_user_id().unwrap().as_str(), Some("lee"));
    assert_eq!(event.corrections[0].previous_value, "ann");
}

#[test]
fn complete_line_is_copied_byte_for_byte() {
    let mut message = create_message(1, "ann");
    message["client_ts"] = json!(null);
    message["redacted"] = json!([]);
    let session = TestSession::new(&[message]);
    session.edit_segment(|content| content.replace(r#""mono":0"#, r#""mono": 0.50"#));
    let json = format_replay_json(&session.create_replay());
    assert!(json.contains(r#""mono": 0.50"#), "{json}");
}

#[test]
fn secrets_are_masked_in_copied_escaped_and_corrected_lines() {
    let mut events = Vec::new();
    for text in ["PASSWORD=swordfish", "a\nPASSWORD=swordfish"] {
        let mut message = create_message(1, &events.len().to_string());
        message["text"] = text.into();
        message["client_ts"] = json!(null);
        message["redacted"] = json!([]);
        events.push(message);
    }
    events.extend([
        create_message(2, "ann"),
        create_correction("c", "ann", "text", json!("PASSWORD=swordfish2")),
    ]);
    let json = format_replay_json(&TestSession::new(&events).create_replay());
    assert!(!json.contains("swordfish"), "{json}");
}

#[test]
fn segment_order_is_preserved_when_timestamps_decrease() {
    let session = TestSession::new(&[create_message(9, "first"), create_message(5, "second")]);
    write_segment(&session.directory, "x", &[create_message(7, "other")]);
    assert_eq!(
        list_event_ids(&session.create_replay()),
        ["other", "first", "second"]
    );
}

#[test]
fn user_filter_retains_message_actions_and_turn_boundaries() {
    let session = TestSession::new(&[
        create_message(1, "ann"),
        create_message(2, "bob"),
        create_turn_start(3, "t", json!([])),
        create_action(4, "t", json!(["ann"])),
        create_failed_result(4, "t"),
        create_action(5, "t", json!(["bob"])),
        create_turn_end(6, "t"),
        create_turn_start(7, "other", json!(["bob"])),
    ]);
    assert_eq!(
        list_event_ids_for_user(session.read_index(), "ann"),
        ["ann", "t", "a4", "t-end"]
    );
}

#[test]
fn user_filter_retains_results_of_converted_session() {
    let session = FakeSession::new(
        "s",
        [
            create_prompt("go"),
            create_call("c", "Read", json!({})),
            create_result("c", ""),
        ],
    );
    assert_eq!(
        list_event_ids_for_user(convert_session("harness", &session), "ada"),
        ["1", "turn-0", "2", "3"]
    );
}

#[test]
fn unknown_user_error_lists_the_authors() {
    let session = TestSession::new(&[create_message(1, "bob"), create_message(2, "ann")]);
    let error =
        Replay::from_index(session.read_index(), create_user_options("nobody")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "nobody wrote no message or correction in this session; its users are: ann, bob"
    );
}
