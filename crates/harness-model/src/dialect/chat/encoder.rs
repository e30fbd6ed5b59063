//! Encodes a Chat Completions request.

use std::collections::HashMap;

use harness_core::{Attachment, Block, Message, Reply, ToolSpec};
use serde_json::{Value, json};

use super::calls::CALL_SIGNATURE_KEY;
use super::parameters::encode_parameters;
use crate::dialect::body_writer::BodyWriter;
use crate::dialect::encode_tools;
use crate::dialect::encoding::{
    CacheMarks, FILLER_USER_TEXT, PDF_FILE_NAME, create_data_url, iter_sendable_blocks,
    replace_blank_node, sanitize_call, sanitize_call_id, sanitize_tool_name,
};
use crate::dialect::node::{Node, create_object};
use crate::dialect::output::JsonOutput;
use crate::endpoint::Endpoint;
use crate::request::Request;

const REASONING_KEYS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_details"];
/// The assistant message that separates a user message from a user or tool message.
const FILLER_ASSISTANT_TEXT: &str = "(no reply)";

pub fn write_request(endpoint: &Endpoint, request: Request<'_>, output: &mut dyn JsonOutput) {
    let cache_marks = CacheMarks::new(&endpoint.profile, request);
    let tools_json = encode_tools(request.tools, endpoint);
    let mut encoder = HistoryEncoder {
        endpoint,
        writer: BodyWriter::new(
            output,
            encode_parameters(endpoint, request),
            &tools_json,
            "messages",
        ),
        user_texts: Vec::new(),
        user_images: Vec::new(),
        tool_names_by_call_id: HashMap::new(),
    };
    let system_content = encoder.encode_content(request.system_prompt.into(), &[]);
    encoder.writer.write_message("system", system_content);
    if cache_marks.is_enabled {
        encoder.writer.add_cache_mark();
    }
    for (index, message) in request.messages.iter().enumerate() {
        encoder.add_message(message);
        if cache_marks.is_marked(index + 1) {
            encoder.write_user_message();
            encoder.writer.add_cache_mark();
        }
    }
    encoder.write_user_message();
    encoder.writer.finish_body();
}

pub fn encode_tool(tool: ToolSpec) -> Value {
    json!({"type": "function", "function": tool})
}

struct HistoryEncoder<'a> {
    endpoint: &'a Endpoint,
    writer: BodyWriter<'a>,
    // Many chat templates reject consecutive user messages, so all the user content between two
    // replies is merged into one.
    user_texts: Vec<&'a str>,
    user_images: Vec<&'a Attachment>,
    tool_names_by_call_id: HashMap<&'a str, &'a str>,
}

impl<'a> HistoryEncoder<'a> {
    fn add_message(&mut self, message: &'a Message) {
        match message {
            Message::User { text, images } => {
                self.user_texts.push(text);
                self.user_images.extend(images);
            }
            Message::ToolResult {
                call_id,
                output,
                images,
                ..
            } => {
                self.write_result(call_id, output);
                // A tool message can contain only text.
                if self.user_images.is_empty() && !images.is_empty() {
                    self.user_texts.push("The images from the results above:");
                }
                self.user_images.extend(images);
            }
            Message::Assistant(reply) => {
                self.write_user_message();
                self.write_reply(reply);
            }
        }
    }

    fn write_result(&mut self, call_id: &'a str, output: &'a str) {
        let profile = &self.endpoint.profile;
        let sent_call_id = sanitize_call_id(call_id, profile.call_id_format);
        let mut item = create_object! {
            "role": "tool",
            "tool_call_id": sent_call_id,
            "content": self.encode_content(output.into(), &[]),
        };
        if profile.requires_result_name {
            let name = self.tool_names_by_call_id.get(call_id).copied();
            item.set_member("name", sanitize_tool_name(name.unwrap_or_default()));
        }
        self.writer.write_item(item);
    }

