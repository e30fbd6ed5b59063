use harness_core::{Reply, ReplyEnd};
use serde_json::{Value, json};

use super::support::*;

const MODEL: &str = "openai/m";

fn create_reasoning_item() -> Value {
    json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"})
}

fn create_message_item() -> Value {
    json!({
        "type": "message",
        "id": "msg_1",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": "hi"}],
    })
}

/// As llama.cpp sends it, with no `id`.
fn create_call_item() -> Value {
    json!({"type": "function_call", "call_id": "c", "name": "A", "arguments": "{}"})
}

fn decode_items(items: &[Value]) -> Reply {
    let mut events: Vec<_> = items
        .iter()
        .map(|item| json!({"type": "response.output_item.done", "item": item}))
        .collect();
    events.push(json!({"type": "response.completed"}));
    decode_events(MODEL, &events).unwrap()
}

#[test]
fn reasoning_is_sent_back_with_id_of_next_item() {
    let reply = decode_items(&[create_reasoning_item(), create_message_item()]);
    let input = &encode_reply(MODEL, &reply)["input"];
    assert_eq!(input[0], create_reasoning_item());
    assert_eq!(input[1]["id"], "msg_1");
}

#[test]
fn trailing_reasoning_is_omitted() {
    let reply = decode_items(&[create_call_item(), create_reasoning_item()]);
    assert_eq!(
        encode_reply(MODEL, &reply)["input"],
        json!([create_call_item()])
    );
}

#[test]
fn reasoning_without_encrypted_content_is_omitted() {
    let reply = decode_items(&[
        json!({"type": "reasoning", "id": "rs_1"}),
        create_call_item(),
    ]);
    assert_eq!(
        encode_reply(MODEL, &reply)["input"],
        json!([create_call_item()])
    );
}

#[test]
fn message_keeps_phase_but_not_id_after_reasoning_is_removed() {
    let mut reply = decode_items(&[create_reasoning_item(), create_message_item()]);
    reply.remove_reasoning_blocks();
    let message = &encode_reply(MODEL, &reply)["input"][0];
    assert_eq!(message.get("id"), None);
    assert_eq!(message["phase"], "commentary");
}

#[test]
fn output_may_arrive_only_in_final_event() {
    let response = json!({"output": [create_message_item()]});
    let event = json!({"type": "response.completed", "response": response});
    assert_eq!(decode_events(MODEL, &[event]).unwrap().join_text(), "hi");
}

#[test]
fn incomplete_reason_determines_reply_end() {
    for (reason, expected) in [
        ("content_filter", ReplyEnd::Refused),
        ("max_output_tokens", ReplyEnd::OutputLimit),
    ] {
        let response = json!({"incomplete_details": {"reason": reason}});
        let event = json!({"type": "response.incomplete", "response": response});
        assert_eq!(decode_events(MODEL, &[event]).unwrap().end, expected);
    }
}

#[test]
fn refusal_part_refuses_reply() {
    let content = json!([{"type": "refusal", "refusal": "no"}]);
    let reply = decode_items(&[json!({"type": "message", "content": content})]);
    assert_eq!(reply.end, ReplyEnd::Refused);
    assert_eq!(reply.join_text(), "no");
}

#[test]
fn result_with_image_is_encoded_as_parts() {
    let body = encode_messages(MODEL, &[create_tool_result("c", vec![create_image()])]);
    assert_eq!(body["input"][0]["output"][1]["type"], "input_image");
}

#[test]
fn final_event_supplies_encrypted_content_and_remaining_items() {
    let item = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let response = json!({"output": [create_reasoning_item(), create_message_item()]});
    let events = [
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ];
    let reply = decode_events(MODEL, &events).unwrap();
    assert_eq!(reply.join_text(), "hi");
    assert_eq!(
        encode_reply(MODEL, &reply)["input"][0],
        create_reasoning_item()
    );
}

#[test]
fn status_of_response_overrides_completed_event() {
    let decode_status = |status: &str| {
        let details = json!({"reason": "max_output_tokens"});
        let response = json!({"status": status, "incomplete_details": details});
        decode_events(
            MODEL,
            &[json!({"type": "response.completed", "response": response})],
        )
    };
    assert_eq!(
        decode_status("incomplete").unwrap().end,
        ReplyEnd::OutputLimit
    );
    assert!(decode_status("failed").is_err());
}
