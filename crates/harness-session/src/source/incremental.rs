//! Reads a log from an offset, so that a cached summary can be extended after an append.

use std::io;

use harness_core::Usage;
use serde::{Deserialize, Serialize};

use super::interface::{ReadReport, SessionDescriptor};

/// The reader of a session whose log is one JSON Lines file, which its agent only appends to.
pub trait IncrementalReader {
    /// Reads the usage after `checkpoint`, or all of it. In the report, `metadata.cwd` is the
    /// directory that the log names, before or after `checkpoint`. Unless `saves_state` is set, the
    /// result can lack its `reader_state`.
    fn read_usage_increment(
        &self,
        descriptor: &SessionDescriptor,
        checkpoint: Option<UsageCheckpoint<'_>>,
        saves_state: bool,
    ) -> UsageIncrement;

    /// Passes to `visit` each unparsed line, from `start_offset` on, that can contain text of the
    /// user. Fails if the lines cannot be read, or do not contain all such text of the session.
    fn visit_user_lines(
        &self,
        _descriptor: &SessionDescriptor,
        _start_offset: u64,
        _visit: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The position at which an earlier read of usage ended.
#[derive(Clone, Copy, Debug)]
pub struct UsageCheckpoint<'a> {
    /// The size of the log at that time, which is the start of a line.
    pub offset: u64,
    /// The [`UsageIncrement::reader_state`] of that read.
    pub reader_state: &'a [u8],
}

/// The result of [`IncrementalReader::read_usage_increment`].
#[derive(Debug, Default)]
pub struct UsageIncrement {
    /// The usage, problems and unknown lines after the checkpoint.
    pub report: ReadReport,
    /// If false, `report` is valid only for a read without a checkpoint, and must not be cached.
    /// That is the case if it depends on another file.
    pub is_cacheable: bool,
    /// Ids, counts and names that a later read needs in order to continue, if one can.
    pub reader_state: Option<Vec<u8>>,
}

/// Serializes every field of a [`Usage`], as a format without field names requires.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Usage")]
pub struct UsageLayout {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    long_cache_write_tokens: u64,
    web_search_count: u64,
    reported_cost_nanodollars: Option<u64>,
}
