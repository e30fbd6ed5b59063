//! Queries over session records: the audit, digests, search, usage and blame.
//!
//! This crate does not parse any agent's log format except the audit's own. Sessions come from a
//! [`Source`](harness_session::Source).
//!
//! ```
//! use harness_core::SessionId;
//! use harness_history::{Catalog, SessionFilter, SearchPattern, search_sessions};
//! use harness_session::{Source, Store, StoreSource, TurnTarget, TurnRequest};
//!
//! # let temp_dir = tempfile::tempdir()?;
//! # let project = temp_dir.path().to_owned();
//! let store = Store::new(project.join(".sessions"));
//! store.open_turn(TurnRequest {
//!     target: &TurnTarget::New,
//!     new_id: &SessionId::generate_id(),
//!     label: None,
//!     author: "ada",
//!     prompt: "fix the login".into(),
//!     cancellation_token: None,
//! })?;
//!
//! let source = StoreSource::from_store(store.clone(), project);
//! let catalog = Catalog::new([&source as &dyn Source]);
//! let pattern = SearchPattern::from_literal("LOGIN")?;
//! let filter = SessionFilter::default();
//! let hits = search_sessions(&catalog, &pattern, None, &filter, store.get_masker());
//! assert_eq!(hits[0].header.title, "fix the login");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod audit;
mod blame;
mod cache;
mod catalog;
mod conversation;
mod diagnostics;
mod digest;
mod export;
mod json_text;
mod origin;
mod parallel;
mod recorded_turns;
mod retained_records;
mod search;
mod select;
mod session_index;
mod session_text;
mod source_session;
mod time;
mod usage;
mod written_paths;

pub use blame::blame_file;
pub use blame::file_write::FileWrite;
pub use blame::lines::blame_lines;
pub use blame::lines::git_file::GitFile;
pub use blame::lines::report::{BlamedLine, LineAuthor, LineGroup, group_line_ranges};
pub use cache::SummaryCache;
pub use catalog::{Catalog, SessionFilter, SessionListing};
pub use conversation::{Conversation, SessionOutline, read_outline};
pub use diagnostics::ReadDiagnostics;
pub use digest::{CallStatus, CallSummary, Digest, DigestOptions, Quote, create_digest};
pub use export::{ExportFormat, ExportOptions, export_all_sessions, export_session};
pub use origin::{AgentKind, Author};
pub use recorded_turns::{
    ActionKind, CallOutput, CallResult, RecordedAction, RecordedCall, RecordedTurn, SessionTurns,
    TurnCollector, TurnLocation, visit_session_turns,
};
pub use search::pattern::SearchPattern;
pub use search::{SearchHit, Snippet, search_sessions};
pub use select::{SelectError, SessionRequest, find_session};
pub use session_index::{IndexEntry, LastExchange, SessionIndex};
pub use session_text::{TextItem, TextKind, TextSelection, read_text_items};
pub use source_session::{SessionHeader, SourceSession};
pub use time::format_iso_time;
pub use usage::compute_usage;
pub use usage::prices::PriceList;
pub use usage::report::{UsageGrouping, UsageReport, UsageRow, UsageTotals};
pub use written_paths::RequestedWrites;
