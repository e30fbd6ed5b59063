//! Reads a whole session of any agent.

use harness_core::text::SharedText;
use harness_core::{SessionId, TranscriptEntry, is_default};
use harness_history::{Digest, DigestOptions, ReadDiagnostics, read_outline};
use harness_session::{
    AccessMode, Bundle, ItemList, ListLimit, SessionDocument, SessionView, Timestamps, Transcript,
    operations,
};
use serde::Serialize;

use super::import::create_bundle;
use crate::app::App;
use crate::diagnostic::{DiagnosticSink, require_readable_session};
use crate::error::Result;
use crate::selector::{report_read_problems, resolve_any_session};

/// The times and lengths of two sessions.
#[derive(Debug, Serialize)]
pub struct SessionComparison {
    /// The id of `left`.
    pub left_session_id: SessionId,
    /// The id of `right`.
    pub right_session_id: SessionId,
    /// The first session.
    pub left: ComparedSession,
    /// The second session.
    pub right: ComparedSession,
    /// `right` minus `left`.
    pub differences: SessionDifferences,
}

/// One side of a [`SessionComparison`].
#[derive(Debug, Serialize)]
pub struct ComparedSession {
    /// The session's id.
    pub session_id: SessionId,
    /// When it was created and last updated.
    #[serde(flatten)]
    pub timestamps: Timestamps,
    /// The number of prompts in `<id>.json`.
    pub message_count: usize,
    /// The number of entries in `<id>.transcript.json`.
    pub transcript_entry_count: usize,
    /// Whether it is pinned.
    #[serde(rename = "pinned", skip_serializing_if = "is_default")]
    pub is_pinned: bool,
}

/// The difference in each field of two [`ComparedSession`]s.
#[derive(Debug, Serialize)]
pub struct SessionDifferences {
    /// Whether both have the same id.
    #[serde(rename = "same_session")]
    pub is_same_session: bool,
    /// Positive if the right session was created later.
    pub created_at_ms_delta: i128,
    /// Positive if the right session was updated later.
    pub updated_at_ms_delta: i128,
    /// Positive if the right session has more prompts.
    pub message_count_delta: i128,
    /// Positive if the right transcript has more entries.
    pub transcript_entry_count_delta: i128,
}

/// Opens the document and the transcript of a session of any agent.
pub(super) fn open_session_view(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionView> {
    let session = resolve_any_session(app, selector, AccessMode::Read, diagnostics)?;
    if let Some(native_session) = session.native_session {
        return Ok(SessionView::Stored(native_session));
    }
    let outline = read_outline(&session.get_source_session(), app.get_masker())?;
    report_read_problems(&outline.read_report, diagnostics)?;
    Ok(outline.view)
}

/// Reads a session's document, with its prompts limited to `window`.
pub fn read_document(
    app: &App,
    selector: &str,
    window: ListLimit,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionDocument<ItemList<SharedText>>> {
    Ok(open_session_view(app, selector, diagnostics)?.open_document(window)?)
}

/// Reads a session's transcript, with its entries limited to `window`.
pub fn read_transcript(
    app: &App,
    selector: &str,
    window: ListLimit,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Transcript<ItemList<TranscriptEntry>>> {
    let view = open_session_view(app, selector, diagnostics)?;
    let transcript = view.open_transcript()?;
    Ok(Transcript {
        session_id: view.get_id().clone(),
        created_at_ms: transcript.timestamps.created_at_ms,
        updated_at_ms: transcript.timestamps.updated_at_ms,
        entries: transcript.list_entries(window),
    })
}

/// Returns a whole session as one value.
pub fn export_session(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Bundle> {
    let session = resolve_any_session(app, selector, AccessMode::Read, diagnostics)?;
    match &session.native_session {
        Some(native_session) => Ok(operations::export_session(native_session)?),
        None => create_bundle(app, &session, session.read_conversation(diagnostics)?),
    }
}

/// Extracts masked quotes from a session, and optionally its last compaction summary.
pub fn create_digest(
    app: &App,
    selector: &str,
    options: DigestOptions,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Digest> {
    let session = resolve_any_session(app, selector, AccessMode::Read, diagnostics)?;
    let mut read_diagnostics = ReadDiagnostics::default();
    let digest = harness_history::create_digest(
        &session.get_source_session(),
        options,
        app.get_masker(),
        &mut read_diagnostics,
    );
    require_readable_session(read_diagnostics, diagnostics)?;
    Ok(digest)
}

/// Compares the times and lengths of two sessions.
pub fn compare_sessions(
    app: &App,
    left_selector: &str,
    right_selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionComparison> {
    let left = read_compared_session(open_session_view(app, left_selector, diagnostics)?)?;
    let right = read_compared_session(open_session_view(app, right_selector, diagnostics)?)?;
    let compute_delta = |get_value: fn(&ComparedSession) -> u64| {
        i128::from(get_value(&right)) - i128::from(get_value(&left))
    };
    let differences = SessionDifferences {
        is_same_session: left.session_id == right.session_id,
        created_at_ms_delta: compute_delta(|session| session.timestamps.created_at_ms),
        updated_at_ms_delta: compute_delta(|session| session.timestamps.updated_at_ms),
        message_count_delta: compute_delta(|session| session.message_count as u64),
        transcript_entry_count_delta: compute_delta(|session| {
            session.transcript_entry_count as u64
        }),
    };
    Ok(SessionComparison {
        left_session_id: left.session_id.clone(),
        right_session_id: right.session_id.clone(),
        left,
        right,
        differences,
    })
}

fn read_compared_session(view: SessionView) -> Result<ComparedSession> {
    let summary = view.read_summary()?;
    Ok(ComparedSession {
        session_id: summary.session_id,
        timestamps: summary.timestamps,
        message_count: summary.message_count,
        transcript_entry_count: view.open_transcript()?.turn_indexes.count_entries(),
        is_pinned: summary.pinned,
    })
}
