//! The file locks of a store. The operating system releases them when their process exits.
//!
//! A session has two. The [`Lease`] allows one turn at a time. The [`AppendLock`] covers one write,
//! so that other processes can add labels and messages during a turn.
//!
//! Invariant: a caller that needs both acquires the lease first.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use harness_core::{CancellationToken, SessionId};

use super::disk;
use super::names::LOCK_DIRECTORY_NAME;
use crate::error::{Error, IoResultExt, Result};
use crate::lease_owner::LeaseOwner;
use crate::time::get_now_ms;

/// How long a writer waits for a session's lock.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// The lease timeout of deletions and imports: enough for an offline turn to end, but not for a
/// model's.
pub const SHORT_LOCK_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a writer waits for work on the complete store, such as its first backup.
const STORE_LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a wait for the append lock ignores cancellation. A cancelled turn still has results to
/// record, and an ordinary concurrent write must not make it lose them.
const APPEND_CANCELLATION_DELAY: Duration = Duration::from_millis(250);
/// Constant, because a backoff would let new waiters starve older ones.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

const LEASE_SUFFIX: &str = ".lease";
const APPEND_LOCK_SUFFIX: &str = ".append";

/// The conditions that end a wait for a lock.
struct WaitLimits<'a> {
    timeout: Duration,
    cancellation_token: Option<&'a CancellationToken>,
    /// `cancellation_token` is checked only after this time.
    cancellation_delay: Duration,
}

impl WaitLimits<'_> {
    fn is_cancelled(&self, elapsed: Duration) -> bool {
        elapsed >= self.cancellation_delay
            && self
                .cancellation_token
                .is_some_and(CancellationToken::is_requested)
    }
}

/// A lock file. It exists only until it is dropped, or after a crash.
#[derive(Debug)]
struct FileLock {
    file: File,
    /// Identifies `file`, which every append compares with `path`.
    metadata: Metadata,
    path: PathBuf,
    is_acquired: bool,
}

impl FileLock {
    /// Waits within `limits` for the lock file `name`. Returns `None` if another process still has
    /// the lock after the timeout.
    fn try_acquire_lock(
        store_directory: &Path,
        name: &str,
        limits: &WaitLimits<'_>,
    ) -> Result<Option<Self>> {
        let lock_directory = store_directory.join(LOCK_DIRECTORY_NAME);
        disk::ensure_non_symlink_directory(&lock_directory).with_path(&lock_directory)?;
        let path = lock_directory.join(name);
        let start_time = Instant::now();
        loop {
            let file = disk::open_or_create_file(&path).with_path(&path)?;
            match file.try_lock() {
                Ok(()) => {
                    // The previous owner may have removed the file between the open and the lock.
                    let metadata = file.metadata().with_path(&path)?;
                    if disk::is_path_of_file(&path, &metadata).with_path(&path)? {
                        return Ok(Some(Self {
                            file,
                            metadata,
                            path,
                            is_acquired: true,
                        }));
                    }
                }
                Err(TryLockError::Error(source)) => return Err(Error::Io { path, source }),
                Err(TryLockError::WouldBlock) => {
                    let elapsed = start_time.elapsed();
                    if limits.is_cancelled(elapsed) {
                        return Err(Error::Cancelled);
                    }
                    if elapsed >= limits.timeout {
                        return Ok(None);
                    }
                    std::thread::sleep(RETRY_INTERVAL);
                }
            }
        }
    }

    fn acquire_session_lock(
        store_directory: &Path,
        id: &SessionId,
        suffix: &str,
        limits: &WaitLimits<'_>,
    ) -> Result<Self> {
        let name = format!("{id}{suffix}");
        Self::try_acquire_lock(store_directory, &name, limits)?.ok_or_else(|| Error::Busy {
            id: id.clone(),
            owner: LeaseOwner::read_owner(&store_directory.join(LOCK_DIRECTORY_NAME).join(name)),
        })
    }

    fn is_still_linked(&self) -> bool {
        disk::is_path_of_file(&self.path, &self.metadata).unwrap_or(false)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Only the owner may remove the file.
        let is_owner = self.is_acquired || self.file.try_lock().is_ok();
        // If the store was removed and recreated, `path` may be the lock of another process.
        if is_owner && self.is_still_linked() {
            drop(fs::remove_file(&self.path));
        }
    }
}

