//! Searches the prompts of all sessions in a store.

use std::io;
use std::sync::Arc;

use harness_core::TranscriptEntry;
use harness_core::input::DOCUMENT_LIMIT;
use harness_core::text::fold_case;
use memchr::memmem;
use rayon::prelude::*;

use super::scan::{Listing, PARALLEL_LISTING_THRESHOLD, list_sessions};
use crate::bounded_read::BoundedRead;
use crate::documents::json::parse_json;
use crate::documents::schema::Transcript;
use crate::documents::summary::SessionSummary;
use crate::error::{CorruptSession, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::names::SessionFile;
use crate::storage::Storage;

/// Literal text to find in prompts, ignoring case. An empty query matches nothing.
#[derive(Clone, Debug)]
pub struct PromptQuery {
    folded_text: String,
    /// The longest part of `folded_text` without a character that JSON has a short escape for.
    unescaped_part: String,
}

impl PromptQuery {
    /// Creates a query for `text`, in which no character is special.
    pub fn new(text: &str) -> Self {
        let folded_text = fold_case(text);
        let unescaped_part = folded_text
            .split(|character: char| {
                character.is_control() || matches!(character, '"' | '\\' | '/')
            })
            .max_by_key(|part| part.len())
            .unwrap_or_default()
            .to_owned();
        Self {
            folded_text,
            unescaped_part,
        }
    }

    /// Returns the `entries` whose prompt contains the text.
    pub fn filter_entries(&self, mut entries: Vec<TranscriptEntry>) -> Vec<TranscriptEntry> {
        entries.retain(|entry| self.matches_entry(entry));
        entries
    }

    /// Whether the prompt of `entry` contains the text.
    pub fn matches_entry(&self, entry: &TranscriptEntry) -> bool {
        !self.folded_text.is_empty() && fold_case(&entry.prompt).contains(&self.folded_text)
    }

    /// Whether parsing `json` can be skipped, because it cannot contain a match. A truncated file
    /// is not skipped, so that it is reported.
    fn can_skip_file(&self, json: &[u8]) -> bool {
        let is_complete = json.trim_ascii_end().ends_with(b"}") && !json.contains(&0);
        if !is_complete || memmem::find(json, b"\\u").is_some() {
            return false;
        }
        str::from_utf8(json).is_ok_and(|text| {
            memmem::find(fold_case(text).as_bytes(), self.unescaped_part.as_bytes()).is_none()
        })
    }
}

/// A session with at least one matching prompt.
#[derive(Clone, Debug)]
pub struct SearchHit {
    /// The session's entry in a listing.
    pub summary: SessionSummary,
    /// The matching entries, in ascending order.
    pub matches: Vec<TranscriptEntry>,
}

pub fn search_prompts(storage: &Arc<Storage>, query: &PromptQuery) -> Result<Listing<SearchHit>> {
    let Listing {
        sessions,
        mut corrupt_sessions,
    } = list_sessions(storage)?;
    let search = |summary| search_session(storage, summary, query).transpose();
    let results: Vec<_> = if sessions.len() < PARALLEL_LISTING_THRESHOLD {
        sessions.into_iter().filter_map(search).collect()
    } else {
        sessions.into_par_iter().filter_map(search).collect()
    };
    let mut hits = Vec::new();
    for result in results {
        match result {
            Ok(hit) => hits.push(hit),
            Err(corrupt_session) => corrupt_sessions.push(corrupt_session),
        }
    }
    Ok(Listing {
        sessions: hits,
        corrupt_sessions,
    })
}

fn search_session(
    storage: &Arc<Storage>,
    summary: SessionSummary,
    query: &PromptQuery,
) -> Result<Option<SearchHit>, CorruptSession> {
    let session = SessionHandle::new(storage, &summary.session_id);
    match read_matching_entries(&session, query) {
        Ok(matches) if matches.is_empty() => Ok(None),
        Ok(matches) => Ok(Some(SearchHit { summary, matches })),
        Err(error) => Err(CorruptSession {
            id: summary.session_id,
            path: session.get_path(SessionFile::Transcript),
            reason: error.to_string(),
        }),
    }
}

fn read_matching_entries(
    session: &SessionHandle,
    query: &PromptQuery,
) -> io::Result<Vec<TranscriptEntry>> {
    let path = session.find_path(SessionFile::Transcript);
    let json = match disk::ignore_not_found(DOCUMENT_LIMIT.read_file(&path))? {
        Some(json) if !query.can_skip_file(&json) => json,
        _ => return Ok(Vec::new()),
    };
    let transcript: Transcript =
        parse_json(&json).or_else(|error| session.read_transcript().map_err(|_| error))?;
    let mut matches = query.filter_entries(transcript.entries);
    matches.sort_by_key(|entry| entry.turn_index);
    Ok(matches)
}
