//! The configuration and use cases of harness, independent of any front end.
//!
//! An [`App`] is one project with its store. Each function in [`operations`] is a use case: it
//! returns a report, and sends warnings to a [`DiagnosticSink`]. Nothing here prints, reads stdin
//! or depends on the process's directory and variables, so one process can serve several projects.
//!
//! ```
//! use harness_app::operations::listing::{SessionFilter, list_sessions};
//! use harness_app::{App, AppOptions, Environment};
//! use harness_core::Variables;
//! use harness_session::ListLimit;
//!
//! # let directory = tempfile::tempdir()?;
//! let environment = Environment::new(directory.path().to_owned(), Variables::default());
//! let app = App::open_project(environment, AppOptions::default())?;
//! let listing = list_sessions(&app, SessionFilter::All, ListLimit::All)?;
//! assert!(listing.sessions.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod app;
mod author;
mod config;
mod diagnostic;
mod environment;
mod error;
mod message_uuid;
pub mod operations;
mod project_context;
mod project_files;
mod restricted_source;
pub mod selector;
mod sources;
mod store_setup;
pub mod temporary_project;
mod timeout;
mod timestamp;

pub use app::{App, AppOptions};
pub use author::{InvalidAuthor, parse_author};
pub use config::claude_flags::{ClaudeFlags, JsonArgument, read_flag_file};
pub use config::error::{ConfigError, ConfigErrorKind, ConfigLocation, ConfigWarning};
pub use config::layer::{ConfigLayer, ConfigSource, Permissions, SandboxConfig};
pub use config::loader::LoadedSettings;
pub use config::plugin::PluginDirectory;
pub use config::subagents::add_subagents;
pub use diagnostic::{Diagnostic, DiagnosticList, DiagnosticSink, Severity};
pub use environment::Environment;
pub use error::{Error, McpError, ModelListError, Result};
pub use message_uuid::format_message_uuid;
pub use sources::list_agent_names;
pub use timestamp::parse_timestamp;
