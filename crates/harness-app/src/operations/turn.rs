//! Opens a session for turns with a model.

use std::sync::Arc;

use harness_core::SessionId;
use harness_runtime::{AgentSession, Frontend, SessionTarget, Settings};
use harness_session::{
    AccessMode, Error as StoreError, RewindTarget, Selector, Store, TurnTarget, operations,
};

use super::history::recall::RecallHistory;
use super::import::ensure_local_session;
use crate::app::App;
use crate::config::claude_flags::ClaudeFlags;
use crate::config::layer::ConfigLayer;
use crate::config::loader::{LoadedSettings, load_settings};
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};
use crate::message_uuid::find_message_seq;
use crate::selector::{
    ResolvedSession, find_session_in_other_stores, format_native_selector, resolve_any_session,
};

/// [`list_recent_prompts`] reads this many sessions.
const PROMPT_HISTORY_SESSION_COUNT: usize = 10;

/// The history that a session starts from.
#[derive(Default)]
pub enum SessionOrigin {
    /// An empty history.
    #[default]
    New,
    /// A session in this store.
    Local(SessionId),
    /// A session from [`find_resumable_session`]. It is copied into this store if necessary.
    Resolved(Box<ResolvedSession>),
}

/// Which session to open.
#[derive(Default)]
pub struct SessionRequest {
    /// The history to start from.
    pub origin: SessionOrigin,
    /// Whether to continue in a copy of the origin.
    pub is_fork: bool,
    /// A label from [`harness_session::parse_label`], which is set with the first turn.
    pub label: Option<String>,
    /// The id of a new session or of a fork. `None` generates one.
    pub new_id: Option<SessionId>,
    /// The origin is rewound to the record with this [`crate::format_message_uuid`].
    pub last_message_uuid: Option<String>,
}

