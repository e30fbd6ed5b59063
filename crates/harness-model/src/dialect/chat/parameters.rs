//! Encodes everything in a Chat Completions request but its messages.

use harness_catalog::ThinkingMode;
use serde_json::{Value, json};

use crate::dialect::generation::{
    DEFAULT_MAX_OUTPUT_TOKENS, compute_output_limit, compute_thinking_budget, select_effort,
    select_thinking_mode,
};
use crate::endpoint::Endpoint;
use crate::profile::ReasoningFormat;
use crate::request::Request;

pub fn encode_parameters(endpoint: &Endpoint, request: Request<'_>) -> Value {
    let profile = &endpoint.profile;
    let mut parameters = json!({
        "model": endpoint.model,
        "stream": true,
        "stream_options": profile.accepts_stream_options.then(|| json!({"include_usage": true})),
        profile.output_limit_key: compute_output_limit(endpoint, request),
        "prompt_cache_key": profile.accepts_cache_key.then_some(request.cache_key),
    });
    add_reasoning_parameters(&mut parameters, endpoint);
    parameters
}

fn add_reasoning_parameters(parameters: &mut Value, endpoint: &Endpoint) {
    let effort = select_effort(endpoint);
    let is_thinking = select_thinking_mode(endpoint) != ThinkingMode::None;
    match endpoint.profile.reasoning_format {
        ReasoningFormat::ReasoningObject => {
            if let Some(effort) = effort.or(endpoint.effort.as_deref().filter(|_| is_thinking)) {
                parameters["reasoning"] = json!({"effort": effort});
            } else if is_thinking {
                parameters["reasoning"] = json!({"enabled": true});
            }
        }
        ReasoningFormat::ThinkingObject if endpoint.effort.as_deref() == Some("none") => {
            parameters["thinking"] = json!({"type": "disabled"});
        }
        ReasoningFormat::ThinkingObject if is_thinking => {
            parameters["thinking"] = json!({"type": "enabled"});
            parameters["reasoning_effort"] = effort.into();
        }
        // The server rejects a request that has both `thinking_config` and `reasoning_effort`.
        ReasoningFormat::ThinkingLevelConfig if is_thinking => {
            parameters["extra_body"] = encode_thinking_config("thinking_level", effort);
        }
        ReasoningFormat::ThinkingBudgetConfig if is_thinking => {
            let output_limit = endpoint
                .max_output_tokens
                .unwrap_or(DEFAULT_MAX_OUTPUT_TOKENS);
            let budget = effort.and_then(|_| compute_thinking_budget(endpoint, output_limit));
            parameters["extra_body"] = encode_thinking_config("thinking_budget", budget);
        }
        _ => parameters["reasoning_effort"] = effort.into(),
    }
}

fn encode_thinking_config(effort_key: &str, effort: Option<impl Into<Value>>) -> Value {
    let mut config = json!({"include_thoughts": true});
    if let Some(effort) = effort {
        config[effort_key] = effort.into();
    }
    json!({"google": {"thinking_config": config}})
}
