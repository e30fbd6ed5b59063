//! Encodes a Messages request.

use harness_catalog::ThinkingMode;
use harness_core::{Attachment, Block, Message, Reply, ToolSpec};
use serde_json::{Value, json};

use crate::dialect::body_writer::{BodyWriter, CACHE_MARK_TYPE};
use crate::dialect::encode_tools;
use crate::dialect::encoding::{
    CacheMarks, FILLER_USER_TEXT, iter_sendable_blocks, replace_blank_node, replace_blank_text,
    sanitize_call, sanitize_call_id,
};
use crate::dialect::generation::{
    DEFAULT_MAX_OUTPUT_TOKENS, compute_output_limit, compute_thinking_budget, select_effort,
    select_thinking_mode,
};
use crate::dialect::json::get_text_or_empty;
use crate::dialect::node::{Node, create_object};
use crate::dialect::output::JsonOutput;
use crate::endpoint::Endpoint;
use crate::profile::{ProviderProfile, RequestEnvelope};
use crate::request::Request;

const VERTEX_API_VERSION: &str = "vertex-2023-10-16";

pub fn write_request(endpoint: &Endpoint, request: Request<'_>, output: &mut dyn JsonOutput) {
    let profile = &endpoint.profile;
    let cache_marks = CacheMarks::new(profile, request);
    let parameters = encode_parameters(endpoint, request, cache_marks.is_enabled);
    let tools_json = encode_tools(request.tools, endpoint);
    let mut writer = BodyWriter::new(output, parameters, &tools_json, "messages");
    let is_result = |message: &Message| matches!(message, Message::ToolResult { .. });
    let mut message_count = 0;
    // All the results of one reply must be in one message.
    for group in request
        .messages
        .chunk_by(|left, right| is_result(left) && is_result(right))
    {
        match group {
            [Message::Assistant(reply)] => write_reply(&mut writer, reply, endpoint),
            [Message::User { text, images }] => {
                let blocks = encode_text_and_images(text.as_str().into(), images);
                write_user_blocks(&mut writer, blocks, profile);
            }
            results => write_user_blocks(&mut writer, encode_results(results, profile), profile),
        }
        message_count += group.len();
        if cache_marks.is_marked(message_count) {
            writer.add_cache_mark();
        }
    }
    writer.finish_body();
}

fn encode_parameters(endpoint: &Endpoint, request: Request<'_>, is_cached: bool) -> Value {
    let is_vertex = endpoint.profile.envelope == RequestEnvelope::Vertex;
    // The API requires a limit.
    let output_limit = compute_output_limit(endpoint, request).unwrap_or(DEFAULT_MAX_OUTPUT_TOKENS);
    let thinking = match select_thinking_mode(endpoint) {
        ThinkingMode::Adaptive => Some(json!({"type": "adaptive", "display": "summarized"})),
        ThinkingMode::Budget => compute_thinking_budget(endpoint, output_limit)
            .map(|budget| json!({"type": "enabled", "budget_tokens": budget})),
        ThinkingMode::None | ThinkingMode::Effort => None,
    };
    let system_prompt = replace_blank_text(request.system_prompt);
    let mut system_block = json!({"type": "text", "text": system_prompt});
    if is_cached {
        system_block["cache_control"] = json!({"type": CACHE_MARK_TYPE});
    }
    json!({
        "model": (!is_vertex).then_some(&endpoint.model),
        "anthropic_version": is_vertex.then_some(VERTEX_API_VERSION),
        "stream": true,
        "max_tokens": output_limit,
        "thinking": thinking,
        "output_config": select_effort(endpoint).map(|effort| json!({"effort": effort})),
        "system": [system_block],
    })
}

pub fn encode_tool(tool: ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
}

fn write_user_blocks<'a>(
    writer: &mut BodyWriter<'a>,
    blocks: Vec<Node<'a>>,
    profile: &ProviderProfile,
) {
    if profile.requires_alternating_roles
        && writer.get_last_role() == "user"
        && let Some(last_blocks) = writer.get_last_blocks()
    {
        last_blocks.extend(blocks);
    } else {
        writer.write_message("user", blocks.into());
    }
}

