//! A borrowing parser for one line of a hansard file. It decodes only the indexed fields.

use std::borrow::Cow;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use strum::EnumCount;

use super::indexed_event::{EventFlags, EventSummary};
use super::schema::{EventKind, FieldSpec, Key, SCHEMA_VERSION};
use crate::time::parse_iso_micros;

/// The reason that a JSON object is not a valid event.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("`{}` is missing or invalid", <&str>::from(.0))]
    InvalidField(Key),
    #[error("the event has version {version:.20}, not {SCHEMA_VERSION}")]
    UnsupportedVersion { version: String },
}

/// The unparsed JSON value of each [`Key`] in a line.
#[derive(Debug, Default, PartialEq)]
pub struct RawLine<'a> {
    values: [Option<&'a str>; Key::COUNT],
}

impl<'a> RawLine<'a> {
    pub fn parse_line(json: &'a str) -> serde_json::Result<Self> {
        match Self::parse_compact_line(json) {
            Some(line) => Ok(line),
            None => serde_json::from_str(json),
        }
    }

    /// Parses an object that has no white space between its tokens. Such a line consists mainly of
    /// strings without escapes, and skipping those is twice as fast as a full parse.
    fn parse_compact_line(json: &'a str) -> Option<Self> {
        let mut line = Self::default();
        let mut remaining_text = json.strip_prefix('{')?;
        loop {
            let (quoted_key, after_key) =
                remaining_text.split_at(find_unescaped_string_length(remaining_text)?);
            let value_start = after_key.strip_prefix(':')?;
            let value_length = find_unescaped_string_length(value_start)
                .or_else(|| find_json_value_length(value_start))?;
            let (value, after_value) = value_start.split_at(value_length);
            line.set_value(&quoted_key[1..quoted_key.len() - 1], value);
            if after_value == "}" {
                return Some(line);
            }
            remaining_text = after_value.strip_prefix(',')?;
        }
    }

    fn set_value(&mut self, key_name: &str, json: &'a str) {
        if let Ok(key) = key_name.parse::<Key>() {
            self.values[key as usize] = Some(json);
        }
    }

    pub fn get_json(&self, key: Key) -> Option<&'a str> {
        self.values[key as usize]
    }

    pub fn get_string(&self, key: Key) -> Option<Cow<'a, str>> {
        decode_string(self.get_json(key)?)
    }

    fn get_required_string(&self, key: Key) -> Result<Cow<'a, str>, SchemaError> {
        self.get_string(key).ok_or(SchemaError::InvalidField(key))
    }

    fn get_string_or_json(&self, key: Key) -> Option<Cow<'a, str>> {
        self.get_json(key).map(decode_string_or_json)
    }

    /// Returns the ids in the array under `key`, or `None` if the value is not an array.
    fn get_ids(&self, key: Key) -> Option<Vec<Cow<'a, str>>> {
        let json = self.get_json(key).filter(|json| json.starts_with('['))?;
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        Some(
            items
                .into_iter()
                .map(|item| decode_string_or_json(item.get()))
                .collect(),
        )
    }

    /// Validates the envelope and the required fields, and extracts the indexed fields.
    pub fn to_summary(&self) -> Result<EventSummary<'a>, SchemaError> {
        self.check_version()?;
        if !self.get_json(Key::MonotonicTime).is_some_and(is_number) {
            return Err(SchemaError::InvalidField(Key::MonotonicTime));
        }
        let type_name = self.get_required_string(Key::Type)?;
        let kind = EventKind::from_type_name(&type_name);
        let has_all_fields = self.check_required_fields(kind)?;
        let session_id = self.get_required_string(Key::SessionId)?;
        let writer = self.get_required_string(Key::Writer)?;
        let Some(Ok(seq)) = self.get_json(Key::Seq).map(str::parse) else {
            return Err(SchemaError::InvalidField(Key::Seq));
        };
        let id = self.get_required_string(Key::Id)?;
        let Some(timestamp_micros) = parse_iso_micros(&self.get_required_string(Key::Timestamp)?)
        else {
            return Err(SchemaError::InvalidField(Key::Timestamp));
        };
        let mut summary = EventSummary {
            kind,
            type_name,
            session_id,
            writer,
            user_id: self.get_string_or_json(Key::UserId),
            seq,
            timestamp_micros,
            id,
            turn_id: self.get_string_or_json(Key::TurnId),
            referenced_id: match kind {
                EventKind::ActionResult => self.get_string_or_json(Key::ActionId),
                _ => self.get_string_or_json(Key::TargetId),
            },
            cited_ids: None,
            flags: EventFlags {
                has_ambiguous_cause: false,
                has_failed: self
                    .get_json(Key::Status)
                    .is_some_and(|json| json != r#""ok""#),
                may_write_files: self
                    .get_json(Key::Name)
                    .is_some_and(harness_core::is_writing_tool),
                has_all_fields,
                lacks_recorded_time: false,
            },
        };
        self.set_cited_ids(&mut summary);
        Ok(summary)
    }

    fn set_cited_ids(&self, summary: &mut EventSummary<'a>) {
        summary.cited_ids = match summary.kind {
            EventKind::TurnStart => self.get_ids(Key::ContextMessageIds),
            EventKind::Action | EventKind::Output => self.get_ids(Key::CausedBy),
            _ => return,
        };
        if summary.cited_ids.is_none() && self.get_json(Key::CouldBeCausedBy).is_some() {
            summary.flags.has_ambiguous_cause = true;
            summary.cited_ids = self.get_ids(Key::CouldBeCausedBy);
        }
    }

    fn check_version(&self) -> Result<(), SchemaError> {
        match self.get_json(Key::Version) {
            Some(version) if version.parse() == Ok(SCHEMA_VERSION) => Ok(()),
            Some(version) => Err(SchemaError::UnsupportedVersion {
                version: version.to_owned(),
            }),
            None => Err(SchemaError::InvalidField(Key::Version)),
        }
    }

    /// Fails if a required field is absent. Returns whether every optional field is present too.
    fn check_required_fields(&self, kind: EventKind) -> Result<bool, SchemaError> {
        let mut has_all_fields = true;
        for spec in kind.get_field_specs() {
            if self.get_json(spec.key).is_some() {
                continue;
            }
            if spec.default.is_none() {
                return Err(SchemaError::InvalidField(spec.key));
            }
            has_all_fields = false;
        }
        Ok(has_all_fields)
    }

    /// Returns the first field of `kind` that must be a string and has another type.
    pub fn find_mistyped_field(&self, kind: EventKind) -> Option<&'static FieldSpec> {
        kind.get_field_specs().iter().find(|spec| {
            matches!(
                spec.key,
                Key::UserId | Key::Text | Key::TurnId | Key::Name | Key::Status
            ) && self
                .get_json(spec.key)
                .is_some_and(|json| !json.starts_with('"'))
        })
    }
}

