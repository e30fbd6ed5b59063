//! Converts the events of a session to messages. Content comes from stored, and so masked, records.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_app::format_message_uuid;
use harness_core::{Attachment, Block, Event, Record, Reply, Usage};
use harness_runtime::{
    EventKind, RuntimeEvent, SessionUsage, Settings, convert_to_claude_calls, get_stop_reason,
};
use serde_json::{Value, json};

use super::output::Output;
use super::partial_messages::PartialMessageWriter;
use super::wire::{
    create_api_message, create_text_block, create_user_message, format_tool_use_id,
    generate_message_id,
};

/// The figures of one prompt.
#[derive(Default)]
pub struct PromptTotals {
    pub usage: Usage,
    /// The replies of the top-level agent.
    pub reply_count: usize,
    /// The `stop_reason` of the last of those.
    pub stop_reason: Option<&'static str>,
    /// Whether the calls of the last reply have not been followed by a request.
    pub is_in_tool_phase: bool,
    /// Whether the last request has had no reply.
    pub is_awaiting_reply: bool,
    pub api_duration: Duration,
    pub denials: Vec<Value>,
}

/// Ids are unique only within one agent's conversation.
#[derive(PartialEq, Eq, Hash)]
struct CallKey {
    parent_call_id: Option<String>,
    call_id: String,
}

impl CallKey {
    fn new(parent_call_id: Option<&str>, call_id: &str) -> Self {
        Self {
            parent_call_id: parent_call_id.map(String::from),
            call_id: call_id.into(),
        }
    }
}

pub struct EventTranslator {
    output: Arc<Output>,
    settings: Settings,
    partial_writer: Option<PartialMessageWriter>,
    forwards_subagent_text: bool,
    /// The `tool_use` blocks that await a result.
    open_calls: HashMap<CallKey, Vec<Value>>,
    request_start_time: Option<Instant>,
    pub prompt_totals: PromptTotals,
    /// The requests of all prompts.
    pub process_usage: SessionUsage,
    /// The call of the top-level agent that started last.
    pub last_call_id: String,
    /// The size of the top-level agent's last request.
    context_tokens: u64,
    pub is_running_command: bool,
}

impl EventTranslator {
    pub fn new(
        output: Arc<Output>,
        settings: Settings,
        partial_writer: Option<PartialMessageWriter>,
        forwards_subagent_text: bool,
    ) -> Self {
        Self {
            output,
            settings,
            partial_writer,
            forwards_subagent_text,
            open_calls: HashMap::new(),
            request_start_time: None,
            prompt_totals: PromptTotals::default(),
            process_usage: SessionUsage::default(),
            last_call_id: String::new(),
            context_tokens: 0,
            is_running_command: false,
        }
    }

    pub fn set_model_name(&mut self, model_name: &str) {
        if let Some(writer) = &mut self.partial_writer {
            writer.model_name = model_name.into();
        }
    }

    pub fn translate_event(&mut self, event: &RuntimeEvent<'_>) {
        match (event.kind, &mut self.partial_writer) {
            (EventKind::RecordAppended(record), _) => {
                self.translate_record(record, event.parent_call_id);
            }
            (EventKind::RequestStarted, _) => {
                self.stop_request_timer();
                self.request_start_time = Some(Instant::now());
                self.prompt_totals.is_in_tool_phase = false;
                self.prompt_totals.is_awaiting_reply = true;
            }
            (EventKind::TurnFinished(_), _) => {
                self.stop_request_timer();
                self.open_calls.clear();
            }
            (EventKind::TextDelta(text), Some(writer)) => writer.write_text(text),
            (EventKind::ReasoningDelta(text), Some(writer)) => writer.write_reasoning(text),
            (EventKind::ReplyDiscarded, Some(writer)) => writer.discard_message(),
            _ => {}
        }
    }

    fn stop_request_timer(&mut self) {
        if let Some(start_time) = self.request_start_time.take() {
            self.prompt_totals.api_duration += start_time.elapsed();
        }
    }

    fn translate_record(&mut self, record: &Record, parent_call_id: Option<&str>) {
        let event = &record.event;
        let mut messages = Vec::new();
        self.prompt_totals.usage += event.get_usage();
        let catalog = self.settings.providers.get_catalog();
        self.process_usage.add_event(event, catalog);
        match event {
            Event::ModelReplied(reply) if parent_call_id.is_none() => {
                messages = self.convert_reply(reply);
            }
            Event::ModelReplied(reply) => {
                let mut blocks = self.convert_blocks(reply, parent_call_id);
                blocks.retain(|block| self.forwards_subagent_text || block["type"] == "tool_use");
                let message_id = generate_message_id();
                messages = create_block_messages(&message_id, reply, &blocks, parent_call_id);
            }
            Event::PromptReceived { prompt } if parent_call_id.is_some() => {
                let content = json!([create_text_block(prompt)]);
                messages.push(create_user_message(content, parent_call_id));
            }
            Event::ToolInvoked { call_id, .. } if parent_call_id.is_none() => {
                self.last_call_id.clone_from(call_id);
            }
            Event::ToolCompleted {
                call_id,
                output,
                images,
                is_success,
                ..
            } => {
                let content = convert_tool_output(output, images);
                for block in self.take_call_blocks(parent_call_id, call_id) {
                    let result = create_tool_result(&block, &content, !is_success);
                    messages.push(create_user_message(result, parent_call_id));
                }
            }
            Event::PermissionDenied {
                call_id, reason, ..
            } => {
                for block in self.take_call_blocks(parent_call_id, call_id) {
                    let result =
                        create_tool_result(&block, &json!(reason), /* is_error */ true);
                    messages.push(create_user_message(result, parent_call_id));
                    self.prompt_totals.denials.push(json!({
                        "tool_name": block["name"],
                        "tool_use_id": block["id"],
                        "tool_input": block["input"],
                    }));
                }
            }
            Event::Compacted(_) if parent_call_id.is_none() => {
                messages.push(self.create_compaction_message());
            }
            _ => {}
        }
        if parent_call_id.is_some() {
            return self.emit_messages(messages);
        }
        // `--resume-session-at` finds the record by the id of its last message.
        if let Some(message) = messages.last_mut() {
            message["uuid"] = format_message_uuid(record).into();
        }
        self.emit_messages(messages);
        if let Event::ModelReplied(reply) = event
            && let Some(writer) = &mut self.partial_writer
        {
            writer.stop_message(get_stop_reason(reply), reply.usage);
        }
    }

