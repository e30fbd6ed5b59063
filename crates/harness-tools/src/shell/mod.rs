//! Builds and runs the shell commands of a session.

pub mod command;
pub mod exports;
mod fingerprint;
pub mod foreground;
pub mod sandbox_notes;
pub mod session;
mod spare;
pub mod wait;
mod waiting;
