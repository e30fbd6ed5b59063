//! Determines which messages caused each action and output.
//!
//! The first rule that applies decides: the cause that the event records, the context that its turn
//! records, the cause of the failed action that it retries, and finally the timestamps.

pub mod explainer;
mod id_map;
pub mod report;
pub mod resolver;
mod retries;
mod rules;
mod tables;
mod timeline;
