//! A payload field that tolerates any JSON value.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A payload field whose expected type is `T`.
///
/// Other programs write hansard logs, and a correction can store any JSON value, so a value of
/// another type is retained and displayed, not rejected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Field<T> {
    /// The event does not have the key.
    #[default]
    Absent,
    /// The value is JSON `null`.
    Null,
    /// The value has the expected type.
    Valid(T),
    /// The value has another type.
    Mistyped(#[serde(with = "crate::json_text")] Box<Value>),
}

/// A field that is expected to be a string.
pub type TextField = Field<String>;

impl<T> Field<T> {
    /// Returns the value if it has the expected type.
    pub fn as_valid(&self) -> Option<&T> {
        match self {
            Self::Valid(value) => Some(value),
            Self::Absent | Self::Null | Self::Mistyped(_) => None,
        }
    }

    pub(super) fn from_nullable(value: Option<T>) -> Self {
        value.map_or(Self::Null, Self::Valid)
    }
}

impl<T> From<T> for Field<T> {
    fn from(value: T) -> Self {
        Self::Valid(value)
    }
}

impl<T: AsRef<str>> Field<T> {
    /// Returns the value if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        self.as_valid().map(AsRef::as_ref)
    }

    /// Returns the text to display: the string, the JSON of a mistyped value, or an empty string.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Absent | Self::Null => Cow::Borrowed(""),
            Self::Valid(value) => Cow::Borrowed(value.as_ref()),
            Self::Mistyped(value) => Cow::Owned(value.to_string()),
        }
    }
}

impl<T: DeserializeOwned> Field<T> {
    /// Parses `value`, which is `None` if the key is absent.
    pub(super) fn from_json(value: Option<Value>) -> Self {
        match value {
            None => Self::Absent,
            Some(Value::Null) => Self::Null,
            Some(value) => match T::deserialize(&value) {
                Ok(parsed_value) => Self::Valid(parsed_value),
                Err(_) => Self::Mistyped(Box::new(value)),
            },
        }
    }
}

impl<T: Serialize> Field<T> {
    /// Returns the stored JSON value, or `None` if the key is absent.
    pub(super) fn to_json(&self) -> Option<Value> {
        match self {
            Self::Absent => None,
            Self::Null => Some(Value::Null),
            Self::Valid(value) => serde_json::to_value(value).ok(),
            Self::Mistyped(value) => Some(Value::clone(value)),
        }
    }
}
