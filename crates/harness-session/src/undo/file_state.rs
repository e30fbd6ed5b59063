//! The state of one path, and a change between two states.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use blake3::Hash;
use harness_core::is_default;
use harness_os::attributes::FileAttributes;
use harness_os::files::{bytes_to_path, get_inode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::stable_hash::compute_stable_hash;

/// The content of a larger file is not saved.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// How much one call saves of the files that it names and that no scan has saved.
pub const MAX_NAMED_BYTES: u64 = 256 << 20;

/// File contents in memory, by hash.
pub type ContentsByHash = HashMap<Hash, Vec<u8>>;

/// The type, attributes and content of a path.
///
/// The order of the variants and fields is part of the format of the baseline index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Absent,
    File(SavedFile),
    Symlink {
        #[serde(with = "path_encoding")]
        target: PathBuf,
    },
    Directory(FileAttributes),
    /// A file or directory whose content was not saved. The fingerprint changes with the content.
    Unsaved {
        size: u64,
        fingerprint: u64,
    },
    /// A `.git` entry. The fingerprint changes when `HEAD` moves.
    Repository {
        fingerprint: u64,
    },
}

/// A regular file whose content is stored under `hash`.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct SavedFile {
    #[serde(with = "hash_encoding")]
    pub hash: Hash,
    pub attributes: FileAttributes,
    /// Identifies renames and hard links. It is not part of equality.
    pub inode: u64,
}

impl PartialEq for SavedFile {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.attributes == other.attributes
    }
}

impl FileState {
    /// Reads the state of `path` without following a link there, and adds the content of a regular
    /// file to `contents`. A socket, pipe or device is `Unsaved`.
    pub fn read_state(path: &Path, contents: &mut ContentsByHash) -> Self {
        match path.symlink_metadata() {
            Ok(metadata) if metadata.len() > MAX_FILE_BYTES => {
                Self::read_without_content(path, &metadata)
            }
            Ok(metadata) => Self::read_with_content(path, &metadata, |hash, content| {
                contents.insert(hash, content);
            }),
            Err(_) => Self::Absent,
        }
    }

    /// Reads the state of `path`, which has `metadata`. If it is a regular file, its hash and
    /// content are passed to `save_content`.
    pub fn read_with_content(
        path: &Path,
        metadata: &Metadata,
        save_content: impl FnOnce(Hash, Vec<u8>),
    ) -> Self {
        if !metadata.is_file() {
            return Self::read_without_content(path, metadata);
        }
        let content = match fs::read(path) {
            Ok(content) => content,
            Err(error) => return Self::from_read_error(&error, metadata),
        };
        let hash = blake3::hash(&content);
        save_content(hash, content);
        Self::from_hash(path, metadata, hash)
    }

    /// Like [`Self::read_state`], but the content is only hashed, in bounded memory.
    pub fn read_hashed_state(path: &Path) -> Self {
        let Ok(metadata) = path.symlink_metadata() else {
            return Self::Absent;
        };
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Self::read_without_content(path, &metadata);
        }
        let mut hasher = blake3::Hasher::new();
        match fs::File::open(path).and_then(|file| hasher.update_reader(file).map(drop)) {
            Ok(()) => Self::from_hash(path, &metadata, hasher.finalize()),
            Err(error) => Self::from_read_error(&error, &metadata),
        }
    }

    fn from_hash(path: &Path, metadata: &Metadata, hash: Hash) -> Self {
        Self::File(SavedFile {
            hash,
            attributes: FileAttributes::read_attributes(path, metadata),
            inode: get_inode(metadata),
        })
    }

    /// Reads the state of `path`, which has `metadata`. A regular file is `Unsaved`.
    pub fn read_without_content(path: &Path, metadata: &Metadata) -> Self {
        if metadata.is_dir() {
            return Self::Directory(FileAttributes::read_attributes(path, metadata));
        }
        if !metadata.is_symlink() {
            return Self::from_unsaved(metadata);
        }
        match path.read_link() {
            Ok(target) => Self::Symlink { target },
            Err(error) => Self::from_read_error(&error, metadata),
        }
    }

    fn from_read_error(error: &io::Error, metadata: &Metadata) -> Self {
        // A running command may have removed the path since `metadata` was read.
        if error.kind() == io::ErrorKind::NotFound {
            Self::Absent
        } else {
            Self::from_unsaved(metadata)
        }
    }

    /// Creates the `Unsaved` state of the file with `metadata`.
    pub fn from_unsaved(metadata: &Metadata) -> Self {
        let identity = (
            get_inode(metadata),
            metadata.modified().ok(),
            metadata.len(),
        );
        Self::Unsaved {
            size: metadata.len(),
            fingerprint: compute_stable_hash(identity),
        }
    }

    /// Creates an `Unsaved` state that differs from every other state.
    pub fn new_unknown() -> Self {
        Self::Unsaved {
            size: 0,
            fingerprint: generate_random_id(),
        }
    }

    /// Whether the state is a file or a link, saved or not.
    fn has_content(&self) -> bool {
        matches!(
            self,
            Self::File(_) | Self::Symlink { .. } | Self::Unsaved { .. }
        )
    }

    pub fn as_file(&self) -> Option<&SavedFile> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory(_))
    }

    /// Whether a rewind can create this state again.
    pub fn is_restorable(&self) -> bool {
        !matches!(self, Self::Unsaved { .. } | Self::Repository { .. })
    }
}

