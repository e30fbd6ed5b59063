//! Iterates over the sessions of several sources.
//!
//! Invariant: sessions are streamed, so memory use depends on the size of the result and not on the
//! number of sessions.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use harness_secrets::Masker;
use harness_session::{
    Problem, ProblemCode, ReadReport, Scope, SessionMetadata, Source, SourceRecord,
};
use rayon::prelude::*;

use crate::cache::SummaryCache;
use crate::diagnostics::ReadDiagnostics;
use crate::origin::AgentKind;
use crate::parallel::visit_in_parallel;
use crate::source_session::{SessionHeader, SourceSession};

/// With a limit, this many sessions are sorted at a time.
const SORT_CHUNK_SIZE: usize = 1024;
/// With a limit, the bounds on the number of sorted sessions that are read in parallel.
const MIN_BATCH_SIZE: usize = 4;
const MAX_BATCH_SIZE: usize = 32;

/// Selects the sessions of a listing or a search.
#[derive(Clone, Debug, Default)]
pub struct SessionFilter<'a> {
    /// Excludes activity before this time, in Unix milliseconds.
    pub since_ms: Option<u64>,
    /// Excludes sessions whose working directory is outside this one.
    pub project: Option<&'a Path>,
    /// Includes the sessions of subagents.
    pub include_subagents: bool,
    /// Retains only this many of the newest sessions.
    pub limit: Option<usize>,
    /// A search does not read the sessions with these selectors.
    pub skipped_selectors: &'a [String],
}

impl SessionFilter<'_> {
    pub(crate) fn matches_session(&self, metadata: &SessionMetadata) -> bool {
        if metadata.is_subagent && !self.include_subagents {
            return false;
        }
        self.project
            .is_none_or(|project| metadata.is_in_project(project))
    }

    pub(crate) fn matches_time(&self, timestamp_ms: u64) -> bool {
        self.since_ms
            .is_none_or(|since_ms| timestamp_ms >= since_ms)
    }
}

/// The result of [`Catalog::list_headers`].
#[derive(Debug)]
pub struct SessionListing {
    /// The matching sessions, newest first.
    pub headers: Vec<SessionHeader>,
    /// The number of examined sessions that [`SessionFilter::since_ms`] excluded.
    pub too_old_count: usize,
}

/// A session and the value that a query computed from it.
pub(crate) struct SessionMatch<'a, T> {
    pub session: SourceSession<'a>,
    pub value: T,
}

/// The sources that a listing, a search, a usage report or a blame reads.
pub struct Catalog<'a> {
    sources: Vec<&'a dyn Source>,
    /// Sources that are not queried, but can contain the original of an imported session.
    import_origins: Vec<&'a dyn Source>,
    report_progress: &'a (dyn Fn(u64) + Sync),
    diagnostics: Mutex<ReadDiagnostics>,
    cache: Option<SummaryCache>,
}

impl<'a> Catalog<'a> {
    /// Creates a catalog without reading any source.
    pub fn new(sources: impl IntoIterator<Item = &'a dyn Source>) -> Self {
        Self {
            sources: sources.into_iter().collect(),
            import_origins: Vec::new(),
            report_progress: &drop,
            diagnostics: Mutex::default(),
            cache: None,
        }
    }

    /// Excludes from usage and blame the records that were imported from a session in `sources`.
    pub fn with_import_origins(self, sources: impl IntoIterator<Item = &'a dyn Source>) -> Self {
        Self {
            import_origins: sources.into_iter().collect(),
            ..self
        }
    }

    /// Calls `report_progress`, from any thread, with the size in bytes of each scanned session.
    pub fn with_progress(self, report_progress: &'a (dyn Fn(u64) + Sync)) -> Self {
        Self {
            report_progress,
            ..self
        }
    }

    /// Lets usage reports and searches in prompts keep summaries in `cache`.
    pub fn with_cache(self, cache: Option<SummaryCache>) -> Self {
        Self { cache, ..self }
    }

    pub(crate) fn get_cache(&self) -> Option<&SummaryCache> {
        self.cache.as_ref()
    }

    /// Returns the input that the queries skipped, sorted by file.
    pub fn into_diagnostics(self) -> ReadDiagnostics {
        let mut diagnostics = self
            .diagnostics
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        diagnostics
            .problems
            .sort_by(|left, right| left.file.cmp(&right.file));
        diagnostics
    }

    /// Returns the readable sessions that match `filter`, with their titles masked.
    pub fn list_headers(&self, filter: &SessionFilter<'_>, masker: &Masker) -> SessionListing {
        let too_old_count = AtomicUsize::new(0);
        let headers = self
            .filter_sessions(filter, &too_old_count)
            .into_par_iter()
            .map(|session_match| {
                session_match
                    .session
                    .create_header(session_match.value, masker)
            })
            .collect();
        SessionListing {
            headers,
            too_old_count: too_old_count.into_inner(),
        }
    }

