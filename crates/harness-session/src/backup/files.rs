//! Mirrors files between a store and its backup: with hard links, or else with copies.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use harness_os::files::{is_same_file, read_at};
use tempfile::NamedTempFile;

use crate::layout::disk::{self, Durability};

const STAGED_SUFFIX: &str = ".staged";
/// How much of the end of an append-only file is compared to check that it is a prefix.
const COMPARED_TAIL_BYTES: u64 = 4096;

fn is_append_only(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "jsonl" || extension == "blobs")
}

/// Makes `destination` equal to `source`. `durability` applies to appended bytes; a new copy is
/// always synced.
pub fn mirror_file(source: &Path, destination: &Path, durability: Durability) -> io::Result<()> {
    let source_metadata = source.symlink_metadata()?;
    if !source_metadata.is_file() {
        return Ok(());
    }
    let Some(destination_metadata) = disk::ignore_not_found(destination.symlink_metadata())? else {
        return create_missing_file(source, destination);
    };
    if is_same_file(&source_metadata, &destination_metadata) {
        return Ok(());
    }
    match stage_file(destination, |path| fs::hard_link(source, path)) {
        Ok(staged_link) => Ok(staged_link.persist(destination)?),
        Err(_) if is_append_only(source) && is_file_prefix(destination, source)? => {
            append_tail(source, destination, durability)
        }
        Err(_) => Ok(stage_copy(source, destination)?
            .persist(destination)
            .map(drop)?),
    }
}

/// Creates `destination` from `source`, and never replaces a file.
fn create_missing_file(source: &Path, destination: &Path) -> io::Result<()> {
    let directory = destination.parent().ok_or(io::ErrorKind::InvalidInput)?;
    disk::ensure_non_symlink_directory(directory)?;
    let result = match fs::hard_link(source, destination) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            stage_copy(source, destination)?
                .persist_noclobber(destination)
                .map(drop)
                .map_err(io::Error::from)
        }
        result => result,
    };
    match result {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// Creates a hidden file beside `destination`, named so that [`remove_staged_files`] finds it.
fn stage_file<T>(
    destination: &Path,
    create_file: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    let (Some(directory), Some(name)) = (destination.parent(), destination.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let prefix = format!(".{}.", name.display());
    tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(STAGED_SUFFIX)
        .make_in(directory, create_file)
}

/// Removes the staged files that a kill left in `directory`, for the names that `is_selected`
/// accepts.
pub fn remove_staged_files(directory: &Path, is_selected: impl Fn(&str) -> bool) -> io::Result<()> {
    if !disk::is_directory(directory) {
        return Ok(());
    }
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        let staged_name = name
            .to_str()
            .and_then(|name| name.strip_prefix('.')?.strip_suffix(STAGED_SUFFIX));
        if staged_name.is_some_and(&is_selected) {
            disk::remove_path(&entry.path())?;
        }
    }
    Ok(())
}

fn stage_copy(source: &Path, destination: &Path) -> io::Result<NamedTempFile> {
    let mut staged_file = stage_file(destination, |path| {
        disk::create_private_open_options()
            .create_new(true)
            .open(path)
    })?;
    io::copy(
        &mut disk::open_read_only(source)?,
        staged_file.as_file_mut(),
    )?;
    staged_file.as_file().sync_data()?;
    Ok(staged_file)
}

fn append_tail(source: &Path, destination: &Path, durability: Durability) -> io::Result<()> {
    let mut source_file = disk::open_read_only(source)?;
    let mut destination_file = disk::create_private_open_options().open(destination)?;
    source_file.seek(SeekFrom::Start(destination_file.seek(SeekFrom::End(0))?))?;
    io::copy(&mut source_file, &mut destination_file)?;
    if durability == Durability::Synced {
        destination_file.sync_data()?;
    }
    Ok(())
}

/// Whether the append-only file `longer_path` starts with the content of `shorter_path`.
fn is_file_prefix(shorter_path: &Path, longer_path: &Path) -> io::Result<bool> {
    let shorter_file = disk::open_read_only(shorter_path)?;
    let longer_file = disk::open_read_only(longer_path)?;
    let size = shorter_file.metadata()?.len();
    if size > longer_file.metadata()?.len() {
        return Ok(false);
    }
    let offset = size.saturating_sub(COMPARED_TAIL_BYTES);
    let read_tail = |file: &File| {
        let mut tail = vec![0; (size - offset) as usize];
        read_at(file, &mut tail, offset).map(|()| tail)
    };
    Ok(read_tail(&shorter_file)? == read_tail(&longer_file)?)
}

/// Restores `destination` from `backup` if it is missing, or is an older version of an
/// append-only file.
pub fn restore_file(backup: &Path, destination: &Path) -> io::Result<()> {
    let Some(backup_metadata) = backup.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
        return Ok(());
    };
    match disk::ignore_not_found(destination.symlink_metadata())? {
        None => create_missing_file(backup, destination),
        Some(metadata)
            if metadata.is_file()
                && metadata.len() < backup_metadata.len()
                && is_append_only(backup)
                && is_file_prefix(destination, backup)? =>
        {
            mirror_file(backup, destination, Durability::Synced)
        }
        Some(_) => Ok(()),
    }
}

/// Calls `visit` with each regular file below `source` and the same path below `destination`.
/// Hidden names, such as locks and caches, are skipped.
pub fn visit_file_pairs(
    source: &Path,
    destination: &Path,
    visit: &mut dyn FnMut(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    if !disk::is_directory(source) {
        return Ok(());
    }
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            // A link in a cloned store must not redirect the files below it.
            disk::ensure_non_symlink_directory(destination)?;
            visit_file_pairs(&entry.path(), &destination.join(name), visit)?;
        } else {
            // A concurrent turn may remove the file.
            disk::ignore_not_found(visit(&entry.path(), &destination.join(name)))?;
        }
    }
    Ok(())
}

/// Applies [`restore_file`] to each file below `source` and the same path below `destination`.
pub fn link_missing_files(source: &Path, destination: &Path) -> io::Result<()> {
    visit_file_pairs(source, destination, &mut restore_file)
}
