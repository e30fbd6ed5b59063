//! The part of `ReadFile` that returns numbered lines.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use harness_core::CancellationToken;
use harness_core::input::decode_to_utf8;
use harness_core::text::{format_byte_size, format_count};
use harness_secrets::MaskingReader;

use super::selection::{Selection, format_range};
use super::source::FileSource;
use crate::tool::ToolContext;

const DEFAULT_LINE_COUNT: u64 = 2000;
const MAX_LINE_BYTES: u64 = 2000;
/// One line with its number and its truncation notice.
const MAX_FORMATTED_LINE_BYTES: usize = MAX_LINE_BYTES as usize + 100;
/// The lines of a larger file are counted only for a negative offset, since that delays the call.
const MAX_COUNTED_BYTES: u64 = 256 << 20;
const COUNTING_BUFFER_BYTES: usize = 64 << 10;

/// Consecutive formatted lines.
struct Excerpt {
    text: String,
    /// The number of the line after the last one that was read.
    end_number: u64,
    has_more_lines: bool,
}

/// Formats the selected lines of a file of `size` bytes. Returns `None` if a line contains NUL.
pub fn read_text(
    source: FileSource<'_>,
    size: u64,
    selection: Selection,
    context: &ToolContext<'_>,
) -> io::Result<Option<String>> {
    let mut line_count = None;
    if selection.offset < 0 {
        line_count = Some(count_lines(source, context.cancellation)?);
    }
    let numbers = selection.resolve_range(line_count.unwrap_or(u64::MAX), DEFAULT_LINE_COUNT);
    let mut reader = MaskingReader::new(decode_to_utf8(source.open_reader()?), context.masker);
    let Some(excerpt) = read_numbered_lines(&mut reader, &numbers, context)? else {
        return Ok(None);
    };
    let numbers = numbers.start..excerpt.end_number;
    let last_number = excerpt.end_number - 1;
    let note = match line_count {
        _ if excerpt.text.is_empty() => {
            format!("the file has {}", format_count(last_number, "line"))
        }
        _ if !excerpt.has_more_lines && numbers.start == 1 => return Ok(Some(excerpt.text)),
        _ if !excerpt.has_more_lines => format_range("lines", &numbers, last_number),
        Some(line_count) => format_range("lines", &numbers, line_count),
        None if size <= MAX_COUNTED_BYTES => format_range(
            "lines",
            &numbers,
            count_lines(source, context.cancellation)?,
        ),
        None => format!(
            "lines {}-{last_number} of a file of {}; continue with offset {}",
            numbers.start,
            format_byte_size(size),
            numbers.end
        ),
    };
    Ok(Some(format!("{}[{note}]", excerpt.text)))
}

fn check_cancellation(cancellation: &CancellationToken) -> io::Result<()> {
    if cancellation.is_requested() {
        return Err(io::Error::other("interrupted"));
    }
    Ok(())
}

fn count_lines(source: FileSource<'_>, cancellation: &CancellationToken) -> io::Result<u64> {
    let mut reader =
        BufReader::with_capacity(COUNTING_BUFFER_BYTES, decode_to_utf8(source.open_reader()?));
    let mut newline_count = 0;
    let mut has_unterminated_line = false;
    while let chunk @ [.., last_byte] = reader.fill_buf()? {
        check_cancellation(cancellation)?;
        newline_count += memchr::memchr_iter(b'\n', chunk).count() as u64;
        has_unterminated_line = *last_byte != b'\n';
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(newline_count + u64::from(has_unterminated_line))
}

/// Returns `None` if a line contains NUL.
fn read_numbered_lines(
    reader: &mut impl BufRead,
    numbers: &Range<u64>,
    context: &ToolContext<'_>,
) -> io::Result<Option<Excerpt>> {
    // The margin covers the last line and any placeholders that the caller inserts, so that the
    // caller never truncates the middle of the result.
    let margin_bytes = (context.max_output_bytes / 8).max(MAX_FORMATTED_LINE_BYTES);
    let max_text_bytes = context.max_output_bytes.saturating_sub(margin_bytes).max(1);
    let mut excerpt = Excerpt {
        text: String::new(),
        end_number: 1,
        has_more_lines: false,
    };
    let mut line = Vec::new();
    while reader
        .by_ref()
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        check_cancellation(context.cancellation)?;
        if line.contains(&0) {
            return Ok(None);
        }
        if excerpt.end_number >= numbers.end || excerpt.text.len() >= max_text_bytes {
            excerpt.has_more_lines = true;
            break;
        }
        let mut skipped_bytes = 0;
        if !line.ends_with(b"\n") {
            complete_last_character(reader, &mut line)?;
            skipped_bytes = reader.skip_until(b'\n')?;
        }
        if excerpt.end_number >= numbers.start {
            excerpt.text += &format_line(excerpt.end_number, &line, skipped_bytes);
        }
        line.clear();
        excerpt.end_number += 1;
    }
    Ok(Some(excerpt))
}

/// Moves the UTF-8 continuation bytes at the start of `reader` to `line`.
fn complete_last_character(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    for _ in 1..char::MAX_LEN_UTF8 {
        let Some(&byte @ 0x80..0xC0) = reader.fill_buf()?.first() else {
            break;
        };
        line.push(byte);
        reader.consume(1);
    }
    Ok(())
}

/// `skipped_bytes` is the length of the line after `line`, including its newline.
fn format_line(line_number: u64, line: &[u8], skipped_bytes: usize) -> String {
    let (line, _) = encoding_rs::UTF_8.decode_without_bom_handling(line);
    let content = line.lines().next().unwrap_or_default();
    if skipped_bytes > 1 {
        format!("{line_number:>6}\t{content} [... {skipped_bytes} more bytes]\n")
    } else {
        format!("{line_number:>6}\t{content}\n")
    }
}