/// The exclusive right to run a turn in a session, or to rewrite or delete it.
#[derive(Debug)]
pub struct Lease(FileLock);

impl Lease {
    /// Waits up to `timeout` for the lease of the session `id`, and records `owner_name` in its
    /// file.
    pub fn acquire_lock(
        store_directory: &Path,
        id: &SessionId,
        owner_name: &str,
        timeout: Duration,
        cancellation_token: Option<&CancellationToken>,
    ) -> Result<Self> {
        let limits = WaitLimits {
            timeout,
            cancellation_token,
            cancellation_delay: Duration::ZERO,
        };
        let mut lock = FileLock::acquire_session_lock(store_directory, id, LEASE_SUFFIX, &limits)?;
        let owner_json = serde_json::to_vec(&LeaseOwner {
            pid: std::process::id(),
            author: owner_name.to_owned(),
            since_ms: get_now_ms(),
        })?;
        // Ignore errors: the owner is only diagnostic, and deletion needs the lease on a full disk.
        // The write comes first, because ext4 flushes a file that was truncated to 0 when it closes.
        drop(lock.file.write_all(&owner_json));
        drop(lock.file.set_len(owner_json.len() as u64));
        Ok(Self(lock))
    }

    /// Checks that the lock's path still names the locked file. Returns false if the lock file has
    /// been removed, so that it excludes no other process.
    pub fn is_still_linked(&self) -> bool {
        self.0.is_still_linked()
    }
}

/// The exclusive right to write to a session's files.
#[derive(Debug)]
pub struct AppendLock(FileLock);

impl AppendLock {
    /// Waits up to [`LOCK_TIMEOUT`] for the append lock of the session `id`.
    pub fn acquire_lock(
        store_directory: &Path,
        id: &SessionId,
        cancellation_token: Option<&CancellationToken>,
    ) -> Result<Self> {
        let limits = WaitLimits {
            timeout: LOCK_TIMEOUT,
            cancellation_token,
            cancellation_delay: APPEND_CANCELLATION_DELAY,
        };
        let lock =
            FileLock::acquire_session_lock(store_directory, id, APPEND_LOCK_SUFFIX, &limits)?;
        Ok(Self(lock))
    }

    /// Releases the lock but keeps its file, whose creation takes longer than an append.
    pub fn release_lock(mut self) -> Option<ReleasedAppendLock> {
        self.0.file.unlock().ok()?;
        self.0.is_acquired = false;
        Some(ReleasedAppendLock(self.0))
    }
}

/// The open file of an [`AppendLock`], which other processes can acquire.
#[derive(Debug)]
pub struct ReleasedAppendLock(FileLock);

impl ReleasedAppendLock {
    /// Returns `None` if another process has the lock, or has removed its file.
    pub fn try_acquire_lock(mut self) -> Option<AppendLock> {
        self.0.file.try_lock().ok()?;
        self.0.is_acquired = true;
        self.0.is_still_linked().then_some(AppendLock(self.0))
    }
}

/// The exclusive right to change data that all sessions of a store share.
#[derive(Debug)]
pub struct StoreLock {
    _lock: FileLock,
}

impl StoreLock {
    /// Locks the git objects in `snapshots/`.
    pub fn lock_snapshots(store_directory: &Path) -> Result<Self> {
        Self::acquire_lock(store_directory, ".snapshots")
    }

    /// Locks the synchronization of the store with its backup.
    pub fn lock_backup(store_directory: &Path) -> Result<Self> {
        Self::acquire_lock(store_directory, ".backup")
    }

    fn acquire_lock(store_directory: &Path, name: &str) -> Result<Self> {
        let limits = WaitLimits {
            timeout: STORE_LOCK_TIMEOUT,
            cancellation_token: None,
            cancellation_delay: Duration::ZERO,
        };
        match FileLock::try_acquire_lock(store_directory, name, &limits)? {
            Some(lock) => Ok(Self { _lock: lock }),
            None => Err(Error::StoreBusy(store_directory.to_owned())),
        }
    }
}

/// A session whose lease a running process has acquired.
#[derive(Clone, Debug)]
pub struct ActiveTurn {
    /// The leased session.
    pub session_id: SessionId,
    /// The process that runs the turn.
    pub owner: LeaseOwner,
}

