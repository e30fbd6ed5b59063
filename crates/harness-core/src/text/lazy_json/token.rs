//! One value of a document, without its descendants.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

/// The tokens of the value of each key, as indexes from the token of its object.
pub type MemberRanges = HashMap<String, Range<usize>>;

/// The descendants of an array or an object follow its token, in document order.
#[derive(Clone, Debug)]
pub struct Token<'json> {
    /// Empty unless the value is a member of an object.
    pub key: Cow<'json, str>,
    pub descendant_count: usize,
    pub content: Content<'json>,
}

#[derive(Clone, Debug)]
pub enum Content<'json> {
    Null,
    Bool(bool),
    Integer(u64),
    /// The JSON of any other number.
    Number(Cow<'json, str>),
    /// A string without escapes.
    PlainText(Cow<'json, str>),
    /// A string whose escapes are those of a [`crate::text::LazyText::Encoded`].
    EncodedText {
        json: Cow<'json, str>,
        /// Set by the first use.
        decoded_text: OnceCell<Box<str>>,
    },
    DecodedText(String),
    Array,
    Object {
        /// The first lookup in a large object sets this.
        member_ranges: OnceCell<Box<MemberRanges>>,
    },
}

impl Content<'_> {
    pub const fn create_object() -> Self {
        Self::Object {
            member_ranges: OnceCell::new(),
        }
    }
}

impl Token<'_> {
    /// Copies all that is borrowed.
    pub fn to_static(&self) -> Token<'static> {
        let copy_text = |text: &str| Cow::Owned(text.to_owned());
        let content = match &self.content {
            Content::Null => Content::Null,
            Content::Bool(flag) => Content::Bool(*flag),
            Content::Integer(integer) => Content::Integer(*integer),
            Content::Number(json) => Content::Number(copy_text(json)),
            Content::PlainText(text) => Content::PlainText(copy_text(text)),
            Content::EncodedText { json, .. } => Content::EncodedText {
                json: copy_text(json),
                decoded_text: OnceCell::new(),
            },
            Content::DecodedText(text) => Content::DecodedText(text.clone()),
            Content::Array => Content::Array,
            Content::Object { .. } => Content::create_object(),
        };
        Token {
            key: copy_text(&self.key),
            descendant_count: self.descendant_count,
            content,
        }
    }
}
