//! The errors that prevent a sandbox from being created.

use std::io;

use crate::policy::path_scan::ScanError;

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("rules restrict more than {max_path_count} separate paths")]
    TooManyRestrictedPaths { max_path_count: usize },
    #[error(transparent)]
    Scan(#[from] ScanError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
