//! Selects the lines of a log that a read parses.

use std::path::Path;

use harness_session::TextSearch;
use memchr::memmem::Finder;

/// Returns an offset in the first line of a block that must be parsed.
pub type LineFilter<'a> = &'a (dyn Fn(&[u8]) -> Option<usize> + Sync);

/// A file that is read from memory.
#[derive(Clone, Copy)]
pub struct LoadedFile<'a> {
    pub path: &'a Path,
    pub content: &'a [u8],
}

/// The lines that start in a byte range and pass a filter.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub start_offset: u64,
    /// Exclusive. `None` is the end of the file.
    pub end_offset: Option<u64>,
    pub filter: Option<LineFilter<'a>>,
    pub loaded_file: Option<LoadedFile<'a>>,
    /// The caller needs only texts, and counts some of them without their records.
    pub search: Option<&'a dyn TextSearch>,
    /// The caller needs only usage and times, so a reader may skip message content.
    pub is_usage_only: bool,
}

impl Window<'_> {
    pub const FULL_FILE: Self = Self {
        start_offset: 0,
        end_offset: None,
        filter: None,
        loaded_file: None,
        search: None,
        is_usage_only: false,
    };

    /// Whether no line is skipped before the window's end, so that line numbers are known.
    pub fn is_unfiltered_prefix(&self) -> bool {
        self.start_offset == 0 && self.filter.is_none()
    }

    /// Whether a reader that cannot seek or filter may stop after `consumed_bytes`.
    pub fn is_past_head(&self, consumed_bytes: u64) -> bool {
        self.is_unfiltered_prefix() && self.end_offset.is_some_and(|end| consumed_bytes >= end)
    }
}

/// Returns a [`LineFilter`] that finds the first occurrence of any of `markers`.
pub fn create_marker_filter(
    markers: &'static [&'static str],
) -> impl Fn(&[u8]) -> Option<usize> + Sync {
    let finders: Vec<_> = markers.iter().map(Finder::new).collect();
    move |bytes| {
        let mut first_offset = None;
        for finder in &finders {
            let searched_bytes = &bytes[..first_offset.unwrap_or(bytes.len())];
            first_offset = finder.find(searched_bytes).or(first_offset);
        }
        first_offset
    }
}
