//! Writes a pi session: a header, and then a chain of messages.

use harness_core::{Block, Reply};
use serde_json::{Value, json};
use uuid::Uuid;

use super::conversation::{
    Conversation, ConvertedSession, Message, MessageContent, format_iso_time, insert_field,
};

const FORMAT_VERSION: u32 = 3;

pub fn convert_conversation<'a>(conversation: &'a Conversation<'_>) -> ConvertedSession<'a> {
    let session_id = Uuid::now_v7().to_string();
    let created_at = format_iso_time(conversation.created_at);
    let header = json!({
        "type": "session",
        "version": FORMAT_VERSION,
        "id": session_id,
        "timestamp": created_at,
        "cwd": conversation.cwd,
    });
    let mut message_count = 0;
    let encoded_cwd = conversation
        .cwd
        .trim_start_matches('/')
        .replace(['/', '\\', ':'], "-");
    let file_time = created_at.replace([':', '.'], "-");
    ConvertedSession {
        relative_path: format!("sessions/--{encoded_cwd}--/{file_time}_{session_id}.jsonl"),
        session_id,
        header: Some(header),
        convert_message: Box::new(move |message| {
            let line = create_line(message_count, message);
            message_count += 1;
            vec![line]
        }),
    }
}

fn create_line(message_index: usize, message: &Message<'_>) -> Value {
    let format_id = |index: usize| format!("{:08x}", index + 1);
    let line = json!({
        "type": "message",
        "id": format_id(message_index),
        "parentId": message_index.checked_sub(1).map(format_id),
        "timestamp": format_iso_time(message.timestamp),
    });
    let mut body = convert_message(&message.content);
    body["timestamp"] = message.timestamp.as_millisecond().into();
    insert_field(line, "message", body)
}

fn convert_message(content: &MessageContent<'_>) -> Value {
    match content {
        MessageContent::User(text) => {
            json!({"role": "user", "content": [{"type": "text", "text": text}]})
        }
        MessageContent::Assistant(reply) => convert_reply(reply),
        MessageContent::ToolResult(result) => json!({
            "role": "toolResult",
            "toolCallId": result.call_id,
            "toolName": result.tool_name,
            "content": [{"type": "text", "text": result.output}],
            "isError": result.has_failed,
        }),
    }
}

fn convert_reply(reply: &Reply) -> Value {
    let content: Value = reply.blocks.iter().filter_map(convert_block).collect();
    let has_calls = reply.iter_calls().next().is_some();
    json!({
        "role": "assistant",
        "content": content,
        // pi sums these for its footer, and the tokens were used by another agent.
        "usage": {
            "input": 0,
            "output": 0,
            "cacheRead": 0,
            "cacheWrite": 0,
            "totalTokens": 0,
            "cost": {"total": 0},
        },
        "stopReason": if has_calls { "toolUse" } else { "stop" },
    })
}

fn convert_block(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, .. } => Some(json!({"type": "text", "text": text})),
        Block::Call(call) => Some(
            json!({"type": "toolCall", "id": call.id, "name": call.name, "arguments": call.args}),
        ),
        Block::Opaque(_) => None,
    }
}
