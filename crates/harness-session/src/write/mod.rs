//! Everything that adds to a session's files.
//!
//! Invariant: a write stages the JSON files, syncs the log, renames the transcript and then renames
//! `<id>.json`. So a full disk changes nothing, and after a crash the JSON files are at worst
//! stale. A power failure can also leave one incomplete, and the log is then read instead.

pub mod appender;
pub mod auxiliary_files;
pub mod exclusive_writer;
pub mod import;
pub mod log_file;
pub mod pending;
pub mod quarantine;
pub mod reconcile;
pub mod spool;
pub mod staging;
pub mod transaction;
pub mod transcript_time;
pub mod turn;
pub mod turn_state;

#[cfg(test)]
mod tests;
