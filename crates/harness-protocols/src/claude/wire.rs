//! The names and small objects that several messages share.

use harness_core::Usage;
use harness_runtime::convert_usage;
use serde_json::{Value, json};

/// The release of Claude Code whose protocol is implemented. Clients select features by it.
pub const CLAUDE_CODE_VERSION: &str = "2.1.359";
pub const OUTPUT_STYLE: &str = "default";
/// The model of an `assistant` message that no model wrote.
const SYNTHETIC_MODEL_NAME: &str = "<synthetic>";

pub fn generate_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn generate_message_id() -> String {
    format!("msg_{}", uuid::Uuid::new_v4().simple())
}

/// Clients know Anthropic's models by their unqualified names.
pub fn shorten_model_name(qualified_name: &str) -> &str {
    qualified_name.trim_prefix("anthropic/")
}

/// Whether `value` is the same as an absent field.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

pub fn create_text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Returns a message of the Messages API.
pub fn create_api_message(id: &str, model: &str, content: &[Value], usage: Usage) -> Value {
    json!({
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": shorten_model_name(model),
        "content": content,
        "stop_reason": null,
        "stop_sequence": null,
        "usage": convert_usage(usage),
    })
}

/// Returns an `assistant` message with an error or the output of a slash command.
pub fn create_synthetic_message(text: &str) -> Value {
    let id = generate_message_id();
    let content = [create_text_block(text)];
    json!({
        "type": "assistant",
        "message": create_api_message(&id, SYNTHETIC_MODEL_NAME, &content, Usage::default()),
        "parent_tool_use_id": null,
    })
}

pub fn create_user_message(content: Value, parent_call_id: Option<&str>) -> Value {
    json!({
        "type": "user",
        "message": {"role": "user", "content": content},
        "parent_tool_use_id": parent_call_id,
    })
}

/// Returns the id of the `tool_use` block at `index` of a call. Only a patch has several.
pub fn format_tool_use_id(call_id: &str, index: usize) -> String {
    match index {
        0 => call_id.into(),
        _ => format!("{call_id}-{index}"),
    }
}
