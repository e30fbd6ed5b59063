//! Finds the project's files in git's packs, so that the baseline does not need to copy them.
//!
//! ```text
//! file status -> git's index -> object id -> pack index -> offset in a pack
//! ```
//!
//! A pack stays readable through its open file after `git gc` or `rm -rf .git`, which a loose
//! object does not. The content is copied into the journal as soon as a call changes the file, so
//! a rewind never depends on git.

mod delta;
mod encoding;
pub mod file_locator;
mod filter_query;
mod git_index;
pub mod pack;
mod pack_index;
#[cfg(test)]
mod tests;
