//! Recognizes a log that has only been appended to, without parsing its earlier content.
//!
//! No metadata distinguishes an append from an edit that an append follows, so the earlier content
//! is hashed. That is many times faster than parsing it.

use std::fs::File;
use std::path::Path;

use harness_os::files::read_at;
use harness_session::FileFingerprint;

use super::file::compute_checksum;

const BLOCK_BYTES: usize = 64 << 10;

/// Computes a checksum of the first `prefix_bytes` of the log at `path`.
///
/// Returns `None` if the log no longer has `fingerprint`, or if a read cannot start at
/// `prefix_bytes`: within a line, or in a file that is compressed or has a byte order mark.
pub fn compute_prefix_checksum(
    path: &Path,
    fingerprint: FileFingerprint,
    prefix_bytes: u64,
) -> Option<u64> {
    let file = File::open(path).ok()?;
    let read_byte = |offset| {
        let mut byte = [0];
        read_at(&file, &mut byte, offset).ok().map(|()| byte[0])
    };
    if read_byte(0)? != b'{' || read_byte(prefix_bytes.checked_sub(1)?)? != b'\n' {
        return None;
    }
    let mut buffer = vec![0; BLOCK_BYTES];
    let mut checksum = 0;
    for offset in (0..prefix_bytes).step_by(BLOCK_BYTES) {
        let block = &mut buffer[..(prefix_bytes - offset).min(BLOCK_BYTES as u64) as usize];
        read_at(&file, block, offset).ok()?;
        checksum = compute_checksum((checksum, &*block));
    }
    (FileFingerprint::from_metadata(&file.metadata().ok()?) == fingerprint).then_some(checksum)
}
