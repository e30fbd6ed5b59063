//! Complete response bodies, in all dialects: how they end, and characters that they split.

use std::assert_matches;

use harness_core::{Api, Block, Reply, ReplyEnd};
use harness_testkit::{Step, render_stream};
use serde_json::json;

use crate::endpoint::get_path;
use crate::error::{Error, StreamError};
use crate::stream::ReplyStream;

const APIS: [Api; 3] = [Api::Chat, Api::Messages, Api::Responses];

fn decode_body(api: Api, body: &str) -> Result<Reply, Error> {
    let mut stream = ReplyStream::new("m".into(), api);
    match stream.feed_bytes(body.as_bytes(), &mut |_| {})? {
        Some(reply) => Ok(reply),
        None => stream.finish_stream(&mut |_| {}),
    }
}

fn decode_step(api: Api, step: &Step) -> Result<Reply, Error> {
    decode_body(api, &render_stream(get_path(api), step))
}

/// Each of `fragments` is the content of a JSON string.
fn decode_text_fragments(fragments: &[&str]) -> String {
    let mut body = String::new();
    for fragment in fragments {
        body +=
            &format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"{fragment}\"}}}}]}}\n\n");
    }
    body += "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n";
    decode_body(Api::Chat, &body).unwrap().join_text()
}

#[test]
fn unknown_reason_to_stop_is_an_error() {
    for api in APIS {
        for reason in ["network_error", "error", "schema_enforcement_failed"] {
            let step = Step::from_text("Half a").with_finish_reason(reason);
            let error = decode_step(api, &step).unwrap_err();
            assert!(error.to_string().contains(reason), "{api}: {error}");
        }
    }
}

#[test]
fn reason_to_stop_completes_reply_without_final_event() {
    for (api, final_event) in [
        (Api::Chat, "data: [DONE]"),
        (Api::Messages, "event: message_stop"),
    ] {
        let body = render_stream(get_path(api), &Step::from_text("hi"));
        let (truncated_body, _) = body.split_once(final_event).unwrap();
        assert_eq!(decode_body(api, truncated_body).unwrap().join_text(), "hi");
    }
}

#[test]
fn body_truncated_at_any_byte_is_an_error_or_the_complete_reply() {
    let step = Step::from_text("héllo").with_call("A", json!({"x": "y"}));
    for api in APIS {
        let body = render_stream(get_path(api), &step);
        let expected = decode_body(api, &body).unwrap().blocks;
        for (length, _) in body.char_indices() {
            match decode_body(api, &body[..length]) {
                Ok(reply) => assert_eq!(reply.blocks, expected, "{api} {length}"),
                Err(error) => assert_matches!(
                    error,
                    Error::Stream(StreamError::Truncated | StreamError::InvalidEvent(_))
                ),
            }
        }
    }
}

#[test]
fn refusal_keeps_its_details() {
    let step = Step::from_text("").with_refusal("cyber", "It resembles an exploit.");
    for api in APIS {
        assert_eq!(decode_step(api, &step).unwrap().end, ReplyEnd::Refused);
    }
    let refusal = decode_step(Api::Messages, &step).unwrap().refusal;
    assert_eq!(refusal.unwrap(), "cyber: It resembles an exploit.");
}

#[test]
fn unpaired_surrogate_becomes_replacement_character() {
    for fragments in [&[r"left \ud83d right"][..], &[r"left \ud83d", " right"]] {
        assert_eq!(decode_text_fragments(fragments), "left \u{FFFD} right");
    }
    assert_eq!(decode_text_fragments(&[r"a\ud83d"]), "a\u{FFFD}");
}

#[test]
fn surrogate_pair_split_between_events_is_joined() {
    let fragments = [r"a\ud83d", r"\ude00\uD83D", r"\uDE00b"];
    assert_eq!(decode_text_fragments(&fragments), "a😀😀b");
    assert_eq!(decode_text_fragments(&[r"\\ud83d", "x"]), r"\ud83dx");
}

#[test]
fn unpaired_surrogate_in_arguments_does_not_fail_call() {
    for api in APIS {
        let reply = decode_step(api, &Step::from_call("A", r#"{"x":"\ud83d"}"#.into())).unwrap();
        let call = reply.iter_calls().next().unwrap();
        assert_eq!(call.args, json!({"x": "\u{FFFD}"}), "{api}");
    }
}

#[test]
fn empty_text_is_kept_only_between_thinking_blocks() {
    let step = Step::from_call("A", json!({})).with_two_thinking_blocks("");
    assert_matches!(
        decode_step(Api::Messages, &step).unwrap().blocks[..],
        [
            Block::Opaque(_),
            Block::Text { .. },
            Block::Opaque(_),
            Block::Call(_)
        ]
    );
}

#[test]
fn pings_and_empty_chunks_are_not_progress() {
    let body =
        ": comment\n\ndata: {\"type\":\"ping\",\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n";
    for api in APIS {
        let mut stream = ReplyStream::new("m".into(), api);
        stream.feed_bytes(body.as_bytes(), &mut |_| {}).unwrap();
        assert_eq!(stream.get_progress_count(), 0, "{api}");
        let content = render_stream(get_path(api), &Step::from_text("hi"));
        stream.feed_bytes(content.as_bytes(), &mut |_| {}).unwrap();
        assert!(stream.get_progress_count() > 1, "{api}");
    }
}

#[test]
fn final_event_without_reason_to_stop_is_an_error() {
    let chat_text = r#"data: {"choices":[{"delta":{"content":"half"}}]}"#;
    let chat_error = r#"data: {"object":"error","message":"engine died"}"#;
    let messages_text =
        r#"data: {"type":"content_block_start","content_block":{"type":"text","text":"half"}}"#;
    let cases = [
        (Api::Chat, [chat_text, "data: [DONE]"].join("\n\n")),
        (
            Api::Chat,
            [chat_text, chat_error, "data: [DONE]"].join("\n\n"),
        ),
        (
            Api::Messages,
            [messages_text, r#"data: {"type":"message_stop"}"#].join("\n\n"),
        ),
    ];
    for (api, body) in cases {
        assert_matches!(decode_body(api, &body), Err(Error::Stream(_)), "{body}");
    }
}

#[test]
fn announced_call_that_is_missing_is_an_error() {
    for (api, reason) in [(Api::Chat, "tool_calls"), (Api::Messages, "tool_use")] {
        let step = Step::from_text("Let me check").with_finish_reason(reason);
        assert_matches!(decode_step(api, &step), Err(Error::Stream(_)), "{api}");
    }
}

#[test]
fn incomplete_response_without_details_is_an_error() {
    let body = r#"data: {"type":"response.incomplete","response":{"incomplete_details":null}}"#;
    assert_matches!(decode_body(Api::Responses, body), Err(Error::Stream(_)));
}
