//! Matches a text to be redacted, in the forms in which a session may contain it.
//!
//! Tools insert line numbers, diff markers and paths between the lines of a text, and may print
//! only some of the lines. So each line is also matched separately.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use aho_corasick::{AhoCorasick, Match, MatchKind};

use crate::error::RedactionError;

const REDACTION_PLACEHOLDER: &str = "[REDACTED:by_hand]";
/// A shorter text would match too often by chance.
const MIN_TEXT_LENGTH: usize = 4;
/// A shorter line is redacted only in content that contains all other lines too.
const MIN_STANDALONE_LINE_LENGTH: usize = 12;

pub struct RedactionPattern {
    full_text: String,
    line_matcher: AhoCorasick,
}

impl RedactionPattern {
    /// Matches `text` as it is.
    pub fn from_plain_text(text: &str) -> Result<Self, RedactionError> {
        Self::new(text, str::to_owned)
    }

    /// Matches `text` as it is written within a JSON string.
    pub fn from_json_escaped_text(text: &str) -> Result<Self, RedactionError> {
        Self::new(text, escape_for_json)
    }

    fn new(text: &str, encode: fn(&str) -> String) -> Result<Self, RedactionError> {
        validate_text(text)?;
        let lines: BTreeSet<_> = text
            .lines()
            .filter(|&line| line != text)
            .map(str::trim)
            .filter(|line| validate_text(line).is_ok())
            .map(encode)
            .collect();
        let line_matcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(lines)
            .map_err(RedactionError::TextTooLong)?;
        Ok(Self {
            full_text: encode(text),
            line_matcher,
        })
    }

    /// Whether `content`, which is UTF-8 unless it has another byte order mark, has a match.
    pub fn matches_file_content(&self, content: &[u8]) -> bool {
        let (text, _, _) = encoding_rs::UTF_8.decode(content);
        self.redact_text(&mut text.into_owned())
    }

    /// Returns false if no string in `json` has a match. The pattern must be JSON-escaped.
    pub fn may_match_json(&self, json: &[u8]) -> bool {
        // With these two escapes, a text has spellings other than that of the pattern.
        [self.full_text.as_str(), "\\u", "\\/"]
            .iter()
            .any(|text| memchr::memmem::find(json, text.as_bytes()).is_some())
            || self.line_matcher.patterns_len() > 0 && self.line_matcher.is_match(json)
    }

    /// Replaces each match in `content` with a placeholder. Returns whether there was any.
    pub fn redact_text(&self, content: &mut String) -> bool {
        let has_full_text = content.contains(&self.full_text);
        let text = if has_full_text {
            Cow::Owned(content.replace(&self.full_text, REDACTION_PLACEHOLDER))
        } else {
            Cow::Borrowed(content.as_str())
        };
        let mut line_matches: Vec<_> = self.line_matcher.find_iter(&*text).collect();
        let matched_patterns: HashSet<_> = line_matches.iter().map(Match::pattern).collect();
        if matched_patterns.len() < self.line_matcher.patterns_len() {
            line_matches.retain(|line_match| line_match.len() >= MIN_STANDALONE_LINE_LENGTH);
        }
        if !has_full_text && line_matches.is_empty() {
            return false;
        }
        let mut redacted_text = String::new();
        let mut consumed_bytes = 0;
        for line_match in line_matches {
            redacted_text.push_str(&text[consumed_bytes..line_match.start()]);
            redacted_text.push_str(REDACTION_PLACEHOLDER);
            consumed_bytes = line_match.end();
        }
        *content = redacted_text + &text[consumed_bytes..];
        true
    }
}

fn validate_text(text: &str) -> Result<(), RedactionError> {
    let char_count = text.chars().count();
    if char_count < MIN_TEXT_LENGTH {
        return Err(RedactionError::TextTooShort {
            char_count,
            min_char_count: MIN_TEXT_LENGTH,
        });
    }
    if REDACTION_PLACEHOLDER.contains(text) {
        return Err(RedactionError::TextInPlaceholder);
    }
    Ok(())
}

fn escape_for_json(text: &str) -> String {
    let quoted_text = serde_json::Value::from(text).to_string();
    quoted_text[1..quoted_text.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lines_are_redacted_only_with_all_other_lines() {
        let pattern = RedactionPattern::from_plain_text("Name\r\n  correct horse\r\n}").unwrap();
        for (input, expected) in [
            ("a Name\r\n  correct horse\r\n} Name", "a # Name"),
            ("1\tName\n2\t  correct horse\n3\t}", "1\t#\n2\t  #\n3\t}"),
            ("a.txt:2:  correct horse", "a.txt:2:  #"),
            ("Name the file }", "Name the file }"),
        ] {
            let mut content = input.to_owned();
            assert_eq!(pattern.redact_text(&mut content), input != expected);
            assert_eq!(content.replace(REDACTION_PLACEHOLDER, "#"), expected);
        }
    }
}
