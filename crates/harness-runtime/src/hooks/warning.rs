//! Warnings about the configuration of a hook.

/// A configuration error that does not prevent the other hooks from loading.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the message of each variant documents it")]
pub enum HookWarning {
    #[error("a hook is invalid: {0}")]
    InvalidHook(#[source] serde_path_to_error::Error<serde_json::Error>),
    #[error("a hook runs for every call, because its condition is invalid: {0}")]
    InvalidCondition(#[source] serde_json::Error),
    #[error("the matcher {text:?} is not a regular expression, so it matches only the names in it")]
    InvalidMatcher { text: String },
    #[error("the matcher {value} is not a string, so its hooks can deny a call but not allow one")]
    NonStringMatcher { value: serde_json::Value },
    #[error("a PreToolUse hook is not a command, so the calls that it matches need approval")]
    UnsupportedPreToolUseHook,
    #[error("a {event_name} hook is skipped, as harness does not have that event or type")]
    UnsupportedHook { event_name: String },
}
