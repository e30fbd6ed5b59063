//! Searches the text of every session. Only records that pass the pattern's prefilter are parsed.

mod counter;
pub mod pattern;
mod prompt_index;
mod subagents;
mod word_filter;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use harness_core::{CancellationToken, Event, Record, Role};
use harness_secrets::Masker;
use harness_session::{Scope, SessionMetadata};
use serde::Serialize;

use self::counter::MatchCounter;
use self::pattern::SearchPattern;
use self::prompt_index::PromptIndex;
use self::subagents::{Subagent, SubagentGroups};
use crate::catalog::{Catalog, SessionFilter, SessionMatch, collect_newest_matches};
use crate::source_session::{SessionHeader, SourceSession};

const MAX_SNIPPET_COUNT: usize = 3;
const MAX_MATCH_BYTES: usize = 200;

/// A session that contains matches.
#[derive(Debug, Serialize)]
pub struct SearchHit {
    /// The session.
    #[serde(flatten)]
    pub header: SessionHeader,
    /// The number of matching prompts, replies, calls and results, with those of its subagents.
    #[serde(rename = "matches")]
    pub match_count: usize,
    /// The first three matches.
    pub snippets: Vec<Snippet>,
}

/// One masked match with its context.
#[derive(Clone, Debug, Serialize)]
pub struct Snippet {
    /// The origin of the text.
    #[serde(rename = "voice")]
    pub role: Role,
    /// The text that precedes the match.
    pub before: String,
    /// The match. It is empty if masking removed it.
    pub text: String,
    /// The text that follows the match.
    pub after: String,
    /// The selector of the subagent whose log contains the match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
}

impl Snippet {
    /// The maximum length of `before` and of `after`.
    pub const CONTEXT_BYTES: usize = 60;
}

/// The matches in one log.
#[derive(Clone, Default)]
struct TextMatches {
    match_count: usize,
    snippets: Vec<Snippet>,
    /// The metadata of the search's own read, if it has the stored title.
    titled_metadata: Option<SessionMetadata>,
}

/// Returns the sessions that contain text from `role`, or from any role, that matches `pattern`.
/// The newest session is first. The matches of a subagent whose parent is recorded belong to it.
pub fn search_sessions<'a>(
    catalog: &Catalog<'a>,
    pattern: &SearchPattern,
    role: Option<Role>,
    filter: &SessionFilter<'_>,
    masker: &Masker,
) -> Vec<SearchHit> {
    let prompt_index = match catalog.get_cache() {
        Some(cache) if role == Some(Role::User) => PromptIndex::open_index(cache, pattern),
        _ => None,
    };
    let searcher = SessionSearcher {
        pattern,
        role,
        filter,
        masker,
        prompt_index: prompt_index.as_ref(),
    };
    let subagents = Mutex::new(Vec::new());
    let add_subagent = |session: SourceSession<'a>, parent_id, matches| {
        if filter.include_subagents {
            let mut subagents = subagents.lock().unwrap_or_else(PoisonError::into_inner);
            subagents.push(Subagent {
                session,
                parent_id,
                matches,
            });
        }
    };
    // With a limit, the age of its parent decides whether a subagent must be searched.
    let sessions = catalog.iter_sessions().filter_map(|session| {
        let mut skipped_selectors = filter.skipped_selectors.iter();
        if skipped_selectors.any(|selector| *selector == session.format_selector()) {
            return None;
        }
        if filter.limit.is_some()
            && let Some(parent_id) = session.descriptor.metadata.parent_id.clone()
        {
            add_subagent(session, parent_id, None);
            return None;
        }
        Some(session)
    });
    let mut hits = collect_newest_matches(sessions, filter.limit, |session| {
        if searcher.skip_indexed_session(catalog, session) {
            return None;
        }
        session.query_loaded_log(|loaded_session| {
            let mut matches = searcher.find_matches(catalog, loaded_session);
            if matches.match_count == 0 {
                return None;
            }
            let metadata = match matches.titled_metadata.take() {
                Some(metadata) => loaded_session.read_metadata_with_title(metadata.title),
                None => loaded_session.read_metadata().metadata,
            };
            if let Some(parent_id) = metadata.parent_id {
                add_subagent(session.clone(), parent_id, Some(matches));
                return None;
            }
            searcher.create_hit(loaded_session, metadata, matches)
        })
    });
    let groups = SubagentGroups::from_subagents(
        subagents
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner),
    );
    let subagent_hits = collect_newest_matches(groups.iter_roots(), filter.limit, |root| {
        searcher.search_subagents(catalog, root, groups.get_subagents(root))
    });
    merge_hits(&mut hits, subagent_hits);
    if let Some(prompt_index) = prompt_index {
        prompt_index.save_index();
    }
    hits.into_iter()
        .take(filter.limit.unwrap_or(usize::MAX))
        .map(|hit| hit.value)
        .collect()
}

