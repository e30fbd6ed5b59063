//! Unified diffs with secrets masked.
//!
//! Long texts are compared one window of lines at a time, so that the memory needed depends on the
//! number of changes and not on the number of lines.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use harness_core::diff::{Change, find_changes};
use harness_secrets::{MaskedLines, Masker};

const CONTEXT_LINE_COUNT: usize = 3;
/// A longer diff may not be minimal if it has a change of this length, or only repeated lines.
const WINDOW_LINE_COUNT: usize = 16 << 10;

/// Returns the hunks that change `old_text` to `new_text`. A secret equals its placeholder.
pub fn create_unified_diff(old_text: &str, new_text: &str, masker: &Masker) -> String {
    let old_text = masker.to_masked(old_text);
    let new_text = masker.to_masked(new_text);
    let mut hunks = String::new();
    LineDiff::new(&old_text, &new_text).write_hunks(&old_text, &new_text, masker, &mut |text| {
        hunks.push_str(text);
    });
    hunks
}

/// The lines in which two texts differ.
#[derive(Debug, Default)]
pub struct LineDiff {
    /// In ascending order, with equal lines between them.
    changes: Vec<Change>,
}

impl LineDiff {
    pub fn new(old_text: &str, new_text: &str) -> Self {
        Self::with_window(old_text, new_text, WINDOW_LINE_COUNT)
    }

    fn with_window(old_text: &str, new_text: &str, window_line_count: usize) -> Self {
        let mut old = LineCursor::new(old_text);
        let mut new = LineCursor::new(new_text);
        if old.count_lines().max(new.count_lines()) > window_line_count {
            // With both ends removed, a single change of any length is found exactly.
            skip_equal_lines(&mut old, &mut new);
            remove_equal_suffix(&mut old, &mut new);
        }
        let mut diff = Self::default();
        while !old.text.is_empty() || !new.text.is_empty() {
            let mut old_lines: Vec<_> = old.iter_lines().take(window_line_count).collect();
            let mut new_lines: Vec<_> = new.iter_lines().take(window_line_count).collect();
            if old_lines.len().max(new_lines.len()) == window_line_count {
                align_window_ends(&mut old_lines, &mut new_lines, window_line_count / 2);
            }
            let window_start_index = old.line_index;
            for change in find_changes(&old_lines, &new_lines) {
                let equal_line_count = window_start_index + change.old_range.start - old.line_index;
                old.skip_lines(equal_line_count);
                new.skip_lines(equal_line_count);
                diff.push_change(Change {
                    old_range: old.skip_lines(change.old_range.len()),
                    new_range: new.skip_lines(change.new_range.len()),
                });
            }
            skip_equal_lines(&mut old, &mut new);
        }
        diff
    }

    fn push_change(&mut self, change: Change) {
        match self.changes.last_mut() {
            Some(last_change) if last_change.old_range.end == change.old_range.start => {
                last_change.old_range.end = change.old_range.end;
                last_change.new_range.end = change.new_range.end;
            }
            _ => self.changes.push(change),
        }
    }

    pub fn count_added_lines(&self) -> usize {
        self.changes
            .iter()
            .map(|change| change.new_range.len())
            .sum()
    }

    pub fn count_removed_lines(&self) -> usize {
        self.changes
            .iter()
            .map(|change| change.old_range.len())
            .sum()
    }

    /// Passes the hunks to `output`. The two texts must be those that were compared.
    pub fn write_hunks(
        &self,
        old_text: &str,
        new_text: &str,
        masker: &Masker,
        output: &mut dyn FnMut(&str),
    ) {
        let old_line_count = LineCursor::new(old_text).count_lines();
        // The whole texts are scanned, because a hunk can start inside a multi-line secret.
        let mut old_lines = MaskedLines::new(masker, old_text);
        let mut new_lines = MaskedLines::new(masker, new_text);
        let hunks = self.changes.chunk_by(|earlier, later| {
            later.old_range.start - earlier.old_range.end <= 2 * CONTEXT_LINE_COUNT
        });
        for hunk in hunks {
            let first_change = &hunk[0];
            let last_change = &hunk[hunk.len() - 1];
            let leading_count = CONTEXT_LINE_COUNT.min(first_change.old_range.start);
            let trailing_count = CONTEXT_LINE_COUNT.min(old_line_count - last_change.old_range.end);
            let add_context = |start_index: usize, end_index: usize| {
                start_index - leading_count..end_index + trailing_count
            };
            let old_range = add_context(first_change.old_range.start, last_change.old_range.end);
            let new_range = add_context(first_change.new_range.start, last_change.new_range.end);
            output(&format!(
                "@@ -{} +{} @@\n",
                format_range(&old_range),
                format_range(&new_range)
            ));
            let mut old_index = old_range.start;
            for change in hunk {
                write_lines(
                    " ",
                    old_lines.read_lines(old_index..change.old_range.start),
                    output,
                );
                write_lines("-", old_lines.read_lines(change.old_range.clone()), output);
                write_lines("+", new_lines.read_lines(change.new_range.clone()), output);
                old_index = change.old_range.end;
            }
            write_lines(" ", old_lines.read_lines(old_index..old_range.end), output);
        }
    }
}

/// The lines of a text that have not been compared yet.
struct LineCursor<'a> {
    text: &'a str,
    /// The index that the first line of `text` has in the whole text.
    line_index: usize,
}

