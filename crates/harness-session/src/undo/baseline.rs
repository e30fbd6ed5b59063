//! The last scanned state of the project, with the content of its files.
//!
//! A shell command gives no notice before it overwrites a file, so the content must be saved in
//! advance, unless one of git's packs has it. On disk the baseline is only a cache: every entry is
//! compared with its file before use.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use harness_os::attributes::FileAttributes;
use harness_os::files::{get_change_time_ns, get_inode};
use serde::{Deserialize, Serialize};

use super::blobs::{Blob, BlobFile, BlobLocation};
use super::file_state::{FileState, SavedFile, generate_random_id};
use super::packed::pack::{Pack, PackedObject};
use crate::error::{IoResultExt, Result};
use crate::layout::disk;
use crate::storage::Storage;

/// The directory of the baselines of all projects, within a store.
const BASELINES_DIRECTORY_NAME: &str = ".baseline";
/// Increment the number when the fields of any stored type change: postcard stores no names.
const INDEX_FILE_NAME: &str = "index-2";
/// The blob file is replaced when its unused space exceeds the used space by this much.
const MAX_UNUSED_BYTES: u64 = 64 << 20;
/// Below both of these limits a stale index is kept, because the next process reads the changed
/// files again in less time than a sync and a new index take.
const MAX_UNINDEXED_CHANGE_COUNT: usize = 32;
const MAX_UNINDEXED_BYTES: u64 = 256 << 10;

/// Metadata that changes whenever a file does, except within one tick of its clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatFingerprint {
    pub inode: u64,
    pub size: u64,
    pub change_time_ns: i64,
}

