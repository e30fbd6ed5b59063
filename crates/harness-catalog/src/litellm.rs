//! Reads model lists in the format of LiteLLM's `model_prices_and_context_window.json`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use crate::catalog::NO_PROVIDER;
use crate::model::{ModelInfo, ThinkingMode};
use crate::names::{RESELLERS, VENDORS};
use crate::prices::{LongContextPrices, Prices, TOKENS_PER_PRICE_UNIT, TokenPrices};

const EFFORT_LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// The levels that a model with effort levels has unless its entry denies them.
const DEFAULT_EFFORT_LEVELS: [&str; 3] = ["low", "medium", "high"];
const INPUT_PRICE_KEY: &str = "input_cost_per_token";
const OUTPUT_PRICE_KEY: &str = "output_cost_per_token";
const MAX_ID_BYTES: usize = 200;
const TOKEN_LIMIT_RANGE: RangeInclusive<f64> = 1.0..=1e9;
/// The valid prices of one token or one search, in US dollars.
const PRICE_RANGE: RangeInclusive<f64> = 0.0..=1000.0;
/// Prices are rounded to the reciprocal of this, which removes the error of the unit conversion.
const PRICE_PRECISION: f64 = 1e9;

/// Why a list was rejected.
#[derive(Debug, thiserror::Error)]
pub enum InvalidList {
    /// The text is not a JSON object.
    #[error("not a model list in LiteLLM's format: {0}")]
    Syntax(#[from] serde_json::Error),
    /// No entry is usable.
    #[error("the list has no chat model with a valid price or context window")]
    NoModels,
}

/// The usable content of a list.
#[derive(Debug)]
pub struct ParsedList {
    /// The chat models, sorted by label.
    pub models: Vec<ModelInfo>,
    /// The id that each alias stands for.
    pub aliases: BTreeMap<String, String>,
    /// The number of chat models that were skipped because of an invalid name or figure.
    pub invalid_entry_count: usize,
}

/// Extracts the chat models of the supported providers from `json`, and those without a
/// `litellm_provider`, whose key is `[PROVIDER/]MODEL`.
pub fn parse_litellm_list(json: &str) -> Result<ParsedList, InvalidList> {
    let entries: Map<String, Value> = serde_json::from_str(json)?;
    let mut models = BTreeMap::new();
    let mut aliases = BTreeMap::new();
    let mut invalid_entry_count = 0;
    for (key, entry) in &entries {
        if let Some(target) = entry["alias_of"].as_str() {
            if is_valid_name(key) && !key.contains('/') && is_valid_name(target) {
                aliases.insert(key.clone(), target.to_owned());
            }
            continue;
        }
        let Some(model) = parse_model(key, entry) else {
            continue;
        };
        if !is_valid_name(key) || has_invalid_figure(entry) {
            invalid_entry_count += 1;
        } else if model.prices.is_some() || model.context_window.is_some() {
            models.insert(model.get_label(), model);
        }
    }
    if models.is_empty() {
        return Err(InvalidList::NoModels);
    }
    Ok(ParsedList {
        models: models.into_values().collect(),
        aliases,
        invalid_entry_count,
    })
}

/// Returns the prices in one `entry` of a list, or `None` if it has no input or output price.
pub fn parse_litellm_prices(entry: &Value) -> Option<Prices> {
    let prices = parse_token_prices(entry, "");
    prices.input.or(prices.output)?;
    Some(Prices {
        per_million_tokens: prices,
        long_context: parse_long_context_prices(entry, prices),
        per_web_search: parse_price(
            &entry["search_context_cost_per_query"]["search_context_size_medium"],
        ),
    })
}

fn is_valid_name(name: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_graphic())
        && !name.contains(['"', '\\'])
}

fn has_invalid_figure(entry: &Value) -> bool {
    let is_invalid_price = |key| !entry[key].is_null() && parse_price(&entry[key]).is_none();
    let is_invalid_limit = |key| !entry[key].is_null() && parse_token_limit(&entry[key]).is_none();
    is_invalid_price(INPUT_PRICE_KEY)
        || is_invalid_price(OUTPUT_PRICE_KEY)
        || is_invalid_limit("max_input_tokens")
        || is_invalid_limit("max_output_tokens")
}

