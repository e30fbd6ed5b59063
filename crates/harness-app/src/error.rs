//! The errors that use cases return.

use std::io;
use std::path::PathBuf;

use harness_core::text::format_count;
use harness_core::{CancellationToken, SessionId};
use harness_history::SelectError;
use harness_history::audit::AuditError;
use harness_interop::handoff::HandoffError;
use harness_interop::kept::KeptError;
use harness_session::Problem;
use harness_tools::DisabledMode;
use harness_tools::mcp::LoginError;

use crate::config::error::ConfigError;
use crate::config::layer::ConfigSource;

/// The result of a use case.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a use case failed. Each message includes that of its source.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An operation on a store failed.
    #[error(transparent)]
    Store(#[from] harness_session::Error),
    /// A turn could not run.
    #[error(transparent)]
    Runtime(#[from] harness_runtime::Error),
    /// An audit could not be read or corrected.
    #[error(transparent)]
    Audit(#[from] AuditError),
    /// A session could not be written for another agent.
    #[error(transparent)]
    Handoff(#[from] HandoffError),
    /// A kept copy could not be removed or restored.
    #[error(transparent)]
    Kept(#[from] KeptError),
    /// A search query is not a valid pattern.
    #[error(transparent)]
    Pattern(#[from] regex::Error),
    /// An I/O operation without a single path failed.
    #[error("io error: {0}")]
    Io(#[from] io::Error),
    /// A file or directory that the user named cannot be read.
    #[error("{}: {source}", .path.display())]
    File {
        /// The path as the user gave it.
        path: PathBuf,
        /// The failure.
        source: io::Error,
    },
    /// The list for `models update` cannot be used.
    #[error("{location}: {source}")]
    ModelList {
        /// The path or URL of the list.
        location: String,
        /// The failure.
        source: ModelListError,
    },
    /// An agent's home, as the user named it, is not a directory.
    #[error("{} is not a directory", .0.display())]
    InvalidAgentHome(PathBuf),
    /// The directory to prune is not a directory.
    #[error("{} is not a directory", .0.display())]
    InvalidPruneDirectory(PathBuf),
    /// An agent's home was given for a use case that reads several agents.
    #[error("--home needs --agent, to say whose home it is")]
    HomeWithoutAgent,
    /// The use case needs the user's home directory.
    #[error("there is no home directory")]
    NoHomeDirectory,
    /// The project's default store is a symbolic link.
    #[error("{} is a symbolic link, which in a cloned repository can point anywhere", .0.display())]
    SymlinkedStore(PathBuf),

    /// A configuration file cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// An ask or deny rule could never match.
    #[error("{config_source}: the rule {rule} names no tool")]
    RuleWithoutTool {
        /// Where the rule is from.
        config_source: ConfigSource,
        /// The rule's text.
        rule: String,
    },
    /// The configured mode is disabled by a settings file.
    #[error(transparent)]
    DisabledMode(#[from] DisabledMode),

    /// An MCP server cannot be added, removed or logged in to.
    #[error(transparent)]
    Mcp(#[from] McpError),

    /// A selector is the id of a session in another project's store.
    #[error("{source}")]
    SessionInOtherProject {
        /// The session's id.
        id: SessionId,
        /// The root of the other project.
        project: PathBuf,
        /// The error of this project's store.
        source: Box<harness_session::Error>,
    },
    /// An `AGENT:ID` selector matches none of that agent's sessions, or several.
    #[error("{source}")]
    AgentSelector {
        /// The agent's name.
        agent: String,
        /// Why no session was selected.
        source: SelectError,
    },
    /// The session to delete belongs to another agent, and has no kept copy.
    #[error("session not found: {0} has no kept copy, and an original is never deleted")]
    NoKeptCopy(String),
    /// A selector is a path that does not exist.
    #[error("session not found: {0}: no such file or directory")]
    PathNotFound(String),
    /// A selector is a path in no known format.
    #[error("nothing in {0} was understood as a session")]
    UnknownFormat(String),
    /// A selector is the path of a `.json` file that cannot be parsed.
    #[error("nothing in {path} was understood as a session: {source}")]
    InvalidJson {
        /// The selector.
        path: String,
        /// The syntax error.
        source: serde_json::Error,
    },
    /// A selector is a directory without hansard logs.
    #[error("{0} is not a session: it contains no *.jsonl files")]
    EmptySessionDirectory(String),
    /// A selector is the directory of a store.
    #[error("{0} is a store, not a session")]
    SelectorIsStore(String),
    /// The file of the selected session cannot be read.
    #[error("{0}")]
    UnreadableSession(Box<Problem>),

    /// No record of the resumed session has this UUID.
    #[error("the session has no message with the UUID {0}")]
    MessageNotFound(String),
    /// An id was given for a session that is continued, and so already has one.
    #[error("--session-id needs --fork-session when another session is continued")]
    SessionIdWithoutFork,

    /// Cancellation was requested.
    #[error("interrupted")]
    Interrupted,

    /// A range of lines starts after the end of its file.
    #[error("line {start_line} is after the end of {}, which has {}", .path.display(), format_count(*.line_count, "line"))]
    LineOutOfRange {
        /// The path as the user gave it.
        path: PathBuf,
        /// The first line of the range.
        start_line: usize,
        /// The number of lines in the file.
        line_count: usize,
    },
    /// A rerun has a command or a hook to run, and the sandbox is unavailable for this reason.
    #[error("rerun runs commands and hooks only in the sandbox, which is unavailable: {0}")]
    RerunWithoutSandbox(String),

    /// A head hash was given for a session that has no hash chain.
    #[error("--head needs a harness session: this one has no hash chain")]
    NoHashChain,
    /// A message to add to a session is blank.
    #[error("the message is empty")]
    EmptyMessage,
    /// The text to redact is in neither the session nor a related one.
    #[error("that text is not in session {0}")]
    TextNotInSession(SessionId),
}

/// Fails with [`Error::Interrupted`] if `cancellation` has been requested.
pub(crate) fn check_cancellation(cancellation: &CancellationToken) -> Result<()> {
    if cancellation.is_requested() {
        return Err(Error::Interrupted);
    }
    Ok(())
}

/// Why an operation on an MCP server failed.
#[derive(Debug, thiserror::Error)]
pub enum McpError {
    /// The name of a new server has a character that a tool's name cannot have.
    #[error("the server name {0:?} is invalid: use only letters, digits, `-` and `_`")]
    InvalidName(String),
    /// The entry of a new server has a value of the wrong type.
    #[error("the server's entry is invalid: {0}")]
    InvalidEntry(#[source] serde_json::Error),
    /// The entry of a new server does not say how to reach it.
    #[error("a server needs a `command`, or an HTTP `url` with the type `http` or `sse`")]
    IncompleteEntry,
    /// The file already has a server of that name.
    #[error("{} already has the MCP server {server_name}", .path.display())]
    AlreadyExists {
        /// The server's name.
        server_name: String,
        /// The file.
        path: PathBuf,
    },
    /// A secret would be written to a file that others receive.
    #[error("`{key}` contains a secret, and {} is shared through git", .path.display())]
    SharedSecret {
        /// The key in the server's entry.
        key: String,
        /// The file.
        path: PathBuf,
    },
    /// A file of the project is a symbolic link to a path outside it.
    #[error("{} leads outside the project", .0.display())]
    OutsideProject(PathBuf),
    /// No server has that name.
    #[error("there is no MCP server {0}")]
    NotFound(String),
    /// The server is defined by a project that is not trusted.
    #[error("the MCP server {0} is not trusted")]
    Untrusted(String),
    /// The server is defined only in `.claude.json`.
    #[error("the MCP server {0} is in Claude Code's .claude.json, which harness does not edit")]
    DefinedByClaude(String),
    /// Several scopes have a server of that name.
    #[error("the MCP server {0} is in several scopes")]
    AmbiguousScope(String),
    /// A login or a logout failed.
    #[error(transparent)]
    Login(#[from] LoginError),
}

/// Why a model list cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ModelListError {
    /// It cannot be read, or is too large.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// The request failed.
    #[error(transparent)]
    Request(#[from] Box<ureq::Error>),
    /// The response is not a success.
    #[error("the server returned HTTP {0}")]
    Status(ureq::http::StatusCode),
    /// Its content is invalid.
    #[error(transparent)]
    Content(#[from] harness_catalog::InvalidList),
}
