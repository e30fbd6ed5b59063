//! A search pattern, and the prefilter that finds its candidates in unparsed JSON.
//!
//! Invariant: the prefilter never excludes a match. It searches for a part of the query that JSON
//! stores verbatim, or for a `\u` escape of any character in that part.

use std::collections::BTreeSet;

use harness_core::text::count_escaped_bytes;
use itertools::Itertools;
use memchr::memmem::Finder;
use regex::{Regex, RegexBuilder, bytes};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange, Hir};

const MAX_VERBATIM_PART_BYTES: usize = 32;

/// A compiled, case-insensitive search pattern.
#[derive(Debug)]
pub struct SearchPattern {
    pub(crate) regex: Regex,
    /// `None` if no literal is common to all matches, so that every record must be parsed.
    prefilter: Option<bytes::Regex>,
    /// Spellings of a literal pattern that JSON stores verbatim. Each occurrence is a match.
    spelling_finders: Vec<Finder<'static>>,
    /// Every match contains one of these strings, unless there are none.
    pub(super) verbatim_parts: Vec<String>,
}

impl SearchPattern {
    /// Compiles a pattern that matches `text` literally.
    pub fn from_literal(text: &str) -> Result<Self, regex::Error> {
        let regex = compile_regex(&regex::escape(text))?;
        Ok(Self {
            spelling_finders: create_spelling_finders(text),
            ..Self::new(regex, &BTreeSet::from([text.to_owned()]))
        })
    }

    /// Compiles a regular expression, in which `^` and `$` match at line boundaries.
    pub fn from_regex(expression: &str) -> Result<Self, regex::Error> {
        let regex = compile_regex(expression)?;
        let literals = find_required_literals(expression).unwrap_or_default();
        Ok(Self::new(regex, &literals))
    }

    /// Every match of `regex` contains one of `literals`, unless there are none.
    fn new(regex: Regex, literals: &BTreeSet<String>) -> Self {
        let verbatim_parts: Vec<_> = literals
            .iter()
            .map(|literal| find_verbatim_part(literal).to_owned())
            .collect();
        Self {
            regex,
            prefilter: build_prefilter(&verbatim_parts),
            spelling_finders: Vec::new(),
            verbatim_parts,
        }
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        let has_spelling = |finder: &Finder<'_>| finder.find(text.as_bytes()).is_some();
        self.spelling_finders.iter().any(has_spelling) || self.regex.is_match(text)
    }

    /// Whether the JSON string with this `content` is certain to match. If not, it can still match.
    pub(crate) fn has_verbatim_match(&self, content: &[u8]) -> bool {
        self.spelling_finders.iter().any(|finder| {
            let mut offsets = finder.find_iter(content);
            offsets.any(|offset| !can_end_in_escape(&content[..offset]))
        })
    }

    /// Returns an offset in the first part of `json` that can decode to a match.
    pub(crate) fn find_candidate_offset(&self, json: &[u8]) -> Option<usize> {
        match &self.prefilter {
            Some(prefilter) => prefilter.shortest_match(json).map(|end| end - 1),
            None => Some(0),
        }
    }
}

/// Returns finders for the likely spellings of `text`, unless it is blank or JSON must escape it.
fn create_spelling_finders(text: &str) -> Vec<Finder<'static>> {
    if text.trim().is_empty() || count_escaped_bytes(text) != text.len() {
        return Vec::new();
    }
    [text.to_owned(), text.to_ascii_lowercase()]
        .iter()
        .dedup()
        .map(|spelling| Finder::new(spelling).into_owned())
        .collect()
}

