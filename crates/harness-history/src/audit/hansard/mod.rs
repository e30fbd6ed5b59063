//! Reads and prunes hansard's files, and writes its JSON output.
//!
//! A hansard session is a directory with one `*.jsonl` segment file for each writer.

pub mod prune;
pub mod reader;
pub mod source;
pub mod writer;
