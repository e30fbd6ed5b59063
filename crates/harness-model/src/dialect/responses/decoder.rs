//! Decodes a Responses stream.

use harness_core::text::{LazyDocument, LazyValue};
use harness_core::{Block, Reply, ReplyEnd, ToolCall};
use serde_json::{Value, json};

use crate::dialect::decoding::{
    Decoder, StreamStatus, create_abnormal_end_error, parse_arguments, parse_event,
    parse_inclusive_usage, parse_stop_reason,
};
use crate::dialect::json::{extract_fields, get_text_or_empty};
use crate::error::Error;
use crate::request::{Progress, ProgressHandler};

/// It has no state, because the stream repeats each output item in full after its deltas.
pub struct ResponsesDecoder;

impl Decoder for ResponsesDecoder {
    fn decode_event(
        &mut self,
        data: &str,
        reply: &mut Reply,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<StreamStatus, Error> {
        let event = parse_event(data).inspect_err(|_| {
            // A failed response can be billed too.
            let event = LazyDocument::from_json(data.as_bytes()).unwrap_or_default();
            reply.usage =
                parse_inclusive_usage(&event["response"]["usage"], "input_tokens", "output_tokens");
        })?;
        match event["type"].get_text().trim_prefix("response.") {
            "output_text.delta" | "refusal.delta" => {
                on_progress(Progress::Text(event["delta"].get_text()));
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                on_progress(Progress::Reasoning(event["delta"].get_text()));
            }
            "reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
                on_progress(Progress::Reasoning("\n\n"));
            }
            "output_item.done" => add_output_item(reply, &event["item"]),
            event_status @ ("completed" | "incomplete") => {
                apply_final_response(reply, &event["response"], event_status)?;
                return Ok(StreamStatus::Finished);
            }
            "ping" | "keepalive" | "in_progress" | "queued" => return Ok(StreamStatus::Idle),
            _ => {}
        }
        Ok(StreamStatus::InProgress)
    }
}

fn apply_final_response(
    reply: &mut Reply,
    response: &LazyValue<'_>,
    event_status: &str,
) -> Result<(), Error> {
    let items = &response["output"];
    add_encrypted_content(reply, items);
    // Some servers send an item only in the final event, especially one that was truncated.
    let mut is_after_received_items = reply.blocks.is_empty();
    let last_id = reply.blocks.last().and_then(get_item_id).cloned();
    for item in items.iter_items() {
        if is_after_received_items {
            add_output_item(reply, item);
        }
        is_after_received_items |= last_id == Some(Value::from(&item["id"]));
    }
    reply.usage = parse_inclusive_usage(&response["usage"], "input_tokens", "output_tokens");
    let status = response["status"].as_str().unwrap_or(event_status);
    if status == "incomplete" || event_status == "incomplete" {
        let reason = response["incomplete_details"]["reason"].as_str();
        reply.end = parse_stop_reason(reason.unwrap_or("incomplete"))?;
    } else if matches!(status, "failed" | "cancelled") {
        return Err(create_abnormal_end_error(status));
    }
    Ok(())
}

fn get_item_id(block: &Block) -> Option<&Value> {
    match block {
        Block::Text { opaque, .. } | Block::Call(ToolCall { opaque, .. }) => opaque.get("id"),
        Block::Opaque(item) => item.get("id"),
    }
}

/// Azure can send the encrypted content of a reasoning item only in `final_items`.
fn add_encrypted_content(reply: &mut Reply, final_items: &LazyValue<'_>) {
    for block in &mut reply.blocks {
        if let Block::Opaque(item) = block
            && item["type"] == "reasoning"
            && get_text_or_empty(&item["encrypted_content"]).is_empty()
            && let Some(final_item) = final_items
                .iter_items()
                .find(|other| Value::from(&other["id"]) == item["id"])
            && let Some(content) = final_item["encrypted_content"].as_str()
        {
            item["encrypted_content"] = content.into();
        }
    }
}

fn add_output_item(reply: &mut Reply, item: &LazyValue<'_>) {
    let block = match item["type"].get_text() {
        "message" => {
            let mut text = String::new();
            for part in item["content"].iter_items() {
                if part["type"] == "refusal" {
                    reply.end = ReplyEnd::Refused;
                }
                text.extend([part["text"].get_text(), part["refusal"].get_text()]);
            }
            let opaque = extract_fields(item, &["id", "phase"]);
            Block::Text { text, opaque }
        }
        "function_call" => Block::Call(ToolCall {
            id: item["call_id"].get_text().to_owned(),
            name: item["name"].get_text().to_owned(),
            args: parse_arguments(item["arguments"].get_text()),
            opaque: extract_fields(item, &["id"]),
        }),
        "custom_tool_call" => Block::Call(ToolCall {
            id: item["call_id"].get_text().to_owned(),
            name: item["name"].get_text().to_owned(),
            args: json!({"input": item["input"].get_text()}),
            opaque: extract_fields(item, &["id", "type"]),
        }),
        _ => Block::Opaque(item.into()),
    };
    reply.blocks.push(block);
}
