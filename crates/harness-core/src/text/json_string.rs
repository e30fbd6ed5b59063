//! Escapes and decodes the content of JSON strings, 16 bytes at a time. That is several times faster
//! than `serde_json`, and long conversations consist mostly of strings.

use std::borrow::Cow;

use wide::u8x16;

const BLOCK_BYTES: usize = 16;
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// Returns one bit per byte of `block`, which is set for a quote, backslash or control character.
#[inline(always)]
fn compute_special_bits(block: &[u8; BLOCK_BYTES]) -> u32 {
    let bytes = u8x16::from_array(*block);
    let matches = bytes.simd_eq(u8x16::splat(b'"'))
        | bytes.simd_eq(u8x16::splat(b'\\'))
        | bytes.simd_eq(bytes.min(u8x16::splat(b' ' - 1)));
    matches.to_bitmask()
}

#[inline(always)]
fn find_in_block(block: &[u8; BLOCK_BYTES]) -> Option<usize> {
    let special_bits = compute_special_bits(block);
    (special_bits != 0).then_some(special_bits.trailing_zeros() as usize)
}

/// Finds the ends of the short strings of one document. One SIMD pass serves several of them.
#[derive(Default)]
pub(super) struct SpecialByteFinder {
    /// The number of bytes from the start of the window to the end of the document.
    window_distance: usize,
    special_bits: u64,
}

impl SpecialByteFinder {
    const WINDOW_BYTES: usize = u64::BITS as usize;

    /// Like [`find_special_byte`] for a `suffix` of the document, but can return `None` if the
    /// offset is 64 or more.
    #[inline(always)]
    pub(super) fn find_nearby_offset(&mut self, suffix: &[u8]) -> Option<usize> {
        let window_index = self.window_distance.wrapping_sub(suffix.len());
        let mut special_bits = 0;
        if window_index < Self::WINDOW_BYTES {
            special_bits = self.special_bits >> window_index;
        }
        if special_bits == 0 {
            special_bits = self.move_window(suffix);
        }
        (special_bits != 0).then_some(special_bits.trailing_zeros() as usize)
    }

    #[inline(never)]
    fn move_window(&mut self, suffix: &[u8]) -> u64 {
        let mut padded_suffix;
        let window = match suffix.first_chunk::<{ Self::WINDOW_BYTES }>() {
            Some(window) => window,
            None => {
                padded_suffix = [b' '; Self::WINDOW_BYTES];
                padded_suffix[..suffix.len()].copy_from_slice(suffix);
                &padded_suffix
            }
        };
        self.window_distance = suffix.len();
        self.special_bits = 0;
        for (index, block) in window.as_chunks().0.iter().enumerate() {
            self.special_bits |= u64::from(compute_special_bits(block)) << (index * BLOCK_BYTES);
        }
        self.special_bits
    }
}

/// Returns the offset of the first byte that a JSON string cannot contain verbatim.
#[inline(always)]
pub(super) fn find_special_byte(bytes: &[u8]) -> Option<usize> {
    let (blocks, last_bytes) = bytes.as_chunks();
    for (block_index, block) in blocks.iter().enumerate() {
        if let Some(index) = find_in_block(block) {
            return Some(block_index * BLOCK_BYTES + index);
        }
    }
    let is_special = |&byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\');
    Some(blocks.len() * BLOCK_BYTES + last_bytes.iter().position(is_special)?)
}

/// Appends `text` to `json` as the content of a string, with the escapes that `serde_json` uses.
/// `text` may start or end inside a character.
pub fn escape_json_text(mut text: &[u8], json: &mut Vec<u8>) {
    json.reserve(text.len());
    // A whole block is copied and then truncated, because a copy of constant size needs no call.
    while let Some(block) = text.first_chunk() {
        json.extend_from_slice(block);
        let Some(index) = find_in_block(block) else {
            text = &text[BLOCK_BYTES..];
            continue;
        };
        json.truncate(json.len() - BLOCK_BYTES + index);
        escape_byte(text[index], json);
        text = &text[index + 1..];
    }
    if find_special_byte(text).is_none() {
        return json.extend_from_slice(text);
    }
    for &byte in text {
        escape_byte(byte, json);
    }
}

