//! Masks the lines of a text one at a time, without a copy of the whole text.

use std::borrow::Cow;
use std::ops::Range;

use crate::masker::Masker;
use crate::secret::Secret;

/// Iterates over the masked lines of a text, each with its line ending.
#[derive(Debug)]
pub struct MaskedLines<'a> {
    masker: &'a Masker,
    text: &'a str,
    secrets: Vec<Secret>,
    /// The offset of the next line in `text`.
    offset: usize,
    /// The index of the next line.
    line_index: usize,
}

impl<'a> MaskedLines<'a> {
    /// Scans all of `text`, because earlier lines can make a line secret.
    pub fn new(masker: &'a Masker, text: &'a str) -> Self {
        Self {
            masker,
            text,
            secrets: masker.find_secrets(text.as_bytes()),
            offset: 0,
            line_index: 0,
        }
    }

    /// Yields the lines with the indexes in `line_range`, which must follow the lines read so far.
    pub fn read_lines(&mut self, line_range: Range<usize>) -> impl Iterator<Item = Cow<'a, str>> {
        while self.line_index < line_range.start && self.advance_line().is_some() {}
        self.take(line_range.len())
    }

    /// Returns the byte range of the next line.
    fn advance_line(&mut self) -> Option<Range<usize>> {
        let line = self.text[self.offset..].split_inclusive('\n').next()?;
        self.offset += line.len();
        self.line_index += 1;
        Some(self.offset - line.len()..self.offset)
    }
}

impl<'a> Iterator for MaskedLines<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Self::Item> {
        let byte_range = self.advance_line()?;
        let count_secrets_before = |offset| {
            self.secrets
                .partition_point(|secret| secret.range.start < offset)
        };
        let secrets = &self.secrets
            [count_secrets_before(byte_range.start)..count_secrets_before(byte_range.end)];
        if secrets.is_empty() {
            return Some(self.text[byte_range].into());
        }
        let text = &self.text.as_bytes()[..byte_range.end];
        Some(
            self.masker
                .replace_secrets(text, byte_range.start, secrets)
                .into(),
        )
    }
}
