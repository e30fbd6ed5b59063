//! Converts the progress of a reply to the stream events of the Messages API, for any provider.

use std::sync::Arc;

use harness_core::{Reply, Usage};
use harness_runtime::convert_usage;
use harness_secrets::Masker;
use serde_json::{Value, json};

use super::delta_masker::DeltaMasker;
use super::output::Output;
use super::wire::{create_api_message, create_text_block, generate_message_id};

#[derive(Clone, Copy, PartialEq, Eq)]
enum BlockKind {
    Text,
    Thinking,
    ToolUse,
}

pub struct PartialMessageWriter {
    output: Arc<Output>,
    pub model_name: String,
    text_masker: DeltaMasker,
    /// `text_masker` after the last stored reply, which is restored when an attempt is discarded.
    masker_checkpoint: DeltaMasker,
    /// `Some` between `message_start` and `message_stop`.
    message_id: Option<String>,
    open_block: Option<BlockKind>,
    block_index: usize,
}

impl PartialMessageWriter {
    pub fn new(output: Arc<Output>, masker: &Masker) -> Self {
        Self {
            output,
            model_name: String::new(),
            text_masker: DeltaMasker::new(masker),
            masker_checkpoint: DeltaMasker::new(masker),
            message_id: None,
            open_block: None,
            block_index: 0,
        }
    }

    pub fn write_text(&mut self, unmasked_text: &str) {
        let text = self.text_masker.push_text(unmasked_text);
        self.write_masked_text(&text);
    }

    pub fn write_reasoning(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let block = json!({"type": "thinking", "thinking": "", "signature": ""});
        self.ensure_block(BlockKind::Thinking, block);
        self.write_delta(json!({"type": "thinking_delta", "thinking": text}));
    }

    /// Writes the rest of the text of `reply`, and the calls among its converted `blocks`. Returns
    /// the id of the message.
    pub fn complete_blocks(&mut self, reply: &Reply, blocks: &[Value]) -> String {
        // A secret can start in a truncated reply, and end in its continuation.
        if !reply.is_continued() {
            let text = self.text_masker.take_pending_text();
            self.write_masked_text(&text);
        }
        self.masker_checkpoint = self.text_masker.clone();
        self.close_block();
        for block in blocks.iter().filter(|block| block["type"] == "tool_use") {
            let mut empty_block = block.clone();
            empty_block["input"] = json!({});
            self.ensure_block(BlockKind::ToolUse, empty_block);
            let input_text = block["input"].to_string();
            self.write_delta(json!({"type": "input_json_delta", "partial_json": input_text}));
            self.close_block();
        }
        self.ensure_message()
    }

    /// Ends the message of an attempt that has no `assistant` message.
    pub fn discard_message(&mut self) {
        self.text_masker = self.masker_checkpoint.clone();
        self.stop_message(/* stop_reason */ None, Usage::default());
    }

    pub fn stop_message(&mut self, stop_reason: Option<&str>, usage: Usage) {
        self.close_block();
        if self.message_id.take().is_some() {
            self.write_event(json!({
                "type": "message_delta",
                "delta": {"stop_reason": stop_reason, "stop_sequence": null},
                "usage": convert_usage(usage),
            }));
            self.write_event(json!({"type": "message_stop"}));
        }
    }

    fn write_masked_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.ensure_block(BlockKind::Text, create_text_block(""));
            self.write_delta(json!({"type": "text_delta", "text": text}));
        }
    }

    fn ensure_message(&mut self) -> String {
        if let Some(id) = &self.message_id {
            return id.clone();
        }
        let id = generate_message_id();
        let message = create_api_message(&id, &self.model_name, &[], Usage::default());
        self.write_event(json!({"type": "message_start", "message": message}));
        self.block_index = 0;
        self.message_id = Some(id.clone());
        id
    }

    fn ensure_block(&mut self, kind: BlockKind, empty_block: Value) {
        if self.open_block == Some(kind) {
            return;
        }
        self.close_block();
        self.ensure_message();
        self.open_block = Some(kind);
        self.write_event(json!({
            "type": "content_block_start",
            "index": self.block_index,
            "content_block": empty_block,
        }));
    }

    fn close_block(&mut self) {
        if self.open_block.take().is_some() {
            self.write_event(json!({"type": "content_block_stop", "index": self.block_index}));
            self.block_index += 1;
        }
    }

    fn write_delta(&self, delta: Value) {
        let index = self.block_index;
        self.write_event(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    }

    fn write_event(&self, event: Value) {
        let message = json!({"type": "stream_event", "event": event, "parent_tool_use_id": null});
        self.output.emit_message(message);
    }
}
