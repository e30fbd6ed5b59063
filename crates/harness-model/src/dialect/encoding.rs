//! What the encoders of all wire formats share.

use std::borrow::Cow;
use std::sync::LazyLock;

use harness_core::{Attachment, Block, Message, Reply, ToolCall};
use serde_json::{Value, json};

use super::json::{JsonObject, get_text_or_empty};
use super::node::Node;
use crate::endpoint::Endpoint;
use crate::profile::{CallIdFormat, ProviderProfile};
use crate::request::Request;

const MAX_IDENTIFIER_BYTES: usize = 64;
const MAX_CHAT_CALL_ID_BYTES: usize = 40;
const CALL_ID_HASH_LENGTH: usize = 24;
const ALPHANUMERIC_CALL_ID_LENGTH: usize = 9;
const ALPHANUMERIC_CHARACTERS: &[u8] =
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const BLANK_TEXT_REPLACEMENT: &str = "(empty)";

/// The user message that separates two assistant messages.
pub const FILLER_USER_TEXT: &str = "Continue.";
/// OpenAI's APIs require a name for each file.
pub const PDF_FILE_NAME: &str = "document.pdf";

/// The types of the items that the decoders never store as opaque blocks.
const CONVERSATION_ITEM_TYPES: [&str; 8] = [
    "message",
    "text",
    "tool_use",
    "tool_result",
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
];

/// Where a request has `cache_control` marks, besides the one on its system prompt.
pub struct CacheMarks {
    pub is_enabled: bool,
    /// The message counts of the previous request and of this one. A server looks only 20 blocks
    /// back from a mark, so the first keeps the cache usable after a reply with many calls.
    prefix_lengths: [Option<usize>; 2],
}

impl CacheMarks {
    /// A request with no tools has no marks: no request extends it, and a cache write costs extra.
    pub fn new(profile: &ProviderProfile, request: Request<'_>) -> Self {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        let previous_length = request.messages.iter().rposition(is_reply);
        Self {
            is_enabled: profile.uses_cache_marks && !request.tools.is_empty(),
            prefix_lengths: [previous_length, Some(request.messages.len())],
        }
    }

    /// Whether a mark follows the first `message_count` messages.
    pub fn is_marked(&self, message_count: usize) -> bool {
        self.is_enabled && self.prefix_lengths.contains(&Some(message_count))
    }
}

/// Servers reject blank content.
pub fn replace_blank_text(text: &str) -> &str {
    if text.trim_start().is_empty() {
        BLANK_TEXT_REPLACEMENT
    } else {
        text
    }
}

/// Like [`replace_blank_text`], for a string that can have several parts.
pub fn replace_blank_node(text: Node<'_>) -> Node<'_> {
    if text.is_blank_text() {
        BLANK_TEXT_REPLACEMENT.into()
    } else {
        text
    }
}

/// A block of an earlier reply that can be sent to an endpoint.
pub struct SendableBlock<'a> {
    pub block: &'a Block,
    /// The block's opaque fields, if they came from the same model.
    pub provider_fields: Option<&'a JsonObject>,
}

/// Returns the blocks of `reply` that `endpoint` may receive. Opaque data is sent only to the model
/// and API that produced it.
pub fn iter_sendable_blocks<'a>(
    reply: &'a Reply,
    endpoint: &Endpoint,
) -> impl Iterator<Item = SendableBlock<'a>> + use<'a> {
    let is_same_model =
        reply.api == endpoint.api && endpoint.has_qualified_model_name(&reply.model);
    reply.blocks.iter().filter_map(move |block| {
        let fields = match block {
            Block::Text { opaque, .. } | Block::Call(ToolCall { opaque, .. }) => opaque,
            Block::Opaque(item) if !is_same_model || is_conversation_item(item) => return None,
            Block::Opaque(item) => item.as_object()?,
        };
        Some(SendableBlock {
            block,
            provider_fields: is_same_model.then_some(fields),
        })
    })
}

