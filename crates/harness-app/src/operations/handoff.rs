//! Writes into other agents' homes: a session to resume, or skills that restore sessions.

use std::path::{Path, PathBuf};

use harness_interop::get_default_home;
use harness_interop::handoff::{self, HandoffTarget};
use harness_interop::skills::{self, InstallMode, SkillInstallation};
use harness_session::AccessMode;
use harness_tools::{quote_path_word, quote_word};
use serde::Serialize;

use super::import::read_usage_records;
use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};
use crate::selector::{ResolvedSession, resolve_in_agent_home};
use crate::sources::open_external_source;

/// A session that was written for another agent.
#[derive(Debug, Serialize)]
pub struct HandoffReport {
    /// The name of that agent.
    pub agent: &'static str,
    /// The session's id in that agent.
    pub session_id: String,
    /// The file that was written.
    pub path: String,
    /// A shell command line that resumes the session.
    pub command: String,
}

/// Writes the masked conversation of a session in the format of `target`. A kept session of
/// `target` itself is restored instead, if possible.
pub fn hand_off_session(
    app: &App,
    selector: &str,
    target: HandoffTarget,
    diagnostics: &dyn DiagnosticSink,
) -> Result<HandoffReport> {
    // The agent home of `app` is the target's, not the origin's.
    let session = resolve_in_agent_home(app, selector, AccessMode::Read, None, diagnostics)?;
    if let Some(report) = restore_kept_session(app, &session, target, diagnostics)? {
        return Ok(report);
    }
    let conversation = session.read_conversation(diagnostics)?;
    let target_home = find_target_home(app, target)?;
    let working_directory = match conversation
        .read_report
        .metadata
        .cwd
        .as_deref()
        .map(Path::new)
    {
        Some(directory) if directory.is_absolute() && directory.is_dir() => directory,
        _ => &app.get_project().cwd,
    };
    let handoff = handoff::write_handoff(
        target,
        &target_home,
        working_directory,
        &mut conversation.iter_records().map(|record| {
            let mut record = record?;
            app.get_masker().mask_event(&mut record.event);
            Ok(record)
        }),
    )?;
    if let Some(state_directory) = app.get_environment().get_state_directory()
        && let Ok(id) = handoff.session_id.parse()
        && let Err(error) = handoff::save_imported_usage(
            &state_directory,
            target.get_agent(),
            &id,
            &read_usage_records(&session),
        )
    {
        diagnostics.report_diagnostic(Diagnostic::UsageNotSaved(error));
    }

    let mut command = format!("cd {} && ", quote_path_word(working_directory));
    if app.agent_home.is_some() {
        command += &format!(
            "{}={} ",
            handoff.home_variable,
            quote_path_word(&target_home)
        );
    }
    command += &handoff.resume_command.join(" ");
    let report = HandoffReport {
        agent: target.get_name(),
        session_id: handoff.session_id,
        path: handoff.path.to_string_lossy().into_owned(),
        command,
    };
    diagnostics.report_diagnostic(Diagnostic::WroteHandoff {
        path: handoff.path,
        omitted_content: conversation.omissions,
    });
    Ok(report)
}

/// Returns `None` if `target` could not resume the original files of `session`.
fn restore_kept_session(
    app: &App,
    session: &ResolvedSession,
    target: HandoffTarget,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Option<HandoffReport>> {
    let descriptor = session.get_descriptor();
    let Some(original_path) = &descriptor.metadata.original_path else {
        return Ok(None);
    };
    if app.agent_home.is_some()
        || descriptor.metadata.is_subagent
        || !target.has_self_contained_sessions()
    {
        return Ok(None);
    }
    let directory = session.get_source_session().read_working_directory();
    let directory = directory.map_or_default(PathBuf::from);
    if !directory.is_absolute() || !directory.is_dir() {
        return Ok(None);
    }
    for home in open_external_source(app, target.get_agent(), None).get_kept_homes() {
        if home.restore_session(descriptor)? {
            diagnostics.report_diagnostic(Diagnostic::RestoredKeptSession(original_path.clone()));
            // The id is part of a file name, which can contain any character.
            let id = quote_word(&descriptor.id);
            let resume_command = target.format_resume_command(&id).join(" ");
            return Ok(Some(HandoffReport {
                agent: target.get_name(),
                session_id: descriptor.id.clone(),
                path: original_path.display().to_string(),
                command: format!("cd {} && {resume_command}", quote_path_word(&directory)),
            }));
        }
    }
    Ok(None)
}

/// Installs the restore skills into each agent home that exists.
pub fn install_skills(app: &App, mode: InstallMode) -> Result<Vec<SkillInstallation>> {
    let variables = app.get_environment().get_variables();
    Ok(skills::install_skills(get_user_home(app)?, variables, mode))
}

fn get_user_home(app: &App) -> Result<&Path> {
    app.get_project()
        .user_home
        .as_deref()
        .ok_or(Error::NoHomeDirectory)
}

fn find_target_home(app: &App, target: HandoffTarget) -> Result<PathBuf> {
    let environment = app.get_environment();
    let home = match &app.agent_home {
        Some(home) => home.clone(),
        None => get_default_home(
            target.get_agent(),
            get_user_home(app)?,
            environment.get_variables(),
        ),
    };
    Ok(std::path::absolute(environment.resolve_path(home))?)
}
