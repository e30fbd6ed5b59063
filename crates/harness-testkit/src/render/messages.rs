//! Renders a Messages stream.

use serde_json::{Value, json};

use super::reply::{Events, MODEL, OUTPUT_TOKENS, Reply, StopReasons, split_in_half};

const STOP_REASONS: StopReasons = StopReasons {
    finished: "end_turn",
    called_tools: "tool_use",
    output_limit: "max_tokens",
    refused: "refusal",
};

struct ContentBlock {
    start: Value,
    deltas: Vec<Value>,
}

impl ContentBlock {
    /// Streams `text` under `key`, in deltas of type `delta_type`.
    fn new(start: Value, delta_type: &str, key: &str, text: &str) -> Self {
        let deltas = split_in_half(text)
            .map(|fragment| json!({"type": delta_type, key: fragment}))
            .collect();
        Self { start, deltas }
    }

    fn from_text(text: &str) -> Self {
        let start = json!({"type": "text", "text": ""});
        Self::new(start, "text_delta", "text", text)
    }

    fn from_thinking(text: &str, signature: &str) -> Self {
        let start = json!({"type": "thinking", "thinking": "", "signature": ""});
        let mut block = Self::new(start, "thinking_delta", "thinking", text);
        let delta = json!({"type": "signature_delta", "signature": signature});
        block.deltas.push(delta);
        block
    }
}

pub fn render_reply(reply: &Reply<'_>) -> Events {
    let mut content = vec![json!({"type": "message_start", "message": {
        "id": reply.id,
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [],
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 0},
    }})];
    for (index, block) in list_content_blocks(reply).into_iter().enumerate() {
        content.push(json!({
            "type": "content_block_start",
            "index": index,
            "content_block": block.start,
        }));
        for delta in block.deltas {
            content.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        content.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop_reason = reply.select_stop_reason(&STOP_REASONS);
    let message_delta = json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason, "stop_details": reply.step.refusal},
        "usage": {"output_tokens": OUTPUT_TOKENS},
    });
    let ending = vec![message_delta, json!({"type": "message_stop"})];
    Events { content, ending }
}

fn list_content_blocks(reply: &Reply<'_>) -> Vec<ContentBlock> {
    let mut blocks = Vec::new();
    if let Some(signature) = &reply.signature {
        blocks.push(ContentBlock::from_thinking(
            reply.get_reasoning(),
            signature,
        ));
        if let Some(separator) = &reply.step.thinking_separator {
            blocks.push(ContentBlock::from_text(separator));
            let signature = format!("{signature}@{}", blocks.len());
            blocks.push(ContentBlock::from_thinking("", &signature));
        }
    }
    blocks.push(ContentBlock::from_text(&reply.step.text));
    for call in &reply.calls {
        let start = json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}});
        let block = ContentBlock::new(start, "input_json_delta", "partial_json", call.arguments);
        blocks.push(block);
    }
    blocks
}
