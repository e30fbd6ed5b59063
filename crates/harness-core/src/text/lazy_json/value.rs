//! A part of a [`LazyDocument`].

use std::iter;
use std::ops::Index;

use ref_cast::RefCast;
use serde_json::{Number, Value};

use super::LazyDocument;
use super::token::{Content, MemberRanges, Token};
use crate::text::LazyText;

/// A larger object has an index, so that the time of a lookup does not grow with its members.
const MAX_SEARCHED_TOKEN_COUNT: usize = 512;

/// Like a [`Value`], it yields null for the index of a member or an item that does not exist.
#[derive(Debug, RefCast)]
#[repr(transparent)]
pub struct LazyValue<'json> {
    /// The value's own token and then its descendants. Null can have none.
    tokens: [Token<'json>],
}

impl<'json> LazyValue<'json> {
    pub(super) fn from_tokens<'a>(tokens: &'a [Token<'json>]) -> &'a Self {
        Self::ref_cast(tokens)
    }

    /// Copies all that is borrowed.
    pub fn to_document(&self) -> LazyDocument<'static> {
        let tokens = self.tokens.iter().map(Token::to_static).collect();
        LazyDocument { tokens }
    }

    #[inline]
    fn get_content(&self) -> &Content<'json> {
        match self.tokens.first() {
            Some(token) => &token.content,
            None => &Content::Null,
        }
    }

    /// Yields each child with its key, or nothing unless `is_selected`.
    #[inline]
    fn iter_children(&self, is_selected: bool) -> impl Iterator<Item = (&str, &Self)> + Clone {
        let mut remaining_tokens = if is_selected { &self.tokens[1..] } else { &[] };
        iter::from_fn(move || {
            let token = remaining_tokens.first()?;
            let tokens = remaining_tokens.split_off(..=token.descendant_count)?;
            Some((&*token.key, Self::from_tokens(tokens)))
        })
    }

    /// Yields nothing unless this is an object.
    #[inline]
    pub fn iter_members(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.iter_children(self.is_object())
    }

    /// Yields nothing unless this is an array.
    #[inline]
    pub fn iter_items(&self) -> impl Iterator<Item = &Self> + Clone {
        self.iter_children(self.is_array()).map(|(_, item)| item)
    }

    /// Returns the value of the last member that has `key`, as JavaScript does.
    #[inline]
    pub fn get_member(&self, key: &str) -> Option<&Self> {
        if self.tokens.len() > MAX_SEARCHED_TOKEN_COUNT {
            return self.get_indexed_member(key);
        }
        let members = self.iter_members();
        let (_, value) = members
            .filter(|(member_key, _)| *member_key == key)
            .last()?;
        Some(value)
    }

    fn get_indexed_member(&self, key: &str) -> Option<&Self> {
        let Content::Object { member_ranges } = self.get_content() else {
            return None;
        };
        let member_ranges = member_ranges.get_or_init(|| {
            let mut member_ranges = MemberRanges::new();
            let mut start_index = 1;
            for (key, value) in self.iter_members() {
                let end_index = start_index + value.tokens.len();
                member_ranges.insert(key.to_owned(), start_index..end_index);
                start_index = end_index;
            }
            Box::new(member_ranges)
        });
        Some(Self::from_tokens(
            &self.tokens[member_ranges.get(key)?.clone()],
        ))
    }

    /// Whether this is an array that has an item.
    pub fn has_items(&self) -> bool {
        self.iter_items().next().is_some()
    }

    /// Returns the text of a string, which the first call decodes.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self.get_content() {
            Content::PlainText(text) => Some(text),
            Content::EncodedText { json, decoded_text } => Some(
                decoded_text
                    .get_or_init(|| LazyText::Encoded(json.as_bytes()).into_string().into()),
            ),
            Content::DecodedText(text) => Some(text),
            _ => None,
        }
    }

    /// Like [`Self::as_str`], but the text of any other value is empty.
    #[inline]
    pub fn get_text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// Like [`Self::as_str`], but decodes nothing.
    pub fn as_lazy_text(&self) -> Option<LazyText<'_>> {
        match self.get_content() {
            Content::PlainText(json) | Content::EncodedText { json, .. } => {
                Some(LazyText::Encoded(json.as_bytes()))
            }
            Content::DecodedText(text) => Some(text.into()),
            _ => None,
        }
    }

    /// Returns `None` unless this is `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        match self.get_content() {
            Content::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    /// Returns `None` unless this is a number.
    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        match self.get_content() {
            Content::Integer(integer) => Some((*integer).into()),
            Content::Number(json) => json.parse().ok(),
            _ => None,
        }
    }

    /// See [`Number::as_u64`].
    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_u64()
    }

    /// See [`Number::as_i64`].
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    /// See [`Number::as_f64`].
    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()?.as_f64()
    }

    /// Whether this is `null`, or does not exist.
    pub fn is_null(&self) -> bool {
        matches!(self.get_content(), Content::Null)
    }

    /// Whether this is a string.
    pub fn is_string(&self) -> bool {
        self.as_lazy_text().is_some()
    }

    /// Whether this is an array.
    #[inline]
    pub fn is_array(&self) -> bool {
        matches!(self.get_content(), Content::Array)
    }

    /// Whether this is an object.
    #[inline]
    pub fn is_object(&self) -> bool {
        matches!(self.get_content(), Content::Object { .. })
    }
}

impl Default for &LazyValue<'_> {
    fn default() -> Self {
        LazyValue::from_tokens(&[])
    }
}

impl Index<&str> for LazyValue<'_> {
    type Output = Self;

    #[inline]
    fn index(&self, key: &str) -> &Self {
        self.get_member(key).unwrap_or_default()
    }
}

impl Index<usize> for LazyValue<'_> {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.iter_items().nth(index).unwrap_or_default()
    }
}

impl PartialEq<&str> for LazyValue<'_> {
    #[inline]
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == Some(text)
    }
}

impl PartialEq<bool> for LazyValue<'_> {
    fn eq(&self, flag: &bool) -> bool {
        self.as_bool() == Some(*flag)
    }
}

impl From<&LazyValue<'_>> for Value {
    fn from(value: &LazyValue<'_>) -> Self {
        match value.get_content() {
            Content::Null => Self::Null,
            Content::Bool(flag) => (*flag).into(),
            Content::Integer(_) | Content::Number(_) => value.as_number().into(),
            Content::PlainText(_) | Content::EncodedText { .. } | Content::DecodedText(_) => {
                value.as_lazy_text().map(LazyText::into_string).into()
            }
            Content::Array => value.iter_items().collect(),
            Content::Object { .. } => value.iter_members().collect(),
        }
    }
}
