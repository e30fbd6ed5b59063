//! An event with its envelope, and its flat encoding as one line of a log:
//! `{seq, ts_ms, turn, by, type, ...fields, hash}`.

use std::fmt;

use serde::de::value::{EnumAccessDeserializer, MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use crate::event::Event;

/// The author of every record that no user caused.
pub const AGENT_AUTHOR: &str = "agent";
/// The author of a subagent's records that another agent stores in the log of its parent.
pub const SUBAGENT_AUTHOR: &str = "agent/subagent";

/// One line of a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The sequence number: the line's position in the log, starting at 1.
    pub seq: u64,
    /// The timestamp, in Unix milliseconds.
    pub timestamp_ms: u64,
    /// The index of the turn that the record belongs to, if any.
    pub turn_index: Option<u64>,
    /// The author: a user's name, or [`AGENT_AUTHOR`].
    pub author: String,
    /// The payload.
    pub event: Event,
}

impl Record {
    /// Appends the record to `line` without the closing brace, so that the caller can add `hash`.
    pub fn write_without_hash(&self, line: &mut Vec<u8>) -> serde_json::Result<()> {
        let Self {
            seq,
            timestamp_ms,
            turn_index,
            author,
            event,
        } = self;
        let turn_index = serde_json::to_string(turn_index)?;
        let author = serde_json::to_string(author)?;
        let envelope =
            format!(r#"{{"seq":{seq},"ts_ms":{timestamp_ms},"turn":{turn_index},"by":{author},"#);
        line.extend_from_slice(envelope.as_bytes());
        // Turns `{"Name":{fields}}` into `"type":"Name",fields` in place, because it can be large.
        line.extend_from_slice(br#""type""#);
        let event_offset = line.len();
        serde_json::to_writer(&mut *line, event)?;
        let name_length = line[event_offset..].iter().position(|&byte| byte == b':');
        let colon_offset = event_offset + name_length.unwrap_or_default();
        line[event_offset] = b':';
        line[colon_offset] = b',';
        line.truncate(line.len() - 2);
        line.drain(colon_offset + 1..line.len().min(colon_offset + 2));
        Ok(())
    }

    /// Returns the record as a complete JSON object with no `hash`.
    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.write_without_hash(&mut line)?;
        line.push(b'}');
        Ok(line)
    }
}

// `#[serde(flatten)]` with `#[serde(tag)]` would buffer each line twice. The envelope fields come
// first and in a fixed order, so the remaining fields are deserialized directly into the event.
impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RecordVisitor)
    }
}

struct RecordVisitor;

impl<'de> Visitor<'de> for RecordVisitor {
    type Value = Record;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a line of a session log")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Record, A::Error> {
        let seq = read_next_field(&mut map, "seq")?;
        let timestamp_ms = read_next_field(&mut map, "ts_ms")?;
        let turn_index = read_next_field(&mut map, "turn")?;
        let author = read_next_field(&mut map, "by")?;
        let variant = EventVariant {
            name: read_next_field(&mut map, "type")?,
            fields: map,
        };
        let event = Event::deserialize(EnumAccessDeserializer::new(variant))?;
        Ok(Record {
            seq,
            timestamp_ms,
            turn_index,
            author,
            event,
        })
    }
}

/// Reads the next member of `map`, whose key must be `name`.
fn read_next_field<'de, A: MapAccess<'de>, T: Deserialize<'de>>(
    map: &mut A,
    name: &'static str,
) -> Result<T, A::Error> {
    match map.next_key::<&str>()? {
        Some(key) if key == name => map.next_value(),
        _ => Err(de::Error::missing_field(name)),
    }
}

/// The fields after the envelope, presented to serde as the enum variant `name`.
struct EventVariant<'de, A> {
    name: &'de str,
    fields: A,
}

impl<'de, A: MapAccess<'de>> de::EnumAccess<'de> for EventVariant<'de, A> {
    type Error = A::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), A::Error> {
        let tag = seed.deserialize(StrDeserializer::<A::Error>::new(self.name))?;
        Ok((tag, self))
    }
}

impl<'de, A: MapAccess<'de>> de::VariantAccess<'de> for EventVariant<'de, A> {
    type Error = A::Error;

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        seed.deserialize(MapAccessDeserializer::new(self.fields))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.fields)
    }

    fn unit_variant(self) -> Result<(), A::Error> {
        Err(de::Error::invalid_type(
            Unexpected::Map,
            &"an event without fields",
        ))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, A::Error> {
        Err(de::Error::invalid_type(Unexpected::Map, &visitor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENVELOPE: &str = r#""seq":2,"ts_ms":5,"turn":null,"by":"ada""#;

    /// Parses a line with a valid envelope, followed by `fields`.
    fn parse_record(fields: &str) -> serde_json::Result<Record> {
        serde_json::from_str(&format!("{{{ENVELOPE},{fields}}}"))
    }

    fn get_error_message(fields: &str) -> String {
        parse_record(fields).unwrap_err().to_string()
    }

    #[test]
    fn record_round_trips_as_flat_json() {
        let event = Event::LabelChanged { label: None };
        let record = Record {
            seq: 2,
            timestamp_ms: 5,
            turn_index: None,
            author: "a\"b".into(),
            event,
        };
        let mut line = Vec::new();
        record.write_without_hash(&mut line).unwrap();
        line.extend(br#","hash":"00"}"#);
        assert_eq!(
            str::from_utf8(&line).unwrap(),
            r#"{"seq":2,"ts_ms":5,"turn":null,"by":"a\"b","type":"LabelChanged","label":null,"hash":"00"}"#
        );
        assert_eq!(serde_json::from_slice::<Record>(&line).unwrap(), record);
    }

    #[test]
    fn unknown_field_is_ignored() {
        let record = parse_record(r#""type":"PinChanged","extra":[1],"pinned":true"#).unwrap();
        assert_eq!(record.event, Event::PinChanged { pinned: true });
    }

    #[test]
    fn unknown_event_type_is_rejected() {
        let message = get_error_message(r#""type":"Unknown""#);
        assert!(
            message.starts_with("unknown variant `Unknown`"),
            "{message}"
        );
    }

    #[test]
    fn missing_event_field_is_rejected() {
        let message = get_error_message(r#""type":"PinChanged""#);
        assert!(message.starts_with("missing field `pinned`"), "{message}");
    }

    #[test]
    fn type_must_precede_event_fields() {
        let message = get_error_message(r#""pinned":true,"type":"PinChanged""#);
        assert!(message.starts_with("missing field `type`"), "{message}");
    }

    #[test]
    fn every_truncated_line_is_rejected() {
        let line = format!(r#"{{{ENVELOPE},"type":"PinChanged","pinned":true}}"#);
        for length in 0..line.len() {
            let result = serde_json::from_str::<Record>(&line[..length]);
            assert!(result.is_err(), "{length}");
        }
    }
}