/// An error result can contain only text, so its images follow all the results.
fn encode_results<'a>(results: &'a [Message], profile: &ProviderProfile) -> Vec<Node<'a>> {
    let mut blocks = Vec::new();
    let mut trailing_blocks = Vec::new();
    for result in results {
        let Message::ToolResult {
            call_id,
            output,
            is_error,
            images,
        } = result
        else {
            continue;
        };
        let call_id = sanitize_call_id(call_id, profile.call_id_format);
        let block =
            blocks.push_mut(create_object! {"type": "tool_result", "tool_use_id": call_id.clone()});
        if *is_error {
            block.set_member("content", replace_blank_text(output));
            block.set_member("is_error", Node::Bool(true));
            if !images.is_empty() {
                let label = format!("From the failed call {call_id}:");
                trailing_blocks.extend(encode_text_and_images(label.into(), images));
            }
        } else if images.is_empty() {
            block.set_member("content", output.as_str());
        } else {
            block.set_member(
                "content",
                encode_text_and_images(output.as_str().into(), images),
            );
        }
    }
    blocks.extend(trailing_blocks);
    blocks
}

fn write_reply<'a>(writer: &mut BodyWriter<'a>, reply: &'a Reply, endpoint: &Endpoint) {
    let profile = &endpoint.profile;
    let mut blocks: Vec<_> = iter_sendable_blocks(reply, endpoint)
        .filter_map(|sendable| encode_reply_block(sendable.block, profile))
        .collect();
    // The API rejects a message that is empty or ends in thinking.
    while blocks
        .pop_if(|block| is_thinking(block) || is_blank(block))
        .is_some()
    {}
    // It accepts blank text only between thinking blocks, where it is part of what was signed.
    let first_thinking_index = blocks.iter().position(is_thinking);
    let last_thinking_index = blocks.iter().rposition(is_thinking);
    let blocks: Vec<_> = blocks
        .into_iter()
        .enumerate()
        .filter(|(index, block)| {
            !is_blank(block) || (first_thinking_index..last_thinking_index).contains(&Some(*index))
        })
        .map(|(_, block)| block)
        .collect();
    if blocks.is_empty() {
        return;
    }
    if profile.requires_alternating_roles && writer.get_last_role() == "assistant" {
        writer.write_message("user", vec![encode_text(FILLER_USER_TEXT.into())].into());
    }
    writer.write_message("assistant", blocks.into());
}

fn is_thinking(block: &Node<'_>) -> bool {
    block.get_text_member("type").ends_with("thinking")
}

fn is_blank(block: &Node<'_>) -> bool {
    block.get_text_member("type") == "text" && block.get_text_member("text").trim_start().is_empty()
}

/// Returns `None` for a thinking block with no signature, which the API rejects.
fn encode_reply_block<'a>(block: &'a Block, profile: &ProviderProfile) -> Option<Node<'a>> {
    match block {
        Block::Text { text, .. } => Some(create_object! {"type": "text", "text": text.as_str()}),
        Block::Call(call) => {
            let call = sanitize_call(call, profile.call_id_format);
            Some(create_object! {
                "type": "tool_use",
                "id": call.id,
                "name": call.name,
                "input": call.args,
            })
        }
        Block::Opaque(item) => {
            if item["type"] == "thinking" && get_text_or_empty(&item["signature"]).is_empty() {
                return None;
            }
            item.as_object().map(Node::from)
        }
    }
}

fn encode_text(text: Node<'_>) -> Node<'_> {
    create_object! {"type": "text", "text": replace_blank_node(text)}
}

fn encode_text_and_images<'a>(text: Node<'a>, images: &'a [Attachment]) -> Vec<Node<'a>> {
    let mut blocks = vec![encode_text(text)];
    for image in images {
        let source = create_object! {
            "type": "base64",
            "media_type": image.media_type.as_str(),
            "data": image.data.as_str(),
        };
        let block_type = if image.is_pdf() { "document" } else { "image" };
        blocks.push(create_object! {"type": block_type, "source": source});
    }
    blocks
}
