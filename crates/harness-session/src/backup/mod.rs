//! A second copy of a store, outside the work tree, where `git clean` cannot remove it.
//!
//! The backup has the layout of a store, and its files are hard links where possible. Readers use
//! it for each file that the store lacks, and writers first restore such files.
//!
//! Invariant: a failure to update the backup is only a warning. A failure to restore from it or to
//! remove from it is an error.

pub mod files;
pub mod origin;
pub mod replica;
