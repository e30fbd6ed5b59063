//! What the renderers of all wire formats share.

use serde_json::Value;

use crate::json::{compute_signature, get_history_items};
use crate::step::Step;

pub const MODEL: &str = "scripted";
pub const OUTPUT_TOKENS: u64 = 10;
const DEFAULT_INPUT_TOKENS: u64 = 100;

/// The events of one stream.
pub struct Events {
    pub content: Vec<Value>,
    /// The events that report the stop reason and the usage.
    pub ending: Vec<Value>,
}

pub struct Call<'a> {
    pub id: String,
    pub name: &'a str,
    pub arguments: &'a str,
}

/// A step, with the ids and the signature that depend on the request.
pub struct Reply<'a> {
    pub step: &'a Step,
    pub id: String,
    pub calls: Vec<Call<'a>>,
    pub signature: Option<String>,
    pub input_tokens: u64,
}

/// The names that a wire format has for the reasons to stop.
pub struct StopReasons {
    pub finished: &'static str,
    pub called_tools: &'static str,
    pub output_limit: &'static str,
    pub refused: &'static str,
}

impl<'a> Reply<'a> {
    pub fn new(request: &Value, step: &'a Step, response_index: usize) -> Self {
        let item_count = get_history_items(request).len();
        let calls = step.calls.iter().enumerate().map(|(index, call)| Call {
            id: format!("call_{item_count}_{response_index}_{index}"),
            name: &call.name,
            arguments: &call.arguments,
        });
        let has_reasoning = step.reasoning.is_some();
        Self {
            step,
            id: format!("reply_{response_index}"),
            calls: calls.collect(),
            signature: has_reasoning.then(|| compute_signature(request, item_count)),
            input_tokens: step.input_tokens.unwrap_or(DEFAULT_INPUT_TOKENS),
        }
    }

    pub fn get_reasoning(&self) -> &str {
        self.step.reasoning.as_deref().unwrap_or_default()
    }

    pub fn select_stop_reason(&self, reasons: &StopReasons) -> &str {
        if let Some(reason) = &self.step.finish_reason {
            reason
        } else if self.step.refusal.is_some() {
            reasons.refused
        } else if self.step.hits_output_limit {
            reasons.output_limit
        } else if self.calls.is_empty() {
            reasons.finished
        } else {
            reasons.called_tools
        }
    }
}

/// Splits `text` into two fragments, so that the client must join them. Omits an empty fragment.
pub fn split_in_half(text: &str) -> impl Iterator<Item = &str> {
    let (head, tail) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [head, tail]
        .into_iter()
        .filter(|fragment| !fragment.is_empty())
}
