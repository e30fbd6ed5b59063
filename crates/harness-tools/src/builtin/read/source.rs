//! The bytes that `ReadFile` formats.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::files::metadata::require_regular_file;

/// A larger file is streamed, once for each purpose.
const MAX_SMALL_FILE_BYTES: u64 = 64 << 10;

/// A file on disk, its content, or the editor's unsaved version of it.
#[derive(Clone, Copy)]
pub enum FileSource<'a> {
    Disk(&'a Path),
    Buffer(&'a [u8]),
}

impl<'a> FileSource<'a> {
    pub fn open_reader(self) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Disk(path) => Box::new(File::open(path)?),
            Self::Buffer(content) => Box::new(content),
        })
    }
}

/// Returns the content of `path`, if that is a small and readable regular file.
pub fn read_small_file(path: &Path) -> Option<Vec<u8>> {
    let size = require_regular_file(path).ok()?.len();
    if size > MAX_SMALL_FILE_BYTES {
        return None;
    }
    // The size is wrong if the file is growing, or is in `/proc`.
    let mut content = Vec::with_capacity(size as usize + 1);
    let mut reader = File::open(path).ok()?.take(size + 1);
    (reader.read_to_end(&mut content).ok()? as u64 == size).then_some(content)
}
