//! The components of a turn, and the operations that combine them: a model turn, an offline turn, a
//! rerun and a manual compaction.

mod authorization_hooks;
pub mod authorizer;
pub mod background_task;
mod call_preparation;
pub mod call_runner;
mod checkpoint;
mod compactor;
mod components;
mod context;
pub mod context_usage;
mod continuation;
mod executor;
mod file_hooks;
mod git_status;
mod inline_attachments;
mod job_notices;
pub mod log;
pub mod manual_compaction;
mod mcp_toolset;
mod mode_notice;
mod model_loop;
pub mod model_turn;
pub mod offline;
mod output_requirement;
mod pending_context;
mod recorded_hooks;
mod repeated_failure;
pub mod request_prefix;
pub mod requester;
pub mod rerun;
mod skill_calls;