/// Whether the byte after `json` can be part of an escape sequence.
fn can_end_in_escape(json: &[u8]) -> bool {
    let last_bytes = &json[json.len().saturating_sub(br"\u000".len())..];
    json.ends_with(br"\") || last_bytes.array_windows().any(|pair| pair == br"\u")
}

fn compile_regex(expression: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(expression)
        .case_insensitive(true)
        .multi_line(true)
        .build()
}

/// Returns literals of which every match contains one: its prefixes or its suffixes, whichever
/// makes the more selective prefilter.
fn find_required_literals(expression: &str) -> Option<BTreeSet<String>> {
    let syntax_tree = ParserBuilder::new()
        .case_insensitive(true)
        .build()
        .parse(expression)
        .ok()?;
    [ExtractKind::Prefix, ExtractKind::Suffix]
        .into_iter()
        .filter_map(|kind| extract_literals(&syntax_tree, kind))
        .max_by_key(|literals| {
            literals
                .iter()
                .map(|literal| find_verbatim_part(literal).len())
                .min()
        })
}

fn extract_literals(syntax_tree: &Hir, kind: ExtractKind) -> Option<BTreeSet<String>> {
    let sequence = Extractor::new().kind(kind).extract(syntax_tree);
    // The extractor can truncate a literal inside a character, hence the lossy conversion.
    let literals = sequence
        .literals()?
        .iter()
        .map(|literal| String::from_utf8_lossy(literal.as_bytes()).to_ascii_lowercase());
    Some(literals.collect())
}

/// Returns the start of the longest part of `text` that must occur verbatim in the stored JSON.
fn find_verbatim_part(text: &str) -> &str {
    let part = text
        .split(is_part_separator)
        .max_by_key(|part| part.len())
        .unwrap_or_default();
    &part[..part.floor_char_boundary(MAX_VERBATIM_PART_BYTES)]
}

/// Whether JSON can escape `character`, or a reader can insert it when it joins or labels texts.
fn is_part_separator(character: char) -> bool {
    character.is_whitespace()
        || character.is_control()
        || matches!(
            character,
            '"' | '\\' | '/' | '!' | ':' | '(' | ')' | '\u{FFFD}'
        )
}

/// Returns a regex that matches all JSON whose decoded text contains one of `parts`.
fn build_prefilter(parts: &[String]) -> Option<bytes::Regex> {
    if parts.is_empty() || parts.iter().any(String::is_empty) {
        return None;
    }
    let characters = parts.iter().flat_map(|part| part.chars());
    let mut character_class =
        ClassUnicode::new(characters.map(|character| ClassUnicodeRange::new(character, character)));
    character_class.case_fold_simple();
    let first_code_units = character_class
        .iter()
        .flat_map(|range| range.start()..=range.end())
        .map(|character| format!("{:04x}", character.encode_utf16(&mut [0; 2])[0]))
        .join("|");
    let verbatim_parts = parts.iter().map(|part| regex::escape(part)).join("|");
    bytes::Regex::new(&format!(
        r"(?i:{verbatim_parts})|\\u(?i-u:{first_code_units})"
    ))
    .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_literal_candidate(query: &str, json: &str) -> bool {
        SearchPattern::from_literal(query)
            .unwrap()
            .find_candidate_offset(json.as_bytes())
            .is_some()
    }

    fn is_regex_candidate(expression: &str, json: &str) -> bool {
        SearchPattern::from_regex(expression)
            .unwrap()
            .find_candidate_offset(json.as_bytes())
            .is_some()
    }

    #[test]
    fn prefilter_excludes_json_without_the_literal() {
        assert!(!is_literal_candidate("okapi", r#""zebra""#));
    }

    #[test]
    fn prefilter_accepts_escaped_separators() {
        assert!(is_literal_candidate(
            "say \"hello\"\n/tmp",
            r#""say \"hello\"\n\/tmp""#
        ));
    }

    #[test]
    fn prefilter_accepts_unicode_escape_in_other_case() {
        assert!(is_literal_candidate("CAFÉ", r#""caf\u00e9""#));
    }

    #[test]
    fn prefilter_accepts_surrogate_pair() {
        assert!(is_literal_candidate("😀", r#""\uD83D\uDE00""#));
    }

    #[test]
    fn part_of_an_escape_is_not_a_verbatim_match() {
        let has_match = |query, content: &str| {
            let pattern = SearchPattern::from_literal(query).unwrap();
            pattern.has_verbatim_match(content.as_bytes())
        };
        assert!(has_match("Name", r"a\nname"));
        assert!(!has_match("name", r"a\name"));
        assert!(!has_match("9cole", r"\u00e9cole"));
        assert!(!has_match(r"a\n", r"a\n"));
    }

    #[test]
    fn regex_prefilter_accepts_every_alternative() {
        assert!(is_regex_candidate("okapi|zebra", r#""zebra""#));
    }

    #[test]
    fn regex_prefilter_uses_literal_suffix() {
        assert!(!is_regex_candidate(r"\w+okapi", r#""zebra""#));
    }

    #[test]
    fn regex_without_literal_accepts_all_json() {
        assert!(is_regex_candidate(r"\w{9}", "{}"));
    }
}
