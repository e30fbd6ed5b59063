//! A JSON value that borrows the texts of a conversation, so that encoding copies none of them.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::Value;

use super::json::JsonObject;
use super::output::JsonOutput;

#[derive(Debug)]
pub enum Node<'a> {
    Bool(bool),
    Text(Cow<'a, str>),
    /// One string that is the concatenation of these parts.
    JoinedText(Vec<&'a str>),
    Array(Vec<Self>),
    Object(Vec<(&'a str, Self)>),
    /// Any value other than a string.
    Value(&'a Value),
}

/// Creates a [`Node::Object`]. Each value is converted with `Node::from`.
macro_rules! create_object {
    ($($key:literal: $value:expr),* $(,)?) => {
        Node::Object(vec![$(($key, Node::from($value))),*])
    };
}
pub(crate) use create_object;

impl<'a> Node<'a> {
    /// Creates the string of `texts`, separated by blank lines.
    pub fn from_paragraphs(texts: impl Iterator<Item = &'a str>) -> Self {
        Self::JoinedText(Itertools::intersperse(texts, "\n\n").collect())
    }

    /// Creates the string that contains the JSON of `value`.
    pub fn from_encoded_value(value: &Value) -> Self {
        let mut json = Vec::new();
        Node::from(value).write_json(&mut json);
        // JSON is always valid UTF-8.
        Self::Text(String::from_utf8(json).unwrap_or_default().into())
    }

    /// Whether this is a string that contains only whitespace.
    pub fn is_blank_text(&self) -> bool {
        match self {
            Self::Text(text) => text.trim_start().is_empty(),
            Self::JoinedText(parts) => parts.iter().all(|part| part.trim_start().is_empty()),
            _ => false,
        }
    }

    pub fn get_member(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else {
            return None;
        };
        let member = members.iter().find(|(name, _)| *name == key);
        member.map(|(_, value)| value)
    }

    pub fn get_member_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Object(members) = self else {
            return None;
        };
        let member = members.iter_mut().find(|(name, _)| *name == key);
        member.map(|(_, value)| value)
    }

    /// Returns the member `key` if it is a [`Self::Text`], and otherwise the empty string.
    pub fn get_text_member(&self, key: &str) -> &str {
        match self.get_member(key) {
            Some(Self::Text(text)) => text,
            _ => "",
        }
    }

    /// Replaces the member `key` of an object, or appends it.
    pub fn set_member(&mut self, key: &'a str, value: impl Into<Self>) {
        if let Some(member) = self.get_member_mut(key) {
            *member = value.into();
        } else if let Self::Object(members) = self {
            members.push((key, value.into()));
        }
    }

    /// Appends each of `fields`, whose keys must be distinct, that the object does not have.
    pub fn add_missing_members(
        &mut self,
        fields: impl IntoIterator<Item = (&'a String, &'a Value)>,
    ) {
        let Self::Object(members) = self else {
            return;
        };
        let original_count = members.len();
        for (key, value) in fields {
            let original_members = &members[..original_count];
            if original_members.iter().all(|(name, _)| name != key) {
                members.push((key, value.into()));
            }
        }
    }

    /// Writes the same bytes as `serde_json::to_writer`.
    pub fn write_json(&self, output: &mut impl JsonOutput) {
        match self {
            Self::Bool(true) => output.write_raw(b"true"),
            Self::Bool(false) => output.write_raw(b"false"),
            Self::Text(text) => write_string(&[text], output),
            Self::JoinedText(parts) => write_string(parts, output),
            Self::Array(items) => {
                output.write_raw(b"[");
                for (index, item) in items.iter().enumerate() {
                    write_separator(index, output);
                    item.write_json(output);
                }
                output.write_raw(b"]");
            }
            Self::Object(members) => {
                output.write_raw(b"{");
                for (index, (key, value)) in members.iter().enumerate() {
                    write_separator(index, output);
                    write_string(&[key], output);
                    output.write_raw(b":");
                    value.write_json(output);
                }
                output.write_raw(b"}");
            }
            Self::Value(Value::Array(items)) => {
                Self::Array(items.iter().map(Self::from).collect()).write_json(output);
            }
            Self::Value(Value::Object(members)) => Self::from(members).write_json(output),
            Self::Value(scalar) => output.write_raw(scalar.to_string().as_bytes()),
        }
    }
}

fn write_separator(index: usize, output: &mut impl JsonOutput) {
    if index > 0 {
        output.write_raw(b",");
    }
}

fn write_string(parts: &[&str], output: &mut impl JsonOutput) {
    output.write_raw(b"\"");
    for part in parts {
        output.write_escaped(part);
    }
    output.write_raw(b"\"");
}

impl<'a> From<&'a str> for Node<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Node<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<Cow<'a, str>> for Node<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<Self>> for Node<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items)
    }
}

impl<'a> From<&'a JsonObject> for Node<'a> {
    fn from(members: &'a JsonObject) -> Self {
        let mut object = Self::Object(Vec::with_capacity(members.len()));
        object.add_missing_members(members);
        object
    }
}

impl<'a> From<&'a Value> for Node<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::String(text) => text.as_str().into(),
            _ => Self::Value(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn node_is_written_like_the_equal_value() {
        let args = json!({"a\n": [1.5, null, {"b": "\"é\""}, []], "c": {}});
        let provider_fields = json!({"text": "ignored", "id": 7});
        let mut node = create_object! {
            "text": Node::from_paragraphs(["one\t", "two"].into_iter()),
            "items": vec![Node::Bool(false), Node::from(&args)],
            "type": "replaced",
        };
        node.set_member("type", Node::Bool(true));
        node.add_missing_members(provider_fields.as_object().unwrap());
        let mut json = Vec::new();
        node.write_json(&mut json);
        let expected =
            json!({"text": "one\t\n\ntwo", "items": [false, args], "type": true, "id": 7});
        assert_eq!(String::from_utf8(json).unwrap(), expected.to_string());
    }
}