/// Resolves `selector` to a session of any agent. A complete id also matches in other projects.
pub fn find_resumable_session(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<ResolvedSession> {
    let selector = match find_session_in_other_stores(app, selector) {
        Some(session) => format_native_selector(&session.id),
        None => selector.to_owned(),
    };
    resolve_any_session(app, &selector, AccessMode::Change, diagnostics)
}

/// Like [`find_resumable_session`], but returns `None` if `text` is better treated as a search
/// query: it is empty, or selects no session or several.
pub fn find_session_by_text(
    app: &App,
    text: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Option<ResolvedSession>> {
    if text.is_empty() {
        return Ok(None);
    }
    match find_resumable_session(app, text, diagnostics) {
        Ok(session) => Ok(Some(session)),
        Err(
            Error::PathNotFound(_)
            | Error::UnknownFormat(_)
            | Error::InvalidJson { .. }
            | Error::Store(
                StoreError::NotFound(_)
                | StoreError::AmbiguousLabel { .. }
                | StoreError::AmbiguousId { .. },
            ),
        ) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Directs the later turns of `session` to `origin`, which is copied into this store if necessary.
/// Changes nothing in `session` if `origin` cannot be read.
pub fn resume_session(
    app: &App,
    session: &mut AgentSession,
    origin: &ResolvedSession,
    diagnostics: &dyn DiagnosticSink,
) -> Result<()> {
    let id = ensure_local_session(app, origin, diagnostics)?;
    app.store.get_session(&id).read_summary()?;
    session.switch_session(TurnTarget::Existing(id).into());
    Ok(())
}

/// Registers the store, and loads the settings for [`open_session`].
pub fn prepare_settings(
    app: &App,
    overrides: ConfigLayer,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Settings> {
    let flags = ClaudeFlags::default();
    Ok(prepare_claude_settings(app, overrides, &flags, diagnostics)?.settings)
}

/// Like [`prepare_settings`], and also applies Claude Code's `flags`.
pub fn prepare_claude_settings(
    app: &App,
    overrides: ConfigLayer,
    flags: &ClaudeFlags,
    diagnostics: &dyn DiagnosticSink,
) -> Result<LoadedSettings> {
    // Registering creates the project's id, which determines the path of its saved rules.
    app.register_store();
    load_session_settings(app, overrides, flags, diagnostics)
}

/// Like [`prepare_settings`], but writes nothing. Call [`App::register_store`] before a turn.
pub fn read_settings(
    app: &App,
    overrides: ConfigLayer,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Settings> {
    let flags = ClaudeFlags::default();
    Ok(load_session_settings(app, overrides, &flags, diagnostics)?.settings)
}

fn load_session_settings(
    app: &App,
    overrides: ConfigLayer,
    flags: &ClaudeFlags,
    diagnostics: &dyn DiagnosticSink,
) -> Result<LoadedSettings> {
    let store = if flags.is_store_temporary {
        &app.open_temporary_store()?
    } else {
        &app.store
    };
    let mut loaded_settings = load_settings(
        &app.context,
        store,
        &app.author,
        overrides,
        flags,
        diagnostics,
    )?;
    loaded_settings.settings.project_history = Some(Arc::new(RecallHistory::new(app)));
    Ok(loaded_settings)
}

/// Opens a session with `settings`, which come from [`prepare_settings`].
pub fn open_session(
    app: &App,
    settings: Settings,
    mut request: SessionRequest,
    frontend: Arc<dyn Frontend>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<AgentSession> {
    let origin_id = match std::mem::take(&mut request.origin) {
        SessionOrigin::New => None,
        SessionOrigin::Local(id) => Some(id),
        SessionOrigin::Resolved(session) => {
            // Fail before making a copy. An interactive user can still select a model later.
            if session.get_local_id(app).is_none() && !frontend.is_interactive() {
                settings.resolve_endpoint()?;
            }
            Some(ensure_local_session(app, &session, diagnostics)?)
        }
    };
    let target = match origin_id {
        Some(id) => prepare_origin(app, &settings.store, id, &request)?,
        None => {
            if let Some(uuid) = request.last_message_uuid {
                return Err(Error::MessageNotFound(uuid));
            }
            check_new_id(app, request.new_id.as_ref())?;
            TurnTarget::New
        }
    };
    if let Some(label) = &request.label {
        report_duplicate_label(app, label, &target, diagnostics);
    }
    let target = SessionTarget {
        kind: target,
        label: request.label,
        new_id: request.new_id,
    };
    Ok(app.runtime.open_session(settings, target, frontend))
}

fn check_new_id(app: &App, new_id: Option<&SessionId>) -> Result<()> {
    match new_id {
        Some(id) if app.store.contains_session(id) => {
            Err(StoreError::AlreadyExists(id.clone()).into())
        }
        _ => Ok(()),
    }
}

/// Returns the target in `store` that continues the session `origin_id` of `app`. The origin is
/// copied now if `store` is temporary, or if its fork must be rewound.
fn prepare_origin(
    app: &App,
    store: &Store,
    origin_id: SessionId,
    request: &SessionRequest,
) -> Result<TurnTarget> {
    if request.is_fork {
        check_new_id(app, request.new_id.as_ref())?;
    } else if request.new_id.as_ref().is_some_and(|id| *id != origin_id) {
        return Err(Error::SessionIdWithoutFork);
    }
    let origin = app.store.get_session(&origin_id);
    let last_seq = match &request.last_message_uuid {
        Some(uuid) => Some(find_message_seq(&origin, uuid)?),
        None => None,
    };
    let is_store_temporary = store.get_directory() != app.store.get_directory();
    if request.is_fork && last_seq.is_none() && !is_store_temporary {
        return Ok(TurnTarget::Fork(origin_id));
    }
    let id = if request.is_fork {
        request
            .new_id
            .clone()
            .unwrap_or_else(SessionId::generate_id)
    } else {
        origin_id
    };
    if request.is_fork || is_store_temporary {
        store.create_fork(&origin, &id, &app.author)?;
    }
    if let Some(seq) = last_seq {
        let session = store.get_session(&id);
        let target = RewindTarget::Record(seq);
        operations::rewind_session(&session, &app.author, target, /* project_root */ None)?;
    }
    Ok(TurnTarget::Existing(id))
}

fn report_duplicate_label(
    app: &App,
    label: &str,
    target: &TurnTarget,
    diagnostics: &dyn DiagnosticSink,
) {
    let selector = Selector::Label(label.to_owned());
    if let Ok(resolution) = app.store.resolve_session(&selector, AccessMode::Read)
        && *target != TurnTarget::Existing(resolution.id.clone())
    {
        diagnostics.report_diagnostic(Diagnostic::DuplicateLabel {
            label: label.to_owned(),
            id: resolution.id,
        });
    }
}

/// Returns a function that reads the prompts of the store's newest sessions and then of `session`,
/// oldest first.
///
/// There is no separate history file, so deleting a session also deletes its prompts.
pub fn create_prompt_loader(session: &AgentSession) -> impl FnOnce() -> Vec<String> + Send + use<> {
    let store = session.get_settings().store.clone();
    let session_id = session.get_stored_session_id().cloned();
    move || list_recent_prompts(&store, session_id.as_ref())
}

fn list_recent_prompts(store: &Store, session_id: Option<&SessionId>) -> Vec<String> {
    let summaries = store
        .list_sessions()
        .map_or_default(|listing| listing.sessions);
    let recent_ids = summaries
        .iter()
        .take(PROMPT_HISTORY_SESSION_COUNT)
        .rev()
        .map(|summary| &summary.session_id);
    let mut prompts = Vec::new();
    for id in recent_ids.chain(session_id) {
        if let Ok(document) = store.get_session(id).read_document() {
            prompts.extend(document.messages.into_iter().map(String::from));
        }
    }
    prompts
}
