//! Replays and verifies a session. A hansard directory is read as it is; any other is converted.

use std::path::PathBuf;

use harness_core::{AGENT_AUTHOR, Event, SessionId};
use harness_history::audit::{self, AuditIndex, Replay, ReplayOptions, Verification};
use harness_interop::is_session_directory;
use harness_session::{
    AccessMode, Error as StoreError, Scope, SessionHandle, SourceRecord, Store, operations,
    read_records_with_subagents,
};
use rayon::prelude::*;

use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};
use crate::selector::{ResolvedSession, resolve_any_session};

/// The number of problems that [`report_corruption`] reports. `verify` lists all of them.
const MAX_LISTED_PROBLEM_COUNT: usize = 20;

/// The result of verifying every session in a store.
#[derive(Debug, Default)]
pub struct StoreVerification {
    /// One for each session that could be checked.
    pub verifications: Vec<Verification>,
    /// One for each session that could not.
    pub errors: Vec<Error>,
}

/// Whether a converted session retains the outputs of its calls, which are the bulk of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ToolOutputs {
    Retained,
    Removed,
}

/// Reads a session's events, with their causes.
pub fn load_replay(
    app: &App,
    selector: &str,
    options: ReplayOptions,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Replay> {
    read_replay(app, selector, options, ToolOutputs::Retained, diagnostics)
}

/// Like [`load_replay`], for statistics: the outputs of calls can be empty.
pub fn load_replay_without_outputs(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Replay> {
    read_replay(
        app,
        selector,
        ReplayOptions::default(),
        ToolOutputs::Removed,
        diagnostics,
    )
}

fn read_replay(
    app: &App,
    selector: &str,
    options: ReplayOptions,
    tool_outputs: ToolOutputs,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Replay> {
    let audit_index = match find_hansard_directory(app, selector)? {
        Some(directory) if audit::list_segment_files(&directory)?.is_empty() => {
            return Err(Error::EmptySessionDirectory(selector.to_owned()));
        }
        Some(directory) => audit::read_hansard_directory(&directory)?,
        None => convert_session(
            app,
            &resolve_any_session(app, selector, AccessMode::Read, diagnostics)?,
            tool_outputs,
        ),
    };
    Ok(Replay::from_index(audit_index, options)?)
}

/// Reports the lines of the replayed session that could not be read.
pub fn report_corruption(replay: &Replay, diagnostics: &dyn DiagnosticSink) {
    let index = &replay.index;
    let problems = index.read_problems.iter().take(MAX_LISTED_PROBLEM_COUNT);
    for problem in problems.cloned().chain(index.find_table_problem()) {
        diagnostics.report_diagnostic(Diagnostic::ReadProblem(problem));
    }
}

/// Checks that a session's log is complete. For a harness session, this includes its hash chain,
/// its other files, and that the chain contains `expected_head`.
pub fn verify_session(
    app: &App,
    selector: &str,
    expected_head: Option<&str>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Verification> {
    let mut integrity = None;
    let audit_index = match find_hansard_directory(app, selector)? {
        Some(directory) => audit::read_hansard_directory(&directory)?,
        None => {
            let session = resolve_any_session(app, selector, AccessMode::Read, diagnostics)?;
            if let Some(native_session) = &session.native_session {
                integrity = Some(operations::check_integrity(native_session, expected_head)?);
            }
            convert_session(app, &session, ToolOutputs::Removed)
        }
    };
    if expected_head.is_some() && integrity.is_none() {
        return Err(Error::NoHashChain);
    }
    Ok(audit::verify_session(audit_index, integrity))
}

/// Verifies all sessions in the store in parallel, including corrupt ones.
pub fn verify_all_sessions(
    app: &App,
    diagnostics: &dyn DiagnosticSink,
) -> Result<StoreVerification> {
    let listing = app.store.list_sessions()?;
    let mut ids: Vec<&SessionId> = listing
        .sessions
        .iter()
        .map(|summary| &summary.session_id)
        .collect();
    ids.extend(listing.corrupt_sessions.iter().map(|session| &session.id));
    let results: Vec<_> = ids
        .into_par_iter()
        .map(|id| verify_session(app, id.as_str(), None, diagnostics))
        .collect();
    let mut report = StoreVerification::default();
    for result in results {
        match result {
            Ok(verification) => report.verifications.push(verification),
            Err(error) => report.errors.push(error),
        }
    }
    Ok(report)
}

/// Returns the directory that `selector` names, unless it is another agent's session or the
/// selector also matches a session in the store.
fn find_hansard_directory(app: &App, selector: &str) -> Result<Option<PathBuf>> {
    let directory = app.get_environment().resolve_path(selector);
    if selector.is_empty() || !directory.is_dir() || is_session_directory(&directory) {
        return Ok(None);
    }
    let resolution = app
        .store
        .resolve_session(&selector.parse()?, AccessMode::Read);
    if !matches!(resolution, Err(StoreError::NotFound(_))) {
        return Ok(None);
    }
    if Store::is_store_directory(&directory) {
        return Err(Error::SelectorIsStore(selector.to_owned()));
    }
    Ok(Some(directory))
}

fn has_active_turn(session: &SessionHandle) -> bool {
    let active_turns = Store::from_session(session).list_active_turns();
    active_turns
        .iter()
        .any(|turn| turn.session_id == *session.get_id())
}

/// Converts the masked records of `session` to audit events.
pub(super) fn convert_session(
    app: &App,
    session: &ResolvedSession,
    tool_outputs: ToolOutputs,
) -> AuditIndex {
    let native_session = session.native_session.as_ref();
    // Checked before and after the read, because a turn can start or end during it.
    let was_running = native_session.is_some_and(has_active_turn);
    let source_session = session.get_source_session();
    let descriptor = session.get_descriptor();
    let agent = source_session.source.get_agent();
    let mut audit_index = audit::convert_records(agent, &descriptor.id, &descriptor.path, |sink| {
        let mut forward_record = |mut source_record: SourceRecord| {
            let record = &mut source_record.record;
            if tool_outputs == ToolOutputs::Removed {
                record.event.remove_tool_output();
            }
            app.get_masker().mask_event(&mut record.event);
            // A subagent's prompt is written by the parent agent, on the user's behalf.
            if descriptor.metadata.is_subagent
                && matches!(record.event, Event::PromptReceived { .. })
            {
                record.author = format!("{AGENT_AUTHOR} for {}", record.author);
            }
            sink(source_record);
        };
        match native_session {
            Some(native_session) => {
                read_records_with_subagents(native_session, &mut forward_record)
            }
            None => source_session.read_records(Scope::Full, &mut forward_record),
        }
    });
    audit_index.is_running = was_running || native_session.is_some_and(has_active_turn);
    audit_index
}
