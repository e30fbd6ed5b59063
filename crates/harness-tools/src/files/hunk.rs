//! Finds the lines of a hunk in a file, tolerating differences in whitespace and typographic
//! punctuation, and replaces them.
//!
//! Invariant: context lines, and all lines outside a hunk, keep the bytes that the file has.

use std::cell::OnceCell;
use std::ops::Range;

use harness_core::diff::find_changes;

use super::encoding::trim_line_ending;
use super::indentation::{
    IndentationPair, convert_indentations, detect_indentation_unit, get_indentation,
};
use super::splice::{Splice, SpliceList};

/// What a hunk does with a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeTag {
    Equal,
    Delete,
    Insert,
}

/// A line of a hunk, without its line ending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HunkLine {
    pub tag: ChangeTag,
    pub text: String,
}

/// Consecutive lines of a file, with the lines that are removed from them and added to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hunk {
    pub lines: Vec<HunkLine>,
}

impl Hunk {
    /// Creates the hunk that changes `old_lines` to `new_lines`.
    pub fn from_lines(old_lines: &[&str], new_lines: &[&str]) -> Self {
        let mut hunk = Self::default();
        let mut old_index = 0;
        for change in find_changes(old_lines, new_lines) {
            hunk.push_lines(
                ChangeTag::Equal,
                &old_lines[old_index..change.old_range.start],
            );
            old_index = change.old_range.end;
            hunk.push_lines(ChangeTag::Delete, &old_lines[change.old_range]);
            hunk.push_lines(ChangeTag::Insert, &new_lines[change.new_range]);
        }
        hunk.push_lines(ChangeTag::Equal, &old_lines[old_index..]);
        hunk
    }

    fn push_lines(&mut self, tag: ChangeTag, texts: &[&str]) {
        self.lines.extend(texts.iter().map(|&text| HunkLine {
            tag,
            text: text.to_owned(),
        }));
    }

    /// Lists the context lines and the removed lines.
    pub fn list_old_lines(&self) -> Vec<&str> {
        self.list_lines_except(ChangeTag::Insert)
    }

    /// Lists the context lines and the added lines.
    pub fn list_new_lines(&self) -> Vec<&str> {
        self.list_lines_except(ChangeTag::Delete)
    }

    fn list_lines_except(&self, excluded_tag: ChangeTag) -> Vec<&str> {
        let lines = self.lines.iter().filter(|line| line.tag != excluded_tag);
        lines.map(|line| line.text.as_str()).collect()
    }
}

/// The differences that a match may have, from the strictest to the most lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tolerance {
    None,
    WhitespaceAfterIndentation,
    AllWhitespace,
    /// Also typographic quotes, dashes and spaces, which models copy as ASCII.
    Punctuation,
}

impl Tolerance {
    fn matches_line(self, file_line: &[u8], given_line: &[u8]) -> bool {
        let has_same_words = || iter_visible_bytes(file_line).eq(iter_visible_bytes(given_line));
        match self {
            Self::None => trim_line_ending(file_line) == given_line,
            Self::WhitespaceAfterIndentation => {
                let is_blank = given_line.trim_ascii().is_empty();
                (is_blank || get_indentation(file_line) == get_indentation(given_line))
                    && has_same_words()
            }
            Self::AllWhitespace => has_same_words(),
            Self::Punctuation => match (str::from_utf8(file_line), str::from_utf8(given_line)) {
                (Ok(file_text), Ok(given_text)) => {
                    iter_plain_characters(file_text).eq(iter_plain_characters(given_text))
                }
                _ => false,
            },
        }
    }
}

/// The matches of some lines, at the strictest tolerance that has any.
#[derive(Debug, Default)]
pub struct LineMatches {
    /// The index of the first line of each match, in ascending order.
    pub start_indexes: Vec<usize>,
    pub is_exact: bool,
}

/// How the indentation of the first line of a hunk is interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstLine {
    Complete,
    /// The line starts after the indentation that it has in the file.
    WithoutIndentation,
}

/// The bytes that replace some lines of a file.
#[derive(Debug, PartialEq, Eq)]
pub struct LineReplacement {
    pub line_range: Range<usize>,
    content: Vec<u8>,
    is_reindented: bool,
    differs_in_punctuation: bool,
}

