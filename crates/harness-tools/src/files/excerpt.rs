//! Finds the lines of a file that are nearest to a text that it does not contain.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use harness_core::text::format_truncated_list;
use harness_secrets::{Masker, find_placeholders};
use memchr::memmem;

use super::hunk::iter_visible_bytes;

const MAX_EXCERPT_LINE_COUNT: usize = 30;
const MAX_EXCERPT_LINE_BYTES: usize = 500;
const MAX_LISTED_LINE_NUMBER_COUNT: usize = 20;
/// The size of the parts in which a file is searched without its whitespace.
const SEARCH_WINDOW_BYTES: usize = 64 << 10;
const SHARED_TRIGRAM_SCORE: i64 = 3;
const UNSHARED_TRIGRAM_SCORE: i64 = -1;

/// Information that helps the model to correct a text that was not found.
#[derive(Debug)]
pub struct NoMatchHints {
    /// A placeholder in the text that matches no secret in the file.
    placeholder: Option<String>,
    excerpt: Option<String>,
}

impl NoMatchHints {
    /// Searches `content` for the lines that are nearest to `query`, from line `min_index` on.
    pub fn new(content: &[u8], query: &str, min_index: usize, masker: &Masker) -> Self {
        let mut masked_text = String::from_utf8_lossy(content);
        if !masker.find_secrets(masked_text.as_bytes()).is_empty() {
            masked_text = Cow::Owned(masker.to_masked(masked_text));
        }
        let masked_query = masker.to_masked(query);
        let lines: Vec<&str> = masked_text.lines().skip(min_index).collect();
        let line_range = find_ignoring_whitespace(&lines, &masked_query)
            .or_else(|| find_similar_lines(&lines, &masked_query));
        let format_line = |index: usize| {
            let line = lines[index];
            let truncated_line = &line[..line.floor_char_boundary(MAX_EXCERPT_LINE_BYTES)];
            format!("\n{:>6}\t{truncated_line}", min_index + index + 1)
        };
        Self {
            placeholder: find_placeholders(query).next().map(String::from),
            excerpt: line_range.map(|range| {
                let indexes = range.take(MAX_EXCERPT_LINE_COUNT);
                indexes.map(format_line).collect()
            }),
        }
    }
}

impl fmt::Display for NoMatchHints {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(placeholder) = &self.placeholder {
            write!(
                formatter,
                " This file has no secret that {placeholder} stands for."
            )?;
        }
        if let Some(excerpt) = &self.excerpt {
            write!(formatter, " The nearest text is:{excerpt}")?;
        }
        Ok(())
    }
}

/// Formats `line_indexes` as a list of line numbers, such as `lines 3, 8`.
pub fn format_line_numbers(line_indexes: &[usize]) -> String {
    let noun = if line_indexes.len() == 1 {
        "line"
    } else {
        "lines"
    };
    let numbers = line_indexes.iter().map(|index| index + 1);
    let list = format_truncated_list(numbers, MAX_LISTED_LINE_NUMBER_COUNT);
    format!("{noun} {list}")
}

/// Returns the first of `lines` that contain `query` if all whitespace is removed from both.
fn find_ignoring_whitespace(lines: &[&str], query: &str) -> Option<Range<usize>> {
    let visible_query: Vec<u8> = iter_visible_bytes(query.as_bytes()).collect();
    let last_offset = visible_query.len().checked_sub(1)?;
    let finder = memmem::Finder::new(&visible_query);
    let window_bytes = SEARCH_WINDOW_BYTES.max(2 * visible_query.len());
    let mut visible_text = Vec::new();
    let mut match_offset = None;
    let mut discarded_bytes = 0;
    for (index, line) in lines.iter().enumerate() {
        visible_text.extend(iter_visible_bytes(line.as_bytes()));
        if visible_text.len() < window_bytes && index + 1 < lines.len() {
            continue;
        }
        if let Some(offset) = finder.find(&visible_text) {
            match_offset = Some(discarded_bytes + offset);
            break;
        }
        discarded_bytes += visible_text
            .drain(..visible_text.len().saturating_sub(last_offset))
            .len();
    }
    let find_line_index = |offset: usize| {
        let mut end_offset = 0;
        lines.iter().position(|line| {
            end_offset += iter_visible_bytes(line.as_bytes()).count();
            offset < end_offset
        })
    };
    Some(find_line_index(match_offset?)?..find_line_index(match_offset? + last_offset)? + 1)
}

/// Returns the consecutive `lines` that share the most trigrams with `query`. A line that equals
/// the line at the same position in `query` counts twice.
fn find_similar_lines(lines: &[&str], query: &str) -> Option<Range<usize>> {
    let query_trigrams: HashSet<&[u8]> = query.lines().flat_map(iter_trigrams).collect();
    let score_trigram = |trigram| {
        if query_trigrams.contains(trigram) {
            SHARED_TRIGRAM_SCORE
        } else {
            UNSHARED_TRIGRAM_SCORE
        }
    };
    let line_scores: Vec<i64> = lines
        .iter()
        .map(|line| iter_trigrams(line).map(score_trigram).sum())
        .collect();
    let line_count = query
        .lines()
        .count()
        .min(lines.len())
        .clamp(1, MAX_EXCERPT_LINE_COUNT);
    let mut window_scores: Vec<i64> = line_scores
        .windows(line_count)
        .map(|window| window.iter().sum())
        .collect();
    let query_indexes: HashMap<&str, usize> = query
        .lines()
        .take(line_count)
        .enumerate()
        .map(|(index, line)| (line.trim(), index))
        .collect();
    for (index, line) in lines.iter().enumerate() {
        if let Some(&query_index) = query_indexes.get(line.trim())
            && let Some(start_index) = index.checked_sub(query_index)
            && let Some(score) = window_scores.get_mut(start_index)
        {
            *score += line_scores[index];
        }
    }
    // `max_by_key` returns the last maximum, so `rev` selects the first.
    let (start_index, score) = window_scores
        .into_iter()
        .enumerate()
        .rev()
        .max_by_key(|&(_, score)| score)?;
    (score > 0).then_some(start_index..start_index + line_count)
}

fn iter_trigrams(line: &str) -> impl Iterator<Item = &[u8]> {
    line.trim().as_bytes().windows(3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_hints(content: &str, query: &str) -> String {
        NoMatchHints::new(content.as_bytes(), query, 0, &Masker::default()).to_string()
    }

    #[test]
    fn text_that_differs_in_whitespace_is_preferred_to_similar_text() {
        let content = "x = label(\n  \"\")\nif label: label(label)\nlabel(label)\n";
        assert_eq!(
            format_hints(content, "label(\"\")"),
            " The nearest text is:\n     1\tx = label(\n     2\t  \"\")"
        );
    }

    #[test]
    fn text_is_found_across_search_windows() {
        let content = format!("{}\na b\nc d\n", "x".repeat(SEARCH_WINDOW_BYTES - 2));
        assert_eq!(
            format_hints(&content, "bc"),
            " The nearest text is:\n     2\ta b\n     3\tc d"
        );
    }

    #[test]
    fn equal_line_is_preferred_to_repeated_words() {
        let content = "if label:\n  label = label\nlabel = None\nelse:\n";
        assert_eq!(
            format_hints(content, "label = None\nelif x:"),
            " The nearest text is:\n     3\tlabel = None\n     4\telse:"
        );
    }
}
