//! The figures of one model.

use serde::{Deserialize, Serialize};

use crate::prices::Prices;

/// How a request enables a model's reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThinkingMode {
    /// The model does not reason.
    #[default]
    None,
    /// With a token budget, as in Claude 4.5 and earlier.
    Budget,
    /// With adaptive thinking, as in Claude 4.6 and later.
    Adaptive,
    /// With an effort level, if it is configurable at all.
    Effort,
}

/// The limits, capabilities and prices of one model.
// `ModelList` searches for the serialized form of the first two fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// The name of the provider.
    pub provider: String,
    /// The provider's name for the model.
    pub id: String,
    /// The maximum size of a prompt, in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// The maximum size of a reply, in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// How reasoning is enabled.
    pub thinking: ThinkingMode,
    /// The valid effort levels, lowest first. Empty if there are none or they are unknown.
    pub effort_levels: Vec<String>,
    /// The list prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prices: Option<Prices>,
    /// Whether a prompt can contain images.
    pub accepts_images: bool,
    /// Whether a prompt can contain PDF documents.
    pub accepts_pdfs: bool,
}

impl ModelInfo {
    /// Returns `provider/id`, or only the id if there is no provider.
    pub fn get_label(&self) -> String {
        if self.provider.is_empty() {
            return self.id.clone();
        }
        format!("{}/{}", self.provider, self.id)
    }

    /// Combines two entries for one model. `overrides` replaces the limits and prices that it has.
    /// Capabilities do not change over time or between resellers, so those of `base` remain.
    pub(crate) fn merge_entries(base: Option<Self>, overrides: Option<Self>) -> Option<Self> {
        match (base, overrides) {
            (Some(base), Some(overrides)) => Some(Self {
                context_window: overrides.context_window.or(base.context_window),
                max_output_tokens: overrides.max_output_tokens.or(base.max_output_tokens),
                prices: overrides.prices.or(base.prices),
                ..base
            }),
            (base, overrides) => base.or(overrides),
        }
    }
}
