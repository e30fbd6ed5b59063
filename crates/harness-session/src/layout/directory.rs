//! Creates a store's directory, and lists a session's directory.

use std::fs::{self, DirEntry};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use harness_os::attributes::{has_non_owner_permissions, update_mode};

use super::disk;
use super::names::{STORE_DIRECTORY_NAME, is_auxiliary_file_name};
use crate::error::{IoResultExt, Result};

const GITIGNORE_CONTENT: &[u8] = b"*\n";

/// Creates the store `directory` if necessary, and keeps it private and ignored by git.
pub fn create_store_directory(directory: &Path) -> Result<()> {
    let has_default_name = directory.ends_with(STORE_DIRECTORY_NAME);
    // An existing directory that the user named may contain files that belong in git.
    let needs_gitignore = !directory.exists() || has_default_name;
    disk::create_private_directories(directory).with_path(directory)?;
    if needs_gitignore {
        let path = directory.join(".gitignore");
        write_gitignore(&path).with_path(&path)?;
    }
    // `git stash pop` and archives create files with the default mode.
    if has_default_name
        && directory
            .metadata()
            .is_ok_and(|metadata| has_non_owner_permissions(&metadata))
    {
        make_private(directory);
    }
    Ok(())
}

/// Writes a `.gitignore` at `path` that ignores every file. Replaces other rules, because a file
/// from a clone may allow sessions to be committed.
fn write_gitignore(path: &Path) -> io::Result<()> {
    if path.is_file() && fs::read(path).is_ok_and(|rules| rules == GITIGNORE_CONTENT) {
        return Ok(());
    }
    let mut file = disk::open_or_create_file(path)?;
    file.write_all(GITIGNORE_CONTENT)?;
    file.set_len(GITIGNORE_CONTENT.len() as u64)
}

/// Removes all permissions of the group and of others, below `path` and then from it.
fn make_private(path: &Path) {
    if disk::is_directory(path) {
        for entry in disk::iter_readable_entries(path) {
            make_private(&entry.path());
        }
    }
    // Ignore errors: the mode of another user's file cannot be changed.
    drop(update_mode(path, |mode| mode & 0o7700));
}

/// Lists the regular files in `session_directory` and in its subagents' directories, sorted.
pub fn list_auxiliary_files(session_directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in list_entries(session_directory).with_path(session_directory)? {
        let path = entry.path();
        if is_regular_file(&entry) {
            paths.push(path);
        } else if is_subagent_directory(&entry) {
            let child_entries = list_entries(&path).with_path(&path)?;
            paths.extend(
                child_entries
                    .iter()
                    .filter(|child| is_regular_file(child))
                    .map(DirEntry::path),
            );
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_regular_file(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|file_type| file_type.is_file())
}

fn is_subagent_directory(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|file_type| file_type.is_dir())
        && entry
            .file_name()
            .to_str()
            .is_some_and(is_auxiliary_file_name)
}

/// Lists the entries of `directory`. Returns no entries if `directory` is missing or is a symbolic
/// link.
fn list_entries(directory: &Path) -> io::Result<Vec<DirEntry>> {
    if !disk::is_directory(directory) {
        return Ok(Vec::new());
    }
    match disk::ignore_not_found(fs::read_dir(directory))? {
        Some(entries) => entries.collect(),
        None => Ok(Vec::new()),
    }
}
