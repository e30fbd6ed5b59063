//! A fast path for the compact JSON that agents write, for reads that parse a large part of a log.
//!
//! It finds the end of a string with SIMD, and decodes only the strings that are used. It reports no
//! errors: the caller passes what it rejects to `serde_json`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use memchr::memchr2_iter;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::LazyText;
use super::json_number::{parse_leading_digits, parse_leading_number};
use super::json_string::{
    SpecialByteFinder, decode_json_text, find_special_byte, has_only_common_escapes,
};

const MAX_DEPTH: u8 = 64;
/// SIMD validates a block of this size faster than other code validates a short string in it.
const UTF8_BLOCK_BYTES: usize = 64;

/// How the strings that the parsed type ignores are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkippedStrings {
    /// All that `serde_json` rejects is rejected.
    Validated,
    /// They can contain invalid escapes, invalid UTF-8, and control characters other than zero. A
    /// [`LazyText`] can contain invalid UTF-8.
    Unchecked,
}

/// Returns `None` if `json` is invalid, has whitespace between tokens, or does not match `T`.
#[inline]
pub fn parse_compact_json<'de, T: Deserialize<'de>>(
    json: &'de [u8],
    skipped_strings: SkippedStrings,
) -> Option<T> {
    let mut parser = Parser {
        remaining_bytes: json,
        special_bytes: SpecialByteFinder::default(),
        depth: 0,
        skipped_strings,
    };
    let value = T::deserialize(&mut parser).ok()?;
    parser.remaining_bytes.is_empty().then_some(value)
}

#[derive(Debug, thiserror::Error)]
#[error("the fast path does not support this JSON")]
struct Unsupported;

impl de::Error for Unsupported {
    fn custom<T: fmt::Display>(_message: T) -> Self {
        Self
    }
}

type Result<T> = std::result::Result<T, Unsupported>;

struct Parser<'de> {
    remaining_bytes: &'de [u8],
    special_bytes: SpecialByteFinder,
    depth: u8,
    skipped_strings: SkippedStrings,
}

/// The bytes between the quotes of a string.
struct RawString<'de> {
    content: &'de [u8],
    /// If false, `content` has no escape and no control character.
    needs_decoding: bool,
}

/// Returns the offset of the first quote in `bytes` that is not escaped, unless a zero precedes it.
/// A power failure can replace the middle of a file with zeros, and so join two strings.
fn find_string_length(bytes: &[u8]) -> Option<usize> {
    for offset in memchr2_iter(b'"', 0, bytes) {
        if bytes[offset] == 0 {
            break;
        }
        let preceding_bytes = bytes[..offset].iter().rev();
        if preceding_bytes.take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
            return Some(offset);
        }
    }
    None
}

#[cold]
fn find_long_key_length(bytes: &[u8]) -> Option<usize> {
    find_special_byte(bytes)
}

impl<'de> Parser<'de> {
    /// Consumes `token` if it is next.
    #[inline(always)]
    fn take_token<const LENGTH: usize>(&mut self, token: &[u8; LENGTH]) -> bool {
        match self.remaining_bytes.split_first_chunk() {
            Some((prefix, suffix)) if prefix == token => {
                self.remaining_bytes = suffix;
                true
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn expect_token(&mut self, token: &[u8; 1]) -> Result<()> {
        self.take_token(token).then_some(()).ok_or(Unsupported)
    }

    #[inline(always)]
    fn take_string(&mut self) -> Result<RawString<'de>> {
        let [b'"', bytes @ ..] = self.remaining_bytes else {
            return Err(Unsupported);
        };
        let special_offset = self.special_bytes.find_nearby_offset(bytes);
        let plain_length = special_offset.filter(|&offset| bytes[offset] == b'"');
        let length = plain_length.or_else(|| find_string_length(bytes));
        let (content, suffix) = bytes.split_at(length.ok_or(Unsupported)?);
        self.remaining_bytes = &suffix[1..];
        Ok(RawString {
            content,
            needs_decoding: plain_length.is_none(),
        })
    }

    /// Consumes a key that has no escape, and its colon.
    #[inline(always)]
    fn take_key(&mut self) -> Result<&'de [u8]> {
        let [b'"', bytes @ ..] = self.remaining_bytes else {
            return Err(Unsupported);
        };
        let length = match self.special_bytes.find_nearby_offset(bytes) {
            Some(length) => length,
            None => find_long_key_length(bytes).ok_or(Unsupported)?,
        };
        let (key, [b'"', b':', suffix @ ..]) = bytes.split_at(length) else {
            return Err(Unsupported);
        };
        self.remaining_bytes = suffix;
        Ok(key)
    }

    #[inline(always)]
    fn is_at_unchecked_string(&self) -> bool {
        self.skipped_strings == SkippedStrings::Unchecked && self.remaining_bytes.starts_with(b"\"")
    }

    #[inline(always)]
    fn take_text(&mut self) -> Result<Cow<'de, str>> {
        let block = self.remaining_bytes.first_chunk::<UTF8_BLOCK_BYTES>();
        let string = self.take_string()?;
        if string.needs_decoding {
            return decode_json_text(string.content).ok_or(Unsupported);
        }
        let text = block
            .and_then(|block| simdutf8::basic::from_utf8(block).ok())
            .and_then(|block| block.get(1..1 + string.content.len()))
            .or_else(|| str::from_utf8(string.content).ok());
        text.map(Cow::Borrowed).ok_or(Unsupported)
    }