impl LineReplacement {
    /// Tells the model how `subject` was applied, after a match that was not exact.
    pub fn describe_lenient_match(&self, subject: &str) -> String {
        let line_number = self.line_range.start + 1;
        let action = if self.is_reindented {
            "the new lines were re-indented to match the file"
        } else {
            "the new lines were written as given"
        };
        let difference = if self.differs_in_punctuation {
            "quotes, dashes or spaces"
        } else {
            "whitespace"
        };
        format!("{subject} matched at line {line_number} with different {difference}; {action}")
    }
}

/// The lines of a file, each with its line ending.
pub struct FileLines<'a> {
    pub lines: Vec<&'a [u8]>,
    /// The [`hash_alphanumerics`] of each line, which the first lenient search computes.
    line_hashes: OnceCell<Vec<u32>>,
}

impl<'a> FileLines<'a> {
    pub fn from_content(content: &'a [u8]) -> Self {
        Self {
            lines: content.split_inclusive(|&byte| byte == b'\n').collect(),
            line_hashes: OnceCell::new(),
        }
    }

    /// Finds the matches of `given_lines` that start at `min_index` or later.
    pub fn find_matches(&self, given_lines: &[&str], min_index: usize) -> LineMatches {
        let end_index = (self.lines.len() + 1).saturating_sub(given_lines.len());
        for tolerance in [
            Tolerance::None,
            Tolerance::WhitespaceAfterIndentation,
            Tolerance::AllWhitespace,
            Tolerance::Punctuation,
        ] {
            let is_match = |&index: &usize| {
                std::iter::zip(&self.lines[index..], given_lines)
                    .all(|(line, given_line)| tolerance.matches_line(line, given_line.as_bytes()))
            };
            let start_indexes: Vec<_> = if tolerance == Tolerance::None {
                (min_index..end_index).filter(is_match).collect()
            } else {
                let candidates = self.iter_candidate_indexes(given_lines, min_index..end_index);
                candidates.filter(is_match).collect()
            };
            if !start_indexes.is_empty() {
                return LineMatches {
                    start_indexes,
                    is_exact: tolerance == Tolerance::None,
                };
            }
        }
        LineMatches::default()
    }

    /// Iterates over those of `start_indexes` at which `given_lines` can match with any tolerance.
    fn iter_candidate_indexes(
        &self,
        given_lines: &[&str],
        start_indexes: Range<usize>,
    ) -> impl Iterator<Item = usize> {
        let line_hashes = self
            .line_hashes
            .get_or_init(|| self.lines.iter().map(hash_alphanumerics).collect());
        let given_hashes: Vec<_> = given_lines.iter().map(hash_alphanumerics).collect();
        start_indexes.filter(move |&index| {
            std::iter::zip(&line_hashes[index..], &given_hashes)
                .all(|(hash, given_hash)| hash == given_hash)
        })
    }

    /// Applies `hunk`, which matches at `start_index`. Returns `None` if the indentation of its
    /// added lines cannot be determined.
    pub fn create_replacement(
        &self,
        hunk: &Hunk,
        start_index: usize,
        first_line: FirstLine,
    ) -> Option<LineReplacement> {
        let new_lines = self.reindent_added_lines(hunk, start_index, first_line)?;
        let mut content = Vec::new();
        let mut line_index = start_index;
        for line in &new_lines {
            if line.tag != ChangeTag::Delete {
                content.extend_from_slice(match line.tag {
                    ChangeTag::Equal => trim_line_ending(self.lines[line_index]),
                    _ => line.text.as_bytes(),
                });
                let reference_index = match line.tag {
                    ChangeTag::Equal => line_index,
                    _ => line_index.saturating_sub(1).max(start_index),
                };
                content.extend_from_slice(self.get_line_ending(reference_index));
            }
            if line.tag != ChangeTag::Insert {
                line_index += 1;
            }
        }
        let differs_in_punctuation =
            std::iter::zip(&self.lines[start_index..], hunk.list_old_lines()).any(
                |(line, given_line)| {
                    !Tolerance::AllWhitespace.matches_line(line, given_line.as_bytes())
                },
            );
        Some(LineReplacement {
            differs_in_punctuation,
            line_range: start_index..line_index,
            content,
            is_reindented: new_lines != hunk.lines,
        })
    }

