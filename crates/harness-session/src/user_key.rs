//! The user's random key, from which the keys for undo signatures and placeholder tags are derived.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use harness_secrets::Masker;
use ulid::Ulid;

use crate::layout::disk;

const KEY_FILE_NAME: &str = "key";
const PLACEHOLDER_KEY_PURPOSE: &str = "harness placeholder tag";

/// Derives the key for `purpose`. Returns `None` if the user has no key yet.
pub fn read_key(state_directory: &Path, purpose: &str) -> Option<[u8; blake3::KEY_LEN]> {
    let key_material = fs::read(state_directory.join(KEY_FILE_NAME)).ok()?;
    Some(blake3::derive_key(purpose, &key_material))
}

/// Derives the key for `purpose`. Returns `None` if the user has no key and none can be stored.
pub fn read_or_create_key(state_directory: &Path, purpose: &str) -> Option<[u8; blake3::KEY_LEN]> {
    if !state_directory.join(KEY_FILE_NAME).exists() {
        create_key_file(state_directory).ok()?;
    }
    read_key(state_directory, purpose)
}

fn create_key_file(state_directory: &Path) -> io::Result<()> {
    disk::create_private_directories(state_directory)?;
    let mut staged_file = tempfile::NamedTempFile::new_in(state_directory)?;
    // Each ULID has 80 bits from the system's random number generator.
    write!(staged_file, "{}{}", Ulid::generate(), Ulid::generate())?;
    staged_file.as_file().sync_data()?;
    // Ignore errors: if another process has created the file meanwhile, its key is used.
    drop(staged_file.persist_noclobber(state_directory.join(KEY_FILE_NAME)));
    Ok(())
}

/// Creates a masker that gives a secret the same placeholder in all of the user's processes. The
/// key in `state_directory` is read, or created, when the first secret is masked.
pub fn create_user_masker(state_directory: Option<PathBuf>) -> Masker {
    Masker::new(move || read_or_create_key(&state_directory?, PLACEHOLDER_KEY_PURPOSE))
}
