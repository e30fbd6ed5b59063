//! Tests of the queries, on sessions in memory and on hansard directories.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod audit;
mod blame;
mod cache;
mod catalog;
mod conversation;
mod digest;
mod search;
mod search_counts;
mod select;
mod session_index;
mod support;
mod usage;
