//! The operating system APIs that `harness` needs beyond portable `std`. No other crate has
//! platform-specific code, so a port starts here.

pub mod attributes;
pub mod browser;
pub mod clipboard;
pub mod exit_monitor;
pub mod files;
pub mod git;
#[cfg(feature = "http")]
pub mod http;
pub mod launcher;
pub mod overlay;
pub mod paths;
pub mod pipeline;
pub mod process;
pub mod pseudo_terminal;
pub mod replace;
#[cfg(target_os = "macos")]
mod select;
pub mod sockets;
pub mod terminal;
pub mod watcher;
