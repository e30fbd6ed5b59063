//! The Gemini CLI reader.

use harness_interop::ExternalAgent::Gemini;
use serde_json::{Value, json};

use crate::support::{TestHome, describe_fixture, read_lines};

fn create_prompt(id: &str, text: &str) -> Value {
    json!({"id": id, "type": "user", "content": text})
}

#[test]
fn reads_fixture() {
    insta::assert_snapshot!(describe_fixture(Gemini, "gemini"));
}

#[test]
fn rewind_resolves_id_assigned_by_compression() {
    let lines = [
        create_prompt("1", "first"),
        json!({"id": "2", "type": "gemini", "content": "Done."}),
        create_prompt("old", "undone"),
        json!({"$set": {"messages": [create_prompt("new", "undone")]}}),
        json!({"$rewindTo": "new"}),
    ];
    assert_eq!(
        read_lines(Gemini, &lines).describe_retained_events(),
        ["prompt: first", "reply: Done."]
    );
}

#[test]
fn result_stored_only_as_user_message_is_read() {
    let response = json!({"functionResponse": {"id": "c", "response": {"error": "denied"}}});
    let lines = [json!({"id": "1", "type": "user", "content": [response]})];
    assert_eq!(
        read_lines(Gemini, &lines).describe_retained_events(),
        ["failure c: denied"]
    );
}

#[test]
fn reads_single_document_format() {
    let home = TestHome::new(Gemini);
    let document = json!({"sessionId": "a", "messages": [create_prompt("1", "go")]});
    home.write_file("tmp/p/chats/session-a.json", format!("{document:#}"));
    assert_eq!(
        home.read_single_session().describe_retained_events(),
        ["prompt: go"]
    );
}

#[test]
fn resumed_log_replaces_document_with_same_id() {
    let home = TestHome::new(Gemini);
    home.write_lines(
        "tmp/p/chats/old.json",
        &[json!({"sessionId": "a", "messages": []})],
    );
    home.write_lines(
        "tmp/p/chats/new.jsonl",
        &[json!({"sessionId": "a"}), create_prompt("1", "resumed")],
    );
    assert_eq!(
        home.read_single_session().describe_retained_events(),
        ["prompt: resumed"]
    );
}
