//! The error of a command: what happened, the exit status, and what to do next.

use std::fmt::Display;
use std::io;

use harness_app::selector::is_agent_selector;
use harness_app::{Error as AppError, McpError, list_agent_names};
use harness_core::text::quote_path;
use harness_history::audit::AuditError;
use harness_model::{Error as ModelError, SelectionError};
use harness_runtime::{Error as RuntimeError, SlashCommandError};
use harness_session::Error as StoreError;
use itertools::Itertools;

use crate::exit_status::ExitStatus;

const MODEL_SETUP_HINT: &str = "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a model:
    harness ask --model ollama/NAME \"PROMPT\"
    harness ask --api chat --base-url URL --model NAME \"PROMPT\"
    (that server's key goes in HARNESS_API_KEY)
To choose from a list and save the choice, run `harness` on a terminal.";

pub type CommandResult<T = ExitStatus> = Result<T, CommandError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandErrorKind {
    /// The arguments are invalid.
    Usage,
    /// The arguments are valid, and the operation failed.
    Failure,
    /// The user or a signal cancelled the operation.
    Cancelled,
}

#[derive(Debug)]
pub struct CommandError {
    pub kind: CommandErrorKind,
    /// Only its own message is printed, because each library's message includes its sources.
    pub source: anyhow::Error,
    pub hints: Vec<String>,
}

impl CommandError {
    fn new(kind: CommandErrorKind, source: impl Into<anyhow::Error>, hint: Option<String>) -> Self {
        Self {
            kind,
            source: source.into(),
            hints: hint.into_iter().collect(),
        }
    }

    pub fn from_failure(source: impl Into<anyhow::Error>) -> Self {
        Self::new(CommandErrorKind::Failure, source, None)
    }

    pub fn from_usage_error(source: impl Into<anyhow::Error>) -> Self {
        Self::new(CommandErrorKind::Usage, source, None)
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    pub fn get_exit_status(&self) -> ExitStatus {
        match self.kind {
            CommandErrorKind::Usage => ExitStatus::Usage,
            CommandErrorKind::Failure => ExitStatus::Failure,
            CommandErrorKind::Cancelled => ExitStatus::Interrupted,
        }
    }
}

impl From<AppError> for CommandError {
    fn from(error: AppError) -> Self {
        let kind = match &error {
            AppError::Runtime(error) if error.is_cancellation() => CommandErrorKind::Cancelled,
            AppError::Interrupted => CommandErrorKind::Cancelled,
            AppError::Audit(AuditError::UnknownUser { .. })
            | AppError::EmptyMessage
            | AppError::EmptySessionDirectory(_)
            | AppError::HomeWithoutAgent
            | AppError::InvalidPruneDirectory(_)
            | AppError::Mcp(
                McpError::IncompleteEntry | McpError::InvalidEntry(_) | McpError::InvalidName(_),
            )
            | AppError::LineOutOfRange { .. }
            | AppError::NoHashChain
            | AppError::PathNotFound(_)
            | AppError::Pattern(_)
            | AppError::RuleWithoutTool { .. }
            | AppError::SessionIdWithoutFork
            | AppError::SelectorIsStore(_) => CommandErrorKind::Usage,
            _ => CommandErrorKind::Failure,
        };
        let hint = get_app_hint(&error);
        Self::new(kind, error, hint)
    }
}

impl From<StoreError> for CommandError {
    fn from(error: StoreError) -> Self {
        AppError::from(error).into()
    }
}

impl From<RuntimeError> for CommandError {
    fn from(error: RuntimeError) -> Self {
        AppError::from(error).into()
    }
}

impl From<io::Error> for CommandError {
    fn from(error: io::Error) -> Self {
        AppError::from(error).into()
    }
}

impl From<SlashCommandError> for CommandError {
    fn from(error: SlashCommandError) -> Self {
        Self::from_failure(error)
    }
}

pub fn format_repair_hint(id: impl Display) -> String {
    format!("`harness repair {id}` rebuilds it, and `harness session-delete {id}` removes it")
}

fn get_app_hint(error: &AppError) -> Option<String> {
    Some(match error {
        AppError::Store(error) | AppError::Runtime(RuntimeError::Store(error)) => {
            get_store_hint(error)?
        }
        AppError::Runtime(error) => get_model_hint(error)?.into(),
        AppError::AgentSelector { agent, .. } => {
            format!("`harness restore list --all --agent {agent}` lists them")
        }
        AppError::Mcp(error) => get_mcp_hint(error)?,
        AppError::RerunWithoutSandbox(_) => {
            "run `harness doctor`, or use --rules-only, which runs nothing".into()
        }
        AppError::RuleWithoutTool { .. } => "`harness tools` lists them".into(),
        AppError::SelectorIsStore(directory) => {
            format!("name one of its sessions, or run `harness verify --all --store {directory}`")
        }
        AppError::SessionInOtherProject { id, project, .. } => format!(
            "it ran in {}; commands that read it take `harness:{id}`, \
             and `harness ask -r {id}` continues it here",
            quote_path(project)
        ),
        AppError::SymlinkedStore(_) => {
            "name the store with --store DIR, or move all stores with HARNESS_HOME".into()
        }
        _ => return None,
    })
}

fn get_mcp_hint(error: &McpError) -> Option<String> {
    Some(match error {
        McpError::AlreadyExists { server_name, .. } => {
            format!("to replace it, run `harness mcp remove {server_name}` first")
        }
        McpError::AmbiguousScope(_) => "select one with --scope local, project or user".into(),
        McpError::DefinedByClaude(server_name) => format!(
            "run `claude mcp remove {server_name}`, or disable it only for harness with \
             `enabled = false` under [mcp_servers.{server_name}] in ~/.config/harness/config.toml"
        ),
        McpError::NotFound(_) => "`harness mcp list` lists them".into(),
        McpError::SharedSecret { .. } => {
            "refer to a variable, in single quotes as in '${API_KEY}', or use --scope local".into()
        }
        McpError::Untrusted(_) => {
            "`harness trust --dry-run` lists the project's settings, and `harness trust` applies them".into()
        }
        _ => return None,
    })
}

fn get_store_hint(error: &StoreError) -> Option<String> {
    Some(match error {
        StoreError::NotFound(selector) => get_not_found_hint(selector),
        StoreError::Io { source, .. } => get_store_io_hint(source.kind())?.into(),
        StoreError::AmbiguousLabel { .. } | StoreError::AmbiguousId { .. } => {
            "use one of those ids".into()
        }
        StoreError::Busy { id, .. } => format!(
            "wait for it to end; to continue in a copy meanwhile, \
             run `harness ask -r {id} --fork`"
        ),
        StoreError::Corrupt(session) | StoreError::LatestUnknown(session) => {
            format_repair_hint(&session.id)
        }
        StoreError::Unrecoverable(id) => format!("`harness session-delete {id}` removes it"),
        StoreError::NewerFormat { .. } => "upgrade harness".into(),
        StoreError::TooManyIndexes { .. } => {
            "give --limit or --tail, or use `harness transcript-gap-ranges`".into()
        }
        StoreError::AlreadyExists(id) => {
            format!("to replace it, run `harness session-delete {id}` first")
        }
        _ => return None,
    })
}

fn get_not_found_hint(selector: &str) -> String {
    if is_agent_selector(selector) {
        format!(
            "this command takes only this store's sessions; \
             `harness session-import {selector}` copies one in"
        )
    } else if selector.contains(':') && !selector.starts_with("label:") {
        format!("the agents are {}", list_agent_names().join(", "))
    } else {
        "`harness sessions` lists them; `harness ask` or `harness bootstrap` starts one".into()
    }
}

fn get_store_io_hint(kind: io::ErrorKind) -> Option<&'static str> {
    Some(match kind {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            "if the store cannot be written, name another with --store DIR, \
             or move all with HARNESS_HOME"
        }
        io::ErrorKind::StorageFull => {
            "what was stored is intact; free some space, as with `harness prune --older-than 30d`"
        }
        _ => return None,
    })
}

fn get_model_hint(error: &RuntimeError) -> Option<&'static str> {
    Some(match error {
        RuntimeError::ModelSelection(
            SelectionError::NoModel | SelectionError::NoProvider { .. },
        ) => MODEL_SETUP_HINT,
        RuntimeError::Model(ModelError::Status {
            status: 401 | 403, ..
        }) => "check the key; `harness doctor` shows which one is used",
        RuntimeError::Model(ModelError::Status { status: 404, .. }) => {
            "check the model's name and the base URL, which usually ends in /v1"
        }
        RuntimeError::Model(ModelError::ContextOverflow { .. }) => {
            "shorten the prompt, or use a model with a larger context"
        }
        RuntimeError::Model(_) => "the session is saved; `harness ask -c \"go on\"` continues it",
        _ => return None,
    })
}
