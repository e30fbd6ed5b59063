//! The parts of a conversation with a model, independent of any provider's wire format.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::serde_helpers::{StringVisitor, is_default, visit_strings};
use crate::usage::Usage;

/// The wire format of a model API.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    /// Chat Completions.
    Chat,
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
}

impl Api {
    /// The names that `--api` and the configuration accept.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

/// One item of the history that is sent to a model.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// Input from a user, or context from the runtime.
    User {
        /// The text of the message.
        text: String,
        /// The attached images.
        images: Vec<Attachment>,
    },
    /// A reply from the model.
    Assistant(Reply),
    /// The result of one call in the preceding reply.
    ToolResult {
        /// The [`ToolCall::id`] of the call.
        call_id: String,
        /// The tool's output, or an error message.
        output: String,
        /// Whether the call failed or was denied.
        is_error: bool,
        /// The images that the tool returned.
        images: Vec<Attachment>,
    },
}

impl Message {
    /// The first user message of a history that would otherwise start with a reply.
    pub const MISSING_HISTORY_PLACEHOLDER: &str = "[The start of this conversation is missing.]";

    /// Creates a user message with no images.
    pub fn from_user_text(text: impl Into<String>) -> Self {
        Self::User {
            text: text.into(),
            images: Vec::new(),
        }
    }
}

/// One complete response from a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The model, as `provider/name`. Opaque data is sent back only to the same model.
    pub model: String,
    /// The wire format of the opaque data.
    pub api: Api,
    /// The content, in stream order.
    pub blocks: Vec<Block>,
    /// Why the model stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: ReplyEnd,
    /// The category and the explanation of a refusal, if the provider sent them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The token counts that the provider reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The sequence number of the last record in the request. A message between that record and
    /// this reply arrived while the reply was streaming.
    #[serde(rename = "seen_seq", default, skip_serializing_if = "Option::is_none")]
    pub last_sent_seq: Option<u64>,
}

impl Reply {
    /// Creates a reply with no content.
    pub fn new(model: impl Into<String>, api: Api) -> Self {
        Self {
            model: model.into(),
            api,
            blocks: Vec::new(),
            end: ReplyEnd::default(),
            refusal: None,
            usage: Usage::default(),
            last_sent_seq: None,
        }
    }

    /// Iterates over the tool calls, in order.
    pub fn iter_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Iterates over the text blocks that are not empty.
    pub fn iter_texts(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } if !text.is_empty() => Some(text.as_str()),
            _ => None,
        })
    }

    /// Returns the text blocks that are not empty, separated by blank lines.
    pub fn join_text(&self) -> String {
        self.iter_texts().join("\n\n")
    }

    /// Whether the text of the next reply continues the text of this one.
    pub fn is_continued(&self) -> bool {
        self.iter_calls().next().is_none()
            && matches!(self.end, ReplyEnd::OutputLimit | ReplyEnd::Paused)
    }

    /// Removes the opaque blocks. Reasoning is valid only after the exact request that produced it.
    pub fn remove_reasoning_blocks(&mut self) {
        self.blocks
            .retain(|block| !matches!(block, Block::Opaque(_)));
    }

    pub(crate) fn visit_content(&mut self, visit: &mut StringVisitor<'_>) {
        if let Some(refusal) = &mut self.refusal {
            visit(None, refusal);
        }
        for block in &mut self.blocks {
            match block {
                Block::Text { text, .. } => visit(None, text),
                Block::Call(call) => visit_strings(None, &mut call.args, visit),
                Block::Opaque(_) => {}
            }
        }
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyEnd {
    /// The model finished, with or without calls.
    #[default]
    Finished,
    /// The provider paused a long turn, and continues it on the next request.
    Paused,
    /// The reply was truncated at the output token limit.
    OutputLimit,
    /// The model or a content filter refused the request.
    Refused,
    /// The user cancelled the request. The reply has the text received until then.
    Interrupted,
}

/// A part of a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    /// Text for the user.
    Text {
        /// Usually Markdown.
        text: String,
        /// Provider fields that must be sent back with the text.
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        opaque: Map<String, Value>,
    },
    /// A request to run a tool.
    Call(ToolCall),
    /// Reasoning, or a block of an unknown type, exactly as the provider sent it.
    Opaque(Value),
}

impl Block {
    /// Creates a text block with no provider fields.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::Text {
            text: text.into(),
            opaque: Map::new(),
        }
    }
}

/// A request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object. If the model sent anything else, a string with its raw text.
    pub args: Value,
    /// Provider fields that must be sent back with the call.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub opaque: Map<String, Value>,
}

impl ToolCall {
    /// Creates a call with no provider fields.
    pub fn new(id: impl Into<String>, name: impl Into<String>, args: Value) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            args,
            opaque: Map::new(),
        }
    }
}

/// An image or a PDF document that is sent to the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// Such as `image/png`.
    pub media_type: String,
    /// The content of the file, in base64.
    pub data: String,
}

impl Attachment {
    /// The `media_type` of a PDF document.
    pub const PDF_MEDIA_TYPE: &str = "application/pdf";

    /// Whether the file is a PDF document.
    pub fn is_pdf(&self) -> bool {
        self.media_type == Self::PDF_MEDIA_TYPE
    }
}

/// The description of a tool that is sent to the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ToolSpec {
    /// The name that calls use.
    pub name: String,
    /// Explains to the model what the tool does and how to use it.
    pub description: String,
    /// A JSON Schema for the arguments. It is shared, so that clones compare equal in constant time.
    pub parameters: Arc<Value>,
    /// A Lark grammar for the only argument, `input`. A provider that accepts it lets the model
    /// write that argument as plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_grammar: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn api_names_agree_between_flags_and_json() {
        for name in Api::NAMES {
            let api: Api = name.parse().unwrap();
            assert_eq!(json!(api), *name);
            assert_eq!(api.to_string(), *name);
        }
    }

    #[test]
    fn joined_text_omits_other_blocks() {
        let mut reply = Reply::new("m", Api::Chat);
        reply.blocks = vec![
            Block::from_text("a"),
            Block::Opaque(json!({"text": "reasoning"})),
            Block::from_text("b"),
        ];
        assert_eq!(reply.join_text(), "a\n\nb");
    }
}
