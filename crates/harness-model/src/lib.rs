//! The client for model APIs: three wire formats, streaming, and retries.
//!
//! A [`Client`] takes a provider-independent conversation and returns one complete reply. A stream
//! that is truncated or fails yields no reply, so none of its tool calls can run.
//!
//! Environment variables are parameters, so one process can serve several environments.

mod client;
mod connection_pool;
mod context_window;
mod credential;
mod dialect;
mod endpoint;
mod error;
mod error_body;
mod headers;
mod http;
mod media;
mod preset;
mod profile;
mod provider;
mod recovery;
mod request;
mod request_body;
mod request_size;
mod retry;
mod selection;
mod sse;
mod stream;
mod surrogates;
mod token_command;
mod tool_cache;
mod transport;
mod web_search;

pub use client::Client;
pub use connection_pool::ConnectionPool;
pub use credential::{API_KEY_VARIABLE, Credential};
pub use dialect::{OmissionReason, OmittedTool, limit_effort, prepare_tool_encoding};
pub use endpoint::Endpoint;
pub use error::{ConnectionError, Error, ErrorDetails, StreamError, TokenCommandError};
pub use headers::{CustomHeaders, HeaderError, HeaderTable};
pub use profile::{
    CallIdFormat, ImageLimits, LimitSource, ProviderProfile, ReasoningFormat, RequestEnvelope,
};
pub use provider::{Provider, Providers};
pub use recovery::{
    BudgetCheck, RepairContext, RepairedReply, create_text_repair, omit_content,
    remove_latest_reasoning,
};
pub use request::{Progress, ProgressHandler, Request};
pub use selection::{AvailableModel, ModelSelection, SelectionError};
pub use stream::ReplyStream;
pub use web_search::{SearchError, SearchQuery, SearchReport, SearchSource, search_web};
