//! Replaces text in the bytes of a file.
//!
//! Invariant: every byte outside a match is preserved. The model reads and writes LF, so LF also
//! matches CRLF, and inserted lines get the line ending of the line that they are inserted into.

use std::borrow::Cow;
use std::rc::Rc;

use memchr::memmem;

use super::file_change::EditInput;
use crate::files::encoding::UnencodableCharacter;
use crate::files::excerpt::{NoMatchHints, format_line_numbers};
use crate::files::hunk::{FileLines, FirstLine, Hunk, iter_visible_bytes};
use crate::files::splice::{Splice, SpliceList};

#[derive(Debug, thiserror::Error)]
pub enum ReplacementError {
    #[error("old_string is empty; use WriteFile to replace a whole file")]
    EmptyOldText,
    #[error("old_string and new_string are the same")]
    IdenticalTexts,
    #[error(transparent)]
    Unencodable(#[from] UnencodableCharacter),
    #[error("old_string was not found.{0}")]
    NoMatch(NoMatchHints),
    #[error("{0}; add surrounding lines, or set replace_all")]
    AmbiguousMatch(RepeatedText),
    #[error("{0}; read the file again before using replace_all")]
    UnreadMatches(RepeatedText),
    #[error(
        "old_string matches only with different whitespace, at {}; copy one match exactly",
        format_line_numbers(.0)
    )]
    AmbiguousLenientMatch(Vec<usize>),
    #[error("the whitespace of old_string differs from the file's; copy it exactly.{0}")]
    UndeterminedWhitespace(NoMatchHints),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "old_string occurs {match_count} times, at {}",
    format_line_numbers(line_indexes)
)]
pub struct RepeatedText {
    match_count: usize,
    line_indexes: Vec<usize>,
}

pub struct Replacement<'a> {
    pub old_text: &'a str,
    pub new_text: &'a str,
    /// If false, `old_text` must occur exactly once.
    pub replaces_all: bool,
    pub input: EditInput<'a>,
}

pub struct ReplacementPlan {
    pub splices: SpliceList,
    /// What the model must know about a match that was not exact.
    pub note: Option<String>,
}

impl Replacement<'_> {
    pub fn plan_replacement(&self) -> Result<ReplacementPlan, ReplacementError> {
        if self.old_text.is_empty() {
            return Err(ReplacementError::EmptyOldText);
        }
        if self.old_text == self.new_text {
            return Err(ReplacementError::IdenticalTexts);
        }
        self.input.encoding.check_encodable(self.new_text)?;
        let search = TextSearch::new(self.input.content, self.old_text);
        let match_offsets = self.find_matches(&search)?;
        if match_offsets.is_empty() {
            drop(search);
            return self.replace_ignoring_whitespace();
        }
        let crlf_text = self.new_text.replace("\r\n", "\n").replace('\n', "\r\n");
        let crlf_text = Rc::<[u8]>::from(crlf_text.as_bytes());
        let new_text = Rc::<[u8]>::from(self.new_text.as_bytes());
        let create_splice = |offset: usize| Splice {
            byte_range: search.to_original_offset(offset)
                ..search.to_original_offset(offset + search.old_text.len()),
            text: Rc::clone(if search.is_in_crlf_line(offset) {
                &crlf_text
            } else {
                &new_text
            }),
        };
        let splices = SpliceList {
            splices: match_offsets.into_iter().map(create_splice).collect(),
            removes_final_ending: false,
        };
        Ok(ReplacementPlan {
            splices,
            note: None,
        })
    }

    /// Returns the offsets of the exact matches to replace.
    fn find_matches(&self, search: &TextSearch<'_>) -> Result<Vec<usize>, ReplacementError> {
        let content = &*search.content;
        let old_text = &*search.old_text;
        let mut offsets = memmem::find_iter(content, old_text);
        let Some(first_offset) = offsets.next() else {
            return Ok(Vec::new());
        };
        // A further match can overlap the last of `offsets`.
        let end_offset = offsets.last().unwrap_or(first_offset) + 2 * old_text.len();
        // The model cannot see the value of a secret, so a match must contain all of it or none.
        let masker = self.input.secrets.get_masker();
        let secrets = masker.find_secrets_in_range(content, first_offset..end_offset);
        let is_inside_secret = |offset: usize| {
            let index = secrets.partition_point(|secret| secret.range.end <= offset);
            secrets
                .get(index)
                .is_some_and(|secret| secret.range.start < offset)
        };
        let iter_matches_from = |start_offset: usize| {
            memmem::find_iter(&content[start_offset..], old_text)
                .map(move |offset| start_offset + offset)
                .filter(|&offset| {
                    !is_inside_secret(offset) && !is_inside_secret(offset + old_text.len())
                })
        };
        let mut match_offsets: Vec<usize> = iter_matches_from(first_offset).collect();
        if self.replaces_all && (!self.input.is_stale || match_offsets.len() < 2) {
            return Ok(match_offsets);
        }
        // A second match may overlap the first, and is then not in `match_offsets`.
        if let [only_offset] = match_offsets[..] {
            match_offsets.extend(iter_matches_from(only_offset + 1).next());
        }
        if match_offsets.len() < 2 {
            return Ok(match_offsets);
        }
        let mut line_indexes = Vec::new();
        let mut line_index = 0;
        let mut previous_offset = 0;
        for &offset in &match_offsets {
            line_index += memchr::memchr_iter(b'\n', &content[previous_offset..offset]).count();
            line_indexes.push(line_index);
            previous_offset = offset;
        }
        line_indexes.dedup();
        let repeated_text = RepeatedText {
            match_count: match_offsets.len(),
            line_indexes,
        };
        Err(if self.replaces_all {
            ReplacementError::UnreadMatches(repeated_text)
        } else {
            ReplacementError::AmbiguousMatch(repeated_text)
        })
    }

    /// Replaces the only sequence of whole lines that differs from `old_text` in whitespace or
    /// typographic punctuation alone.
    fn replace_ignoring_whitespace(&self) -> Result<ReplacementPlan, ReplacementError> {
        let create_hints = |min_index| {
            let masker = self.input.secrets.get_masker();
            NoMatchHints::new(self.input.content, self.old_text, min_index, masker)
        };
        let Some(hunk) = self.to_hunk() else {
            return Err(ReplacementError::NoMatch(create_hints(0)));
        };
        let file = FileLines::from_content(self.input.content);
        let matches = file.find_matches(&hunk.list_old_lines(), 0);
        let start_index = match matches.start_indexes[..] {
            [] => {
                // The hints need as much memory again.
                drop(file);
                return Err(ReplacementError::NoMatch(create_hints(0)));
            }
            [start_index] => start_index,
            _ => {
                return Err(ReplacementError::AmbiguousLenientMatch(
                    matches.start_indexes,
                ));
            }
        };
        let mut candidates = Vec::new();
        candidates.extend(file.create_replacement(&hunk, start_index, FirstLine::Complete));
        // An unindented first line may be meant to start after the file's indentation.
        if !self.old_text.starts_with(char::is_whitespace) {
            let first_line = FirstLine::WithoutIndentation;
            candidates.extend(file.create_replacement(&hunk, start_index, first_line));
        }
        candidates.dedup();
        // An edit of whitespace cannot be applied to text whose whitespace the model has misread.
        let changes_only_whitespace = iter_visible_bytes(self.old_text.as_bytes())
            .eq(iter_visible_bytes(self.new_text.as_bytes()));
        match &candidates[..] {
            [replacement] if !changes_only_whitespace => Ok(ReplacementPlan {
                note: Some(replacement.describe_lenient_match("old_string")),
                splices: file.into_splices(candidates),
            }),
            _ => Err(ReplacementError::UndeterminedWhitespace(create_hints(
                start_index,
            ))),
        }
    }

    /// Returns `None` if `old_text` is blank, or if the edit joins its last line with the next.
    fn to_hunk(&self) -> Option<Hunk> {
        let ends_in_newline = self.old_text.ends_with('\n');
        let joins_lines =
            ends_in_newline && !self.new_text.is_empty() && !self.new_text.ends_with('\n');
        if joins_lines || self.old_text.trim().is_empty() {
            return None;
        }
        let [old_lines, new_lines] = [self.old_text, self.new_text].map(|text| {
            let mut lines: Vec<_> = text
                .split('\n')
                .map(|line| line.trim_suffix('\r'))
                .collect();
            if ends_in_newline {
                lines.pop();
            }
            lines
        });
        Some(Hunk::from_lines(&old_lines, &new_lines))
    }
}

