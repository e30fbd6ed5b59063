//! The result of a bisection.

use harness_core::{Event, SessionId, format_primary_argument};
use harness_runtime::format_file_patch;
use harness_secrets::Masker;
use harness_session::{SessionHandle, SessionStates, StepKind};
use serde::Serialize;

use crate::error::Result;

/// How a bisection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BisectOutcome {
    /// The command first fails after a tool call.
    Call,
    /// It first fails after a hook.
    Hook,
    /// It first fails after a turn that version 0.1.0 recorded as a whole.
    Turn,
    /// It first fails after an edit that the session did not make.
    ExternalEdit,
    /// It fails before the first change.
    FailsAtStart,
    /// It passes after the last change.
    PassesAtEnd,
    /// Skipped states leave several possibilities.
    Inconclusive,
    /// The session has no recorded change, so the command did not run.
    NoChanges,
}

impl BisectOutcome {
    /// Whether one change was identified.
    pub fn is_change_found(self) -> bool {
        matches!(
            self,
            Self::Call | Self::Hook | Self::Turn | Self::ExternalEdit
        )
    }
}

/// The change after which a command first fails. Its text is masked.
#[derive(Debug, Serialize)]
pub struct BisectReport {
    /// The session that was searched.
    pub session_id: SessionId,
    /// How the search ended.
    pub outcome: BisectOutcome,
    /// The turn of the change, if the session made it.
    pub turn_index: Option<u64>,
    /// The record at which the change started, if the session made it.
    pub seq: Option<u64>,
    /// For an external edit, the call that it precedes.
    pub before_seq: Option<u64>,
    /// The name of the tool.
    pub tool: Option<String>,
    /// The call's command, path or other primary argument.
    pub argument: Option<String>,
    /// The prompt of the turn.
    pub prompt: Option<String>,
    /// The changed paths, relative to the project root.
    pub files: Vec<String>,
    /// A unified diff of the change.
    pub diff: String,
    /// The command that previews a rewind to just before the change.
    pub rewind_command: Option<String>,
    /// For an inconclusive search, the `seq` or `before_seq` of each possible change.
    pub candidate_seqs: Vec<u64>,
    /// The last lines that the command printed in the first failing state.
    pub output: Option<String>,
    /// The number of states that were tested.
    pub run_count: usize,
    /// Why the tested states may not be exact.
    pub limitations: Vec<String>,
}

impl BisectReport {
    pub(super) fn new(session_id: SessionId) -> Self {
        Self {
            session_id,
            outcome: BisectOutcome::NoChanges,
            turn_index: None,
            seq: None,
            before_seq: None,
            tool: None,
            argument: None,
            prompt: None,
            files: Vec::new(),
            diff: String::new(),
            rewind_command: None,
            candidate_seqs: Vec::new(),
            output: None,
            run_count: 0,
            limitations: Vec::new(),
        }
    }

    /// Sets the result to `states.steps[step_index]`.
    pub(super) fn describe_step(
        &mut self,
        session: &SessionHandle,
        states: &SessionStates,
        step_index: usize,
        masker: &Masker,
    ) -> Result<()> {
        let step = &states.steps[step_index];
        let paths = step.list_paths().into_iter();
        self.files = paths
            .map(|path| masker.to_masked(path.to_string_lossy()))
            .collect();
        let diffs = states.read_diffs(step_index);
        self.diff = diffs
            .iter()
            .map(|diff| format_file_patch(diff, masker))
            .collect();
        if step.kind == StepKind::External {
            self.outcome = BisectOutcome::ExternalEdit;
            self.before_seq = Some(step.seq);
            return Ok(());
        }
        self.outcome = BisectOutcome::Hook;
        self.turn_index = step.turn_index;
        self.seq = Some(step.seq);
        let short_id = self.session_id.get_short_id().to_string();
        let selector = harness_tools::quote_word(&short_id);
        let previous_seq = step.seq.saturating_sub(1);
        self.rewind_command = Some(format!(
            "harness rewind {selector} --to-seq {previous_seq} --files"
        ));
        session.visit_records(|record| match record.event {
            Event::PromptReceived { prompt } if record.turn_index == step.turn_index => {
                self.prompt = Some(masker.to_masked(prompt));
            }
            Event::ToolInvoked { name, args, .. } if record.seq == step.seq => {
                self.outcome = BisectOutcome::Call;
                self.argument =
                    format_primary_argument(&name, &args).map(|text| masker.to_masked(text));
                self.tool = Some(name);
            }
            Event::SnapshotTaken { .. } if record.seq == step.seq => {
                self.outcome = BisectOutcome::Turn
            }
            _ => {}
        })?;
        Ok(())
    }
}
