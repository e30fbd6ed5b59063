//! The content of a lease file.

use std::fmt;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::time::get_now_ms;

/// The process that has acquired a session's lease. It is used only in diagnostics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseOwner {
    /// The operating system's id of the process.
    pub pid: u32,
    /// The user on whose behalf the process writes.
    #[serde(rename = "by")]
    pub author: String,
    /// When the lease was acquired, in Unix milliseconds.
    pub since_ms: u64,
}

impl LeaseOwner {
    /// Parses the lease file at `path`. Returns `None` if it is missing or invalid.
    pub(crate) fn read_owner(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }
}

impl fmt::Display for LeaseOwner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elapsed_seconds = get_now_ms().saturating_sub(self.since_ms) / 1000;
        write!(
            formatter,
            "process {} ({}) has been running a turn for {elapsed_seconds} s",
            self.pid, self.author
        )
    }
}
