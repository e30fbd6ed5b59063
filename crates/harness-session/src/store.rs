//! The entry point of the crate: a directory of sessions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_core::SessionId;
use harness_secrets::Masker;

use crate::backup::origin::{BackedUpLocation, BackupOrigin};
use crate::backup::replica::Backup;
use crate::documents::bundle::Bundle;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::lock::{ActiveTurn, list_active_turns};
use crate::layout::names::{BACKUPS_DIRECTORY_NAME, STORE_DIRECTORY_NAME};
use crate::listing::resolve::{AccessMode, SelectorResolution, resolve_selector};
use crate::listing::scan::{Listing, list_sessions};
use crate::listing::search::{PromptQuery, SearchHit, search_prompts};
use crate::selector::Selector;
use crate::storage::Storage;
use crate::write::exclusive_writer::ExclusiveWriter;
use crate::write::import::import_bundle;
use crate::write::turn::{TurnRequest, fork_session, open_turn};

/// A directory of sessions. Creating one accesses no file, and a missing directory is an empty
/// store.
#[derive(Clone, Debug)]
pub struct Store {
    storage: Arc<Storage>,
}

impl Store {
    /// Creates the store at `directory`. The paths that it reports start with `directory` as given.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self::from_storage(Storage::new(directory.into()))
    }

    /// Returns the store that contains `session`.
    pub fn from_session(session: &SessionHandle) -> Self {
        Self {
            storage: Arc::clone(session.get_storage()),
        }
    }

    fn from_storage(storage: Storage) -> Self {
        Self {
            storage: Arc::new(storage),
        }
    }

    /// Records `project_root` with each turn, for a store that several projects may share.
    pub fn with_project(mut self, project_root: Option<&Path>) -> Self {
        self.get_storage_mut().project_root = project_root.map(|root| root.display().to_string());
        self
    }

    /// Lets listings keep a cache in `cache_directory`.
    pub fn with_cache(mut self, cache_directory: Option<PathBuf>) -> Self {
        self.get_storage_mut().cache_directory = cache_directory;
        self
    }

    /// Replaces the default masker, which is applied to all text before it is stored.
    pub fn with_masker(mut self, masker: Masker) -> Self {
        self.get_storage_mut().masker = masker;
        self
    }

    /// Sets the user's state directory, which contains backups and the key for undo data.
    pub fn with_state_directory(mut self, state_directory: Option<PathBuf>) -> Self {
        self.get_storage_mut().state_directory = state_directory;
        self
    }

    /// Gives the store, which is at `location`, a backup in the state directory. If `is_enabled`
    /// is false, the next write removes an existing backup.
    pub fn with_backup(mut self, location: BackedUpLocation, is_enabled: bool) -> Self {
        let storage = self.get_storage_mut();
        let state_directory = storage.state_directory.as_deref();
        storage.backup =
            state_directory.map(|directory| Backup::new(location, directory, is_enabled));
        self
    }

    /// Uses the backup that was created when the store was used from its own project, if any.
    pub fn with_existing_backup(self) -> Self {
        let Some(state_directory) = &self.storage.state_directory else {
            return self;
        };
        match BackupOrigin::find_origin(
            self.get_directory(),
            &state_directory.join(BACKUPS_DIRECTORY_NAME),
        ) {
            Some(origin) => self.with_backup(origin.location, /* is_enabled */ true),
            None => self,
        }
    }

    /// Replaces the store's path with `directory`, another path to it, and keeps its backup.
    pub fn with_directory(mut self, directory: PathBuf) -> Self {
        self.get_storage_mut().directory = directory;
        self
    }

    /// Returns the store at `directory`, with the settings of this one but no backup.
    pub fn clone_with_directory(&self, directory: impl Into<PathBuf>) -> Self {
        Self::from_storage(self.storage.clone_with_directory(directory.into()))
    }

    /// Returns the store of the subagents of the session `parent_id`.
    pub fn open_child_store(&self, parent_id: &SessionId) -> Self {
        Self::from_storage(self.storage.to_child_storage(parent_id))
    }

    /// Whether `directory` has the default name of a store, or contains a session.
    pub fn is_store_directory(directory: &Path) -> bool {
        let store = Self::new(directory);
        directory.ends_with(STORE_DIRECTORY_NAME)
            || disk::iter_readable_entries(directory)
                .any(|entry| store.find_session_by_path(&entry.path()).is_some())
    }

    /// Returns the directory as it was given, which may be relative.
    pub fn get_directory(&self) -> &Path {
        &self.storage.directory
    }

    /// Returns the masker that is applied to all text before it is stored.
    pub fn get_masker(&self) -> &Masker {
        &self.storage.masker
    }

    pub(crate) fn get_storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    fn get_storage_mut(&mut self) -> &mut Storage {
        Arc::make_mut(&mut self.storage)
    }

    /// Returns a handle to the session `id`, without checking that it exists.
    pub fn get_session(&self, id: &SessionId) -> SessionHandle {
        SessionHandle::new(&self.storage, id)
    }

    /// Returns the session that the file at `path` belongs to, which may be in another store.
    pub fn find_session_by_path(&self, path: &Path) -> Option<SessionHandle> {
        SessionHandle::from_file_path(&self.storage, path)
    }

    /// Whether the session `id` exists. It may be corrupt.
    pub fn contains_session(&self, id: &SessionId) -> bool {
        self.get_session(id).is_stored()
    }

    /// Lists all sessions. A corrupt one is reported in the listing, and is not an error.
    pub fn list_sessions(&self) -> Result<Listing> {
        list_sessions(&self.storage)
    }

    /// Lists the sessions with a prompt that matches `query`.
    pub fn find_sessions_by_prompt(&self, query: &PromptQuery) -> Result<Listing<SearchHit>> {
        search_prompts(&self.storage, query)
    }

    /// Lists the turns that are running now, oldest first.
    pub fn list_active_turns(&self) -> Vec<ActiveTurn> {
        list_active_turns(self.get_directory())
    }

    /// Finds the one session that `selector` matches. A complete id does not list the directory.
    pub fn resolve_session(
        &self,
        selector: &Selector,
        access_mode: AccessMode,
    ) -> Result<SelectorResolution> {
        resolve_selector(&self.storage, selector, access_mode)
    }

    /// Acquires the lease of the requested session, which it creates if necessary, stores the
    /// prompt, and returns the writer of the turn.
    pub fn open_turn(&self, request: TurnRequest<'_>) -> Result<ExclusiveWriter> {
        open_turn(&self.storage, request)
    }

    /// Creates the session `id` as a fork of `source`, which may be in another store, without a turn.
    pub fn create_fork(&self, source: &SessionHandle, id: &SessionId, author: &str) -> Result<()> {
        let fork = self.get_session(id);
        fork_session(
            source,
            &fork,
            author,
            /* cancellation_token */ None,
            |_| Ok(()),
        )
        .map(drop)
    }

    /// Atomically stores `bundle` under its own id, and returns that id.
    pub fn import_bundle(&self, bundle: Bundle, lease_owner_name: &str) -> Result<SessionId> {
        import_bundle(&self.storage, bundle, lease_owner_name, |_| Ok(()))
    }

    /// Returns the first failure to update the backup, once.
    pub fn take_backup_warning(&self) -> Option<String> {
        self.storage.take_backup_warning()
    }
}
