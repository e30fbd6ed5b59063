//! Parses a JSON object with one long array, one item at a time and in bounded memory.
//!
//! serde_json's reader takes one byte at a time, and is less than half as fast as its slice parser.
//! So each value is passed to the slice parser, from a window that slides over the input.

use std::io::{self, Read};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const WINDOW_BYTES: usize = 64 << 10;
/// A shorter string is parsed in one part.
const MIN_STRING_PART_BYTES: usize = 2 * WINDOW_BYTES;
/// The size of an escaped surrogate pair.
const MAX_CHARACTER_BYTES: usize = 12;
const MAX_SKIPPED_DEPTH: usize = 128;

/// Passes each item of the array under `array_key` to `visit_item`, with its byte range in `source`.
/// Returns the object in `source`, with that array empty.
pub fn stream_array_items<T: DeserializeOwned>(
    source: impl Read,
    array_key: &str,
    visit_item: impl FnMut(T, Range<u64>),
) -> io::Result<Value> {
    let mut parser = StreamParser::new(source);
    let object = parser.parse_object_with_array(array_key, visit_item)?;
    parser.expect_end()?;
    Ok(object)
}

/// Parses JSON from `R`, one value at a time.
pub struct StreamParser<R> {
    source: R,
    window: Vec<u8>,
    /// The index in `window` of the first byte that has not been parsed.
    offset: usize,
    /// The number of line feeds in the input before `window`.
    discarded_line_count: usize,
    /// The size of the input before `window`.
    discarded_bytes: u64,
}

impl<R: Read> StreamParser<R> {
    /// Creates a parser at the start of `source`, which must be UTF-8.
    pub fn new(source: R) -> Self {
        Self {
            source,
            window: Vec::new(),
            offset: 0,
            discarded_line_count: 0,
            discarded_bytes: 0,
        }
    }

    /// Like `stream_array_items`, for the next value.
    pub fn parse_object_with_array<T: DeserializeOwned>(
        &mut self,
        array_key: &str,
        mut visit_item: impl FnMut(T, Range<u64>),
    ) -> io::Result<Value> {
        let mut fields = Map::new();
        self.parse_object(|parser, key| {
            let value = if key == array_key {
                if fields.contains_key(array_key) {
                    let description = format!("duplicate field `{array_key}`");
                    return Err(parser.create_parse_error(&description, /* line_offset */ 0));
                }
                parser.parse_sequence(b'[', b']', |parser| {
                    let start_offset = parser.get_source_offset();
                    let item = parser.parse_value()?;
                    visit_item(item, start_offset..parser.get_source_offset());
                    Ok(())
                })?;
                Value::Array(Vec::new())
            } else {
                parser.parse_value()?
            };
            fields.insert(key, value);
            Ok(())
        })?;
        Ok(fields.into())
    }

    /// Passes each key of an object to `parse_member`, which must consume its value.
    pub fn parse_object(
        &mut self,
        mut parse_member: impl FnMut(&mut Self, String) -> io::Result<()>,
    ) -> io::Result<()> {
        self.parse_sequence(b'{', b'}', |parser| {
            let key = parser.parse_value()?;
            parser.expect_byte(b':')?;
            parse_member(parser, key)
        })
    }

    /// Fails unless only white space remains.
    pub fn expect_end(&mut self) -> io::Result<()> {
        match self.peek_byte()? {
            Some(_) => Err(self.create_parse_error("trailing characters", /* line_offset */ 0)),
            None => Ok(()),
        }
    }

    /// Consumes a value of any size that is inside `depth` skipped arrays and objects.
    pub fn skip_value(&mut self, depth: usize) -> io::Result<()> {
        match self.peek_byte()? {
            _ if depth > MAX_SKIPPED_DEPTH => {
                Err(self.create_parse_error("recursion limit exceeded", /* line_offset */ 0))
            }
            Some(b'{') => self.parse_object(|parser, _| parser.skip_value(depth + 1)),
            Some(b'[') => self.parse_sequence(b'[', b']', |parser| parser.skip_value(depth + 1)),
            Some(b'"') => self.parse_string_parts(&mut |_| {}),
            _ => self.parse_value::<Value>().map(drop),
        }
    }

    /// Consumes a string of any size, and passes its consecutive parts to `visit_part`.
    pub fn parse_string_parts(&mut self, visit_part: &mut dyn FnMut(&str)) -> io::Result<()> {
        self.peek_byte()?;
        loop {
            let remaining_bytes = &self.window[self.offset..];
            let mut values =
                serde_json::Deserializer::from_slice(remaining_bytes).into_iter::<String>();
            match values.next() {
                Some(Ok(text)) => {
                    self.offset += values.byte_offset();
                    visit_part(&text);
                    return Ok(());
                }
                Some(Err(error)) if !error.is_eof() => return Err(self.convert_json_error(&error)),
                _ if remaining_bytes.len() >= MIN_STRING_PART_BYTES => {
                    visit_part(&self.take_string_part()?)
                }
                _ => {}
            }
            if !self.fill_window()? {
                return Err(self.create_parse_error("unexpected end of file", /* line_offset */ 0));
            }
        }
    }

    /// Consumes the complete characters of a string that extends beyond the window, and leaves the
    /// rest of it with a new opening quote.
    fn take_string_part(&mut self) -> io::Result<String> {
        // With a closing quote, the part is valid only if it does not end within a character.
        for end_index in (self.window.len() - MAX_CHARACTER_BYTES..=self.window.len()).rev() {
            let json = [&self.window[self.offset..end_index], b"\""].concat();
            if let Ok(text) = serde_json::from_slice(&json) {
                self.offset = end_index - 1;
                self.window[self.offset] = b'"';
                return Ok(text);
            }
        }
        Err(self.create_parse_error("invalid string", /* line_offset */ 0))
    }