/// Adds each of `subagent_hits` to the hit for the same session, or else inserts it in order.
fn merge_hits<'a>(
    hits: &mut Vec<SessionMatch<'a, SearchHit>>,
    subagent_hits: Vec<SessionMatch<'a, SearchHit>>,
) {
    if subagent_hits.is_empty() {
        return;
    }
    let mut unmerged_hits: HashMap<_, _> = subagent_hits
        .into_iter()
        .map(|hit| (hit.value.header.selector.clone(), hit))
        .collect();
    for SessionMatch { value: hit, .. } in hits.iter_mut() {
        if let Some(SessionMatch { value, .. }) = unmerged_hits.remove(&hit.header.selector) {
            hit.match_count += value.match_count;
            hit.snippets.extend(value.snippets);
            hit.snippets.truncate(MAX_SNIPPET_COUNT);
        }
    }
    hits.extend(unmerged_hits.into_values());
    hits.sort_by(|left, right| left.session.compare_newest_first(&right.session));
}

/// Returns the first matches in `session`, and skips the rest of it. After a cancellation, the
/// result is incomplete.
pub(crate) fn find_first_snippets(
    session: &SourceSession<'_>,
    pattern: &SearchPattern,
    masker: &Masker,
    cancellation: &CancellationToken,
) -> Vec<Snippet> {
    let searcher = SessionSearcher {
        pattern,
        role: None,
        filter: &SessionFilter::default(),
        masker,
        prompt_index: None,
    };
    let mut snippets = Vec::new();
    let is_complete = AtomicBool::new(false);
    let is_stopped = || is_complete.load(Ordering::Relaxed) || cancellation.is_requested();
    let find_candidate_offset = |json: &[u8]| {
        if is_stopped() {
            return None;
        }
        pattern.find_candidate_offset(json)
    };
    session.read_records(
        Scope::Containing(&find_candidate_offset),
        &mut |source_record| {
            if !is_stopped()
                && let Some(role) = searcher.find_matching_role(session, &source_record.record)
            {
                snippets.push(searcher.create_snippet(role, source_record.record.event));
                is_complete.store(snippets.len() == MAX_SNIPPET_COUNT, Ordering::Relaxed);
            }
        },
    );
    snippets
}

struct SessionSearcher<'a> {
    pattern: &'a SearchPattern,
    role: Option<Role>,
    filter: &'a SessionFilter<'a>,
    masker: &'a Masker,
    prompt_index: Option<&'a PromptIndex<'a>>,
}

