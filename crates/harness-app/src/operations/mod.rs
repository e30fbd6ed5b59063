//! The use cases. Each takes an [`App`](crate::App) and returns a report, whose serialization is
//! the JSON that the command line prints.

pub mod amend;
pub mod audit;
pub mod bisect;
pub mod blame;
pub mod browse;
pub mod diff;
pub mod doctor;
pub mod duplicates;
pub mod export;
pub mod handoff;
pub mod history;
pub mod import;
pub mod kept_sessions;
pub mod listing;
pub mod maintenance;
pub mod mcp;
pub mod mcp_config;
pub mod mcp_login;
pub mod metadata;
pub mod models;
pub mod offline;
pub mod prune;
pub mod read;
pub mod redact;
pub mod rerun;
pub mod rewind;
pub mod scan;
pub mod setup;
pub mod stored_sessions;
pub mod transcript;
pub mod trust;
pub mod turn;
