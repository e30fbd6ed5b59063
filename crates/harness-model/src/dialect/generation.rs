//! Derives the output limit, the thinking mode and the effort of a request from its model.

use harness_catalog::ThinkingMode;
use harness_core::text::count_json_bytes;
use harness_core::{Block, Message};

use crate::endpoint::Endpoint;
use crate::request::Request;

/// In ascending order.
const EFFORT_LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
const HIGH_EFFORT_RANK: usize = 4;
const MIN_THINKING_BUDGET: u64 = 1024;

/// An output limit that every current Claude model allows.
pub const DEFAULT_MAX_OUTPUT_TOKENS: u64 = 32_000;

// Both overestimate the input, so that the input and the output limit together fit the window.
const BYTES_PER_TOKEN: usize = 2;
const TOKENS_PER_IMAGE: usize = 5000;

/// Returns the configured output limit, or else the model's if the server needs it.
pub fn compute_output_limit(endpoint: &Endpoint, request: Request<'_>) -> Option<u64> {
    if endpoint.max_output_tokens.is_some() || !endpoint.profile.needs_output_limit {
        return endpoint.max_output_tokens;
    }
    let model_info = endpoint.model_info.as_ref()?;
    let model_limit = model_info.max_output_tokens?;
    let Some(window) = endpoint.context_window.or(model_info.context_window) else {
        return Some(model_limit);
    };
    // Some servers reject a request whose input and output limit together exceed the window.
    let free_tokens = window.saturating_sub(estimate_input_tokens(request) as u64);
    Some(model_limit.min(free_tokens.max(DEFAULT_MAX_OUTPUT_TOKENS)))
}

fn estimate_input_tokens(request: Request<'_>) -> usize {
    let mut byte_count = request.system_prompt.len();
    let mut image_count = 0;
    for tool in request.tools {
        byte_count += tool.description.len() + count_json_bytes(&tool.parameters);
    }
    for message in request.messages {
        match message {
            Message::User { text, images }
            | Message::ToolResult {
                output: text,
                images,
                ..
            } => {
                byte_count += text.len();
                image_count += images.len();
            }
            Message::Assistant(reply) => {
                byte_count += reply.blocks.iter().map(measure_block).sum::<usize>();
            }
        }
    }
    byte_count / BYTES_PER_TOKEN + image_count * TOKENS_PER_IMAGE
}

fn measure_block(block: &Block) -> usize {
    match block {
        Block::Text { text, .. } => text.len(),
        Block::Call(call) => count_json_bytes(&call.args),
        Block::Opaque(item) => count_json_bytes(item),
    }
}

/// Returns the kind of thinking to request. An unknown model gets none, because leaving the
/// parameter out is the only form that every model accepts.
pub fn select_thinking_mode(endpoint: &Endpoint) -> ThinkingMode {
    let Some(model_info) = &endpoint.model_info else {
        return ThinkingMode::None;
    };
    // A model without the level `none` reasons at its lowest level, and so has summaries.
    let effort = match model_info.thinking {
        ThinkingMode::Effort => select_effort(endpoint),
        _ => endpoint.effort.as_deref(),
    };
    if !endpoint.profile.requests_thinking || effort == Some("none") {
        return ThinkingMode::None;
    }
    model_info.thinking
}

impl Endpoint {
    /// Lists the effort levels of the model, lowest first. If they are unknown, it lists all.
    pub fn list_effort_levels(&self) -> Vec<&str> {
        match &self.model_info {
            Some(model_info) if !model_info.effort_levels.is_empty() => {
                let levels = model_info.effort_levels.iter();
                levels.map(String::as_str).collect()
            }
            Some(model_info) if model_info.thinking == ThinkingMode::None => Vec::new(),
            _ => EFFORT_LEVELS.into(),
        }
    }
}

/// Returns the model's nearest level to the configured effort, or `None` if it has no levels.
/// An unknown model or level is left for the server to check.
pub fn select_effort(endpoint: &Endpoint) -> Option<&str> {
    let effort = endpoint.effort.as_deref()?;
    let Some(model_info) = &endpoint.model_info else {
        return Some(effort);
    };
    let get_rank = |effort: &str| EFFORT_LEVELS.iter().position(|level| *level == effort);
    if model_info.effort_levels.is_empty() {
        let takes_effort = matches!(
            model_info.thinking,
            ThinkingMode::Adaptive | ThinkingMode::Effort
        );
        return takes_effort.then_some(effort);
    }
    let Some(requested_rank) = get_rank(effort) else {
        return Some(effort);
    };
    model_info
        .effort_levels
        .iter()
        .filter_map(|level| Some((get_rank(level)?, level.as_str())))
        .min_by_key(|(rank, _)| {
            (
                rank.abs_diff(requested_rank),
                rank.abs_diff(HIGH_EFFORT_RANK),
            )
        })
        .map(|(_, level)| level)
}

/// Returns the thinking budget for the configured effort. It leaves a quarter of `output_limit` for
/// the reply, and is `None` if it would be less than the API's minimum.
///
/// A change invalidates the prompt cache, so every budget fits [`DEFAULT_MAX_OUTPUT_TOKENS`].
pub fn compute_thinking_budget(endpoint: &Endpoint, output_limit: u64) -> Option<u64> {
    let budget = get_effort_budget(endpoint.effort.as_deref()).min(output_limit / 4 * 3);
    (budget >= MIN_THINKING_BUDGET).then_some(budget)
}

fn get_effort_budget(effort: Option<&str>) -> u64 {
    match effort {
        Some("none" | "minimal") => MIN_THINKING_BUDGET,
        Some("low") => 4000,
        Some("medium") => 8000,
        Some("xhigh" | "max") => 24_000,
        _ => 16_000,
    }
}

/// Returns `effort`, or the highest level whose thinking budget is at most `max_tokens` if that of
/// `effort` is larger.
pub fn limit_effort(effort: Option<&str>, max_tokens: u64) -> Option<&str> {
    if get_effort_budget(effort) <= max_tokens {
        return effort;
    }
    let mut levels = EFFORT_LEVELS.into_iter();
    levels
        .rfind(|level| get_effort_budget(Some(level)) <= max_tokens)
        .or(Some("none"))
}
