//! Makes stored text safe for a terminal, and fits it to a width.

use std::borrow::Cow;
use std::io::{self, Write};

use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Bounds the text that is examined per column, so that truncating a huge line is cheap.
const MAX_BYTES_PER_COLUMN: usize = 8;
/// A longer word is truncated instead of omitted.
const MAX_OMITTED_WORD_WIDTH: usize = 20;

/// Whether a terminal would interpret `character` instead of displaying it.
fn is_unsafe_character(character: char) -> bool {
    let is_bidi_control = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    is_bidi_control || (character.is_control() && !matches!(character, '\n' | '\t'))
}

fn contains_unsafe_character(text: &str) -> bool {
    // These bytes start every unsafe character. The compiler vectorizes a fold without a branch.
    let has_candidate = text.bytes().fold(false, |has_candidate, byte| {
        has_candidate | (byte < b' ') | (byte == 0x7F) | (byte == 0xC2) | (byte == 0xE2)
    });
    has_candidate && text.contains(is_unsafe_character)
}

/// Replaces each control character except newline and tab with its escape sequence.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    if !contains_unsafe_character(text) {
        return text.into();
    }
    let mut escaped_text = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_unsafe_character(character) {
            escaped_text.extend(character.escape_default());
        } else {
            escaped_text.push(character);
        }
    }
    escaped_text.into()
}

/// Escapes the control characters that JSON allows unescaped. The value is unchanged.
pub fn escape_json_control_characters(json: &str) -> String {
    let mut escaped_text = String::with_capacity(json.len());
    for character in json.chars() {
        if is_unsafe_character(character) {
            escaped_text += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped_text.push(character);
        }
    }
    escaped_text
}

/// Applies [`escape_json_control_characters`] to each write, which must consist of complete
/// characters.
pub struct JsonEscapingWriter<'a>(pub &'a mut dyn Write);

impl Write for JsonEscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let json = escape_json_control_characters(&String::from_utf8_lossy(bytes));
        self.0.write_all(json.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Replaces drawing symbols with ASCII equivalents, and other non-ASCII characters with escapes.
pub fn transliterate_to_ascii(text: &str) -> String {
    let mut ascii_text = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            // The Braille patterns are the spinner's frames.
            '●' | '⠀'..='⣿' => ascii_text.push('*'),
            '✗' => ascii_text.push('x'),
            '└' => ascii_text.push_str("`-"),
            '·' | '│' => ascii_text.push('|'),
            '…' => ascii_text.push_str("..."),
            '┼' => ascii_text.push('+'),
            '█' => ascii_text.push('#'),
            '•' | '─' => ascii_text.push('-'),
            _ if character.is_ascii() => ascii_text.push(character),
            _ => ascii_text.extend(character.escape_unicode()),
        }
    }
    ascii_text
}

/// Returns the start of `text` as one escaped line of at most `max_width` columns.
pub fn truncate_to_width(text: &str, max_width: usize) -> String {
    let end = text.floor_char_boundary(max_width.saturating_mul(MAX_BYTES_PER_COLUMN));
    let mut line = escape_control_characters(&text[..end]).into_owned();
    if line.contains('\n') || line.contains('\t') {
        line = line.replace('\n', " ").replace('\t', "    ");
    }
    // No character has more columns than bytes.
    if line.len() <= max_width || line.width() <= max_width {
        return line;
    }
    let mut truncated_line = String::new();
    let mut used_width = 0;
    for character in line.chars() {
        used_width += character.width().unwrap_or(0);
        if used_width >= max_width {
            break;
        }
        truncated_line.push(character);
    }
    truncated_line + "…"
}

/// Like [`truncate_to_width`], but omits a short last word instead of truncating it. A line that is
/// too wide only because of its padding loses that instead.
pub fn truncate_at_word(text: &str, max_width: usize) -> String {
    if text.len() <= max_width.saturating_mul(MAX_BYTES_PER_COLUMN) && text.width() > max_width {
        let unpadded_text = text.split_whitespace().join(" ");
        if unpadded_text.width() <= max_width {
            return truncate_to_width(&unpadded_text, max_width);
        }
    }
    let line = truncate_to_width(text, max_width);
    if line != text
        && let Some((words, last_word)) = line.rsplit_once(' ')
        && last_word.ends_with('…')
        && last_word.width() <= MAX_OMITTED_WORD_WIDTH
        && !words.trim().is_empty()
    {
        return format!("{} …", words.trim_end());
    }
    line
}

/// Returns the end of `text` as one escaped line of at most `max_width` columns.
pub fn truncate_start_to_width(text: &str, max_width: usize) -> String {
    let mut line = escape_control_characters(text).replace(['\n', '\t'], " ");
    let mut start = line.len();
    let mut used_width = 0;
    for (index, character) in line.char_indices().rev() {
        used_width += character.width().unwrap_or(0);
        if used_width > max_width {
            break;
        }
        start = index;
    }
    line.split_off(start)
}

/// Appends spaces to `text` until it is `width` columns wide.
pub fn pad_to_width(text: &str, width: usize) -> String {
    text.to_owned() + &" ".repeat(width.saturating_sub(text.width()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_bidi_controls_are_escaped() {
        let escaped_text = escape_control_characters("a\x1b[2J\u{202e}\r\nb");
        assert_eq!(escaped_text, "a\\u{1b}[2J\\u{202e}\nb");
    }

    #[test]
    fn byte_prefilter_excludes_no_unsafe_character() {
        for character in ('\0'..=char::MAX).filter(|&character| is_unsafe_character(character)) {
            assert!(
                contains_unsafe_character(&character.to_string()),
                "{character:?}"
            );
        }
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let json = escape_json_control_characters("\"a\u{9b}\"");
        assert_eq!(json, r#""a\u009b""#);
    }

    #[test]
    fn truncation_counts_wide_characters_as_two_columns() {
        assert_eq!(truncate_to_width("日本語です", 6), "日本…");
        assert_eq!(truncate_start_to_width("日本語です", 5), "です");
    }

    #[test]
    fn truncation_at_a_word_omits_its_start() {
        assert_eq!(truncate_at_word("fix the login test", 12), "fix the …");
        assert_eq!(truncate_at_word("  indivisible", 8), "  indiv…");
        assert_eq!(truncate_at_word(".         [100%]", 8), ". [100%]");
        assert_eq!(truncate_at_word("it fits…", 8), "it fits…");
    }

    #[test]
    fn ascii_output_has_equivalents_for_symbols() {
        assert_eq!(transliterate_to_ascii("● é…"), "* \\u{e9}...");
    }
}
