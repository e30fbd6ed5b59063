//! Describes a reply with the names of the Messages API, for hooks and protocol clients.

use harness_core::{Reply, ReplyEnd, Usage};
use serde_json::{Value, json};

/// Returns the `stop_reason` of `reply`. An interrupted reply has none.
pub fn get_stop_reason(reply: &Reply) -> Option<&'static str> {
    match reply.end {
        ReplyEnd::Finished if reply.iter_calls().next().is_some() => Some("tool_use"),
        ReplyEnd::Finished => Some("end_turn"),
        ReplyEnd::Paused => Some("pause_turn"),
        ReplyEnd::OutputLimit => Some("max_tokens"),
        ReplyEnd::Refused => Some("refusal"),
        ReplyEnd::Interrupted => None,
    }
}

/// Returns the `usage` object of a message.
pub fn convert_usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "server_tool_use": {"web_search_requests": usage.web_search_count},
    })
}
