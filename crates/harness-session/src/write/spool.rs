//! Collects and masks a tool's output in bounded memory.
//!
//! A flush writes the output so far to a file, so that it survives a crash. A short output that is
//! never flushed creates no file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use harness_secrets::{Masker, SecretKinds, StreamMasker, list_masked_kinds};

use crate::layout::disk;

/// Output beyond this size is not written to the file.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Receives the output of one tool call through [`Write`].
#[derive(Debug)]
pub struct Spool {
    /// The file for the complete output, or `None` to store nothing.
    path: Option<PathBuf>,
    file: Option<File>,
    /// The first error writing `file`. It loses the stored copy, but does not fail the call.
    write_error: Option<io::Error>,
    /// Buffers the last bytes, because a secret may continue in the next write.
    stream_masker: StreamMasker,
    masked_kinds: SecretKinds,
    has_unflushed_bytes: bool,
    /// The limit on the total size of `head` and `tail`.
    max_inline_bytes: usize,
    head: String,
    tail: String,
    /// The size of all text that `stream_masker` has released.
    masked_size: u64,
}

/// The result of a finished [`Spool`].
#[derive(Debug)]
pub struct SpoolOutput {
    /// The masked output. The middle of a long one is replaced with the path of its file.
    pub text: String,
    /// The kinds of secrets that were masked.
    pub masked_kinds: SecretKinds,
    /// The file for the complete output, if `text` omits part of it.
    pub path: Option<PathBuf>,
}

impl Spool {
    /// The maximum size of one output that any model receives.
    pub const MAX_INLINE_BYTES: usize = 50_000;

    pub(crate) fn new(path: Option<PathBuf>, max_inline_bytes: usize, masker: Masker) -> Self {
        Self {
            path,
            file: None,
            write_error: None,
            stream_masker: StreamMasker::new(masker),
            masked_kinds: SecretKinds::new(),
            has_unflushed_bytes: false,
            max_inline_bytes,
            head: String::new(),
            tail: String::new(),
            masked_size: 0,
        }
    }

    /// Creates a spool without a file, for output that belongs to no tool call.
    pub fn new_without_file(masker: &Masker) -> Self {
        Self::new(None, Self::MAX_INLINE_BYTES, masker.clone())
    }

    /// Finishes the output. The file is kept only if the returned text omits part of it.
    pub fn into_output(mut self) -> SpoolOutput {
        let text = self.stream_masker.take_all_text();
        if self.masked_size == 0 && self.file.is_none() && text.len() <= self.max_inline_bytes {
            return SpoolOutput {
                masked_kinds: list_masked_kinds(&text),
                text,
                path: None,
            };
        }
        self.append_masked_text(&text);
        let omitted_bytes = self.masked_size - (self.head.len() + self.tail.len()) as u64;
        let text = if omitted_bytes == 0 {
            self.remove_file();
            self.head + &self.tail
        } else {
            let location = self.describe_location();
            format!(
                "{}\n[... {omitted_bytes} bytes left out; {location} ...]\n{}",
                self.head, self.tail
            )
        };
        SpoolOutput {
            text,
            masked_kinds: self.masked_kinds,
            path: self.path.filter(|_| omitted_bytes > 0),
        }
    }

    /// Saves the output so far, followed by `suffix`, which the next flush replaces.
    pub fn flush_with_suffix(&mut self, suffix: &[u8]) {
        self.has_unflushed_bytes = false;
        self.flush_complete_lines();
        let incomplete_line = self.stream_masker.peek_with_suffix(suffix);
        self.save_text(&incomplete_line);
    }

    /// Describes where the model can read the omitted bytes.
    fn describe_location(&self) -> String {
        if let Some(error) = &self.write_error {
            return format!("they could not be kept: {error}");
        }
        let path = self.path.clone().unwrap_or_default();
        let path = std::path::absolute(&path).unwrap_or(path);
        if self.masked_size > MAX_FILE_BYTES {
            format!(
                "the first {} MiB are in {}",
                MAX_FILE_BYTES >> 20,
                path.display()
            )
        } else {
            format!("the whole output is in {}", path.display())
        }
    }

