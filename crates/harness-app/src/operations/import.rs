//! Copies a session into this store: from a bundle, another store or another agent.

use std::collections::HashSet;
use std::path::Path;

use harness_core::{AGENT_AUTHOR, Event, Import, ImportedUsage, Record, SessionId};
use harness_history::Conversation;
use harness_session::{
    AccessMode, Bundle, ExclusiveWriter, Scope, SessionFile, SessionHandle, operations,
};
use itertools::Itertools;
use serde::Serialize;

use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::Result;
use crate::selector::{
    ResolvedSession, find_session_in_other_stores, is_agent_selector, resolve_any_session,
};

/// The length from which an id is treated as unique. A shorter id, such as a file name, can belong
/// to several sessions, so its path is recorded too.
const MIN_UNIQUE_ID_LENGTH: usize = 20;

/// The paths of a session's two JSON files.
#[derive(Debug, Serialize)]
pub struct SessionPaths {
    /// The path of `<id>.json`.
    pub session_path: String,
    /// The path of `<id>.transcript.json`.
    pub transcript_path: String,
}

impl SessionPaths {
    pub(super) fn new(app: &App, id: &SessionId) -> Self {
        Self {
            session_path: app.format_session_path(id, SessionFile::Document),
            transcript_path: app.format_session_path(id, SessionFile::Transcript),
        }
    }
}

/// The session that an import created.
#[derive(Debug, Serialize)]
pub struct ImportReport {
    /// Its id in this store.
    pub imported_session_id: SessionId,
    /// Its files.
    #[serde(flatten)]
    pub paths: SessionPaths,
}

/// Stores `bundle` under its own id.
pub fn import_bundle(app: &App, bundle: Bundle) -> Result<ImportReport> {
    let id = app.store.import_bundle(bundle, &app.author)?;
    Ok(finish_import(app, id))
}

/// Imports `origin`: a bundle's path, another agent's session file, or an `AGENT:ID` selector.
pub fn import_session(
    app: &App,
    origin: &Path,
    diagnostics: &dyn DiagnosticSink,
) -> Result<ImportReport> {
    let path = app.get_environment().resolve_path(origin);
    let bundle_error = match Bundle::read_bundle(Some(&path)) {
        Ok(bundle) => return import_bundle(app, bundle),
        Err(error) => error,
    };
    let selector = origin.to_string_lossy();
    if !is_agent_selector(&selector) && ResolvedSession::from_external_path(app, &path).is_none() {
        return Err(bundle_error.into());
    }
    let session = resolve_any_session(app, &selector, AccessMode::Change, diagnostics)?;
    let id = match session.get_local_id(app) {
        Some(id) => id.clone(),
        None => create_copy(app, &session, diagnostics)?,
    };
    Ok(finish_import(app, id))
}

fn finish_import(app: &App, id: SessionId) -> ImportReport {
    app.register_store();
    ImportReport {
        paths: SessionPaths::new(app, &id),
        imported_session_id: id,
    }
}

