//! Locates the hunks of an `*** Update File` section, and applies them.
//!
//! Each hunk is searched for after the previous one, and the first exact match is used, as the
//! models expect. Any less certain match must be unique.

use memchr::memmem;

use super::parser::PatchHunk;
use crate::builtin::file_change::{EditInput, EditedContent};
use crate::files::encoding::UnencodableCharacter;
use crate::files::excerpt::{NoMatchHints, format_line_numbers};
use crate::files::hunk::{ChangeTag, FileLines, FirstLine, Hunk, LineMatches, LineReplacement};

#[derive(Debug, thiserror::Error)]
#[error("hunk {hunk_number} was not applied, and no file was changed: {source}")]
pub struct UpdateError {
    hunk_number: usize,
    source: HunkError,
}

#[derive(Debug, thiserror::Error)]
enum HunkError {
    #[error("its context and `-` lines were not found.{0}")]
    NoMatch(NoMatchHints),
    #[error(
        "it matches at {}; add context lines, or `@@` with the enclosing definition",
        format_line_numbers(.0)
    )]
    AmbiguousMatch(Vec<usize>),
    #[error("its indentation differs from the file's; copy the lines exactly.{0}")]
    UndeterminedIndentation(NoMatchHints),
    #[error("the line {0:?} after `@@` was not found")]
    MissingAnchor(String),
    #[error("it overlaps an earlier hunk; combine them")]
    Overlap,
    #[error(transparent)]
    Unencodable(#[from] UnencodableCharacter),
}

pub fn apply_hunks(
    hunks: &[PatchHunk<'_>],
    input: &EditInput<'_>,
) -> Result<EditedContent, UpdateError> {
    let mut updater = FileUpdater {
        input,
        file: FileLines::from_content(input.content),
        next_index: 0,
        replacements: Vec::new(),
        repeated_matches: Vec::new(),
        notes: Vec::new(),
    };
    for (hunk_number, hunk) in std::iter::zip(1.., hunks) {
        updater
            .add_hunk(hunk, hunk_number)
            .map_err(|source| UpdateError {
                hunk_number,
                source,
            })?;
    }
    Ok(updater.into_edited_content())
}

/// A hunk that also matches after the lines that it was applied to.
struct RepeatedMatch {
    hunk_number: usize,
    applied_index: usize,
    next_index: usize,
}

struct FileUpdater<'a> {
    input: &'a EditInput<'a>,
    file: FileLines<'a>,
    /// The index of the line after the previous hunk.
    next_index: usize,
    replacements: Vec<LineReplacement>,
    repeated_matches: Vec<RepeatedMatch>,
    notes: Vec<String>,
}

