//! Recognizes a JSON file whose write a power failure has interrupted.
//!
//! A file that the log reproduces is not synced. A file system writes whole sectors, so such a file
//! can end at a sector boundary, or have sectors of zeros. An editor produces neither.

use std::io::{self, BufReader, Read};
use std::path::Path;

use harness_core::input::DOCUMENT_LIMIT;

use crate::layout::disk::{self, IO_BUFFER_BYTES};

const SECTOR_BYTES: usize = 512;
/// The end of every complete file that a writer has stored.
const FILE_SUFFIX: &[u8] = b"\n}\n";

/// Whether the file at `path`, which cannot be parsed, lacks some of its sectors.
pub fn is_incomplete_file(path: &Path) -> bool {
    path.is_file()
        && disk::open_read_only(path)
            .and_then(|file| {
                let content = file.take(DOCUMENT_LIMIT.max_bytes);
                lacks_sectors(BufReader::with_capacity(IO_BUFFER_BYTES, content))
            })
            .unwrap_or(false)
}

fn lacks_sectors(mut content: impl Read) -> io::Result<bool> {
    let mut sector = Vec::with_capacity(SECTOR_BYTES);
    let mut has_suffix = false;
    loop {
        sector.clear();
        let mut sector_reader = content.by_ref().take(SECTOR_BYTES as u64);
        if sector_reader.read_to_end(&mut sector)? == 0 {
            return Ok(!has_suffix);
        }
        if sector.iter().all(|&byte| byte == 0) {
            return Ok(true);
        }
        if sector.len() < SECTOR_BYTES {
            return Ok(false);
        }
        has_suffix = sector.ends_with(FILE_SUFFIX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_sectors_are_distinguished_from_edits() {
        let sector = "x".repeat(SECTOR_BYTES);
        let zeros = "\0".repeat(SECTOR_BYTES);
        for (content, expected) in [
            (String::new(), true),
            ("\0\0".into(), true),
            (sector.repeat(2), true),
            (format!("{sector}{zeros}\n}}\n"), true),
            (format!("{sector}\0"), true),
            ("{".into(), false),
            (format!("{sector}x\0"), false),
            (format!("{}\n}}\n", &sector[FILE_SUFFIX.len()..]), false),
        ] {
            let actual = lacks_sectors(content.as_bytes()).unwrap();
            assert_eq!(actual, expected, "{content:?}");
        }
    }
}
