//! Checks the top-level parameters of a request.

use serde_json::Value;

use super::{ServerRules, ValidationError};
use crate::json::{get_history_items, get_items, get_text};

const MAX_CACHE_MARK_COUNT: usize = 4;
const MIN_THINKING_BUDGET: u64 = 1024;

pub fn validate_parameters(request: &Value, rules: &ServerRules) -> Result<(), ValidationError> {
    for (key, value) in request.as_object().into_iter().flatten() {
        reject_if(value.is_null(), key, "the value is null")?;
        let is_unknown = rules.rejected_parameters.contains(&key.as_str());
        reject_if(is_unknown, key, "extra inputs are not permitted")?;
    }
    let has_too_many_marks = count_cache_marks(request) > MAX_CACHE_MARK_COUNT;
    reject_if(has_too_many_marks, "cache_control", "at most 4 are allowed")?;
    let has_both_forms = request.get("reasoning_effort").is_some()
        && request["extra_body"]["google"]["thinking_config"].is_object();
    let reason = "it cannot be combined with thinking_config";
    reject_if(has_both_forms, "reasoning_effort", reason)?;
    let max_tokens = request["max_tokens"].as_u64().unwrap_or_default();
    if let Some(budget) = request["thinking"]["budget_tokens"].as_u64() {
        let is_in_range = (MIN_THINKING_BUDGET..max_tokens).contains(&budget);
        let reason = "it must be at least 1024 and less than max_tokens";
        reject_if(!is_in_range, "thinking.budget_tokens", reason)?;
    }
    if rules.checks_claude_model {
        validate_claude_parameters(request, max_tokens)?;
    }
    Ok(())
}

/// Claude 4.5 takes only a thinking budget, 4.6 takes both forms, and later models are adaptive.
fn validate_claude_parameters(request: &Value, max_tokens: u64) -> Result<(), ValidationError> {
    let model = get_text(&request["model"]);
    let is_version_4_5 = model.contains("-4-5");
    let rejected_type = if is_version_4_5 {
        "adaptive"
    } else if model.contains("-4-6") || model.is_empty() {
        ""
    } else {
        "enabled"
    };
    let reason = "this model does not support the value";
    let is_rejected_type = request["thinking"]["type"] == rejected_type;
    reject_if(is_rejected_type, "thinking.type", reason)?;
    let effort = &request["output_config"]["effort"];
    let is_rejected_effort = (model.contains("haiku-4-5") && !effort.is_null())
        || (model.contains("-4-6") && effort == "xhigh");
    reject_if(is_rejected_effort, "output_config.effort", reason)?;
    let output_limit = if is_version_4_5 { 64_000 } else { 128_000 };
    let is_in_range = (1..=output_limit).contains(&max_tokens);
    reject_if(!is_in_range, "max_tokens", reason)
}

fn count_cache_marks(request: &Value) -> usize {
    get_history_items(request)
        .iter()
        .flat_map(|item| get_items(&item["content"]))
        .chain(get_items(&request["system"]))
        .chain(get_items(&request["tools"]))
        .chain([request])
        .filter(|block| block.get("cache_control").is_some())
        .count()
}

fn reject_if(is_invalid: bool, key: &str, reason: &'static str) -> Result<(), ValidationError> {
    if is_invalid {
        let key = key.to_owned();
        return Err(ValidationError::InvalidParameter { key, reason });
    }
    Ok(())
}
