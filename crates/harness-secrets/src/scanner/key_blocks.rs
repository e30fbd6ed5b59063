//! Private keys in PEM, OpenSSH and PGP format.
//!
//! Each line of a key is a separate secret, so that masking preserves line numbers.

use memchr::memmem;

use super::cursor::Cursor;
use super::values;
use crate::secret::Secret;

/// The maximum distance from a header or footer to a line of its key.
pub const MAX_KEY_BLOCK_BYTES: usize = 16 << 10;
/// The maximum gap between two lines of a key. Tools insert line numbers and paths there.
const MAX_GAP_BYTES: usize = 200;
/// Only the last line of a key is shorter.
const FULL_LINE_LENGTH: usize = 60;
const MIN_LINE_LENGTH: usize = 24;

fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Whether the base64 characters in `base64_run` are key data, as opposed to an identifier or the
/// hexadecimal initialization vector of a `DEK-Info` header.
fn is_key_line(base64_run: &[u8]) -> bool {
    let is_initialization_vector =
        base64_run.len() == 32 && base64_run.iter().all(u8::is_ascii_hexdigit);
    let is_encoded = base64_run.len() >= FULL_LINE_LENGTH
        || base64_run.ends_with(b"=")
        || memmem::find(base64_run, b"AAA").is_some()
        || values::is_random(&String::from_utf8_lossy(base64_run));
    base64_run.len() >= MIN_LINE_LENGTH
        && base64_run.iter().any(u8::is_ascii_uppercase)
        && is_encoded
        && !is_initialization_vector
}

/// Whether `text` contains the words that every header and footer of a private key has.
pub fn has_key_label(text: &[u8]) -> bool {
    memmem::find(text, b"PRIVATE KEY").is_some()
}

/// Returns the lines of the key whose header or footer starts at `index`. The other marker can be
/// missing from truncated output.
pub fn find_key_lines(text: &[u8], index: usize) -> Vec<Secret> {
    let mut cursor = Cursor::new(text, index);
    let Some(marker) = cursor.skip_any_prefix(&["-----BEGIN ", "-----END "]) else {
        return Vec::new();
    };
    let label = cursor.take_while_bounded(40, |byte| byte.is_ascii_uppercase() || byte == b' ');
    if !has_key_label(label) {
        return Vec::new();
    }
    if marker == "-----BEGIN " {
        list_following_lines(cursor)
    } else {
        list_preceding_lines(text, index)
    }
}

fn list_following_lines(mut cursor: Cursor<'_>) -> Vec<Secret> {
    let limit = cursor.text.len().min(cursor.offset + MAX_KEY_BLOCK_BYTES);
    let mut lines = Vec::<Secret>::new();
    let mut previous_end = cursor.offset;
    while cursor.offset < limit.min(previous_end + MAX_GAP_BYTES) {
        if cursor.get_remaining_bytes().starts_with(b"-----END ") {
            break;
        }
        if cursor.skip_any_prefix(&["\\n", "\\r"]).is_some() {
            continue;
        }
        let start = cursor.offset;
        let base64_run = cursor.take_while_bounded(MAX_KEY_BLOCK_BYTES, is_base64_byte);
        let is_last_line = !lines.is_empty() && is_padded_line(base64_run, cursor);
        let is_identifier = cursor
            .peek_byte()
            .is_some_and(|byte| b"(_:)[<".contains(&byte));
        if (is_key_line(base64_run) && !is_identifier) || is_last_line {
            match lines.last_mut() {
                // The key is in a string with escaped line feeds.
                Some(last_line)
                    if matches!(&cursor.text[previous_end..start], b"\\n" | b"\\r\\n") =>
                {
                    last_line.range.end = start + base64_run.len();
                }
                _ => lines.push(Secret::new(start, base64_run.len(), "private_key")),
            }
            previous_end = start + base64_run.len();
        }
        cursor.offset = start + base64_run.len().max(1);
    }
    lines
}

/// Whether `base64_run`, which ends at `cursor`, can be the short last line of base64.
fn is_padded_line(base64_run: &[u8], cursor: Cursor<'_>) -> bool {
    base64_run.len().is_multiple_of(4)
        && base64_run
            .iter()
            .any(|byte| byte.is_ascii_uppercase() || *byte == b'=')
        && base64_run.is_ascii()
        && cursor.is_line_end()
}

/// Handles a key with no header, as in the output of `tail`. A single line is not reported.
fn list_preceding_lines(text: &[u8], footer_start: usize) -> Vec<Secret> {
    let mut lines = Vec::new();
    let preceding_text = &text[footer_start.saturating_sub(MAX_KEY_BLOCK_BYTES)..footer_start];
    let mut line_end = footer_start;
    for (index, line) in preceding_text.rsplit(|&byte| byte == b'\n').enumerate() {
        let start = line_end - line.len();
        let content = line.trim_ascii_end();
        let is_base64 = !content.is_empty() && content.iter().copied().all(is_base64_byte);
        // Index 0 is the start of the footer's own line. Index 1 is the last line, which is short.
        if is_base64 && (is_key_line(content) || index == 1) {
            lines.push(Secret::new(start, content.len(), "private_key"));
        } else if index > 0 || !line.is_empty() {
            break;
        }
        line_end = start.saturating_sub(1);
    }
    if lines.len() < 2 { Vec::new() } else { lines }
}