    fn emit_messages(&self, messages: Vec<Value>) {
        for message in messages {
            self.output.emit_message(message);
        }
    }

    /// Converts a reply of the top-level agent, and adds it to the totals.
    fn convert_reply(&mut self, reply: &Reply) -> Vec<Value> {
        self.stop_request_timer();
        self.context_tokens = reply.usage.get_total_tokens();
        self.prompt_totals.reply_count += 1;
        self.prompt_totals.is_awaiting_reply = false;
        self.prompt_totals.stop_reason = get_stop_reason(reply);
        self.prompt_totals.is_in_tool_phase = reply.iter_calls().next().is_some();
        let blocks = self.convert_blocks(reply, /* parent_call_id */ None);
        let message_id = match &mut self.partial_writer {
            Some(writer) => writer.complete_blocks(reply, &blocks),
            None => generate_message_id(),
        };
        create_block_messages(&message_id, reply, &blocks, /* parent_call_id */ None)
    }

    /// Converts the blocks of `reply`, and records its calls as open.
    fn convert_blocks(&mut self, reply: &Reply, parent_call_id: Option<&str>) -> Vec<Value> {
        let mut blocks = Vec::new();
        for block in &reply.blocks {
            match block {
                Block::Text { text, .. } if !text.is_empty() => {
                    blocks.push(create_text_block(text));
                }
                Block::Opaque(value) if value["type"] == "thinking" => blocks.push(json!({
                    "type": "thinking",
                    "thinking": value["thinking"].as_str().unwrap_or_default(),
                    "signature": value["signature"].as_str().unwrap_or_default(),
                })),
                Block::Call(call) => {
                    let mut call_blocks = Vec::new();
                    for claude_call in convert_to_claude_calls(call, &self.settings.project) {
                        // Arguments that are not a JSON object are stored as a string.
                        let input = Some(claude_call.input).filter(Value::is_object);
                        call_blocks.push(json!({
                            "type": "tool_use",
                            "id": format_tool_use_id(&call.id, call_blocks.len()),
                            "name": claude_call.name,
                            "input": input.unwrap_or(json!({})),
                        }));
                    }
                    blocks.extend_from_slice(&call_blocks);
                    let key = CallKey::new(parent_call_id, &call.id);
                    self.open_calls.insert(key, call_blocks);
                }
                Block::Text { .. } | Block::Opaque(_) => {}
            }
        }
        blocks
    }

    /// Returns the `tool_use` blocks of a call that has ended. A call that no reply has announced,
    /// such as that of an attachment, has none.
    fn take_call_blocks(&mut self, parent_call_id: Option<&str>, call_id: &str) -> Vec<Value> {
        let key = CallKey::new(parent_call_id, call_id);
        self.open_calls.remove(&key).unwrap_or_default()
    }

    fn create_compaction_message(&self) -> Value {
        let trigger = if self.is_running_command {
            "manual"
        } else {
            "auto"
        };
        json!({
            "type": "system",
            "subtype": "compact_boundary",
            "compact_metadata": {"trigger": trigger, "pre_tokens": self.context_tokens},
        })
    }
}

/// Like Claude Code, this creates one message for each block. They share `message_id`.
fn create_block_messages(
    message_id: &str,
    reply: &Reply,
    blocks: &[Value],
    parent_call_id: Option<&str>,
) -> Vec<Value> {
    let create_message = |content| {
        json!({
            "type": "assistant",
            "message": create_api_message(message_id, &reply.model, content, reply.usage),
            "parent_tool_use_id": parent_call_id,
        })
    };
    blocks.chunks(1).map(create_message).collect()
}

fn create_tool_result(call_block: &Value, content: &Value, is_error: bool) -> Value {
    json!([{
        "type": "tool_result",
        "tool_use_id": call_block["id"],
        "content": content,
        "is_error": is_error,
    }])
}

fn convert_tool_output(text: &str, attachments: &[Attachment]) -> Value {
    if attachments.is_empty() {
        return text.into();
    }
    let mut blocks = vec![create_text_block(text)];
    for attachment in attachments {
        blocks.push(json!({
            "type": if attachment.is_pdf() { "document" } else { "image" },
            "source": {
                "type": "base64",
                "media_type": attachment.media_type,
                "data": attachment.data,
            },
        }));
    }
    blocks.into()
}