/// Returns `None` unless `entry` describes a chat model of a supported provider or of none.
fn parse_model(key: &str, entry: &Value) -> Option<ModelInfo> {
    if !matches!(entry["mode"].as_str(), None | Some("chat" | "responses")) {
        return None;
    }
    let litellm_provider = entry["litellm_provider"].as_str();
    let (key_prefix, key_suffix) = key.split_once('/').unwrap_or((NO_PROVIDER, key));
    let provider = match litellm_provider {
        Some(name) => find_provider(name)?,
        None => key_prefix,
    };
    let has_provider_prefix = key_prefix == provider || find_provider(key_prefix) == Some(provider);
    let id = if has_provider_prefix { key_suffix } else { key };
    // The published list omits a capability that a model lacks, and has 0 for an unknown price.
    let is_published = litellm_provider.is_some();
    let has_capability = |key: &str| entry[key].as_bool().unwrap_or(!is_published);
    let is_zero_priced = entry[INPUT_PRICE_KEY] == 0.0 && entry[OUTPUT_PRICE_KEY] == 0.0;
    let mut prices = parse_litellm_prices(entry);
    if is_published && is_zero_priced {
        prices = None;
    }
    let thinking = parse_thinking_mode(id, entry);
    let context_window = parse_token_limit(&entry["max_input_tokens"]);
    // The list repeats the window if it has no output limit, and no request could ask for that.
    let max_output_tokens = parse_token_limit(&entry["max_output_tokens"])
        .filter(|&limit| Some(limit) != context_window);
    Some(ModelInfo {
        provider: provider.to_owned(),
        id: id.to_owned(),
        context_window,
        max_output_tokens,
        thinking,
        effort_levels: parse_effort_levels(provider, thinking, entry),
        prices,
        accepts_images: has_capability("supports_vision"),
        accepts_pdfs: has_capability("supports_pdf_input"),
    })
}

/// Converts LiteLLM's name for a provider to that of the preset.
fn find_provider(litellm_provider: &str) -> Option<&'static str> {
    match litellm_provider {
        "azure_ai" => Some("foundry"),
        "bedrock_converse" | "bedrock_mantle" => Some("bedrock"),
        "vertex_ai" | "vertex_ai-anthropic_models" => Some("vertex"),
        name => VENDORS
            .into_iter()
            .chain(RESELLERS)
            .find(|provider| *provider == name),
    }
}

fn parse_thinking_mode(id: &str, entry: &Value) -> ThinkingMode {
    if entry["supports_reasoning"] != true {
        ThinkingMode::None
    } else if !id.contains("claude") {
        ThinkingMode::Effort
    } else if entry["supports_adaptive_thinking"] == true {
        ThinkingMode::Adaptive
    } else {
        ThinkingMode::Budget
    }
}

fn parse_effort_levels(provider: &str, thinking: ThinkingMode, entry: &Value) -> Vec<String> {
    let listed_levels = entry["reasoning_effort_levels"].as_array();
    let has_level_flags = match thinking {
        ThinkingMode::None => false,
        ThinkingMode::Budget => entry["supports_output_config"] == true,
        ThinkingMode::Adaptive => true,
        ThinkingMode::Effort => matches!(provider, "openai" | "azure" | "gemini"),
    };
    let is_supported = |level: &&str| match listed_levels {
        Some(levels) => levels.iter().any(|listed_level| listed_level == level),
        None => {
            let flag = entry[format!("supports_{level}_reasoning_effort")].as_bool();
            has_level_flags && flag.unwrap_or(DEFAULT_EFFORT_LEVELS.contains(level))
        }
    };
    let levels = EFFORT_LEVELS.into_iter().filter(is_supported);
    levels.map(String::from).collect()
}

fn parse_token_limit(value: &Value) -> Option<u64> {
    let limit = value.as_f64()?;
    TOKEN_LIMIT_RANGE.contains(&limit).then_some(limit as u64)
}

fn parse_price(value: &Value) -> Option<f64> {
    value.as_f64().filter(|price| PRICE_RANGE.contains(price))
}

fn parse_token_prices(entry: &Value, key_suffix: &str) -> TokenPrices {
    let parse_key = |key: &str| {
        let price = parse_price(&entry[format!("{key}{key_suffix}")])? * TOKENS_PER_PRICE_UNIT;
        Some((price * PRICE_PRECISION).round() / PRICE_PRECISION)
    };
    TokenPrices {
        input: parse_key(INPUT_PRICE_KEY),
        output: parse_key(OUTPUT_PRICE_KEY),
        cache_read: parse_key("cache_read_input_token_cost"),
        cache_write: parse_key("cache_creation_input_token_cost"),
        long_cache_write: parse_key("cache_creation_input_token_cost_above_1hr"),
    }
}

/// Reads the keys that end in `_above_Nk_tokens`. A price without such a key does not change.
fn parse_long_context_prices(entry: &Value, base_prices: TokenPrices) -> Option<LongContextPrices> {
    entry.as_object()?.keys().find_map(|key| {
        let key_suffix = key.strip_prefix(INPUT_PRICE_KEY)?;
        let thousands = key_suffix
            .strip_prefix("_above_")?
            .strip_suffix("k_tokens")?;
        let prices = parse_token_prices(entry, key_suffix);
        Some(LongContextPrices {
            threshold_tokens: thousands.parse::<u64>().ok()?.checked_mul(1000)?,
            per_million_tokens: TokenPrices {
                input: Some(prices.input?),
                output: prices.output.or(base_prices.output),
                cache_read: prices.cache_read.or(base_prices.cache_read),
                cache_write: prices.cache_write.or(base_prices.cache_write),
                long_cache_write: prices.long_cache_write,
            },
        })
    })
}
