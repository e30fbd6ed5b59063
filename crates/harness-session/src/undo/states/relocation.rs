//! Rewrites references to a project, so that they lead to its copy.

use std::path::{Path, PathBuf};

use harness_core::text::normalize_path;

/// The files in which tools store the absolute path of a project.
const RELOCATED_DIRECTORY_NAMES: [&str; 2] = ["bin", ".bin"];
const RELOCATED_EXTENSIONS: [&str; 6] = ["pth", "egg-link", "cmake", "make", "ninja", "d"];
const RELOCATED_NAME_PREFIXES: [&str; 5] = [
    "__editable__",
    "_editable_",
    "pyvenv.cfg",
    "CMakeCache.txt",
    "Makefile",
];

/// Maps absolute paths in a project to those in its copy.
#[derive(Clone, Debug)]
pub struct PathRelocator {
    pub(super) original_root: PathBuf,
    pub(super) copy_root: PathBuf,
}

impl PathRelocator {
    /// Creates the mapping from `original_root`, which must not be empty, to `copy_root`.
    pub fn new(original_root: PathBuf, copy_root: PathBuf) -> Self {
        Self {
            original_root,
            copy_root,
        }
    }

    /// Replaces each path in `text` that starts with the project's root. Returns `None` if there is
    /// none.
    pub fn relocate_text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let original_root = self.original_root.as_os_str().as_encoded_bytes();
        let is_name_byte =
            |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte) || !byte.is_ascii();
        let mut relocated_text = Vec::new();
        let mut copied_length = 0;
        for start_index in memchr::memmem::find_iter(text, original_root) {
            let end_index = start_index + original_root.len();
            let prefix = &text[..start_index];
            let is_compiler_flag = prefix.ends_with(b"-I") || prefix.ends_with(b"-L");
            let is_in_other_path = prefix.last().is_some_and(is_name_byte) && !is_compiler_flag;
            if !is_in_other_path && !text.get(end_index).is_some_and(is_name_byte) {
                relocated_text.extend(&text[copied_length..start_index]);
                relocated_text.extend(self.copy_root.as_os_str().as_encoded_bytes());
                copied_length = end_index;
            }
        }
        if copied_length == 0 {
            return None;
        }
        relocated_text.extend(&text[copied_length..]);
        Some(relocated_text)
    }

    /// Returns the target for the copy of the link at the relative `path`. A link within the project
    /// stays within the copy, and any other link leads to the same file as before.
    pub(super) fn relocate_link(&self, path: &Path, target: &Path) -> PathBuf {
        if let Ok(relative_target) = target.strip_prefix(&self.original_root) {
            return self.copy_root.join(relative_target);
        }
        let directory = path.parent().unwrap_or(path);
        let absolute_target = self.original_root.join(directory).join(target);
        if normalize_path(&absolute_target).starts_with(&self.original_root) {
            return target.to_owned();
        }
        absolute_target
    }
}

/// Whether the file at `path`, which is build output, may store the project's absolute path.
pub fn may_store_project_path(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let directory = path.parent().unwrap_or(path);
    RELOCATED_DIRECTORY_NAMES
        .iter()
        .any(|name| directory.ends_with(name))
        || RELOCATED_EXTENSIONS
            .iter()
            .any(|extension| path.extension() == Some(extension.as_ref()))
        || RELOCATED_NAME_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_relocator() -> PathRelocator {
        PathRelocator {
            original_root: "/app".into(),
            copy_root: "/copy/app".into(),
        }
    }

    #[test]
    fn only_complete_root_is_replaced() {
        let text = create_relocator().relocate_text(b"/app/src:/usr/app:/apple -I/app '/app'");
        assert_eq!(
            text.unwrap(),
            b"/copy/app/src:/usr/app:/apple -I/copy/app '/copy/app'"
        );
        assert_eq!(create_relocator().relocate_text(b"./app"), None);
    }

    #[test]
    fn link_target_is_in_the_copy_only_if_it_was_in_the_project() {
        for (target, expected_target) in [
            ("../b", "../b"),
            ("/app/b", "/copy/app/b"),
            ("/usr/bin/python", "/usr/bin/python"),
            ("../../lib", "/app/a/../../lib"),
        ] {
            let relocated_target =
                create_relocator().relocate_link("a/link".as_ref(), target.as_ref());
            assert_eq!(relocated_target, Path::new(expected_target));
        }
    }
}
