//! The tools that an agent can call, and the permission policy that authorizes each call.
//!
//! A [`Tool`] declares the [`Access`] that a call needs, the [`Policy`] evaluates that access, and
//! only then does the caller run the call. This crate does not depend on sessions or models.

mod access;
mod arguments;
mod builtin;
mod files;
pub mod mcp;
mod output_schema;
mod policy;
mod process;
mod project;
mod registry;
mod sandbox;
mod schema;
mod shell;
#[cfg(test)]
mod test_support;
mod tool;
mod tool_name;
mod wildcard;

pub use access::{Access, JobInput, PatchedFile};
pub use arguments::{UnknownArguments, normalize_arguments};
pub use builtin::job::JobTool;
pub use builtin::read::media::{FileContent, MediaFileError, convert_inline_media};
pub use builtin::todo::{Todo, TodoStatus};
pub use files::client::{BufferTracker, ClientFileSystem, ClientFiles};
pub use files::diff::create_unified_diff;
pub use files::snapshot::{DetectedChange, FileSnapshot, read_text_file};
pub use files::version_tracker::FileVersionTracker;
pub use files::walker::create_walker;
pub use mcp::{ServerConfig, ServerFilter, ServerSelector, ServerState};
pub use output_schema::{InvalidSchema, OUTPUT_TOOL_NAME, OutputSchema};
pub use policy::config::{
    KEPT_DIRECTORY_NAME, PolicyConfig, ProtectedStore, SandboxOptions, UserDirectories,
};
pub use policy::decision::{Confinement, Effect, PolicyDecision, ToolDenial};
pub use policy::mode::{DisabledMode, InvalidMode, Mode};
pub use policy::relocation::PolicyRelocation;
pub use policy::rule::{InvalidRule, Rule};
pub use policy::shell::scripts::find_scripts;
pub use policy::{Policy, RuleEntry};
pub use process::job::JobStatus;
pub use process::job_table::{JobExit, JobSummary, JobTable};
pub use process::runner::{ProcessExit, run_process};
pub use process::temp_directory::TempDirectory;
pub use project::{Project, ResolvedPath, find_work_tree};
pub use registry::{Registry, create_spec};
pub use sandbox::probe::SandboxUnavailable;
pub use sandbox::{SandboxBackend, remove_git_caches};
pub use schema::generate_schema;
pub use shell::command::ShellEnvironment;
pub use shell::exports::{EnvironmentFileError, quote_path_word, quote_word};
pub use shell::sandbox_notes::{SANDBOX_NOTE, has_sandbox_error, is_sandbox_note};
pub use shell::session::{ConfinedProgram, ShellSession};
pub use tool::{
    FileContext, MissingArguments, OutputSink, PlannedWrite, Tool, ToolContext, ToolError,
    ToolOutput, parse_args,
};
