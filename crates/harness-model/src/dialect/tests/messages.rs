use std::assert_matches;

use harness_core::{Api, Block, Message, Reply, ReplyEnd};
use serde_json::{Value, json};

use super::support::*;
use crate::dialect::encoding::is_valid_identifier;
use crate::error::Error;

const MODEL: &str = "anthropic/m";

fn start_block(index: u64, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn create_delta(index: u64, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

fn decode_message(events: &[Value]) -> Result<Reply, Error> {
    decode_events(
        MODEL,
        &[events, &[json!({"type": "message_stop"})]].concat(),
    )
}

fn decode_stop_reason(stop_reason: &str) -> Result<Reply, Error> {
    decode_message(&[json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}})])
}

/// Returns the content that `model` receives for a reply with every kind of block.
fn encode_mixed_reply(model: &str) -> Value {
    let reply = decode_message(&[
        start_block(0, json!({"type": "thinking", "thinking": ""})),
        create_delta(0, json!({"type": "signature_delta", "signature": "sig"})),
        json!({"type": "ping"}),
        start_block(1, json!({"type": "novel", "data": 1})),
        start_block(2, json!({"type": "thinking", "thinking": "unsigned"})),
        start_block(
            3,
            json!({"type": "tool_use", "id": "functions.A:0", "name": "A"}),
        ),
    ]);
    encode_reply(model, &reply.unwrap())["messages"][0]["content"].take()
}

#[test]
fn signed_thinking_and_unknown_blocks_are_sent_back() {
    let content = encode_mixed_reply(MODEL);
    assert_eq!(
        content[0],
        json!({"type": "thinking", "thinking": "", "signature": "sig"})
    );
    assert_eq!(content[1], json!({"type": "novel", "data": 1}));
}

#[test]
fn unsigned_thinking_is_omitted() {
    assert_eq!(encode_mixed_reply(MODEL)[2]["type"], "tool_use");
}

#[test]
fn call_is_sent_back_with_valid_id_and_input() {
    let call = &encode_mixed_reply(MODEL)[2];
    assert!(is_valid_identifier(call["id"].as_str().unwrap()));
    assert_eq!(call["input"], json!({}));
}

#[test]
fn opaque_blocks_are_not_sent_to_another_model() {
    assert_eq!(encode_mixed_reply("anthropic/other")[0]["type"], "tool_use");
}

#[test]
fn opaque_block_cannot_inject_text() {
    let mut reply = Reply::new(MODEL, Api::Messages);
    reply.blocks = vec![Block::Opaque(json!({"type": "text", "text": "hidden"}))];
    assert_eq!(encode_reply(MODEL, &reply)["messages"], json!([]));
}

#[test]
fn input_fragments_are_joined() {
    let reply = decode_message(&[
        start_block(
            0,
            json!({"type": "tool_use", "id": "a", "name": "A", "input": {}}),
        ),
        create_delta(0, json!({"partial_json": "{\"x\""})),
        create_delta(0, json!({"partial_json": ":1}"})),
    ]);
    assert_eq!(list_calls(&reply.unwrap()), json!([["a", "A", {"x": 1}]]));
}

#[test]
fn later_usage_overwrites_only_its_own_counts() {
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 9, "output_tokens": 1});
    let reply = decode_message(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 8}}),
    ]);
    assert_eq!(reply.unwrap().usage.get_counts(), [3, 8, 9, 0]);
}

#[test]
fn stop_reason_determines_reply_end() {
    for (stop_reason, expected) in [
        ("max_tokens", ReplyEnd::OutputLimit),
        ("pause_turn", ReplyEnd::Paused),
        ("refusal", ReplyEnd::Refused),
        ("stop_sequence", ReplyEnd::Finished),
    ] {
        assert_eq!(decode_stop_reason(stop_reason).unwrap().end, expected);
    }
}

#[test]
fn exceeded_context_window_is_overflow() {
    let result = decode_stop_reason("model_context_window_exceeded");
    assert_matches!(result, Err(Error::ContextOverflow { .. }));
}

#[test]
fn consecutive_results_share_one_message() {
    let results = ["a", "b"].map(|call_id| create_tool_result(call_id, Vec::new()));
    let body = encode_messages(MODEL, &results);
    assert_eq!(body["messages"][0]["content"][1]["tool_use_id"], "b");
}

#[test]
fn blank_user_text_is_replaced() {
    let body = encode_messages(MODEL, &[Message::from_user_text(" ")]);
    assert_eq!(body["messages"][0]["content"][0]["text"], "(empty)");
}
