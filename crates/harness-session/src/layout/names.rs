//! The file names of the store format.

use std::path::Path;

use harness_core::SessionId;

/// The name of the store within a project.
pub const STORE_DIRECTORY_NAME: &str = ".sessions";
/// The directory of lock files and staged files, within a store.
pub const LOCK_DIRECTORY_NAME: &str = ".locks";
/// The directory of undo data, within a store.
pub const SNAPSHOTS_DIRECTORY_NAME: &str = "snapshots";
/// The directory of all backups, within the user's state directory.
pub const BACKUPS_DIRECTORY_NAME: &str = "backups";
/// The start of the name of a long tool output, within a session's directory.
pub const OUTPUT_FILE_PREFIX: &str = "output-";

/// One of the files of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionFile {
    /// `<id>.json`. The session becomes visible when this file is created.
    Document,
    /// `<id>.transcript.json`
    Transcript,
    /// `<id>.events.jsonl`
    Log,
    /// `<id>/`, which contains the auxiliary files.
    Directory,
    /// `<id>.pending`: the name of the session file while the others are being created or removed.
    /// It distinguishes an unfinished operation from a log whose JSON files were lost.
    PendingMarker,
}

impl SessionFile {
    /// The regular files of a session, in the order in which a writer publishes them.
    pub(crate) const REGULAR_FILES: [Self; 3] = [Self::Log, Self::Transcript, Self::Document];

    /// The files and the directory of a published session.
    pub(crate) const PUBLISHED_FILES: [Self; 4] =
        [Self::Document, Self::Transcript, Self::Log, Self::Directory];

    /// Returns the text that follows the session id in the file name.
    pub fn get_suffix(self) -> &'static str {
        match self {
            Self::Document => ".json",
            Self::Transcript => ".transcript.json",
            Self::Log => ".events.jsonl",
            Self::Directory => "",
            Self::PendingMarker => ".pending",
        }
    }

    /// Returns the name of this file for the session `id`.
    pub fn format_file_name(self, id: &SessionId) -> String {
        [id.as_str(), self.get_suffix()].concat()
    }

    /// Returns the session id in `file_name`, if that is the name of this kind of file.
    pub fn parse_session_id(self, file_name: &str) -> Option<SessionId> {
        file_name.strip_suffix(self.get_suffix())?.parse().ok()
    }

    /// Applies [`Self::parse_session_id`] to the last component of `path`.
    pub(crate) fn parse_session_id_from_path(self, path: &Path) -> Option<SessionId> {
        self.parse_session_id(path.file_name()?.to_str()?)
    }
}

/// Returns the name of the file with the output of the tool call that was logged at `call_seq`.
pub(crate) fn format_output_file_name(call_seq: u64) -> String {
    format!("{OUTPUT_FILE_PREFIX}{call_seq}.txt")
}

/// Whether `name` is one or two visible path components, and so stays inside a session's directory.
pub(crate) fn is_auxiliary_file_name(name: &str) -> bool {
    name.splitn(2, '/').all(|component| {
        !component.is_empty()
            && !component.starts_with('.')
            && !component.contains(['/', '\\', '\0'])
    })
}
