//! Reads and appends to an open log file.
//!
//! Invariant: an append starts at the end of the last readable line. The bytes after that line are
//! the torn tail, which a crash leaves and which the caller quarantines first. A failed append is
//! truncated again.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use harness_core::input::read_line;
use harness_core::{Record, SessionId};
use harness_os::files::{read_at, write_at};

use super::batch::LineBatch;
use super::line::{LogHead, LogLine, check_format_version};
use super::reverse_lines::ReverseLineReader;
use crate::error::{IoResultExt, Result};
use crate::layout::disk::{self, Durability, IO_BUFFER_BYTES};
use crate::layout::link_monitor::LinkMonitor;
use crate::storage::Storage;

/// How much of the first line is read to find the format version.
pub const MAX_FIRST_LINE_BYTES: u64 = 4096;
const MAX_RETAINED_LINE_BYTES: usize = 4 << 20;

/// An open log. It ignores the appends of other processes until [`Log::refresh_head`].
#[derive(Debug)]
pub struct Log {
    file: File,
    path: PathBuf,
    link_monitor: LinkMonitor,
    head: LogHead,
    /// The offset at which the last readable line ends.
    valid_size: u64,
    /// Greater than `valid_size` if the tail is torn.
    file_size: u64,
    /// The offset of the last line that this handle has appended.
    appended_line_offset: Option<u64>,
    /// The head and the valid size before this handle's last append.
    previous_end: Option<(LogHead, u64)>,
    /// This handle has written the last line, which therefore ends with a line feed.
    has_written_last_line: bool,
}

impl Log {
    /// Opens the log of the session `id` for appending. Returns `None` if `path` does not exist.
    pub fn open_writable(id: &SessionId, path: PathBuf) -> Result<Option<Self>> {
        let open_result = disk::create_private_open_options().open(&path);
        Self::from_open_result(id, open_result, path)
    }

    /// Opens the log of the session `id` for reading. Returns `None` if `path` does not exist.
    pub fn open_read_only(id: &SessionId, path: PathBuf) -> Result<Option<Self>> {
        let open_result = disk::open_read_only(&path);
        Self::from_open_result(id, open_result, path)
    }

    /// Creates a log that is empty, or that contains `source` up to its last readable line.
    pub fn create_file(path: PathBuf, source: Option<&Self>) -> Result<Self> {
        let file = disk::create_file(&path).with_path(&path)?;
        let mut log = Self::new(file, path);
        if let Some(source) = source {
            source
                .copy_valid_bytes(&mut log.file)
                .with_path(&log.path)?;
            log.head = source.head.clone();
            log.valid_size = source.valid_size;
            log.file_size = source.valid_size;
        }
        Ok(log)
    }

    fn new(file: File, path: PathBuf) -> Self {
        Self {
            file,
            path,
            link_monitor: LinkMonitor::default(),
            head: LogHead::default(),
            valid_size: 0,
            file_size: 0,
            appended_line_offset: None,
            previous_end: None,
            has_written_last_line: false,
        }
    }

    fn from_open_result(
        id: &SessionId,
        open_result: io::Result<File>,
        path: PathBuf,
    ) -> Result<Option<Self>> {
        let Some(file) = disk::ignore_not_found(open_result).with_path(&path)? else {
            return Ok(None);
        };
        let mut first_line = Vec::new();
        BufReader::new((&file).take(MAX_FIRST_LINE_BYTES))
            .read_until(b'\n', &mut first_line)
            .with_path(&path)?;
        check_format_version(id, &first_line)?;
        let mut log = Self::new(file, path);
        log.refresh_head()?;
        Ok(Some(log))
    }

    /// Returns a log for reading that ends before the last line that this one has appended, and has
    /// no head.
    pub fn clone_before_last_append(&self) -> Result<Self> {
        let file = self.file.try_clone().with_path(&self.path)?;
        let size = self.appended_line_offset.unwrap_or(self.valid_size);
        Ok(Self {
            valid_size: size,
            file_size: size,
            ..Self::new(file, self.path.clone())
        })
    }

