//! The content, encoding and version of the files that tools read and write.

pub mod client;
pub mod diff;
pub mod encoding;
pub mod excerpt;
pub mod hunk;
mod indentation;
pub mod metadata;
pub mod similar_paths;
pub mod snapshot;
pub mod splice;
pub mod syntax;
pub mod version_tracker;
pub mod walker;
