//! Reads a file's lines from the last to the first, without reading the bytes before them.

use std::fs::File;
use std::io;

use harness_core::input::{LINE_LIMIT, SKIPPED_LINE_LIMIT};
use harness_os::files::read_at;

const MIN_BLOCK_BYTES: usize = 4 << 10;
/// Blocks are larger only while a single line exceeds this size.
const MAX_BLOCK_BYTES: usize = 128 << 10;

/// A line that has not been parsed.
#[derive(Debug, PartialEq)]
pub struct RawLine<'a> {
    /// Includes the line feed. A line that exceeds [`LINE_LIMIT`] is truncated, but still exceeds
    /// it.
    pub bytes: &'a [u8],
    /// The file offset after the line.
    pub end_offset: u64,
}

pub struct ReverseLineReader<'a> {
    file: &'a File,
    /// The content of the file from `buffer_offset` on.
    buffer: Vec<u8>,
    buffer_offset: u64,
    /// The length of the prefix of `buffer` that has not been returned yet.
    unread_bytes: usize,
    /// How many bytes at the end of the current line were dropped, because it exceeds the limit.
    dropped_bytes: u64,
}

impl<'a> ReverseLineReader<'a> {
    /// Creates a reader of the bytes of `file` before `end_offset`.
    pub fn new(file: &'a File, end_offset: u64) -> Self {
        Self {
            file,
            buffer: Vec::new(),
            buffer_offset: end_offset,
            unread_bytes: 0,
            dropped_bytes: 0,
        }
    }

    /// Reads the line before the one that was last returned. Returns `None` at the start of the
    /// file.
    pub fn read_previous_line(&mut self) -> io::Result<Option<RawLine<'_>>> {
        let line_start = loop {
            // The last unread byte may be the line's own line feed.
            match memchr::memrchr(b'\n', &self.buffer[..self.unread_bytes.saturating_sub(1)]) {
                Some(index) => break index + 1,
                None if self.buffer_offset > 0 => self.read_previous_block()?,
                None if self.unread_bytes > 0 => break 0,
                None => return Ok(None),
            }
        };
        let line_end = std::mem::replace(&mut self.unread_bytes, line_start);
        let dropped_bytes = std::mem::take(&mut self.dropped_bytes);
        Ok(Some(RawLine {
            bytes: &self.buffer[line_start..line_end],
            end_offset: self.buffer_offset + line_end as u64 + dropped_bytes,
        }))
    }

    fn read_previous_block(&mut self) -> io::Result<()> {
        SKIPPED_LINE_LIMIT.check_size(self.dropped_bytes + self.unread_bytes as u64)?;
        let max_line_bytes = LINE_LIMIT.max_bytes as usize;
        let retained_bytes = self.unread_bytes.min(max_line_bytes + 1);
        self.dropped_bytes += (self.unread_bytes - retained_bytes) as u64;

        // Doubling the buffer keeps the cost of one very long line linear.
        let default_bytes = self.buffer.len().clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        let requested_bytes = retained_bytes.max(default_bytes).min(max_line_bytes);
        let block_bytes = self.buffer_offset.min(requested_bytes as u64) as usize;
        self.unread_bytes = block_bytes + retained_bytes;
        self.buffer.resize(self.unread_bytes, 0);
        self.buffer.copy_within(..retained_bytes, block_bytes);
        self.buffer_offset -= block_bytes as u64;
        read_at(
            self.file,
            &mut self.buffer[..block_bytes],
            self.buffer_offset,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn lines_of_any_size_are_read_in_reverse() {
        let lines = [0, 1, 4095, 4096, 0, 300_000, 7].map(|size| "x".repeat(size) + "\n");
        for last_line in ["", "no line feed"] {
            let text = lines.concat() + last_line;
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            let mut end_offset = text.len() as u64;
            let mut reader = ReverseLineReader::new(&file, end_offset);
            for line in text.split_inclusive('\n').rev() {
                let expected = RawLine {
                    bytes: line.as_bytes(),
                    end_offset,
                };
                assert_eq!(reader.read_previous_line().unwrap(), Some(expected));
                end_offset -= line.len() as u64;
            }
            assert_eq!(reader.read_previous_line().unwrap(), None);
        }
    }
}