fn is_number(json: &str) -> bool {
    json.starts_with(|character: char| character == '-' || character.is_ascii_digit())
}

/// Returns the length of the JSON string at the start of `text`, unless it contains an escape.
fn find_unescaped_string_length(text: &str) -> Option<usize> {
    let content = text.strip_prefix('"')?.as_bytes();
    let content_length = content
        .iter()
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    (content[content_length] == b'"').then_some(content_length + 2)
}

/// Returns the length of the JSON value at the start of `text`.
fn find_json_value_length(text: &str) -> Option<usize> {
    if text.starts_with(char::is_whitespace) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(values.byte_offset())
}

fn decode_string(json: &str) -> Option<Cow<'_, str>> {
    let content = json.strip_circumfix('"', '"')?;
    if content.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(content))
    }
}

/// Returns the decoded string, or `json` itself for a value of another type.
fn decode_string_or_json(json: &str) -> Cow<'_, str> {
    decode_string(json).unwrap_or(Cow::Borrowed(json))
}

impl<'de> Deserialize<'de> for RawLine<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawLineVisitor)
    }
}

/// An object key, borrowed unless it contains an escape.
#[derive(Deserialize)]
struct KeyName<'a>(#[serde(borrow)] Cow<'a, str>);

struct RawLineVisitor;

impl<'de> Visitor<'de> for RawLineVisitor {
    type Value = RawLine<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawLine<'de>, A::Error> {
        let mut line = RawLine::default();
        while let Some(KeyName(key_name)) = map.next_key()? {
            line.set_value(&key_name, map.next_value::<&RawValue>()?.get());
        }
        Ok(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPACT_LINE: &str =
        r#"{"v":3,"text":"a \"b\"","unknown":[1,{"id":"x"}],"args":{"k": null},"id":"e"}"#;

    #[test]
    fn compact_parser_agrees_with_full_parser() {
        let expected_line: RawLine<'_> = serde_json::from_str(COMPACT_LINE).unwrap();
        assert_eq!(
            RawLine::parse_compact_line(COMPACT_LINE),
            Some(expected_line)
        );
    }

    #[test]
    fn line_with_spaces_and_escaped_key_uses_full_parser() {
        let line = RawLine::parse_line(r#"{ "\u0069d": "e" }"#).unwrap();
        assert_eq!(line.get_string(Key::Id).as_deref(), Some("e"));
    }

    #[test]
    fn every_truncation_is_rejected() {
        for length in 0..COMPACT_LINE.len() {
            assert!(
                RawLine::parse_line(&COMPACT_LINE[..length]).is_err(),
                "length {length}"
            );
        }
    }

    #[test]
    fn trailing_text_is_rejected() {
        assert!(RawLine::parse_line(r#"{"v":3}{"v":3}"#).is_err());
    }
}