    #[inline]
    fn visit_string<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        match self.take_text()? {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_string(text),
        }
    }

    /// Consumes the next token if it is an unsigned integer, which most numbers are.
    #[inline]
    fn take_integer(&mut self) -> Option<u64> {
        let (integer, digit_count) = parse_leading_digits(self.remaining_bytes);
        match self.remaining_bytes.split_at(digit_count) {
            ([b'1'..=b'9', ..] | [b'0'], suffix @ [b',' | b'}' | b']', ..]) => {
                self.remaining_bytes = suffix;
                Some(integer)
            }
            _ => None,
        }
    }

    fn take_number(&mut self) -> Result<serde_json::Number> {
        let (number, length) = parse_leading_number(self.remaining_bytes).ok_or(Unsupported)?;
        self.remaining_bytes = &self.remaining_bytes[length..];
        Ok(number)
    }

    /// Calls `visit` with the items of the array or the object whose opening bracket is next.
    #[inline(always)]
    fn visit_items<T>(
        &mut self,
        closing_bracket: &[u8; 1],
        visit: impl FnOnce(Items<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.remaining_bytes = &self.remaining_bytes[1..];
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Unsupported);
        }
        let value = visit(Items {
            parser: self,
            is_first: true,
        })?;
        self.depth -= 1;
        self.expect_token(closing_bracket).map(|()| value)
    }
}

impl<'de> de::Deserializer<'de> for &mut Parser<'de> {
    type Error = Unsupported;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.remaining_bytes.first() {
            Some(b'"') => self.visit_string(visitor),
            Some(b'{') => self.visit_items(b"}", |members| visitor.visit_map(members)),
            Some(b'[') => self.visit_items(b"]", |elements| visitor.visit_seq(elements)),
            _ if self.take_token(b"null") => visitor.visit_unit(),
            _ if self.take_token(b"true") => visitor.visit_bool(true),
            _ if self.take_token(b"false") => visitor.visit_bool(false),
            _ if let Some(integer) = self.take_integer() => visitor.visit_u64(integer),
            _ => {
                de::Deserializer::deserialize_any(self.take_number()?, visitor).or(Err(Unsupported))
            }
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.take_token(b"null") {
            return visitor.visit_none();
        }
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.take_integer() {
            Some(integer) => visitor.visit_u64(integer),
            None => visitor.visit_u64(self.take_number()?.as_u64().ok_or(Unsupported)?),
        }
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_string(visitor)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_string(visitor)
    }

    /// An identifier's visitor would also accept an index.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_string(visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        _fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        if !self.remaining_bytes.starts_with(b"{") {
            return Err(Unsupported);
        }
        self.visit_items(b"}", |members| visitor.visit_map(members))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.remaining_bytes.starts_with(b"{") {
            return self.visit_items(b"}", |members| {
                visitor.visit_enum(MapAccessDeserializer::new(members))
            });
        }
        match self.take_text()? {
            Cow::Borrowed(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Cow::Owned(_) => Err(Unsupported),
        }
    }

    /// This fails for a `RawValue`, which only `serde_json` can produce.
    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        if name == LazyText::NEWTYPE_NAME && self.is_at_unchecked_string() {
            let string = self.take_string()?;
            if !string.needs_decoding || has_only_common_escapes(string.content) {
                return visitor.visit_borrowed_bytes(string.content);
            }
            let text = decode_json_text(string.content).ok_or(Unsupported)?;
            return visitor.visit_string(text.into_owned());
        }
        visitor.visit_newtype_struct(self)
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_at_unchecked_string() {
            self.take_string()?;
        } else {
            skip_value(self)?;
        }
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 f32 f64 char bytes byte_buf unit unit_struct seq tuple
        tuple_struct map
    }
}

