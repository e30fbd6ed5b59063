//! Renders a Responses stream.

use serde_json::{Value, json};

use super::reply::{Events, OUTPUT_TOKENS, Reply, StopReasons, split_in_half};

/// A completed response has no reason.
const INCOMPLETE_REASONS: StopReasons = StopReasons {
    finished: "",
    called_tools: "",
    output_limit: "max_output_tokens",
    refused: "content_filter",
};

/// The events and the completed output items of a response.
#[derive(Default)]
struct OutputWriter {
    events: Vec<Value>,
    items: Vec<Value>,
    current_item_id: Value,
}

impl OutputWriter {
    /// Adds an event about the current output item, with `value` under `key`.
    fn add_event(&mut self, name: &str, key: &str, value: impl Into<Value>) -> &mut Value {
        self.events.push_mut(json!({
            "type": format!("response.{name}"),
            "output_index": self.items.len(),
            "item_id": self.current_item_id,
            key: value.into(),
        }))
    }

    /// Announces `item`, with its member `key` still empty.
    fn start_item(&mut self, item: &Value, key: &str, empty_value: Value) {
        self.current_item_id = item["id"].clone();
        self.add_event("output_item.added", "item", item.clone())["item"][key] = empty_value;
    }

    fn finish_item(&mut self, item: Value) {
        self.add_event("output_item.done", "item", item.clone());
        self.items.push(item);
    }

    fn write_reasoning(&mut self, id: &str, text: &str, signature: &str) {
        let mut item =
            json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": signature});
        self.start_item(&item, "summary", json!([]));
        if !text.is_empty() {
            let part = json!({"type": "summary_text", "text": ""});
            self.add_event("reasoning_summary_part.added", "part", part)["summary_index"] =
                0.into();
            self.add_event("reasoning_summary_text.delta", "delta", text)["summary_index"] =
                0.into();
            item["summary"] = json!([{"type": "summary_text", "text": text}]);
        }
        self.finish_item(item);
    }

    fn write_message(&mut self, id: &str, text: &str) {
        let create_part = |text| json!({"type": "output_text", "text": text, "annotations": []});
        let item = json!({
            "type": "message",
            "id": id,
            "status": "completed",
            "role": "assistant",
            "content": [create_part(text)],
        });
        self.start_item(&item, "content", json!([]));
        self.add_event("content_part.added", "part", create_part(""))["content_index"] = 0.into();
        for fragment in split_in_half(text) {
            self.add_event("output_text.delta", "delta", fragment)["content_index"] = 0.into();
        }
        self.finish_item(item);
    }
}

pub fn render_reply(reply: &Reply<'_>) -> Events {
    let mut writer = OutputWriter::default();
    let mut response = json!({"id": reply.id, "object": "response", "output": []});
    let created_event = json!({"type": "response.created", "response": response});
    writer.events.push(created_event);
    if let Some(signature) = &reply.signature {
        let id = format!("rs_{}", reply.id);
        writer.write_reasoning(&id, reply.get_reasoning(), signature);
    }
    if !reply.step.text.is_empty() {
        writer.write_message(&format!("msg_{}", reply.id), &reply.step.text);
    }
    for call in &reply.calls {
        let item = json!({
            "type": "function_call",
            "id": format!("fc_{}", call.id),
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        });
        writer.start_item(&item, "arguments", "".into());
        for fragment in split_in_half(call.arguments) {
            writer.add_event("function_call_arguments.delta", "delta", fragment);
        }
        writer.finish_item(item);
    }
    let status = match reply.select_stop_reason(&INCOMPLETE_REASONS) {
        "" => "completed",
        reason => {
            response["incomplete_details"] = json!({"reason": reason});
            "incomplete"
        }
    };
    response["status"] = status.into();
    response["output"] = writer.items.into();
    response["usage"] = json!({
        "input_tokens": reply.input_tokens,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    });
    Events {
        content: writer.events,
        ending: vec![json!({"type": format!("response.{status}"), "response": response})],
    }
}
