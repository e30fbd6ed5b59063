//! Undo data: records what each tool call changes in files, and reverts it.
//!
//! ```text
//! tool call -> recorder (and tracker) -> journal -> history -> diff | plan -> restore
//! ```

mod additional_directory;
mod baseline;
mod blobs;
pub mod checkpoint_thread;
mod content_reader;
pub mod file_diff;
pub mod file_edits;
pub mod file_state;
mod git_objects;
mod git_snapshots;
mod git_tree_diff;
pub mod history;
pub mod history_reader;
mod ignore_rules;
mod ignored_groups;
pub mod journal;
pub mod lifecycle;
mod named_files;
mod only_copies;
mod packed;
mod placeholders;
pub mod plan;
pub mod recorder;
pub mod redaction;
mod refresh;
pub mod restore;
mod revert;
mod running_span;
mod scan;
mod scan_schedule;
mod signature;
pub mod states;
mod tracker;
#[cfg(test)]
mod tracker_tests;
