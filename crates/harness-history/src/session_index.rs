//! An in-memory list of sessions, for a search that is repeated after each key.
//!
//! Invariant: results are produced in their final order, so a later batch never precedes an earlier
//! one.

use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use harness_core::CancellationToken;
use harness_secrets::Masker;
use harness_session::matches_id_fragment;
use itertools::Itertools;
use rayon::prelude::*;

use crate::catalog::{Catalog, collect_newest_matches};
use crate::diagnostics::ReadDiagnostics;
use crate::digest::{DigestOptions, create_digest};
use crate::search::pattern::SearchPattern;
use crate::search::{Snippet, find_first_snippets};
use crate::source_session::{SessionHeader, SourceSession};

/// The number of sessions that are read in parallel before their results are passed on.
const BATCH_SIZE: usize = 16;
/// A shorter query would match ids by chance.
const MIN_ID_QUERY_LENGTH: usize = 6;

/// A session that matches a query.
#[derive(Debug)]
pub struct IndexEntry {
    /// The session.
    pub header: SessionHeader,
    /// `AGENT:ID`, with the short form of the id.
    pub short_selector: String,
    /// Whether the session ran in the project of the index.
    pub is_in_project: bool,
    /// The first matches in its content.
    pub snippets: Vec<Snippet>,
}

/// The end of a session, masked. A text that the session lacks is empty.
#[derive(Debug, Default)]
pub struct LastExchange {
    /// The last prompt.
    pub prompt: String,
    /// The last reply, unless it precedes `prompt`.
    pub reply: String,
}

/// The sessions of a catalog, except those of subagents: a project's first, and newest first.
pub struct SessionIndex<'a> {
    sessions: Vec<IndexedSession<'a>>,
    masker: &'a Masker,
}

struct IndexedSession<'a> {
    session: SourceSession<'a>,
    selector: String,
    is_in_project: bool,
    header: OnceLock<SessionHeader>,
    /// A query that the content lacks. It also lacks every query that contains this one.
    unmatched_query: Mutex<Option<String>>,
}

struct Query<'a> {
    text: &'a str,
    pattern: SearchPattern,
    cancellation: &'a CancellationToken,
}

impl<'a> SessionIndex<'a> {
    /// Reads only the time and the working directory of each session.
    pub fn from_catalog(catalog: &Catalog<'a>, project: &Path, masker: &'a Masker) -> Self {
        let sessions = catalog
            .iter_sessions()
            .filter(|session| !session.descriptor.metadata.is_subagent);
        let mut matches = collect_newest_matches(sessions, None, |session| {
            if let Some(is_in_project) = session.descriptor.metadata.match_encoded_cwd(project) {
                return Some(is_in_project);
            }
            let directory = session.read_working_directory();
            Some(directory.is_some_and(|directory| Path::new(&directory).starts_with(project)))
        });
        matches.sort_by_key(|session_match| !session_match.value);
        let sessions = matches
            .into_iter()
            .map(|session_match| IndexedSession {
                selector: session_match.session.format_selector(),
                session: session_match.session,
                is_in_project: session_match.value,
                header: OnceLock::new(),
                unmatched_query: Mutex::default(),
            })
            .unique_by(|session| session.selector.clone())
            .collect();
        Self { sessions, masker }
    }

    /// Removes the session whose complete selector is `selector`.
    pub fn remove_session(&mut self, selector: &str) {
        self.sessions.retain(|session| session.selector != selector);
    }

    /// Iterates over the sessions whose title, selector or content contains `text`, in any case.
    /// In the project, a matching title or selector ranks first. An empty `text` matches the
    /// project's sessions. After a cancellation, the results are incomplete.
    pub fn search_sessions<'s>(
        &'s self,
        text: &'s str,
        cancellation: &'s CancellationToken,
    ) -> Result<impl Iterator<Item = IndexEntry> + 's, regex::Error> {
        let query = Query {
            text,
            pattern: SearchPattern::from_literal(text)?,
            cancellation,
        };
        let (mut sessions, remaining_sessions): (Vec<_>, Vec<_>) =
            self.sessions.par_iter().partition(|session| {
                session.is_in_project
                    && !cancellation.is_requested()
                    && self.matches_name(session, &query)
            });
        if !text.is_empty() {
            sessions.extend(remaining_sessions);
        }
        let batch_starts = (0..sessions.len()).step_by(BATCH_SIZE);
        let entries = batch_starts
            .take_while(|_| !cancellation.is_requested())
            .flat_map(move |start| {
                let batch = sessions[start..].par_iter().take(BATCH_SIZE);
                batch
                    .filter_map(|session| self.match_session(session, &query))
                    .collect::<Vec<_>>()
            });
        Ok(entries)
    }

    /// Reads the end of the session whose complete selector is `selector`.
    pub fn read_last_exchange(&self, selector: &str) -> Option<LastExchange> {
        let indexed_session = self
            .sessions
            .iter()
            .find(|session| session.selector == selector)?;
        let mut digest = create_digest(
            &indexed_session.session,
            DigestOptions::default(),
            self.masker,
            &mut ReadDiagnostics::default(),
        );
        let prompt = digest.prompts.pop();
        let prompt_ms = prompt.as_ref().and_then(|prompt| prompt.timestamp_ms);
        let reply = digest
            .replies
            .pop_if(|reply| reply.timestamp_ms >= prompt_ms);
        Some(LastExchange {
            prompt: prompt.map_or_default(|prompt| prompt.text),
            reply: reply.map_or_default(|reply| reply.text),
        })
    }

    fn match_session(&self, session: &IndexedSession<'_>, query: &Query<'_>) -> Option<IndexEntry> {
        let snippets = self.find_snippets(session, query);
        if snippets.is_empty() && !self.matches_name(session, query) {
            return None;
        }
        let header = self.get_header(session);
        // A session without a title has no prompt, or is unreadable.
        (!header.title.is_empty()).then(|| IndexEntry {
            header: header.clone(),
            short_selector: session.session.format_short_selector(),
            is_in_project: session.is_in_project,
            snippets,
        })
    }

    fn matches_name(&self, session: &IndexedSession<'_>, query: &Query<'_>) -> bool {
        let text = query.text;
        let allows_suffix = true;
        text.is_empty()
            || (text.contains(':') && session.selector.starts_with(text))
            || (text.len() >= MIN_ID_QUERY_LENGTH
                && matches_id_fragment(&session.session.descriptor.id, text, allows_suffix))
            || query.pattern.is_match(&self.get_header(session).title)
    }

    fn find_snippets(&self, session: &IndexedSession<'_>, query: &Query<'_>) -> Vec<Snippet> {
        let mut unmatched_query = session
            .unmatched_query
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let cannot_match = unmatched_query
            .as_ref()
            .is_some_and(|text| query.text.contains(text));
        if query.text.is_empty() || cannot_match {
            return Vec::new();
        }
        let snippets = find_first_snippets(
            &session.session,
            &query.pattern,
            self.masker,
            query.cancellation,
        );
        if snippets.is_empty() && !query.cancellation.is_requested() {
            *unmatched_query = Some(query.text.to_owned());
        }
        snippets
    }

    fn get_header<'s>(&self, indexed_session: &'s IndexedSession<'_>) -> &'s SessionHeader {
        let IndexedSession {
            session, header, ..
        } = indexed_session;
        header.get_or_init(|| session.create_header(session.read_metadata().metadata, self.masker))
    }
}