    /// Whether the last append of this handle started where `earlier_log` ends. The hash in a head
    /// covers all earlier lines.
    pub fn is_continuation_of(&self, earlier_log: &Self) -> bool {
        self.previous_end.as_ref().is_some_and(|(head, size)| {
            *head == earlier_log.head && *size == earlier_log.valid_size
        })
    }

    pub fn get_head(&self) -> &LogHead {
        &self.head
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Renames the file to `path`.
    pub fn rename_file(&mut self, path: PathBuf) -> Result<()> {
        fs::rename(&self.path, &path).with_path(&path)?;
        self.path = path;
        Ok(())
    }

    /// Returns the size in bytes, without a torn tail.
    pub fn get_valid_size(&self) -> u64 {
        self.valid_size
    }

    /// Like [`Self::refresh_head`], if the log's path still names the open file. Returns whether it does.
    pub fn refresh_linked_head(&mut self) -> Result<bool> {
        let result = self.link_monitor.read_linked_size(&self.file, &self.path);
        match result.with_path(&self.path)? {
            Some(file_size) => self.find_head(file_size).map(|()| true),
            None => Ok(false),
        }
    }

    /// Updates the backup after an append, without syncing it.
    pub(crate) fn update_backup(&mut self, storage: &Storage) {
        self.link_monitor
            .update_backup(storage, &self.path, Durability::Buffered);
    }

    /// Finds the last readable line, which changes when another process appends.
    pub fn refresh_head(&mut self) -> Result<()> {
        let file_size = self.file.metadata().with_path(&self.path)?.len();
        self.find_head(file_size)
    }

    fn find_head(&mut self, file_size: u64) -> Result<()> {
        if file_size == self.file_size && file_size == self.valid_size {
            return Ok(());
        }
        self.head = LogHead::default();
        self.has_written_last_line = false;
        self.valid_size = 0;
        self.file_size = file_size;
        let mut reader = ReverseLineReader::new(&self.file, file_size);
        while let Some(raw_line) = reader.read_previous_line().with_path(&self.path)? {
            match LogLine::parse_line(raw_line.bytes) {
                Some(Ok(line)) => {
                    self.head = line.to_log_head();
                    self.valid_size = self.valid_size.max(raw_line.end_offset);
                    break;
                }
                Some(Err(_)) => self.valid_size = 0,
                // Blank lines directly after the last readable line are not a torn tail.
                None => self.valid_size = self.valid_size.max(raw_line.end_offset),
            }
        }
        Ok(())
    }

    /// Whether any bytes follow the last readable line.
    pub fn has_torn_tail(&self) -> bool {
        self.file_size > self.valid_size
    }

    /// Reads the bytes after the last readable line.
    pub fn read_torn_tail(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (self.file_size - self.valid_size) as usize];
        read_at(&self.file, &mut bytes, self.valid_size).with_path(&self.path)?;
        Ok(bytes)
    }

    /// Appends `batch`, which must follow the log's head, and overwrites any torn tail.
    pub fn append_batch(&mut self, batch: &LineBatch, durability: Durability) -> Result<()> {
        let result = self.write_batch(batch, durability);
        if result.is_err() {
            drop(self.file.set_len(self.valid_size));
        }
        result.with_path(&self.path)
    }

    fn write_batch(&mut self, batch: &LineBatch, durability: Durability) -> io::Result<()> {
        let mut offset = self.valid_size;
        if self.has_torn_tail() {
            self.file.set_len(offset)?;
            self.file_size = offset;
        }
        if !self.has_written_last_line && self.lacks_final_line_feed()? {
            write_at(&self.file, b"\n", offset)?;
            offset += 1;
        }
        write_at(&self.file, batch.as_bytes(), offset)?;
        if durability == Durability::Synced {
            self.file.sync_data()?;
            // A call that can remove the store may follow.
            self.link_monitor.request_backup_check();
        }
        if let Some((_, lines)) = batch.as_bytes().split_last() {
            let line_start = memchr::memrchr(b'\n', lines).map_or(0, |index| index + 1);
            self.appended_line_offset = Some(offset + line_start as u64);
            self.has_written_last_line = true;
        }
        let previous_head = std::mem::replace(&mut self.head, batch.get_head().clone());
        self.previous_end = Some((previous_head, self.valid_size));
        self.valid_size = offset + batch.as_bytes().len() as u64;
        self.file_size = self.valid_size;
        Ok(())
    }

