//! The stores that a user has used, as recorded in the state directory.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use harness_core::SessionId;
use harness_os::files::get_link_count;
use serde::{Deserialize, Serialize};

use crate::backup::origin::BackupOrigin;
use crate::error::{IoResultExt, Result};
use crate::layout::disk;
use crate::layout::names::{BACKUPS_DIRECTORY_NAME, SessionFile};
use crate::store::Store;

/// The directory with one file for each registered store, within the state directory.
const REGISTRY_DIRECTORY_NAME: &str = "stores";

/// An entry in the user's registry of stores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoreLocation {
    /// The absolute path of the store's directory.
    pub store: PathBuf,
    /// The root of the project that it belongs to.
    pub project: PathBuf,
}

impl StoreLocation {
    /// Adds the store to the registry in `state_directory`, so that other projects find it.
    pub fn register_store(&self, state_directory: &Path) -> Result<()> {
        let directory = state_directory.join(REGISTRY_DIRECTORY_NAME);
        let hash = blake3::hash(self.store.as_os_str().as_encoded_bytes()).to_hex();
        let path = directory.join(&hash[..32]);
        let json = serde_json::to_vec(self)?;
        if fs::read(&path).is_ok_and(|registered_json| registered_json == json) {
            return Ok(());
        }
        disk::create_private_directories(&directory).with_path(&directory)?;
        let mut file = disk::create_private_open_options()
            .create(true)
            .truncate(true)
            .open(&path)
            .with_path(&path)?;
        file.write_all(&json).with_path(&path)
    }
}

/// A store and its project.
#[derive(Clone, Debug)]
pub struct KnownStore {
    /// The store, with its backup if it has one.
    pub store: Store,
    /// The root of the project, which may no longer exist.
    pub project_root: PathBuf,
    /// The project or work tree was removed, and `store` is its former backup.
    pub is_orphaned: bool,
}

impl KnownStore {
    pub(crate) fn new(store: Store, project: PathBuf) -> Self {
        Self {
            store,
            project_root: project,
            is_orphaned: false,
        }
    }

    /// Returns the store that `backup_directory` belongs to, or else the backup as a store. It has
    /// the settings of `template`.
    fn from_backup(backup_directory: PathBuf, template: &Store) -> Option<Self> {
        let location = BackupOrigin::read_origin(&backup_directory)?.location;
        let project = location.project.clone();
        let is_orphaned = location
            .read_store_id()
            .is_none_or(|id| !backup_directory.ends_with(id.to_string()));
        let store = if is_orphaned {
            template.clone_with_directory(backup_directory)
        } else {
            template
                .clone_with_directory(&location.store)
                .with_backup(location, /* is_enabled */ true)
        };
        Some(Self {
            store,
            project_root: project,
            is_orphaned,
        })
    }

    fn from_registry_file(path: &Path, template: &Store) -> Option<Self> {
        let location: StoreLocation = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        Some(Self::new(
            template.clone_with_directory(location.store),
            location.project,
        ))
    }

    /// Whether this store is orphaned and the log of the session `id` has another hard link, as it
    /// does after its project was moved.
    pub fn has_moved_copy(&self, id: &SessionId) -> bool {
        let log_path = self.store.get_session(id).get_path(SessionFile::Log);
        self.is_orphaned
            && log_path
                .metadata()
                .is_ok_and(|metadata| get_link_count(&metadata) > 1)
    }

    /// Removes the store if it is orphaned and has no session left.
    pub fn remove_if_empty_orphan(&self) -> Result<()> {
        if !self.is_orphaned {
            return Ok(());
        }
        let listing = self.store.list_sessions()?;
        if listing.sessions.is_empty() && listing.corrupt_sessions.is_empty() {
            let directory = self.store.get_directory();
            disk::remove_path(directory).with_path(directory)?;
        }
        Ok(())
    }
}

/// Lists `current_store`, then the stores with a backup, then the registered ones. A store is
/// omitted if it does not exist, or shares a directory with an earlier one.
pub fn list_known_stores(current_store: KnownStore) -> Vec<KnownStore> {
    let template = current_store.store.clone();
    let mut known_stores = vec![current_store];
    if let Some(state_directory) = &template.get_storage().state_directory {
        for entry in disk::iter_readable_entries(&state_directory.join(BACKUPS_DIRECTORY_NAME)) {
            known_stores.extend(KnownStore::from_backup(entry.path(), &template));
        }
        for entry in disk::iter_readable_entries(&state_directory.join(REGISTRY_DIRECTORY_NAME)) {
            known_stores.extend(KnownStore::from_registry_file(&entry.path(), &template));
        }
    }
    let mut seen_directories = HashSet::new();
    known_stores.retain(|known_store| {
        let directories: HashSet<_> = known_store
            .store
            .get_storage()
            .list_directories()
            .iter()
            .filter_map(|directory| directory.canonicalize().ok())
            .collect();
        let is_new = !directories.is_empty() && directories.is_disjoint(&seen_directories);
        seen_directories.extend(directories);
        is_new
    });
    known_stores
}
