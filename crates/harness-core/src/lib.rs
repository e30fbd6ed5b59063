//! The types that the other crates share: ids, events, and the parts of a conversation.
//!
//! Nothing here accesses a file, the network or a terminal.

mod calls;
mod cancellation;
mod conversation;
mod denial;
pub mod diff;
mod event;
mod id;
mod import;
pub mod input;
mod patch;
mod payload;
mod record;
mod repair;
mod role;
mod serde_helpers;
pub mod text;
mod usage;
mod variables;

pub use calls::{
    UNRECORDED_RESULT_TEXT, WORKING_DIRECTORY_KEY, format_primary_argument, get_primary_argument,
    get_written_paths, is_writing_tool,
};
pub use cancellation::{CancellationToken, InterruptHandler};
pub use conversation::{Api, Attachment, Block, Message, Reply, ReplyEnd, ToolCall, ToolSpec};
pub use denial::is_denial_text;
pub use event::Event;
pub use id::{InvalidSessionId, SessionId};
pub use import::{Import, ImportCursor, ImportedUsage};
pub use patch::{PATCH_TOOL_NAME, PatchHeader};
pub use payload::{
    Baseline, Compaction, DecisionSource, FileVersion, GitHead, JobRecord, SnapshotPhase,
    StopReason, TranscriptEntry, UncommittedFiles, Workspace,
};
pub use record::{AGENT_AUTHOR, Record, SUBAGENT_AUTHOR};
pub use repair::{Repair, RequestRepair};
pub use role::Role;
pub use serde_helpers::{StringVisitor, is_default, visit_strings};
pub use usage::{ModelUsage, Usage};
pub use variables::Variables;

/// The version of the store format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;
