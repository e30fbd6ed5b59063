use std::assert_matches;

use harness_core::{Message, Reply};
use serde_json::{Value, json};

use super::support::*;
use crate::error::Error;

const OPENROUTER_CLAUDE: &str = "openrouter/anthropic/m";

fn create_delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn decode_call_fragments(model: &str, fragments: &[Value]) -> Reply {
    let events: Vec<_> = fragments
        .iter()
        .map(|fragment| create_delta(json!({"content": null, "tool_calls": [fragment]})))
        .collect();
    decode_events(model, &events).unwrap()
}

fn create_complete_call(id: &str, name: &str) -> Value {
    json!({"index": 0, "id": id, "function": {"name": name, "arguments": "{}"}})
}

#[test]
fn interleaved_call_fragments_are_joined_by_index() {
    let fragments = [
        json!({"index": 0, "id": "a", "function": {"name": "A", "arguments": "{\"x\""}}),
        json!({"index": 1, "id": "b", "function": {"name": "B"}}),
        json!({"index": 0, "function": {"arguments": ":1}"}}),
    ];
    let reply = decode_call_fragments("llamacpp/m", &fragments);
    assert_eq!(
        list_calls(&reply),
        json!([["a", "A", {"x": 1}], ["b", "B", {}]])
    );
}

#[test]
fn calls_with_same_index_are_separated_by_id() {
    let fragments = [
        create_complete_call("a", "A"),
        create_complete_call("b", "A"),
    ];
    let reply = decode_call_fragments("ollama/m", &fragments);
    assert_eq!(list_calls(&reply), json!([["a", "A", {}], ["b", "A", {}]]));
}

#[test]
fn calls_with_same_index_and_no_id_are_separated_by_complete_arguments() {
    let fragments = [create_complete_call("", "A"), create_complete_call("", "B")];
    let reply = decode_call_fragments("gemini/m", &fragments);
    assert_eq!(list_calls(&reply), json!([["", "A", {}], ["", "B", {}]]));
}

#[test]
fn calls_without_index_or_id_are_separated_by_name() {
    let fragments = [
        json!({"id": "", "function": {"name": "A", "arguments": "{"}}),
        json!({"function": {"arguments": "}"}}),
        json!({"id": "", "function": {"name": "B", "arguments": "{}"}}),
    ];
    let reply = decode_call_fragments("gemini/m", &fragments);
    assert_eq!(list_calls(&reply), json!([["", "A", {}], ["", "B", {}]]));
}

#[test]
fn arguments_may_arrive_as_object() {
    let fragment = json!({"id": "a", "function": {"name": "A", "arguments": {"x": 1}}});
    let reply = decode_call_fragments("ollama/m", &[fragment]);
    assert_eq!(list_calls(&reply), json!([["a", "A", {"x": 1}]]));
}

#[test]
fn call_signature_is_sent_only_to_same_model() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let fragments = [
        create_complete_call("", "A"),
        json!({"extra_content": signature}),
    ];
    let reply = decode_call_fragments("gemini/m", &fragments);
    let body = encode_reply("gemini/m", &reply);
    assert_eq!(
        body["messages"][1]["tool_calls"][0]["extra_content"],
        signature
    );
    assert!(!encode_reply("ollama/m", &reply).to_string().contains("sig"));
}

#[test]
fn usage_is_read_from_event_without_choices() {
    let usage = json!({
        "prompt_tokens": 10,
        "completion_tokens": 2,
        "prompt_tokens_details": {"cached_tokens": 7},
    });
    let events = [
        json!({"choices": [], "prompt_filter_results": []}),
        json!({"choices": [], "usage": usage}),
    ];
    let reply = decode_events("llamacpp/m", &events).unwrap();
    assert_eq!(reply.usage.get_counts(), [3, 2, 7, 0]);
}

#[test]
fn deepseek_cache_hits_are_cache_reads() {
    let event = json!({"usage": {"prompt_tokens": 5, "prompt_cache_hit_tokens": 4}});
    let reply = decode_events("deepseek/m", &[event]).unwrap();
    assert_eq!(reply.usage.get_counts(), [1, 0, 4, 0]);
}

#[test]
fn content_may_arrive_as_typed_parts() {
    let parts = json!([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "hi"}]);
    let reply = decode_events("gemini/m", &[create_delta(json!({"content": parts}))]).unwrap();
    assert_eq!(reply.join_text(), "hi");
}

#[test]
fn reasoning_is_sent_back_under_its_original_key() {
    for (model, key) in [
        ("ollama/m", "reasoning"),
        ("deepseek/m", "reasoning_content"),
    ] {
        let event = create_delta(json!({key: "hm", "content": "hi"}));
        let reply = decode_events(model, &[event]).unwrap();
        assert_eq!(encode_reply(model, &reply)["messages"][1][key], "hm");
    }
}

