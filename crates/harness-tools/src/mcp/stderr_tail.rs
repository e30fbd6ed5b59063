//! Keeps the last line of a server's stderr, which usually explains a failure.

use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use harness_core::text::truncate_to_line;
use harness_secrets::Masker;

const MAX_LINE_BYTES: u64 = 16 << 10;
const MAX_DISPLAYED_CHARACTERS: usize = 300;
/// The time that the reader thread is given to drain the pipe after a failure.
const DRAIN_DELAY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct StderrTail {
    last_line: Arc<Mutex<String>>,
    masker: Masker,
}

impl StderrTail {
    pub fn new(masker: Masker) -> Self {
        Self {
            last_line: Arc::default(),
            masker,
        }
    }

    /// Returns the pipe to use as the server's stderr, and starts a thread that reads it.
    pub fn create_pipe(&self) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let tail = self.clone();
        std::thread::spawn(move || tail.read_lines(BufReader::new(reader)));
        Ok(writer)
    }

    /// Returns the masked last line as a suffix for an error message, or "" if there is none.
    pub fn format_error_suffix(&self) -> String {
        std::thread::sleep(DRAIN_DELAY);
        let masked_line = self.masker.to_masked(self.lock_last_line().as_str());
        if masked_line.is_empty() {
            return String::new();
        }
        let displayed_line = truncate_to_line(&masked_line, MAX_DISPLAYED_CHARACTERS);
        format!("; it last wrote: {displayed_line}")
    }

    fn read_lines(&self, mut reader: impl BufRead) {
        let mut line = Vec::new();
        while let Ok(1..) = (&mut reader)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
        {
            let text = line.trim_ascii();
            if !text.is_empty() {
                *self.lock_last_line() = String::from_utf8_lossy(text).into_owned();
            }
            // Otherwise the remainder of a long line would be stored as the last line.
            if !line.ends_with(b"\n") {
                drop(reader.skip_until(b'\n'));
            }
            line.clear();
        }
    }

    fn lock_last_line(&self) -> MutexGuard<'_, String> {
        self.last_line
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_last_line(stderr: &str) -> String {
        let tail = StderrTail::new(Masker::default());
        tail.read_lines(stderr.as_bytes());
        tail.lock_last_line().clone()
    }

    #[test]
    fn blank_lines_are_ignored() {
        assert_eq!(read_last_line("first\nsecond\n \n"), "second");
    }

    #[test]
    fn long_line_keeps_its_start() {
        let stderr = format!("start{}\n", "x".repeat(2 * MAX_LINE_BYTES as usize));
        assert!(read_last_line(&stderr).starts_with("start"));
    }
}
