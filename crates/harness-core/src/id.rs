//! Session ids.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_ID_BYTES: usize = 200;
const SHORT_ID_LENGTH: usize = 8;
const UUID_LENGTH: usize = 36;

// An id with one of these would collide with another entry of the store. They are checked here, so
// that deserializing an id from a log or a bundle rejects them too.
const RESERVED_ID: &str = "snapshots";
const RESERVED_SUFFIXES: [&str; 4] = [".transcript", ".json", ".jsonl", ".pending"];

/// Identifies a session. It is always a single path component, so it cannot escape a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

/// A string is not a valid [`SessionId`].
#[derive(Debug, thiserror::Error)]
#[error(
    "{id:?} cannot be a session id: it must be a plain file name of at most {MAX_ID_BYTES} bytes"
)]
pub struct InvalidSessionId {
    id: String,
}

impl SessionId {
    /// Generates a ULID.
    pub fn generate_id() -> Self {
        Self(ulid::Ulid::generate().to_string())
    }

    /// Returns the id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the id was generated, as opposed to chosen by a user.
    pub fn is_ulid_or_uuid(&self) -> bool {
        let is_uuid_byte = |byte: u8| byte.is_ascii_hexdigit() || byte == b'-';
        let is_uuid = self.0.len() == UUID_LENGTH && self.0.bytes().all(is_uuid_byte);
        is_uuid || ulid::Ulid::from_string(&self.0).is_ok()
    }

    /// Returns the id of the subagent started by the call whose record has `call_seq`.
    pub fn create_child_id(&self, call_seq: u64) -> Self {
        Self(format!("task-{call_seq}-of-{}", self.get_short_id()))
    }

    /// Returns the `call_seq` of an id from [`Self::create_child_id`].
    pub fn get_parent_call_seq(&self) -> Option<u64> {
        let (call_seq, _parent_id) = self.0.strip_prefix("task-")?.split_once("-of-")?;
        call_seq.parse().ok()
    }

    /// Returns the last eight characters. A ULID starts with its timestamp and ends in random bits.
    pub fn get_short_id(&self) -> &str {
        match self.0.char_indices().nth_back(SHORT_ID_LENGTH - 1) {
            Some((start, _)) => &self.0[start..],
            None => &self.0,
        }
    }
}

impl TryFrom<String> for SessionId {
    type Error = InvalidSessionId;

    fn try_from(id: String) -> Result<Self, InvalidSessionId> {
        let is_reserved = id.starts_with('.')
            || id == RESERVED_ID
            || RESERVED_SUFFIXES.iter().any(|suffix| id.ends_with(suffix));
        let has_unsafe_character = id.contains(char::is_control) || id.contains(['/', '\\', ':']);
        if id.is_empty() || id.len() > MAX_ID_BYTES || is_reserved || has_unsafe_character {
            return Err(InvalidSessionId { id });
        }
        Ok(Self(id))
    }
}

impl FromStr for SessionId {
    type Err = InvalidSessionId;

    fn from_str(id: &str) -> Result<Self, InvalidSessionId> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_id(id: &str) -> SessionId {
        id.parse().unwrap()
    }

    #[test]
    fn id_that_is_not_a_file_name_is_rejected() {
        for id in ["", "..", "../x", "a/b", "a\\b", "a\0", "pi:a"] {
            assert!(id.parse::<SessionId>().is_err(), "{id:?}");
        }
    }

    #[test]
    fn reserved_id_is_rejected() {
        for id in [".locks", "snapshots", "a.transcript", "a.pending"] {
            assert!(id.parse::<SessionId>().is_err(), "{id:?}");
        }
    }

    #[test]
    fn id_length_is_limited_in_bytes() {
        assert!("é".repeat(100).parse::<SessionId>().is_ok());
        assert!("é".repeat(101).parse::<SessionId>().is_err());
    }

    #[test]
    fn plain_file_name_is_accepted() {
        for id in ["00000003-0000-4000-8000-000000000000", "my copy", "été.2"] {
            assert_eq!(parse_id(id).as_str(), id);
        }
    }

    #[test]
    fn deserialization_validates_id() {
        assert!(serde_json::from_str::<SessionId>(r#""../x""#).is_err());
    }

    #[test]
    fn short_id_is_the_suffix() {
        assert_eq!(parse_id("0123456789é").get_short_id(), "3456789é");
        assert_eq!(parse_id("abc").get_short_id(), "abc");
    }

    #[test]
    fn child_id_encodes_parent_call() {
        let child_id = parse_id("0123456789").create_child_id(12);
        assert_eq!(child_id.as_str(), "task-12-of-23456789");
        assert_eq!(child_id.get_parent_call_seq(), Some(12));
    }
}
