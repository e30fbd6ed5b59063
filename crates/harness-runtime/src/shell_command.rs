//! `!command`: a shell command that the user runs directly, and whose output the model receives.

use std::time::{Duration, Instant};

use harness_core::{CancellationToken, Event, ToolCall};
use harness_session::{Appender, Spool, TurnTarget};
use harness_tools::{Confinement, FileVersionTracker, Registry, ToolContext};
use serde_json::json;

use crate::agent_state::AgentState;
use crate::claude_call::convert_to_claude_calls;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::frontend::ApprovalDecision;
use crate::live_output::ToolOutputWriter;

/// One hour. The user is present, and can cancel the command earlier.
const COMMAND_TIMEOUT_MS: u64 = 3_600_000;

/// The result of a shell command that the user ran.
#[derive(Clone, Debug)]
pub struct ShellCommandOutput {
    /// The masked output. After a failure, its last line is the reason.
    pub text: String,
    /// Whether the command ran and did not fail.
    pub is_success: bool,
    /// How long the command ran.
    pub elapsed: Duration,
}

impl ShellCommandOutput {
    fn from_error(message: String) -> Self {
        Self {
            text: message,
            is_success: false,
            elapsed: Duration::ZERO,
        }
    }
}

/// Runs `command_line` and returns its output. No permission rule applies, but a command that
/// modifies the store requires approval.
///
/// The command and its output are appended to the log of an existing `target`, and otherwise to
/// `pending_events`.
pub fn run_shell_command(
    agent: &AgentState,
    target: &TurnTarget,
    command_line: &str,
    pending_events: &mut Vec<Event>,
    cancellation: &CancellationToken,
) -> Result<ShellCommandOutput> {
    if !authorize_command(agent, command_line, cancellation) {
        return Ok(ShellCommandOutput::from_error("It was not run.".into()));
    }
    let settings = &agent.settings;
    // The log is opened first, so that it can be restored if the command deletes the store.
    let appender = match target {
        TurnTarget::Existing(id) => Some(Appender::open_log(
            &settings.store.get_session(id),
            Some(cancellation),
        )?),
        TurnTarget::New | TurnTarget::Fork(_) => None,
    };
    let output = run_bash_tool(agent, command_line, cancellation);
    // The user's command is no reason to start a spare shell in the next turn.
    agent.shell.stop_spare_shells();
    let event = Event::ContextAdded {
        text: format!(
            "[The user ran a shell command]\n$ {command_line}\n{}",
            output.text
        ),
    };
    match appender {
        Some(mut appender) => {
            appender.append_events(&settings.user, [event])?;
            for message in appender.take_notices() {
                agent
                    .events
                    .emit_diagnostic(&Diagnostic::StoreWarning { message });
            }
        }
        None => pending_events.push(event),
    }
    Ok(output)
}

fn authorize_command(
    agent: &AgentState,
    command_line: &str,
    cancellation: &CancellationToken,
) -> bool {
    let policy = &agent.settings.policy;
    let Some(reason) = policy.detect_store_modification(command_line) else {
        return true;
    };
    let call = ToolCall::new("", "Bash", json!({"command": command_line}));
    let claude_calls = convert_to_claude_calls(&call, &agent.settings.project);
    let request = agent
        .events
        .create_approval_request(&call, &claude_calls, &reason);
    match agent.events.request_approval(&request, cancellation) {
        Some(
            ApprovalDecision::AllowOnce
            | ApprovalDecision::AllowForSession
            | ApprovalDecision::AllowAlways,
        ) => true,
        Some(ApprovalDecision::AllowWithInput { input, .. }) => input == call.args,
        Some(ApprovalDecision::Deny { .. } | ApprovalDecision::DenyAndInterrupt { .. }) | None => {
            false
        }
    }
}

/// Returns the masked output of `command_line`, or the error that prevented it from running.
fn run_bash_tool(
    agent: &AgentState,
    command_line: &str,
    cancellation: &CancellationToken,
) -> ShellCommandOutput {
    let settings = &agent.settings;
    let masker = settings.store.get_masker();
    let spool = Spool::new_without_file(masker);
    let mut output = ToolOutputWriter::new(spool, None, &agent.events, masker);
    let mut context = ToolContext {
        project: &settings.project,
        policy: &settings.policy,
        confinement: Confinement::None,
        call_seq: 0,
        file_versions: &FileVersionTracker::default(),
        hidden_variables: &settings.providers.list_key_variables(),
        masker,
        shell: &agent.shell,
        cancellation,
        max_output_bytes: Spool::MAX_INLINE_BYTES,
        client_files: None,
        before_write: &|_| Ok(()),
        output_directory: None,
        output: &mut output,
    };
    let args = json!({"command": command_line, "timeout": COMMAND_TIMEOUT_MS});
    let start_time = Instant::now();
    let mut is_success = false;
    if let Some(bash) = Registry::with_builtin_tools().get_tool("Bash") {
        match bash.run_call(&args, &mut context) {
            Ok(result) => is_success = !result.failed,
            Err(error) => return ShellCommandOutput::from_error(error.to_string()),
        }
    }
    ShellCommandOutput {
        text: output.into_spool().into_output().text,
        is_success,
        elapsed: start_time.elapsed(),
    }
}
