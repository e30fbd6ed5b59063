//! Applies repairs to a request.

use std::borrow::Cow;

use harness_core::{Attachment, Block, Message, Repair, ToolSpec};

use crate::dialect;
use crate::endpoint::Endpoint;
use crate::profile::ProviderProfile;
use crate::request::Request;
use crate::request_body::RequestBody;

const DIGEST_HEX_LENGTH: usize = 32;
const ATTACHMENT_NOTE: &str = "\n[The image was left out: the provider refused it.]";
const DOCUMENT_NOTE: &str = "\n[The document was left out: the provider refused it.]";
const TEXT_NOTE: &str = "[This text was left out: the provider refused it.]";

fn compute_digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..DIGEST_HEX_LENGTH].into()
}

pub fn create_attachment_repair(image: &Attachment) -> Repair {
    let digest = compute_digest(&image.data);
    Repair::Attachment { digest }
}

/// Returns the repair that omits each text, and the JSON arguments of each call, equal to `text`.
pub fn create_text_repair(text: &str) -> Repair {
    let digest = compute_digest(text);
    Repair::Text { digest }
}

pub fn create_tool_repair(tool: &ToolSpec) -> Repair {
    Repair::Tool {
        name: tool.name.clone(),
        digest: compute_digest(&serde_json::json!(tool).to_string()),
    }
}

/// Returns the text and the attachments of a message that is not a reply.
pub fn get_content(message: &Message) -> Option<(&str, &[Attachment])> {
    match message {
        Message::User { text, images }
        | Message::ToolResult {
            output: text,
            images,
            ..
        } => Some((text, images)),
        Message::Assistant(_) => None,
    }
}

/// Removes the reasoning blocks of the last `reply_count` replies in `messages`.
pub fn remove_latest_reasoning(messages: &mut [Message], reply_count: usize) {
    let replies = messages.iter_mut().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    });
    for reply in replies.rev().take(reply_count) {
        reply.remove_reasoning_blocks();
    }
}

/// A request and its endpoint after some repairs. Unchanged parts are borrowed.
#[derive(Clone)]
pub struct RepairedRequest<'a> {
    original: Request<'a>,
    original_profile: ProviderProfile,
    pub endpoint: Cow<'a, Endpoint>,
    pub tools: Cow<'a, [ToolSpec]>,
    pub messages: Cow<'a, [Message]>,
}

impl<'a> RepairedRequest<'a> {
    pub fn new(endpoint: &'a Endpoint, request: Request<'a>) -> Self {
        Self {
            original: request,
            original_profile: endpoint.profile,
            endpoint: Cow::Borrowed(endpoint),
            tools: Cow::Borrowed(request.tools),
            messages: Cow::Borrowed(request.messages),
        }
    }

    pub fn with_repairs(mut self, repairs: &[Repair]) -> Self {
        let mut changes_content = false;
        for repair in repairs {
            match repair {
                Repair::Attachment { .. } | Repair::Text { .. } => changes_content = true,
                Repair::Tool { name, .. } => self
                    .tools
                    .to_mut()
                    .retain(|tool| tool.name != *name || create_tool_repair(tool) != *repair),
                Repair::Reasoning { reply_count } => {
                    remove_latest_reasoning(self.messages.to_mut(), *reply_count);
                }
                Repair::Format { fallback_index } => {
                    if let Some(&profile) = self.list_fallback_profiles().get(*fallback_index) {
                        self.endpoint.to_mut().profile = profile;
                    }
                }
                Repair::ContextWindow { .. } => {}
                Repair::OutputLimit { max_tokens } => {
                    let limit = &mut self.endpoint.to_mut().max_output_tokens;
                    *limit = Some(limit.unwrap_or(u64::MAX).min(*max_tokens));
                }
            }
        }
        if changes_content {
            for message in self.messages.to_mut() {
                omit_content(message, repairs);
            }
        }
        self
    }

    pub fn list_fallback_profiles(&self) -> Vec<ProviderProfile> {
        self.original_profile.list_fallbacks(self.endpoint.api)
    }

    pub fn encode_body(&self) -> Vec<u8> {
        dialect::encode_request(&self.endpoint, self.to_request())
    }

    /// Like [`Self::encode_body`], but a large body is encoded while it is sent.
    pub fn to_request_body(&self) -> RequestBody<'_> {
        RequestBody::from_request(&self.endpoint, self.to_request())
    }

    fn to_request(&self) -> Request<'_> {
        Request {
            tools: &self.tools,
            messages: &self.messages,
            ..self.original
        }
    }
}

/// Replaces each part of `message` that `repairs` omit with a note.
pub fn omit_content(message: &mut Message, repairs: &[Repair]) {
    let (text, images) = match message {
        Message::User { text, images }
        | Message::ToolResult {
            output: text,
            images,
            ..
        } => (text, images),
        Message::Assistant(reply) => return omit_blocks(&mut reply.blocks, repairs),
    };
    if repairs.contains(&create_text_repair(text)) {
        *text = TEXT_NOTE.into();
    }
    for image in images.extract_if(.., |image| {
        repairs.contains(&create_attachment_repair(image))
    }) {
        text.push_str(if image.is_pdf() {
            DOCUMENT_NOTE
        } else {
            ATTACHMENT_NOTE
        });
    }
}

fn omit_blocks(blocks: &mut [Block], repairs: &[Repair]) {
    for block in blocks {
        match block {
            Block::Text { text, .. } if repairs.contains(&create_text_repair(text)) => {
                *text = TEXT_NOTE.into()
            }
            Block::Call(call) if repairs.contains(&create_text_repair(&call.args.to_string())) => {
                call.args = serde_json::json!({"note": TEXT_NOTE});
            }
            _ => {}
        }
    }
}
