//! Queries that read the sessions of every agent.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use harness_core::Role;
use harness_core::input::DOCUMENT_LIMIT;
use harness_history::{
    Catalog, PriceList, SearchHit, SearchPattern, SessionFilter, SessionListing, SummaryCache,
    UsageGrouping, UsageReport,
};
use harness_session::{BoundedRead, Source};
use serde_json::Value;

use crate::app::App;
use crate::diagnostic::{DiagnosticSink, report_read_problems};
use crate::error::{Error, Result};
use crate::sources::{list_agent_names, open_source};

/// Observes a scan. Its methods are called from several threads.
pub trait ScanProgress: Sync {
    /// Called after a session of `session_bytes` has been read. The first call of
    /// `compute_total_bytes` lists all sessions again, so a short scan should avoid it.
    fn advance_scan(&self, session_bytes: u64, compute_total_bytes: &dyn Fn() -> u64);

    /// Called once, before the scan's diagnostics are reported.
    fn finish_scan(&self);
}

/// The options that all scans share.
#[derive(Clone, Copy, Default)]
pub struct ScanOptions<'a> {
    /// Limits the scan to the agent with this name.
    pub agent: Option<&'a str>,
    /// Observes the scan.
    pub progress: Option<&'a dyn ScanProgress>,
}

/// Which sessions a listing or a search includes.
#[derive(Clone, Copy, Debug, Default)]
pub struct SessionCriteria {
    /// Excludes activity before this time.
    pub since_ms: Option<u64>,
    /// Excludes sessions that ran outside this project.
    pub is_project_only: bool,
    /// Whether the sessions of subagents are included.
    pub includes_subagents: bool,
    /// The maximum number of sessions. The newest are retained.
    pub limit: Option<usize>,
}

impl SessionCriteria {
    pub(super) fn to_filter(self, app: &App) -> SessionFilter<'_> {
        SessionFilter {
            since_ms: self.since_ms,
            project: self.is_project_only.then(|| app.get_project_root()),
            include_subagents: self.includes_subagents,
            limit: self.limit,
            ..SessionFilter::default()
        }
    }
}

/// The arguments of [`search_sessions`].
#[derive(Clone, Copy, Debug)]
pub struct SearchQuery<'a> {
    /// Matched in any case.
    pub text: &'a str,
    /// Whether `text` is a regular expression, and not a literal.
    pub is_regex: bool,
    /// Limits the search to prompts, replies or tool calls.
    pub role: Option<Role>,
    /// Which sessions to search.
    pub criteria: SessionCriteria,
}

/// How to total token usage.
#[derive(Clone, Copy, Debug)]
pub struct UsageQuery<'a> {
    /// The key by which requests are grouped into rows.
    pub grouping: UsageGrouping,
    /// Excludes requests before this time.
    pub since_ms: Option<u64>,
    /// A price list in LiteLLM's format.
    pub prices_path: Option<&'a Path>,
}

/// Lists sessions, newest first.
pub fn list_sessions(
    app: &App,
    criteria: SessionCriteria,
    options: ScanOptions<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SessionListing> {
    scan_sessions(app, options, diagnostics, |catalog| {
        catalog.list_headers(&criteria.to_filter(app), app.get_masker())
    })
}

/// Finds the sessions that match `query`, newest first, with masked excerpts.
pub fn search_sessions(
    app: &App,
    query: SearchQuery<'_>,
    options: ScanOptions<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Vec<SearchHit>> {
    let pattern = if query.is_regex {
        SearchPattern::from_regex(query.text)?
    } else {
        SearchPattern::from_literal(query.text)?
    };
    let filter = query.criteria.to_filter(app);
    scan_sessions(app, options, diagnostics, |catalog| {
        harness_history::search_sessions(catalog, &pattern, query.role, &filter, app.get_masker())
    })
}

/// Totals the tokens and the cost of all model requests.
pub fn compute_usage(
    app: &App,
    query: UsageQuery<'_>,
    options: ScanOptions<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<UsageReport> {
    let prices = load_price_list(app, query.prices_path)?;
    let report = scan_sessions(app, options, diagnostics, |catalog| {
        harness_history::compute_usage(catalog, query.grouping, query.since_ms, &prices)
    })?;
    Ok(report?)
}

/// Returns the catalog's prices, overridden by the list at `prices_path`.
pub(super) fn load_price_list(app: &App, prices_path: Option<&Path>) -> Result<PriceList> {
    let overrides = match prices_path {
        Some(path) => {
            read_price_list(&app.get_environment().resolve_path(path)).map_err(|source| {
                Error::File {
                    path: path.to_owned(),
                    source,
                }
            })?
        }
        None => Value::Null,
    };
    Ok(PriceList {
        catalog: app.get_environment().open_model_catalog(),
        overrides,
    })
}

fn read_price_list(path: &Path) -> io::Result<Value> {
    Ok(serde_json::from_str(&DOCUMENT_LIMIT.read_file_text(path)?)?)
}

/// Calls `run_query` with a catalog of the selected agents, and reports what it could not read.
pub(super) fn scan_sessions<T>(
    app: &App,
    options: ScanOptions<'_>,
    diagnostics: &dyn DiagnosticSink,
    run_query: impl FnOnce(&Catalog<'_>) -> T,
) -> Result<T> {
    if options.agent.is_none() && app.agent_home.is_some() {
        return Err(Error::HomeWithoutAgent);
    }
    let mut selected_sources = Vec::new();
    // These can contain the originals of copied sessions, which must not be counted twice.
    let mut other_sources = Vec::new();
    for agent in list_agent_names() {
        if options
            .agent
            .is_none_or(|selected_agent| selected_agent == agent)
        {
            selected_sources.push(open_source(app, agent, app.agent_home.as_deref())?);
        } else {
            other_sources.push(open_source(app, agent, None)?);
        }
    }
    let total_bytes = LazyLock::new(|| compute_total_bytes(&selected_sources));
    let advance_scan = |session_bytes| {
        if let Some(progress) = options.progress {
            progress.advance_scan(session_bytes, &|| *total_bytes);
        }
    };
    let catalog = Catalog::new(selected_sources.iter().map(AsRef::as_ref))
        .with_import_origins(other_sources.iter().map(AsRef::as_ref))
        .with_cache(find_summary_cache(app))
        .with_progress(&advance_scan);
    let result = run_query(&catalog);
    if let Some(progress) = options.progress {
        progress.finish_scan();
    }
    report_read_problems(catalog.into_diagnostics(), diagnostics);
    Ok(result)
}

/// Returns `None` if the user has no cache directory, or it is in the store, which a read must not
/// modify.
fn find_summary_cache(app: &App) -> Option<SummaryCache> {
    let environment = app.get_environment();
    let cache_directory = environment.get_cache_directory()?;
    if cache_directory.starts_with(environment.to_absolute_path(app.store.get_directory())) {
        return None;
    }
    let state_directory = environment.get_state_directory()?;
    Some(SummaryCache::new(&cache_directory, state_directory))
}

fn compute_total_bytes(sources: &[Box<dyn Source>]) -> u64 {
    sources
        .iter()
        .flat_map(|source| source.list_sessions().flatten())
        .map(|descriptor| descriptor.size_bytes)
        .sum()
}
