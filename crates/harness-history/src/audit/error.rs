//! The errors of the audit.

use std::io;
use std::path::{Path, PathBuf};

/// A failure to load or replay a session.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    /// A file or directory could not be read or removed.
    #[error("{}: {source}", .path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The error of the operating system.
        source: io::Error,
    },
    /// The user filter of a replay matches no author.
    #[error(
        "{user} wrote no message or correction in this session; its users are: {}",
        .known_users.join(", ")
    )]
    UnknownUser {
        /// The requested user id.
        user: String,
        /// The authors of the session's messages and corrections, sorted.
        known_users: Vec<String>,
    },
    /// A new correction would not be applied.
    #[error("cannot correct that: {0}")]
    InvalidCorrection(#[from] CorrectionError),
}

impl AuditError {
    pub(super) fn from_io_error(path: &Path, source: io::Error) -> Self {
        Self::Io {
            path: path.to_owned(),
            source,
        }
    }
}

/// The reason that a correction is not applied. A replay prints it as `not_applied`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CorrectionError {
    /// No event has the target id.
    #[error("there is no such event")]
    UnknownTarget,
    /// The target is itself a correction.
    #[error("a correction cannot be corrected")]
    TargetIsCorrection,
    /// The schema defines no payload fields for the type of the target.
    #[error("that event has nothing to correct; `replay` shows the ids of those that do")]
    TargetHasNoFields,
    /// The field is not a payload field of the target.
    #[error("the event has no field `{field}`; its fields are: {}", .known_fields.join(", "))]
    UnknownField {
        /// The requested field name.
        field: String,
        /// The payload fields of the target.
        known_fields: Vec<&'static str>,
    },
    /// The field stores message ids, and the value has another type.
    #[error("`{field}` must be null or a list of ids, as strings")]
    InvalidIdList {
        /// The requested field name.
        field: &'static str,
    },
    /// The file changed after it was indexed.
    #[error("the correction can no longer be read")]
    Unreadable,
}
