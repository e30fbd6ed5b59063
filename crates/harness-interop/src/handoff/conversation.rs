//! The input and the output of every hand-off writer.

use std::borrow::Cow;
use std::path::Path;

use harness_core::{Event, Record, Reply};
use harness_session::to_timestamp;
use jiff::Timestamp;
use serde_json::Value;

pub struct Conversation<'a> {
    pub cwd: Cow<'a, str>,
    /// The creation time of the new session.
    pub created_at: Timestamp,
}

pub struct Message<'a> {
    pub timestamp: Timestamp,
    pub content: MessageContent<'a>,
}

pub enum MessageContent<'a> {
    User(&'a str),
    Assistant(&'a Reply),
    ToolResult(ToolResult<'a>),
}

pub struct ToolResult<'a> {
    pub call_id: &'a str,
    pub tool_name: &'a str,
    pub output: &'a str,
    pub has_failed: bool,
}

/// A conversation in the format of the target agent.
pub struct ConvertedSession<'a> {
    pub session_id: String,
    /// The path of the log below the target's home.
    pub relative_path: String,
    pub header: Option<Value>,
    pub convert_message: Box<MessageConverter<'a>>,
}

/// Returns the lines of the next message.
pub type MessageConverter<'a> = dyn FnMut(&Message<'_>) -> Vec<Value> + 'a;

impl<'a> Conversation<'a> {
    pub fn new(cwd: &'a Path) -> Self {
        Self {
            cwd: cwd.to_string_lossy(),
            created_at: Timestamp::now(),
        }
    }
}

impl<'a> Message<'a> {
    /// Converts `record`, or returns `None` if it has no content, because providers reject that.
    pub fn from_record(record: &'a Record) -> Option<Self> {
        let content = match &record.event {
            Event::PromptReceived { prompt: text } | Event::MessageReceived { text }
                if !text.trim().is_empty() =>
            {
                MessageContent::User(text)
            }
            Event::ModelReplied(reply) if !reply.blocks.is_empty() => {
                MessageContent::Assistant(reply)
            }
            Event::ToolCompleted {
                call_id,
                name,
                output,
                is_success,
                ..
            } => MessageContent::ToolResult(ToolResult {
                call_id,
                tool_name: name,
                output,
                has_failed: !is_success,
            }),
            _ => return None,
        };
        Some(Self {
            timestamp: to_timestamp(record.timestamp_ms),
            content,
        })
    }
}

pub fn format_iso_time(timestamp: Timestamp) -> String {
    format!("{timestamp:.3}")
}

/// Moves `value` into `object`. The `json!` macro would copy it.
pub fn insert_field(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}
