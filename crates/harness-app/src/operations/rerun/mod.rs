//! Repeats the calls of a recorded session under the current rules, hooks and tools.
//!
//! Invariant: only a temporary directory is written.

mod calls;
mod files;
mod job_ids;
mod recording;
mod relocation;
mod report;
pub mod rules;
mod settings;

use std::ffi::OsStr;

use harness_core::CancellationToken;
use harness_history::{
    ActionKind, CallResult, RecordedAction, RecordedCall, RecordedTurn, SessionTurns,
};
use harness_runtime::{CallEvaluator, Error as RuntimeError, RerunSession, RerunTurn, Settings};
use harness_session::SessionStates;

use self::calls::{CallOutcome, CallRepeater};
use self::files::FileComparer;
use self::job_ids::JobIdMapping;
use self::recording::Recording;
use self::relocation::{RecordedDirectories, RootMapping};
pub use self::report::{
    CallDescription, Difference, Divergence, DivergenceKind, RecordedReason, RerunCall,
    RerunReport, RerunStatus,
};
use self::settings::relocate_settings;
use crate::app::App;
use crate::config::layer::ConfigLayer;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result, check_cancellation};
use crate::temporary_project::TemporaryProject;

const EXTERNAL_SESSION_MESSAGE: &str = "another agent's log has no file contents, so the calls start from \
    the current files, and the resulting files are not compared";
const CURRENT_FILES_MESSAGE: &str =
    "this project has no undo data for the session, so the calls start from the current files";

/// The arguments of [`rerun_session`].
pub struct RerunRequest<'a> {
    /// The mode and rules from flags.
    pub overrides: ConfigLayer,
    /// Whether the text of each result must match too.
    pub compares_output: bool,
    /// Kills the running command, and ends the rerun.
    pub cancellation: &'a CancellationToken,
}

