//! The audit: replays a session's events, attributes each action to a message, and verifies that
//! the log is complete.
//!
//! The event schema is that of hansard, a Python package that logs multi-user agent sessions as
//! JSON Lines. [`read_hansard_directory`] indexes such a log, and [`convert_records`] converts any
//! other session. Both return an [`AuditIndex`], the input of [`Replay`] and [`verify_session`].

mod attribution;
mod convert;
mod corrections;
mod document;
mod error;
mod event;
mod event_order;
mod event_table;
mod field;
mod hansard;
mod index;
mod indexed_event;
mod inspect;
mod raw_line;
mod replay;
mod schema;
mod segment;
mod verify;

pub use self::attribution::report::{
    Attribution, AttributionMarker, AttributionMethod, CandidateMessage, ConfidenceLevel,
};
pub use self::convert::convert_records;
pub(crate) use self::convert::format_note;
pub use self::corrections::check_correction;
pub use self::error::{AuditError, CorrectionError};
pub use self::event::{
    Action, ActionResult, AppliedCorrection, AuditEvent, AuditPayload, Causes, Correction,
    Envelope, Message, Output, Status, TurnEnd,
};
pub use self::field::{Field, TextField};
pub use self::hansard::prune::{PruneEntry, PruneReport, UnreadableSession, prune_directory};
pub use self::hansard::reader::{list_segment_files, read_hansard_directory};
pub use self::hansard::source::HansardSource;
pub use self::hansard::writer::{write_event_json, write_replay_json};
pub use self::index::AuditIndex;
pub use self::inspect::{Inspection, NamedCount, inspect_session};
pub use self::replay::{EventIdentity, Replay, ReplayEvent, ReplayOptions, ReplayView};
pub use self::schema::EventKind;
pub use self::verify::{Verification, verify_session};
