//! Writes a Claude Code session: a chain of lines, each of which refers to its parent.

use harness_core::Block;
use serde_json::{Value, json};
use uuid::Uuid;

use super::conversation::{
    Conversation, ConvertedSession, MessageContent, MessageConverter, format_iso_time, insert_field,
};

/// Claude Code truncates a longer directory name to this length, and then appends a hash.
const MAX_ENCODED_CWD_LENGTH: usize = 200;

pub fn convert_conversation<'a>(conversation: &'a Conversation<'_>) -> ConvertedSession<'a> {
    let session_id = Uuid::new_v4().to_string();
    let directory_name = encode_cwd_as_directory_name(&conversation.cwd);
    ConvertedSession {
        relative_path: format!("projects/{directory_name}/{session_id}.jsonl"),
        header: None,
        convert_message: create_converter(conversation, session_id.clone()),
        session_id,
    }
}

fn create_converter<'a>(
    conversation: &'a Conversation<'_>,
    session_id: String,
) -> Box<MessageConverter<'a>> {
    let mut parent_uuid = None;
    Box::new(move |message| {
        let uuid = Uuid::new_v4();
        let body = convert_message(&message.content, uuid);
        let line = json!({
            "type": body["role"],
            "uuid": uuid.to_string(),
            "parentUuid": parent_uuid,
            "sessionId": session_id,
            "cwd": conversation.cwd,
            "isSidechain": false,
            "timestamp": format_iso_time(message.timestamp),
        });
        parent_uuid = Some(uuid.to_string());
        vec![insert_field(line, "message", body)]
    })
}

fn convert_message(content: &MessageContent<'_>, uuid: Uuid) -> Value {
    match content {
        MessageContent::User(text) => json!({"role": "user", "content": text}),
        MessageContent::Assistant(reply) => {
            let message_id = format!("msg_{}", uuid.simple());
            let message = json!({"role": "assistant", "type": "message", "id": message_id});
            insert_field(
                message,
                "content",
                reply.blocks.iter().filter_map(convert_block).collect(),
            )
        }
        MessageContent::ToolResult(result) => json!({
            "role": "user",
            "content": [{
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": result.output,
                "is_error": result.has_failed,
            }],
        }),
    }
}

fn convert_block(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, .. } => Some(json!({"type": "text", "text": text})),
        Block::Call(call) => {
            Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.args}))
        }
        Block::Opaque(_) => None,
    }
}

/// Returns the name of the directory in which Claude Code stores the sessions of `cwd`. Each UTF-16
/// code unit that is not an ASCII letter or digit becomes `-`.
fn encode_cwd_as_directory_name(cwd: &str) -> String {
    let encode_unit = |code_unit| match u8::try_from(code_unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
        _ => '-',
    };
    let mut directory_name: String = cwd.encode_utf16().map(encode_unit).collect();
    if directory_name.len() <= MAX_ENCODED_CWD_LENGTH {
        return directory_name;
    }
    directory_name.truncate(MAX_ENCODED_CWD_LENGTH);
    let hash_suffix = format_base36(compute_java_string_hash(cwd).unsigned_abs());
    format!("{directory_name}-{hash_suffix}")
}

/// Computes the same value as Java's `String.hashCode`.
fn compute_java_string_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, code_unit| {
        hash.wrapping_mul(31).wrapping_add(code_unit.into())
    })
}

fn format_base36(mut number: u32) -> String {
    let mut digits = Vec::new();
    loop {
        digits.extend(char::from_digit(number % 36, 36));
        number /= 36;
        if number == 0 {
            return digits.into_iter().rev().collect();
        }
    }
}
