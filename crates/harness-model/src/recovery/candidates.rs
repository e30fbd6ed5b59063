//! Lists the repairs that could answer a rejection, the most probable and narrowest first.

use std::borrow::Cow;
use std::collections::HashSet;

use harness_core::{Attachment, Block, Message, Repair, ToolSpec};
use itertools::Itertools;
use serde_json::Value;

use super::location::{collect_strings, find_element};
use super::repaired_request::{
    RepairedRequest, create_attachment_repair, create_text_repair, create_tool_repair, get_content,
};
use crate::error_body::contains_any;

/// The number of parts of one kind that are omitted one at a time, before probes are used.
const MAX_SINGLE_PART_COUNT: usize = 4;
/// A shorter string in a reasoning block is a type name, and does not identify the block.
const MIN_SIGNATURE_BYTES: usize = 20;
/// The tools of MCP servers, whose schemas this program does not control.
const EXTERNAL_TOOL_PREFIX: &str = "mcp__";

// These terms only order the candidates. A rejection that has none of them is repaired too.
const ATTACHMENT_TERMS: [&str; 6] = ["image", "pdf", "document", "media", "vision", "modal"];
const REASONING_TERMS: [&str; 4] = ["thinking", "reasoning", "signature", "encrypted"];
const FORMAT_TERMS: [&str; 5] = ["role", "alternate", "order", " id", "_id"];
const TOOL_TERMS: [&str; 3] = ["schema", "function", "parameters"];

/// A part of a request that can be omitted by itself.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Attachment(&'a Attachment),
    Text(&'a str),
    /// The arguments of a call.
    Arguments(&'a Value),
    Tool(&'a ToolSpec),
}

impl<'a> Part<'a> {
    /// Returns the text that a content filter examines, if the part is one.
    pub fn get_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::Arguments(args) => Some(args.to_string().into()),
            Self::Attachment(_) | Self::Tool(_) => None,
        }
    }

    pub fn to_repair(self) -> Repair {
        match self {
            Self::Attachment(image) => create_attachment_repair(image),
            Self::Text(text) => create_text_repair(text),
            Self::Arguments(args) => create_text_repair(&args.to_string()),
            Self::Tool(tool) => create_tool_repair(tool),
        }
    }
}

/// The parts of a rejected request that could be at fault.
pub struct Suspects<'a> {
    request: &'a RepairedRequest<'a>,
    /// Newest first.
    pub attachments: Vec<Part<'a>>,
    /// The number of leading `attachments` that the model has never accepted.
    new_attachment_count: usize,
    /// The tool results, and the prompts of earlier turns, that the model has never accepted.
    pub new_texts: Vec<Part<'a>>,
    /// The message that states the task of this turn. It is never omitted.
    pub current_prompt: Option<&'a str>,
    /// The tools of MCP servers.
    pub tools: Vec<Part<'a>>,
    pub built_in_tools: Vec<Part<'a>>,
}

impl<'a> Suspects<'a> {
    pub fn new(request: &'a RepairedRequest<'a>, prompts: &[&str]) -> Self {
        let model = request.endpoint.format_qualified_model_name();
        let earlier_prompts = prompts.split_last().map_or_default(|(_, prompts)| prompts);
        let current_prompt = prompts
            .last()
            .and_then(|prompt| find_prompt_text(&request.messages, prompt));
        let (tools, built_in_tools) = request.tools.iter().map(Part::Tool).partition(
            |part| matches!(part, Part::Tool(tool) if tool.name.starts_with(EXTERNAL_TOOL_PREFIX)),
        );
        let mut suspects = Self {
            request,
            attachments: Vec::new(),
            new_attachment_count: 0,
            new_texts: Vec::new(),
            current_prompt,
            tools,
            built_in_tools,
        };
        let mut is_after_last_reply = true;
        let mut is_new = true;
        for message in request.messages.iter().rev() {
            if let Message::Assistant(reply) = message {
                is_after_last_reply = false;
                is_new &= reply.model != model;
            }
            let Some((text, images)) = get_content(message) else {
                continue;
            };
            suspects
                .attachments
                .extend(images.iter().rev().map(Part::Attachment));
            if is_new {
                suspects.new_attachment_count = suspects.attachments.len();
            }
            let is_result = matches!(message, Message::ToolResult { .. });
            if is_after_last_reply
                && current_prompt != Some(text)
                && (is_result || earlier_prompts.contains(&text))
            {
                suspects.new_texts.push(Part::Text(text));
            }
        }
        suspects
    }

