//! The JSON documents of a session, and the values that are derived from them.

pub mod array_index;
pub mod array_stream;
pub mod bundle;
pub mod bundle_files;
pub mod bundle_log;
mod bundle_parser;
pub mod excerpt;
pub mod hashed_state;
pub mod incomplete;
pub mod item_list;
pub mod json;
pub mod schema;
pub mod state;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod turn_indexes;