fn skip_value(parser: &mut Parser<'_>) -> Result<IgnoredAny> {
    de::Deserializer::deserialize_any(parser, IgnoredAny)
}

/// The key of a member. The name of a field is compared without being validated.
struct Key<'de> {
    bytes: &'de [u8],
    skipped_strings: SkippedStrings,
}

impl<'de> de::Deserializer<'de> for Key<'de> {
    type Error = Unsupported;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(str::from_utf8(self.bytes).or(Err(Unsupported))?)
    }

    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.skipped_strings == SkippedStrings::Validated && !self.bytes.is_ascii() {
            return Err(Unsupported);
        }
        visitor.visit_borrowed_bytes(self.bytes)
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_identifier(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum
    }
}

/// The elements of an array, or the members of an object.
struct Items<'a, 'de> {
    parser: &'a mut Parser<'de>,
    is_first: bool,
}

impl Items<'_, '_> {
    /// Consumes the separator before the next item. Returns false if there is no next item.
    #[inline(always)]
    fn advance_to_item(&mut self, closing_bracket: u8) -> bool {
        if std::mem::take(&mut self.is_first) {
            return self.parser.remaining_bytes.first() != Some(&closing_bracket);
        }
        self.parser.take_token(b",")
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Unsupported;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.advance_to_item(b']') {
            return Ok(None);
        }
        seed.deserialize(&mut *self.parser).map(Some)
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Unsupported;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.advance_to_item(b'}') {
            return Ok(None);
        }
        let key = Key {
            bytes: self.parser.take_key()?,
            skipped_strings: self.parser.skipped_strings,
        };
        seed.deserialize(key).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.parser)
    }

    // The default methods are the same, but the compiler does not inline them.
    #[inline(always)]
    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>> {
        self.next_key_seed(PhantomData)
    }

    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V> {
        self.next_value_seed(PhantomData)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const DOCUMENT: &str = concat!(
        r#"{"a":[0,10,-1,2.5e3,9999999999999999999,18446744073709551616,true,false,null,[],{}],"#,
        r#""b":{"b":"日本"},"c":"\\\"\n\t\r\\","d":"\u00e9\ud83d\ude00\/","#,
        r#""e":"a string that is longer than the window in which the parser finds the end of a "#,
        r#"short string, with a \"quote\" and \\","#,
        r#""a key that is also longer than the window in which the parser finds an end":0}"#
    );

    fn parse_validated<'de, T: Deserialize<'de>>(json: &'de [u8]) -> Option<T> {
        parse_compact_json(json, SkippedStrings::Validated)
    }

    #[test]
    fn compact_document_takes_the_fast_path() {
        let json = DOCUMENT.as_bytes();
        assert_eq!(parse_validated::<Value>(json), DOCUMENT.parse().ok());
        assert!(parse_validated::<IgnoredAny>(json).is_some());
    }

    #[test]
    fn fast_path_agrees_with_serde_json_after_any_edit() {
        for offset in 0..DOCUMENT.len() {
            let (prefix, suffix) = DOCUMENT.as_bytes().split_at(offset);
            let replacements = b"\"\\,:0-]}\0\t\xFF".chunks(1);
            for replacement in replacements.chain([&b""[..], "é".as_bytes()]) {
                for json in [
                    [prefix, replacement, &suffix[1..]].concat(),
                    [prefix, replacement].concat(),
                ] {
                    let expected_value = serde_json::from_slice::<Value>(&json).ok();
                    if let Some(value) = parse_validated::<Value>(&json) {
                        assert_eq!(Some(value), expected_value, "{}", json.escape_ascii());
                    }
                    if parse_validated::<IgnoredAny>(&json).is_some() {
                        assert!(expected_value.is_some(), "{}", json.escape_ascii());
                    }
                }
            }
        }
    }

    #[test]
    fn zero_in_an_unchecked_string_is_rejected() {
        let parse = |json| parse_compact_json::<IgnoredAny>(json, SkippedStrings::Unchecked);
        assert!(parse(b"[\"\\q\xFF\"]").is_some());
        assert!(parse(b"[\"a\0b\"]").is_none());
    }

    #[test]
    fn index_is_not_the_tag_of_a_variant() {
        #[derive(serde::Deserialize)]
        #[serde(tag = "kind")]
        enum Tagged {
            First,
        }
        assert!(parse_validated::<Tagged>(br#"{"kind":"First"}"#).is_some());
        assert!(parse_validated::<Tagged>(br#"{"kind":0}"#).is_none());
    }

    #[test]
    fn deep_nesting_is_unsupported() {
        assert!(parse_validated::<IgnoredAny>(&[b'['; 100_000]).is_none());
    }
}
