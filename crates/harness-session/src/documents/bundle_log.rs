//! The lines of a bundle's log, in bounded memory.

use std::io::{self, BufRead, Read, Write};

use harness_core::input::LINE_LIMIT;
use harness_core::text::validate_json_encoding;
use harness_core::{Record, SessionId};
use memchr::memmem;
use serde::ser::{Error as _, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};

use super::hashed_state::HashedState;
use crate::error::{BundleError, IoResultExt, Result};
use crate::log::encoder::LogEncoder;
use crate::log::file::{Log, MAX_FIRST_LINE_BYTES};
use crate::log::line::{LogHead, LogLine, check_format_version};
use crate::spill::SpillBuffer;

/// A longer line is parsed only if it can change the folded state.
const MAX_PARSED_IMPORT_BYTES: usize = 1 << 20;
/// The envelope of an import, which lists every request of its origin and changes no document.
const IMPORT_ENVELOPE_END: &[u8] = br#","turn":null,"by":"agent","type":"Imported","#;
const MAX_ENVELOPE_BYTES: usize = 128;

/// Serializes as an array of strings, because the hashes cover the exact bytes of each line, which
/// a JSON formatter would change.
#[derive(Debug, Deserialize)]
#[serde(from = "Vec<String>")]
pub enum BundleLog {
    /// The log of a stored session, up to the line that was its last when it was opened.
    Stored(Log),
    Spilled(Box<SpilledLog>),
}

impl Default for BundleLog {
    fn default() -> Self {
        Self::Spilled(Box::default())
    }
}

impl From<SpilledLog> for BundleLog {
    fn from(log: SpilledLog) -> Self {
        Self::Spilled(Box::new(log))
    }
}

impl From<Vec<String>> for BundleLog {
    fn from(lines: Vec<String>) -> Self {
        let mut log = SpilledLog::default();
        for line in lines {
            log.push_text(&line);
            log.end_line();
        }
        log.into()
    }
}

impl BundleLog {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Stored(log) => log.get_valid_size() == 0,
            Self::Spilled(log) => log.is_empty(),
        }
    }

    pub fn into_spilled_log(self) -> Result<SpilledLog> {
        match self {
            Self::Spilled(log) => Ok(*log),
            Self::Stored(stored_log) => {
                let mut log = SpilledLog::default();
                stored_log.visit_raw_lines(|bytes| {
                    log.push_text(&String::from_utf8_lossy(bytes));
                    log.end_line();
                })?;
                Ok(log)
            }
        }
    }
}

impl Serialize for BundleLog {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut lines = serializer.serialize_seq(None)?;
        let mut write_result = Ok(());
        let mut write_line = |bytes: &[u8]| {
            if write_result.is_ok() {
                write_result = match validate_json_encoding(bytes) {
                    Ok(line) => lines.serialize_element(line),
                    Err(_) => lines.serialize_element(&*String::from_utf8_lossy(bytes)),
                };
            }
        };
        match self {
            Self::Stored(log) => log.visit_raw_lines(write_line).map_err(S::Error::custom)?,
            Self::Spilled(log) => {
                for line in log.bytes.create_reader().split(b'\n') {
                    write_line(&line.map_err(S::Error::custom)?);
                }
            }
        }
        write_result?;
        lines.end()
    }
}

/// A log that is in no store, and the state that it folds to. It is built either from text or from
/// records.
#[derive(Debug, Default)]
pub struct SpilledLog {
    /// Each line ends with a line feed.
    bytes: SpillBuffer,
    pub folded_state: HashedState,
    /// The last readable line, if it is known.
    pub head: Option<LogHead>,
    encoder: LogEncoder,
    /// The start of the line that has not ended yet.
    current_line: Vec<u8>,
    current_line_size: u64,
    max_line_size: u64,
    has_multiline_event: bool,
}

impl SpilledLog {
    pub fn is_empty(&self) -> bool {
        self.bytes.get_size() == 0
    }

    /// Appends `record` to the hash chain.
    pub fn push_record(&mut self, record: Record) -> Result<()> {
        self.folded_state.apply_record(&record);
        self.encoder.encode_record(record, &mut |bytes| {
            self.bytes.push_bytes(bytes);
            Ok(())
        })?;
        self.head = Some(self.encoder.get_head().clone());
        Ok(())
    }

    /// Appends `text` to the current line.
    pub fn push_text(&mut self, text: &str) {
        self.has_multiline_event |= memchr::memchr(b'\n', text.as_bytes()).is_some();
        self.bytes.push_bytes(text.as_bytes());
        if !self.is_line_skipped() {
            self.current_line.extend_from_slice(text.as_bytes());
        }
        self.current_line_size += text.len() as u64;
    }

    fn is_line_skipped(&self) -> bool {
        self.current_line_size > LINE_LIMIT.max_bytes
            || self.current_line.len() > MAX_PARSED_IMPORT_BYTES
                && memmem::find(
                    &self.current_line[..MAX_ENVELOPE_BYTES],
                    IMPORT_ENVELOPE_END,
                )
                .is_some()
    }

    pub fn end_line(&mut self) {
        self.bytes.push_bytes(b"\n");
        if self.is_line_skipped() {
            self.head = None;
        } else if let Some(Ok(line)) = LogLine::parse_line(&self.current_line) {
            self.folded_state.apply_record(&line.record);
            self.head = Some(line.to_log_head());
        }
        self.max_line_size = self.max_line_size.max(self.current_line_size + 1);
        self.current_line_size = 0;
        self.current_line.clear();
    }

    /// Checks that readers of a store accept every line.
    pub fn validate_lines(&self) -> Result<(), BundleError> {
        if self.has_multiline_event {
            return Err(BundleError::MultilineEvent);
        }
        LINE_LIMIT
            .check_size(self.max_line_size)
            .map_err(BundleError::EventTooLarge)
    }

    /// Fails if the log of the session `id` has a newer format.
    pub fn check_format(&self, id: &SessionId) -> Result<()> {
        let mut first_line = Vec::new();
        let mut reader = self.bytes.create_reader().take(MAX_FIRST_LINE_BYTES);
        reader
            .read_until(b'\n', &mut first_line)
            .with_path(&std::env::temp_dir())?;
        check_format_version(id, &first_line)
    }

    pub fn write_bytes(&self, output: &mut dyn Write) -> io::Result<()> {
        io::copy(&mut self.bytes.create_reader(), output).map(drop)
    }
}
