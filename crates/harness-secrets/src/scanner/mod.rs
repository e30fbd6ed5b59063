//! Finds secrets by their format, or by the name that they are assigned to.
//!
//! The scanner is hand-written because compiling the same rules as regular expressions takes longer
//! than an entire offline turn.

mod assignments;
mod cookies;
mod cursor;
mod key_blocks;
mod literals;
mod names;
mod prefixed_tokens;
mod tokens;
mod values;
mod words;

use self::cookies::CookieScanner;
pub use self::cursor::is_utf8_continuation_byte;
pub use self::key_blocks::MAX_KEY_BLOCK_BYTES;
use self::names::SecretName;
pub use self::prefixed_tokens::find_truncated_token;
pub use self::values::is_distinctive;
pub use self::words::split_words;
use crate::placeholder;
use crate::secret::Secret;

const TRIGGER_TABLE_BITS: u32 = 14;
/// Except in a private key, a rule starts at most two lines before its secret. The other lines
/// determine whether that start is itself in a secret.
const CONTEXT_LINE_COUNT: usize = 4;

/// Hashes the first three of `bytes` to an index into [`IS_TRIGGER`], ignoring ASCII case.
const fn hash_trigram(bytes: &[u8]) -> usize {
    let trigram = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]) | 0x20_2020;
    (trigram.wrapping_mul(0x9E37_79B1) >> (u32::BITS - TRIGGER_TABLE_BITS)) as usize
}

/// Whether a rule can start at a trigram with this hash. This filter rejects almost all positions.
static IS_TRIGGER: [bool; 1 << TRIGGER_TABLE_BITS] = {
    let mut table = [false; _];
    let mut formats = prefixed_tokens::TOKEN_FORMATS;
    while let [format, remaining_formats @ ..] = formats {
        table[hash_trigram(format.prefix.as_bytes())] = true;
        formats = remaining_formats;
    }
    let mut trigger_lists = [
        names::TRIGGERS,
        tokens::TRIGGERS,
        cookies::TRIGGERS,
        &["---", placeholder::PREFIX],
    ]
    .as_slice();
    while let [triggers, remaining_lists @ ..] = trigger_lists {
        let mut index = 0;
        while index < triggers.len() {
            table[hash_trigram(triggers[index].as_bytes())] = true;
            index += 1;
        }
        trigger_lists = remaining_lists;
    }
    table
};

/// Returns the secrets in `text`. Their ranges can overlap.
pub fn scan_text(text: &[u8]) -> Vec<Secret> {
    let mut secrets = Vec::new();
    let mut cookie_scanner = CookieScanner::default();
    let mut offset = 0;
    while let Some(distance) = text[offset..]
        .array_windows::<3>()
        .position(|trigram| IS_TRIGGER[hash_trigram(trigram)])
    {
        let index = offset + distance;
        // The kind in an existing placeholder is not the name of a secret.
        if text[index..].starts_with(placeholder::PREFIX.as_bytes()) {
            offset = index + placeholder::PREFIX.len();
            offset += text[offset..]
                .iter()
                .take_while(|&&byte| placeholder::is_body_byte(byte))
                .count();
            continue;
        }
        // Other secrets can precede these, so they do not advance `offset`.
        secrets.extend(cookie_scanner.find_values(text, index));
        let secret_count = secrets.len();
        secrets.extend(key_blocks::find_key_lines(text, index));
        secrets.extend(
            tokens::find_secret_by_context(text, index)
                .or_else(|| assignments::find_assignment(text, index)),
        );
        let new_end_offsets = secrets[secret_count..]
            .iter()
            .map(|secret| secret.range.end);
        offset = new_end_offsets.fold(index + 1, usize::max);
    }
    secrets
}

/// Returns the offset before which no part of `text` affects the secrets in text that is appended.
pub fn find_context_start(text: &[u8]) -> usize {
    let start = text.len().saturating_sub(MAX_KEY_BLOCK_BYTES);
    let context = &text[start..];
    if key_blocks::has_key_label(context) {
        return start;
    }
    let line_feed_offset = memchr::memrchr_iter(b'\n', context).nth(CONTEXT_LINE_COUNT);
    line_feed_offset.map_or(start, |offset| start + offset + 1)
}

/// Returns the kind of secret, if `value` is one as the string value of the JSON member `key`.
pub fn classify_json_member(key: &str, value: &str) -> Option<&'static str> {
    let name = SecretName::parse_name(key)?;
    values::is_secret_literal(value, name.value_rule).then_some(name.kind)
}

/// Returns the kind of secret, if `value` is one as the value of the environment variable `name`.
pub fn classify_variable(name: &str, value: &str) -> Option<&'static str> {
    let name = SecretName::parse_name(name)?;
    values::is_secret_setting(value, name.value_rule).then_some(name.kind)
}