    fn remove_file(&self) {
        let Some(path) = &self.path else {
            return;
        };
        drop(fs::remove_file(path));
        if let Some(session_directory) = path.parent() {
            // This fails unless the directory is empty.
            drop(fs::remove_dir(session_directory));
        }
    }

    fn flush_complete_lines(&mut self) {
        let text = self.stream_masker.take_complete_lines();
        if !text.is_empty() {
            self.append_masked_text(&text);
        }
    }

    fn append_masked_text(&mut self, text: &str) {
        self.masked_kinds.extend(list_masked_kinds(text));
        self.save_text(text);
        self.masked_size += text.len() as u64;

        let available_head_bytes = if self.tail.is_empty() {
            self.max_inline_bytes / 2 - self.head.len()
        } else {
            0
        };
        let (head, tail) = text.split_at(text.floor_char_boundary(available_head_bytes));
        self.head.push_str(head);
        self.tail.push_str(tail);
        let excess_bytes = self
            .tail
            .len()
            .saturating_sub(self.max_inline_bytes - self.head.len());
        self.tail
            .drain(..self.tail.ceil_char_boundary(excess_bytes));
    }

    /// Writes `text` at the offset `masked_size`, and so replaces an earlier incomplete line.
    fn save_text(&mut self, text: &str) {
        if self.write_error.is_none() && self.masked_size < MAX_FILE_BYTES {
            self.write_error = self.write_to_file(text).err();
        }
    }

    fn write_to_file(&mut self, text: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(create_output_file(self.path.as_deref())?),
        };
        harness_os::files::write_at(file, text.as_bytes(), self.masked_size)?;
        file.set_len(self.masked_size + text.len() as u64)
    }

    fn count_buffered_blocks(&self) -> usize {
        self.stream_masker.get_pending_size() / Self::MAX_INLINE_BYTES
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let previous_block_count = self.count_buffered_blocks();
        self.stream_masker.push_bytes(bytes);
        self.has_unflushed_bytes = true;
        // Flush once per block, so that a very long line is not searched after every write.
        if self.count_buffered_blocks() > previous_block_count {
            self.flush_complete_lines();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.has_unflushed_bytes {
            self.flush_with_suffix(b"");
        }
        Ok(())
    }
}

fn create_output_file(path: Option<&Path>) -> io::Result<File> {
    let path = path.ok_or_else(|| io::Error::other("there is no session file"))?;
    if let Some(session_directory) = path.parent() {
        disk::ensure_non_symlink_directory(session_directory)?;
    }
    disk::create_file(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_spool(path: &Path) -> Spool {
        Spool::new(
            Some(path.to_owned()),
            Spool::MAX_INLINE_BYTES,
            Masker::default(),
        )
    }

    #[test]
    fn secret_split_by_flush_is_masked() {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("id/output-1.txt");
        let mut spool = create_spool(&path);
        spool.write_all(b"one\nDB_PASS").unwrap();
        spool.flush().unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "one\nDB_PASS");
        spool.write_all(b"WORD=swordfish\n").unwrap();
        let text = spool.into_output().text;
        assert!(
            text.starts_with("one\nDB_PASSWORD=[REDACTED:password:"),
            "{text}"
        );
        assert!(!path.parent().unwrap().exists());
    }

    #[test]
    fn long_output_keeps_both_ends_and_the_file() {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("id/output-1.txt");
        let mut spool = create_spool(&path);
        let output: String = (0..50_000).map(|index| format!("é {index}\n")).collect();
        for chunk in output.as_bytes().chunks(4097) {
            spool.write_all(chunk).unwrap();
        }
        let text = spool.into_output().text;
        assert!(text.starts_with("é 0\n"));
        assert!(text.ends_with("é 49999\n"));
        assert!(text.len() < Spool::MAX_INLINE_BYTES + 300);
        assert_eq!(fs::read_to_string(path).unwrap(), output);
    }
}
