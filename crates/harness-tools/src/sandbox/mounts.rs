//! The file system of a sandbox, as a list of mounts. Seatbelt has no mounts, and converts each to
//! access rules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub const TMP_PATH: &str = "/tmp";
/// The content of a hidden file. It is a comment, so that programs that load `.env` still start.
pub const HIDDEN_FILE_CONTENT: &str = "# The sandbox of harness hides this file.\n";

/// What a command finds at `path`.
#[derive(Clone, Debug)]
pub struct Mount {
    pub path: PathBuf,
    pub kind: MountKind,
}

#[derive(Clone, Debug)]
pub enum MountKind {
    Writable,
    ReadOnly,
    /// No content is readable.
    Hidden,
    /// An empty directory, in which later mounts can expose paths.
    Cleared,
    /// The read-only content of `source`.
    Replaced {
        source: PathBuf,
        redirection: Redirection,
    },
    Symlink {
        target: PathBuf,
    },
}

/// How programs find the replacement of a path on a system that cannot mount it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redirection {
    /// The original contains no secret, and stays readable.
    Unnecessary,
    /// The original is hidden, and no program finds the replacement.
    Unsupported,
    /// The original is hidden, and this variable names the replacement.
    Variable(&'static str),
    /// Like `Variable`, for a variable that lists several paths.
    SearchPath(&'static str),
}

/// An ordered list of mounts. A later mount covers an earlier one.
pub struct MountList {
    mounts: Vec<Mount>,
    /// Contains the files that are mounted over others.
    temp_dir: tempfile::TempDir,
}

impl MountList {
    /// Creates an empty list, whose temporary files are in `parent_directory`.
    pub fn new(parent_directory: &Path) -> io::Result<Self> {
        Ok(Self {
            mounts: Vec::new(),
            temp_dir: tempfile::tempdir_in(parent_directory)?,
        })
    }

    pub fn as_slice(&self) -> &[Mount] {
        &self.mounts
    }

    pub fn get_temp_directory(&self) -> &Path {
        self.temp_dir.path()
    }

    pub fn bind_writable(&mut self, path: &Path) {
        self.add_mount(path, MountKind::Writable);
    }

    pub fn bind_read_only(&mut self, path: &Path) {
        self.add_mount(path, MountKind::ReadOnly);
    }

    /// Mounts `source` at `path`, read-only.
    pub fn replace_path(&mut self, path: &Path, source: &Path, redirection: Redirection) {
        let source = source.to_owned();
        self.add_mount(
            path,
            MountKind::Replaced {
                source,
                redirection,
            },
        );
    }

    /// Mounts a read-only file with `content` at `path`.
    pub fn replace_content(
        &mut self,
        path: &Path,
        content: &str,
        redirection: Redirection,
    ) -> io::Result<()> {
        let source = self.temp_dir.path().join(self.mounts.len().to_string());
        fs::write(&source, content)?;
        self.replace_path(path, &source, redirection);
        Ok(())
    }

    pub fn create_symlink(&mut self, path: &Path, target: &Path) {
        let target = target.to_owned();
        self.add_mount(path, MountKind::Symlink { target });
    }

    pub fn clear_directory(&mut self, path: &Path) {
        self.add_mount(path, MountKind::Cleared);
    }

    pub fn hide_path(&mut self, real_path: &Path) {
        self.add_mount(real_path, MountKind::Hidden);
    }

    fn add_mount(&mut self, path: &Path, kind: MountKind) {
        let path = path.to_owned();
        self.mounts.push(Mount { path, kind });
    }
}

/// Removes each path that is below another, because the mount of the ancestor covers it.
pub fn remove_descendants(paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.into_iter().collect();
    paths.dedup_by(|path, previous_path| path.starts_with(previous_path));
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descendants_are_removed_by_whole_components() {
        let paths = ["/a", "/a-b", "/a/b", "/a/c/d"].map(PathBuf::from);
        assert_eq!(
            remove_descendants(paths.into()),
            [Path::new("/a"), Path::new("/a-b")]
        );
    }
}
