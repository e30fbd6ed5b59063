//! Caches the session summaries of a large store in the user's cache directory.
//!
//! Each entry is validated against its file on every use, so a stale, corrupt or unwritable cache
//! only costs time. The cache contains no prompts.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use harness_core::SessionId;
use serde::{Deserialize, Serialize};

use crate::documents::summary::SessionSummary;
use crate::layout::disk;
use crate::layout::fingerprint::FileFingerprint;
use crate::storage::Storage;

/// Increment the number when the fields of any cached type change: postcard stores no names.
const CACHE_FILE_PREFIX: &str = "listing-1-";
/// With fewer sessions, reading the cache takes longer than it saves.
const MIN_CACHED_SESSION_COUNT: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListingCache {
    /// While the store's directories have this fingerprint, `entries` has the right ids.
    pub directory_fingerprint: Option<FileFingerprint>,
    pub entries: Vec<CacheEntry>,
}

/// A file name in the store that may belong to a session.
#[derive(Debug, Serialize, Deserialize)]
pub struct CacheEntry {
    pub id: SessionId,
    /// While the session file has this fingerprint, `summary` is valid.
    pub fingerprint: Option<FileFingerprint>,
    pub summary: Option<SessionSummary>,
}

/// Reads the listing cache of `storage`. Returns an empty cache if the store has none, or if it
/// cannot be read.
pub fn load_cache(storage: &Storage) -> ListingCache {
    find_cache_path(storage)
        .and_then(|path| disk::read_cache_file(&path))
        .unwrap_or_default()
}

/// Saves a `cache` that was filled from the open `directories` when they had
/// `expected_fingerprint`.
pub fn save_cache(
    storage: &Storage,
    cache: &ListingCache,
    directories: &[File],
    expected_fingerprint: FileFingerprint,
) {
    let Some(path) = find_cache_path(storage) else {
        return;
    };
    if cache.entries.len() < MIN_CACHED_SESSION_COUNT {
        drop(fs::remove_file(path));
        return;
    }
    // If the directories have changed since, the cache may contain a session that was deleted.
    if write_cache(&path, cache).is_ok()
        && FileFingerprint::from_directories(directories).ok() != Some(expected_fingerprint)
    {
        drop(fs::remove_file(path));
    }
}

/// Removes the entries of `ids`, so that the cache keeps no deleted or redacted label.
pub fn evict_sessions(storage: &Storage, ids: &[&SessionId]) {
    let Some(path) = find_cache_path(storage).filter(|path| path.exists()) else {
        return;
    };
    let evicted_ids: HashSet<_> = ids.iter().copied().collect();
    let mut cache: ListingCache = disk::read_cache_file(&path).unwrap_or_default();
    cache.directory_fingerprint = None;
    cache
        .entries
        .retain(|entry| !evicted_ids.contains(&entry.id));
    if write_cache(&path, &cache).is_err() {
        drop(fs::remove_file(path));
    }
}

fn find_cache_path(storage: &Storage) -> Option<PathBuf> {
    let cache_directory = storage.cache_directory.as_ref()?;
    let store_directory = storage.directory.canonicalize().ok()?;
    let hash = blake3::hash(store_directory.as_os_str().as_encoded_bytes()).to_hex();
    Some(cache_directory.join(format!("{CACHE_FILE_PREFIX}{}", &hash[..32])))
}

fn write_cache(path: &Path, cache: &ListingCache) -> io::Result<()> {
    disk::create_private_directories(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    disk::write_cache_file(path, cache)
}
