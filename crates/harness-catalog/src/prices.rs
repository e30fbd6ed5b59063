//! Prices, and the cost of a request.

use harness_core::Usage;
use serde::{Deserialize, Serialize};

pub(crate) const TOKENS_PER_PRICE_UNIT: f64 = 1e6;
/// Anthropic's price of a one-hour cache write, relative to the input price.
const LONG_CACHE_WRITE_MULTIPLIER: f64 = 2.0;

/// Prices in US dollars per million tokens. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenPrices {
    /// The price of uncached prompt tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<f64>,
    /// The price of generated tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<f64>,
    /// The price of a cache read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// The price of a cache write with the default lifetime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// The price of a cache write with a lifetime of one hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_cache_write: Option<f64>,
}

/// The prices of all tokens of a request whose prompt exceeds a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LongContextPrices {
    /// The largest prompt that has the ordinary prices.
    pub threshold_tokens: u64,
    /// The prices above the threshold.
    pub per_million_tokens: TokenPrices,
}

/// The list prices of a model, in US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// The ordinary prices.
    pub per_million_tokens: TokenPrices,
    /// The prices for large prompts, if they differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_context: Option<LongContextPrices>,
    /// The price of one server-side web search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_web_search: Option<f64>,
}

impl Prices {
    /// Returns the cost of one request, or `None` unless each count in `usage` has a price.
    pub fn compute_cost(&self, usage: Usage) -> Option<f64> {
        let prices = match &self.long_context {
            Some(tier) if usage.get_prompt_tokens() > tier.threshold_tokens => {
                &tier.per_million_tokens
            }
            _ => &self.per_million_tokens,
        };
        let long_write_tokens = usage.long_cache_write_tokens.min(usage.cache_write_tokens);
        let short_write_tokens = usage.cache_write_tokens - long_write_tokens;
        let long_write_price = prices
            .long_cache_write
            .or_else(|| Some(prices.input? * LONG_CACHE_WRITE_MULTIPLIER));
        let token_cost = multiply_price(prices.input, usage.input_tokens)?
            + multiply_price(prices.output, usage.output_tokens)?
            + multiply_price(prices.cache_read, usage.cache_read_tokens)?
            + multiply_price(prices.cache_write, short_write_tokens)?
            + multiply_price(long_write_price, long_write_tokens)?;
        let search_cost = multiply_price(self.per_web_search, usage.web_search_count)?;
        Some(token_cost / TOKENS_PER_PRICE_UNIT + search_cost)
    }
}

fn multiply_price(price: Option<f64>, count: u64) -> Option<f64> {
    if count == 0 {
        return Some(0.0);
    }
    Some(price? * count as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLION: u64 = 1_000_000;

    fn create_prices(input_price: f64) -> TokenPrices {
        TokenPrices {
            input: Some(input_price),
            output: Some(10.0),
            cache_read: None,
            cache_write: Some(3.0),
            long_cache_write: Some(7.0),
        }
    }

    fn compute_cost(usage: Usage) -> Option<f64> {
        let prices = Prices {
            per_million_tokens: create_prices(2.0),
            long_context: Some(LongContextPrices {
                threshold_tokens: 3 * MILLION,
                per_million_tokens: create_prices(4.0),
            }),
            per_web_search: Some(0.25),
        };
        prices.compute_cost(usage)
    }

    #[test]
    fn cache_writes_are_priced_by_lifetime() {
        let usage = Usage {
            long_cache_write_tokens: MILLION,
            ..Usage::from([0, 0, 0, 3 * MILLION])
        };
        assert_eq!(compute_cost(usage), Some(13.0));
    }

    #[test]
    fn long_context_prices_apply_to_whole_request_above_threshold() {
        assert_eq!(compute_cost([3 * MILLION, 0, 0, 0].into()), Some(6.0));
        assert_eq!(
            compute_cost([3 * MILLION, 0, 0, MILLION].into()),
            Some(15.0)
        );
    }

    #[test]
    fn web_searches_are_priced_individually() {
        let usage = Usage {
            web_search_count: 2,
            ..Usage::from([0, MILLION, 0, 0])
        };
        assert_eq!(compute_cost(usage), Some(10.5));
    }

    #[test]
    fn count_without_price_makes_cost_unknown() {
        assert_eq!(compute_cost([1, 1, 1, 0].into()), None);
    }
}
