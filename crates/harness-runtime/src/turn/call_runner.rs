//! Runs authorized calls and captures their output. It does not write to the session log.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use harness_core::CancellationToken;
use harness_secrets::Masker;
use harness_session::{RecordedChanges, Recording, RecordingScope, Spool};
use harness_tools::{
    FileVersionTracker, OutputSink, PlannedWrite, Policy, Project, ShellEnvironment, ShellSession,
    Tool, ToolContext, ToolError, ToolOutput,
};

use super::authorizer::AuthorizedCall;
use super::checkpoint::{Checkpointer, ValueWithChanges};
use super::log::TurnLog;
use crate::error::Error;
use crate::event::EventKind;
use crate::event_sink::EventSink;
use crate::hooks::notification::PendingNotification;
use crate::hooks::prior_state::PriorState;
use crate::live_output::ToolOutputWriter;
use crate::rerun::gate::RerunExecution;

/// The last line of the result of a call whose arguments contain a secret.
pub const MASKED_ARGUMENTS_NOTE: &str = "[Your call is shown with a placeholder for each secret. It \
    ran with the real values, and any file that it wrote has them.]";

#[derive(Debug, thiserror::Error)]
#[error("the call did not run, because undo cannot record it: {0}")]
struct RecordingError(#[source] Error);

/// A call whose `ToolInvoked` record is in the log.
pub struct StartedCall<'a> {
    pub tool: &'a dyn Tool,
    pub authorized: AuthorizedCall,
    /// The sequence number of the `ToolInvoked` record.
    pub seq: u64,
    pub recording_scope: Option<RecordingScope>,
    pub prior_state: PriorState,
    /// `Some` for a call that waits for the user.
    pub notification: Option<PendingNotification>,
}

/// A call that has run, and whose result is not yet in the log.
pub struct CompletedCall {
    pub authorized: AuthorizedCall,
    pub seq: u64,
    pub output: ToolOutput,
    pub spool: Spool,
    pub changes: RecordedChanges,
    pub prior_state: PriorState,
    pub duration: Duration,
}

/// Provides each call with its [`ToolContext`]. Concurrent calls share one runner.
pub struct CallRunner<'a> {
    pub project: &'a Project,
    pub masker: &'a Masker,
    pub shell: &'a ShellSession,
    pub events: &'a EventSink,
    pub cancellation: &'a CancellationToken,
    pub checkpointer: Checkpointer,
    /// The names of the variables that commands must not inherit, such as API keys.
    pub hidden_variables: Vec<String>,
    /// The session's directory, in which long outputs are saved.
    pub output_directory: PathBuf,
    /// The number of bytes of each result that the model receives.
    pub max_output_bytes: usize,
    /// `Some` if the calls come from a log.
    pub rerun_execution: Option<RerunExecution>,
}

/// The inputs of a [`ToolContext`] that differ between calls.
struct CallInputs<'a> {
    call: &'a StartedCall<'a>,
    policy: &'a Policy,
    file_versions: &'a FileVersionTracker,
}

impl CallRunner<'_> {
    pub fn to_shell_environment<'a>(&'a self, policy: &'a Policy) -> ShellEnvironment<'a> {
        ShellEnvironment {
            project: self.project,
            policy,
            masker: self.masker,
            shell: self.shell,
            cancellation: self.cancellation,
            hidden_variables: &self.hidden_variables,
            output_directory: Some(&self.output_directory),
        }
    }

    /// Runs `call`. An error becomes the text of a failed result.
    pub fn run_call(
        &self,
        mut call: StartedCall<'_>,
        policy: &Policy,
        log: &TurnLog,
    ) -> CompletedCall {
        let recording_scope = call.recording_scope.take();
        let inputs = CallInputs {
            call: &call,
            policy,
            file_versions: &log.get_conversation().read_file_versions,
        };
        let spool = log.create_spool(call.seq, self.max_output_bytes);
        let call_id = Some(call.authorized.call.id.as_str());
        let mut writer = ToolOutputWriter::new(spool, call_id, self.events, self.masker);
        let start_time = Instant::now();
        let recorded = match recording_scope {
            Some(scope) => self
                .checkpointer
                .record_changes(call.seq, scope, |recording| {
                    self.invoke_tool(&inputs, Some(recording), &mut writer)
                })
                .unwrap_or_else(|error| {
                    ValueWithChanges::without_changes(Err(ToolError::from_failure(RecordingError(
                        error,
                    ))))
                }),
            None => ValueWithChanges::without_changes(self.invoke_tool(&inputs, None, &mut writer)),
        };
        drop(call.notification);
        let mut spool = writer.into_spool();
        let output = recorded.value.unwrap_or_else(|error| {
            drop(write!(spool, "{error}"));
            ToolOutput {
                failed: true,
                ..ToolOutput::default()
            }
        });
        if let Some(unknown) = &call.authorized.ignored_arguments {
            drop(write!(spool, "\n[An argument was ignored: {unknown}.]"));
        }
        // The model sees its call as it was stored, with each secret masked.
        if !output.failed
            && !self
                .masker
                .mask_value(&mut call.authorized.call.args.clone())
                .is_empty()
        {
            drop(write!(spool, "\n{MASKED_ARGUMENTS_NOTE}"));
        }
        let duration = start_time.elapsed();
        self.events.emit_event(EventKind::ToolFinished {
            call_id: &call.authorized.call.id,
            elapsed: duration,
            summary: output.summary.as_deref(),
        });
        CompletedCall {
            authorized: call.authorized,
            seq: call.seq,
            output,
            spool,
            changes: recorded.changes,
            prior_state: call.prior_state,
            duration,
        }
    }

    /// Without a `recording`, the tool's file writes fail, since they could not be undone.
    fn invoke_tool(
        &self,
        inputs: &CallInputs<'_>,
        recording: Option<&Recording<'_>>,
        output: &mut dyn OutputSink,
    ) -> Result<ToolOutput, ToolError> {
        let record_write = |write: PlannedWrite<'_>| {
            let recording = recording.ok_or(io::ErrorKind::Unsupported)?;
            recording
                .record_buffer_write(write.path, write.content, write.unsaved_content)
                .map_err(io::Error::other)
        };
        let authorized = &inputs.call.authorized;
        let client_files = self.events.open_client_files(self.cancellation);
        let mut context = ToolContext {
            project: self.project,
            policy: inputs.policy,
            confinement: authorized.confinement,
            call_seq: inputs.call.seq,
            file_versions: inputs.file_versions,
            hidden_variables: &self.hidden_variables,
            masker: self.masker,
            shell: self.shell,
            cancellation: self.cancellation,
            max_output_bytes: self.max_output_bytes,
            client_files: client_files.as_ref(),
            before_write: &record_write,
            output_directory: Some(&self.output_directory),
            output,
        };
        let tool = inputs.call.tool;
        let args = &authorized.call.args;
        match &self.rerun_execution {
            Some(execution) => execution.run_call(tool, args, &authorized.access, &mut context),
            None => tool.run_call(args, &mut context),
        }
    }
}
