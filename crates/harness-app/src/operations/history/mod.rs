//! Read-only queries of every agent's sessions, for a model: the MCP server and `Recall` use them.
//!
//! Invariant: each result is masked and bounded, and covers only the sessions in its scope.

mod page;
pub(crate) mod recall;

use std::path::Path;
use std::sync::Arc;

use harness_core::{CancellationToken, Role};
use harness_history::{
    DigestOptions, ReadDiagnostics, SearchPattern, TextSelection, UsageGrouping, read_text_items,
};
use harness_session::AccessMode;
use itertools::Itertools;
use serde_json::{Value, json};

pub use self::page::PageRequest;
use self::page::{create_page, fit_value};
use super::blame::blame_file;
use super::read::create_digest;
use super::scan::{self, ScanOptions, SearchQuery, SessionCriteria, UsageQuery};
use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticList, require_readable_session};
use crate::error::Error;
use crate::restricted_source::SourceRestriction;
use crate::selector::{is_agent_selector, resolve_any_session};
use crate::sources::list_agent_names;

const MAX_QUERY_BYTES: usize = 1000;

/// Why a query of a [`HistoryReader`] failed. The message is not masked.
#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    /// The use case failed.
    #[error(transparent)]
    Operation(#[from] Error),
    /// The selector is a path, a label or an id without an agent.
    #[error("`session` must have the form AGENT:ID, as the `selector` of a result has")]
    InvalidSelector,
    /// No agent has the requested name.
    #[error("`agent` must be one of {}", list_agent_names().join(", "))]
    UnknownAgent,
    /// The text to find is empty or too long.
    #[error("`query` must have between 1 and {MAX_QUERY_BYTES} bytes")]
    InvalidQuery,
    /// The reader's token was requested, so the result would be incomplete.
    #[error("the query was cancelled")]
    Cancelled,
}

/// The result of a query, as JSON.
pub type HistoryResult = Result<Value, HistoryError>;

/// The projects whose sessions a [`HistoryReader`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProjectScope {
    /// Only the project of the [`App`].
    Current,
    /// Every project of the user.
    All,
}

/// Narrows a query within the reader's scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct HistoryFilter<'a> {
    /// Limits the query to the agent with this name.
    pub agent: Option<&'a str>,
    /// Excludes activity before this time.
    pub since_ms: Option<u64>,
}

impl<'a> HistoryFilter<'a> {
    fn to_scan_options(self) -> Result<ScanOptions<'a>, HistoryError> {
        if let Some(agent) = self.agent
            && !list_agent_names().any(|name| name == agent)
        {
            return Err(HistoryError::UnknownAgent);
        }
        Ok(ScanOptions {
            agent: self.agent,
            progress: None,
        })
    }

    fn to_criteria(self, page: PageRequest) -> SessionCriteria {
        SessionCriteria {
            since_ms: self.since_ms,
            // One more session shows whether there is a next page.
            limit: Some(page.get_end_offset().saturating_add(1)),
            ..SessionCriteria::default()
        }
    }
}

/// Runs queries within one scope.
pub struct HistoryReader {
    /// All of its sources are restricted.
    app: App,
    cancellation: CancellationToken,
}

impl HistoryReader {
    /// Creates a reader without reading anything. Each query fails after `cancellation`.
    pub fn new(app: &App, scope: ProjectScope, cancellation: &CancellationToken) -> Self {
        Self::from_restriction(app, create_restriction(app, scope, cancellation))
    }

    fn from_restriction(app: &App, restriction: SourceRestriction) -> Self {
        Self {
            cancellation: restriction.cancellation.clone(),
            app: App {
                source_restriction: Some(restriction),
                ..clone_for_reading(app)
            },
        }
    }

    /// Finds the sessions that contain the literal `text`, in any case, newest first.
    ///
    /// There is no regular expression, because its prefilter reads unmasked text.
    pub fn search_sessions(
        &self,
        text: &str,
        role: Option<Role>,
        filter: HistoryFilter<'_>,
        page: PageRequest,
    ) -> HistoryResult {
        let query = SearchQuery {
            text: check_query(text)?,
            is_regex: false,
            role,
            criteria: SessionCriteria {
                includes_subagents: true,
                ..filter.to_criteria(page)
            },
        };
        self.run_query(|app, diagnostics| {
            let hits = scan::search_sessions(app, query, filter.to_scan_options()?, diagnostics)?;
            Ok(create_page(hits.iter().enumerate(), page, app.get_masker()))
        })
    }

    /// Lists the sessions, except those of subagents, newest first.
    pub fn list_sessions(&self, filter: HistoryFilter<'_>, page: PageRequest) -> HistoryResult {
        self.run_query(|app, diagnostics| {
            let options = filter.to_scan_options()?;
            let listing = scan::list_sessions(app, filter.to_criteria(page), options, diagnostics)?;
            let headers = listing.headers.iter().enumerate();
            Ok(create_page(headers, page, app.get_masker()))
        })
    }