    /// Returns the distinct texts and call arguments of all messages, except the current prompt.
    pub fn list_texts(&self) -> Vec<Part<'a>> {
        let parts = self.request.messages.iter().rev().flat_map(list_text_parts);
        parts
            .filter(|part| !matches!(part, Part::Text(text) if Some(*text) == self.current_prompt))
            .unique_by(|part| part.to_repair())
            .collect()
    }

    /// Returns the repairs of the parts that `error_text` identifies by a path or by a name.
    pub fn list_identified_repairs(&self, body: &Value, error_text: &str) -> Vec<Repair> {
        let element = find_element(body, error_text);
        let strings = element.map_or_default(collect_strings);
        let element_name = element.and_then(|element| {
            let definition = element.get("function").unwrap_or(element);
            definition
                .get("description")
                .and(definition["name"].as_str())
        });
        let words: HashSet<&str> = error_text
            .split(|character: char| !character.is_alphanumeric() && !"_-".contains(character))
            .collect();
        let mut repairs = Vec::new();
        for &part in self.tools.iter().chain(&self.attachments) {
            let is_identified = match part {
                Part::Tool(tool) => {
                    element_name == Some(&tool.name) || words.contains(tool.name.as_str())
                }
                Part::Attachment(image) => strings.contains(image.data.as_str()),
                Part::Text(_) | Part::Arguments(_) => false,
            };
            if is_identified {
                repairs.push(part.to_repair());
            }
        }
        // A built-in tool is omitted only if the path leads to its definition.
        if repairs.is_empty() {
            let mut tools = self.request.tools.iter();
            repairs.extend(
                tools
                    .find(|tool| element_name == Some(&tool.name))
                    .map(create_tool_repair),
            );
        }
        repairs.extend(create_reasoning_repair(&self.request.messages, |block| {
            collect_strings(block)
                .iter()
                .any(|text| text.len() >= MIN_SIGNATURE_BYTES && strings.contains(text))
        }));
        repairs.truncate(MAX_SINGLE_PART_COUNT);
        repairs
    }

    /// Returns the fallback formats that change something that could be at fault: earlier replies,
    /// external tools, or a member of `body` that `error_text` names.
    pub fn list_format_repairs(&self, body: &[u8], error_text: &str) -> Vec<Repair> {
        let has_external_content = has_reply(&self.request.messages) || !self.tools.is_empty();
        let has_member = |body: &[u8], name: &str| {
            memchr::memmem::find(body, format!("\"{name}\":").as_bytes()).is_some()
        };
        let named_members = error_text
            .split(|character: char| !character.is_alphanumeric() && character != '_')
            .filter(|word| has_member(body, word))
            .collect_vec();
        let mut repairs = Vec::new();
        for fallback_index in 0..self.request.list_fallback_profiles().len() {
            let repair = Repair::Format { fallback_index };
            let fallback_body = self
                .request
                .clone()
                .with_repairs(std::slice::from_ref(&repair))
                .encode_body();
            let omits_named_member = named_members
                .iter()
                .any(|name| !has_member(&fallback_body, name));
            if fallback_body != body && (has_external_content || omits_named_member) {
                repairs.push(repair);
            }
        }
        repairs
    }

    /// Returns single repairs of every class. The classes that `error_text` mentions come first.
    pub fn list_single_repairs(&self, error_text: &str, format_repairs: &[Repair]) -> Vec<Repair> {
        let error_text = error_text.to_lowercase();
        let (new_attachments, old_attachments) =
            self.attachments.split_at(self.new_attachment_count);
        let reasoning_repair = create_reasoning_repair(&self.request.messages, |_| true);
        let mut classes = [
            (&ATTACHMENT_TERMS[..], list_first_repairs(new_attachments)),
            (&REASONING_TERMS, Vec::from_iter(reasoning_repair)),
            (&FORMAT_TERMS, format_repairs.to_vec()),
            (&TOOL_TERMS, list_first_repairs(&self.tools)),
            (&ATTACHMENT_TERMS, list_first_repairs(old_attachments)),
        ];
        classes.sort_by_key(|(terms, _)| !contains_any(&error_text, terms));
        classes
            .into_iter()
            .flat_map(|(_, repairs)| repairs)
            .collect()
    }
}

/// Returns the text of the message that is `prompt`, or else of the summary that has replaced it.
fn find_prompt_text<'a>(messages: &'a [Message], prompt: &str) -> Option<&'a str> {
    let mut texts = messages
        .iter()
        .filter_map(get_content)
        .map(|(text, _)| text);
    texts
        .clone()
        .find(|&text| text == prompt)
        .or_else(|| texts.next())
}

fn list_text_parts(message: &Message) -> Vec<Part<'_>> {
    match message {
        Message::User { text, .. } | Message::ToolResult { output: text, .. } => {
            vec![Part::Text(text)]
        }
        Message::Assistant(reply) => reply
            .blocks
            .iter()
            .filter_map(|block| match block {
                Block::Text { text, .. } => Some(Part::Text(text)),
                Block::Call(call) => Some(Part::Arguments(&call.args)),
                Block::Opaque(_) => None,
            })
            .collect(),
    }
}

pub fn has_reply(messages: &[Message]) -> bool {
    messages
        .iter()
        .any(|message| matches!(message, Message::Assistant(_)))
}

pub fn list_first_repairs(parts: &[Part<'_>]) -> Vec<Repair> {
    let first_parts = parts.iter().take(MAX_SINGLE_PART_COUNT);
    first_parts.map(|part| part.to_repair()).collect()
}

/// Returns the repair that removes the reasoning from the first block that `is_invalid` onwards.
/// Later blocks are signed over that one.
pub fn create_reasoning_repair(
    messages: &[Message],
    is_invalid: impl Fn(&Value) -> bool,
) -> Option<Repair> {
    let replies = messages.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    });
    let is_invalid_block =
        |block: &Block| matches!(block, Block::Opaque(value) if is_invalid(value));
    let reply_count = replies
        .skip_while(|reply| !reply.blocks.iter().any(is_invalid_block))
        .count();
    (reply_count > 0).then_some(Repair::Reasoning { reply_count })
}

/// Returns `repairs`, with the removal of the reasoning that is signed over what they change.
pub fn add_reasoning_repair(messages: &[Message], repairs: &[Repair]) -> Vec<Repair> {
    let changes_prefix = repairs.iter().any(Repair::outlasts_compaction);
    let is_changed = |message: &Message| {
        let images = get_content(message).map_or_default(|(_, images)| images);
        let mut parts = images
            .iter()
            .map(Part::Attachment)
            .chain(list_text_parts(message));
        parts.any(|part| repairs.contains(&part.to_repair()))
    };
    let first_changed_index = messages
        .iter()
        .position(|message| changes_prefix || is_changed(message))
        .unwrap_or(messages.len());
    let reasoning_repair = create_reasoning_repair(&messages[first_changed_index..], |_| true);
    repairs
        .iter()
        .cloned()
        .chain(reasoning_repair)
        .unique()
        .collect()
}
