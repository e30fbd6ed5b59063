//! Renders a Chat Completions stream.

use serde_json::{Value, json};

use super::reply::{Events, MODEL, OUTPUT_TOKENS, Reply, StopReasons, split_in_half};

const STOP_REASONS: StopReasons = StopReasons {
    finished: "stop",
    called_tools: "tool_calls",
    output_limit: "length",
    refused: "content_filter",
};

pub fn render_reply(reply: &Reply<'_>) -> Events {
    let create_event = |choices: Value| {
        json!({
            "id": reply.id,
            "object": "chat.completion.chunk",
            "created": 0,
            "model": MODEL,
            "choices": choices,
        })
    };
    let content = list_deltas(reply)
        .into_iter()
        .map(|delta| create_event(json!([{"index": 0, "delta": delta}])))
        .collect();
    let finish_reason = reply.select_stop_reason(&STOP_REASONS);
    let final_choice = json!({"index": 0, "delta": {}, "finish_reason": finish_reason});
    let mut usage_event = create_event(json!([]));
    usage_event["usage"] = json!({
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    });
    let ending = vec![create_event(json!([final_choice])), usage_event];
    Events { content, ending }
}

fn list_deltas(reply: &Reply<'_>) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant"})];
    if let Some(signature) = &reply.signature {
        let reasoning = format!("{}{signature}", reply.get_reasoning());
        deltas.push(json!({"reasoning_content": reasoning}));
    }
    for fragment in split_in_half(&reply.step.text) {
        deltas.push(json!({"content": fragment}));
    }
    for (index, call) in reply.calls.iter().enumerate() {
        deltas.push(json!({"tool_calls": [{
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name},
        }]}));
        for fragment in split_in_half(call.arguments) {
            let item = json!({"index": index, "function": {"arguments": fragment}});
            deltas.push(json!({"tool_calls": [item]}));
        }
    }
    deltas
}
