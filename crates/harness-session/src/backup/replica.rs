//! Locates the backup of a store, and synchronizes the two when either is new.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use harness_core::SessionId;
use ulid::Ulid;

use super::files::{link_missing_files, mirror_file, visit_file_pairs};
use super::origin::{BackedUpLocation, BackupOrigin};
use crate::error::{IoResultExt, Result};
use crate::layout::directory::create_store_directory;
use crate::layout::disk::{self, Durability};
use crate::layout::lock::StoreLock;
use crate::layout::names::BACKUPS_DIRECTORY_NAME;

/// The backup of one store. Clones share their state.
#[derive(Clone, Debug)]
pub struct Backup {
    shared: Arc<SharedBackup>,
    /// For the store of a subagent, its directory within the top-level store.
    subdirectory: PathBuf,
}

#[derive(Debug)]
struct SharedBackup {
    location: BackedUpLocation,
    backups_directory: PathBuf,
    /// If false, an existing backup is still read, and the next write removes it.
    is_enabled: bool,
    state: Mutex<BackupState>,
}

#[derive(Debug, Default)]
struct BackupState {
    /// The cached result of [`BackedUpLocation::find_backup_id`], or `None` before the lookup.
    cached_id: Option<Option<Ulid>>,
    has_failed: bool,
    unreported_warning: Option<String>,
}

impl Backup {
    pub fn new(location: BackedUpLocation, state_directory: &Path, is_enabled: bool) -> Self {
        let shared = SharedBackup {
            location,
            backups_directory: state_directory.join(BACKUPS_DIRECTORY_NAME),
            is_enabled,
            state: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            subdirectory: PathBuf::new(),
        }
    }

    /// Returns the backup of the store in the directory of the session `parent_id`.
    pub fn to_child_backup(&self, parent_id: &SessionId) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            subdirectory: self.subdirectory.join(parent_id.as_str()),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.shared.is_enabled
    }

    /// Returns the backup's directory, or `None` if the store has no id yet.
    pub fn find_directory(&self) -> Option<PathBuf> {
        let mut directory = self.find_top_level_directory()?;
        directory.extend(&self.subdirectory);
        Some(directory)
    }

    /// Restores the files that the store lacks, and then copies those that the backup lacks. It
    /// does nothing unless the backup is new, or the store has been moved, removed or replaced.
    pub fn synchronize_store(&self) -> Result<()> {
        if self.is_synchronized() {
            return Ok(());
        }
        let store_directory = &self.shared.location.store;
        create_store_directory(store_directory)?;
        let _lock = StoreLock::lock_backup(store_directory)?;
        // Another process may have synchronized them during the wait for the lock.
        self.lock_state().cached_id = None;
        if self.is_synchronized() {
            return Ok(());
        }
        if let Some(directory) = self.find_top_level_directory() {
            link_missing_files(&directory, store_directory).with_path(store_directory)?;
            if !self.is_enabled() {
                return disk::remove_path(&directory).with_path(&directory);
            }
        }
        if let Err(error) = self.copy_store() {
            self.record_failure(&error);
        }
        Ok(())
    }

    /// Keeps the first `error` for [`Self::take_warning`].
    pub fn record_failure(&self, error: &io::Error) {
        let mut state = self.lock_state();
        if !state.has_failed {
            state.has_failed = true;
            state.unreported_warning = Some(format!(
                "sessions are not backed up in {}: {error}; set backup = false to hide this note",
                self.shared.backups_directory.display()
            ));
        }
    }

    pub fn take_warning(&self) -> Option<String> {
        self.lock_state().unreported_warning.take()
    }

    fn lock_state(&self) -> MutexGuard<'_, BackupState> {
        self.shared
            .state
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn find_top_level_directory(&self) -> Option<PathBuf> {
        let backups_directory = &self.shared.backups_directory;
        let id = *self
            .lock_state()
            .cached_id
            .get_or_insert_with(|| self.shared.location.find_backup_id(backups_directory));
        Some(backups_directory.join(id?.to_string()))
    }

    fn is_synchronized(&self) -> bool {
        let Some(directory) = self.find_top_level_directory() else {
            return !self.is_enabled();
        };
        if !self.is_enabled() {
            return !directory.exists();
        }
        let Some(origin) = BackupOrigin::read_origin(&directory) else {
            return false;
        };
        self.shared
            .location
            .to_origin()
            .is_ok_and(|expected| origin == expected)
    }

    /// Mirrors the store's files into the backup. Writes the origin file last, so that an
    /// interrupted copy is repeated.
    fn copy_store(&self) -> io::Result<()> {
        let SharedBackup {
            location,
            backups_directory,
            ..
        } = &*self.shared;
        let id = location
            .find_backup_id(backups_directory)
            .unwrap_or_else(Ulid::generate);
        location.write_store_id(id)?;
        self.lock_state().cached_id = Some(Some(id));
        let directory = backups_directory.join(id.to_string());
        disk::create_private_directories(&directory)?;
        visit_file_pairs(&location.store, &directory, &mut |source, destination| {
            mirror_file(source, destination, Durability::Synced)
        })?;
        location.to_origin()?.write_origin(&directory)
    }
}
