//! Resolves the text that selects a session: in this store, in another agent's home, or at a path.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use harness_core::SessionId;
use harness_core::input::decode_to_utf8;
use harness_history::audit::{HansardSource, list_segment_files};
use harness_history::{
    AgentKind, Conversation, ReadDiagnostics, SessionRequest, SourceSession, find_session,
};
use harness_interop::{detect_session, is_session_directory};
use harness_session::{
    AccessMode, Error as StoreError, KnownStore, ReadReport, Selector, SelectorResolution,
    SessionDescriptor, SessionFile, SessionHandle, SessionMetadata, Source, Store, StoreSource,
    describe_session_file,
};
use serde::de::IgnoredAny;

use crate::app::App;
use crate::diagnostic::{
    Diagnostic, DiagnosticSink, MAX_LISTED_PROBLEM_COUNT, report_corrupt_sessions,
    require_readable_session,
};
use crate::error::{Error, Result};
use crate::sources::{list_agent_names, open_source, open_stores};

/// A session of any agent, with the source that reads it.
pub struct ResolvedSession {
    source: Box<dyn Source>,
    descriptor: SessionDescriptor,
    /// Set if the session is in a harness store.
    pub(crate) native_session: Option<SessionHandle>,
}

impl ResolvedSession {
    pub(crate) fn from_native_session(app: &App, session: SessionHandle) -> Self {
        let metadata = SessionMetadata {
            cwd: Some(app.get_project_root().display().to_string()),
            is_subagent: session.get_id().get_parent_call_seq().is_some(),
            ..SessionMetadata::default()
        };
        let descriptor = SessionDescriptor {
            metadata,
            ..describe_session_file(&session, SessionFile::Log)
        };
        let source = StoreSource::from_store(
            Store::from_session(&session),
            app.get_project_root().to_owned(),
        );
        Self {
            source: Box::new(source),
            descriptor,
            native_session: Some(session),
        }
    }

    /// Opens another agent's session, or a hansard directory, at `path`.
    pub(crate) fn from_external_path(app: &App, path: &Path) -> Option<Self> {
        if let Some(session) = detect_session(path, app.get_environment().get_variables()) {
            return Some(Self {
                source: Box::new(session.source),
                descriptor: session.descriptor,
                native_session: None,
            });
        }
        let directory = path.canonicalize().ok()?;
        if is_session_directory(&directory) || list_segment_files(&directory).ok()?.is_empty() {
            return None;
        }
        let id = directory.file_stem()?.to_string_lossy().into_owned();
        Some(Self {
            source: Box::new(HansardSource),
            descriptor: SessionDescriptor::from_path(id, directory),
            native_session: None,
        })
    }

    pub(crate) fn get_source_session(&self) -> SourceSession<'_> {
        SourceSession::new(&*self.source, self.descriptor.clone())
    }

    /// Returns `AGENT:ID`, which selects the session from any directory.
    pub fn format_selector(&self) -> String {
        self.get_source_session().format_selector()
    }

    pub(crate) fn get_descriptor(&self) -> &SessionDescriptor {
        &self.descriptor
    }

    /// Returns the session's id if it is in the store of `app`.
    pub(crate) fn get_local_id(&self, app: &App) -> Option<&SessionId> {
        let session = self.native_session.as_ref()?;
        let store = Store::from_session(session);
        // A store that exists only in its backup has no directory, so its path is compared.
        let directory = app.context.resolve_real_path(store.get_directory());
        let local_directory = app.context.resolve_real_path(app.store.get_directory());
        (directory == local_directory).then(|| session.get_id())
    }

    /// Reads the records that are not rewound, unmasked. Fails if the file is unreadable.
    pub(crate) fn read_conversation(
        &self,
        diagnostics: &dyn DiagnosticSink,
    ) -> Result<Conversation> {
        let conversation = Conversation::from_session(&self.get_source_session());
        report_read_problems(&conversation.read_report, diagnostics)?;
        Ok(conversation)
    }
}

