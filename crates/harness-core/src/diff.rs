//! Compares and merges sequences of lines or words, with git's diff algorithm.
//!
//! The algorithm's heuristics bound its time, so a diff of very different texts may not be minimal.

use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, InternedInput};
use itertools::Itertools;

/// The indexes of consecutive old tokens, and of the new tokens that replace them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Empty for an insertion.
    pub old_range: Range<usize>,
    /// Empty for a deletion.
    pub new_range: Range<usize>,
}

/// Returns the changes in ascending order. There are equal tokens between any two of them.
pub fn find_changes(old_tokens: &[&str], new_tokens: &[&str]) -> Vec<Change> {
    compare_tokens(
        old_tokens.iter().map(|token| token.as_bytes()),
        new_tokens.iter().map(|token| token.as_bytes()),
    )
}

fn compare_tokens<'a>(
    old_tokens: impl Iterator<Item = &'a [u8]>,
    new_tokens: impl Iterator<Item = &'a [u8]>,
) -> Vec<Change> {
    let mut input = InternedInput::default();
    input.update_before(old_tokens);
    input.update_after(new_tokens);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let widen_range = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks()
        .map(|hunk| Change {
            old_range: widen_range(hunk.before),
            new_range: widen_range(hunk.after),
        })
        .collect()
}

/// The lines that replace some lines of a merge's base.
#[derive(PartialEq)]
struct Replacement<'a> {
    base_range: Range<usize>,
    lines: &'a [&'a [u8]],
}

fn list_replacements<'a>(base_lines: &[&'a [u8]], lines: &'a [&'a [u8]]) -> Vec<Replacement<'a>> {
    compare_tokens(base_lines.iter().copied(), lines.iter().copied())
        .into_iter()
        .map(|change| Replacement {
            base_range: change.old_range,
            lines: &lines[change.new_range],
        })
        .collect()
}

/// Applies to `base` both the changes that give `left` and those that give `right`. Returns `None`
/// on a conflict: as in git, two different changes with no unchanged line between them.
pub fn merge_lines(base: &[u8], left: &[u8], right: &[u8]) -> Option<Vec<u8>> {
    let [base_lines, left_lines, right_lines] = [base, left, right]
        .map(|content| content.split_inclusive(|&byte| byte == b'\n').collect_vec());
    let replacements = list_replacements(&base_lines, &left_lines)
        .into_iter()
        .merge_by(
            list_replacements(&base_lines, &right_lines),
            |left, right| left.base_range.start <= right.base_range.start,
        )
        .dedup();
    let mut merged_lines = Vec::new();
    let mut previous_end = None;
    for Replacement { base_range, lines } in replacements {
        if Some(base_range.start) <= previous_end {
            return None;
        }
        merged_lines.extend_from_slice(&base_lines[previous_end.unwrap_or(0)..base_range.start]);
        merged_lines.extend_from_slice(lines);
        previous_end = Some(base_range.end);
    }
    merged_lines.extend_from_slice(&base_lines[previous_end.unwrap_or(0)..]);
    Some(merged_lines.concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What one side does with each line of the base: 0 deletes it, 1 and 2 replace it, and 3
    /// inserts a line before it.
    fn generate_edits() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(0..16u8, 8)
    }

    /// No line occurs twice, so every diff algorithm finds the same changes.
    fn apply_edits(edits: &[u8], has_final_newline: bool) -> Vec<u8> {
        let lines = edits.iter().enumerate().map(|(index, edit)| match edit {
            0 => String::new(),
            1 | 2 => format!("{index} replaced by {edit}\n"),
            3 => format!("before {index}\n{index}\n"),
            _ => format!("{index}\n"),
        });
        let mut content = lines.collect::<String>().into_bytes();
        if !has_final_newline {
            content.pop();
        }
        content
    }

    #[test]
    fn equal_changes_are_applied_once() {
        let merged = merge_lines(b"a\nb\nc\n", b"x\nb\nc\n", b"x\nb\ny\n");
        assert_eq!(merged.unwrap(), b"x\nb\ny\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn merge_equals_that_of_another_library(
            left_edits in generate_edits(),
            right_edits in generate_edits(),
            final_newlines: [bool; 3],
        ) {
            let base = apply_edits(&[u8::MAX; 8], final_newlines[0]);
            let left = apply_edits(&left_edits, final_newlines[1]);
            let right = apply_edits(&right_edits, final_newlines[2]);
            let merge = similar::TextMerge::from_lines(&base[..], &left[..], &right[..]);
            let mut expected = Vec::new();
            merge.to_writer(&mut expected).unwrap();
            prop_assert_eq!(
                merge_lines(&base, &left, &right),
                (!merge.is_conflicted()).then_some(expected)
            );
        }
    }
}
