//! A session's log: an append-only file with one record per line, each hash-chained to the
//! previous.

pub mod batch;
pub mod context;
pub mod encoder;
pub mod file;
pub mod line;
mod reverse_lines;
pub mod rewound;

#[cfg(test)]
mod tests;