impl<'a> LineCursor<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            line_index: 0,
        }
    }

    fn iter_lines(&self) -> std::str::SplitInclusive<'a, char> {
        self.text.split_inclusive('\n')
    }

    fn count_lines(&self) -> usize {
        let has_open_line = !self.text.is_empty() && !self.text.ends_with('\n');
        memchr::memchr_iter(b'\n', self.text.as_bytes()).count() + usize::from(has_open_line)
    }

    /// Returns the indexes of the skipped lines.
    fn skip_lines(&mut self, line_count: usize) -> Range<usize> {
        let byte_count: usize = self.iter_lines().take(line_count).map(str::len).sum();
        self.text = &self.text[byte_count..];
        self.line_index += line_count;
        self.line_index - line_count..self.line_index
    }
}

fn skip_equal_lines(old: &mut LineCursor<'_>, new: &mut LineCursor<'_>) {
    for (old_line, new_line) in std::iter::zip(old.iter_lines(), new.iter_lines()) {
        if old_line != new_line {
            break;
        }
        old.text = &old.text[old_line.len()..];
        new.text = &new.text[new_line.len()..];
        old.line_index += 1;
        new.line_index += 1;
    }
}

fn remove_equal_suffix(old: &mut LineCursor<'_>, new: &mut LineCursor<'_>) {
    let byte_count: usize = std::iter::zip(old.iter_lines().rev(), new.iter_lines().rev())
        .take_while(|(old_line, new_line)| old_line == new_line)
        .map(|(line, _)| line.len())
        .sum();
    old.text = &old.text[..old.text.len() - byte_count];
    new.text = &new.text[..new.text.len() - byte_count];
}

/// Truncates both windows after a late line that each has once, so that the lines which a change has
/// moved to the next window do not count as changed. One window keeps at least `min_line_count`.
fn align_window_ends(old_lines: &mut Vec<&str>, new_lines: &mut Vec<&str>, min_line_count: usize) {
    let new_indexes = index_unique_lines(new_lines);
    let index_pair = index_unique_lines(old_lines)
        .into_iter()
        .filter_map(|(line, old_index)| old_index.zip(*new_indexes.get(line)?))
        .filter(|&(old_index, new_index)| old_index.max(new_index) >= min_line_count)
        .max_by_key(|&(old_index, new_index)| (old_index.min(new_index), old_index));
    if let Some((old_index, new_index)) = index_pair {
        old_lines.truncate(old_index + 1);
        new_lines.truncate(new_index + 1);
    }
}

/// Maps each line to its index, or to `None` if it is repeated.
fn index_unique_lines<'a>(lines: &[&'a str]) -> HashMap<&'a str, Option<usize>> {
    let mut indexes = HashMap::with_capacity(lines.len());
    for (index, &line) in lines.iter().enumerate() {
        indexes
            .entry(line)
            .and_modify(|first_index| *first_index = None)
            .or_insert(Some(index));
    }
    indexes
}

fn format_range(line_range: &Range<usize>) -> String {
    match line_range.len() {
        0 => format!("{},0", line_range.start),
        1 => line_range.end.to_string(),
        line_count => format!("{},{line_count}", line_range.start + 1),
    }
}

fn write_lines<'a>(
    prefix: &str,
    lines: impl Iterator<Item = Cow<'a, str>>,
    output: &mut dyn FnMut(&str),
) {
    for line in lines {
        output(prefix);
        output(&line);
        if !line.ends_with('\n') {
            output("\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEXT_PATTERN: &str = "([a-c]\r?\n|(x\n){7}){0,10}a?";
    /// No line occurs twice, so every diff algorithm finds the same changes.
    const DISTINCT_LINES_PATTERN: &str =
        "(a\r?\n)?(1\n2\n3\n4\n5\n6\n)?(b\n)?(c\n)?(7\n8\n9\n)?(d\n)?(e\n?)?";

    #[test]
    fn sparse_changes_in_many_windows_are_exact() {
        let old_text: String = (0..1000).map(|index| format!("{index}\n")).collect();
        let new_text = old_text
            .replace("70\n", "a\nb\nc\n")
            .replace("\n500\n", "\n");
        let diff = LineDiff::with_window(&old_text, &new_text, 16);
        assert_eq!(diff.count_added_lines(), 30);
        assert_eq!(diff.count_removed_lines(), 11);
    }

    #[test]
    fn long_insertion_among_repeated_lines_is_exact() {
        let format_records = |indexes: Range<usize>| -> String {
            indexes
                .map(|index| format!("{{\n id {index}\n count 1\n}},\n"))
                .collect()
        };
        let old_text = format_records(0..5000) + "old end\n";
        let new_text = format_records(9000..9100) + &format_records(0..5000) + "new end\n";
        let diff = LineDiff::new(&old_text, &new_text);
        assert_eq!(diff.count_added_lines(), 401);
        assert_eq!(diff.count_removed_lines(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn hunks_equal_those_of_another_library(
            old_text in DISTINCT_LINES_PATTERN,
            new_text in DISTINCT_LINES_PATTERN,
        ) {
            let diff = similar::TextDiff::from_lines(&old_text, &new_text);
            prop_assert_eq!(
                create_unified_diff(&old_text, &new_text, &Masker::default()),
                diff.unified_diff().to_string()
            );
        }

        #[test]
        fn changes_convert_old_text_with_any_window(
            old_text in TEXT_PATTERN,
            new_text in TEXT_PATTERN,
            window_line_count in 1..12usize,
        ) {
            let mut lines: Vec<_> = old_text.split_inclusive('\n').collect();
            let new_lines: Vec<_> = new_text.split_inclusive('\n').collect();
            let diff = LineDiff::with_window(&old_text, &new_text, window_line_count);
            for change in diff.changes.into_iter().rev() {
                lines.splice(change.old_range, new_lines[change.new_range].iter().copied());
            }
            prop_assert_eq!(lines, new_lines);
        }
    }
}
