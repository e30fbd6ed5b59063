//! Waits for input with `select`, which on macOS supports more kinds of file than `poll`.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::select::{FD_SETSIZE, FdSet, select};
use nix::sys::time::{TimeVal, TimeValLike};

/// macOS rejects a longer timeout.
const MAX_TIMEOUT: Duration = Duration::from_secs(100_000_000);

/// Whether every descriptor fits in the fixed-size set of `select`.
pub fn supports_descriptors(sources: &[impl AsFd]) -> bool {
    sources
        .iter()
        .all(|source| (source.as_fd().as_raw_fd() as usize) < FD_SETSIZE)
}

/// See [`crate::process::poll_readable`].
pub fn select_readable(sources: &[impl AsFd], timeout: Duration) -> io::Result<Vec<bool>> {
    loop {
        let mut readable_set = FdSet::new();
        for source in sources {
            readable_set.insert(source.as_fd());
        }
        let mut timeout = TimeVal::microseconds(timeout.min(MAX_TIMEOUT).as_micros() as i64);
        match select(None, &mut readable_set, None, None, &mut timeout) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        return Ok(sources
            .iter()
            .map(|source| readable_set.contains(source.as_fd()))
            .collect());
    }
}
