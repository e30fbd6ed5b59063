//! Counts the matches in one session. After the snippets, most need no record.

use std::sync::atomic::{AtomicUsize, Ordering};

use harness_core::{Role, UNRECORDED_RESULT_TEXT};
use harness_session::TextSearch;

use super::{MAX_SNIPPET_COUNT, SessionSearcher};

pub struct MatchCounter<'a> {
    searcher: &'a SessionSearcher<'a>,
    match_count: AtomicUsize,
}

impl<'a> MatchCounter<'a> {
    pub fn new(searcher: &'a SessionSearcher<'a>) -> Self {
        Self {
            searcher,
            match_count: AtomicUsize::new(0),
        }
    }

    pub fn count_match(&self) {
        self.match_count.fetch_add(1, Ordering::Relaxed);
    }

    pub fn get_match_count(&self) -> usize {
        self.match_count.load(Ordering::Relaxed)
    }
}

impl TextSearch for MatchCounter<'_> {
    fn find_candidate_offset(&self, json: &[u8]) -> Option<usize> {
        self.searcher.pattern.find_candidate_offset(json)
    }

    fn count_or_exclude_text(&self, role: Role, timestamp_ms: u64, content: &[u8]) -> bool {
        if !self.searcher.includes_text(role, timestamp_ms) {
            return true;
        }
        let is_counted = self.get_match_count() >= MAX_SNIPPET_COUNT
            && content != UNRECORDED_RESULT_TEXT.as_bytes()
            && self.searcher.pattern.has_verbatim_match(content);
        if is_counted {
            self.count_match();
        }
        is_counted || self.find_candidate_offset(content).is_none()
    }
}