/// Repeats the session or bundle `selector` in a temporary copy, until the first divergence.
pub fn rerun_session(
    app: &App,
    selector: &str,
    request: RerunRequest<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<RerunReport> {
    let Recording {
        session,
        mut states,
    } = Recording::read_recording(app, selector, diagnostics)?;
    let mut settings = app.load_settings(request.overrides, diagnostics)?;
    require_sandbox(&settings, &session)?;
    let mut limitations = Vec::new();
    if let Some(states) = &mut states {
        for script in settings.hooks.iter_script_paths() {
            if let Ok(path) = script.strip_prefix(app.get_project_root()) {
                states.retain_current_file(path);
            }
        }
        limitations.clone_from(&states.limitations);
    } else if iter_calls(&session).any(|call| call.is_external) {
        limitations.push(EXTERNAL_SESSION_MESSAGE.into());
    } else {
        limitations.push(CURRENT_FILES_MESSAGE.into());
    }
    let mut copy = create_copy(app, &session, states.as_ref(), request.cancellation)?;
    limitations.extend(copy.list_limitations());
    relocate_settings(&mut settings, &copy);

    let mut rerun_session = RerunSession::new(settings, request.cancellation);
    let mut runner = SessionRunner {
        app,
        files: FileComparer::new(&mut copy, states.as_ref(), app.get_masker()),
        calls: list_calls(app, &session),
        call_index: 0,
        job_ids: JobIdMapping::default(),
        compares_output: request.compares_output,
        cancellation: request.cancellation,
    };
    let mut divergence = None;
    for turn in &session.turns {
        let directories = RecordedDirectories::from_location(
            &turn.location,
            session.cwd.as_deref(),
            app.get_project(),
        );
        divergence = runner.repeat_turn(&mut rerun_session, turn, &directories)?;
        if divergence.is_some() {
            break;
        }
    }
    let calls = runner.calls;
    limitations.extend(rerun_session.close_session());

    let mapping = RootMapping::new(copy.get_root(), app.get_project_root());
    let clean_text = |text: &mut String| *text = app.get_masker().to_masked(mapping.map_text(text));
    if let Some(Divergence { difference, .. }) = &mut divergence {
        let descriptions = [&mut difference.expected, &mut difference.actual];
        for text in descriptions
            .into_iter()
            .chain(&mut difference.allow_rules)
            .chain(&mut difference.files)
        {
            clean_text(text);
        }
        // A rule for the copy and one for the project are now equal.
        difference.allow_rules.dedup();
    }
    for limitation in &mut limitations {
        clean_text(limitation);
        diagnostics.report_diagnostic(Diagnostic::InexactState(limitation.clone()));
    }
    Ok(RerunReport {
        selector: session.selector,
        matched_count: calls
            .iter()
            .filter(|call| call.status == RerunStatus::Matched)
            .count(),
        recorded_count: calls
            .iter()
            .filter(|call| matches!(call.status, RerunStatus::Recorded(_)))
            .count(),
        divergence,
        calls,
        limitations,
    })
}

fn iter_calls(session: &SessionTurns) -> impl Iterator<Item = &RecordedCall> {
    session.turns.iter().flat_map(RecordedTurn::iter_calls)
}

/// Fails if a command or a hook would run, and there is no sandbox.
fn require_sandbox(settings: &Settings, session: &SessionTurns) -> Result<()> {
    let evaluator = CallEvaluator::from_settings(settings);
    let runs_command = settings.hooks.iter_commands().next().is_some()
        || iter_calls(session).any(|call| evaluator.translate_call(&call.call).name == "Bash");
    if runs_command && let Some(reason) = settings.policy.get_sandbox_unavailable_reason() {
        return Err(Error::RerunWithoutSandbox(reason.to_string()));
    }
    Ok(())
}

fn create_copy(
    app: &App,
    session: &SessionTurns,
    states: Option<&SessionStates>,
    cancellation: &CancellationToken,
) -> Result<TemporaryProject> {
    let first_location = session.turns.first().map(|turn| &turn.location);
    let directories = first_location.map(|location| {
        RecordedDirectories::from_location(location, session.cwd.as_deref(), app.get_project())
    });
    // A recorded command has no quotes around a root that needed none.
    let is_plain_name = |name: &&OsStr| {
        let bytes = name.as_encoded_bytes();
        !bytes.starts_with(b".")
            && bytes
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte))
    };
    let root_name = directories
        .as_ref()
        .and_then(|directories| directories.root.file_name())
        .filter(is_plain_name);
    TemporaryProject::create_copy(
        app,
        states.unwrap_or(&SessionStates::default()),
        root_name,
        cancellation,
    )
}

fn list_calls(app: &App, session: &SessionTurns) -> Vec<RerunCall> {
    let mut calls = Vec::new();
    for turn in &session.turns {
        for action in turn
            .actions
            .iter()
            .filter(|action| action.as_call().is_some())
        {
            calls.push(RerunCall {
                description: describe_action(app, turn, action),
                status: RerunStatus::NotRun,
            });
        }
    }
    calls
}

fn describe_action(app: &App, turn: &RecordedTurn, action: &RecordedAction) -> CallDescription {
    match action.as_call() {
        Some(call) => CallDescription::from_call(
            &call.call,
            turn.turn_index,
            action.seqs.start,
            app.get_masker(),
        ),
        None => CallDescription::from_hook_event("Stop", turn.turn_index, action.seqs.start),
    }
}

struct SessionRunner<'a> {
    app: &'a App,
    files: FileComparer<'a>,
    calls: Vec<RerunCall>,
    /// The index in `calls` of the next call.
    call_index: usize,
    job_ids: JobIdMapping,
    compares_output: bool,
    cancellation: &'a CancellationToken,
}