impl StatFingerprint {
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            inode: get_inode(metadata),
            size: metadata.len(),
            change_time_ns: get_change_time_ns(metadata),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaselineEntry {
    pub fingerprint: StatFingerprint,
    /// The file was read in the clock tick of its last change, so it may have changed again
    /// without a new fingerprint.
    pub is_racy: bool,
    pub state: EntryState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum EntryState {
    /// The content of a regular file is in the baseline's blobs.
    Loaded(FileState),
    /// A regular file that has not been read, because `object` has its content.
    Packed {
        object: PackedObject,
        attributes: FileAttributes,
    },
}

impl EntryState {
    pub fn as_loaded(&self) -> Option<&FileState> {
        match self {
            Self::Loaded(state) => Some(state),
            Self::Packed { .. } => None,
        }
    }

    pub fn is_restorable(&self) -> bool {
        self.as_loaded().is_none_or(FileState::is_restorable)
    }
}

/// The entries of one directory, by name.
pub type DirectoryEntries = BTreeMap<OsString, BaselineEntry>;

/// The content of the index file. `Directories` is a reference when it is written.
#[derive(Serialize, Deserialize)]
struct BaselineIndex<Directories> {
    blob_file_id: u128,
    blob_file_bytes: u64,
    locations: Vec<BlobLocation>,
    packs: Vec<PackReference>,
    directories: Directories,
}

#[derive(Serialize, Deserialize)]
struct PackReference {
    /// Relative to the project's root if inside it, and otherwise absolute.
    path: OsString,
    size: u64,
}

#[derive(Debug)]
pub struct ProjectBaseline {
    /// The keys are relative to the project's root, which is itself the empty path.
    directories: HashMap<OsString, DirectoryEntries>,
    pub blobs: BlobFile,
    /// The packs that entries refer to.
    pub packs: Vec<Pack>,
    /// The size of the blob file when the index was written, or `None` if there is no index.
    indexed_blob_bytes: Option<u64>,
    unindexed_change_count: usize,
    root: PathBuf,
    cache_directory: PathBuf,
    blob_file_id: u128,
}

impl ProjectBaseline {
    /// Loads the baseline of the project at `root` from `storage`, or starts an empty one there.
    pub fn open_cache(storage: &Storage, root: &Path) -> io::Result<Self> {
        let cache_directory = create_cache_directory(storage, root)?;
        if let Some(baseline) = Self::load_index(&cache_directory, root) {
            return Ok(baseline);
        }
        // This is safe while another process uses these files, because it keeps them open.
        for entry in fs::read_dir(&cache_directory)? {
            disk::ignore_not_found(fs::remove_file(entry?.path()))?;
        }
        let blob_file_id = ulid::Ulid::generate().0;
        let path = get_blob_path(&cache_directory, blob_file_id);
        let file = disk::create_private_open_options()
            .append(true)
            .create_new(true)
            .open(path)?;
        Ok(Self {
            directories: HashMap::default(),
            blobs: BlobFile::new(file, []),
            packs: Vec::new(),
            indexed_blob_bytes: None,
            unindexed_change_count: 0,
            root: root.to_owned(),
            cache_directory,
            blob_file_id,
        })
    }

    /// Returns `None` if the index is invalid, or if git has removed one of its packs.
    fn load_index(cache_directory: &Path, root: &Path) -> Option<Self> {
        let index: BaselineIndex<_> =
            disk::read_cache_file(&cache_directory.join(INDEX_FILE_NAME))?;
        let path = get_blob_path(cache_directory, index.blob_file_id);
        let file = disk::create_private_open_options()
            .append(true)
            .open(path)
            .ok()?;
        let used_bytes: u64 = index
            .locations
            .iter()
            .map(|blob| u64::from(blob.length))
            .sum();
        let valid_sizes = used_bytes..used_bytes * 2 + MAX_UNUSED_BYTES;
        if !valid_sizes.contains(&file.metadata().ok()?.len()) {
            return None;
        }
        let mut packs = Vec::new();
        for reference in index.packs {
            let pack = Pack::open_pack(root.join(reference.path)).ok()?;
            if pack.get_size() != reference.size {
                return None;
            }
            packs.push(pack);
        }
        Some(Self {
            directories: index.directories,
            blobs: BlobFile::new(file, index.locations),
            packs,
            indexed_blob_bytes: Some(index.blob_file_bytes),
            unindexed_change_count: 0,
            root: root.to_owned(),
            cache_directory: cache_directory.to_owned(),
            blob_file_id: index.blob_file_id,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.directories.is_empty()
    }

    pub fn find_directory(&self, path: &Path) -> Option<&DirectoryEntries> {
        self.directories.get(path.as_os_str())
    }

    pub fn contains_directory(&self, path: &Path) -> bool {
        self.find_directory(path).is_some()
    }

    /// Adds an empty directory at `path`, unless there already is one.
    pub fn add_directory(&mut self, path: &Path) {
        self.directories.entry(path.into()).or_default();
    }

    /// Removes and returns the entries of the directory at `path`, but not their descendants.
    pub fn remove_directory(&mut self, path: &Path) -> Option<DirectoryEntries> {
        self.directories.remove(path.as_os_str())
    }

    pub fn find_entry(&self, path: &Path) -> Option<&BaselineEntry> {
        self.find_directory(path.parent()?)?.get(path.file_name()?)
    }

    /// Sets or removes the entry at `path`, and returns the previous one. Does nothing unless the
    /// parent directory is in the baseline.
    pub fn replace_entry(
        &mut self,
        path: &Path,
        entry: Option<BaselineEntry>,
    ) -> Option<BaselineEntry> {
        let name = path.file_name()?;
        let entries = self.directories.get_mut(path.parent()?.as_os_str())?;
        self.unindexed_change_count += 1;
        match entry {
            Some(entry) => entries.insert(name.to_owned(), entry),
            None => entries.remove(name),
        }
    }

    /// Adds `new_entries` to the directory at `path`.
    pub fn add_entries(&mut self, path: &Path, mut new_entries: DirectoryEntries) {
        if let Some(entries) = self.directories.get_mut(path.as_os_str()) {
            self.unindexed_change_count += new_entries.len();
            entries.append(&mut new_entries);
        }
    }

    /// Returns the state of `entry`. Packed content is added to the blobs, and is `Unsaved` if
    /// that fails.
    pub fn load_state(&mut self, entry: BaselineEntry) -> FileState {
        let (object, attributes) = match entry.state {
            EntryState::Loaded(state) => return state,
            EntryState::Packed { object, attributes } => (object, attributes),
        };
        let StatFingerprint { inode, size, .. } = entry.fingerprint;
        match self.copy_packed_content(object, size) {
            Ok(hash) => FileState::File(SavedFile {
                hash,
                attributes,
                inode,
            }),
            Err(_) => FileState::Unsaved {
                size,
                fingerprint: generate_random_id(),
            },
        }
    }

    fn copy_packed_content(
        &mut self,
        object: PackedObject,
        expected_size: u64,
    ) -> io::Result<blake3::Hash> {
        let pack = self
            .packs
            .get(object.pack_index)
            .ok_or(io::ErrorKind::NotFound)?;
        let content = pack.read_blob(object.offset)?;
        if content.len() as u64 != expected_size {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let hash = blake3::hash(&content);
        self.blobs
            .insert_blobs(vec![Blob::encode_content(hash, &content)?])?;
        Ok(hash)
    }

    /// Writes the index, unless it has changed little, or the cache has been removed or replaced
    /// since it was opened.
    pub fn save_index(&mut self) -> io::Result<()> {
        if self.unindexed_change_count == 0 {
            return Ok(());
        }
        let blob_file_bytes = self.blobs.file.metadata()?.len();
        let new_blob_bytes = blob_file_bytes.saturating_sub(self.indexed_blob_bytes.unwrap_or(0));
        let is_index_recent = self.indexed_blob_bytes.is_some()
            && self.unindexed_change_count <= MAX_UNINDEXED_CHANGE_COUNT
            && new_blob_bytes <= MAX_UNINDEXED_BYTES;
        let blob_path = get_blob_path(&self.cache_directory, self.blob_file_id);
        if is_index_recent || !disk::is_same_file_as_path(&self.blobs.file, &blob_path)? {
            return Ok(());
        }
        let entries = self.directories.values().flat_map(BTreeMap::values);
        let hashes: HashSet<_> = entries
            .filter_map(|entry| Some(entry.state.as_loaded()?.as_file()?.hash))
            .collect();
        let index = BaselineIndex {
            blob_file_id: self.blob_file_id,
            blob_file_bytes,
            packs: self.list_pack_references(),
            locations: hashes
                .iter()
                .filter_map(|hash| self.blobs.find_location(hash))
                .collect(),
            directories: &self.directories,
        };
        // After a loss of power, the index must not refer to content that was never written.
        if new_blob_bytes > 0 {
            self.blobs.file.sync_data()?;
        }
        disk::write_cache_file(&self.cache_directory.join(INDEX_FILE_NAME), &index)?;
        self.indexed_blob_bytes = Some(blob_file_bytes);
        self.unindexed_change_count = 0;
        Ok(())
    }

    fn list_pack_references(&self) -> Vec<PackReference> {
        let mut references = Vec::new();
        for pack in &self.packs {
            let path = pack.path.strip_prefix(&self.root).unwrap_or(&pack.path);
            references.push(PackReference {
                path: path.into(),
                size: pack.get_size(),
            });
        }
        references
    }
}

/// Removes the baselines of all projects. They are recreated when they are next needed.
pub fn remove_baselines(storage: &Storage) -> Result<()> {
    let directory = storage.directory.join(BASELINES_DIRECTORY_NAME);
    disk::remove_path(&directory).with_path(&directory)
}

/// Creates the directory of the project's baseline, and returns its path. The directory is named
/// after the inode of `root`, which stays the same when the project moves.
fn create_cache_directory(storage: &Storage, root: &Path) -> io::Result<PathBuf> {
    let parent = storage.directory.join(BASELINES_DIRECTORY_NAME);
    let directory = parent.join(get_inode(&root.metadata()?).to_string());
    disk::ensure_non_symlink_directory(&parent)?;
    disk::ensure_non_symlink_directory(&directory)?;
    Ok(directory)
}

fn get_blob_path(cache_directory: &Path, blob_file_id: u128) -> PathBuf {
    cache_directory.join(format!("{blob_file_id:x}.blobs"))
}
