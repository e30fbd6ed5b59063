//! The names of the files in a store, and the primitives that create and lock them.
//!
//! ```text
//! .sessions/
//!   <id>.json  <id>.transcript.json  <id>.events.jsonl   see SessionFile
//!   <id>/         long tool outputs, quarantined files and the sessions of subagents
//!   snapshots/    undo data
//!   .locks/       lock files, and files that are about to be renamed into place
//! ```

pub(crate) mod directory;
pub(crate) mod disk;
pub(crate) mod fingerprint;
pub(crate) mod link_monitor;
pub(crate) mod lock;
pub(crate) mod names;

pub use self::names::{
    BACKUPS_DIRECTORY_NAME, LOCK_DIRECTORY_NAME, OUTPUT_FILE_PREFIX, SNAPSHOTS_DIRECTORY_NAME,
    STORE_DIRECTORY_NAME, SessionFile,
};