impl SessionRunner<'_> {
    fn repeat_turn(
        &mut self,
        session: &mut RerunSession,
        turn: &RecordedTurn,
        directories: &RecordedDirectories,
    ) -> Result<Option<Divergence>> {
        let mapping = RootMapping::new(&directories.root, self.files.copy.get_root());
        self.files.apply_changes_before(turn.seqs.start)?;
        let mut rerun_turn = match session.start_turn(&turn.prompt, &directories.cwd) {
            Ok(rerun_turn) => rerun_turn,
            Err(RuntimeError::BlockedByHook { reason, .. }) => {
                check_cancellation(self.cancellation)?;
                return Ok(Some(Divergence {
                    description: CallDescription::from_hook_event(
                        "UserPromptSubmit",
                        turn.turn_index,
                        turn.seqs.start,
                    ),
                    difference: Difference::new(
                        DivergenceKind::Decision,
                        describe_block(None),
                        describe_block(Some(&reason)),
                    ),
                }));
            }
            Err(error) => return Err(error.into()),
        };
        // The end of the actions that overlap the current one. Files are compared only after all of them.
        let mut end_seq = None;
        for (index, action) in turn.actions.iter().enumerate() {
            if end_seq.is_none() {
                self.files.apply_changes_before(action.seqs.start)?;
            }
            let mut difference = self.repeat_action(&mut rerun_turn, action, &mapping)?;
            check_cancellation(self.cancellation)?;
            end_seq = end_seq.max(Some(action.seqs.end));
            let next_action = turn.actions.get(index + 1);
            self.files.requires_scan |= next_action.is_none();
            if difference.is_none()
                && let Some(seq) = end_seq
                    .take_if(|seq| next_action.is_none_or(|action| action.seqs.start >= *seq))
            {
                difference = self.files.compare_state(seq, &mapping.to_inverse())?;
            }
            if let Some(difference) = difference {
                if action.as_call().is_some() {
                    self.calls[self.call_index - 1].status = RerunStatus::Diverged;
                }
                return Ok(Some(Divergence {
                    description: describe_action(self.app, turn, action),
                    difference,
                }));
            }
        }
        rerun_turn.finish_turn()?;
        Ok(None)
    }

    fn repeat_action(
        &mut self,
        turn: &mut RerunTurn<'_>,
        action: &RecordedAction,
        mapping: &RootMapping,
    ) -> Result<Option<Difference>> {
        match &action.kind {
            ActionKind::Call(call) => self.repeat_call(turn, call, mapping),
            ActionKind::Stop {
                answer,
                block_reason,
            } => {
                let actual_reason = turn.run_stop_hooks(answer)?;
                self.files.requires_scan = true;
                if actual_reason.is_some() == block_reason.is_some() {
                    return Ok(None);
                }
                let expected = describe_block(block_reason.as_deref());
                Ok(Some(Difference::new(
                    DivergenceKind::Decision,
                    expected,
                    describe_block(actual_reason.as_deref()),
                )))
            }
        }
    }

    fn repeat_call(
        &mut self,
        turn: &mut RerunTurn<'_>,
        call: &RecordedCall,
        mapping: &RootMapping,
    ) -> Result<Option<Difference>> {
        let mut repeater = CallRepeater {
            job_ids: &mut self.job_ids,
            mapping,
            masker: self.app.get_masker(),
            compares_output: self.compares_output,
        };
        let repeated_call = repeater.repeat_call(turn, call)?;
        self.files.requires_scan |= repeated_call.has_run_hook;
        let status = &mut self.calls[self.call_index].status;
        self.call_index += 1;
        let expected_output = match &call.result {
            CallResult::Completed(output) => Some(output),
            CallResult::Missing | CallResult::Denied { .. } => None,
        };
        match repeated_call.outcome {
            CallOutcome::Diverged(difference) => return Ok(Some(*difference)),
            CallOutcome::Recorded(reason) => {
                *status = RerunStatus::Recorded(reason);
                self.files.takes_recorded_changes |= reason == RecordedReason::Interrupted
                    || expected_output.is_some_and(|output| !output.changed_paths.is_empty());
            }
            CallOutcome::Matched(actual_output) => {
                *status = RerunStatus::Matched;
                if let Some((expected, actual)) = expected_output.zip(actual_output)
                    && !call.is_external
                {
                    return Ok(self.files.add_call_changes(expected, &actual));
                }
            }
        }
        Ok(None)
    }
}

fn describe_block(reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("blocked by a hook: {reason}"),
        None => "not blocked".into(),
    }
}
