//! Reads the error bodies of all providers, and classifies them.
//!
//! Providers share neither codes nor wording. So a class is recognized by the status, by fragments
//! of the machine-readable codes, and by combinations of terms, in that order.

use std::time::Duration;

use harness_core::text::truncate_to_line;
use serde_json::Value;

use crate::error::{Error, ErrorDetails, StreamError};

const MAX_MESSAGE_LENGTH: usize = 500;

/// Where providers put the error object in a body, in order of preference.
const ERROR_POINTERS: [&str; 3] = ["/error", "/0/error", "/response/error"];
const CODE_POINTERS: [&str; 4] = ["/code", "/type", "/status", "/details/error_code"];

const BILLING_TERMS: [&str; 7] = [
    "insufficient_quota",
    "spend_limit",
    "spend limit",
    "spending limit",
    "usage_limit_reached",
    "credit balance",
    "insufficient balance",
];
/// An overflow names something that has a size, and says that it is excessive.
const SIZE_TERMS: [&str; 8] = [
    "token",
    "context",
    "prompt",
    "input length",
    "input is",
    "message length",
    "request size",
    "conversation",
];
const EXCESS_TERMS: [&str; 12] = [
    "exceed",
    "too long",
    "too large",
    "too many",
    "too big",
    "overflow",
    "over the",
    "maximum",
    "longer than",
    "greater than",
    "reduce",
    "not fit",
];
const WINDOW_TERMS: [&str; 3] = ["context length", "context_length", "context window"];
/// These limits concern time or one part of a request, so a compaction would not help.
const OTHER_LIMIT_TERMS: [&str; 10] = [
    "budget_tokens",
    "signature",
    "rate limit",
    "rate_limit",
    "per minute",
    "quota",
    "deadline",
    "image",
    "pdf",
    "schema",
];
/// Fragments of the codes that report a fault in the request.
const REJECTION_CODES: [&str; 7] = [
    "invalid",
    "bad_request",
    "badrequest",
    "validation",
    "unsupported",
    "too_large",
    "image",
];
const POLICY_CODES: [&str; 4] = ["policy", "content_filter", "invalid_prompt", "moderation"];
const ACCESS_CODES: [&str; 4] = ["authentication", "api_key", "permission", "not_found"];

pub fn contains_any(text: &str, terms: &[&str]) -> bool {
    terms.iter().any(|term| text.contains(term))
}

impl ErrorDetails {
    /// Whether a content filter rejected the request.
    pub(crate) fn is_policy_violation(&self) -> bool {
        contains_any(&self.codes, &POLICY_CODES)
    }

    /// Whether the credential or the model's name is at fault.
    pub(crate) fn is_access_failure(&self) -> bool {
        contains_any(&self.codes, &ACCESS_CODES)
    }
}

impl Error {
    /// Classifies an error `body`. `status` is `None` if the error arrived inside a stream.
    pub(crate) fn from_response_body(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let error = ERROR_POINTERS
            .iter()
            .find_map(|pointer| json.pointer(pointer).filter(|error| !error.is_null()))
            .unwrap_or(&json);
        let message = extract_message(error).unwrap_or_else(|| body.to_owned());
        let message = truncate_to_line(&message, MAX_MESSAGE_LENGTH);
        let details = extract_details(error, &message);
        let status = status.or_else(|| {
            let code = u16::try_from(error["code"].as_u64()?).ok()?;
            (400..600).contains(&code).then_some(code)
        });
        let text = format!("{} {}", details.codes, message.to_lowercase());
        if status == Some(402)
            || details.codes.contains("billing")
            || contains_any(&text, &BILLING_TERMS)
        {
            return Self::Billing { message };
        }
        if describes_overflow(status, &text) {
            let context_window = error["n_ctx"].as_u64();
            return Self::ContextOverflow {
                message,
                context_window,
            };
        }
        let is_permanent = contains_any(&details.codes, &REJECTION_CODES)
            || details.is_policy_violation()
            || details.is_access_failure();
        match status {
            Some(status) => Self::Status {
                status,
                message,
                details,
            },
            None if is_permanent => Self::Rejected { message, details },
            None => Self::Stream(StreamError::Provider {
                message,
                retry_delay: details.retry_delay,
            }),
        }
    }
}

fn extract_message(error: &Value) -> Option<String> {
    let message = [error, &error["message"], &error["detail"]]
        .into_iter()
        .find_map(Value::as_str)?;
    // OpenRouter's own message says only that the upstream provider failed.
    Some(match error["metadata"]["raw"].as_str() {
        Some(upstream_error) => format!("{message}: {upstream_error}"),
        None => message.to_owned(),
    })
}

fn extract_details(error: &Value, message: &str) -> ErrorDetails {
    let codes = CODE_POINTERS
        .iter()
        .filter_map(|pointer| error.pointer(pointer)?.as_str());
    let mut detail_entries = error["details"].as_array().into_iter().flatten();
    let retry_delay = detail_entries
        .find_map(|entry| parse_duration(entry["retryDelay"].as_str()?))
        .or_else(|| find_retry_delay(message));
    ErrorDetails {
        codes: itertools::join(codes, " ").to_lowercase(),
        parameter: error["param"]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(String::from),
        retry_delay,
    }
}

fn describes_overflow(status: Option<u16>, text: &str) -> bool {
    let names_size = contains_any(text, &SIZE_TERMS);
    match status {
        // A request that alone exceeds a limit on tokens per minute can never succeed.
        Some(429) => names_size && text.contains("request too large"),
        None | Some(400 | 413 | 422 | 500) => {
            names_size
                && contains_any(text, &EXCESS_TERMS)
                && (contains_any(text, &WINDOW_TERMS) || !contains_any(text, &OTHER_LIMIT_TERMS))
        }
        Some(_) => false,
    }
}

