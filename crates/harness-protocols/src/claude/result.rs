//! The `result` message that ends each prompt.

use std::fmt::Display;
use std::time::Duration;

use harness_core::StopReason;
use harness_model::Error as ModelError;
use harness_runtime::{Error as RuntimeError, SessionUsage, Settings, TurnReport, convert_usage};
use harness_secrets::Masker;
use serde_json::{Map, Value, json};

use super::output::Output;
use super::translator::PromptTotals;
use super::wire::{create_synthetic_message, shorten_model_name};

const SUCCESS_SUBTYPE: &str = "success";
const EXECUTION_ERROR_SUBTYPE: &str = "error_during_execution";

/// The result of the last prompt, which determines the exit status.
#[derive(Clone, Debug, Default)]
pub struct FinalResult {
    /// The answer, or the error message. It is masked.
    pub text: String,
    /// Whether the prompt has failed, or has been stopped.
    pub is_error: bool,
}

/// How a prompt ended.
#[derive(Debug)]
pub struct Outcome {
    subtype: &'static str,
    terminal_reason: Option<&'static str>,
    text: String,
    is_error: bool,
    api_error_status: Option<u16>,
    structured_output: Option<Value>,
}

impl Outcome {
    pub fn from_text(text: String) -> Self {
        Self {
            subtype: SUCCESS_SUBTYPE,
            terminal_reason: None,
            text,
            is_error: false,
            api_error_status: None,
            structured_output: None,
        }
    }

    pub fn from_error(error: impl Display) -> Self {
        Self {
            subtype: EXECUTION_ERROR_SUBTYPE,
            is_error: true,
            ..Self::from_text(error.to_string())
        }
    }

    pub fn from_budget(max_budget_usd: f64) -> Self {
        let outcome = Self::from_error(format!("Reached maximum budget (${max_budget_usd})"));
        outcome.with_reason("error_max_budget_usd", "budget_exhausted")
    }

    pub fn from_runtime_error(error: &RuntimeError) -> Self {
        match error {
            _ if error.is_cancellation() => Self::from_interruption(&PromptTotals::default()),
            RuntimeError::BlockedByHook { .. } => Self::from_text(error.to_string()),
            // Claude Code reports a provider's error as a `success` with `is_error`.
            RuntimeError::Model(model_error) => Self {
                api_error_status: find_http_status(model_error),
                ..Self::from_error(error).with_reason(SUCCESS_SUBTYPE, "api_error")
            },
            RuntimeError::MissingStructuredOutput { .. } => Self::from_error(error).with_reason(
                "error_max_structured_output_retries",
                "structured_output_retry_exhausted",
            ),
            _ => Self::from_error(error),
        }
    }

    /// `max_cost_usd` is the limit that the user has set, not what was left of it for the turn.
    pub fn from_report(
        report: TurnReport,
        totals: &PromptTotals,
        max_cost_usd: Option<f64>,
    ) -> Self {
        if let Some(error) = &report.error {
            return Self::from_runtime_error(error);
        }
        let description = report.describe_stop_reason().unwrap_or_default();
        match report.stop_reason {
            StopReason::Completed | StopReason::ApprovalNeeded => {
                let output = report.structured_output;
                let text = output.as_ref().map_or(report.answer, Value::to_string);
                Self {
                    structured_output: output,
                    ..Self::from_text(text).with_reason(SUCCESS_SUBTYPE, "completed")
                }
            }
            StopReason::MaxSteps => {
                let message = format!("Reached maximum number of turns ({})", totals.reply_count);
                Self::from_error(message).with_reason("error_max_turns", "max_turns")
            }
            StopReason::MaxCost => Self::from_budget(max_cost_usd.unwrap_or_default()),
            StopReason::Interrupted => Self::from_interruption(totals),
            StopReason::Refused if !report.is_reply_refused => {
                Self::from_text(report.answer).with_reason(SUCCESS_SUBTYPE, "hook_stopped")
            }
            StopReason::Refused | StopReason::OutputLimit | StopReason::Failed => {
                Self::from_error(description).with_reason(SUCCESS_SUBTYPE, "model_error")
            }
        }
    }

    fn from_interruption(totals: &PromptTotals) -> Self {
        let terminal_reason = if totals.is_in_tool_phase {
            "aborted_tools"
        } else {
            "aborted_streaming"
        };
        Self::from_error("The turn was interrupted")
            .with_reason(EXECUTION_ERROR_SUBTYPE, terminal_reason)
    }