/// Returns the session in this store that continues `origin`. A session of a removed project is
/// moved here. Any other is copied, or its earlier copy is updated.
pub(super) fn ensure_local_session(
    app: &App,
    origin: &ResolvedSession,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionId> {
    if let Some(id) = origin.get_local_id(app) {
        return Ok(id.clone());
    }
    if let Some(native_session) = &origin.native_session
        && let Some(session) = find_session_in_other_stores(app, native_session.get_id().as_str())
        && session.known_store.is_orphaned
    {
        operations::move_session(&session.get_handle(), &app.store, &app.author)?;
        session.known_store.remove_if_empty_orphan()?;
        diagnostics.report_diagnostic(Diagnostic::MovedSession {
            project: session.known_store.project_root,
            id: session.id.clone(),
        });
        return Ok(session.id);
    }
    match operations::find_copy(&app.store, &create_origin_import(origin))? {
        Some(id) => {
            update_copy(app, origin, &app.store.get_session(&id), diagnostics)?;
            Ok(id)
        }
        None => create_copy(app, origin, diagnostics),
    }
}

/// Returns the token usage of each model request in `session`.
pub(super) fn read_usage_records(session: &ResolvedSession) -> Vec<ImportedUsage> {
    let report = session
        .get_source_session()
        .read_records(Scope::Usage, &mut drop);
    report
        .usage_records
        .into_iter()
        .map(ImportedUsage::from)
        .collect()
}

/// Returns an import that only identifies `origin`.
pub(super) fn create_origin_import(origin: &ResolvedSession) -> Import {
    let descriptor = origin.get_descriptor();
    let is_id_ambiguous = descriptor.id.len() < MIN_UNIQUE_ID_LENGTH;
    // A kept copy continues the import of its original.
    let original_path = descriptor.metadata.original_path.as_ref();
    let path = original_path.unwrap_or(&descriptor.path);
    Import {
        source_selector: origin.get_source_session().format_selector(),
        path: is_id_ambiguous.then(|| path.display().to_string()),
        ..Import::default()
    }
}

/// Returns the import of all of `conversation`, which was read from `origin`.
fn create_conversation_import(origin: &ResolvedSession, conversation: &Conversation) -> Import {
    Import {
        cwd: conversation.read_report.metadata.cwd.clone(),
        cursor: Some(conversation.get_end_cursor()),
        usage_records: read_usage_records(origin),
        ..create_origin_import(origin)
    }
}

/// Converts `conversation`, which was read from `origin`, to a masked harness session.
pub(super) fn create_bundle(
    app: &App,
    origin: &ResolvedSession,
    conversation: Conversation,
) -> Result<Bundle> {
    let descriptor = origin.get_descriptor();
    let event = Event::Imported(Box::new(create_conversation_import(origin, &conversation)));
    let bundle = conversation.iter_records().process_results(|records| {
        let mut records = records.peekable();
        let import_record = Record {
            seq: 0,
            timestamp_ms: records
                .peek()
                .map_or(descriptor.modified_ms, |record| record.timestamp_ms),
            turn_index: None,
            author: AGENT_AUTHOR.into(),
            event,
        };
        let mut records = std::iter::once(import_record).chain(records);
        Bundle::from_records(descriptor.get_session_id(), &mut records, app.get_masker())
    });
    Ok(bundle??)
}

/// Appends to `copy` the records that were added to `origin` since the last import.
fn update_copy(
    app: &App,
    origin: &ResolvedSession,
    copy: &SessionHandle,
    diagnostics: &dyn DiagnosticSink,
) -> Result<()> {
    let mut writer = ExclusiveWriter::acquire_lease(copy, &app.author, None)?;
    let conversation = origin.read_conversation(diagnostics)?;
    let mut import = create_conversation_import(origin, &conversation);
    let cursor = operations::read_import_cursor(copy, &import)?.unwrap_or_default();
    import.cursor = import.cursor.max(Some(cursor));
    let copied_usage = read_usage_records(&ResolvedSession::from_native_session(app, copy.clone()));
    let copied_request_keys: HashSet<_> =
        copied_usage.iter().map(|usage| usage.request_key).collect();
    import
        .usage_records
        .retain(|usage| !copied_request_keys.contains(&usage.request_key));

    let new_records = conversation.read_records_after(cursor)?;
    let new_prompts = new_records
        .iter()
        .filter(|record| matches!(record.event, Event::PromptReceived { .. }));
    let diagnostic = Diagnostic::ContinuedCopy {
        origin: import.source_selector.clone(),
        id: copy.get_id().clone(),
        new_turn_count: (!new_records.is_empty()).then(|| new_prompts.count()),
    };
    if !new_records.is_empty() || !import.usage_records.is_empty() {
        writer.append_imported_records(import, new_records)?;
    }
    diagnostics.report_diagnostic(diagnostic);
    Ok(())
}

/// Copies `origin` into a new session of this store.
fn create_copy(
    app: &App,
    origin: &ResolvedSession,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionId> {
    let conversation = origin.read_conversation(diagnostics)?;
    let working_directory = conversation.read_report.metadata.cwd.clone();
    let mut omitted_content = Vec::new();
    let id = match &origin.native_session {
        Some(native_session) => {
            let bundle = operations::export_session(native_session)?;
            let id = app.store.import_bundle(bundle.with_new_id(), &app.author)?;
            // The copied records already contain their token usage.
            let import = Import {
                cursor: Some(conversation.get_end_cursor()),
                ..create_origin_import(origin)
            };
            let copy = app.store.get_session(&id);
            ExclusiveWriter::acquire_lease(&copy, &app.author, None)?
                .append_imported_records(import, Vec::new())?;
            id
        }
        None => {
            omitted_content.clone_from(&conversation.omissions);
            let bundle = create_bundle(app, origin, conversation)?;
            app.store.import_bundle(bundle.with_new_id(), &app.author)?
        }
    };
    diagnostics.report_diagnostic(Diagnostic::CopiedSession {
        origin: origin.get_source_session().format_selector(),
        id: id.clone(),
        omitted_content,
    });
    if let Some(directory) = working_directory
        && !Path::new(&directory).starts_with(app.get_project_root())
    {
        diagnostics.report_diagnostic(Diagnostic::ForeignWorkingDirectory(directory));
    }
    Ok(id)
}