    /// Writes the pending user content, if there is any.
    fn write_user_message(&mut self) {
        if self.user_texts.is_empty() {
            return;
        }
        if self.endpoint.profile.requires_alternating_roles
            && matches!(self.writer.get_last_role(), "tool" | "user")
        {
            self.write_assistant_message(
                create_object! {"role": "assistant", "content": FILLER_ASSISTANT_TEXT},
            );
        }
        let text = Node::from_paragraphs(self.user_texts.drain(..));
        let content = self.encode_content(text, &self.user_images);
        self.writer.write_message("user", content);
        self.user_images.clear();
    }

    /// A cache mark needs an array of parts. A message must keep that form once the mark has moved
    /// on, so a profile with marks always uses it.
    fn encode_content(&self, text: Node<'a>, images: &[&'a Attachment]) -> Node<'a> {
        let text = replace_blank_node(text);
        if images.is_empty() && !self.endpoint.profile.uses_cache_marks {
            return text;
        }
        let mut parts = vec![create_object! {"type": "text", "text": text}];
        for &image in images {
            let url = create_data_url(image);
            parts.push(if image.is_pdf() {
                let file = create_object! {"filename": PDF_FILE_NAME, "file_data": url};
                create_object! {"type": "file", "file": file}
            } else {
                create_object! {"type": "image_url", "image_url": create_object! {"url": url}}
            });
        }
        parts.into()
    }

    /// Writes nothing if `reply` has neither text nor calls.
    fn write_reply(&mut self, reply: &'a Reply) {
        let profile = &self.endpoint.profile;
        let mut text = Node::from_paragraphs(reply.iter_texts());
        let has_text = !text.is_blank_text();
        if !has_text {
            text = "".into();
        }
        let mut message = create_object! {"role": "assistant", "content": text};
        let mut calls = Vec::new();
        for sendable in iter_sendable_blocks(reply, self.endpoint) {
            let provider_fields = sendable.provider_fields.into_iter().flatten();
            match sendable.block {
                Block::Call(call) => {
                    if profile.requires_result_name {
                        self.tool_names_by_call_id.insert(&call.id, &call.name);
                    }
                    let call = sanitize_call(call, profile.call_id_format);
                    let arguments = Node::from_encoded_value(call.args);
                    let function = create_object! {"name": call.name, "arguments": arguments};
                    let item = calls.push_mut(create_object! {
                        "id": call.id,
                        "type": "function",
                        "function": function,
                    });
                    item.add_missing_members(provider_fields);
                }
                Block::Opaque(Value::Object(fields)) if profile.accepts_reasoning_fields => {
                    let reasoning_fields = REASONING_KEYS
                        .iter()
                        .filter_map(|&key| fields.get_key_value(key))
                        .filter(|(_, value)| !value.is_null());
                    message.add_missing_members(reasoning_fields);
                }
                Block::Opaque(_) | Block::Text { .. } => {}
            }
        }
        if let Some(first_call) = calls.first_mut() {
            if let Some(signature) = profile.call_signature_placeholder
                && !has_signature(first_call)
            {
                let fields = create_object! {"thought_signature": signature};
                first_call.set_member(CALL_SIGNATURE_KEY, create_object! {"google": fields});
            }
            message.set_member("tool_calls", calls);
        } else if !has_text {
            return;
        }
        if profile.requires_alternating_roles && self.writer.get_last_role() == "assistant" {
            let content = self.encode_content(FILLER_USER_TEXT.into(), &[]);
            self.writer.write_message("user", content);
        }
        self.write_assistant_message(message);
    }

    fn write_assistant_message(&mut self, mut message: Node<'a>) {
        if let Some(placeholder) = self.endpoint.profile.reasoning_placeholder
            && message.get_text_member("reasoning_content").is_empty()
        {
            message.set_member("reasoning_content", placeholder);
        }
        self.writer.write_item(message);
    }
}

fn has_signature(call: &Node<'_>) -> bool {
    matches!(
        call.get_member(CALL_SIGNATURE_KEY),
        Some(Node::Value(fields)) if !fields["google"]["thought_signature"].is_null()
    )
}
