//! Runs the turns of a coding agent, independently of any front end.
//!
//! A process creates one [`Runtime`] and opens any number of [`AgentSession`]s from it. A session
//! runs one turn at a time on the calling thread, reports [`RuntimeEvent`]s to its [`Frontend`],
//! and is cancelled from other threads through its [`SessionController`].
//!
//! The tool calls of a turn are chosen by a model or by the offline router. Both go through the
//! same authorization, execution and logging. All inputs arrive in [`Settings`]: this crate reads
//! no environment variable.
mod agent_state;
mod claude_call;
mod claude_reply;
mod commands;
mod controller;
mod conversation;
mod cost;
mod definition_model;
mod diagnostic;
mod diff_fragment;
mod error;
mod event;
mod event_sink;
mod file_patch;
mod frontend;
mod git_head;
mod grants;
mod hooks;
mod instructions;
mod lifecycle;
mod live_output;
mod mcp;
mod mode_selection;
mod project_history;
mod prompt;
mod reply_text;
mod report;
mod rerun;
mod resume;
mod router;
mod runtime;
mod session;
mod session_usage;
mod settings;
mod shell_command;
mod skill_restrictions;
mod status;
mod subagent;
mod subagent_calls;
mod target;
#[cfg(test)]
mod test_support;
mod tool_filter;
mod tools;
mod turn;

pub use claude_call::{ClaudeCall, convert_to_claude_calls};
pub use claude_reply::{convert_usage, get_stop_reason};
pub use commands::choices::{Choice, ChoiceList};
pub use commands::line::SlashCommand;
pub use commands::output::{CommandOutput, SlashCommandError};
pub use controller::{MessageId, SessionController};
pub use conversation::stored_text::{
    ATTACHMENT_CALL_ID_PREFIX, INTERRUPTED_CALL_MESSAGE, NOT_STARTED_MESSAGE,
};
pub use conversation::workspace_changes::WorkspaceChange;
pub use cost::Cost;
pub use diagnostic::Diagnostic;
pub use diff_fragment::{DiffFragment, list_diff_fragments};
pub use error::{BlockedAction, Error, Result};
pub use event::{EventKind, RuntimeEvent};
pub use file_patch::format_file_patch;
pub use frontend::{ApprovalDecision, ApprovalRequest, Frontend, Question, QuestionOption};
pub use grants::GrantScope;
pub use harness_tools::ClientFileSystem;
pub use hooks::config::{HookCallback, HookCommand, Hooks, ParsedHooks};
pub use hooks::notification::PendingNotification;
pub use hooks::warning::HookWarning;
pub use lifecycle::EndReason;
pub use project_history::{HistoryRequest, ProjectHistory};
pub use prompt::{InlineAttachment, Prompt, SkillInvocation};
pub use reply_text::ReplyTextMasker;
pub use report::{Denial, TurnReport};
pub use rerun::evaluator::{CallEvaluation, CallEvaluator};
pub use rerun::gate::RerunExecution;
pub use resume::ResumeSummary;
pub use router::{RegistryEntry, RouteKind, RouteMatch};
pub use runtime::Runtime;
pub use session::AgentSession;
pub use session_usage::{ModelTotals, SessionUsage};
pub use settings::{SettingSources, Settings};
pub use shell_command::ShellCommandOutput;
pub use status::SessionStatus;
pub use target::SessionTarget;
pub use turn::call_runner::MASKED_ARGUMENTS_NOTE;
pub use turn::offline::{OfflineTurnReport, StepResult};
pub use turn::rerun::{RerunSession, RerunTurn};