    /// Creates the digest of a session. Its quotes are shortened to fit in about `max_bytes`.
    pub fn create_digest(&self, selector: &str, max_bytes: usize) -> HistoryResult {
        self.run_query(|app, diagnostics| {
            let options = DigestOptions {
                include_summary: true,
            };
            let digest = create_digest(app, check_selector(selector)?, options, diagnostics)?;
            Ok(fit_value(json!(digest), max_bytes, app.get_masker()))
        })
    }

    /// Reads a range of a session's text, or only the items that contain the literal `text`.
    pub fn read_session(
        &self,
        selector: &str,
        text: Option<&str>,
        page: PageRequest,
    ) -> HistoryResult {
        let pattern = match text {
            Some(text) => {
                Some(SearchPattern::from_literal(check_query(text)?).map_err(Error::from)?)
            }
            None => None,
        };
        self.run_query(|app, diagnostics| {
            let selector = check_selector(selector)?;
            let session = resolve_any_session(app, selector, AccessMode::Read, diagnostics)?;
            let mut read_diagnostics = ReadDiagnostics::default();
            let selection = TextSelection {
                pattern: pattern.as_ref(),
                first_offset: page.offset,
                // One more item shows whether there is a next page.
                max_count: page.get_limit() + 1,
                cancellation: &self.cancellation,
            };
            let items = read_text_items(
                &session.get_source_session(),
                selection,
                app.get_masker(),
                &mut read_diagnostics,
            );
            require_readable_session(read_diagnostics, diagnostics)?;
            let items = items.into_iter().map(|item| (item.offset, item));
            Ok(create_page(items, page, app.get_masker()))
        })
    }

    /// Finds the calls that wrote `path`, newest first. A relative path starts at the project's root.
    pub fn blame_file(
        &self,
        path: &Path,
        filter: HistoryFilter<'_>,
        page: PageRequest,
    ) -> HistoryResult {
        self.run_query(|app, diagnostics| {
            let path = app.get_project_root().join(path);
            let mut writes = blame_file(app, &path, filter.to_scan_options()?, diagnostics)?;
            writes.retain(|write| Some(write.timestamp_ms) >= filter.since_ms);
            Ok(create_page(
                writes.iter().enumerate(),
                page,
                app.get_masker(),
            ))
        })
    }

    /// Totals tokens and cost. Each page has the `totals` of all rows.
    pub fn compute_usage(
        &self,
        grouping: UsageGrouping,
        filter: HistoryFilter<'_>,
        page: PageRequest,
    ) -> HistoryResult {
        let query = UsageQuery {
            grouping,
            since_ms: filter.since_ms,
            prices_path: None,
        };
        self.run_query(|app, diagnostics| {
            let report = scan::compute_usage(app, query, filter.to_scan_options()?, diagnostics)?;
            let mut result = create_page(report.rows.iter().enumerate(), page, app.get_masker());
            result["totals"] = json!(report.totals);
            Ok(result)
        })
    }

    /// Adds a `warning` with the amount of unreadable input to the result of `query`.
    fn run_query(
        &self,
        query: impl FnOnce(&App, &DiagnosticList) -> HistoryResult,
    ) -> HistoryResult {
        let diagnostics = DiagnosticList::default();
        let result = query(&self.app, &diagnostics);
        if self.cancellation.is_requested() {
            return Err(HistoryError::Cancelled);
        }
        let mut result = result?;
        for diagnostic in diagnostics.into_vec() {
            // The other diagnostics can quote a line that is not masked.
            if matches!(diagnostic, Diagnostic::SkippedInput { .. }) {
                result["warning"] = diagnostic.to_string().into();
            }
        }
        Ok(result)
    }
}

/// Copies `app` without its runtime, and with each agent's default home.
fn clone_for_reading(app: &App) -> App {
    App {
        context: app.context.clone(),
        store: app.store.clone(),
        author: app.author.clone(),
        agent_home: None,
        custom_paths: app.custom_paths.clone(),
        runtime: Arc::default(),
        source_restriction: None,
        temporary_directory: Default::default(),
    }
}

fn create_restriction(
    app: &App,
    scope: ProjectScope,
    cancellation: &CancellationToken,
) -> SourceRestriction {
    SourceRestriction {
        project: (scope == ProjectScope::Current).then(|| app.get_project().clone()),
        excluded_session_id: None,
        omits_tool_text: false,
        masker: app.get_masker().clone(),
        cancellation: cancellation.clone(),
    }
}

/// Accepts only `AGENT:ID`. Any other selector is resolved without a source, and so without the
/// restriction.
fn check_selector(selector: &str) -> Result<&str, HistoryError> {
    if is_agent_selector(selector) {
        Ok(selector)
    } else {
        Err(HistoryError::InvalidSelector)
    }
}

fn check_query(text: &str) -> Result<&str, HistoryError> {
    if (1..=MAX_QUERY_BYTES).contains(&text.len()) {
        Ok(text)
    } else {
        Err(HistoryError::InvalidQuery)
    }
}
