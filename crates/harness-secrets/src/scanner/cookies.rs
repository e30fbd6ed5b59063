//! The session identifiers in `Cookie` and `Set-Cookie` headers.

use super::cursor::{Cursor, is_word_byte};
use super::literals::QUOTES;
use super::values::{self, ValueRule};
use crate::secret::Secret;

/// A list of cookies follows one of these. The second is curl's option.
pub const TRIGGERS: &[&str] = &["cookie", "-b "];
/// Servers reject a longer header.
const MAX_HEADER_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 128;
const MAX_SEPARATOR_BYTES: usize = 16;
/// A lower-case value of this length is an identifier, even if it has too few digits to be random.
const MIN_IDENTIFIER_BYTES: usize = 24;
const ATTRIBUTE_NAMES: [&str; 2] = ["domain=", "path="];

/// Finds the secret values in the lists of cookies of one text.
#[derive(Default)]
pub struct CookieScanner {
    /// The end of the last list. Scanning no byte twice keeps the time linear.
    end_offset: usize,
}

impl CookieScanner {
    /// Returns the values in the rest of the line, if a trigger at `index` precedes a list.
    pub fn find_values(&mut self, text: &[u8], index: usize) -> Vec<Secret> {
        let mut secrets = Vec::new();
        if index >= self.end_offset
            && let Some(start) = find_list_start(Cursor::new(text, index))
        {
            let header = &text[start..text.len().min(start + MAX_HEADER_BYTES)];
            self.end_offset = start + memchr::memchr(b'\n', header).unwrap_or(header.len());
            let mut cursor = Cursor::new(&text[..self.end_offset], start);
            while cursor.peek_byte().is_some() {
                secrets.extend(read_cookie(&mut cursor));
                cursor.take_while(|byte| !is_delimiter(byte));
                cursor.take_while(is_delimiter);
            }
        }
        secrets
    }
}

fn is_name_byte(byte: u8) -> bool {
    is_word_byte(byte) || b"-.".contains(&byte)
}

fn is_delimiter(byte: u8) -> bool {
    byte <= b' ' || b"\"'`,;\\".contains(&byte)
}

/// Skips the trigger and the syntax of a header, an option, an assignment or a call. Returns the
/// offset of the first cookie, if there is one.
fn find_list_start(mut cursor: Cursor<'_>) -> Option<usize> {
    let skip_separator = |cursor: &mut Cursor<'_>| {
        cursor.take_while_bounded(MAX_SEPARATOR_BYTES, |byte| b" \"'`\\:=,[]$".contains(&byte));
    };
    cursor.skip_any_prefix(TRIGGERS)?;
    // `cookie_id=1` is another name.
    if cursor.peek_byte().is_some_and(is_name_byte) && !cursor.is_word_start() {
        return None;
    }
    skip_separator(&mut cursor);
    // A HAR file has a `name` and a `value` for each header.
    if cursor.skip_prefix("value\"") {
        skip_separator(&mut cursor);
    }
    let start = cursor.offset;
    let name = cursor.take_while_bounded(MAX_NAME_BYTES, is_name_byte);
    (!name.is_empty() && cursor.peek_byte() == Some(b'=')).then_some(start)
}

/// Reads `name=value`, and returns the value if it is a secret.
fn read_cookie(cursor: &mut Cursor<'_>) -> Option<Secret> {
    if cursor.skip_any_prefix(&ATTRIBUTE_NAMES).is_some()
        || cursor
            .take_while_bounded(MAX_NAME_BYTES, is_name_byte)
            .is_empty()
        || !cursor.skip_prefix("=")
    {
        return None;
    }
    cursor.skip_any_prefix(&QUOTES);
    let start = cursor.offset;
    let value = cursor.take_while_bounded(MAX_HEADER_BYTES, |byte| !is_delimiter(byte));
    let value = str::from_utf8(value).ok()?;
    let is_identifier = value.len() >= MIN_IDENTIFIER_BYTES
        && value
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let is_secret = is_identifier || values::is_secret_literal(value, ValueRule::Random);
    is_secret.then(|| Secret::new(start, value.len(), "token"))
}