impl ActiveTurn {
    /// Reads the turn that owns the lease at `path`. Returns `None` if `path` is not a lease file,
    /// or was left behind by a crash.
    fn from_lease_file(path: &Path) -> Option<Self> {
        let file_name = path.file_name()?.to_str()?;
        let session_id = file_name.strip_suffix(LEASE_SUFFIX)?.parse().ok()?;
        let Err(TryLockError::WouldBlock) = File::open(path).ok()?.try_lock_shared() else {
            return None;
        };
        let owner = LeaseOwner::read_owner(path)?;
        Some(Self { session_id, owner })
    }
}

/// Lists the turns that are running in the store, oldest first.
pub fn list_active_turns(store_directory: &Path) -> Vec<ActiveTurn> {
    let mut turns: Vec<_> = disk::iter_readable_entries(&store_directory.join(LOCK_DIRECTORY_NAME))
        .filter_map(|entry| ActiveTurn::from_lease_file(&entry.path()))
        .collect();
    turns.sort_by_key(|turn| turn.owner.since_ms);
    turns
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::test_support::{AUTHOR, parse_id};

    fn try_acquire_lease(store_directory: &Path) -> Result<Lease> {
        Lease::acquire_lock(
            store_directory,
            &parse_id("main"),
            AUTHOR,
            Duration::ZERO,
            /* cancellation_token */ None,
        )
    }

    #[test]
    fn second_lease_fails_and_names_owner() {
        let temp_dir = tempfile::tempdir().unwrap();
        let _lease = try_acquire_lease(temp_dir.path()).unwrap();
        assert_matches!(
            try_acquire_lease(temp_dir.path()),
            Err(Error::Busy { owner: Some(owner), .. }) if owner.author == AUTHOR
        );
    }

    #[test]
    fn lease_does_not_block_append_lock() {
        let temp_dir = tempfile::tempdir().unwrap();
        let _lease = try_acquire_lease(temp_dir.path()).unwrap();
        assert_matches!(
            AppendLock::acquire_lock(
                temp_dir.path(),
                &parse_id("main"),
                /* cancellation_token */ None
            ),
            Ok(_)
        );
    }

    #[test]
    fn released_append_lock_neither_takes_nor_removes_lock_of_another_owner() {
        let temp_dir = tempfile::tempdir().unwrap();
        let acquire_lock = || {
            let id = parse_id("main");
            AppendLock::acquire_lock(temp_dir.path(), &id, /* cancellation_token */ None).unwrap()
        };
        let released_lock = acquire_lock().release_lock().unwrap();
        let other_lock = acquire_lock();
        assert!(released_lock.try_acquire_lock().is_none());
        assert!(other_lock.0.is_still_linked());

        let released_lock = other_lock.release_lock().unwrap();
        drop(acquire_lock());
        assert!(released_lock.try_acquire_lock().is_none());

        let released_lock = acquire_lock().release_lock().unwrap();
        let lock = released_lock.try_acquire_lock().unwrap();
        let path = lock.0.path.clone();
        drop(lock.release_lock());
        assert!(!path.exists());
    }

    #[test]
    fn dropped_lease_leaves_no_file() {
        let temp_dir = tempfile::tempdir().unwrap();
        drop(try_acquire_lease(temp_dir.path()).unwrap());
        assert_eq!(
            fs::read_dir(temp_dir.path().join(LOCK_DIRECTORY_NAME))
                .unwrap()
                .count(),
            0
        );
    }

    #[test]
    fn removed_lease_does_not_remove_its_replacement() {
        let temp_dir = tempfile::tempdir().unwrap();
        let removed_lease = try_acquire_lease(temp_dir.path()).unwrap();
        fs::remove_dir_all(temp_dir.path().join(LOCK_DIRECTORY_NAME)).unwrap();
        let replacement_lease = try_acquire_lease(temp_dir.path()).unwrap();
        assert!(!removed_lease.is_still_linked());
        drop(removed_lease);
        assert!(replacement_lease.is_still_linked());
    }

    #[test]
    fn unlocked_lease_file_is_not_an_active_turn() {
        let temp_dir = tempfile::tempdir().unwrap();
        let lease = try_acquire_lease(temp_dir.path()).unwrap();
        fs::copy(&lease.0.path, lease.0.path.with_file_name("crashed.lease")).unwrap();
        let ids: Vec<_> = list_active_turns(temp_dir.path())
            .into_iter()
            .map(|turn| turn.session_id)
            .collect();
        assert_eq!(ids, [parse_id("main")]);
    }
}
