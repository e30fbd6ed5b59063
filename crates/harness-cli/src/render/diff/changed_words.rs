//! Finds the words that differ between adjacent removed and added lines.

use std::ops::Range;

use harness_core::diff::find_changes;

/// Limits each side, because the comparison can take quadratic time.
const MAX_TOKEN_COUNT: usize = 2000;
/// A line with a larger changed part counts as replaced, and none of its words is marked.
const MAX_CHANGED_PERCENTAGE: usize = 60;

/// The changed byte ranges of each line.
type RangesByLine = Vec<Vec<Range<usize>>>;

#[derive(Default)]
pub struct ChangedWords {
    pub removed: RangesByLine,
    pub added: RangesByLine,
}

/// The words and other characters of one side of a change.
struct TokenList<'a> {
    lines: &'a [&'a str],
    texts: Vec<&'a str>,
    /// The line index and byte offset of each of `texts`.
    positions: Vec<(usize, usize)>,
}

impl<'a> TokenList<'a> {
    /// Returns `None` if there are no tokens, or more than [`MAX_TOKEN_COUNT`].
    fn from_lines(lines: &'a [&'a str]) -> Option<Self> {
        let mut texts = Vec::new();
        let mut positions = Vec::new();
        for (line_index, line) in lines.iter().enumerate() {
            let mut offset = 0;
            while let Some(token) = find_first_token(&line[offset..]) {
                if texts.len() == MAX_TOKEN_COUNT {
                    return None;
                }
                texts.push(token);
                positions.push((line_index, offset));
                offset += token.len();
            }
        }
        (!texts.is_empty()).then_some(Self {
            lines,
            texts,
            positions,
        })
    }

    /// Converts ascending token indexes to ranges, which include the spaces between them.
    fn collect_ranges(&self, token_indexes: impl Iterator<Item = usize>) -> RangesByLine {
        let mut ranges_by_line: RangesByLine = vec![Vec::new(); self.lines.len()];
        for index in token_indexes {
            let (line_index, start) = self.positions[index];
            let end = start + self.texts[index].len();
            let line = self.lines[line_index];
            let ranges = &mut ranges_by_line[line_index];
            match ranges.last_mut() {
                Some(range) if line[range.end..start].trim().is_empty() => range.end = end,
                _ => ranges.push(start..end),
            }
        }
        for (ranges, line) in ranges_by_line.iter_mut().zip(self.lines) {
            let changed_bytes: usize = ranges.iter().map(Range::len).sum();
            if changed_bytes * 100 > line.trim().len() * MAX_CHANGED_PERCENTAGE {
                ranges.clear();
            }
        }
        ranges_by_line
    }
}

/// Returns the identifier or number at the start of `text`, or else its first character.
fn find_first_token(text: &str) -> Option<&str> {
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    let first_length = text.chars().next()?.len_utf8();
    let word_length = text.find(is_separator).unwrap_or(text.len());
    Some(&text[..word_length.max(first_length)])
}

/// Returns `None` if a side is empty or too long.
pub fn find_changed_words(removed_lines: &[&str], added_lines: &[&str]) -> Option<ChangedWords> {
    let removed_tokens = TokenList::from_lines(removed_lines)?;
    let added_tokens = TokenList::from_lines(added_lines)?;
    let changes = find_changes(&removed_tokens.texts, &added_tokens.texts);
    let removed_indexes = changes.iter().flat_map(|change| change.old_range.clone());
    let added_indexes = changes.iter().flat_map(|change| change.new_range.clone());
    Some(ChangedWords {
        removed: removed_tokens.collect_ranges(removed_indexes),
        added: added_tokens.collect_ranges(added_indexes),
    })
}
