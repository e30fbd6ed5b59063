//! Encodes a Responses request.

use std::collections::HashSet;

use harness_catalog::ThinkingMode;
use harness_core::{Attachment, Block, Message, Reply, ToolCall, ToolSpec};
use serde_json::{Value, json};

use crate::dialect::body_writer::BodyWriter;
use crate::dialect::encode_tools;
use crate::dialect::encoding::{
    PDF_FILE_NAME, SendableBlock, create_data_url, iter_sendable_blocks, sanitize_call,
    sanitize_call_id,
};
use crate::dialect::generation::{compute_output_limit, select_effort, select_thinking_mode};
use crate::dialect::json::JsonObject;
use crate::dialect::node::{Node, create_object};
use crate::dialect::output::JsonOutput;
use crate::endpoint::Endpoint;
use crate::request::Request;

/// The effort for a model that by default may not reason at all.
const DEFAULT_EFFORT: &str = "medium";
const CUSTOM_CALL_TYPE: &str = "custom_tool_call";

pub fn write_request(endpoint: &Endpoint, request: Request<'_>, output: &mut dyn JsonOutput) {
    let tools_json = encode_tools(request.tools, endpoint);
    let mut writer = BodyWriter::new(
        output,
        encode_parameters(endpoint, request),
        &tools_json,
        "input",
    );
    let mut call_encoder = CallEncoder {
        endpoint,
        tools: request.tools,
        custom_call_ids: HashSet::new(),
    };
    for message in request.messages {
        match message {
            Message::User { text, images } => {
                let content = encode_text_and_images(text, images);
                writer.write_item(
                    create_object! {"type": "message", "role": "user", "content": content},
                );
            }
            Message::Assistant(reply) => write_reply(&mut writer, reply, &mut call_encoder),
            Message::ToolResult {
                call_id,
                output,
                images,
                ..
            } => {
                let item_type = if call_encoder.custom_call_ids.remove(call_id.as_str()) {
                    "custom_tool_call_output"
                } else {
                    "function_call_output"
                };
                let call_id = sanitize_call_id(call_id, endpoint.profile.call_id_format);
                let content: Node<'_> = if images.is_empty() {
                    output.as_str().into()
                } else {
                    encode_text_and_images(output, images).into()
                };
                writer.write_item(
                    create_object! {"type": item_type, "call_id": call_id, "output": content},
                );
            }
        }
    }
    writer.finish_body();
}

fn encode_parameters(endpoint: &Endpoint, request: Request<'_>) -> Value {
    let reasoning = encode_reasoning(endpoint);
    json!({
        "model": endpoint.model,
        "stream": true,
        "store": false,
        "prompt_cache_key": endpoint.profile.accepts_cache_key.then_some(request.cache_key),
        "max_output_tokens": compute_output_limit(endpoint, request),
        "reasoning": reasoning,
        // Older servers send encrypted reasoning only on request, and models without reasoning
        // reject the parameter.
        "include": reasoning.as_ref().map(|_| ["reasoning.encrypted_content"]),
        "instructions": request.system_prompt,
    })
}

fn encode_reasoning(endpoint: &Endpoint) -> Option<JsonObject> {
    let mut reasoning = JsonObject::new();
    let mut effort = select_effort(endpoint);
    if select_thinking_mode(endpoint) != ThinkingMode::None {
        reasoning.insert("summary".into(), "auto".into());
        let levels = endpoint.model_info.as_ref().map(|info| &info.effort_levels);
        if levels.is_some_and(|levels| levels.iter().any(|level| level == "none")) {
            effort = effort.or(Some(DEFAULT_EFFORT));
        }
    }
    if let Some(effort) = effort {
        reasoning.insert("effort".into(), effort.into());
    }
    (!reasoning.is_empty()).then_some(reasoning)
}

pub fn encode_tool(tool: ToolSpec) -> Value {
    if let Some(grammar) = tool.input_grammar {
        return json!({
            "type": "custom",
            "name": tool.name,
            "description": tool.description,
            "format": {"type": "grammar", "syntax": "lark", "definition": grammar},
        });
    }
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": false,
    })
}

fn encode_text_and_images<'a>(text: &'a str, images: &'a [Attachment]) -> Vec<Node<'a>> {
    let mut parts = vec![create_object! {"type": "input_text", "text": text}];
    for image in images {
        let url = create_data_url(image);
        parts.push(if image.is_pdf() {
            create_object! {"type": "input_file", "filename": PDF_FILE_NAME, "file_data": url}
        } else {
            create_object! {"type": "input_image", "image_url": url, "detail": "auto"}
        });
    }
    parts
}

