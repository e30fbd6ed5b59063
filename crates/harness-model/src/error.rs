//! The errors of a model request. Each message includes its source, because logs store only text.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

/// A request yielded no reply.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's cancellation token was set.
    #[error("interrupted")]
    Cancelled,
    /// The request exceeds the context window. The caller must shorten the conversation.
    #[error("the conversation does not fit the model's context: {message}")]
    ContextOverflow {
        /// The provider's message.
        message: String,
        /// The size of the context window in tokens, if the server reported it.
        context_window: Option<u64>,
    },
    /// The provider accepts a request without the conversation, but no repair of the conversation.
    /// The caller must replace it with a summary.
    #[error(transparent)]
    HistoryRejected(Box<Self>),
    /// The provider rejects the current prompt even without the conversation.
    #[error("the prompt was rejected; rephrase it to continue the session: {0}")]
    PromptRejected(#[source] Box<Self>),
    /// The discarded replies have reached the caller's cost limit, so no further attempt is made.
    #[error("the cost limit was reached before a reply was complete")]
    BudgetExhausted,
    /// The server requested a longer delay before a retry than the client waits.
    #[error("{source} (it requested a retry after {} s, which is too long to wait)", delay.as_secs())]
    RetryDelayTooLong {
        /// The requested delay.
        delay: Duration,
        /// The error of the attempt.
        source: Box<Self>,
    },
    /// The provider reported a permanent error inside a stream.
    #[error("the provider rejected the request: {message}")]
    Rejected {
        /// The provider's message.
        message: String,
        /// The machine-readable parts of the error.
        details: ErrorDetails,
    },
    /// The response exceeds the size limit.
    #[error("the reply exceeds the limit of {} MiB", max_bytes >> 20)]
    ReplyTooLarge {
        /// The limit.
        max_bytes: usize,
    },
    /// An HTTP error that no other variant covers.
    #[error("the provider returned status {status}: {message}")]
    Status {
        /// The HTTP status code.
        status: u16,
        /// The provider's message.
        message: String,
        /// The machine-readable parts of the error.
        details: ErrorDetails,
    },
    /// A quota or spending limit is exhausted, so a retry would fail too.
    #[error("the account is out of credit: {message}")]
    Billing {
        /// The provider's message.
        message: String,
    },
    /// The response failed after its headers had arrived.
    #[error("the response stream failed: {0}")]
    Stream(#[from] StreamError),
    /// No response headers arrived.
    #[error("cannot reach {destination}: {source}")]
    Connection {
        /// The host, with its port if the URL has one, and the variable that selects a proxy.
        destination: String,
        /// The transport's error.
        source: ConnectionError,
    },
    /// The TLS handshake failed, usually because the certificate is not trusted.
    #[error("no secure connection to {destination}: {source}")]
    Tls {
        /// The host, with its port if the URL has one, and the variable that selects a proxy.
        destination: String,
        /// The transport's error.
        source: ConnectionError,
    },
    /// The response is a redirect. Following it would send the API key to another URL.
    #[error("the server sent a redirect, which is not followed; set the base URL to its target")]
    Redirect,
    /// The response is HTML instead of an event stream.
    #[error("the server sent a web page; check the base URL")]
    HtmlResponse,
    /// The URL or a header is not valid in HTTP.
    #[error("the API key or the base URL is not valid in an HTTP request: {0}")]
    InvalidRequest(#[source] ureq::http::Error),
    /// The provider's `token_command` produced no token.
    #[error("the token command failed: {0}")]
    TokenCommand(#[from] TokenCommandError),
}

/// The machine-readable parts of a provider's error.
#[derive(Clone, Debug, Default)]
pub struct ErrorDetails {
    /// The error's code, type and status, in lowercase and separated by spaces.
    pub(crate) codes: String,
    /// The path of the request parameter that is at fault.
    pub(crate) parameter: Option<String>,
    pub(crate) retry_delay: Option<Duration>,
}

/// Why a response stream failed.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    /// Reading the body failed.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// The body ended before the final event.
    #[error("the stream ended early")]
    Truncated,
    /// The data of an event cannot be parsed.
    #[error("an event is not JSON: {0}")]
    InvalidEvent(#[source] serde_json::Error),
    /// The body delivered nothing, or only keep-alive messages.
    #[error("the reply made no progress for {} s", timeout.as_secs())]
    Stalled {
        /// The timeout that expired.
        timeout: Duration,
    },
    /// The provider reported a transient error inside the stream.
    #[error("{message}")]
    Provider {
        /// The provider's message.
        message: String,
        /// The delay that the provider requested before a retry.
        retry_delay: Option<Duration>,
    },
}

/// Why no response headers arrived.
#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    /// A socket operation failed.
    #[error(transparent)]
    Io(io::Error),
    /// The server accepted the request and then sent nothing.
    #[error("no data arrived for {minutes} minutes")]
    IdleTimeout {
        /// The timeout that expired.
        minutes: u64,
    },
    /// Any other error of the HTTP client.
    #[error(transparent)]
    Http(Box<ureq::Error>),
}

/// Why a `token_command` produced no token.
#[derive(Debug, thiserror::Error)]
pub enum TokenCommandError {
    /// The shell could not be started.
    #[error(transparent)]
    Spawn(#[from] io::Error),
    /// The command failed or printed nothing.
    #[error("{status} {stderr}")]
    NoToken {
        /// Its exit status.
        status: ExitStatus,
        /// The start of its standard error.
        stderr: String,
    },
    /// The command did not exit within this timeout.
    #[error("it timed out after {0:?}, and was killed")]
    TimedOut(Duration),
    /// The command prompted for input.
    #[error("it waited for the terminal, as for a password, and was killed; run it manually first")]
    BlockedOnTerminal,
    /// The command printed more than this number of bytes.
    #[error("its output exceeds {0} bytes")]
    OutputTooLarge(usize),
}

impl Error {
    /// Wraps the `message` of a transient error that the provider sent inside a stream.
    pub(crate) fn from_stream_message(message: impl Into<String>) -> Self {
        Self::Stream(StreamError::Provider {
            message: message.into(),
            retry_delay: None,
        })
    }

    /// Whether a firewall or a moderation gateway may have blocked the content of the request. An
    /// API reports a bad credential as JSON instead.
    pub(crate) fn is_gateway_block(&self) -> bool {
        matches!(self, Self::Status { status: 403, message, details }
            if message.starts_with('<') || message.contains("moderation") || details.is_policy_violation())
    }

    /// Whether the provider objects to the content of the request, so that only a different
    /// request can succeed.
    pub fn is_rejection(&self) -> bool {
        match self {
            Self::ContextOverflow { .. } | Self::HistoryRejected(_) | Self::PromptRejected(_) => {
                true
            }
            Self::Status { status: 403, .. } => self.is_gateway_block(),
            Self::Rejected { details, .. }
            | Self::Status {
                status: 400 | 413 | 415 | 422,
                details,
                ..
            } => !details.is_access_failure(),
            // Gateways and chat templates report unsupported content with these statuses.
            Self::Status {
                status: 404 | 500,
                message,
                ..
            } => {
                let message = message.to_lowercase();
                message.contains("image") || message.contains("must alternate")
            }
            _ => false,
        }
    }
}
