//! The owner of a [`LazyValue`].

use std::borrow::Cow;
use std::ops::Deref;

use serde_json::Value;

use super::LazyValue;
use super::parser::parse_tokens;
use super::token::{Content, Token};
use crate::text::{parse_json, validate_json_encoding};

/// A parsed document. The default is null.
#[derive(Clone, Debug, Default)]
pub struct LazyDocument<'json> {
    pub(super) tokens: Vec<Token<'json>>,
}

impl<'json> LazyDocument<'json> {
    /// Accepts what `serde_json` accepts, and returns its errors.
    pub fn from_strict_json(json: &'json [u8]) -> serde_json::Result<Self> {
        let json = validate_json_encoding(json)?;
        match parse_tokens(json) {
            Some(tokens) => Ok(Self { tokens }),
            None => json.parse::<Value>().map(Self::from),
        }
    }

    /// Accepts what [`parse_json`] accepts, and returns its errors.
    pub fn from_json(json: &'json [u8]) -> serde_json::Result<Self> {
        match validate_json_encoding(json).ok().and_then(parse_tokens) {
            Some(tokens) => Ok(Self { tokens }),
            None => parse_json::<Value>(json).map(Self::from),
        }
    }

    /// Like [`Self::from_json`], but the result does not borrow `json`.
    pub fn copy_from_json(json: &[u8]) -> serde_json::Result<Self> {
        Ok(LazyDocument::from_json(json)?.to_document())
    }

    fn push_value(&mut self, key: Cow<'json, str>, value: Value) {
        let index = self.tokens.len();
        self.tokens.push(Token {
            key,
            descendant_count: 0,
            content: Content::Null,
        });
        self.tokens[index].content = match value {
            Value::Null => Content::Null,
            Value::Bool(flag) => Content::Bool(flag),
            Value::Number(number) => Content::Number(number.to_string().into()),
            Value::String(text) => Content::DecodedText(text),
            Value::Array(items) => {
                for item in items {
                    self.push_value(Cow::default(), item);
                }
                Content::Array
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.push_value(key.into(), member);
                }
                Content::create_object()
            }
        };
        self.tokens[index].descendant_count = self.tokens.len() - index - 1;
    }
}

impl From<Value> for LazyDocument<'_> {
    fn from(value: Value) -> Self {
        let mut document = Self::default();
        document.push_value(Cow::default(), value);
        document
    }
}

impl<'json> Deref for LazyDocument<'json> {
    type Target = LazyValue<'json>;

    fn deref(&self) -> &Self::Target {
        LazyValue::from_tokens(&self.tokens)
    }
}