#[test]
fn deepseek_gets_empty_reasoning_after_it_is_removed() {
    let event = create_delta(json!({"reasoning_content": "hm", "content": "hi"}));
    let mut reply = decode_events("deepseek/m", &[event]).unwrap();
    reply.remove_reasoning_blocks();
    let body = encode_reply("deepseek/m", &reply);
    assert_eq!(body["messages"][1]["reasoning_content"], "");
}

#[test]
fn openrouter_reasoning_fragments_are_merged() {
    let events = [
        json!({"type": "reasoning.text", "index": 0, "text": "a"}),
        json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"}),
    ]
    .map(|detail| create_delta(json!({"content": "x", "reasoning_details": [detail]})));
    let reply = decode_events(OPENROUTER_CLAUDE, &events).unwrap();
    assert_eq!(
        encode_reply(OPENROUTER_CLAUDE, &reply)["messages"][1]["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}])
    );
}

#[test]
fn error_event_fails_stream() {
    let event = json!({"error": {"code": 502, "message": "upstream"}});
    assert_matches!(
        decode_events(OPENROUTER_CLAUDE, &[event]),
        Err(Error::Status { status: 502, message, .. }) if message == "upstream"
    );
}

#[test]
fn consecutive_user_messages_are_merged() {
    let body = encode_messages("ollama/m", &["a", "b"].map(Message::from_user_text));
    assert_eq!(
        body["messages"][1],
        json!({"role": "user", "content": "a\n\nb"})
    );
}

#[test]
fn result_images_follow_all_tool_messages() {
    let messages = [
        create_tool_result("a", vec![create_image()]),
        create_tool_result("b", Vec::new()),
    ];
    let body = encode_messages("ollama/m", &messages);
    assert_eq!(body["messages"][2]["tool_call_id"], "b");
    let image_part = &body["messages"][3]["content"][1];
    assert_eq!(image_part["image_url"]["url"], "data:image/png;base64,AA==");
}

/// Each of `arguments` is a fragment of the call `a` to the tool `A`.
fn decode_arguments(arguments: &[&str]) -> Value {
    let mut fragments = vec![json!({"index": 0, "id": "a", "function": {"name": "A"}})];
    for text in arguments {
        fragments.push(json!({"index": 0, "function": {"arguments": text}}));
    }
    list_calls(&decode_call_fragments("ollama/m", &fragments))
}

#[test]
fn later_object_replaces_arguments_that_it_extends() {
    for arguments in [
        &["{}", r#"{"x":"ab"}"#][..],
        &["{}", r#"{"x":"#, r#""ab"}"#],
        &[r#"{"x":"a"}"#, r#"{"x":"ab"}"#],
        &[r#"{"x":"ab"}"#, r#"{"x":"ab"}"#],
        &[r#"{"x":"ab"}"#, "{}"],
    ] {
        let expected = json!([["a", "A", {"x": "ab"}]]);
        assert_eq!(decode_arguments(arguments), expected, "{arguments:?}");
    }
}

#[test]
fn different_object_starts_another_call() {
    assert_eq!(
        decode_arguments(&[r#"{"x":1}"#, r#"{"x":2}"#]),
        json!([["a", "A", {"x": 1}], ["", "A", {"x": 2}]])
    );
}

#[test]
fn incomplete_second_object_invalidates_arguments() {
    assert_eq!(decode_arguments(&["{}", "{"]), json!([["a", "A", "{}{"]]));
}

#[test]
fn calls_with_same_index_and_id_are_separated_by_name() {
    let fragments = [
        create_complete_call("a", "A"),
        create_complete_call("a", "B"),
    ];
    let reply = decode_call_fragments("ollama/m", &fragments);
    assert_eq!(list_calls(&reply), json!([["a", "A", {}], ["a", "B", {}]]));
}

#[test]
fn reasoning_tokens_that_only_total_has_count_as_output() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 424, "total_tokens": 1006});
    let reply = decode_events("gemini/m", &[json!({"usage": usage})]).unwrap();
    assert_eq!(reply.usage.get_counts(), [10, 996, 0, 0]);
}

#[test]
fn gemini_thought_is_not_part_of_text() {
    let events = [
        json!({"content": "<thought>hm", "extra_content": {"google": {"thought": true}}}),
        json!({"content": "</thought>hi"}),
    ];
    let reply = decode_events("gemini/m", &events.map(create_delta)).unwrap();
    assert_eq!(reply.join_text(), "hi");
}