/// The content of a file and the text to find in it, with the same line endings.
struct TextSearch<'a> {
    content: Cow<'a, [u8]>,
    old_text: Cow<'a, str>,
    line_endings: LineEndings,
}

enum LineEndings {
    /// The file has no CRLF, or the text to find has a carriage return.
    Literal,
    Crlf,
    /// Each CRLF of the file was replaced by LF. The offsets are ascending, and in that content.
    Mixed {
        crlf_offsets: Vec<usize>,
        newline_offsets: Vec<usize>,
    },
}

impl<'a> TextSearch<'a> {
    /// Copies `content` only if it has both kinds of line ending.
    fn new(content: &'a [u8], old_text: &'a str) -> Self {
        let mut search = Self {
            content: content.into(),
            old_text: old_text.into(),
            line_endings: LineEndings::Literal,
        };
        let crlf_count = memmem::find_iter(content, b"\r\n").count();
        if crlf_count == 0 || old_text.contains('\r') {
            return search;
        }
        if crlf_count == memchr::memchr_iter(b'\n', content).count() {
            search.old_text = old_text.replace('\n', "\r\n").into();
            search.line_endings = LineEndings::Crlf;
            return search;
        }
        let mut bytes = Vec::with_capacity(content.len());
        let mut crlf_offsets = Vec::with_capacity(crlf_count);
        let mut consumed_bytes = 0;
        for offset in memmem::find_iter(content, b"\r\n") {
            bytes.extend_from_slice(&content[consumed_bytes..offset]);
            crlf_offsets.push(bytes.len());
            consumed_bytes = offset + 1;
        }
        bytes.extend_from_slice(&content[consumed_bytes..]);
        search.line_endings = LineEndings::Mixed {
            crlf_offsets,
            newline_offsets: memchr::memchr_iter(b'\n', &bytes).collect(),
        };
        search.content = bytes.into();
        search
    }

    fn is_in_crlf_line(&self, offset: usize) -> bool {
        match &self.line_endings {
            LineEndings::Literal => false,
            LineEndings::Crlf => true,
            LineEndings::Mixed {
                crlf_offsets,
                newline_offsets,
            } => {
                // A last line without a line ending uses that of the previous line.
                let line_index = newline_offsets.partition_point(|&newline| newline < offset);
                let newline_offset = newline_offsets.get(line_index).or(newline_offsets.last());
                newline_offset.is_some_and(|offset| crlf_offsets.binary_search(offset).is_ok())
            }
        }
    }

    fn to_original_offset(&self, offset: usize) -> usize {
        let LineEndings::Mixed { crlf_offsets, .. } = &self.line_endings else {
            return offset;
        };
        offset + crlf_offsets.partition_point(|&crlf_offset| crlf_offset < offset)
    }
}

#[cfg(test)]
mod tests;