    fn lacks_final_line_feed(&self) -> io::Result<bool> {
        let Some(last_offset) = self.valid_size.checked_sub(1) else {
            return Ok(false);
        };
        let mut last_byte = [0];
        read_at(&self.file, &mut last_byte, last_offset)?;
        Ok(last_byte != *b"\n")
    }

    /// Replaces the content of `buffer` with the bytes in `byte_range`.
    pub fn read_range(&self, byte_range: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.resize((byte_range.end - byte_range.start) as usize, 0);
        read_at(&self.file, buffer, byte_range.start).with_path(&self.path)
    }

    /// Creates a reader that starts at the last readable line.
    pub(super) fn create_reverse_reader(&self) -> ReverseLineReader<'_> {
        ReverseLineReader::new(&self.file, self.valid_size)
    }

    /// Reads backward until `is_first_record` accepts a line, and returns the readable lines from
    /// that one on.
    pub fn read_tail(
        &self,
        mut is_first_record: impl FnMut(&Record) -> bool,
    ) -> Result<Vec<LogLine>> {
        let mut lines = Vec::new();
        let mut reader = self.create_reverse_reader();
        while let Some(raw_line) = reader.read_previous_line().with_path(&self.path)? {
            if let Some(Ok(line)) = LogLine::parse_line(raw_line.bytes)
                && is_first_record(&lines.push_mut(line).record)
            {
                break;
            }
        }
        lines.reverse();
        Ok(lines)
    }

    /// Visits each line up to the last readable one, unparsed and without its line feed.
    pub fn visit_raw_lines(&self, visit: impl FnMut(&[u8])) -> Result<()> {
        self.visit_raw_range(0..self.valid_size, visit)
    }

    /// Like [`Self::visit_raw_lines`], but skips all lines after the first error of `visit`.
    pub fn try_visit_raw_lines(&self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut result = Ok(());
        self.visit_raw_lines(|bytes| {
            if result.is_ok() {
                result = visit(bytes);
            }
        })?;
        result
    }

    /// Visits the lines in `byte_range`. The first and the last of them may be partial.
    pub fn visit_raw_range(
        &self,
        byte_range: Range<u64>,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let mut file = &self.file;
        file.seek(io::SeekFrom::Start(byte_range.start))
            .with_path(&self.path)?;
        let byte_count = byte_range
            .end
            .min(self.valid_size)
            .saturating_sub(byte_range.start);
        let mut reader = BufReader::with_capacity(IO_BUFFER_BYTES, file.take(byte_count));
        let mut bytes = Vec::new();
        while read_line(&mut reader, &mut bytes).with_path(&self.path)? > 0 {
            visit(bytes.trim_suffix(b"\n"));
            // One long line must not occupy memory for the rest of the read.
            if bytes.len() > MAX_RETAINED_LINE_BYTES {
                bytes = Vec::new();
            }
        }
        Ok(())
    }

    /// Visits each readable line. Returns the number of unreadable lines before the last one.
    pub fn visit_lines(&self, mut visit: impl FnMut(LogLine)) -> Result<usize> {
        let mut unreadable_line_count = 0;
        self.visit_raw_lines(|bytes| match LogLine::parse_line(bytes) {
            Some(Ok(line)) => visit(line),
            Some(Err(_)) => unreadable_line_count += 1,
            None => {}
        })?;
        Ok(unreadable_line_count)
    }

    fn copy_valid_bytes(&self, destination: &mut File) -> io::Result<()> {
        let mut file = &self.file;
        file.rewind()?;
        io::copy(&mut file.take(self.valid_size), destination)?;
        Ok(())
    }
}
