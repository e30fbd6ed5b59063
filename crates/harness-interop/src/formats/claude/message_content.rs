//! The content of a message, which is faster to parse and to query than a [`Value`].
//!
//! Like a `Value`, it accepts any JSON. Fields that no record needs, such as signatures and image
//! data, are skipped without being copied. In a scan, a text is decoded only if it is used.

use std::borrow::Cow;
use std::fmt;

use harness_core::text::LazyText;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::emitter::RecordEmitter;
use crate::formats::content::{append_text_line, record_omitted_part};

#[derive(Default)]
pub enum Content<'a> {
    Text(LazyText<'a>),
    Items(Vec<Self>),
    Block(Box<Block<'a>>),
    True,
    /// An absent value, `null`, `false` or a number.
    #[default]
    Other,
}

#[derive(Default)]
pub struct Block<'a> {
    block_type: Cow<'a, str>,
    pub text: Option<Content<'a>>,
    pub content: Content<'a>,
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub input: Value,
    pub tool_use_id: Cow<'a, str>,
    pub is_error: bool,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum BlockField {
    Type,
    Text,
    Content,
    Id,
    Name,
    Input,
    ToolUseId,
    IsError,
    #[serde(other)]
    Other,
}

impl<'a> Content<'a> {
    /// Returns the string that this is, or else an empty one.
    pub fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into_text(),
            _ => Cow::default(),
        }
    }

    fn iter_all_blocks(&self) -> impl Iterator<Item = &Block<'a>> {
        let items = match self {
            Self::Items(items) => items.as_slice(),
            _ => &[],
        };
        items.iter().filter_map(|item| match item {
            Self::Block(block) => Some(&**block),
            _ => None,
        })
    }

    /// Iterates over the blocks of `block_type`, if this is an array.
    pub fn iter_blocks(&self, block_type: &str) -> impl Iterator<Item = &Block<'a>> {
        self.iter_all_blocks()
            .filter(move |block| block.block_type == block_type)
    }

    pub fn iter_blocks_mut(&mut self, block_type: &str) -> impl Iterator<Item = &mut Block<'a>> {
        let items = match self {
            Self::Items(items) => items.as_mut_slice(),
            _ => &mut [],
        };
        items.iter_mut().filter_map(move |item| match item {
            Self::Block(block) if block.block_type == block_type => Some(&mut **block),
            _ => None,
        })
    }

    /// Records the images and reasoning blocks as omitted.
    pub fn record_omitted_blocks(&self, emitter: &mut RecordEmitter<'_>) {
        for block in self.iter_all_blocks() {
            record_omitted_part(&block.block_type, emitter);
        }
    }

    /// Removes the texts and returns them, each on its own line. Records the other blocks as omitted.
    pub fn take_text(&mut self, emitter: &mut RecordEmitter<'_>) -> LazyText<'a> {
        self.record_omitted_blocks(emitter);
        let mut joined_text = None;
        self.move_texts(&mut joined_text);
        joined_text.unwrap_or_default()
    }

    fn move_texts(&mut self, joined_text: &mut Option<LazyText<'a>>) {
        match self {
            Self::Text(text) => append_text_line(joined_text, std::mem::take(text)),
            Self::Items(items) => {
                for item in items {
                    item.move_texts(joined_text);
                }
            }
            Self::Block(block) => {
                let content = block.text.as_mut().unwrap_or(&mut block.content);
                content.move_texts(joined_text);
            }
            Self::True | Self::Other => {}
        }
    }
}

impl<'de> Deserialize<'de> for Content<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LazyText::NEWTYPE_NAME, ContentVisitor)
    }
}

/// A type, an id or a name, which is always used. It is empty if the value is not a string.
struct Identifier<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Identifier<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let content = deserializer.deserialize_any(ContentVisitor)?;
        Ok(Self(content.into_text()))
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        value.deserialize_any(self)
    }

    fn visit_borrowed_bytes<E>(self, content: &'de [u8]) -> Result<Self::Value, E> {
        Ok(Content::Text(LazyText::Encoded(content)))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Content::Other)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(if value { Content::True } else { Content::Other })
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(Content::Other)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(Content::Other)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(Content::Other)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Content::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Content::Text(text.to_owned().into()))
    }

    fn visit_string<E>(self, text: String) -> Result<Self::Value, E> {
        Ok(Content::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = elements.next_element()? {
            items.push(item);
        }
        Ok(Content::Items(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut block = Box::<Block<'_>>::default();
        while let Some(field) = members.next_key()? {
            match field {
                BlockField::Type => Identifier(block.block_type) = members.next_value()?,
                BlockField::Text => block.text = Some(members.next_value()?),
                BlockField::Content => block.content = members.next_value()?,
                BlockField::Id => Identifier(block.id) = members.next_value()?,
                BlockField::Name => Identifier(block.name) = members.next_value()?,
                BlockField::Input => block.input = members.next_value()?,
                BlockField::ToolUseId => Identifier(block.tool_use_id) = members.next_value()?,
                BlockField::IsError => {
                    block.is_error = matches!(members.next_value()?, Content::True);
                }
                BlockField::Other => {
                    members.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(Content::Block(block))
    }
}
