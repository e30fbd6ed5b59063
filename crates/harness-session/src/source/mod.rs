//! The interface through which the sessions of any agent are read, and its native implementation.

pub mod descriptors;
pub mod incremental;
pub mod interface;
pub mod known_store;
pub mod lineage;
mod outputs;
mod prefilter;
pub mod records;
pub mod store_source;
pub mod subagents;
mod usage;

#[cfg(test)]
mod tests;