/// Reports the problems and warnings in `read_report`. Fails if the session is unreadable.
pub(crate) fn report_read_problems(
    read_report: &ReadReport,
    diagnostics: &dyn DiagnosticSink,
) -> Result<()> {
    let mut read_diagnostics = ReadDiagnostics::default();
    read_diagnostics.add_report(read_report.clone());
    require_readable_session(read_diagnostics, diagnostics)?;
    for warning in read_report.warnings.iter().take(MAX_LISTED_PROBLEM_COUNT) {
        diagnostics.report_diagnostic(Diagnostic::ReadProblem(warning.clone()));
    }
    Ok(())
}

/// A session in one of the user's stores, which can be the backup of a removed project.
pub(crate) struct KnownSession {
    pub known_store: KnownStore,
    pub id: SessionId,
}

impl KnownSession {
    pub fn get_handle(&self) -> SessionHandle {
        self.known_store.store.get_session(&self.id)
    }
}

/// Parses `text`, and recognizes `AGENT:ID` for each agent whose sessions can be read.
pub(crate) fn parse_selector(text: &str) -> Result<Selector> {
    let is_agent_name = |name: &str| list_agent_names().any(|agent| agent == name);
    Ok(Selector::parse_with_agents(text, is_agent_name)?)
}

/// Returns the selector that finds the native session `id` in any store.
pub(crate) fn format_native_selector(id: &SessionId) -> String {
    format!("{}:{id}", AgentKind::NATIVE_NAME)
}

/// Whether `text` has the form `AGENT:ID`, with a known agent.
pub fn is_agent_selector(text: &str) -> bool {
    matches!(parse_selector(text), Ok(Selector::Agent { .. }))
}

