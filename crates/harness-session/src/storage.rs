//! The directory and settings that all sessions of a store share, and its backup.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use harness_core::SessionId;
use harness_secrets::Masker;

use crate::backup::files::{link_missing_files, mirror_file, remove_staged_files};
use crate::backup::replica::Backup;
use crate::error::{IoResultExt, Result};
use crate::layout::directory::create_store_directory;
use crate::layout::disk::{self, Durability};
use crate::layout::names::{LOCK_DIRECTORY_NAME, SNAPSHOTS_DIRECTORY_NAME};

/// A store's directory together with its backup. Each `path` parameter is below `directory`.
#[derive(Clone, Debug)]
pub struct Storage {
    pub directory: PathBuf,
    pub backup: Option<Backup>,
    pub cache_directory: Option<PathBuf>,
    /// The user's directory of backups, keys and registered stores.
    pub state_directory: Option<PathBuf>,
    pub masker: Masker,
    /// The project root that each turn records, if several projects may share the store.
    pub project_root: Option<String>,
}

impl Storage {
    pub fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            backup: None,
            cache_directory: None,
            state_directory: None,
            masker: Masker::default(),
            project_root: None,
        }
    }

    /// Returns the same settings for another `directory`, without a backup.
    pub fn clone_with_directory(&self, directory: PathBuf) -> Self {
        Self {
            directory,
            backup: None,
            ..self.clone()
        }
    }

    /// Returns the storage of the subagents of the session `parent_id`.
    pub fn to_child_storage(&self, parent_id: &SessionId) -> Self {
        Self {
            backup: self
                .backup
                .as_ref()
                .map(|backup| backup.to_child_backup(parent_id)),
            ..self.clone_with_directory(self.directory.join(parent_id.as_str()))
        }
    }

    pub fn get_lock_directory(&self) -> PathBuf {
        self.directory.join(LOCK_DIRECTORY_NAME)
    }

    pub fn get_snapshots_directory(&self) -> PathBuf {
        self.directory.join(SNAPSHOTS_DIRECTORY_NAME)
    }

    /// Lists the store's directory, and then that of its backup if it exists.
    pub fn list_directories(&self) -> Vec<PathBuf> {
        let mut directories = vec![self.directory.clone()];
        if let Some(backup_directory) = self.backup.as_ref().and_then(Backup::find_directory)
            && backup_directory.is_dir()
        {
            directories.push(backup_directory);
        }
        directories
    }

    /// Creates the store if necessary, and synchronizes it with its backup.
    pub fn ensure_directory(&self) -> Result<()> {
        create_store_directory(&self.directory)?;
        match &self.backup {
            Some(backup) => backup.synchronize_store(),
            None => Ok(()),
        }
    }

    /// Makes the creations and renames in the store's directory durable.
    pub fn sync_directory(&self) -> Result<()> {
        disk::sync_directory(&self.directory).with_path(&self.directory)
    }

    /// Maps `path` into the backup, whether or not a file is there.
    pub fn find_backup_path(&self, path: &Path) -> Option<PathBuf> {
        let backup_directory = self.backup.as_ref()?.find_directory()?;
        Some(backup_directory.join(path.strip_prefix(&self.directory).ok()?))
    }

    /// Returns `path`, or its backup if only that exists.
    pub fn find_stored_path(&self, path: &Path) -> PathBuf {
        if self.backup.is_some()
            && !disk::path_exists(path)
            && let Some(backup_path) = self.find_backup_path(path)
            && disk::path_exists(&backup_path)
        {
            return backup_path;
        }
        path.to_owned()
    }

    /// Opens `path` or its backup for reading. Returns `None` if neither exists.
    pub fn open_stored_file(&self, path: &Path) -> Result<Option<File>> {
        disk::ignore_not_found(disk::open_read_only(&self.find_stored_path(path))).with_path(path)
    }

    /// Updates the backup of the file at `path`. A failure becomes the backup's warning.
    pub fn back_up_file(&self, path: &Path, durability: Durability) {
        self.update_backup(path, |backup_path| {
            mirror_file(path, backup_path, durability)
        });
    }

    /// Adds the files below `directory` that its backup lacks.
    pub fn back_up_directory(&self, directory: &Path) {
        self.update_backup(directory, |backup_path| {
            link_missing_files(directory, backup_path)
        });
    }

    fn update_backup(&self, path: &Path, update: impl FnOnce(&Path) -> io::Result<()>) {
        // `NotFound` means that `path` has just been removed, and the next write restores it.
        if let Some(backup) = &self.backup
            && backup.is_enabled()
            && let Some(backup_path) = self.find_backup_path(path)
            && let Err(error) = disk::ignore_not_found(update(&backup_path))
        {
            backup.record_failure(&error);
        }
    }

    /// Removes `path` from the backup only.
    pub fn remove_backup_path(&self, path: &Path) -> Result<()> {
        if let Some(backup_path) = self.find_backup_path(path)
            && disk::path_exists(&backup_path)
        {
            disk::remove_path(&backup_path).with_path(&backup_path)?;
        }
        Ok(())
    }

    /// Removes `path` from the backup and then from the store.
    pub fn remove_stored_path(&self, path: &Path) -> Result<()> {
        self.remove_backup_path(path)?;
        disk::remove_path(path).with_path(path)
    }

    /// Removes the temporary copies of the files of `ids` that a killed backup update has left.
    pub fn remove_staged_copies(&self, ids: &[&SessionId]) -> Result<()> {
        if self.backup.is_none() || ids.is_empty() {
            return Ok(());
        }
        let is_session_file = |name: &str| {
            ids.iter().any(|id| {
                name.strip_prefix(id.as_str())
                    .is_some_and(|suffix| suffix.starts_with('.'))
            })
        };
        self.remove_staged_files(&self.directory, is_session_file)?;
        self.remove_staged_files(&self.get_snapshots_directory(), is_session_file)?;
        for id in ids {
            self.remove_staged_files(&self.directory.join(id.as_str()), |_| true)?;
        }
        Ok(())
    }

    fn remove_staged_files(
        &self,
        directory: &Path,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if let Some(backup_directory) = self.find_backup_path(directory) {
            remove_staged_files(&backup_directory, &is_selected).with_path(&backup_directory)?;
        }
        remove_staged_files(directory, &is_selected).with_path(directory)
    }

    /// Returns the first failure to update the backup, once.
    pub fn take_backup_warning(&self) -> Option<String> {
        self.backup.as_ref()?.take_warning()
    }
}
