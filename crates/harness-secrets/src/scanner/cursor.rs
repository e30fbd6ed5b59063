//! A cursor over the scanned text, with the parsing primitives that the rules share.

// Every read from a cursor is bounded, which keeps a scan linear in the size of the text.
const MAX_LOOKAHEAD_BYTES: usize = 16 << 10;
const MAX_LOOKBEHIND_BYTES: usize = 80;
const MAX_SPACE_COUNT: usize = 80;
const MAX_LINE_LABEL_BYTES: usize = 200;

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_utf8_continuation_byte(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// An offset into a text. A rule backtracks by parsing from a copy.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], offset: usize) -> Self {
        Self { text, offset }
    }

    pub fn get_remaining_bytes(self) -> &'a [u8] {
        &self.text[self.offset..]
    }

    pub fn peek_byte(self) -> Option<u8> {
        self.get_remaining_bytes().first().copied()
    }

    /// Returns at most `limit` bytes of the line before the cursor.
    pub fn get_line_prefix(self, limit: usize) -> &'a [u8] {
        let before = &self.text[self.offset.saturating_sub(limit)..self.offset];
        &before[memchr::memrchr(b'\n', before).map_or(0, |index| index + 1)..]
    }

    /// Whether the lowercase `word` occurs shortly before the cursor on its line, ignoring case.
    pub fn has_preceding_word(self, word: &str) -> bool {
        let prefix = self
            .get_line_prefix(MAX_LOOKBEHIND_BYTES)
            .to_ascii_lowercase();
        memchr::memmem::find(&prefix, word.as_bytes()).is_some()
    }

    /// Whether a word starts at the cursor, which includes after `\n`, `\t` or an ANSI color code.
    pub fn is_word_start(self) -> bool {
        match self.text[..self.offset] {
            [.., b'\\', b'n' | b't'] | [.., b'0'..=b'9', b'm'] | [] => true,
            [.., previous] => !is_word_byte(previous),
        }
    }

    /// Skips `prefix`, ignoring case, and returns whether it was present.
    pub fn skip_prefix(&mut self, prefix: &str) -> bool {
        let start = self.get_remaining_bytes().get(..prefix.len());
        let is_present = start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()));
        if is_present {
            self.offset += prefix.len();
        }
        is_present
    }

    /// Skips and returns the first of `prefixes` that is present.
    pub fn skip_any_prefix(&mut self, prefixes: &[&'static str]) -> Option<&'static str> {
        prefixes
            .iter()
            .copied()
            .find(|prefix| self.skip_prefix(prefix))
    }

    /// Consumes up to `limit` bytes that match `predicate`, and the remainder of a UTF-8 character.
    pub fn take_while_bounded(&mut self, limit: usize, predicate: impl Fn(u8) -> bool) -> &'a [u8] {
        let remaining_bytes = self.get_remaining_bytes();
        let mut length = remaining_bytes
            .iter()
            .take(limit)
            .take_while(|&&byte| predicate(byte))
            .count();
        length += remaining_bytes[length..]
            .iter()
            .take(3)
            .take_while(|&&byte| is_utf8_continuation_byte(byte))
            .count();
        self.offset += length;
        &remaining_bytes[..length]
    }

    pub fn take_while(&mut self, predicate: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take_while_bounded(MAX_LOOKAHEAD_BYTES, predicate)
    }

    /// Skips spaces and tabs, and returns whether there were any.
    pub fn skip_spaces(&mut self) -> bool {
        !self
            .take_while_bounded(MAX_SPACE_COUNT, |byte| matches!(byte, b' ' | b'\t'))
            .is_empty()
    }

    /// Skips the escape sequences that `grep --color` puts around a match.
    pub fn skip_color_codes(&mut self) {
        while self.skip_prefix("\x1b[") {
            self.take_while_bounded(16, |byte| byte.is_ascii_digit() || byte == b';');
            self.skip_any_prefix(&["m", "K"]);
        }
    }

    /// Skips spaces, and returns whether the line then ends. If so, also skips the indentation of
    /// the next line, and a line number, path or diff marker that a tool has prefixed to it.
    pub fn skip_to_next_line(&mut self) -> bool {
        self.skip_spaces();
        if self.skip_any_prefix(&["\r\n", "\n"]).is_none() {
            return false;
        }
        self.skip_spaces();
        let mut label_cursor = *self;
        let is_line_label = match label_cursor
            .take_while_bounded(MAX_LINE_LABEL_BYTES, |byte| byte > b' ')
        {
            [b'+' | b'-'] | [.., b'0'..=b'9', b'-' | b':'] => true,
            word => word.iter().all(u8::is_ascii_digit) && label_cursor.peek_byte() == Some(b'\t'),
        };
        if is_line_label && label_cursor.skip_spaces() {
            *self = label_cursor;
        }
        true
    }

    /// Whether only spaces or a comment follow on this line.
    pub fn is_line_end(mut self) -> bool {
        self.skip_spaces();
        matches!(
            self.get_remaining_bytes(),
            [] | [b'\n' | b'\r' | b'#', ..] | [b'\\', b'n' | b'r', ..]
        )
    }
}