/// The states of one path before and after some work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// Relative to the project's root if inside it, and otherwise absolute.
    #[serde(with = "path_encoding")]
    pub path: PathBuf,
    pub before: FileState,
    pub after: FileState,
    /// A shell command changed a path that git ignores, or one outside the project. It is not
    /// part of a diff, and a later change to it does not block a rewind.
    #[serde(rename = "is_incidental", default, skip_serializing_if = "is_default")]
    pub is_ignored_or_external: bool,
    /// The inode of `after` is older than the call, so the call moved the file here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_moved: bool,
    /// The change summarizes those in one ignored directory, and some of them are removals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_removed_files: bool,
}

impl FileChange {
    pub fn new(path: PathBuf, before: FileState, after: FileState) -> Self {
        Self {
            path,
            before,
            after,
            is_ignored_or_external: false,
            is_moved: false,
            has_removed_files: false,
        }
    }

    /// Whether either state is a file or a link.
    pub fn involves_content(&self) -> bool {
        self.before.has_content() || self.after.has_content()
    }

    /// Whether both states can be created again.
    pub fn is_restorable(&self) -> bool {
        self.before.is_restorable() && self.after.is_restorable()
    }

    /// Iterates over the hashes of the saved contents of both states.
    pub fn iter_hashes(&self) -> impl Iterator<Item = Hash> {
        [&self.before, &self.after]
            .into_iter()
            .filter_map(FileState::as_file)
            .map(|file| file.hash)
    }
}

/// Generates a random number of 53 bits, which JSON readers such as jq represent exactly.
pub fn generate_random_id() -> u64 {
    (ulid::Ulid::generate().random() as u64) >> 11
}

/// In JSON a path is a string, or an array of bytes if it is not UTF-8.
mod path_encoding {
    use super::*;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum JsonPath {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) if serializer.is_human_readable() => text.serialize(serializer),
            _ => path.as_os_str().as_encoded_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        let json_path = if deserializer.is_human_readable() {
            JsonPath::deserialize(deserializer)?
        } else {
            JsonPath::Bytes(Vec::deserialize(deserializer)?)
        };
        Ok(match json_path {
            JsonPath::Text(text) => text.into(),
            JsonPath::Bytes(bytes) => bytes_to_path(&bytes).into(),
        })
    }
}

/// In JSON a hash is a hexadecimal string.
pub mod hash_encoding {
    use super::*;

    pub fn serialize<S: Serializer>(hash: &Hash, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            hash.to_hex().serialize(serializer)
        } else {
            hash.as_bytes().serialize(serializer)
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Hash, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?
                .parse()
                .map_err(serde::de::Error::custom)
        } else {
            <[u8; 32]>::deserialize(deserializer).map(Hash::from)
        }
    }
}
