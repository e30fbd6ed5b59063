//! The sessions of other coding agents: a read-only [`Source`](harness_session::Source) for each
//! format, and writers that convert a session to such a format.
//!
//! The crate reads no environment variable. Callers pass home directories and variables as values.
//!
//! ```
//! use harness_core::{Event, Record, Variables};
//! use harness_interop::handoff::{HandoffTarget, write_handoff};
//! use harness_interop::{ExternalAgent, ExternalSource};
//! use harness_session::{Scope, Source};
//!
//! # let temp_dir = tempfile::tempdir()?;
//! # let home = temp_dir.path();
//! # let project = temp_dir.path();
//! let event = Event::PromptReceived { prompt: "hello there".into() };
//! let record = Record { seq: 1, timestamp_ms: 1, turn_index: Some(0), author: "ada".into(), event: event.clone() };
//! write_handoff(HandoffTarget::Codex, home, project, &mut [Ok(record)].into_iter())?;
//!
//! let codex = ExternalSource::from_home(ExternalAgent::Codex, home, &Variables::default());
//! let mut events = Vec::new();
//! for session in codex.list_sessions().flatten() {
//!     codex.read_session(&session, Scope::Full, &mut |source_record| {
//!         events.push(source_record.record.event);
//!     });
//! }
//! assert_eq!(events, [event]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agent;
mod array_items;
mod detect;
mod document_outline;
mod emitter;
mod files;
mod formats;
mod framing;
pub mod handoff;
mod home;
mod imported_usage;
mod incremental;
pub mod kept;
mod lines;
mod saved_outputs;
pub mod skills;
mod source;
mod subagents;
mod window;

pub use agent::{ExternalAgent, get_default_home};
pub use detect::{DetectedSession, detect_session, is_session_directory};
pub use source::ExternalSource;
