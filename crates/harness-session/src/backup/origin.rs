//! Associates a backup with its store.
//!
//! A backup is named by the store's id. That id is in the store's `.id` file and, so that it
//! survives a removal of the store, in the git directory. The backup's `.origin.json`
//! records the store's location.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::identity::{IdFile, Repository, is_same_path};
use crate::layout::disk;
use crate::layout::fingerprint::FileFingerprint;

const ID_FILE_NAME: &str = ".id";
const ORIGIN_FILE_NAME: &str = ".origin.json";

/// The location of a store that has a backup. All paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackedUpLocation {
    /// The store's directory.
    pub store: PathBuf,
    /// The root of the project that the store belongs to.
    pub project: PathBuf,
    /// The git work tree that contains the store.
    pub work_tree: Option<PathBuf>,
}

/// The store that a backup was last synchronized with.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupOrigin {
    pub location: BackedUpLocation,
    /// Changes when the store is removed, stashed or copied.
    #[serde(rename = "id_file_stamp")]
    pub id_file_fingerprint: FileFingerprint,
    /// The id in the git directory. It is missing after the repository was recreated.
    pub git_id: Option<String>,
}

impl BackedUpLocation {
    fn find_git_id_file(&self) -> Option<IdFile> {
        let repository = Repository::open_repository(self.work_tree.as_deref()?)?;
        Some(repository.get_store_id_file(&self.store))
    }

    fn iter_id_files(&self) -> impl Iterator<Item = IdFile> {
        self.find_git_id_file()
            .into_iter()
            .chain([IdFile(self.store.join(ID_FILE_NAME))])
    }

    pub(crate) fn read_store_id(&self) -> Option<Ulid> {
        self.iter_id_files().find_map(|file| file.read_id())
    }

    /// Writes `id` to the store and to its git directory. The git directory may be read-only. The
    /// id then lasts only as long as the store.
    pub(crate) fn write_store_id(&self, id: Ulid) -> io::Result<()> {
        for file in self.iter_id_files() {
            drop(file.write_id(id));
        }
        if self.read_store_id() == Some(id) {
            Ok(())
        } else {
            Err(io::Error::other("the store's id cannot be written"))
        }
    }

    /// Returns the id of this store's backup in `backups_directory`. A copy of a project has the id
    /// of its original, but does not own the backup while the original exists.
    pub(crate) fn find_backup_id(&self, backups_directory: &Path) -> Option<Ulid> {
        let id = self.read_store_id()?;
        let is_copy = BackupOrigin::read_origin(&backups_directory.join(id.to_string()))
            .is_some_and(|origin| {
                origin.location.store != self.store
                    && !is_same_path(&origin.location.store, &self.store)
                    && origin.location.read_store_id() == Some(id)
            });
        (!is_copy).then_some(id)
    }

    /// Returns the origin that the backup has while it is synchronized with the store.
    pub(crate) fn to_origin(&self) -> io::Result<BackupOrigin> {
        let id_file_fingerprint =
            FileFingerprint::from_entry(&File::open(&self.store)?, ID_FILE_NAME)?;
        let git_id = self
            .find_git_id_file()
            .and_then(|file| Some(file.read_id()?.to_string()));
        Ok(BackupOrigin {
            location: self.clone(),
            id_file_fingerprint,
            git_id,
        })
    }
}

impl BackupOrigin {
    /// Finds the origin of the backup of the store in `store_directory`, if it has one.
    pub fn find_origin(store_directory: &Path, backups_directory: &Path) -> Option<Self> {
        let id = IdFile(store_directory.join(ID_FILE_NAME)).read_id()?;
        Self::read_origin(&backups_directory.join(id.to_string()))
            .filter(|origin| is_same_path(&origin.location.store, store_directory))
    }

    pub fn read_origin(backup_directory: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(backup_directory.join(ORIGIN_FILE_NAME)).ok()?).ok()
    }

    pub fn write_origin(&self, backup_directory: &Path) -> io::Result<()> {
        disk::create_private_directories(backup_directory)?;
        let mut staged_file = tempfile::NamedTempFile::new_in(backup_directory)?;
        staged_file.write_all(&serde_json::to_vec(self)?)?;
        staged_file.persist(backup_directory.join(ORIGIN_FILE_NAME))?;
        Ok(())
    }
}
