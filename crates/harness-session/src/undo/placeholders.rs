//! Omits the sandbox's placeholders from the recorded changes.
//!
//! A sandbox creates a directory at the path of each absent setting, such as `.claude`. It can
//! start before a call or end after it, so one scan alone may see these directories.

use super::file_state::{FileChange, FileState};

/// A placeholder has the sticky bit although only its owner can write it, which no other directory
/// has a use for.
const STICKY_BIT: u32 = 0o1000;
const NON_OWNER_WRITE_BITS: u32 = 0o022;

/// Treats each placeholder in `changes` as absent, and removes the changes that become empty.
pub fn remove_placeholders(changes: &mut Vec<FileChange>) {
    changes.retain_mut(|change| {
        let name = change.path.file_name().unwrap_or_default();
        if !name.as_encoded_bytes().contains(&b'.') {
            return true;
        }
        let mut has_placeholder = false;
        for state in [&mut change.before, &mut change.after] {
            if let FileState::Directory(attributes) = state
                && attributes.mode & (STICKY_BIT | NON_OWNER_WRITE_BITS) == STICKY_BIT
            {
                *state = FileState::Absent;
                has_placeholder = true;
            }
        }
        !has_placeholder || change.before != change.after
    });
}