    /// Returns the newest session that ran in `project` and is not a subagent's.
    pub(crate) fn find_latest_session(&self, project: &Path) -> Option<SourceSession<'a>> {
        let filter = SessionFilter {
            project: Some(project),
            limit: Some(1),
            ..SessionFilter::default()
        };
        Some(
            self.filter_sessions(&filter, &AtomicUsize::new(0))
                .pop()?
                .session,
        )
    }

    fn filter_sessions(
        &self,
        filter: &SessionFilter<'_>,
        too_old_count: &AtomicUsize,
    ) -> Vec<SessionMatch<'a, SessionMetadata>> {
        let sessions = self
            .iter_sessions()
            .filter(|session| filter.include_subagents || !session.descriptor.metadata.is_subagent);
        collect_newest_matches(sessions, filter.limit, |session| {
            if !filter.matches_time(session.get_updated_ms()) {
                too_old_count.fetch_add(1, Ordering::Relaxed);
                return None;
            }
            let ReadReport {
                metadata, problems, ..
            } = session.read_metadata();
            self.advance_progress(session);
            let is_readable = problems
                .iter()
                .all(|problem| problem.code != ProblemCode::UnreadableFile);
            self.add_problems(problems);
            (is_readable && filter.matches_session(&metadata)).then_some(metadata)
        })
    }

    pub(crate) fn create_import_origin_catalog(&self) -> Self {
        Self::new(self.import_origins.iter().copied())
    }

    /// Returns a catalog of the same sessions for a repeated scan, whose progress and problems are
    /// discarded.
    pub(crate) fn clone_without_reporting(&self) -> Self {
        Self::new(self.sources.iter().copied())
            .with_import_origins(self.import_origins.iter().copied())
    }

    /// Returns a catalog of only the native sessions, whose progress and problems are discarded.
    pub(crate) fn create_native_catalog(&self) -> Self {
        let sources = self.sources.iter().copied();
        Self::new(sources.filter(|source| source.get_agent() == AgentKind::NATIVE_NAME))
    }

    pub(crate) fn add_problems(&self, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            self.lock_diagnostics().problems.push(problem);
        }
    }

    pub(crate) fn lock_diagnostics(&self) -> MutexGuard<'_, ReadDiagnostics> {
        self.diagnostics
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Iterates over all sessions in no particular order, and records discovery problems.
    pub(crate) fn iter_sessions(&self) -> impl Iterator<Item = SourceSession<'a>> + Send {
        self.sources.iter().flat_map(move |&source| {
            source
                .list_sessions()
                .filter_map(move |result| match result {
                    Ok(descriptor) => Some(SourceSession::new(source, descriptor)),
                    Err(problem) => {
                        self.add_problems([problem]);
                        None
                    }
                })
        })
    }

    /// Reads `session` and reports it as progress.
    pub(crate) fn scan_session(
        &self,
        session: &SourceSession<'_>,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let read_report = session.read_records(scope, sink);
        self.advance_progress(session);
        read_report
    }

    pub(crate) fn advance_progress(&self, session: &SourceSession<'_>) {
        (self.report_progress)(session.descriptor.size_bytes);
    }
}

/// Returns the sessions for which `query` returns a value, newest first.
///
/// With a `limit`, a session that is too old to be in the result is not queried.
pub(crate) fn collect_newest_matches<'a, T: Send>(
    mut sessions: impl Iterator<Item = SourceSession<'a>>,
    limit: Option<usize>,
    query: impl Fn(&SourceSession<'a>) -> Option<T> + Sync,
) -> Vec<SessionMatch<'a, T>> {
    let match_session = |session| query(&session).map(|value| SessionMatch { session, value });
    let sort_matches = |matches: &mut [SessionMatch<'a, T>]| {
        matches.sort_by(|left, right| left.session.compare_newest_first(&right.session));
    };
    let Some(limit) = limit else {
        let matches = Mutex::new(Vec::new());
        visit_in_parallel(&mut sessions, &|session| {
            if let Some(session_match) = match_session(session) {
                // Cache the time here, because the sort would read it on one thread.
                session_match.session.get_updated_ms();
                let mut matches = matches.lock().unwrap_or_else(PoisonError::into_inner);
                matches.push(session_match);
            }
        });
        let mut matches = matches.into_inner().unwrap_or_else(PoisonError::into_inner);
        sort_matches(&mut matches);
        return matches;
    };
    let mut sessions = sessions.peekable();
    let mut matches: Vec<SessionMatch<'a, T>> = Vec::new();
    while limit > 0 && sessions.peek().is_some() {
        let mut chunk: Vec<_> = sessions.by_ref().take(SORT_CHUNK_SIZE).collect();
        // Cache the times in parallel, because the sort would read them one at a time.
        chunk.par_iter().for_each(|session| {
            session.get_updated_ms();
        });
        chunk.sort_by(SourceSession::compare_newest_first);
        while let Some(newest_unread_session) = chunk.first() {
            if let Some(oldest_match) = matches.get(limit - 1)
                && newest_unread_session
                    .compare_newest_first(&oldest_match.session)
                    .is_ge()
            {
                break;
            }
            let batch_size = limit.clamp(MIN_BATCH_SIZE, MAX_BATCH_SIZE).min(chunk.len());
            matches.par_extend(chunk.par_drain(..batch_size).filter_map(match_session));
            sort_matches(&mut matches);
            matches.truncate(limit);
        }
    }
    matches
}
