//! Masks text that arrives in chunks, with the same result as for the complete text.

use std::io::{self, BufRead, Cursor, Read};

use crate::masker::Masker;
use crate::scanner::{MAX_KEY_BLOCK_BYTES, find_context_start, is_utf8_continuation_byte};

/// A longer line is split instead of being buffered further.
const MAX_LINE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: u64 = 64 << 10;

/// Masks a stream line by line, and buffers its incomplete last line.
#[derive(Clone, Debug)]
pub struct StreamMasker {
    masker: Masker,
    /// Context that has already been returned, followed at `pending_start` by the pending text.
    buffer: Vec<u8>,
    pending_start: usize,
    /// The end of the last complete line in `buffer`, or else `pending_start`.
    complete_end: usize,
}

impl StreamMasker {
    /// Creates a stream with no pending text.
    pub fn new(masker: Masker) -> Self {
        Self {
            masker,
            buffer: Vec::new(),
            pending_start: 0,
            complete_end: 0,
        }
    }

    /// Appends `bytes` to the pending text. They may end inside a character.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        if let Some(index) = memchr::memrchr2(b'\n', b'\r', bytes) {
            self.complete_end = self.buffer.len() + index + 1;
        }
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() - self.complete_end > MAX_LINE_BYTES {
            // The end stays buffered, since a secret may start there.
            let split_offset = self.buffer.len() - MAX_KEY_BLOCK_BYTES;
            let continuation_length = self.buffer[split_offset..split_offset + 3]
                .iter()
                .take_while(|&&byte| is_utf8_continuation_byte(byte))
                .count();
            self.complete_end = split_offset + continuation_length;
        }
    }

    /// Returns the size of the pending text in bytes.
    pub fn get_pending_size(&self) -> usize {
        self.buffer.len() - self.pending_start
    }

    /// Removes the complete lines from the pending text, and returns them masked.
    pub fn take_complete_lines(&mut self) -> String {
        self.take_until(self.complete_end)
    }

    /// Removes all the pending text, and returns it masked.
    pub fn take_all_text(&mut self) -> String {
        self.take_until(self.buffer.len())
    }

    /// Returns the pending text masked, without removing it. More input can change the result.
    pub fn peek_pending_text(&self) -> String {
        if self.get_pending_size() == 0 {
            return String::new();
        }
        let secrets = self.masker.find_secrets(&self.buffer);
        self.masker
            .replace_secrets(&self.buffer, self.pending_start, &secrets)
    }

    /// Like [`Self::peek_pending_text`], as if `suffix` had been appended.
    pub fn peek_with_suffix(&self, suffix: &[u8]) -> String {
        let mut stream = self.clone();
        stream.push_bytes(suffix);
        stream.peek_pending_text()
    }

    fn take_until(&mut self, end: usize) -> String {
        if end == self.pending_start {
            return String::new();
        }
        let mut secrets = self.masker.find_secrets(&self.buffer);
        secrets.retain(|secret| secret.range.start < end && secret.range.end > self.pending_start);
        let end = secrets
            .last()
            .map_or(end, |last_secret| last_secret.range.end.max(end));
        let masked_text =
            self.masker
                .replace_secrets(&self.buffer[..end], self.pending_start, &secrets);
        // The retained context is scanned again for each chunk, so it must be short.
        let discarded_bytes = find_context_start(&self.buffer[..end]);
        self.buffer.drain(..discarded_bytes);
        self.pending_start = end - discarded_bytes;
        self.complete_end = self.pending_start;
        masked_text
    }
}

/// Reads `source` as masked UTF-8, with the same line numbers.
#[derive(Debug)]
pub struct MaskingReader<R> {
    source: R,
    stream: StreamMasker,
    masked_text: Cursor<String>,
    is_finished: bool,
}

impl<R: Read> MaskingReader<R> {
    /// Wraps `source`, which is read in chunks and so needs no buffer.
    pub fn new(source: R, masker: &Masker) -> Self {
        let stream = StreamMasker::new(masker.clone());
        Self {
            source,
            stream,
            masked_text: Cursor::default(),
            is_finished: false,
        }
    }
}

impl<R: Read> BufRead for MaskingReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.masked_text.fill_buf()?.is_empty() && !self.is_finished {
            let mut chunk = Vec::new();
            self.source
                .by_ref()
                .take(CHUNK_BYTES)
                .read_to_end(&mut chunk)?;
            self.stream.push_bytes(&chunk);
            self.is_finished = (chunk.len() as u64) < CHUNK_BYTES;
            let text = if self.is_finished {
                self.stream.take_all_text()
            } else {
                self.stream.take_complete_lines()
            };
            self.masked_text = Cursor::new(text);
        }
        self.masked_text.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.masked_text.consume(length);
    }
}

impl<R: Read> Read for MaskingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.masked_text.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn incomplete_line_stays_pending() {
        let mut stream = StreamMasker::new(Masker::default());
        stream.push_bytes(b"done\nPASSWORD=sword");
        assert_eq!(stream.take_complete_lines(), "done\n");
        assert_eq!(stream.get_pending_size(), "PASSWORD=sword".len());
    }

    #[test]
    fn distant_lines_are_retained_only_after_a_key_header() {
        let lines = "ordinary text\n".repeat(100);
        for (header, expected_line_count) in [("", 4), ("-----BEGIN PRIVATE KEY-----\n", 101)] {
            let mut stream = StreamMasker::new(Masker::default());
            stream.push_bytes(format!("{header}{lines}").as_bytes());
            stream.take_complete_lines();
            assert_eq!(stream.buffer.lines().count(), expected_line_count);
        }
    }

    #[test]
    fn reader_masks_secret_across_chunk_boundary() {
        let masker = Masker::default();
        let text = "\n".repeat(CHUNK_BYTES as usize - 12) + "PASSWORD=swordfish\n";
        let masked_text = io::read_to_string(MaskingReader::new(text.as_bytes(), &masker));
        assert_eq!(masked_text.unwrap(), masker.to_masked(text));
    }
}
