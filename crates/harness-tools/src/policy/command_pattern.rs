//! The command in a rule such as `Bash(cargo test *)`.

use std::borrow::Cow;

use itertools::Itertools;

use crate::wildcard::matches_wildcard;

/// A rule that was copied from a web page can contain this instead of a space.
const NO_BREAK_SPACE: char = '\u{A0}';
/// Replaces `\*` in a pattern and `*` in a command, so that they match without being a wildcard.
const LITERAL_ASTERISK: &str = "\u{2}";

/// A pattern in which `*` matches any text. A final ` *` or `:*` matches zero or more arguments.
#[derive(Clone, Copy)]
pub struct CommandPattern<'a>(pub &'a str);

impl<'a> CommandPattern<'a> {
    pub fn matches_command(self, command: &str) -> bool {
        self.iter_raw_and_unescaped_patterns()
            .any(|pattern| matches_pattern(&pattern, command))
    }

    /// Like [`Self::matches_command`], but also compares both sides with their quotes removed.
    pub fn matches_ignoring_quotes(self, command: &str) -> bool {
        self.matches_command(command)
            || self
                .iter_raw_and_unescaped_patterns()
                .any(|pattern| matches_pattern(&remove_quotes(&pattern), &remove_quotes(command)))
    }

    /// Whether the pattern has no wildcard and matches `line`.
    pub fn matches_exactly(self, line: &str) -> bool {
        self.iter_raw_and_unescaped_patterns()
            .any(|pattern| !pattern.contains('*') && matches_pattern(&pattern, line.trim()))
    }

    /// Whether some command that starts with `command_prefix` would match.
    pub fn could_match_prefix(self, command_prefix: &str) -> bool {
        let pattern = match self.0.strip_suffix(":*") {
            Some(command) => format!("{command} *"),
            None => self.0.to_owned(),
        };
        match pattern.split_once('*') {
            Some((literal, _)) => {
                literal.starts_with(command_prefix) || command_prefix.starts_with(literal)
            }
            None => (pattern + " ").starts_with(command_prefix),
        }
    }

    /// Iterates over the pattern as written and with its escapes resolved. Both are needed because
    /// version 0.1.0 saved rules for exact commands without escaping them.
    fn iter_raw_and_unescaped_patterns(self) -> impl Iterator<Item = Cow<'a, str>> {
        let mut written_form = None;
        if !self.0.contains("\\*") {
            written_form = Some(Cow::Borrowed(self.0));
        }
        let mut unescaped_form = None;
        if self.0.contains('\\') {
            unescaped_form = Some(Cow::Owned(unescape_pattern(self.0)));
        }
        written_form.into_iter().chain(unescaped_form)
    }
}

fn remove_quotes(text: &str) -> String {
    text.replace(['"', '\'', '\\'], "")
        .replace(NO_BREAK_SPACE, " ")
}

/// Resolves `\(`, `\)`, `\\` and `\*`.
fn unescape_pattern(pattern: &str) -> String {
    pattern
        .split("\\\\")
        .map(|part| {
            part.replace("\\(", "(")
                .replace("\\)", ")")
                .replace("\\*", LITERAL_ASTERISK)
        })
        .join("\\")
}

fn matches_pattern(pattern: &str, command: &str) -> bool {
    let command = command.replace('*', LITERAL_ASTERISK);
    match pattern.strip_suffix(" *").or(pattern.strip_suffix(":*")) {
        Some(prefix) => {
            matches_wildcard(prefix, &command) || matches_wildcard(&format!("{prefix} *"), &command)
        }
        None => matches_wildcard(pattern, &command),
    }
}
