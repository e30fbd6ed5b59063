//! Finds the first change of a session after which a command fails.

mod report;
mod search;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use harness_core::CancellationToken;
use harness_secrets::Masker;
use harness_session::{AccessMode, SessionStates, StateStep};
use harness_tools::{ProcessExit, run_process};

pub use self::report::{BisectOutcome, BisectReport};
use self::search::StateSearch;
pub use self::search::Verdict;
use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};
use crate::selector::resolve_local_session;
use crate::temporary_project::TemporaryProject;

/// As in `git bisect run`.
const SKIP_EXIT_STATUS: i32 = 125;
/// The statuses with which a shell reports a program that is not executable, or not found.
const NOT_STARTED_EXIT_STATUSES: [i32; 2] = [126, 127];
const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_OUTPUT_LINE_COUNT: usize = 20;
const UNMOUNTED_COPY_MESSAGE: &str = "bubblewrap cannot mount the copy over the project, so a tool that \
    has stored the project's absolute path elsewhere still uses the real files";

/// The arguments of [`bisect_session`].
pub struct BisectRequest<'a> {
    /// The program and its arguments.
    pub command: &'a [OsString],
    /// Kills the command, and ends the search.
    pub cancellation: &'a CancellationToken,
    /// Receives each verdict, and the step that its state follows. That is `None` at the start.
    pub report_progress: &'a dyn Fn(Option<&StateStep>, Verdict),
}

/// Runs a command in a temporary copy of the project, in the states of a session in this store.
pub fn bisect_session(
    app: &App,
    selector: &str,
    request: &BisectRequest<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<BisectReport> {
    let session = resolve_local_session(app, selector, AccessMode::Read, diagnostics)?;
    let mut states = SessionStates::read_states(&session, app.get_project_root())?;
    retain_named_files(app, request.command, &mut states);
    let mut report = BisectReport::new(session.get_id().clone());
    add_limitations(app, &mut report, states.limitations.clone(), diagnostics);
    if states.steps.is_empty() {
        return Ok(report);
    }

    let mut project = TemporaryProject::open_mounted_copy(app, &states, request.cancellation)?;
    if !project.is_mounted() {
        add_limitations(
            app,
            &mut report,
            vec![UNMOUNTED_COPY_MESSAGE.into()],
            diagnostics,
        );
    }
    let mut search = StateSearch::new(states.steps.len());
    let mut has_command_started = false;
    while let Some(state_index) = search.select_next_index() {
        project.set_state(&states, state_index)?;
        let mut output = OutputTail::default();
        let verdict = match project.create_command(app, request.command) {
            Some(command) => {
                let exit = run_process(
                    command,
                    Duration::MAX,
                    request.cancellation,
                    &mut output,
                    /* error_output */ None,
                )?;
                has_command_started |= !matches!(
                    exit,
                    ProcessExit::Exited(status) if NOT_STARTED_EXIT_STATUSES.contains(&status)
                );
                classify_exit(exit)?
            }
            None => Verdict::Skipped,
        };
        // Each failure precedes the earlier ones in the session.
        if verdict == Verdict::Failed {
            report.output = Some(output.format_last_lines(app.get_masker()));
        }
        report.run_count += 1;
        search.record_verdict(state_index, verdict);
        let step = state_index.checked_sub(1).map(|index| &states.steps[index]);
        (request.report_progress)(step, verdict);
    }
    add_limitations(app, &mut report, project.list_limitations(), diagnostics);
    if report.output.is_some() && !has_command_started {
        diagnostics.report_diagnostic(Diagnostic::ProgramNotStarted);
    }

    let step_count = states.steps.len();
    match (
        search.find_last_passed_index(),
        search.find_first_failed_index(),
    ) {
        (Some(passed_index), _) if passed_index == step_count => {
            report.outcome = BisectOutcome::PassesAtEnd
        }
        (_, Some(0)) => report.outcome = BisectOutcome::FailsAtStart,
        (Some(passed_index), Some(failed_index)) if passed_index + 1 == failed_index => {
            report.describe_step(&session, &states, passed_index, app.get_masker())?;
        }
        (passed_index, failed_index) => {
            let steps =
                &states.steps[passed_index.unwrap_or(0)..failed_index.unwrap_or(step_count)];
            report.outcome = BisectOutcome::Inconclusive;
            report.candidate_seqs = steps.iter().map(|step| step.seq).collect();
            report.candidate_seqs.dedup();
        }
    }
    Ok(report)
}

fn add_limitations(
    app: &App,
    report: &mut BisectReport,
    limitations: Vec<String>,
    diagnostics: &dyn DiagnosticSink,
) {
    for limitation in limitations {
        report
            .limitations
            .push(app.get_masker().to_masked(&limitation));
        diagnostics.report_diagnostic(Diagnostic::InexactState(limitation));
    }
}

/// Keeps the files that `command` names in all states, if they were committed after the session.
fn retain_named_files(app: &App, command: &[OsString], states: &mut SessionStates) {
    let project = app.get_project();
    for argument in command {
        let argument = argument.to_string_lossy();
        let words = argument.split(|character: char| {
            character.is_whitespace() || ";&|()<>'\":=".contains(character)
        });
        for word in words.chain([argument.as_ref()]) {
            if let Ok(path) = project
                .resolve_path(word)
                .lexical
                .strip_prefix(&project.root)
            {
                states.retain_new_file(path);
            }
        }
    }
}

fn classify_exit(exit: ProcessExit) -> Result<Verdict> {
    match exit {
        ProcessExit::Exited(0) => Ok(Verdict::Passed),
        ProcessExit::Exited(SKIP_EXIT_STATUS) => Ok(Verdict::Skipped),
        ProcessExit::Cancelled => Err(Error::Interrupted),
        ProcessExit::BlockedOnTerminal => {
            Err(io::Error::other("the command tried to use the terminal").into())
        }
        _ => Ok(Verdict::Failed),
    }
}

/// The last [`MAX_OUTPUT_BYTES`] of a command's output.
#[derive(Default)]
struct OutputTail {
    bytes: VecDeque<u8>,
    is_truncated: bool,
}

impl OutputTail {
    fn format_last_lines(self, masker: &Masker) -> String {
        let text = masker.to_masked(String::from_utf8_lossy_owned(self.bytes.into()));
        // A truncated line can start with a part of a secret, which is not recognized.
        let lines: Vec<_> = text.lines().skip(usize::from(self.is_truncated)).collect();
        lines[lines.len().saturating_sub(MAX_OUTPUT_LINE_COUNT)..].join("\n")
    }
}

impl Write for OutputTail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.extend(bytes);
        let excess_length = self.bytes.len().saturating_sub(MAX_OUTPUT_BYTES);
        self.bytes.drain(..excess_length);
        self.is_truncated |= excess_length > 0;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