/// Resolves `selector` in the store of `app`.
pub fn resolve_local_session(
    app: &App,
    selector: &str,
    access_mode: AccessMode,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionHandle> {
    let resolution = app.store.resolve_session(&selector.parse()?, access_mode);
    open_resolved_session(app, resolution, diagnostics)
}

/// Opens the session in `resolution`, and reports the corrupt sessions that were skipped. If the
/// session is in another project, the error names that project.
fn open_resolved_session(
    app: &App,
    resolution: harness_session::Result<SelectorResolution>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionHandle> {
    let error = match resolution {
        Ok(resolution) => {
            report_corrupt_sessions(resolution.corrupt_sessions, diagnostics);
            return Ok(app.store.get_session(&resolution.id));
        }
        Err(error) => error,
    };
    if let StoreError::NotFound(selector) = &error {
        // The requested label may be in a file that cannot be read.
        if let Ok(listing) = app.store.list_sessions() {
            report_corrupt_sessions(listing.corrupt_sessions, diagnostics);
        }
        if let Some(KnownSession { known_store, id }) = find_session_in_other_stores(app, selector)
        {
            return Err(Error::SessionInOtherProject {
                id,
                project: known_store.project_root,
                source: Box::new(error),
            });
        }
    }
    Err(error.into())
}

/// Finds the session whose complete id is `selector`, if it is not in the store of `app`.
pub(crate) fn find_session_in_other_stores(app: &App, selector: &str) -> Option<KnownSession> {
    let id: SessionId = selector.trim_prefix("harness:").parse().ok()?;
    if !id.is_ulid_or_uuid() || app.store.contains_session(&id) {
        return None;
    }
    let stores = app.find_all_stores();
    let known_store = stores
        .iter_stores()
        .find(|known_store| known_store.store.contains_session(&id))?;
    Some(KnownSession {
        known_store: known_store.clone(),
        id,
    })
}

/// Like [`resolve_local_session`], but also finds a session in the backup of a removed project.
pub(crate) fn resolve_local_or_orphaned_session(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<KnownSession> {
    if let Some(session) = find_session_in_other_stores(app, selector)
        && session.known_store.is_orphaned
    {
        if session.known_store.has_moved_copy(&session.id) {
            diagnostics.report_diagnostic(Diagnostic::MovedProjectHasCopy {
                project: session.known_store.project_root.clone(),
                id: session.id.clone(),
            });
        }
        return Ok(session);
    }
    let session = resolve_local_session(app, selector, AccessMode::Change, diagnostics)?;
    Ok(KnownSession {
        known_store: KnownStore {
            store: app.store.clone(),
            project_root: app.get_project_root().to_owned(),
            is_orphaned: false,
        },
        id: session.get_id().clone(),
    })
}

/// Resolves `selector` to a session of any agent.
pub(crate) fn resolve_any_session(
    app: &App,
    selector: &str,
    access_mode: AccessMode,
    diagnostics: &dyn DiagnosticSink,
) -> Result<ResolvedSession> {
    resolve_in_agent_home(
        app,
        selector,
        access_mode,
        app.agent_home.as_deref(),
        diagnostics,
    )
}

/// Like [`resolve_any_session`], with `agent_home` in place of the one that `app` was opened with.
pub(crate) fn resolve_in_agent_home(
    app: &App,
    text: &str,
    access_mode: AccessMode,
    agent_home: Option<&Path>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<ResolvedSession> {
    let selector = parse_selector(text)?;
    if let Selector::Agent { agent, id } = &selector {
        return resolve_agent_session(app, agent, id.as_deref(), agent_home);
    }
    // A label or id in the store takes precedence over a file with the same name.
    let resolution = app.store.resolve_session(&selector, access_mode);
    if let Err(StoreError::NotFound(_)) = resolution {
        let path = app.get_environment().resolve_path(text);
        if !text.is_empty() && path.exists() {
            return open_session_path(app, &path).ok_or_else(|| create_format_error(text, &path));
        }
        if matches!(selector, Selector::Text(_)) && text.contains('/') {
            return Err(Error::PathNotFound(text.to_owned()));
        }
    }
    let session = open_resolved_session(app, resolution, diagnostics)?;
    Ok(ResolvedSession::from_native_session(app, session))
}

/// Explains why no reader accepts `path`, which the user has given as `selector`.
fn create_format_error(selector: &str, path: &Path) -> Error {
    if path
        .extension()
        .is_some_and(|extension| extension == "json")
        && path.is_file()
        && let Ok(file) = File::open(path)
        && let Err(source) =
            serde_json::from_reader::<_, IgnoredAny>(BufReader::new(decode_to_utf8(file)))
    {
        let path = selector.to_owned();
        return Error::InvalidJson { path, source };
    }
    Error::UnknownFormat(selector.to_owned())
}

fn open_session_path(app: &App, path: &Path) -> Option<ResolvedSession> {
    match app.store.find_session_by_path(path) {
        Some(session) => Some(ResolvedSession::from_native_session(app, session)),
        None => ResolvedSession::from_external_path(app, path),
    }
}

/// Finds the session of `agent` that matches `id_fragment`, or else its latest session.
fn resolve_agent_session(
    app: &App,
    agent: &str,
    id_fragment: Option<&str>,
    agent_home: Option<&Path>,
) -> Result<ResolvedSession> {
    let is_native = AgentKind::from_name(agent) == AgentKind::Native;
    let restriction = app.source_restriction.as_ref();
    let is_project_only = restriction.is_some_and(|restriction| restriction.project.is_some());
    // If several stores have a copy, this project's takes precedence.
    if is_native
        && !is_project_only
        && agent_home.is_none()
        && let Some(Ok(id)) = id_fragment.map(str::parse)
        && app.store.contains_session(&id)
    {
        return Ok(ResolvedSession::from_native_session(
            app,
            app.store.get_session(&id),
        ));
    }
    let source = open_source(app, agent, agent_home)?;
    let request = match id_fragment {
        Some(fragment) => SessionRequest::IdFragment(fragment),
        None => SessionRequest::Latest {
            project: app.get_project_root(),
        },
    };
    let descriptor = find_session(&*source, request)
        .map_err(|source| Error::AgentSelector {
            agent: agent.to_owned(),
            source,
        })?
        .descriptor;
    let mut native_session = None;
    if is_native {
        let store = open_stores(app, agent_home).open_store(&descriptor);
        native_session = Some(store.get_session(&descriptor.get_session_id()));
    }
    Ok(ResolvedSession {
        source,
        descriptor,
        native_session,
    })
}
