//! File operations that keep a store private and durable.
//!
//! A store may come from a cloned repository, so nothing is written through a symbolic link in it.

use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use harness_core::input::DOCUMENT_LIMIT;
use harness_os::files::is_same_file;
pub use harness_os::files::{create_private_directories, create_private_open_options};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bounded_read::BoundedRead;

/// The capacity of the buffers for sequential reads and writes.
pub const IO_BUFFER_BYTES: usize = 64 << 10;

/// Whether a write must be on disk when it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// It survives the end of the process, but not a loss of power.
    Buffered,
    Synced,
}

/// Creates a private directory at `path`. Fails if a file or a symbolic link is there.
pub fn ensure_non_symlink_directory(path: &Path) -> io::Result<()> {
    match ignore_not_found(path.symlink_metadata())? {
        Some(metadata) if metadata.is_dir() => Ok(()),
        Some(_) => Err(ErrorKind::NotADirectory.into()),
        None => create_private_directories(path),
    }
}

/// Creates an empty private file, replacing any file or link at `path`.
pub fn create_file(path: &Path) -> io::Result<File> {
    ignore_not_found(fs::remove_file(path))?;
    create_private_open_options().create_new(true).open(path)
}

/// Opens `path` for reading and writing, and keeps its content. A missing file is created.
pub fn open_or_create_file(path: &Path) -> io::Result<File> {
    create_private_open_options()
        .create(true)
        .truncate(false)
        .open(path)
}

/// Opens `path` for reading. Fails if it is a symbolic link.
pub fn open_read_only(path: &Path) -> io::Result<File> {
    create_private_open_options().write(false).open(path)
}

/// Creates a private file with `write_content` and syncs it. On an error the file is removed.
pub fn write_synced_file(
    path: &Path,
    write_content: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    write_file(path, Durability::Synced, write_content)
}

/// Creates a private file with `write_content`. On an error the file is removed.
pub fn write_file(
    path: &Path,
    durability: Durability,
    write_content: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(IO_BUFFER_BYTES, create_file(path)?);
    let mut result = write_content(&mut file).and_then(|()| file.flush());
    if durability == Durability::Synced {
        result = result.and_then(|()| file.get_ref().sync_data());
    }
    if result.is_err() {
        drop(fs::remove_file(path));
    }
    result
}

/// Makes the creations, renames and removals in the directory at `path` durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Converts a `NotFound` error to `None`.
pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Whether `path` still names the open `file`.
pub fn is_same_file_as_path(file: &File, path: &Path) -> io::Result<bool> {
    is_path_of_file(path, &file.metadata()?)
}

/// Like [`is_same_file_as_path`], for an open file whose `file_metadata` was read earlier.
pub fn is_path_of_file(path: &Path, file_metadata: &Metadata) -> io::Result<bool> {
    let path_metadata = ignore_not_found(path.symlink_metadata())?;
    Ok(path_metadata.is_some_and(|metadata| is_same_file(&metadata, file_metadata)))
}

/// Iterates over the entries of `directory`, and skips all errors.
pub fn iter_readable_entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

/// Reads a file of [`write_cache_file`]. Returns `None` if it is missing or corrupt.
pub fn read_cache_file<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = DOCUMENT_LIMIT.read_file(path).ok()?;
    let (checksum, body) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    if blake3::hash(body) != *checksum {
        return None;
    }
    postcard::from_bytes(body).ok()
}

/// Writes `value` after a checksum. That detects a torn write, so no sync or rename is needed.
pub fn write_cache_file(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_vec(value).map_err(io::Error::other)?;
    let mut file = create_file(path)?;
    file.write_all(blake3::hash(&body).as_bytes())?;
    file.write_all(&body)
}

/// Removes a file, a link, or a directory with its content. A missing path is not an error.
pub fn remove_path(path: &Path) -> io::Result<()> {
    let result = if is_directory(path) {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    ignore_not_found(result).map(drop)
}

/// Whether anything is at `path`, a dangling link included.
pub fn path_exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether `path` is a directory, and not a link to one.
pub fn is_directory(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
}