    /// Returns the lines of `hunk`, with the added ones in the indentation of the file.
    fn reindent_added_lines(
        &self,
        hunk: &Hunk,
        start_index: usize,
        first_line: FirstLine,
    ) -> Option<Vec<HunkLine>> {
        let omits_indentation = first_line == FirstLine::WithoutIndentation;
        let pairs: Vec<_> = std::iter::zip(hunk.list_old_lines(), &self.lines[start_index..])
            .skip(usize::from(omits_indentation))
            .filter(|(given_line, _)| !given_line.trim_ascii().is_empty())
            .map(|(given_line, line)| IndentationPair {
                given: get_indentation(given_line.as_bytes()),
                actual: get_indentation(line),
            })
            .collect();
        let mut lines = hunk.lines.clone();
        let mut new_lines = lines
            .iter_mut()
            .filter(|line| line.tag != ChangeTag::Delete)
            .peekable();
        if omits_indentation
            && let Some(line) = new_lines.next_if(|line| !line.text.starts_with([' ', '\t']))
            && !line.text.is_empty()
        {
            let indentation = get_indentation(self.lines[start_index]);
            line.text.insert_str(0, indentation);
        }
        let added_lines: Vec<_> = new_lines
            .filter(|line| line.tag == ChangeTag::Insert && !line.text.trim_ascii().is_empty())
            .collect();
        let indentations: Vec<_> = added_lines
            .iter()
            .map(|line| get_indentation(line.text.as_bytes()))
            .collect();
        let file_unit = detect_indentation_unit(&self.lines);
        let new_indentations = convert_indentations(&indentations, &pairs, file_unit)?;
        for (line, indentation) in std::iter::zip(added_lines, new_indentations) {
            line.text = indentation + line.text.trim_start_matches([' ', '\t']);
        }
        Some(lines)
    }

    /// Returns the ending of the line at `index`, or else of the last line before it that has one.
    fn get_line_ending(&self, index: usize) -> &'static [u8] {
        let preceding_lines = &self.lines[..self.lines.len().min(index + 1)];
        match preceding_lines.iter().rfind(|line| line.ends_with(b"\n")) {
            Some(line) if line.ends_with(b"\r\n") => b"\r\n",
            _ => b"\n",
        }
    }

    /// Converts `replacements`, which must be in order and must not overlap. A file without a final
    /// line ending does not get one.
    pub fn into_splices(self, replacements: Vec<LineReplacement>) -> SpliceList {
        let line_count = self.lines.len();
        let mut lacks_final_ending = self.lines.last().is_some_and(|line| !line.ends_with(b"\n"));
        let mut list = SpliceList::default();
        let mut next_index = 0;
        let mut offset = 0;
        let mut advance_to_line = |index: usize| {
            offset += self.lines[next_index..index]
                .iter()
                .map(|line| line.len())
                .sum::<usize>();
            next_index = index;
            offset
        };
        for replacement in replacements {
            let line_range = replacement.line_range;
            let byte_range = advance_to_line(line_range.start)..advance_to_line(line_range.end);
            let mut text = replacement.content;
            if lacks_final_ending && line_range.end == line_count {
                if line_range.is_empty() {
                    text.splice(..0, self.get_line_ending(line_count).iter().copied());
                }
                lacks_final_ending = false;
                list.removes_final_ending = true;
            }
            list.splices.push(Splice {
                byte_range,
                text: text.into(),
            });
        }
        list
    }
}

/// Hashes the ASCII letters and digits of `line`, in which no [`Tolerance`] allows a difference.
fn hash_alphanumerics(line: impl AsRef<[u8]>) -> u32 {
    let bytes = line
        .as_ref()
        .iter()
        .filter(|byte| byte.is_ascii_alphanumeric());
    bytes.fold(0, |hash, &byte| {
        hash.wrapping_mul(131).wrapping_add(byte.into())
    })
}

/// Iterates over the characters of `text` that are not whitespace, with typographic quotes and
/// dashes converted to ASCII.
fn iter_plain_characters(text: &str) -> impl Iterator<Item = char> {
    let characters = text.chars().filter(|character| !character.is_whitespace());
    characters.map(|character| match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201B}' => '\'',
        '\u{201C}'..='\u{201F}' => '"',
        _ => character,
    })
}

/// Iterates over the bytes of `text` that are not whitespace.
pub fn iter_visible_bytes(text: &[u8]) -> impl Iterator<Item = u8> {
    let bytes = text.iter().copied();
    bytes.filter(|byte| !byte.is_ascii_whitespace())
}
