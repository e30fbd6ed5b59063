//! Detects that a file has changed, without reading it.

use std::fs::{File, Metadata};
use std::io;

use harness_os::files::{FileStatus, get_change_time_ns, get_inode};
use serde::{Deserialize, Serialize};

use crate::stable_hash::compute_stable_hash;

/// The assumed resolution of a file system that records only whole seconds, such as FAT.
const COARSE_CLOCK_TICK_MS: u64 = 2000;
const FINE_CLOCK_TICK_MS: u64 = 20;

/// Metadata that changes whenever a file does, even if its size and modification time are reset.
///
/// The listing cache depends on the field order, and a backup's origin file depends on the
/// serialized names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileFingerprint {
    inode: u64,
    size: u64,
    #[serde(rename = "changed_ns")]
    change_time_ns: u64,
    /// Whether it is a regular file.
    pub is_file: bool,
}

impl FileFingerprint {
    /// Returns the fingerprint of the file that has `metadata`.
    pub fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            inode: get_inode(metadata),
            size: metadata.len(),
            change_time_ns: get_change_time_ns(metadata).cast_unsigned(),
            is_file: metadata.is_file(),
        }
    }

    /// Returns the size of the file in bytes.
    pub fn get_size(&self) -> u64 {
        self.size
    }

    /// Whether this is the inode of `earlier`, with a larger size.
    pub fn has_grown_from(&self, earlier: &Self) -> bool {
        self.inode == earlier.inode && self.size > earlier.size
    }

    /// Reads the fingerprint of the entry `name` in the open `directory`.
    pub fn from_entry(directory: &File, name: &str) -> io::Result<Self> {
        let status = FileStatus::from_entry(directory, name)?;
        Ok(Self {
            inode: status.inode,
            size: status.size,
            change_time_ns: status.change_time_ns,
            is_file: status.is_file,
        })
    }

    /// Computes a fingerprint that changes whenever a name in any of the open `directories` does.
    pub fn from_directories(directories: &[File]) -> io::Result<Self> {
        let fingerprints = directories
            .iter()
            .map(|directory| Self::from_entry(directory, "."))
            .collect::<io::Result<Vec<_>>>()?;
        let last_change_ns = fingerprints
            .iter()
            .map(|fingerprint| fingerprint.change_time_ns)
            .max();
        Ok(Self {
            inode: compute_stable_hash(&fingerprints),
            change_time_ns: last_change_ns.unwrap_or_default(),
            ..Self::default()
        })
    }

    /// Returns this fingerprint if it is safe to cache. Returns `None` if the file changed within
    /// one clock tick of `now_ms`, because a second change in the same tick could leave the
    /// fingerprint equal.
    pub fn get_stable_fingerprint(self, now_ms: u64) -> Option<Self> {
        let tick_ms = if self.change_time_ns.is_multiple_of(1_000_000_000) {
            COARSE_CLOCK_TICK_MS
        } else {
            FINE_CLOCK_TICK_MS
        };
        (self.change_time_ns / 1_000_000 + tick_ms < now_ms).then_some(self)
    }
}
