//! Encodes records as hash-chained lines.

use harness_core::input::LINE_LIMIT;
use harness_core::{Event, Record};

use super::line::{HASH_KEY, LogHead, LogLine, compute_line_hash};
use crate::error::{Error, Result};

/// A line with fewer opening brackets cannot exceed the parser's nesting limit.
const MIN_VERIFIED_BRACKET_COUNT: usize = 128;

/// Encoded lines, to be appended to a log in one write. The default batch starts a new log.
#[derive(Debug, Default)]
pub struct LineBatch {
    head: LogHead,
    bytes: Vec<u8>,
}

impl LineBatch {
    /// Creates an empty batch that follows the line `head`.
    pub fn from_head(head: LogHead) -> Self {
        Self {
            head,
            bytes: Vec::new(),
        }
    }

    /// Appends `record` as the next line of the hash chain. Fails if a reader would reject the
    /// line. The batch must then be discarded.
    pub fn push_record(&mut self, record: &Record) -> Result<()> {
        let line_start = self.bytes.len();
        record.write_without_hash(&mut self.bytes)?;
        self.head = LogHead {
            seq: record.seq,
            hash: compute_line_hash(&self.head.hash, &self.bytes[line_start..]),
        };
        self.bytes.extend_from_slice(HASH_KEY);
        self.bytes.extend_from_slice(self.head.hash.as_bytes());
        self.bytes.extend_from_slice(b"\"}\n");

        let line = &self.bytes[line_start..];
        LINE_LIMIT
            .check_size(line.len() as u64)
            .map_err(Error::TooLarge)?;
        if has_arbitrary_json(&record.event)
            && memchr::memchr2_iter(b'[', b'{', line).count() >= MIN_VERIFIED_BRACKET_COUNT
        {
            LogLine::parse_line(line).transpose()?;
        }
        Ok(())
    }

    pub fn get_head(&self) -> &LogHead {
        &self.head
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Whether `event` can contain JSON from a model or a user, which may be nested to any depth.
fn has_arbitrary_json(event: &Event) -> bool {
    matches!(
        event,
        Event::ModelReplied(_)
            | Event::ToolInvoked { .. }
            | Event::Corrected { .. }
            | Event::Compacted(_)
    )
}
