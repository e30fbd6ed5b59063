//! Stores an input in files, for the parsers that read from a path.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary directory that is deleted on drop.
pub struct InputDirectory(TempDir);

impl InputDirectory {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn get_path(&self) -> &Path {
        self.0.path()
    }

    /// Creates a file and its parent directories, and returns its absolute path.
    pub fn write_file(&self, relative_path: &str, content: &[u8]) -> PathBuf {
        let path = self.get_path().join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}
