//! Finds where a value starts and ends.

use std::borrow::Cow;
use std::ops::Range;

use super::cursor::{Cursor, is_word_byte};
use super::values;

const MAX_VALUE_BYTES: usize = 4096;
/// Only this prefix of an unquoted value is classified.
const MAX_UNQUOTED_BYTES: usize = 160;
pub const QUOTES: [&str; 4] = ["\\\"", "\"", "'", "`"];
/// The constructors and string prefixes that can precede the opening quote.
const LITERAL_PREFIXES: [&str; 16] = [
    "Some(",
    "String::from(",
    "SecretStr(",
    "SecretString::from(",
    "SecretString::new(",
    "Secret::new(",
    "[]byte(",
    "Buffer.from(",
    "new String(",
    "r#",
    "br",
    "b",
    "r",
    "u",
    "L",
    "@",
];

/// A value that may be a secret.
pub struct Literal<'a> {
    /// The range of `text`, which excludes the quotes.
    pub range: Range<usize>,
    pub text: Cow<'a, str>,
    /// The position after the value and its closing quote.
    pub end_cursor: Cursor<'a>,
}

impl<'a> Literal<'a> {
    fn new(range: Range<usize>, end_cursor: Cursor<'a>) -> Self {
        Self {
            text: String::from_utf8_lossy(&end_cursor.text[range.clone()]),
            range,
            end_cursor,
        }
    }

    /// Reads a string literal, which may be wrapped in a constructor.
    pub fn read_quoted(mut cursor: Cursor<'a>) -> Option<Self> {
        cursor.skip_spaces();
        // Two prefixes can combine, as in `Some(b"x")`.
        for _ in 0..2 {
            cursor.skip_any_prefix(&LITERAL_PREFIXES);
        }
        let quote = cursor
            .skip_any_prefix(&["\"\"\"", "'''"])
            .or_else(|| cursor.skip_any_prefix(&QUOTES))?;
        cursor.skip_prefix("token ");
        let literal = Self::read_until(cursor, quote)?;
        // In `"password=" + x + "&"` the first quote after the name closes a string.
        let text = &literal.text;
        let starts_like_code =
            text.starts_with([' ', ',', ')', ';']) && !values::is_generated_password(text);
        let is_concatenation = text.starts_with('+') && text.ends_with('+');
        if starts_like_code || is_concatenation {
            return None;
        }
        Some(literal)
    }

    /// Reads a string literal that a formatter has put on the next line.
    pub fn read_quoted_on_next_line(mut cursor: Cursor<'a>) -> Option<Self> {
        cursor.skip_prefix("(");
        if !cursor.skip_to_next_line() {
            return None;
        }
        let literal = Self::read_quoted(cursor)?;
        (literal.end_cursor.is_line_end() || literal.precedes_code_punctuation()).then_some(literal)
    }

    /// Reads up to an unescaped `terminator` on the same line.
    pub fn read_until(mut cursor: Cursor<'a>, terminator: &str) -> Option<Self> {
        let start = cursor.offset;
        while !cursor.skip_prefix(terminator) {
            let byte = cursor.peek_byte()?;
            let starts_element = byte == b'<' && terminator == "</";
            if cursor.offset - start > MAX_VALUE_BYTES || byte == b'\n' || starts_element {
                return None;
            }
            if cursor.skip_any_prefix(&["\\\\", "\\\"", "\\'"]).is_none() {
                cursor.offset += 1;
            }
        }
        Some(Self::new(start..cursor.offset - terminator.len(), cursor))
    }

    /// Reads a value without quotes, up to a space or one of `separators`.
    pub fn read_until_separator(mut cursor: Cursor<'a>, separators: &[u8]) -> Self {
        let start = cursor.offset;
        loop {
            let limit = MAX_UNQUOTED_BYTES.saturating_sub(cursor.offset - start);
            cursor.take_while_bounded(limit, |byte| {
                is_unquoted_value_byte(byte) && !separators.contains(&byte)
            });
            if limit == 0 || !starts_with_literal_backslash(cursor.get_remaining_bytes()) {
                return Self::new(start..cursor.offset, cursor);
            }
            cursor.offset += 1;
        }
    }

    /// Reads a value without quotes, unless it is an expression.
    pub fn read_unquoted(cursor: Cursor<'a>) -> Option<Self> {
        let word = Self::read_until_separator(cursor, b"");
        if is_expression(&word.text) {
            return None;
        }
        let trimmed_text = word.text.trim_end_matches([',', ';', ')', '}', '.', ':']);
        let punctuation_length = word.text.len() - trimmed_text.len();
        let end = word.range.end - punctuation_length;
        Some(Self::new(
            word.range.start..end,
            Cursor::new(cursor.text, end),
        ))
    }

    /// Returns the range of the value, extended if its reading stopped at `MAX_UNQUOTED_BYTES`.
    pub fn into_full_range(mut self) -> Range<usize> {
        if self.range.len() >= MAX_UNQUOTED_BYTES - 8 && self.end_cursor.offset == self.range.end {
            self.range.end += self
                .end_cursor
                .take_while_bounded(usize::MAX, is_unquoted_value_byte)
                .len();
        }
        self.range
    }

    /// Whether the value is followed by punctuation that ends an argument, element or statement.
    pub fn precedes_code_punctuation(&self) -> bool {
        self.end_cursor
            .peek_byte()
            .is_some_and(|byte| b",;)".contains(&byte))
    }
}

/// Whether `bytes` start with a backslash that is part of the value, unlike that of `\n`.
fn starts_with_literal_backslash(bytes: &[u8]) -> bool {
    match bytes {
        [b'\\', next_byte, ..] => next_byte.is_ascii_alphanumeric() && !b"nrtu".contains(next_byte),
        _ => false,
    }
}

/// Whether `byte` can be part of an unquoted value.
pub fn is_unquoted_value_byte(byte: u8) -> bool {
    byte > b' ' && !b"\"'`\\".contains(&byte)
}

/// Whether `value` is a call, an index expression, a generic type or a YAML tag.
fn is_expression(value: &str) -> bool {
    if values::is_generated_password(value) {
        return false;
    }
    let Some((text_before_bracket, _)) = value.split_once(['(', '[', '<', '{']) else {
        return value.starts_with(['=', '>', '!', '&', '*', '|', '-']) && !values::is_random(value);
    };
    let is_qualified_name = text_before_bracket
        .bytes()
        .all(|byte| is_word_byte(byte) || b".:!&*?$".contains(&byte));
    let ends_like_code = value.ends_with(['(', '[', '{', ')', ']', '>', ',', ';', ':']);
    is_qualified_name && (ends_like_code || !values::is_random(value))
}