    /// Discards the parsed bytes and reads more. Returns false at the end of the input.
    fn fill_window(&mut self) -> io::Result<bool> {
        self.discarded_line_count = self.count_parsed_lines();
        self.discarded_bytes = self.get_source_offset();
        self.window.drain(..self.offset);
        self.offset = 0;
        // Doubling the window keeps the cost of one very long value linear.
        let requested_bytes = self.window.len().max(WINDOW_BYTES);
        self.window.try_reserve(requested_bytes)?;
        let read_bytes = self
            .source
            .by_ref()
            .take(requested_bytes as u64)
            .read_to_end(&mut self.window)?;
        Ok(read_bytes > 0)
    }

    fn get_source_offset(&self) -> u64 {
        self.discarded_bytes + self.offset as u64
    }

    fn count_parsed_lines(&self) -> usize {
        self.discarded_line_count + memchr::memchr_iter(b'\n', &self.window[..self.offset]).count()
    }

    /// Creates an error that is `line_offset` lines after the current line.
    fn create_parse_error(&self, description: &str, line_offset: usize) -> io::Error {
        let line_number = self.count_parsed_lines() + line_offset + 1;
        io::Error::other(format!("{description} at line {line_number}"))
    }

    /// Replaces the position in `error`, which is relative to `offset`, with a line of the input.
    fn convert_json_error(&self, error: &serde_json::Error) -> io::Error {
        let message = error.to_string();
        let description = message.split(" at line ").next().unwrap_or_default();
        self.create_parse_error(description, error.line().saturating_sub(1))
    }

    /// Skips white space, and returns the next byte without consuming it.
    pub fn peek_byte(&mut self) -> io::Result<Option<u8>> {
        loop {
            let remaining_bytes = self.window[self.offset..].trim_ascii_start();
            let next_byte = remaining_bytes.first().copied();
            self.offset = self.window.len() - remaining_bytes.len();
            if next_byte.is_some() || !self.fill_window()? {
                return Ok(next_byte);
            }
        }
    }

    /// Consumes the next byte if it is `expected_byte`, and returns whether it was.
    fn skip_byte(&mut self, expected_byte: u8) -> io::Result<bool> {
        let is_next = self.peek_byte()? == Some(expected_byte);
        if is_next {
            self.offset += 1;
        }
        Ok(is_next)
    }

    fn expect_byte(&mut self, expected_byte: u8) -> io::Result<()> {
        if self.skip_byte(expected_byte)? {
            return Ok(());
        }
        Err(self.create_parse_error(
            &format!("expected `{}`", char::from(expected_byte)),
            /* line_offset */ 0,
        ))
    }

    /// Parses comma-separated members between two brackets.
    pub fn parse_sequence(
        &mut self,
        opening_bracket: u8,
        closing_bracket: u8,
        mut parse_member: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.expect_byte(opening_bracket)?;
        if self.skip_byte(closing_bracket)? {
            return Ok(());
        }
        parse_member(self)?;
        while self.skip_byte(b',')? {
            parse_member(self)?;
        }
        self.expect_byte(closing_bracket)
    }

    /// Consumes the next value, which must fit in memory.
    pub fn parse_value<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            let remaining_bytes = &self.window[self.offset..];
            let mut values = serde_json::Deserializer::from_slice(remaining_bytes).into_iter();
            let result: Option<serde_json::Result<T>> = values.next();
            let consumed_bytes = values.byte_offset();
            let may_be_incomplete = match &result {
                // A number at the end of the window may continue after it.
                Some(Ok(_)) => consumed_bytes == remaining_bytes.len(),
                Some(Err(error)) => error.is_eof(),
                None => true,
            };
            if may_be_incomplete && self.fill_window()? {
                continue;
            }
            return match result {
                Some(Ok(value)) => {
                    self.offset += consumed_bytes;
                    Ok(value)
                }
                Some(Err(error)) => Err(self.convert_json_error(&error)),
                None => Err(self.create_parse_error("unexpected end of file", /* line_offset */ 0)),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_object(json: &str) -> io::Result<Value> {
        let mut items = Vec::<Value>::new();
        let mut object =
            stream_array_items(json.as_bytes(), "items", |item: Value, byte_range| {
                let item_json = &json[byte_range.start as usize..byte_range.end as usize];
                assert_eq!(item_json.parse::<Value>().unwrap(), item);
                items.push(item);
            })?;
        object["items"] = items.into();
        Ok(object)
    }

    #[test]
    fn parsing_is_independent_of_window_boundary() {
        let json = r#"{ "n": -12.5e3, "items": [ 1234, "é\ud83d\ude00\n", {"a": [true, null]} ], "x": false }"#;
        for padding in WINDOW_BYTES - json.len()..=WINDOW_BYTES {
            assert_eq!(
                read_object(&(" ".repeat(padding) + json)).unwrap(),
                json.parse::<Value>().unwrap(),
                "{padding}"
            );
        }
        let large_object = json!({"items": ["x".repeat(WINDOW_BYTES * 5)]});
        assert_eq!(
            read_object(&large_object.to_string()).unwrap(),
            large_object
        );
    }

    #[test]
    fn parse_error_reports_line_number() {
        let lines = "1,\n".repeat(WINDOW_BYTES);
        for (suffix, reason) in [
            ("x]}", "expected value"),
            ("1 2]}", "expected `]`"),
            ("1]} x", "trailing characters"),
            ("\"a", "EOF while parsing a string"),
        ] {
            let error = read_object(&format!("{{\"items\": [{lines}{suffix}")).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("{reason} at line {}", WINDOW_BYTES + 1)
            );
        }
    }
}
