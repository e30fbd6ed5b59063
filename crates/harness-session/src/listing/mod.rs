//! Reads that cover all sessions of a store.

pub mod cache;
pub mod order;
pub mod resolve;
pub mod scan;
pub mod search;

#[cfg(test)]
mod tests;