impl FileUpdater<'_> {
    fn add_hunk(&mut self, patch_hunk: &PatchHunk<'_>, number: usize) -> Result<(), HunkError> {
        let mut hunk = patch_hunk.hunk.clone();
        for line in &mut hunk.lines {
            line.text = self.input.secrets.restore_values(&line.text);
            if line.tag == ChangeTag::Insert {
                self.input.encoding.check_encodable(&line.text)?;
            }
        }
        let matches = self.locate_hunk(patch_hunk, &hunk)?;
        let start_index = matches.start_indexes[0];
        let replacement = self
            .file
            .create_replacement(&hunk, start_index, FirstLine::Complete)
            .ok_or_else(|| {
                HunkError::UndeterminedIndentation(self.create_hints(&hunk, start_index))
            })?;
        let range = &replacement.line_range;
        let overlaps_earlier_hunk = self.replacements.iter().any(|earlier| {
            earlier.line_range.start < range.end && range.start < earlier.line_range.end
        });
        if overlaps_earlier_hunk {
            return Err(HunkError::Overlap);
        }
        if !matches.is_exact {
            let subject = format!("hunk {number}");
            self.notes
                .push(replacement.describe_lenient_match(&subject));
        }
        if let Some(&next_index) = matches.start_indexes.get(1)
            && patch_hunk.anchors.is_empty()
            && hunk.list_old_lines() != hunk.list_new_lines()
        {
            self.repeated_matches.push(RepeatedMatch {
                hunk_number: number,
                applied_index: start_index,
                next_index,
            });
        }
        self.next_index = range.end;
        self.replacements.push(replacement);
        Ok(())
    }

    /// Returns at least one match, of which the first is used.
    fn locate_hunk(
        &self,
        patch_hunk: &PatchHunk<'_>,
        hunk: &Hunk,
    ) -> Result<LineMatches, HunkError> {
        let old_lines = hunk.list_old_lines();
        let anchor_result = self.find_anchors(&patch_hunk.anchors);
        let line_count = self.file.lines.len();
        if old_lines.is_empty() {
            let start_index = match anchor_result? {
                Some(anchor_index) if !patch_hunk.is_at_end_of_file => anchor_index + 1,
                _ => line_count,
            };
            return Ok(LineMatches {
                start_indexes: vec![start_index],
                is_exact: true,
            });
        }
        // Each attempt is the first line to search, and whether the first of several matches is
        // then the intended one.
        let mut attempts = match anchor_result {
            Ok(Some(anchor_index)) => vec![(anchor_index + 1, true), (anchor_index, true)],
            Ok(None) => vec![(self.next_index, true), (0, false)],
            Err(_) => vec![(0, false)],
        };
        let hint_index = attempts.last().map_or(0, |&(min_index, _)| min_index);
        if patch_hunk.is_at_end_of_file {
            // The hint is only a preference, so a hunk that is not at the end must be unique.
            for (_, accepts_first) in &mut attempts {
                *accepts_first = false;
            }
            attempts.insert(0, (line_count.saturating_sub(old_lines.len()), true));
        }
        let first_success = attempts
            .into_iter()
            .map(|(min_index, accepts_first)| {
                (self.file.find_matches(&old_lines, min_index), accepts_first)
            })
            .find(|(matches, _)| !matches.start_indexes.is_empty());
        let Some((matches, accepts_first)) = first_success else {
            return Err(HunkError::NoMatch(self.create_hints(hunk, hint_index)));
        };
        let is_certain = accepts_first && matches.is_exact && !self.input.is_stale;
        if matches.start_indexes.len() > 1 && !is_certain {
            return Err(HunkError::AmbiguousMatch(matches.start_indexes));
        }
        Ok(matches)
    }

    /// Returns the index of the line of the last anchor, or `None` if there are no anchors.
    fn find_anchors(&self, anchors: &[&str]) -> Result<Option<usize>, HunkError> {
        let mut last_index = None;
        for &anchor in anchors {
            let text = self.input.secrets.restore_values(anchor);
            // Several hunks may name the same enclosing definition, so the search wraps around.
            let min_indexes = match last_index {
                Some(index) => vec![index + 1],
                None => vec![self.next_index, 0],
            };
            let find_equal_line = |&min_index: &usize| {
                let matches = self.file.find_matches(&[&text], min_index);
                matches.start_indexes.first().copied()
            };
            let find_containing_line =
                |&min_index: &usize| self.find_containing_line(anchor.trim(), min_index);
            let index = min_indexes
                .iter()
                .find_map(find_equal_line)
                .or_else(|| min_indexes.iter().find_map(find_containing_line))
                .ok_or_else(|| HunkError::MissingAnchor(anchor.to_owned()))?;
            last_index = Some(index);
        }
        Ok(last_index)
    }

    /// The masked line must contain `text` too, so that it cannot test for a part of a secret.
    fn find_containing_line(&self, text: &str, min_index: usize) -> Option<usize> {
        let masker = self.input.secrets.get_masker();
        (min_index..self.file.lines.len()).find(|&index| {
            let line = self.file.lines[index];
            memmem::find(line, text.as_bytes()).is_some()
                && masker
                    .to_masked(String::from_utf8_lossy(line))
                    .contains(text)
        })
    }

    fn create_hints(&self, hunk: &Hunk, min_index: usize) -> NoMatchHints {
        let query = hunk.list_old_lines().join("\n");
        let masker = self.input.secrets.get_masker();
        NoMatchHints::new(self.input.content, &query, min_index, masker)
    }

    fn into_edited_content(mut self) -> EditedContent {
        for repeated in &self.repeated_matches {
            let is_changed = self
                .replacements
                .iter()
                .any(|replacement| replacement.line_range.contains(&repeated.next_index));
            if !is_changed {
                self.notes.push(format!(
                    "hunk {} was applied at line {}; it also matched at line {}, which is unchanged",
                    repeated.hunk_number,
                    repeated.applied_index + 1,
                    repeated.next_index + 1
                ));
            }
        }
        self.replacements
            .sort_by_key(|replacement| (replacement.line_range.start, replacement.line_range.end));
        let splices = self.file.into_splices(self.replacements);
        let mut content = self.input.content.to_vec();
        splices.apply_splices(&mut content);
        EditedContent {
            content,
            notes: self.notes,
        }
    }
}
