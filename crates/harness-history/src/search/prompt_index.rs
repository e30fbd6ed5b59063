//! Excludes sessions from a search in prompts, by a cached filter of the words of the user.
//!
//! A filter would confirm a guessed password, and can outlive its session. So it is stored
//! encrypted, with a key that is not in the cache.

use std::sync::OnceLock;

use harness_session::IncrementalReader;

use super::pattern::SearchPattern;
use super::word_filter::{WordFilter, compute_word_hashes};
use crate::cache::{CachedSummary, SummaryCache, SummaryTable};
use crate::source_session::SourceSession;

const TABLE_NAME: &str = "prompts";
const KEY_PURPOSE: &str = "harness prompt filter";
/// A smaller log is as fast to search as its filter is to read.
const MIN_LOG_BYTES: u64 = 16 << 10;

type Key = [u8; blake3::KEY_LEN];

pub struct PromptIndex<'a> {
    cache: &'a SummaryCache,
    table: SummaryTable,
    key: OnceLock<Option<Key>>,
    /// The hashes of each word. Every match contains one of the words.
    word_hashes: Vec<Vec<usize>>,
}

impl<'a> PromptIndex<'a> {
    /// Returns `None` if no filter can exclude `pattern`.
    pub fn open_index(cache: &'a SummaryCache, pattern: &SearchPattern) -> Option<Self> {
        let word_hashes: Vec<_> = pattern
            .verbatim_parts
            .iter()
            .map(|part| compute_word_hashes(part))
            .collect();
        if word_hashes.is_empty() || word_hashes.iter().any(Vec::is_empty) {
            return None;
        }
        Some(Self {
            cache,
            table: cache.open_table(TABLE_NAME)?,
            key: OnceLock::new(),
            word_hashes,
        })
    }

    /// Whether it is certain that no text of the user in `session` matches the pattern.
    pub fn excludes_session(&self, session: &SourceSession<'_>) -> bool {
        self.load_filter(session).is_some_and(|filter| {
            let mut word_hashes = self.word_hashes.iter();
            !word_hashes.any(|hashes| filter.has_hashes(hashes))
        })
    }

    pub fn save_index(self) {
        self.table.save_table();
    }

    fn load_filter(&self, session: &SourceSession<'_>) -> Option<WordFilter> {
        if session.descriptor.size_bytes < MIN_LOG_BYTES {
            return None;
        }
        let reader = session
            .source
            .find_incremental_reader(&session.descriptor)?;
        // Creating a filter is slower than a search, so it waits until a search is repeated.
        if self.table.is_new() {
            self.table.defer_summary(session);
            return None;
        }
        let cached_filter = match self.table.find_summary(session) {
            CachedSummary::Complete(summary) => self.decrypt_filter(summary),
            CachedSummary::Prefix {
                summary,
                size_bytes,
            } => self
                .decrypt_filter(summary)
                .and_then(|filter| self.extend_filter(session, reader, filter, size_bytes)),
            CachedSummary::Missing => None,
        };
        cached_filter.or_else(|| {
            self.extend_filter(
                session,
                reader,
                WordFilter::new(),
                /* start_offset */ 0,
            )
        })
    }

    /// Adds the lines from `start_offset` on to `filter`, and stores it.
    fn extend_filter(
        &self,
        session: &SourceSession<'_>,
        reader: &dyn IncrementalReader,
        mut filter: WordFilter,
        start_offset: u64,
    ) -> Option<WordFilter> {
        let mut add_line = |line: &[u8]| filter.add_json(line);
        reader
            .visit_user_lines(&session.descriptor, start_offset, &mut add_line)
            .ok()?;
        if filter.is_too_full() {
            return None;
        }
        filter.shrink_filter();
        if let Some(summary) = self.encrypt_filter(&filter) {
            let is_extensible = true;
            self.table
                .store_summary(session, start_offset, &summary, is_extensible);
        }
        Some(filter)
    }

    fn get_key(&self) -> Option<&Key> {
        let key = self.key.get_or_init(|| self.cache.read_key(KEY_PURPOSE));
        key.as_ref()
    }

    /// Returns the ciphertext followed by a tag. As in the SIV construction, the tag both
    /// authenticates the filter and selects its key stream.
    fn encrypt_filter(&self, filter: &WordFilter) -> Option<Vec<u8>> {
        let key = self.get_key()?;
        let tag = blake3::keyed_hash(key, filter.as_bytes());
        let mut bytes = filter.as_bytes().to_vec();
        apply_key_stream(key, tag.as_bytes(), &mut bytes);
        bytes.extend(tag.as_bytes());
        Some(bytes)
    }

    /// Returns `None` if the user's key has been replaced.
    fn decrypt_filter(&self, mut bytes: Vec<u8>) -> Option<WordFilter> {
        let key = self.get_key()?;
        let tag: [u8; blake3::OUT_LEN] = *bytes.last_chunk()?;
        bytes.truncate(bytes.len() - tag.len());
        apply_key_stream(key, &tag, &mut bytes);
        if blake3::keyed_hash(key, &bytes) != tag {
            return None;
        }
        WordFilter::from_bytes(bytes)
    }
}

/// No filter is as short as `tag`, so a key stream never equals a tag.
fn apply_key_stream(key: &Key, tag: &[u8], bytes: &mut [u8]) {
    let mut key_stream = vec![0; bytes.len()];
    let mut hasher = blake3::Hasher::new_keyed(key);
    hasher.update(tag).finalize_xof().fill(&mut key_stream);
    for (byte, key_byte) in bytes.iter_mut().zip(key_stream) {
        *byte ^= key_byte;
    }
}
