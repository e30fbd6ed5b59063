//! Identifies a project by random ids in its git directory, and not by its path.
//!
//! The ids survive `git clean` and a move, and a clone has none. They are created by the first
//! command that writes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use harness_core::input::CONFIG_FILE_LIMIT;
use harness_os::files::{bytes_to_path, is_same_file};
use ulid::Ulid;

use crate::bounded_read::BoundedRead;
use crate::layout::disk;

/// A git work tree and its git directories.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The directory that contains `.git`.
    pub work_tree: PathBuf,
    /// Specific to this work tree.
    pub git_directory: PathBuf,
    /// Shared by all work trees of the repository.
    pub common_directory: PathBuf,
}

impl Repository {
    /// Finds the repository whose work tree contains `root`. One at or above `home` is ignored,
    /// unless it is at `root` itself.
    pub fn find_repository(root: &Path, home: Option<&Path>) -> Option<Self> {
        let mut candidates = root
            .ancestors()
            .take_while(|directory| *directory == root || Some(*directory) != home);
        Self::open_repository(candidates.find(|directory| directory.join(".git").exists())?)
    }

    /// Reads the git directories of `work_tree`. Returns `None` if `work_tree` has no `.git`, or if
    /// that names the git directory of another work tree, as in a copy of a linked work tree.
    pub fn open_repository(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let create_repository = |git_directory: &Path, common_directory: PathBuf| Self {
            work_tree: work_tree.to_owned(),
            git_directory: git_directory.to_owned(),
            common_directory,
        };
        if dot_git.is_dir() {
            return Some(create_repository(&dot_git, dot_git.clone()));
        }
        let git_directory = read_path_file(&dot_git, b"gitdir: ")?;
        let Some(common_directory) = read_path_file(&git_directory.join("commondir"), b"") else {
            let is_submodule =
                git_directory.join("HEAD").is_file() && !git_directory.ends_with(".git");
            if !is_submodule {
                return None;
            }
            return Some(create_repository(&git_directory, git_directory.clone()));
        };
        // The link back is dangling after the work tree was moved without git.
        let has_valid_back_link = read_path_file(&git_directory.join("gitdir"), b"")
            .is_none_or(|link| is_same_path(&link, &dot_git));
        if !has_valid_back_link || !git_directory.starts_with(&common_directory) {
            return None;
        }
        Some(create_repository(&git_directory, common_directory))
    }

    /// Returns the file of the id that all work trees share for the project at `root`.
    pub fn get_project_id_file(&self, root: &Path) -> IdFile {
        IdFile(self.get_metadata_file_path(&self.common_directory, "project", root))
    }

    /// Returns the file of the id of the project at `root` in this work tree alone.
    pub fn get_work_tree_id_file(&self, root: &Path) -> IdFile {
        IdFile(self.get_metadata_file_path(&self.git_directory, "work-tree", root))
    }

    pub(crate) fn get_store_id_file(&self, store_directory: &Path) -> IdFile {
        IdFile(self.get_metadata_file_path(&self.git_directory, "store", store_directory))
    }

    /// Returns the file in `git_directory` that records `kind` for `subject_path`, a work tree
    /// path.
    pub fn get_metadata_file_path(
        &self,
        git_directory: &Path,
        kind: &str,
        subject_path: &Path,
    ) -> PathBuf {
        let relative_path = subject_path
            .strip_prefix(&self.work_tree)
            .unwrap_or(subject_path);
        let hash = blake3::hash(relative_path.as_os_str().as_encoded_bytes()).to_hex();
        git_directory
            .join("harness")
            .join(format!("{kind}-{}", &hash[..16]))
    }
}

/// Reads the file at `path`. Returns `None` unless `path` is a small regular file. Opening a named
/// pipe would block.
fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    CONFIG_FILE_LIMIT.read_file(path).ok()
}

/// Reads a git metadata file that contains `prefix` and a path, which may be relative to the file.
fn read_path_file(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = read_regular_file(file)?;
    let path = bytes_to_path(content.strip_prefix(prefix)?.trim_ascii_end());
    file.parent()?.join(path).canonicalize().ok()
}

/// Whether both paths exist and lead to one inode.
pub fn is_same_path(left: &Path, right: &Path) -> bool {
    let Ok(left_metadata) = left.metadata() else {
        return false;
    };
    right
        .metadata()
        .is_ok_and(|right_metadata| is_same_file(&left_metadata, &right_metadata))
}

/// A file that contains one id.
#[derive(Clone, Debug)]
pub struct IdFile(pub(crate) PathBuf);

impl IdFile {
    /// Reads and parses the id. Returns `None` if the file is missing or invalid.
    pub fn read_id(&self) -> Option<Ulid> {
        let content = read_regular_file(&self.0)?;
        str::from_utf8(content.trim_ascii()).ok()?.parse().ok()
    }

    /// Returns the id in the file. If there is none, a new one is written first.
    pub fn read_or_create_id(&self) -> io::Result<Ulid> {
        if let Some(id) = self.read_id() {
            return Ok(id);
        }
        let staged_file = self.stage_id(Ulid::generate())?;
        // If another process has created a valid file meanwhile, its id is used.
        if let Err(error) = staged_file.persist_noclobber(&self.0)
            && self.read_id().is_none()
        {
            error.file.persist(&self.0)?;
        }
        self.read_id().ok_or(io::ErrorKind::InvalidData.into())
    }

    pub(crate) fn write_id(&self, id: Ulid) -> io::Result<()> {
        if self.read_id() != Some(id) {
            self.stage_id(id)?.persist(&self.0)?;
        }
        Ok(())
    }

    fn stage_id(&self, id: Ulid) -> io::Result<tempfile::NamedTempFile> {
        let directory = self.0.parent().ok_or(io::ErrorKind::InvalidInput)?;
        disk::ensure_non_symlink_directory(directory)?;
        let mut staged_file = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(staged_file, "{id}")?;
        staged_file.as_file().sync_data()?;
        Ok(staged_file)
    }
}
