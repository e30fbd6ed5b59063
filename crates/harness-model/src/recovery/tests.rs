//! The search for repairs, against providers that reject by a rule.

use std::assert_matches;

use harness_core::{Api, Attachment, Block, Message, ToolCall, ToolSpec};
use serde_json::json;

use super::repaired_request::{create_attachment_repair, create_tool_repair};
use super::*;
use crate::{ModelSelection, Providers, Request};

/// Rejects each request for which its function returns an error object.
struct FakeProvider<F>(F);

impl<F: FnMut(&str) -> Option<Value>> Transport for FakeProvider<F> {
    fn send_body(&mut self, body: &RequestBody<'_>) -> Result<Reply, Error> {
        let RequestBody::Buffered(body) = body else {
            panic!("the requests of these tests are small");
        };
        match self.0(str::from_utf8(body).unwrap()) {
            Some(error) => Err(Error::from_response_body(
                Some(400),
                &json!({"error": error}).to_string(),
            )),
            None => Ok(Reply::new("m", Api::Messages)),
        }
    }

    fn send_probe(&mut self, body: Vec<u8>) -> Result<(), Error> {
        self.send_body(&body.into()).map(drop)
    }

    fn replace_reply(&mut self, body: Vec<u8>, _: &Reply) -> Result<Reply, Error> {
        self.send_body(&body.into())
    }
}

fn create_image(index: usize) -> Attachment {
    Attachment {
        media_type: "image/png".into(),
        data: format!("data{index}x"),
    }
}

fn create_tool(index: usize) -> ToolSpec {
    ToolSpec {
        input_grammar: None,
        name: format!("mcp__s__tool{index}x"),
        description: "d".into(),
        parameters: json!({"type": "object"}).into(),
    }
}

/// Finds the repairs of a request with 100 tools and 10 steps, each with reasoning and an image.
fn find_repairs(reject: impl FnMut(&str) -> Option<Value>) -> Result<Vec<Repair>, Error> {
    let mut messages = vec![Message::from_user_text("prompt")];
    for index in 0..10 {
        let call_id = format!("call{index}");
        let signature = format!("a-long-enough-signature{index}x");
        let mut reply = Reply::new("m", Api::Messages);
        reply.blocks = vec![
            Block::Opaque(json!({"type": "thinking", "thinking": "", "signature": signature})),
            Block::Call(ToolCall::new(&call_id, "A", json!({}))),
        ];
        messages.push(Message::Assistant(reply));
        messages.push(Message::ToolResult {
            call_id,
            output: format!("output{index}x"),
            is_error: false,
            images: vec![create_image(index)],
        });
    }
    let selection = ModelSelection {
        model: Some("m".into()),
        api: Some(Api::Messages),
        base_url: Some("http://127.0.0.1/v1".into()),
        ..ModelSelection::default()
    };
    let endpoint = selection
        .resolve_endpoint(&Providers::default(), |_| None)
        .unwrap();
    let request = Request {
        system_prompt: "s",
        tools: &(0..100).map(create_tool).collect::<Vec<_>>(),
        messages: &messages,
        cache_key: "k",
    };
    let request = RepairedRequest::new(&endpoint, request);
    let result =
        request_with_recovery(&mut FakeProvider(reject), request, RepairContext::default());
    Ok(result?.repair.map_or_default(|entry| entry.repairs))
}

fn reject_text(text: &str, error: Value) -> impl FnMut(&str) -> Option<Value> {
    move |body| body.contains(text).then(|| error.clone())
}

#[test]
fn path_identifies_one_image_in_one_further_request() {
    let mut request_count = 0;
    let repairs = find_repairs(|body| {
        request_count += 1;
        body.contains("data2x")
            .then(|| json!("messages.6.content.0.tool_result.content.1.image: bad"))
    });
    let later_reasoning = Repair::Reasoning { reply_count: 7 };
    assert_eq!(
        repairs.unwrap(),
        [create_attachment_repair(&create_image(2)), later_reasoning]
    );
    assert_eq!(request_count, 2);
}

#[test]
fn path_identifies_first_invalid_reasoning() {
    let repairs = find_repairs(reject_text(
        "signature8x",
        json!("messages.17.content.0: bad"),
    ));
    assert_eq!(repairs.unwrap(), [Repair::Reasoning { reply_count: 2 }]);
}

#[test]
fn adjacent_tools_with_identical_errors_are_both_omitted() {
    let repairs = find_repairs(|body| {
        (body.contains("tool50x") || body.contains("tool51x"))
            .then(|| json!("tools.50.custom: bad"))
    });
    let mut repairs = repairs.unwrap();
    repairs.retain(Repair::outlasts_compaction);
    assert_eq!(
        repairs,
        [50, 51].map(|index| create_tool_repair(&create_tool(index)))
    );
}

#[test]
fn probes_isolate_simultaneous_faults_without_any_description() {
    let repairs = find_repairs(|body| {
        (body.contains("tool77x") || body.contains("data1x")).then(|| json!("no"))
    });
    let expected = [
        create_attachment_repair(&create_image(1)),
        create_tool_repair(&create_tool(77)),
        Repair::Reasoning { reply_count: 10 },
    ];
    assert_eq!(repairs.unwrap(), expected);
}

#[test]
fn limit_on_image_count_retains_the_newest() {
    let repairs = find_repairs(|body| (body.matches("image/png").count() > 6).then(|| json!("no")));
    let expected = [4, 3, 2, 1, 0].map(|index| create_attachment_repair(&create_image(index)));
    assert_eq!(repairs.unwrap()[..5], expected);
}

#[test]
fn filtered_tool_result_is_omitted() {
    let repairs = find_repairs(reject_text("output9x", json!({"code": "content_filter"})));
    assert_eq!(repairs.unwrap(), [create_text_repair("output9x")]);
}

#[test]
fn fault_elsewhere_in_history_requires_compaction() {
    let result =
        find_repairs(|body| (body.matches("tool_use_id").count() > 5).then(|| json!("no")));
    assert_matches!(result, Err(Error::HistoryRejected(_)));
}

#[test]
fn fault_in_settings_fails_after_bounded_attempts() {
    let mut request_count = 0;
    let result = find_repairs(|_| {
        request_count += 1;
        Some(json!(format!("failure {request_count}")))
    });
    assert_matches!(result, Err(Error::Status { message, .. }) if message == "failure 1");
    assert!(request_count <= MAX_ATTEMPT_COUNT);
}

#[test]
fn older_tool_result_is_omitted_with_the_later_reasoning() {
    let repairs = find_repairs(reject_text("output3x", json!("no")));
    let expected = [
        create_text_repair("output3x"),
        Repair::Reasoning { reply_count: 6 },
    ];
    assert_eq!(repairs.unwrap(), expected);
}

#[test]
fn transient_rejections_retain_no_repair() {
    for rejection_count in 1..30 {
        let mut request_count = 0;
        let result = find_repairs(|_| {
            request_count += 1;
            (request_count <= rejection_count).then(|| json!("no"))
        });
        match result {
            Ok(repairs) => assert_eq!(repairs, [], "{rejection_count}"),
            Err(error) => assert_matches!(error, Error::Status { .. }),
        }
    }
}
