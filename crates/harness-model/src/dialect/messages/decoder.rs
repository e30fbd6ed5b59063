//! Decodes a Messages stream.

use std::collections::BTreeMap;

use harness_core::text::LazyValue;
use harness_core::{Block, Reply, ToolCall, Usage};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::dialect::decoding::{
    Decoder, StreamStatus, check_ending, parse_arguments, parse_event, parse_stop_reason,
    update_reported_cost,
};
use crate::dialect::json::{JsonObject, append_text, copy_members, get_text_or_empty};
use crate::error::Error;
use crate::request::{Progress, ProgressHandler};

#[derive(Default)]
pub struct MessagesDecoder {
    blocks_by_index: BTreeMap<u64, PartialBlock>,
    stop_reason: Option<String>,
}

impl Decoder for MessagesDecoder {
    fn decode_event(
        &mut self,
        data: &str,
        reply: &mut Reply,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<StreamStatus, Error> {
        let event = parse_event(data)?;
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].get_text() {
            "message_start" => update_usage(&mut reply.usage, &event["message"]["usage"]),
            "content_block_start" => {
                let content_block = &event["content_block"];
                on_progress(Progress::Text(content_block["text"].get_text()));
                let block = PartialBlock {
                    fields: copy_members(content_block.iter_members()),
                    input_json: String::new(),
                };
                self.blocks_by_index.insert(index, block);
            }
            "content_block_delta" => {
                let block = self.blocks_by_index.entry(index).or_default();
                block.apply_delta(&event["delta"], on_progress);
            }
            "message_delta" => {
                update_usage(&mut reply.usage, &event["usage"]);
                let stop_reason = event["delta"]["stop_reason"].get_text();
                if !stop_reason.is_empty() {
                    reply.end = parse_stop_reason(stop_reason)?;
                    reply.refusal = format_refusal(&event["delta"]["stop_details"]);
                    self.stop_reason = Some(stop_reason.to_owned());
                }
            }
            "message_stop" => return self.complete_reply(reply),
            _ => return Ok(StreamStatus::Idle),
        }
        Ok(StreamStatus::InProgress)
    }

    fn finish_reply(&mut self, reply: &mut Reply) -> Result<StreamStatus, Error> {
        if self.stop_reason.is_none() {
            return Ok(StreamStatus::InProgress);
        }
        self.complete_reply(reply)
    }
}

impl MessagesDecoder {
    fn complete_reply(&mut self, reply: &mut Reply) -> Result<StreamStatus, Error> {
        reply.blocks = self.take_blocks();
        check_ending(self.stop_reason.as_deref(), reply)?;
        Ok(StreamStatus::Finished)
    }

    fn take_blocks(&mut self) -> Vec<Block> {
        let blocks = std::mem::take(&mut self.blocks_by_index);
        blocks.into_values().map(PartialBlock::into_block).collect()
    }
}

/// A content block that is assembled from deltas.
#[derive(Default)]
struct PartialBlock {
    fields: JsonObject,
    /// The text of a call's `input` so far.
    input_json: String,
}

impl PartialBlock {
    fn apply_delta(&mut self, delta: &LazyValue<'_>, on_progress: &mut ProgressHandler<'_>) {
        self.input_json.push_str(delta["partial_json"].get_text());
        if let Some(fragment) = delta["text"].as_str() {
            append_text(&mut self.fields, "text", fragment);
            on_progress(Progress::Text(fragment));
        }
        if let Some(fragment) = delta["thinking"].as_str() {
            append_text(&mut self.fields, "thinking", fragment);
            on_progress(Progress::Reasoning(fragment));
        }
        // A signature always arrives complete, so a later one replaces an earlier one.
        if let Some(signature) = delta["signature"].as_str() {
            self.fields.insert("signature".into(), signature.into());
        }
    }

    fn into_block(self) -> Block {
        let mut item = Value::Object(self.fields);
        if !self.input_json.is_empty() {
            item["input"] = parse_arguments(&self.input_json);
        }
        match get_text_or_empty(&item["type"]) {
            "text" | "" => Block::from_text(get_text_or_empty(&item["text"])),
            "tool_use" => {
                let args = item.get("input").cloned().unwrap_or_else(|| json!({}));
                Block::Call(ToolCall::new(
                    get_text_or_empty(&item["id"]),
                    get_text_or_empty(&item["name"]),
                    args,
                ))
            }
            _ => Block::Opaque(item),
        }
    }
}

/// Returns `CATEGORY: EXPLANATION`, or whichever of the two `stop_details` has.
fn format_refusal(stop_details: &LazyValue<'_>) -> Option<String> {
    let text = ["category", "explanation"]
        .into_iter()
        .filter_map(|key| stop_details[key].as_str())
        .join(": ");
    (!text.is_empty()).then_some(text)
}

/// Overwrites the counts that `reported_usage` has. They are cumulative, and each is optional.
fn update_usage(usage: &mut Usage, reported_usage: &LazyValue<'_>) {
    update_reported_cost(usage, reported_usage);
    for (path, count) in [
        (&["input_tokens"][..], &mut usage.input_tokens),
        (&["output_tokens"], &mut usage.output_tokens),
        (&["cache_read_input_tokens"], &mut usage.cache_read_tokens),
        (
            &["cache_creation_input_tokens"],
            &mut usage.cache_write_tokens,
        ),
        (
            &["cache_creation", "ephemeral_1h_input_tokens"],
            &mut usage.long_cache_write_tokens,
        ),
        (
            &["server_tool_use", "web_search_requests"],
            &mut usage.web_search_count,
        ),
    ] {
        let reported_count = path.iter().fold(reported_usage, |value, &key| &value[key]);
        *count = reported_count.as_u64().unwrap_or(*count);
    }
}
