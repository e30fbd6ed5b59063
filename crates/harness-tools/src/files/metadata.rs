//! Checks the type of a file before it is opened.

use std::fs::Metadata;
use std::io;
use std::path::Path;

/// Returns the metadata of `path`, or an error if it is not a regular file. Opening a pipe or a
/// device can block indefinitely.
pub fn require_regular_file(path: &Path) -> io::Result<Metadata> {
    let metadata = path.metadata()?;
    if metadata.is_file() {
        Ok(metadata)
    } else if metadata.is_dir() {
        Err(io::Error::other("is a directory; list it with Glob"))
    } else {
        Err(io::Error::other(
            "is a device, pipe or socket, not a regular file",
        ))
    }
}
