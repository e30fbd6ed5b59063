//! What the decoders of all wire formats share.

use harness_core::text::{LazyDocument, LazyValue, repair_invalid_unicode, truncate_to_line};
use harness_core::{Reply, ReplyEnd, Usage};
use serde_json::{Value, json};

use crate::error::{Error, StreamError};
use crate::request::ProgressHandler;

const MAX_STOP_REASON_LENGTH: usize = 100;
/// The unit of xAI's `cost_in_usd_ticks`.
const TICKS_PER_USD: f64 = 1e10;
const MAX_REQUEST_COST_USD: f64 = 1e6;

/// The state of a stream after an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamStatus {
    /// The event has no content, and only keeps the connection open.
    Idle,
    InProgress,
    Finished,
}

/// Builds a reply from the events of a stream.
pub trait Decoder {
    /// Applies the `data` of one event to `reply`, and reports its text to `on_progress`.
    fn decode_event(
        &mut self,
        data: &str,
        reply: &mut Reply,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<StreamStatus, Error>;

    /// Handles a body that has ended without its final event. Completes `reply` if the reason to
    /// stop has arrived.
    fn finish_reply(&mut self, _reply: &mut Reply) -> Result<StreamStatus, Error> {
        Ok(StreamStatus::InProgress)
    }
}

/// Maps a reason to stop to the end of a reply. Compatible servers mix the names of all APIs. An
/// unknown reason is an error, because the reply may be incomplete.
pub fn parse_stop_reason(reason: &str) -> Result<ReplyEnd, Error> {
    match reason.to_lowercase().as_str() {
        "stop" | "end" | "end_turn" | "eos" | "eos_token" | "stop_sequence" | "complete"
        | "completed" | "tool_call" | "tool_calls" | "tool_use" | "function_call" => {
            Ok(ReplyEnd::Finished)
        }
        "length" | "max_tokens" | "max_output_tokens" | "model_length" => Ok(ReplyEnd::OutputLimit),
        "pause_turn" => Ok(ReplyEnd::Paused),
        "refusal"
        | "content_filter"
        | "safety"
        | "sensitive"
        | "recitation"
        | "prohibited_content"
        | "guardrail_intervened" => Ok(ReplyEnd::Refused),
        "model_context_window_exceeded" => Err(Error::ContextOverflow {
            message: reason.into(),
            context_window: None,
        }),
        _ => Err(create_abnormal_end_error(reason)),
    }
}

/// Checks that a stream that has ended delivered a whole reply. A server that fails while it
/// generates can still send its final event, but not a `stop_reason`.
pub fn check_ending(stop_reason: Option<&str>, reply: &Reply) -> Result<(), Error> {
    let has_calls = reply.iter_calls().next().is_some();
    match stop_reason {
        // Some servers send no reason after calls. Truncated arguments are detected separately.
        _ if has_calls => Ok(()),
        None => Err(StreamError::Truncated.into()),
        Some("tool_call" | "tool_calls" | "tool_use" | "function_call") => Err(
            Error::from_stream_message("the reply announced a tool call and contained none"),
        ),
        Some(_) => Ok(()),
    }
}

pub fn create_abnormal_end_error(reason: &str) -> Error {
    let reason = truncate_to_line(reason, MAX_STOP_REASON_LENGTH);
    Error::from_stream_message(format!(
        "the reply ended abnormally, with reason {reason:?}"
    ))
}

/// Parses `text`, in which an unpaired surrogate becomes U+FFFD.
fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|error| match repair_invalid_unicode(text.as_bytes()) {
        Some(repaired_text) => serde_json::from_str(&repaired_text),
        None => Err(error),
    })
}

/// Parses the `data` of an event. An event that reports an error is returned as that error.
pub fn parse_event(data: &str) -> Result<LazyDocument<'_>, Error> {
    let event = LazyDocument::from_strict_json(data.as_bytes())
        .or_else(|_| parse_json(data).map(LazyDocument::from))
        .map_err(StreamError::InvalidEvent)?;
    let has_error_type = matches!(event["type"].get_text(), "error" | "response.failed");
    if has_error_type || !event["error"].is_null() {
        return Err(Error::from_response_body(
            None,
            &Value::from(&*event).to_string(),
        ));
    }
    Ok(event)
}

