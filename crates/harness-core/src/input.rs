//! Size limits for reading untrusted input. Each is far above the sizes that occur in practice.

use std::io::{self, BufRead, Read};

use memchr::memchr;

/// The maximum size of one kind of input.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimit {
    /// Names the kind of input in the error message.
    description: &'static str,
    /// The largest size that is accepted.
    pub max_bytes: u64,
}

/// Limits a line of a native or external session log.
pub const LINE_LIMIT: SizeLimit = SizeLimit {
    description: "a line",
    max_bytes: 256 << 20,
};
/// Limits how much of a line that exceeds [`LINE_LIMIT`] a reader skips to reach the next line.
pub const SKIPPED_LINE_LIMIT: SizeLimit = SizeLimit {
    description: "a line that is skipped",
    max_bytes: 1 << 30,
};
/// Limits a bundle, a price list, or one of a session's JSON files.
pub const DOCUMENT_LIMIT: SizeLimit = SizeLimit {
    description: "a JSON document",
    max_bytes: 1 << 30,
};
/// Limits a list of models.
pub const MODEL_LIST_LIMIT: SizeLimit = SizeLimit {
    description: "a model list",
    max_bytes: 64 << 20,
};
/// Limits text on stdin.
pub const STDIN_LIMIT: SizeLimit = SizeLimit {
    description: "piped text",
    max_bytes: 32 << 20,
};
/// Limits one message from an editor, an SDK program or an MCP client.
pub const PROTOCOL_MESSAGE_LIMIT: SizeLimit = SizeLimit {
    description: "a protocol message",
    max_bytes: 64 << 20,
};
/// Limits a configuration file, or the definition of a skill, command or subagent.
pub const CONFIG_FILE_LIMIT: SizeLimit = SizeLimit {
    description: "a settings file",
    max_bytes: 4 << 20,
};
/// Limits `.claude.json`, in which Claude Code also keeps its history.
pub const CLAUDE_STATE_LIMIT: SizeLimit = SizeLimit {
    description: "Claude Code's state file",
    max_bytes: 256 << 20,
};
/// Limits an image or a PDF that `ReadFile` reads.
pub const MEDIA_FILE_LIMIT: SizeLimit = SizeLimit {
    description: "an image or a PDF",
    max_bytes: 64 << 20,
};
/// Limits the file of `blame --lines`.
pub const BLAMED_FILE_LIMIT: SizeLimit = SizeLimit {
    description: "a file whose lines are blamed",
    max_bytes: 16 << 20,
};

/// Limits a file in a search whose matches can span lines, which holds the file in memory.
pub const MULTILINE_SEARCH_LIMIT: SizeLimit = SizeLimit {
    description: "a file in a multiline search",
    max_bytes: 64 << 20,
};

impl SizeLimit {
    /// Fails with [`io::ErrorKind::FileTooLarge`] if `size` exceeds the limit.
    pub fn check_size(self, size: u64) -> io::Result<()> {
        if size <= self.max_bytes {
            return Ok(());
        }
        let message = format!(
            "{} must be at most {} MiB",
            self.description,
            self.max_bytes >> 20
        );
        Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
    }

    /// Reads `source` to its end, or fails as soon as it exceeds the limit.
    pub fn read_bytes(self, source: impl Read) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        source.take(self.max_bytes + 1).read_to_end(&mut content)?;
        self.check_size(content.len() as u64)?;
        Ok(content)
    }

    /// Reads `source` through [`decode_to_utf8`]. Invalid sequences become U+FFFD.
    pub fn read_text(self, source: impl Read) -> io::Result<String> {
        let content = self.read_bytes(decode_to_utf8(source))?;
        Ok(String::from_utf8_lossy_owned(content))
    }
}

/// A line of this size gets [`LONG_LINE_CAPACITY`].
const LONG_LINE_BYTES: u64 = 1 << 20;
/// glibc maps an allocation of this size separately, and so returns it to the system when it is
/// freed. Smaller buffers of successive long lines accumulate in its heap. Unused pages cost nothing.
const LONG_LINE_CAPACITY: usize = 32 << 20;

/// Replaces `line` with the next line of `source`, including its line feed, and returns the number
/// of bytes consumed, which is 0 at the end of input.
///
/// A line that exceeds [`LINE_LIMIT`] is truncated to a size that [`SizeLimit::check_size`] still
/// rejects. A line that also exceeds [`SKIPPED_LINE_LIMIT`] is an error.
pub fn read_line(source: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    // Most lines are in the buffer, and this search is several times faster than that of `std`.
    let buffer = source.fill_buf()?;
    if let Some(newline_offset) = memchr(b'\n', buffer)
        && (newline_offset as u64) < LONG_LINE_BYTES
    {
        line.extend_from_slice(&buffer[..=newline_offset]);
        source.consume(line.len());
        return Ok(line.len() as u64);
    }
    let mut consumed_bytes = source.take(LONG_LINE_BYTES).read_until(b'\n', line)? as u64;
    if consumed_bytes == LONG_LINE_BYTES && !line.ends_with(b"\n") {
        // If this fails, the line grows as it is read.
        drop(line.try_reserve(LONG_LINE_CAPACITY));
        consumed_bytes += source
            .take(LINE_LIMIT.max_bytes + 1 - LONG_LINE_BYTES)
            .read_until(b'\n', line)? as u64;
    }
    if consumed_bytes > LINE_LIMIT.max_bytes && !line.ends_with(b"\n") {
        consumed_bytes += source
            .take(SKIPPED_LINE_LIMIT.max_bytes - LINE_LIMIT.max_bytes)
            .skip_until(b'\n')? as u64;
        SKIPPED_LINE_LIMIT.check_size(consumed_bytes)?;
        line.push(b'\n');
    }
    Ok(consumed_bytes)
}

/// Removes a UTF-8 byte order mark and the surrounding white space.
pub fn trim_line(line: &[u8]) -> &[u8] {
    line.trim_prefix("\u{FEFF}".as_bytes()).trim_ascii()
}

/// Transcodes `source` to UTF-8 according to its byte order mark, which is removed.
pub fn decode_to_utf8(source: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOUR_BYTE_LIMIT: SizeLimit = SizeLimit {
        description: "test input",
        max_bytes: 4,
    };

    #[test]
    fn input_at_limit_is_accepted() {
        assert_eq!(FOUR_BYTE_LIMIT.read_bytes(&b"abcd"[..]).unwrap(), b"abcd");
    }

    #[test]
    fn infinite_input_is_rejected() {
        let error = FOUR_BYTE_LIMIT.read_bytes(io::repeat(0)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
    }

    #[test]
    fn byte_order_mark_selects_encoding() {
        for input in [&b"\xFF\xFE\xE9\x00"[..], b"\xEF\xBB\xBF\xC3\xA9"] {
            assert_eq!(FOUR_BYTE_LIMIT.read_text(input).unwrap(), "é");
        }
    }

    #[test]
    fn invalid_utf8_is_replaced() {
        let text = FOUR_BYTE_LIMIT.read_text(&b"a\xFF"[..]).unwrap();
        assert_eq!(text, "a\u{FFFD}");
    }

    #[test]
    fn last_line_needs_no_line_feed() {
        let mut source = &b"a\nbcd"[..];
        let mut line = Vec::new();
        for expected in [&b"a\n"[..], b"bcd", b""] {
            let consumed_bytes = read_line(&mut source, &mut line).unwrap();
            assert_eq!(line, expected);
            assert_eq!(consumed_bytes, expected.len() as u64);
        }
    }
}