    fn with_reason(mut self, subtype: &'static str, terminal_reason: &'static str) -> Self {
        self.subtype = subtype;
        self.terminal_reason = Some(terminal_reason);
        self
    }

    pub fn emit_result(
        mut self,
        figures: ResultFigures,
        output: &Output,
        masker: &Masker,
    ) -> FinalResult {
        // An error can quote a server's response or a line of configuration.
        if self.terminal_reason != Some("completed") {
            masker.mask_text(&mut self.text);
        }
        let final_result = FinalResult {
            text: self.text.clone(),
            is_error: self.is_error,
        };
        if let Some(message) = self.create_error_message() {
            output.emit_message(message);
        }
        output.emit_message(self.into_message(figures));
        final_result
    }

    /// Returns the `assistant` message that precedes the result of a provider's error.
    fn create_error_message(&self) -> Option<Value> {
        if self.terminal_reason != Some("api_error") {
            return None;
        }
        let mut message = create_synthetic_message(&self.text);
        message["error"] = json!(match self.api_error_status {
            Some(401 | 403) => "authentication_failed",
            Some(429) => "rate_limit",
            Some(400..500) => "invalid_request",
            Some(529) => "overloaded",
            Some(500..) => "server_error",
            _ => "unknown",
        });
        Some(message)
    }

    fn into_message(self, figures: ResultFigures) -> Value {
        let totals = figures.prompt_totals;
        // Claude Code also counts a failed request, and the one that the last results would need.
        let has_open_step = totals.is_in_tool_phase || totals.is_awaiting_reply;
        let mut message = json!({
            "type": "result",
            "subtype": self.subtype,
            "is_error": self.is_error,
            "num_turns": totals.reply_count + usize::from(has_open_step),
            "duration_ms": figures.duration.as_millis() as u64,
            "duration_api_ms": totals.api_duration.as_millis() as u64,
            "stop_reason": totals.stop_reason,
            "usage": convert_usage(totals.usage),
            "modelUsage": figures.model_usage,
            "total_cost_usd": figures.total_cost_usd,
            "permission_denials": totals.denials,
        });
        if self.subtype == SUCCESS_SUBTYPE {
            message["result"] = self.text.into();
            message["api_error_status"] = self.api_error_status.into();
        } else {
            message["errors"] = json!([self.text]);
        }
        if let Some(reason) = self.terminal_reason {
            message["terminal_reason"] = reason.into();
        }
        if let Some(output) = self.structured_output {
            message["structured_output"] = output;
        }
        message
    }
}

/// The numbers in a `result` message. The default describes a prompt that has not run.
#[derive(Default)]
pub struct ResultFigures {
    pub prompt_totals: PromptTotals,
    pub duration: Duration,
    pub model_usage: Map<String, Value>,
    pub total_cost_usd: f64,
}

/// Returns the `modelUsage` object. A limit that the catalog lacks is 0.
pub fn convert_model_usage(usage: &SessionUsage, settings: &Settings) -> Map<String, Value> {
    let mut models = Map::new();
    for (label, totals) in &usage.models {
        let model_info = settings.providers.get_catalog().find_labeled_model(label);
        let model_info = model_info.as_ref();
        let entry = json!({
            "inputTokens": totals.usage.input_tokens,
            "outputTokens": totals.usage.output_tokens,
            "cacheReadInputTokens": totals.usage.cache_read_tokens,
            "cacheCreationInputTokens": totals.usage.cache_write_tokens,
            "webSearchRequests": totals.usage.web_search_count,
            "costUSD": totals.cost.known_usd,
            "contextWindow": model_info.and_then(|info| info.context_window).unwrap_or(0),
            "maxOutputTokens": model_info.and_then(|info| info.max_output_tokens).unwrap_or(0),
        });
        models.insert(shorten_model_name(label).into(), entry);
    }
    models
}

fn find_http_status(error: &ModelError) -> Option<u16> {
    match error {
        ModelError::Status { status, .. } => Some(*status),
        ModelError::HistoryRejected(source)
        | ModelError::PromptRejected(source)
        | ModelError::RetryDelayTooLong { source, .. } => find_http_status(source),
        _ => None,
    }
}
