//! Authenticates recorded changes to paths outside the project or inside `.git`.
//!
//! A store can come from an archive that another user made. A rewind writes such a path only if
//! its change was signed with this user's key.

use std::path::{Component, Path};

use super::file_state::FileChange;
use crate::user_key::{read_key, read_or_create_key};

const KEY_PURPOSE: &str = "harness undo signature";

/// Whether `path` is absolute, or has a `..` or `.git` component.
pub fn needs_signature(path: &Path) -> bool {
    path.components().any(|component| match component {
        Component::Normal(name) => name.eq_ignore_ascii_case(".git"),
        _ => true,
    })
}

/// Signs `changes`, and creates the user's key if necessary. Returns `None` if that fails.
pub fn sign_changes(changes: &[FileChange], state_directory: &Path) -> Option<String> {
    compute_signature(changes, &read_or_create_key(state_directory, KEY_PURPOSE)?)
}

/// Whether `signature` is that of `changes` under the user's key.
pub fn is_valid_signature(signature: &str, changes: &[FileChange], state_directory: &Path) -> bool {
    let Some(key) = read_key(state_directory, KEY_PURPOSE) else {
        return false;
    };
    compute_signature(changes, &key).is_some_and(|expected| expected == signature)
}

fn compute_signature(changes: &[FileChange], key: &[u8; blake3::KEY_LEN]) -> Option<String> {
    let json = serde_json::to_vec(changes).ok()?;
    Some(blake3::keyed_hash(key, &json).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::undo::file_state::FileState;

    fn create_changes(path: &str) -> [FileChange; 1] {
        [FileChange::new(
            path.into(),
            FileState::Absent,
            FileState::Absent,
        )]
    }

    #[test]
    fn only_paths_outside_project_or_in_git_directory_need_signature() {
        assert!(!needs_signature(Path::new("src/.gitignore")));
        for path in ["/absolute", "a/../b", "a/.GIT/config"] {
            assert!(needs_signature(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn signature_is_valid_only_for_signed_changes() {
        let temp_dir = tempfile::tempdir().unwrap();
        let signature = sign_changes(&create_changes("/a"), temp_dir.path()).unwrap();
        assert!(is_valid_signature(
            &signature,
            &create_changes("/a"),
            temp_dir.path()
        ));
        assert!(!is_valid_signature(
            &signature,
            &create_changes("/b"),
            temp_dir.path()
        ));
    }
}
