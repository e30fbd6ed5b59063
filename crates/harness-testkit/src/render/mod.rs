//! Renders a step as the server-sent events of each wire format.

mod chat;
mod messages;
mod reply;
mod responses;

use serde_json::Value;

use self::reply::Reply;
use crate::step::Step;

/// Returns the body with which `step` responds to an empty request at `path`, such as `/messages`.
pub fn render_stream(path: &str, step: &Step) -> String {
    render_events(path, &Value::Null, step, 0).concat()
}

/// Returns the framed events in the format that `path` selects. `response_index` makes ids unique.
pub fn render_events(
    path: &str,
    request: &Value,
    step: &Step,
    response_index: usize,
) -> Vec<String> {
    if let Some(body) = &step.raw_stream {
        return vec![body.clone()];
    }
    let reply = Reply::new(request, step, response_index);
    let path = path.split('?').next().unwrap_or_default();
    let is_messages = path.ends_with("/messages") || path.ends_with(":streamRawPredict");
    let is_responses = path.ends_with("/responses");
    let events = if is_messages {
        messages::render_reply(&reply)
    } else if is_responses {
        responses::render_reply(&reply)
    } else {
        chat::render_reply(&reply)
    };
    let mut frames: Vec<_> = events.content.iter().map(frame_event).collect();
    if let Some(event) = &step.error_event {
        frames.push(frame_event(event));
    } else if is_messages || is_responses {
        frames.extend(events.ending.iter().map(frame_event));
    } else {
        // A `finish_reason` completes the reply, so it belongs to the final chunk.
        let ending: String = events.ending.iter().map(frame_event).collect();
        frames.push(ending + "data: [DONE]\n\n");
    }
    frames
}

fn frame_event(event: &Value) -> String {
    match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    }
}
