//! The documented exit statuses.

use std::process::ExitCode;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    /// The command failed, or found corruption.
    Failure = 1,
    /// The arguments are invalid.
    Usage = 2,
    /// The turn ended before the model completed its task.
    Incomplete = 3,
    /// The user or a signal cancelled the command.
    Interrupted = 130,
}

impl ExitStatus {
    pub fn from_success_flag(is_success: bool) -> Self {
        if is_success {
            Self::Success
        } else {
            Self::Failure
        }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(status: ExitStatus) -> Self {
        Self::from(status as u8)
    }
}
