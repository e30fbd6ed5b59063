//! The errors of the connection, and of one message from the client.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::transport::{ReadError, WriteError};

/// The connection has failed.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// A thread could not be created.
    #[error("the connection could not be started: {0}")]
    Start(#[from] io::Error),
    /// The client has not received all messages.
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// Why a message from the client is rejected. The client receives the text.
#[derive(Debug, thiserror::Error)]
pub(super) enum MessageError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("the message is invalid: {0}")]
    Invalid(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("harness does not support the message type {0}")]
    UnsupportedType(Value),
    #[error("harness does not support the control request {0}")]
    UnsupportedRequest(Value),
    #[error("harness does not support {0}")]
    UnsupportedField(String),
    #[error("`initialize` must be the first message, and cannot be repeated")]
    LateInitialize,
    #[error("the MCP server {0:?} has no valid `command` or `url`")]
    IncompleteServer(String),
    #[error("the message has no content")]
    EmptyPrompt,
    #[error("the message was skipped: the queued prompts exceed {0} MiB")]
    QueueFull(usize),
    #[error("/{0} is not available to a program; use the corresponding option or control request")]
    UnavailableCommand(String),
    #[error("a client can add at most {0} rules")]
    TooManyRules(usize),
    #[error("there is no permission mode {0:?}")]
    UnknownMode(String),
    #[error("bypassPermissions requires the option --allow-dangerously-skip-permissions")]
    BypassNotAllowed,
    #[error(transparent)]
    DisabledMode(#[from] harness_tools::DisabledMode),
    #[error(transparent)]
    InvalidRule(#[from] harness_tools::InvalidRule),
    #[error("a hook with onFailure \"block\" cannot be enforced: {0}")]
    UnenforceableHook(#[source] harness_runtime::HookWarning),
    #[error("`jsonSchema` is invalid: {0}")]
    InvalidSchema(#[from] harness_tools::InvalidSchema),
    #[error(transparent)]
    Runtime(#[from] harness_runtime::Error),
    #[error(transparent)]
    App(#[from] harness_app::Error),
}

/// Deserializes `value`. An error names the path of the invalid field.
pub(super) fn parse_fields<T: DeserializeOwned>(value: Value) -> Result<T, MessageError> {
    Ok(serde_path_to_error::deserialize(value)?)
}
