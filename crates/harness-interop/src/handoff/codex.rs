//! Writes a Codex session: response items for the model, and events for the user interface.

use std::collections::HashSet;
use std::path::Path;

use harness_core::input::CONFIG_FILE_LIMIT;
use harness_core::{PATCH_TOOL_NAME, Reply, ToolCall};
use harness_session::BoundedRead;
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::conversation::{
    Conversation, ConvertedSession, Message, MessageContent, format_iso_time, insert_field,
};

const RESPONSE_ITEM_LINE_TYPE: &str = "response_item";
const EVENT_LINE_TYPE: &str = "event_msg";
const DEFAULT_PROVIDER: &str = "openai";

pub fn convert_conversation<'a>(
    conversation: &'a Conversation<'_>,
    home: &Path,
) -> ConvertedSession<'a> {
    let session_id = Uuid::now_v7().to_string();
    let created_at = conversation.created_at;
    let metadata = json!({
        "id": session_id,
        "timestamp": format_iso_time(created_at),
        "cwd": conversation.cwd,
        "originator": "harness",
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": read_configured_provider(home).as_deref().unwrap_or(DEFAULT_PROVIDER),
    });
    let header = create_line(created_at, "session_meta", metadata);
    let mut patch_call_ids = HashSet::new();
    let path_prefix = created_at.strftime("sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S");
    ConvertedSession {
        relative_path: format!("{path_prefix}-{session_id}.jsonl"),
        session_id,
        header: Some(header),
        convert_message: Box::new(move |message| convert_message(message, &mut patch_call_ids)),
    }
}

/// `patch_call_ids` are the custom tool calls so far, whose results have a type of their own.
fn convert_message(message: &Message<'_>, patch_call_ids: &mut HashSet<String>) -> Vec<Value> {
    let timestamp = message.timestamp;
    match &message.content {
        MessageContent::User(text) => {
            let item = create_text_item("user", "input_text", text);
            let event = json!({"type": "user_message", "message": text});
            vec![
                create_line(timestamp, RESPONSE_ITEM_LINE_TYPE, item),
                create_line(timestamp, EVENT_LINE_TYPE, event),
            ]
        }
        MessageContent::Assistant(reply) => {
            let patch_calls = reply.iter_calls().filter(|call| get_patch(call).is_some());
            patch_call_ids.extend(patch_calls.map(|call| call.id.clone()));
            convert_reply(timestamp, reply)
        }
        MessageContent::ToolResult(result) => {
            let item_type = if patch_call_ids.remove(result.call_id) {
                "custom_tool_call_output"
            } else {
                "function_call_output"
            };
            let item = json!({
                "type": item_type,
                "call_id": result.call_id,
                "output": result.output,
            });
            vec![create_line(timestamp, RESPONSE_ITEM_LINE_TYPE, item)]
        }
    }
}

fn convert_reply(timestamp: Timestamp, reply: &Reply) -> Vec<Value> {
    let mut lines = Vec::new();
    let text = reply.join_text();
    if !text.is_empty() {
        let event = json!({"type": "agent_message", "message": text});
        lines.push(create_line(timestamp, EVENT_LINE_TYPE, event));
        let item = create_text_item("assistant", "output_text", &text);
        lines.push(create_line(timestamp, RESPONSE_ITEM_LINE_TYPE, item));
    }
    for call in reply.iter_calls() {
        let item = match get_patch(call) {
            Some(patch) => json!({
                "type": "custom_tool_call",
                "call_id": call.id,
                "name": call.name,
                "input": patch,
            }),
            None => json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.args.to_string(),
            }),
        };
        lines.push(create_line(timestamp, RESPONSE_ITEM_LINE_TYPE, item));
    }
    lines
}

fn get_patch(call: &ToolCall) -> Option<&str> {
    if call.name != PATCH_TOOL_NAME {
        return None;
    }
    call.args["input"].as_str()
}

fn create_text_item(role: &str, part_type: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": part_type, "text": text}]})
}

fn create_line(timestamp: Timestamp, line_type: &str, payload: Value) -> Value {
    let line = json!({"timestamp": format_iso_time(timestamp), "type": line_type});
    insert_field(line, "payload", payload)
}

/// Returns the configured provider. Codex disables input in a session that names another, or none.
fn read_configured_provider(home: &Path) -> Option<String> {
    let text = CONFIG_FILE_LIMIT
        .read_file_text(&home.join("config.toml"))
        .ok()?;
    let config: toml::Table = text.parse().ok()?;
    config.get("model_provider")?.as_str().map(String::from)
}
