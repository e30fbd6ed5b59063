//! Lists the sessions in this store.

use harness_core::text::fold_case;
use harness_core::{SessionId, is_default};
use harness_session::{
    AccessMode, ListLimit, Listing, PromptQuery, SearchHit, SessionFile, SessionSummary, Timestamps,
};
use serde::Serialize;

use crate::app::App;
use crate::diagnostic::DiagnosticSink;
use crate::error::Result;
use crate::selector::resolve_local_session;

/// Which sessions to list.
#[derive(Clone, Copy, Debug)]
pub enum SessionFilter<'a> {
    /// Every session.
    All,
    /// The sessions that have a label.
    Labelled,
    /// The pinned sessions.
    Pinned,
    /// The sessions with a prompt that contains this text, in any case.
    PromptContains(&'a str),
}

/// The JSON keys that every listed session has.
#[derive(Debug, Serialize)]
pub struct SessionOverview {
    /// When it was created and last updated.
    #[serde(flatten)]
    pub timestamps: Timestamps,
    /// The number of prompts.
    pub message_count: usize,
    /// The path of `<id>.json`.
    pub persisted_path: String,
}

impl SessionOverview {
    /// Describes a session in the store of `app`.
    pub fn from_summary(app: &App, summary: &SessionSummary) -> Self {
        Self {
            timestamps: summary.timestamps,
            message_count: summary.message_count,
            persisted_path: app.format_session_path(&summary.session_id, SessionFile::Document),
        }
    }
}

/// The properties of a session that the listing cache does not contain.
#[derive(Debug, Default, Serialize)]
pub struct SessionDetails {
    /// The total size of its files.
    pub size_bytes: u64,
    /// `None` if it has no turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_prompt: Option<String>,
    /// The session that it is a fork of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<SessionId>,
}

/// The session that a selector resolves to.
#[derive(Debug, Serialize)]
pub struct SelectorReport {
    /// The selector as it was given.
    pub selector: String,
    /// The session's id.
    pub resolved_session_id: SessionId,
    /// Its times, length and path.
    #[serde(flatten)]
    pub overview: SessionOverview,
    /// Its label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether it is pinned.
    #[serde(rename = "pinned", skip_serializing_if = "is_default")]
    pub is_pinned: bool,
}

/// Lists the sessions that match `filter`, newest first, limited to `window`.
pub fn list_sessions(
    app: &App,
    filter: SessionFilter<'_>,
    window: ListLimit,
) -> Result<Listing<SearchHit>> {
    let is_selected: fn(&SessionSummary) -> bool = match filter {
        SessionFilter::All => |_| true,
        SessionFilter::Labelled => |summary| summary.label.is_some(),
        SessionFilter::Pinned => |summary| summary.pinned,
        SessionFilter::PromptContains(text) => {
            let mut listing = app.store.find_sessions_by_prompt(&PromptQuery::new(text))?;
            listing.sessions = window.apply_limit(listing.sessions);
            return Ok(listing);
        }
    };
    let listing = app.store.list_sessions()?;
    let hits = listing
        .sessions
        .into_iter()
        .filter(is_selected)
        .map(|summary| SearchHit {
            summary,
            matches: Vec::new(),
        });
    Ok(Listing {
        sessions: window.apply_limit(hits),
        corrupt_sessions: listing.corrupt_sessions,
    })
}

/// Returns the `sessions` whose short id or label contains `query`, followed by the store's other
/// sessions with a prompt that contains it.
pub fn filter_sessions(app: &App, sessions: &[SearchHit], query: &str) -> Result<Vec<SearchHit>> {
    let folded_query = fold_case(query);
    let matches_name = |hit: &SearchHit| {
        let label = hit.summary.label.as_deref().unwrap_or_default();
        [hit.summary.session_id.get_short_id(), label]
            .iter()
            .any(|name| fold_case(name).contains(&folded_query))
    };
    let mut hits: Vec<_> = sessions
        .iter()
        .filter(|hit| matches_name(hit))
        .cloned()
        .collect();
    let prompt_hits = app
        .store
        .find_sessions_by_prompt(&PromptQuery::new(query))?
        .sessions;
    hits.extend(prompt_hits.into_iter().filter(|hit| !matches_name(hit)));
    Ok(hits)
}

/// Reads the details of the session `id`. What cannot be read is left empty.
pub fn read_session_details(app: &App, id: &SessionId) -> SessionDetails {
    let session = app.store.get_session(id);
    let mut details = SessionDetails {
        size_bytes: session.compute_size(),
        ..SessionDetails::default()
    };
    if let Ok(header) = session.read_header() {
        details.first_prompt = header
            .document
            .messages
            .into_iter()
            .next()
            .map(String::from);
        details.forked_from = header.document.forked_from;
    }
    details
}

/// Describes the session in this store that `selector` resolves to.
pub fn check_selector(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SelectorReport> {
    let summary =
        resolve_local_session(app, selector, AccessMode::Read, diagnostics)?.read_summary()?;
    Ok(SelectorReport {
        selector: selector.to_owned(),
        overview: SessionOverview::from_summary(app, &summary),
        resolved_session_id: summary.session_id,
        label: summary.label,
        is_pinned: summary.pinned,
    })
}
