//! Converts JSON to tokens. It reports no errors: the caller passes what it rejects to `serde_json`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::iter;

use super::quote_finder::QuoteFinder;
use super::token::{Content, Token};
use crate::text::decode_json_text;
use crate::text::json_number::{parse_leading_digits, parse_leading_number};

const MAX_DEPTH: usize = 64;
/// Enough for most lines of a log.
const INITIAL_TOKEN_CAPACITY: usize = 64;

pub fn parse_tokens(json: &str) -> Option<Vec<Token<'_>>> {
    let mut parser = Parser {
        json,
        offset: 0,
        quotes: QuoteFinder::default(),
        tokens: Vec::with_capacity(INITIAL_TOKEN_CAPACITY),
    };
    parser.parse_value(Cow::default(), /* depth */ 0)?;
    parser.peek_byte().is_none().then_some(parser.tokens)
}

struct Parser<'json> {
    json: &'json str,
    offset: usize,
    quotes: QuoteFinder,
    tokens: Vec<Token<'json>>,
}

impl<'json> Parser<'json> {
    /// Returns the next byte that is not white space.
    #[inline(always)]
    fn peek_byte(&mut self) -> Option<u8> {
        loop {
            let byte = *self.json.as_bytes().get(self.offset)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return Some(byte);
            }
            self.offset += 1;
        }
    }

    #[inline(always)]
    fn take_byte(&mut self) -> Option<u8> {
        let byte = self.peek_byte()?;
        self.offset += 1;
        Some(byte)
    }

    /// Consumes the string whose opening quote is next, and returns what is between its quotes.
    #[inline(always)]
    fn take_string(&mut self) -> Option<&'json str> {
        let start_offset = self.quotes.take_quote(self.json.as_bytes())? + 1;
        let end_offset = self.quotes.take_quote(self.json.as_bytes())?;
        self.offset = end_offset + 1;
        self.json.get(start_offset..end_offset)
    }

    /// Consumes a key and its colon.
    #[inline(always)]
    fn take_key(&mut self) -> Option<Cow<'json, str>> {
        if self.peek_byte()? != b'"' {
            return None;
        }
        let start_offset = self.offset;
        let json = self.take_string()?;
        if self.take_byte()? != b':' {
            return None;
        }
        if self.quotes.can_need_decoding_after(start_offset) {
            return decode_json_text(json.as_bytes());
        }
        Some(json.into())
    }

    #[inline(always)]
    fn push_token(&mut self, key: Cow<'json, str>, content: Content<'json>) {
        // `push` would build the token on the stack, and its copy from there stalls the processor.
        self.tokens.extend(iter::once_with(|| Token {
            key,
            descendant_count: 0,
            content,
        }));
    }

    #[inline(always)]
    fn parse_value(&mut self, key: Cow<'json, str>, depth: usize) -> Option<()> {
        let content = match self.peek_byte()? {
            b'"' => self.parse_string()?,
            b'{' => {
                self.push_token(key, Content::create_object());
                return self.parse_children::<b'}'>(depth + 1);
            }
            b'[' => {
                self.push_token(key, Content::Array);
                return self.parse_children::<b']'>(depth + 1);
            }
            b'n' => self.take_literal("null").then_some(Content::Null)?,
            b't' => self.take_literal("true").then_some(Content::Bool(true))?,
            b'f' => self.take_literal("false").then_some(Content::Bool(false))?,
            _ => self.parse_number()?,
        };
        self.push_token(key, content);
        Some(())
    }

    /// Parses the array or the object whose opening bracket is next, and whose token is the last.
    #[inline(never)]
    fn parse_children<const CLOSING_BRACKET: u8>(&mut self, depth: usize) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        }
        self.offset += 1;
        if self.peek_byte()? == CLOSING_BRACKET {
            self.offset += 1;
            return Some(());
        }
        let first_child_index = self.tokens.len();
        loop {
            let key = match CLOSING_BRACKET {
                b'}' => self.take_key()?,
                _ => Cow::default(),
            };
            self.parse_value(key, depth)?;
            match self.take_byte()? {
                b',' => {}
                byte if byte == CLOSING_BRACKET => break,
                _ => return None,
            }
        }
        self.tokens[first_child_index - 1].descendant_count = self.tokens.len() - first_child_index;
        Some(())
    }

    #[inline(always)]
    fn parse_string(&mut self) -> Option<Content<'json>> {
        let start_offset = self.offset;
        let json = self.take_string()?;
        Some(if !self.quotes.can_need_decoding_after(start_offset) {
            Content::PlainText(json.into())
        } else if !self.quotes.can_need_validation_after(start_offset) {
            Content::EncodedText {
                json: json.into(),
                decoded_text: OnceCell::new(),
            }
        } else {
            match decode_json_text(json.as_bytes())? {
                Cow::Borrowed(_) => Content::PlainText(json.into()),
                Cow::Owned(text) => Content::DecodedText(text),
            }
        })
    }

    #[inline(always)]
    fn take_literal(&mut self, literal: &str) -> bool {
        let is_next = self.json.as_bytes()[self.offset..].starts_with(literal.as_bytes());
        self.offset += literal.len();
        is_next
    }

    #[inline(always)]
    fn parse_number(&mut self) -> Option<Content<'json>> {
        let bytes = &self.json.as_bytes()[self.offset..];
        let (integer, digit_count) = parse_leading_digits(bytes);
        match bytes.split_at(digit_count) {
            ([b'1'..=b'9', ..] | [b'0'], [b',' | b'}' | b']', ..]) => {
                self.offset += digit_count;
                Some(Content::Integer(integer))
            }
            ([b'1'..=b'9', ..] | [b'0'], [b'.', suffix @ ..])
                if let Some(fraction_length) = find_fraction_length(suffix) =>
            {
                let json = self.take_text(digit_count + 1 + fraction_length);
                Some(Content::Number(json.into()))
            }
            _ => {
                let (_, length) = parse_leading_number(bytes)?;
                Some(Content::Number(self.take_text(length).into()))
            }
        }
    }

    /// Consumes `length` ASCII characters.
    fn take_text(&mut self, length: usize) -> &'json str {
        let text = &self.json[self.offset..][..length];
        self.offset += length;
        text
    }
}

/// Returns the number of digits at the start of `bytes`, if they complete a number.
fn find_fraction_length(bytes: &[u8]) -> Option<usize> {
    let length = bytes.iter().position(|byte| !byte.is_ascii_digit())?;
    (length > 0 && !matches!(bytes[length], b'e' | b'E')).then_some(length)
}
