//! The usage report.

use std::collections::BTreeSet;

use harness_core::Usage;
use serde::Serialize;

/// The attribute by which a usage report is divided into rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum UsageGrouping {
    /// The date of the request, in the local time zone.
    Day,
    /// The model that answered.
    Model,
    /// The working directory of the session.
    Project,
    /// The agent that wrote the session.
    Agent,
    /// The selector of the session.
    Session,
}

impl UsageGrouping {
    /// Every grouping, in the order of the help text.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Returns the value of `--by` that selects this grouping.
    pub fn get_name(self) -> &'static str {
        self.into()
    }
}

/// The tokens and cost of a set of requests. The four token counts do not overlap.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UsageTotals {
    /// Prompt tokens that were neither read from a cache nor written to one.
    pub input_tokens: u64,
    /// Generated tokens, including reasoning.
    pub output_tokens: u64,
    /// Prompt tokens that were read from the provider's cache.
    pub cache_read_tokens: u64,
    /// Prompt tokens that were written to the provider's cache.
    pub cache_write_tokens: u64,
    /// The cost of the requests whose cost is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The tokens that `cost_usd` does not cover.
    pub unpriced_tokens: u64,
}

impl UsageTotals {
    pub(super) fn from_request(usage: Usage, cost_usd: Option<f64>) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            cost_usd,
            unpriced_tokens: match cost_usd {
                Some(_) => 0,
                None => usage.get_total_tokens(),
            },
        }
    }

    pub(super) fn add_totals(&mut self, other: &Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self
            .cache_read_tokens
            .saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(other.cache_write_tokens);
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(other.unpriced_tokens);
        if let Some(other_cost) = other.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += other_cost;
        }
    }

    /// Returns the four token counts.
    pub fn to_usage(&self) -> Usage {
        Usage {
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            cache_read_tokens: self.cache_read_tokens,
            cache_write_tokens: self.cache_write_tokens,
            ..Usage::default()
        }
    }
}

/// One row of a [`UsageReport`].
#[derive(Debug, Serialize)]
pub struct UsageRow {
    /// The value of the [`UsageGrouping`], such as a date or a model name.
    pub key: String,
    /// The totals of the requests that have this key.
    #[serde(flatten)]
    pub totals: UsageTotals,
}

/// The result of [`compute_usage`](crate::compute_usage).
#[derive(Debug, Default, Serialize)]
pub struct UsageReport {
    /// The sum of all rows.
    pub totals: UsageTotals,
    /// Days are in chronological order. Other rows are sorted by tokens, largest first.
    pub rows: Vec<UsageRow>,
    /// The models that have tokens of unknown cost.
    pub unpriced_models: BTreeSet<String>,
}
