//! Decides whether a process that was started earlier is equivalent to a new one.
//!
//! Equal paths are not enough. A working directory or a mount stays with the inode that its path
//! named at the start, and a mount over a file disappears when that file is replaced.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use blake3::{Hash, Hasher};
use harness_os::files::{get_change_time_ns, get_device, get_inode};

/// Hashes the arguments, variables and directory of `command`, and the identity of each file that
/// they name. A file at or below `temporary_paths` has a random name, so only its content is hashed.
pub fn compute_fingerprint(command: &Command, temporary_paths: &[PathBuf]) -> Hash {
    let mut hasher = Hasher::new();
    hash_field(&mut hasher, command.get_program().as_encoded_bytes());
    for (name, value) in command.get_envs() {
        hash_field(&mut hasher, name.as_encoded_bytes());
        hasher.update(&[u8::from(value.is_some())]);
        hash_field(&mut hasher, value.unwrap_or_default().as_encoded_bytes());
    }
    let arguments = command.get_args().map(Path::new);
    for path in arguments.chain(command.get_current_dir()) {
        if temporary_paths
            .iter()
            .any(|prefix| path.starts_with(prefix))
        {
            let content = fs::read(path).ok();
            hasher.update(&[u8::from(content.is_some())]);
            hash_field(&mut hasher, &content.unwrap_or_default());
        } else {
            hash_field(&mut hasher, path.as_os_str().as_encoded_bytes());
            hash_identity(&mut hasher, path);
        }
    }
    hasher.finalize()
}

fn hash_field(hasher: &mut Hasher, bytes: &[u8]) {
    hasher.update(&bytes.len().to_le_bytes()).update(bytes);
}

fn hash_identity(hasher: &mut Hasher, path: &Path) {
    if !path.is_absolute() {
        return;
    }
    let Ok(metadata) = path.metadata() else {
        return;
    };
    // Inode numbers are reused, and a file can be unlinked and linked again. Only the birth time
    // of a directory is unaffected by changes to its entries.
    let time_ns = match metadata
        .created()
        .map(|time| time.duration_since(UNIX_EPOCH))
    {
        Ok(Ok(birth_time)) if metadata.is_dir() => birth_time.as_nanos() as i64,
        _ => get_change_time_ns(&metadata),
    };
    hasher
        .update(&get_device(&metadata).to_le_bytes())
        .update(&get_inode(&metadata).to_le_bytes())
        .update(&time_ns.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaced_file_changes_fingerprint() {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("file");
        let new_path = temp_dir.path().join("new");
        let compute = || compute_fingerprint(Command::new("cat").arg(&path), &[]);
        fs::write(&path, "text").unwrap();
        let fingerprint = compute();
        fs::write(&new_path, "text").unwrap();
        assert_eq!(compute(), fingerprint);
        fs::rename(&new_path, &path).unwrap();
        assert_ne!(compute(), fingerprint);
    }

    #[test]
    fn temporary_file_is_identified_by_content() {
        let compute = |content: &str| {
            let temp_dir = tempfile::tempdir().unwrap();
            let path = temp_dir.path().join("file");
            fs::write(&path, content).unwrap();
            compute_fingerprint(Command::new("cat").arg(&path), &[temp_dir.path().into()])
        };
        assert_eq!(compute("one"), compute("one"));
        assert_ne!(compute("one"), compute("two"));
    }
}
