//! Removes a text from a session, and from the sessions that share its history.

use std::collections::BTreeMap;

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::text::quote_path;
use harness_history::{AgentKind, SearchPattern, SessionFilter, search_sessions};
use harness_session::{BoundedRead, KnownStore, RedactionReport, is_same_path, operations};
use serde::Serialize;

use super::scan::{ScanOptions, scan_sessions};
use crate::app::App;
use crate::diagnostic::DiagnosticSink;
use crate::error::{Error, Result};
use crate::selector::{format_native_selector, resolve_local_or_orphaned_session};

/// The limit on the query for remaining copies. A longer one would not compile as a pattern.
const MAX_QUERY_BYTES: usize = 1000;

/// The result of [`redact_text`].
#[derive(Debug, Serialize)]
pub struct RedactionSummary {
    /// What was removed from the selected session.
    #[serde(flatten)]
    pub session: RedactionReport,
    /// What was removed from its forks, copies and origins.
    pub related_sessions: Vec<RedactionReport>,
    /// Sorted by location.
    pub remaining_copies: Vec<RemainingCopy>,
    /// False if a related session could not be redacted.
    #[serde(skip)]
    pub is_complete: bool,
}

/// A file or session that still contains the text.
#[derive(Debug, Serialize)]
pub struct RemainingCopy {
    /// A path or a selector.
    pub location: String,
    /// Why the text was not removed there.
    pub reason: String,
}

/// The first reason for each location that still contains the text.
#[derive(Default)]
struct RemainingCopies(BTreeMap<String, String>);

impl RemainingCopies {
    fn add_copy(&mut self, location: String, reason: String) {
        self.0.entry(location).or_insert(reason);
    }

    /// Adds the project files that contain `text`, among those whose saved versions did.
    fn add_project_files(
        &mut self,
        known_store: &KnownStore,
        report: &RedactionReport,
        text: &str,
    ) {
        for relative_path in &report.saved_paths {
            let path = known_store.project_root.join(relative_path);
            if path.is_file()
                && let Ok(content) = DOCUMENT_LIMIT.read_file_text(&path)
                && content.contains(text)
            {
                self.add_copy(quote_path(&path).into_owned(), "it is your own file".into());
            }
        }
    }

    /// Adds hand-offs, origins in other agents and unrelated sessions that contain the longest line
    /// of `text`. The sessions of `checked_selectors` are not read again.
    fn add_search_hits(
        &mut self,
        app: &App,
        text: &str,
        checked_selectors: &[String],
        options: ScanOptions<'_>,
        diagnostics: &dyn DiagnosticSink,
    ) -> Result<()> {
        let line = text
            .lines()
            .map(str::trim)
            .max_by_key(|line| line.len())
            .unwrap_or(text);
        let pattern =
            SearchPattern::from_literal(&line[..line.floor_char_boundary(MAX_QUERY_BYTES)])?;
        let filter = SessionFilter {
            include_subagents: true,
            skipped_selectors: checked_selectors,
            ..SessionFilter::default()
        };
        let hits = scan_sessions(app, options, diagnostics, |catalog| {
            search_sessions(catalog, &pattern, None, &filter, app.get_masker())
        })?;
        for hit in hits {
            let reason = if AgentKind::from_name(hit.header.agent) == AgentKind::Native {
                "it shares no history with this session; redact it separately".into()
            } else {
                format!(
                    "it is another agent's file, {}",
                    quote_path(&hit.header.path)
                )
            };
            self.add_copy(hit.header.selector, reason);
        }
        Ok(())
    }

    fn into_vec(self) -> Vec<RemainingCopy> {
        self.0
            .into_iter()
            .map(|(location, reason)| RemainingCopy { location, reason })
            .collect()
    }
}

/// Removes `text` from a session and its related sessions, and then scans for remaining copies.
pub fn redact_text(
    app: &App,
    selector: &str,
    text: &str,
    scan_options: ScanOptions<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<RedactionSummary> {
    let selected_session = resolve_local_or_orphaned_session(app, selector, diagnostics)?;
    let report = operations::redact_session(&selected_session.get_handle(), &app.author, text)?;
    // The sandbox caches copies of git objects, from which the user may have purged the text.
    if let Some(cache_directory) = app.get_environment().get_cache_directory() {
        harness_tools::remove_git_caches(&cache_directory)?;
        harness_history::SummaryCache::remove_summaries(&cache_directory)?;
    }
    let mut remaining_copies = RemainingCopies::default();
    remaining_copies.add_project_files(&selected_session.known_store, &report, text);

    let mut related_sessions = Vec::new();
    let mut checked_selectors = vec![format_native_selector(&selected_session.id)];
    let mut is_complete = true;
    let stores = app.find_all_stores();
    let selected_directory = selected_session.known_store.store.get_directory();
    for related_session in stores.find_related_sessions(&selected_session.id) {
        let store = &related_session.known_store.store;
        if related_session.session_id == selected_session.id
            && is_same_path(store.get_directory(), selected_directory)
        {
            continue;
        }
        let selector = format_native_selector(&related_session.session_id);
        checked_selectors.push(selector.clone());
        match operations::redact_session(
            &store.get_session(&related_session.session_id),
            &app.author,
            text,
        ) {
            Ok(report) if report.is_empty() => {}
            Ok(report) => {
                remaining_copies.add_project_files(related_session.known_store, &report, text);
                related_sessions.push(report);
            }
            Err(error) => {
                is_complete = false;
                remaining_copies.add_copy(selector, error.to_string());
            }
        }
    }
    if report.is_empty() && related_sessions.is_empty() && is_complete {
        return Err(Error::TextNotInSession(selected_session.id));
    }
    remaining_copies.add_search_hits(app, text, &checked_selectors, scan_options, diagnostics)?;
    Ok(RedactionSummary {
        session: report,
        related_sessions,
        remaining_copies: remaining_copies.into_vec(),
        is_complete,
    })
}
