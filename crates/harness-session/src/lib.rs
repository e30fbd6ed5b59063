//! The session store: an append-only log for each session, and two JSON files derived from it.
//!
//! A [`Store`] lists, resolves and creates sessions, and a [`SessionHandle`] reads one. An
//! [`ExclusiveWriter`] writes a turn, and an [`Appender`] adds events while another process does.
//! All other changes are functions in [`operations`].
//!
//! ```
//! use harness_core::{Event, SessionId, StopReason, Usage};
//! use harness_session::{Store, TurnTarget, TurnRequest};
//!
//! # let temp_dir = tempfile::tempdir()?;
//! let store = Store::new(temp_dir.path().join(".sessions"));
//! let id = SessionId::generate_id();
//! let mut writer = store.open_turn(TurnRequest {
//!     target: &TurnTarget::New,
//!     new_id: &id,
//!     label: None,
//!     author: "ada",
//!     prompt: "hello there".into(),
//!     cancellation_token: None,
//! })?;
//! writer.finish_turn(Event::TurnCompleted {
//!     stop_reason: StopReason::Completed,
//!     estimated_usage: Usage::from_word_count("hello there"),
//!     error: None,
//! })?;
//!
//! let session = store.get_session(&id);
//! assert_eq!(session.read_document()?.messages, ["hello there"]);
//!
//! // The log records the author of each event.
//! let mut prompts = Vec::new();
//! session.visit_records(|record| {
//!     if let Event::PromptReceived { prompt } = record.event {
//!         prompts.push(format!("{}: {prompt}", record.author));
//!     }
//! })?;
//! assert_eq!(prompts, ["ada: hello there"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backup;
mod bounded_read;
mod documents;
mod error;
mod handle;
mod identity;
mod label;
pub mod layout;
mod lease_owner;
mod list_limit;
mod listing;
mod log;
pub mod operations;
mod problem;
mod redaction_pattern;
mod selector;
mod source;
mod spill;
mod stable_hash;
mod storage;
mod store;
#[cfg(test)]
mod test_support;
mod time;
mod undo;
mod user_key;
mod view;
mod write;

pub use backup::origin::BackedUpLocation;
pub use bounded_read::BoundedRead;
pub use documents::array_index::ArrayItem;
pub use documents::array_stream::StreamParser;
pub use documents::bundle::Bundle;
pub use documents::excerpt::{EntrySelection, IndexedTranscript};
pub use documents::item_list::ItemList;
pub use documents::schema::{SessionDocument, Timestamps, Transcript};
pub use documents::state::SessionState;
pub use documents::summary::{SessionHeader, SessionSummary};
pub use documents::turn_indexes::{TurnIndexGap, TurnIndexes};
pub use error::{
    BundleError, CorruptSession, Error, MissingTurn, RedactionError, Result, UndoDataError,
};
pub use handle::SessionHandle;
pub use identity::{IdFile, Repository, is_same_path};
pub use label::parse_label;
pub use layout::fingerprint::FileFingerprint;
pub use layout::lock::ActiveTurn;
pub use layout::names::SessionFile;
pub use lease_owner::LeaseOwner;
pub use list_limit::ListLimit;
pub use listing::resolve::{AccessMode, SelectorResolution};
pub use listing::scan::Listing;
pub use listing::search::{PromptQuery, SearchHit};
pub use log::context::ContextReader;
pub use log::rewound::{RewindFilter, remove_rewound_records};
pub use operations::diff::ProjectChanges;
pub use operations::metadata::{AppendReport, LabelChange};
pub use operations::prune::{PruneMode, PrunedSessions};
pub use operations::recording::{ChangeRecorder, Recording};
pub use operations::redaction::RedactionReport;
pub use operations::repair::RepairReport;
pub use operations::retention::{Age, AgeParseError, Retention};
pub use operations::rewind::RewindTarget;
pub use operations::rewind_report::{PartialTurn, RewindReport};
pub use operations::verify::IntegrityReport;
pub use problem::{Problem, ProblemCode};
pub use selector::{Selector, matches_id_fragment};
pub use source::descriptors::describe_session_file;
pub use source::incremental::{IncrementalReader, UsageCheckpoint, UsageIncrement, UsageLayout};
pub use source::interface::{
    DescriptorIterator, OmittedContent, ReadReport, Scope, SessionDescriptor, SessionMetadata,
    Source, SourceRecord, TextSearch, UsageRecord,
};
pub use source::known_store::{KnownStore, StoreLocation};
pub use source::lineage::RelatedSession;
pub use source::records::read_session_records;
pub use source::store_source::StoreSource;
pub use source::subagents::{list_subagent_sessions, read_records_with_subagents};
pub use spill::SpillBuffer;
pub use stable_hash::compute_stable_hash;
pub use store::Store;
pub use time::{get_now_ms, to_timestamp};
pub use undo::file_diff::FileDiff;
pub use undo::file_edits::{FileEdit, RecordedContent, SavedContent};
pub use undo::plan::{FileAction, FileStep};
pub use undo::recorder::{RecordedChanges, RecordingScope};
pub use undo::states::entry_writer::CopyMode;
pub use undo::states::project_copy::ProjectCopy;
pub use undo::states::relocation::PathRelocator;
pub use undo::states::sequence::{SessionStates, StateStep, StepKind};
pub use user_key::{create_user_masker, read_or_create_key};
pub use view::{ConvertedSession, SessionView, SessionViewBuilder};
pub use write::appender::Appender;
pub use write::exclusive_writer::ExclusiveWriter;
pub use write::spool::{Spool, SpoolOutput};
pub use write::turn::{TurnRequest, TurnTarget};