impl SessionSearcher<'_> {
    /// Returns true, and reports the progress, if the index shows that `session` has no match.
    fn skip_indexed_session(&self, catalog: &Catalog<'_>, session: &SourceSession<'_>) -> bool {
        let is_excluded = self
            .prompt_index
            .is_some_and(|index| index.excludes_session(session));
        if is_excluded {
            catalog.advance_progress(session);
        }
        is_excluded
    }

    fn find_matches(&self, catalog: &Catalog<'_>, session: &SourceSession<'_>) -> TextMatches {
        let counter = MatchCounter::new(self);
        let mut snippets = Vec::new();
        let read_report = session.search_records(&counter, &mut |source_record| {
            let Some(role) = self.find_matching_role(session, &source_record.record) else {
                return;
            };
            counter.count_match();
            if snippets.len() < MAX_SNIPPET_COUNT {
                snippets.push(self.create_snippet(role, source_record.record.event));
            }
        });
        catalog.advance_progress(session);
        catalog.add_problems(read_report.problems);
        TextMatches {
            match_count: counter.get_match_count(),
            snippets,
            titled_metadata: read_report.has_final_title.then_some(read_report.metadata),
        }
    }

    /// Returns a hit for `root` with the matches of its `subagents` only.
    fn search_subagents(
        &self,
        catalog: &Catalog<'_>,
        root: &SourceSession<'_>,
        subagents: &[Subagent<'_>],
    ) -> Option<SearchHit> {
        let mut all_matches = TextMatches::default();
        for subagent in subagents {
            let matches = match &subagent.matches {
                Some(matches) => matches.clone(),
                None if self.skip_indexed_session(catalog, &subagent.session) => continue,
                None => self.find_matches(catalog, &subagent.session),
            };
            all_matches.match_count += matches.match_count;
            for mut snippet in matches.snippets {
                snippet.subagent = Some(subagent.session.format_selector());
                all_matches.snippets.push(snippet);
            }
            all_matches.snippets.truncate(MAX_SNIPPET_COUNT);
        }
        if all_matches.match_count == 0 {
            return None;
        }
        self.create_hit(root, root.read_metadata().metadata, all_matches)
    }

    /// Returns `None` if the filter excludes a session with `metadata`.
    fn create_hit(
        &self,
        session: &SourceSession<'_>,
        metadata: SessionMetadata,
        matches: TextMatches,
    ) -> Option<SearchHit> {
        if !self.filter.matches_session(&metadata) {
            return None;
        }
        Some(SearchHit {
            header: session.create_header(metadata, self.masker),
            match_count: matches.match_count,
            snippets: matches.snippets,
        })
    }

    fn includes_text(&self, role: Role, timestamp_ms: u64) -> bool {
        self.role
            .is_none_or(|requested_role| requested_role == role)
            && self.filter.matches_time(timestamp_ms)
    }

    /// Returns the role of `record` if it matches.
    fn find_matching_role(&self, session: &SourceSession<'_>, record: &Record) -> Option<Role> {
        let (mut role, text) = record.event.get_searchable_text()?;
        // The prompt of a subagent is written by a model.
        if session.descriptor.metadata.is_subagent
            && matches!(record.event, Event::PromptReceived { .. })
        {
            role = Role::Model;
        }
        let is_match = self.includes_text(role, record.timestamp_ms)
            && !text.is_empty()
            && self.pattern.is_match(&text);
        is_match.then_some(role)
    }

    /// Returns the first match in `event` with its context.
    ///
    /// Masks the complete event first, because the scanner cannot recognize part of a secret, or a
    /// secret without its name.
    fn create_snippet(&self, role: Role, mut event: Event) -> Snippet {
        self.masker.mask_event(&mut event);
        let text = event.get_searchable_text().map_or_default(|(_, text)| text);
        let match_range = self
            .pattern
            .regex
            .find(&text)
            .map_or_default(|regex_match| regex_match.range());
        let start = match_range.start;
        let end = text.floor_char_boundary(match_range.end.min(start + MAX_MATCH_BYTES));
        let context_start = text.ceil_char_boundary(start.saturating_sub(Snippet::CONTEXT_BYTES));
        let context_end = text.floor_char_boundary(end + Snippet::CONTEXT_BYTES);
        Snippet {
            role,
            before: text[context_start..start].to_owned(),
            text: text[start..end].to_owned(),
            after: text[end..context_end].to_owned(),
            subagent: None,
        }
    }
}