/// Whether the text block at `index` must be sent back even if it is blank: it separates two
/// reasoning blocks, or it is the output item that a reasoning item refers to.
pub fn is_bound_to_reasoning(blocks: &[Block], index: usize) -> bool {
    let follows_reasoning = matches!(blocks[..index].last(), Some(Block::Opaque(_)));
    match &blocks[index..] {
        [_, Block::Opaque(_), ..] => follows_reasoning,
        [Block::Text { opaque, .. }, _, ..] => follows_reasoning && opaque.contains_key("id"),
        _ => false,
    }
}

/// Whether an opaque `item` is a message, call or result. Only a forged log contains one, and it
/// would reach the model without being displayed or masked.
fn is_conversation_item(item: &Value) -> bool {
    CONVERSATION_ITEM_TYPES.contains(&get_text_or_empty(&item["type"]))
        || item.get("role").is_some()
}

/// A call in a form that the server accepts. One invalid call would fail every later request.
pub struct SanitizedCall<'a> {
    pub id: Cow<'a, str>,
    pub name: &'a str,
    /// Always an object.
    pub args: &'a Value,
}

pub fn sanitize_tool_name(name: &str) -> &str {
    if is_valid_identifier(name) {
        name
    } else {
        "unknown_tool"
    }
}

pub fn sanitize_call(call: &ToolCall, id_format: CallIdFormat) -> SanitizedCall<'_> {
    static EMPTY_OBJECT: LazyLock<Value> = LazyLock::new(|| json!({}));
    let name = sanitize_tool_name(&call.name);
    let args = if call.args.is_object() {
        &call.args
    } else {
        &*EMPTY_OBJECT
    };
    let id = sanitize_call_id(&call.id, id_format);
    SanitizedCall { id, name, args }
}

/// Returns `id` if it has `format`, and otherwise an id derived from its hash.
pub fn sanitize_call_id(id: &str, format: CallIdFormat) -> Cow<'_, str> {
    let is_accepted = match format {
        CallIdFormat::ShortText => (1..=MAX_CHAT_CALL_ID_BYTES).contains(&id.len()),
        CallIdFormat::Identifier => is_valid_identifier(id),
        CallIdFormat::NineAlphanumeric => {
            id.len() == ALPHANUMERIC_CALL_ID_LENGTH
                && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        }
    };
    if is_accepted {
        return id.into();
    }
    let hash = blake3::hash(id.as_bytes());
    if format != CallIdFormat::NineAlphanumeric {
        return format!("call_{}", &hash.to_hex()[..CALL_ID_HASH_LENGTH]).into();
    }
    hash.as_bytes()[..ALPHANUMERIC_CALL_ID_LENGTH]
        .iter()
        .map(|&byte| ALPHANUMERIC_CHARACTERS[usize::from(byte) % ALPHANUMERIC_CHARACTERS.len()])
        .map(char::from)
        .collect()
}

/// Whether `text` matches `[A-Za-z0-9_-]{1,64}`.
pub fn is_valid_identifier(text: &str) -> bool {
    let is_valid_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=MAX_IDENTIFIER_BYTES).contains(&text.len()) && text.bytes().all(is_valid_byte)
}

pub fn create_data_url(image: &Attachment) -> Node<'_> {
    Node::JoinedText(vec!["data:", &image.media_type, ";base64,", &image.data])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn call_id_is_replaced_only_if_api_rejects_it() {
        assert_eq!(sanitize_call_id("f.A:0", CallIdFormat::ShortText), "f.A:0");
        assert!(is_valid_identifier(&sanitize_call_id(
            "f.A:0",
            CallIdFormat::Identifier
        )));
    }

    #[test]
    fn long_call_id_is_shortened_for_chat() {
        let id = "a".repeat(MAX_CHAT_CALL_ID_BYTES + 1);
        assert!(sanitize_call_id(&id, CallIdFormat::ShortText).len() <= MAX_CHAT_CALL_ID_BYTES);
    }

    #[test]
    fn invalid_name_and_arguments_are_replaced() {
        let call = ToolCall::new("a", "two words", "{".into());
        let sanitized_call = sanitize_call(&call, CallIdFormat::ShortText);
        assert_eq!(sanitized_call.name, "unknown_tool");
        assert_eq!(*sanitized_call.args, json!({}));
    }
}