/// The API rejects a reasoning item without the item that followed it, and that item's `id`
/// without the reasoning item.
fn write_reply<'a>(
    writer: &mut BodyWriter<'a>,
    reply: &'a Reply,
    call_encoder: &mut CallEncoder<'a>,
) {
    let mut pending_reasoning_items = Vec::new();
    let mut has_written_reasoning = false;
    for sendable in iter_sendable_blocks(reply, call_encoder.endpoint) {
        if let Block::Opaque(item) = sendable.block
            && item["type"] == "reasoning"
        {
            // With `store: false`, the server cannot look up an item that lacks its content.
            if item["encrypted_content"].is_string() {
                pending_reasoning_items.push(item);
            }
            continue;
        }
        // Blank text is needed only as the item that a reasoning item refers to.
        if let Block::Text { text, opaque } = sendable.block
            && text.trim_start().is_empty()
            && (pending_reasoning_items.is_empty() || !opaque.contains_key("id"))
        {
            continue;
        }
        for reasoning_item in pending_reasoning_items.drain(..) {
            writer.write_item(reasoning_item.into());
            has_written_reasoning = true;
        }
        writer.write_item(encode_reply_block(
            &sendable,
            has_written_reasoning,
            call_encoder,
        ));
    }
}

fn encode_reply_block<'a>(
    sendable: &SendableBlock<'a>,
    includes_id: bool,
    call_encoder: &mut CallEncoder<'a>,
) -> Node<'a> {
    let mut fields: Vec<ProviderField<'a>> = sendable
        .provider_fields
        .into_iter()
        .flatten()
        .filter(|(key, _)| includes_id || *key != "id")
        .collect();
    let mut item = match sendable.block {
        // An output message requires its id. Without one, it is an input message.
        Block::Text { text, .. } if has_id(&fields) => {
            let part = create_object! {
                "type": "output_text",
                "text": text.as_str(),
                "annotations": Node::Array(Vec::new()),
            };
            create_object! {
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": vec![part],
            }
        }
        Block::Text { text, .. } => {
            create_object! {"type": "message", "role": "assistant", "content": text.as_str()}
        }
        Block::Call(call) => call_encoder.encode_call(call, &mut fields),
        Block::Opaque(item) => return item.into(),
    };
    item.add_missing_members(fields);
    item
}

type ProviderField<'a> = (&'a String, &'a Value);

fn has_id(fields: &[ProviderField<'_>]) -> bool {
    fields.iter().any(|(key, _)| *key == "id")
}

/// Encodes each call as a function call, or as a custom tool call, whose input is plain text.
struct CallEncoder<'a> {
    endpoint: &'a Endpoint,
    tools: &'a [ToolSpec],
    /// The custom tool calls that have no result yet. Their results have a type of their own.
    custom_call_ids: HashSet<&'a str>,
}

impl<'a> CallEncoder<'a> {
    /// A call keeps the type in its provider `fields`, because its item id depends on the type.
    fn encode_call(&mut self, call: &'a ToolCall, fields: &mut Vec<ProviderField<'a>>) -> Node<'a> {
        let profile = &self.endpoint.profile;
        let was_custom = fields
            .iter()
            .any(|&(key, value)| key == "type" && value == CUSTOM_CALL_TYPE);
        let is_custom_tool = self
            .tools
            .iter()
            .any(|tool| tool.name == call.name && tool.input_grammar.is_some());
        let sanitized_call = sanitize_call(call, profile.call_id_format);
        if profile.accepts_custom_tools
            && (was_custom || (is_custom_tool && !has_id(fields)))
            && let Some(input) = call.args["input"].as_str()
        {
            self.custom_call_ids.insert(&call.id);
            return create_object! {
                "type": CUSTOM_CALL_TYPE,
                "call_id": sanitized_call.id,
                "name": sanitized_call.name,
                "input": input,
            };
        }
        if was_custom {
            fields.clear();
        }
        create_object! {
            "type": "function_call",
            "call_id": sanitized_call.id,
            "name": sanitized_call.name,
            "arguments": Node::from_encoded_value(sanitized_call.args),
        }
    }
}
