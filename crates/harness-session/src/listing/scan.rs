//! Lists a store. A corrupt session is reported and skipped.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::sync::Arc;

use harness_core::SessionId;
use rayon::prelude::*;

use super::cache::{CacheEntry, ListingCache, load_cache, save_cache};
use super::order::apply_order_corrections;
use crate::documents::summary::SessionSummary;
use crate::error::{CorruptSession, Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::fingerprint::FileFingerprint;
use crate::layout::names::SessionFile;
use crate::storage::Storage;
use crate::time::get_now_ms;

/// With fewer sessions, starting threads takes longer than it saves.
pub const PARALLEL_LISTING_THRESHOLD: usize = 64;

/// The sessions of a store.
#[derive(Clone, Debug)]
pub struct Listing<T = SessionSummary> {
    /// The readable sessions, newest first.
    pub sessions: Vec<T>,
    /// The sessions that could not be read.
    pub corrupt_sessions: Vec<CorruptSession>,
}

/// The result of reading the session file of a stale cache entry.
enum RefreshOutcome {
    Updated,
    Corrupt(CorruptSession),
}

pub fn list_sessions(storage: &Arc<Storage>) -> Result<Listing> {
    let directories = open_directories(storage)?;
    if directories.is_empty() {
        return Ok(Listing {
            sessions: Vec::new(),
            corrupt_sessions: Vec::new(),
        });
    }
    // Each fingerprint is taken before the data that it validates is read.
    let now_ms = get_now_ms();
    let directory_fingerprint =
        FileFingerprint::from_directories(&directories).with_path(&storage.directory)?;
    let stable_fingerprint = directory_fingerprint.get_stable_fingerprint(now_ms);
    let mut cache = load_cache(storage);
    let mut is_cache_modified =
        stable_fingerprint.is_none() || cache.directory_fingerprint != stable_fingerprint;
    if is_cache_modified {
        cache = ListingCache {
            directory_fingerprint: stable_fingerprint,
            entries: list_cache_entries(storage, cache.entries)?,
        };
    }

    let refresh = |entry: &mut CacheEntry| refresh_entry(storage, entry, &directories, now_ms);
    let outcomes: Vec<_> = if cache.entries.len() < PARALLEL_LISTING_THRESHOLD {
        cache.entries.iter_mut().filter_map(refresh).collect()
    } else {
        cache.entries.par_iter_mut().filter_map(refresh).collect()
    };
    let mut corrupt_sessions = Vec::new();
    for outcome in outcomes {
        match outcome {
            RefreshOutcome::Updated => is_cache_modified = true,
            RefreshOutcome::Corrupt(corrupt_session) => corrupt_sessions.push(corrupt_session),
        }
    }
    // The cache is saved in sorted order, which makes the next sort linear.
    cache
        .entries
        .sort_by(|left, right| get_sort_key(left).cmp(&get_sort_key(right)));
    if is_cache_modified {
        save_cache(storage, &cache, &directories, directory_fingerprint);
    }
    let mut sessions: Vec<_> = cache
        .entries
        .into_iter()
        .filter_map(|entry| entry.summary)
        .collect();
    apply_order_corrections(storage, &mut sessions);
    Ok(Listing {
        sessions,
        corrupt_sessions,
    })
}

/// Opens the store's directory and its backup, if they exist.
fn open_directories(storage: &Storage) -> Result<Vec<File>> {
    let mut directories = Vec::new();
    for path in storage.list_directories() {
        directories.extend(disk::ignore_not_found(File::open(&path)).with_path(&path)?);
    }
    Ok(directories)
}

/// Returns one entry for each id that has a session file or a log, and reuses `cached_entries`.
fn list_cache_entries(
    storage: &Storage,
    mut cached_entries: Vec<CacheEntry>,
) -> Result<Vec<CacheEntry>> {
    let mut ids = HashSet::with_capacity(cached_entries.len());
    for directory in storage.list_directories() {
        let Some(entries) =
            disk::ignore_not_found(fs::read_dir(&directory)).with_path(&directory)?
        else {
            continue;
        };
        for entry in entries {
            let file_name = entry.with_path(&directory)?.file_name();
            ids.extend(file_name.to_str().and_then(parse_listed_id));
        }
    }
    cached_entries.retain(|entry| ids.remove(&entry.id));
    cached_entries.extend(ids.into_iter().map(|id| CacheEntry {
        id,
        fingerprint: None,
        summary: None,
    }));
    Ok(cached_entries)
}

fn parse_listed_id(file_name: &str) -> Option<SessionId> {
    if file_name.ends_with(SessionFile::Transcript.get_suffix()) {
        return None;
    }
    SessionFile::Document
        .parse_session_id(file_name)
        .or_else(|| SessionFile::Log.parse_session_id(file_name))
}

/// Reads the session file of `entry` again if it has changed. Returns `None` if it has not, or if
/// it is not a session.
fn refresh_entry(
    storage: &Arc<Storage>,
    entry: &mut CacheEntry,
    directories: &[File],
    now_ms: u64,
) -> Option<RefreshOutcome> {
    let file_name = SessionFile::Document.format_file_name(&entry.id);
    let fingerprint = directories
        .iter()
        .find_map(|directory| FileFingerprint::from_entry(directory, &file_name).ok());
    if fingerprint.is_some() && fingerprint == entry.fingerprint {
        return None;
    }
    entry.fingerprint = None;
    entry.summary = None;
    // Opening a named pipe would block.
    if fingerprint.is_some_and(|fingerprint| !fingerprint.is_file) {
        return None;
    }
    let session = SessionHandle::new(storage, &entry.id);
    match session.read_summary() {
        Ok(summary) => {
            entry.fingerprint =
                fingerprint.and_then(|fingerprint| fingerprint.get_stable_fingerprint(now_ms));
            entry.summary = Some(summary);
            Some(RefreshOutcome::Updated)
        }
        Err(Error::Corrupt(corrupt_session)) if !session.is_unrelated_file() => {
            Some(RefreshOutcome::Corrupt(corrupt_session))
        }
        Err(_) => None,
    }
}

/// Orders by update time and creation time, newest first, and then by id.
fn get_sort_key(entry: &CacheEntry) -> impl Ord {
    let timestamps_ms = entry.summary.as_ref().map(|summary| {
        (
            summary.timestamps.updated_at_ms,
            summary.timestamps.created_at_ms,
        )
    });
    (Reverse(timestamps_ms), &entry.id)
}
