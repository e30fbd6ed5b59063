//! Decodes a Chat Completions stream.

use harness_core::text::LazyValue;
use harness_core::{Block, Reply, ReplyEnd};
use serde_json::Value;

use super::calls::CallAssembler;
use crate::dialect::decoding::{
    Decoder, StreamStatus, check_ending, parse_event, parse_inclusive_usage, parse_stop_reason,
};
use crate::dialect::json::{JsonObject, append_text, get_text_or_empty};
use crate::error::Error;
use crate::request::{Progress, ProgressHandler};

#[derive(Default)]
pub struct ChatDecoder {
    text: String,
    /// Fields of the message that must be sent back unchanged.
    reasoning_fields: JsonObject,
    /// OpenRouter's `reasoning_details`.
    reasoning_details: Vec<JsonObject>,
    calls: CallAssembler,
    /// Whether the last content was one of Gemini's thought summaries.
    is_in_thought: bool,
    finish_reason: Option<String>,
}

impl Decoder for ChatDecoder {
    fn decode_event(
        &mut self,
        data: &str,
        reply: &mut Reply,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<StreamStatus, Error> {
        if data.trim() == "[DONE]" {
            return self.complete_reply(reply);
        }
        let event = parse_event(data)?;
        let choice = &event["choices"][0];
        // Moonshot and Groq have their own locations for the usage.
        for usage in [&choice["usage"], &event["x_groq"]["usage"], &event["usage"]] {
            if usage.is_object() {
                reply.usage = parse_inclusive_usage(usage, "prompt_tokens", "completion_tokens");
            }
        }
        let delta = &choice["delta"];
        self.add_reasoning(delta, on_progress);
        self.add_content(delta, on_progress);
        self.calls.add_delta(delta);
        if !delta["refusal"].get_text().is_empty() {
            self.add_text(delta["refusal"].get_text(), on_progress);
            reply.end = ReplyEnd::Refused;
        }
        let finish_reason = choice["finish_reason"].get_text();
        if !matches!(finish_reason, "" | "null") {
            self.finish_reason = Some(finish_reason.to_owned());
        } else if is_empty_delta(delta) {
            return Ok(StreamStatus::Idle);
        }
        Ok(StreamStatus::InProgress)
    }

    fn finish_reply(&mut self, reply: &mut Reply) -> Result<StreamStatus, Error> {
        if self.finish_reason.is_none() {
            return Ok(StreamStatus::InProgress);
        }
        self.complete_reply(reply)
    }
}

fn is_empty_delta(delta: &LazyValue<'_>) -> bool {
    delta.iter_members().all(|(key, value)| {
        key == "role" || value.is_null() || *value == "" || (value.is_array() && !value.has_items())
    })
}

impl ChatDecoder {
    fn complete_reply(&mut self, reply: &mut Reply) -> Result<StreamStatus, Error> {
        let finish_reason = self.finish_reason.take();
        // An abnormal reason fails only here, because the usage arrives after it.
        if let Some(reason) = &finish_reason {
            let end = parse_stop_reason(reason)?;
            if reply.end == ReplyEnd::Finished {
                reply.end = end;
            }
        }
        reply.blocks = std::mem::take(self).into_blocks();
        check_ending(finish_reason.as_deref(), reply)?;
        Ok(StreamStatus::Finished)
    }

    fn add_reasoning(&mut self, delta: &LazyValue<'_>, on_progress: &mut ProgressHandler<'_>) {
        // Some servers send the same text under both keys.
        let mut displayed_fragment = "";
        for key in ["reasoning_content", "reasoning"] {
            if let Some(fragment) = delta[key].as_str() {
                append_text(&mut self.reasoning_fields, key, fragment);
                if fragment != displayed_fragment {
                    on_progress(Progress::Reasoning(fragment));
                    displayed_fragment = fragment;
                }
            }
        }
        for fragment in delta["reasoning_details"].iter_items() {
            if let Value::Object(fragment) = fragment.into() {
                self.add_reasoning_detail(fragment);
            }
        }
    }

    /// OpenRouter streams each reasoning block in fragments, and requires it back as one object.
    fn add_reasoning_detail(&mut self, fragment: JsonObject) {
        let is_same_block = |detail: &JsonObject| {
            detail.get("type") == fragment.get("type")
                && detail.get("index") == fragment.get("index")
        };
        // Encrypted `data` always arrives as a complete block.
        let detail = match self.reasoning_details.last_mut() {
            Some(detail) if is_same_block(detail) && !fragment.contains_key("data") => detail,
            _ => {
                self.reasoning_details.push(fragment);
                return;
            }
        };
        for (key, value) in fragment {
            if matches!(key.as_str(), "text" | "summary") {
                append_text(detail, &key, get_text_or_empty(&value));
            } else if !value.is_null() && value != "" {
                detail.insert(key, value);
            }
        }
    }

    /// `content` is a string, or on some servers an array of typed parts.
    fn add_content(&mut self, delta: &LazyValue<'_>, on_progress: &mut ProgressHandler<'_>) {
        let mut fragment = delta["content"].get_text();
        if delta["extra_content"]["google"]["thought"] == true {
            self.is_in_thought = true;
            let thought = fragment.trim_prefix("<thought>").trim_suffix("</thought>");
            on_progress(Progress::Reasoning(thought));
            return;
        }
        if !fragment.is_empty() && std::mem::take(&mut self.is_in_thought) {
            fragment = fragment.trim_prefix("</thought>");
        }
        self.add_text(fragment, on_progress);
        for part in delta["content"].iter_items() {
            if part["type"] == "text" {
                self.add_text(part["text"].get_text(), on_progress);
            }
            for thought in part["thinking"].iter_items() {
                on_progress(Progress::Reasoning(thought["text"].get_text()));
            }
        }
    }

    fn add_text(&mut self, fragment: &str, on_progress: &mut ProgressHandler<'_>) {
        if !fragment.is_empty() {
            self.text.push_str(fragment);
            on_progress(Progress::Text(fragment));
        }
    }

    fn into_blocks(mut self) -> Vec<Block> {
        if !self.reasoning_details.is_empty() {
            let details = self.reasoning_details.into();
            self.reasoning_fields
                .insert("reasoning_details".into(), details);
        }
        let mut blocks = Vec::new();
        if !self.reasoning_fields.is_empty() {
            blocks.push(Block::Opaque(self.reasoning_fields.into()));
        }
        blocks.push(Block::from_text(self.text));
        blocks.extend(self.calls.into_calls().map(Block::Call));
        blocks
    }
}