#[inline(always)]
fn escape_byte(byte: u8, json: &mut Vec<u8>) {
    let letter = match byte {
        b'\n' => b'n',
        b'"' | b'\\' => byte,
        b' '.. => return json.push(byte),
        b'\t' => b't',
        b'\r' => b'r',
        0x08 => b'b',
        0x0C => b'f',
        _ => {
            json.extend_from_slice(br"\u00");
            return json
                .extend([byte >> 4, byte & 0xF].map(|digit| HEX_DIGITS[usize::from(digit)]));
        }
    };
    json.extend_from_slice(&[b'\\', letter]);
}

/// Returns the number of bytes that [`escape_json_text`] writes for `text`.
pub fn count_escaped_bytes(text: &str) -> usize {
    // The compiler vectorizes a sum over a fixed size. That of 32 bytes fits in a `u8`.
    let (chunks, last_bytes) = text.as_bytes().as_chunks::<32>();
    let mut byte_count = text.len() + usize::from(count_added_bytes(last_bytes));
    for chunk in chunks {
        byte_count += usize::from(count_added_bytes(chunk));
    }
    byte_count
}

#[inline]
fn count_added_bytes(bytes: &[u8]) -> u8 {
    let mut added_count = 0;
    for &byte in bytes {
        let is_control = byte < b' ';
        let is_escaped = is_control | (byte == b'"') | (byte == b'\\');
        // These are `\b`, `\t`, `\n`, `\f` and `\r`. Any other control character is `\u00XX`.
        let has_short_escape = (byte.wrapping_sub(0x08) < 6) & (byte != 0x0B);
        added_count += u8::from(is_escaped) + 4 * u8::from(is_control & !has_short_escape);
    }
    added_count
}

/// Returns true only if the string with this `content` has no control character, and no escapes
/// other than `\n`, `\r`, `\t`, `\"` and `\\`. It can return false for a string with the last.
pub(super) fn has_only_common_escapes(content: &[u8]) -> bool {
    // The compiler vectorizes a loop without branches.
    let mut is_unusual = content.last().is_some_and(|&byte| byte < b' ');
    for (&byte, &next_byte) in content.iter().zip(content.get(1..).unwrap_or_default()) {
        let is_common = (next_byte == b'n')
            | (next_byte == b'r')
            | (next_byte == b't')
            | (next_byte == b'"')
            | (next_byte == b'\\');
        is_unusual |= (byte < b' ') | ((byte == b'\\') & !is_common);
    }
    !is_unusual
}

/// Decodes the `content` between the quotes of a string. Returns `None` if it is invalid.
pub fn decode_json_text(content: &[u8]) -> Option<Cow<'_, str>> {
    let content = simdutf8::basic::from_utf8(content).ok()?;
    let mut text = String::new();
    let mut remaining_text = content;
    while let Some(offset) = find_special_byte(remaining_text.as_bytes()) {
        let character = match remaining_text.as_bytes()[offset..] {
            [b'\\', b'n', ..] => '\n',
            [b'\\', b'"', ..] => '"',
            [b'\\', b'\\', ..] => '\\',
            [b'\\', b't', ..] => '\t',
            [b'\\', b'r', ..] => '\r',
            _ => return serde_json::from_str(&format!("\"{content}\"")).ok(),
        };
        if text.is_empty() {
            text.reserve_exact(content.len());
        }
        text.push_str(&remaining_text[..offset]);
        text.push(character);
        remaining_text = &remaining_text[offset + 2..];
    }
    if text.is_empty() {
        return Some(content.into());
    }
    Some((text + remaining_text).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_character_is_escaped_like_serde_json_and_decoded_at_each_offset() {
        for character in ('\0'..='\u{100}').chain(['日', '😀']) {
            for offset in 0..=BLOCK_BYTES {
                let text = format!("{}{character}!#]é{character}", "x".repeat(offset)).repeat(3);
                let mut json = Vec::new();
                escape_json_text(text.as_bytes(), &mut json);
                let expected_json = serde_json::to_vec(&text).unwrap();
                assert_eq!(json, expected_json[1..expected_json.len() - 1], "{text:?}");
                assert_eq!(count_escaped_bytes(&text), json.len());
                assert_eq!(decode_json_text(&json).unwrap(), text);
            }
        }
    }
}