/// Finds a delay such as the one in "try again in 1m11.5s" or "retry after 20 seconds".
fn find_retry_delay(message: &str) -> Option<Duration> {
    let message = message.to_lowercase();
    [
        "again in ",
        "again after ",
        "retry in ",
        "retry after ",
        "wait ",
    ]
    .iter()
    .find_map(|prefix| parse_duration(message.split_once(prefix)?.1))
}

/// Parses the sequence of numbers with units at the start of `text`.
fn parse_duration(mut text: &str) -> Option<Duration> {
    let mut seconds = 0.0;
    loop {
        let after_number =
            text.trim_start_matches(|character: char| matches!(character, '0'..='9' | '.'));
        let Ok(number) = text[..text.len() - after_number.len()].parse::<f64>() else {
            break;
        };
        let unit_start = after_number.trim_start();
        text = unit_start.trim_start_matches(char::is_alphabetic);
        seconds += match &unit_start[..unit_start.len() - text.len()] {
            "ms" | "millisecond" | "milliseconds" => number / 1000.0,
            "s" | "sec" | "secs" | "second" | "seconds" => number,
            "m" | "min" | "minute" | "minutes" => number * 60.0,
            "h" | "hour" | "hours" => number * 3600.0,
            _ => break,
        };
    }
    let duration = Duration::try_from_secs_f64(seconds).ok()?;
    (!duration.is_zero()).then_some(duration)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use super::*;

    fn classify_error(status: Option<u16>, error: Value) -> Error {
        Error::from_response_body(status, &json!({"error": error}).to_string())
    }

    #[test]
    fn overflow_is_recognized_in_many_wordings() {
        for message in [
            "prompt is too long: 9 tokens > 8 maximum",
            "This model's maximum context length is 8 tokens",
            "The input token count (9) exceeds the maximum number of tokens allowed (8)",
            "9000 tokens is over the context limit of 8000",
            "The maximum context length is 8. You requested 9 (5 of text, 4 of image input)",
            "Input is too long for requested model.",
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
            "Your request exceeded model token limit: 8",
            "tokens to keep from the initial prompt is greater than the context length",
        ] {
            for status in [Some(400), None] {
                let error = classify_error(status, json!({"message": message}));
                assert_matches!(error, Error::ContextOverflow { .. });
            }
        }
    }

    #[test]
    fn overflow_is_recognized_by_its_code() {
        let error = json!({"type": "exceed_context_size_error", "n_ctx": 4096});
        assert_matches!(
            classify_error(Some(400), error),
            Error::ContextOverflow {
                context_window: Some(4096),
                ..
            }
        );
    }

    #[test]
    fn other_limits_are_not_overflow() {
        for (status, message) in [
            (429, "input token count per minute exceeds the maximum"),
            (500, "context deadline exceeded"),
            (400, "image exceeds the maximum of 1600 tokens"),
        ] {
            assert_matches!(
                classify_error(Some(status), json!(message)),
                Error::Status { .. }
            );
        }
    }

    #[test]
    fn spend_limit_is_not_rate_limit() {
        for error in [
            json!({"code": "insufficient_quota"}),
            json!({"message": "m", "details": {"error_code": "contract_spend_limit_reached"}}),
            json!({"message": "m", "type": "billing_error"}),
        ] {
            for status in [Some(429), None] {
                assert_matches!(classify_error(status, error.clone()), Error::Billing { .. });
            }
        }
    }

    #[test]
    fn code_decides_whether_stream_error_is_permanent() {
        for code in ["invalid_prompt", "cyber_policy", "image_parse_error"] {
            let error = classify_error(None, json!({"code": code, "message": "m"}));
            assert_matches!(error, Error::Rejected { .. });
        }
        for code in ["server_error", "overloaded_error", "rate_limit_exceeded"] {
            let error = classify_error(None, json!({"code": code, "message": "m"}));
            assert_matches!(error, Error::Stream(_));
        }
        let error = classify_error(None, json!({"code": 403}));
        assert_matches!(error, Error::Status { status: 403, .. });
    }

    #[test]
    fn retry_delay_is_read_from_message_or_details() {
        for (error, expected_ms) in [
            (json!("Please try again in 11.5s."), Some(11_500)),
            (json!("Try again in 1m2s"), Some(62_000)),
            (json!("try again in 250ms"), Some(250)),
            (json!("Please retry after 20 seconds."), Some(20_000)),
            (json!({"details": [{}, {"retryDelay": "7s"}]}), Some(7000)),
            (json!("try again in 0s"), None),
            (json!("try again in a while"), None),
        ] {
            let delay = extract_details(&error, error.as_str().unwrap_or_default()).retry_delay;
            assert_eq!(delay.map(|delay| delay.as_millis()), expected_ms, "{error}");
        }
    }

    #[test]
    fn message_includes_upstream_error() {
        let error = json!({"message": "Provider returned error", "metadata": {"raw": "cause"}});
        assert!(
            classify_error(Some(400), error)
                .to_string()
                .ends_with("error: cause")
        );
    }

    #[test]
    fn body_that_is_not_json_becomes_one_line() {
        let error = Error::from_response_body(Some(502), "Bad\n  Gateway\n");
        assert_matches!(error, Error::Status { message, .. } if message == "Bad Gateway");
    }
}