/// Parses the arguments of a call. Text that is not a JSON object is returned as a JSON string.
pub fn parse_arguments(text: &str) -> Value {
    if text.trim().is_empty() {
        return json!({});
    }
    match parse_json(text) {
        Ok(object @ Value::Object(_)) => object,
        _ => text.into(),
    }
}

/// Parses OpenAI's `usage`, in which the count under `input_key` includes the cached tokens.
pub fn parse_inclusive_usage(usage: &LazyValue<'_>, input_key: &str, output_key: &str) -> Usage {
    let get_count = |value: &LazyValue<'_>| value.as_u64().unwrap_or_default();
    let details = &usage[format!("{input_key}_details").as_str()];
    // DeepSeek and Moonshot have their own keys for cache reads.
    let cache_read_tokens = get_count(&details["cached_tokens"])
        .max(get_count(&usage["prompt_cache_hit_tokens"]))
        .max(get_count(&usage["cached_tokens"]));
    let input_tokens = get_count(&usage[input_key]);
    let mut output_tokens = get_count(&usage[output_key]);
    if input_tokens > 0 {
        // Gemini and xAI count reasoning tokens only in the total.
        let total_tokens = get_count(&usage["total_tokens"]);
        output_tokens = output_tokens.max(total_tokens.saturating_sub(input_tokens));
    }
    let mut parsed_usage = Usage::from_inclusive_counts([
        input_tokens,
        output_tokens,
        cache_read_tokens,
        get_count(&details["cache_write_tokens"]),
    ]);
    update_reported_cost(&mut parsed_usage, usage);
    parsed_usage
}

/// Copies the cost in the server's `reported_usage` to `usage`, if it has a valid one.
pub fn update_reported_cost(usage: &mut Usage, reported_usage: &LazyValue<'_>) {
    if let Some(cost_usd) = parse_cost_usd(reported_usage)
        && (0.0..=MAX_REQUEST_COST_USD).contains(&cost_usd)
    {
        usage.set_reported_cost_usd(cost_usd);
    }
}

fn parse_cost_usd(usage: &LazyValue<'_>) -> Option<f64> {
    let cost_usd = usage["cost"]
        .as_f64()
        .or_else(|| Some(usage["cost_in_usd_ticks"].as_f64()? / TICKS_PER_USD))?;
    match usage["is_byok"].as_bool() {
        // With the user's own upstream key, `cost` is only OpenRouter's fee.
        Some(true) => Some(cost_usd + usage["cost_details"]["upstream_inference_cost"].as_f64()?),
        Some(false) => Some(cost_usd),
        // Other gateways report 0 for a model that they have no price for.
        None => (cost_usd > 0.0).then_some(cost_usd),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reported_cost_is_used_only_if_valid_and_complete() {
        let details = json!({"upstream_inference_cost": 2});
        for (usage, expected_cost) in [
            (json!({"cost": 0.5}), Some(0.5)),
            (json!({"cost_in_usd_ticks": 25_000_000}), Some(0.0025)),
            (json!({"cost": 0, "is_byok": false}), Some(0.0)),
            (
                json!({"cost": 0.5, "is_byok": false, "cost_details": details}),
                Some(0.5),
            ),
            (
                json!({"cost": 0.5, "is_byok": true, "cost_details": details}),
                Some(2.5),
            ),
            (json!({"cost": 0.5, "is_byok": true}), None),
            (json!({"cost": 0}), None),
            (json!({"cost": -1, "is_byok": false}), None),
            (json!({"cost": 1e300}), None),
            (json!({"cost": "1"}), None),
        ] {
            let document = LazyDocument::from(usage.clone());
            let parsed_usage = parse_inclusive_usage(&document, "input_tokens", "output_tokens");
            assert_eq!(
                parsed_usage.get_reported_cost_usd(),
                expected_cost,
                "{usage}"
            );
        }
    }

    #[test]
    fn blank_arguments_are_an_empty_object() {
        assert_eq!(parse_arguments(" "), json!({}));
    }

    #[test]
    fn arguments_that_are_not_an_object_are_kept_as_text() {
        for text in ["[1]", "{\"a\":"] {
            assert_eq!(parse_arguments(text), text);
        }
    }
}
