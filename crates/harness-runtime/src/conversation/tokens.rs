//! Estimates token counts without a tokenizer.

use harness_core::Message;
use harness_core::text::count_json_bytes;

const BYTES_PER_TOKEN: usize = 4;
const MESSAGE_OVERHEAD_TOKENS: usize = 4;

pub fn estimate_text_tokens(text: &str) -> u64 {
    (text.len() / BYTES_PER_TOKEN) as u64
}

pub fn estimate_message_tokens(message: &Message) -> u64 {
    let content_tokens = match message {
        Message::User { text, images }
        | Message::ToolResult {
            output: text,
            images,
            ..
        } => {
            text.len() / BYTES_PER_TOKEN
                + images
                    .iter()
                    .map(harness_media::estimate_tokens)
                    .sum::<usize>()
        }
        Message::Assistant(reply) => {
            let argument_bytes: usize = reply
                .iter_calls()
                .map(|call| count_json_bytes(&call.args))
                .sum();
            (reply.join_text().len() + argument_bytes) / BYTES_PER_TOKEN
        }
    };
    (content_tokens + MESSAGE_OVERHEAD_TOKENS) as u64
}
