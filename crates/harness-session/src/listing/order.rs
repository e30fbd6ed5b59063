//! Keeps listings in the order of use when the system clock is set back.
//!
//! The times in a session always come from the clock. The store's `.order` file records the latest
//! time of any turn, and gives a later sort key to each session that was written while the clock
//! was behind that time. The file only refines the order, so all errors are ignored.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use harness_core::SessionId;
use harness_core::input::CONFIG_FILE_LIMIT;
use harness_os::files::write_at;
use serde::{Deserialize, Serialize};

use crate::documents::summary::SessionSummary;
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::storage::Storage;
use crate::time::get_now_ms;

#[derive(Default, Serialize, Deserialize)]
struct OrderFile {
    latest_ms: u64,
    corrections: BTreeMap<SessionId, SortKeyCorrection>,
}

/// While a session's update time is `updated_at_ms`, it is sorted by `sort_key_ms`.
#[derive(Serialize, Deserialize)]
struct SortKeyCorrection {
    updated_at_ms: u64,
    sort_key_ms: u64,
}

impl OrderFile {
    /// Parses the order file. A corrupt `file` is treated as empty.
    fn from_file(file: &File) -> Self {
        let mut json = Vec::new();
        drop(
            file.take(CONFIG_FILE_LIMIT.max_bytes)
                .read_to_end(&mut json),
        );
        serde_json::from_slice(&json).unwrap_or_default()
    }
}

/// Records that a turn of `session` has started or ended at `updated_at_ms`.
pub fn record_turn_order(session: &SessionHandle, updated_at_ms: u64) {
    drop(update_order_file(session.get_storage(), |order| {
        let now_ms = get_now_ms();
        if now_ms < order.latest_ms {
            order.latest_ms = order.latest_ms.saturating_add(1);
            let correction = SortKeyCorrection {
                updated_at_ms,
                sort_key_ms: order.latest_ms,
            };
            order
                .corrections
                .insert(session.get_id().clone(), correction);
        } else {
            order.latest_ms = now_ms;
            order.corrections.remove(session.get_id());
        }
    }));
}

pub fn remove_from_order(storage: &Storage, deleted_ids: &[&SessionId]) {
    if disk::path_exists(&storage.find_stored_path(&get_order_path(storage))) {
        drop(update_order_file(storage, |order| {
            order.corrections.retain(|id, _| !deleted_ids.contains(&id));
        }));
    }
}

/// Applies the recorded corrections to `summaries`, which are sorted by update time.
pub fn apply_order_corrections(storage: &Storage, summaries: &mut [SessionSummary]) {
    let path = storage.find_stored_path(&get_order_path(storage));
    // Opening a named pipe would block.
    if !path.is_file() {
        return;
    }
    let Ok(file) = File::open(path) else {
        return;
    };
    drop(file.lock_shared());
    let corrections = OrderFile::from_file(&file).corrections;
    if corrections.is_empty() {
        return;
    }
    for summary in summaries.iter_mut() {
        if let Some(correction) = corrections.get(&summary.session_id)
            && correction.updated_at_ms == summary.timestamps.updated_at_ms
        {
            summary.sort_key_ms = Some(correction.sort_key_ms);
        }
    }
    summaries.sort_by_key(|summary| {
        Reverse(
            summary
                .sort_key_ms
                .unwrap_or(summary.timestamps.updated_at_ms),
        )
    });
}

fn get_order_path(storage: &Storage) -> PathBuf {
    storage.directory.join(".order")
}

fn update_order_file(storage: &Storage, update: impl FnOnce(&mut OrderFile)) -> io::Result<()> {
    let path = get_order_path(storage);
    // If only the backup has the file, its content is read from there.
    let stored_file = disk::open_read_only(&storage.find_stored_path(&path));
    let file = disk::open_or_create_file(&path)?;
    file.lock()?;
    let mut order = OrderFile::from_file(stored_file.as_ref().unwrap_or(&file));
    update(&mut order);
    let json = serde_json::to_vec(&order)?;
    write_at(&file, &json, 0)?;
    file.set_len(json.len() as u64)?;
    storage.back_up_file(&path, Durability::Buffered);
    Ok(())
}
