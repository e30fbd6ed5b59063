//! The format of one log line: a JSON record whose last key is its hash.

use std::sync::LazyLock;

use harness_core::input::{LINE_LIMIT, trim_line};
use harness_core::text::{
    SkippedStrings, parse_compact_json, parse_nested_json, validate_json_encoding,
};
use harness_core::{Event, FORMAT_VERSION, ImportedUsage, Record, SessionId};
use memchr::memmem::{self, FinderRev};
use serde::Deserialize;
use serde::de::Error as _;

use crate::error::{Error, Result};

/// Precedes the hash. The hash covers the line up to here.
pub const HASH_KEY: &[u8] = br#","hash":""#;
static HASH_KEY_FINDER: LazyLock<FinderRev<'static>> = LazyLock::new(|| FinderRev::new(HASH_KEY));
/// Starts the last field of an `Imported` line, which lists every request of its origin.
pub const USAGE_FIELD_START: &[u8] = br#","charges":["#;
/// The requests in a shorter line need little memory.
const MIN_LONG_IMPORT_BYTES: usize = 256 << 10;

/// Identifies the last line of a log. The default is the head of an empty log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogHead {
    pub seq: u64,
    pub hash: String,
}

/// A parsed line.
#[derive(Debug)]
pub struct LogLine {
    pub record: Record,
    /// The hash that the line states, which is not verified. Empty if it has none.
    pub hash: String,
}

/// Validates a usage record without retaining it.
#[derive(Deserialize)]
#[serde(from = "ImportedUsage")]
struct DiscardedUsage;

impl From<ImportedUsage> for DiscardedUsage {
    fn from(_: ImportedUsage) -> Self {
        Self
    }
}

impl LogLine {
    /// Parses one line of a log, without verifying its hash. Returns `None` for a blank line.
    pub fn parse_line(bytes: &[u8]) -> Option<serde_json::Result<Self>> {
        Some(parse_record(bytes)?.map(|record| Self {
            record,
            hash: find_hash(trim_line(bytes)).unwrap_or_default().to_owned(),
        }))
    }

    /// Like [`Self::parse_line`], but the `usage_records` of an import can be empty.
    pub fn parse_line_without_imported_usage(bytes: &[u8]) -> Option<serde_json::Result<Self>> {
        match Self::parse_long_import(bytes) {
            Some(line) => Some(Ok(line)),
            None => Self::parse_line(bytes),
        }
    }

    /// Parses a long and valid import without its usage records. Returns `None` for any other line.
    pub fn parse_long_import(bytes: &[u8]) -> Option<Self> {
        if bytes.len() < MIN_LONG_IMPORT_BYTES || bytes.len() as u64 > LINE_LIMIT.max_bytes {
            return None;
        }
        let field_offset = memmem::find(bytes, USAGE_FIELD_START)?;
        let hash_offset = HASH_KEY_FINDER.rfind(bytes)?;
        let array = bytes.get(field_offset + USAGE_FIELD_START.len() - 1..hash_offset)?;
        serde_json::from_str::<Vec<DiscardedUsage>>(validate_json_encoding(array).ok()?).ok()?;
        let other_fields = [&bytes[..field_offset], &bytes[hash_offset..]].concat();
        let line = Self::parse_line(&other_fields)?.ok()?;
        matches!(line.record.event, Event::Imported(_)).then_some(line)
    }

    pub fn to_log_head(&self) -> LogHead {
        LogHead {
            seq: self.record.seq,
            hash: self.hash.clone(),
        }
    }

    /// Whether this line, parsed from `bytes`, has the correct hash to follow `previous_hash`.
    pub fn is_chained_to(&self, previous_hash: &str, bytes: &[u8]) -> bool {
        let bytes = trim_line(bytes);
        HASH_KEY_FINDER.rfind(bytes).is_some_and(|key_offset| {
            compute_line_hash(previous_hash, &bytes[..key_offset]) == self.hash
        })
    }
}

/// Like [`LogLine::parse_line`], for a caller that does not need the hash.
pub fn parse_record(bytes: &[u8]) -> Option<serde_json::Result<Record>> {
    if let Err(error) = LINE_LIMIT.check_size(bytes.len() as u64) {
        return Some(Err(serde_json::Error::custom(error)));
    }
    let json = trim_line(bytes);
    if json.is_empty() {
        return None;
    }
    Some(match parse_compact_json(json, SkippedStrings::Validated) {
        Some(record) => Ok(record),
        None => validate_json_encoding(json).and_then(parse_nested_json),
    })
}

fn find_hash(json: &[u8]) -> Option<&str> {
    let hash_offset = HASH_KEY_FINDER.rfind(json)? + HASH_KEY.len();
    str::from_utf8(json[hash_offset..].strip_suffix(b"\"}")?).ok()
}

/// Computes BLAKE3 of `previous_hash`, in hexadecimal, and of the line up to [`HASH_KEY`].
pub fn compute_line_hash(previous_hash: &str, line_prefix: &[u8]) -> String {
    let mut hasher = create_line_hasher(previous_hash);
    hasher.update(line_prefix);
    hasher.finalize().to_hex().to_string()
}

/// Starts [`compute_line_hash`] for a line that is written in parts.
pub fn create_line_hasher(previous_hash: &str) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new();
    hasher.update(previous_hash.as_bytes());
    hasher
}

/// Rejects the log of the session `id` if `first_line` states a format above [`FORMAT_VERSION`].
pub fn check_format_version(id: &SessionId, first_line: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct FirstLine {
        format: u32,
    }
    match serde_json::from_slice(trim_line(first_line)) {
        Ok(FirstLine { format }) if format > FORMAT_VERSION => Err(Error::NewerFormat {
            id: id.clone(),
            format,
        }),
        _ => Ok(()),
    }
}
