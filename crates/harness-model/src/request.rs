//! The input of a model request, and the notifications while it runs.

use std::time::Duration;

use harness_core::{Message, ToolSpec};

use crate::error::Error;

/// Everything that is sent to the model for one reply.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The system prompt.
    pub system_prompt: &'a str,
    /// The tools that the model may call.
    pub tools: &'a [ToolSpec],
    /// The conversation so far.
    pub messages: &'a [Message],
    /// Equal for requests that share a prefix, so that the provider routes them to one cache.
    pub cache_key: &'a str,
}

/// A notification about a request in progress.
#[derive(Debug)]
pub enum Progress<'a> {
    /// The next fragment of the reply's text.
    Text(&'a str),
    /// The next fragment of the model's reasoning.
    Reasoning(&'a str),
    /// The server rejected the request, and a repaired one is sent. The fragments reported so far
    /// must be discarded.
    Repairing,
    /// The attempt failed and will be retried. The fragments reported so far must be discarded.
    Retrying {
        /// Why the attempt failed.
        error: &'a Error,
        /// The time until the retry.
        delay: Duration,
        /// The number of this retry, starting at 1.
        retry_number: u32,
        /// The maximum number of retries.
        max_retry_count: u32,
    },
}

/// A callback that receives each [`Progress`] notification.
pub type ProgressHandler<'a> = dyn FnMut(Progress<'_>) + 'a;
