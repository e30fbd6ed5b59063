//! Reads files of any size in bounded memory. They can be compressed, or start with a byte order
//! mark.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use harness_core::input::{DOCUMENT_LIMIT, decode_to_utf8, read_line};
use harness_core::text::LazyDocument;
use harness_os::files::open_regular_file;
use memchr::{memchr, memrchr};

use crate::window::{LineFilter, Window};

/// Not a multiple of the page size. AMD's Zen 3 copies four times more slowly to just after the
/// source's offset in a page, and that is where glibc puts a large buffer.
const MAX_BLOCK_BYTES: u64 = (256 << 10) - 64;
/// The buffer of a small window has this many spare bytes for the end of its last line.
const LINE_MARGIN_BYTES: u64 = 4 << 10;
/// The last line of a window is dropped if it extends further than this past the window's end.
const MAX_WINDOW_OVERRUN_BYTES: u64 = 8 << 20;
/// Every byte order mark starts with at least this byte, and no JSON does.
const MIN_BYTE_ORDER_MARK_START: u8 = 0xEF;

/// The reason that [`visit_blocks`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    EndOfFile,
    /// The window ended, or the visitor stopped, before the end of the file.
    Stopped,
}

struct OpenFile<'a> {
    reader: Box<dyn BufRead + 'a>,
    /// The position of `reader`, which is the start of a line.
    offset: u64,
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|actual_extension| actual_extension == extension)
}

pub fn is_compressed(path: &Path) -> bool {
    has_extension(path, "zst")
}

/// Returns the last component of `path`, without `.json` and any text after it.
pub fn get_base_name(path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    file_name
        .split(".json")
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// Iterates over the paths below `directory` that match the glob `pattern`, in name order.
pub fn iter_matching_paths(
    directory: &Path,
    pattern: &str,
) -> impl Iterator<Item = PathBuf> + use<> {
    // A glob checks each ancestor twice, and most agents' homes do not exist.
    let paths = directory.is_dir().then(|| {
        let escaped_directory = glob::Pattern::escape(&directory.to_string_lossy());
        glob::glob(&format!("{escaped_directory}/{pattern}"))
    });
    paths.and_then(Result::ok).into_iter().flatten().flatten()
}

/// Opens `path` at the first line that starts in `window`. A compressed file opens at its start.
fn open_file<'a>(path: &Path, window: Window<'a>) -> io::Result<OpenFile<'a>> {
    if let Some(file) = window.loaded_file
        && file.path.as_os_str() == path
    {
        return seek_first_line(io::Cursor::new(file.content), window);
    }
    let window_bytes = window.end_offset.map_or(MAX_BLOCK_BYTES, |end| {
        end.saturating_sub(window.start_offset)
    });
    let buffer_bytes = MAX_BLOCK_BYTES.min(window_bytes.saturating_add(LINE_MARGIN_BYTES)) as usize;
    let file = BufReader::with_capacity(buffer_bytes, open_regular_file(path)?);
    if !is_compressed(path) {
        return seek_first_line(file, window);
    }
    let decoder = zstd::Decoder::with_buffer(file)?;
    Ok(OpenFile {
        reader: Box::new(BufReader::with_capacity(buffer_bytes, decoder)),
        offset: 0,
    })
}

fn seek_first_line<'a>(
    mut file: impl BufRead + Seek + 'a,
    window: Window<'_>,
) -> io::Result<OpenFile<'a>> {
    let mut offset = 0;
    let reader: Box<dyn BufRead> = if window.start_offset > 0 {
        offset = file.seek(io::SeekFrom::Start(window.start_offset - 1))?;
        offset += file.skip_until(b'\n')? as u64;
        Box::new(file)
    } else if file
        .fill_buf()?
        .first()
        .is_some_and(|&byte| byte >= MIN_BYTE_ORDER_MARK_START)
    {
        // The decoder copies every byte, so other files bypass it.
        Box::new(BufReader::new(decode_to_utf8(file)))
    } else {
        Box::new(file)
    };
    Ok(OpenFile { reader, offset })
}

/// Passes blocks of complete lines in the byte range of `window` to `visit`, without copying them.
pub fn visit_blocks(
    path: &Path,
    window: Window<'_>,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<ReadOutcome> {
    let OpenFile {
        mut reader,
        mut offset,
    } = open_file(path, window)?;
    let end_offset = window.end_offset.unwrap_or(u64::MAX);
    let mut long_line = Vec::new();
    while offset < end_offset {
        let buffer = reader.fill_buf()?;
        if buffer.is_empty() {
            return Ok(ReadOutcome::EndOfFile);
        }
        let remaining_bytes = end_offset - offset;
        if let Some(block_length) = find_block_length(buffer, remaining_bytes) {
            if visit(&buffer[..block_length]).is_break() {
                return Ok(ReadOutcome::Stopped);
            }
            reader.consume(block_length);
            offset += block_length as u64;
        } else {
            let max_bytes = remaining_bytes.saturating_add(MAX_WINDOW_OVERRUN_BYTES);
            let mut limited_reader = reader.by_ref().take(max_bytes);
            offset += read_line(&mut limited_reader, &mut long_line)?;
            if limited_reader.limit() == 0 || visit(&long_line).is_break() {
                return Ok(ReadOutcome::Stopped);
            }
        }
    }
    Ok(if reader.fill_buf()?.is_empty() {
        ReadOutcome::EndOfFile
    } else {
        ReadOutcome::Stopped
    })
}

/// Returns the length of the complete lines of `buffer` that start within `remaining_bytes`.
fn find_block_length(buffer: &[u8], remaining_bytes: u64) -> Option<usize> {
    let last_offset = (remaining_bytes - 1).min(buffer.len() as u64) as usize;
    let newline_offset = match memchr(b'\n', &buffer[last_offset..]) {
        Some(distance) => last_offset + distance,
        None => memrchr(b'\n', &buffer[..last_offset])?,
    };
    Some(newline_offset + 1)
}

/// Whether `filter` selects a line of the file. Returns true for an unreadable file, so that the
/// caller reads it and reports the error.
pub fn has_matching_line(path: &Path, filter: LineFilter<'_>) -> bool {
    let read_outcome = visit_blocks(path, Window::FULL_FILE, |block| match filter(block) {
        Some(_) => ControlFlow::Break(()),
        None => ControlFlow::Continue(()),
    });
    !matches!(read_outcome, Ok(ReadOutcome::EndOfFile))
}

/// Opens a file that contains one JSON value.
pub fn open_document(path: &Path) -> io::Result<Box<dyn BufRead>> {
    DOCUMENT_LIMIT.check_size(path.metadata()?.len())?;
    Ok(open_file(path, Window::FULL_FILE)?.reader)
}

/// Parses a file that contains one JSON value.
pub fn read_document(path: &Path) -> io::Result<LazyDocument<'static>> {
    let bytes = DOCUMENT_LIMIT.read_bytes(open_document(path)?)?;
    Ok(LazyDocument::copy_from_json(&bytes)?)
}
