//! The interface that every tool implements.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use harness_core::{Attachment, CancellationToken, FileVersion, ModelUsage};
use harness_secrets::Masker;
use serde::Deserialize;
use serde_json::Value;

use crate::access::Access;
use crate::files::client::ClientFiles;
use crate::files::version_tracker::FileVersionTracker;
use crate::policy::Policy;
use crate::policy::decision::Confinement;
use crate::project::Project;
use crate::shell::session::ShellSession;

type BoxedError = Box<dyn std::error::Error + Send + Sync>;
type WriteRecorder<'a> = dyn Fn(PlannedWrite<'_>) -> io::Result<()> + 'a;

/// An operation that a model, or the router of an offline turn, can call.
pub trait Tool: Send + Sync {
    /// Returns the name that calls use. It is stored in session logs.
    fn get_name(&self) -> &str;

    /// Returns one line that listings show and that the router matches prompts against.
    fn get_summary(&self) -> &str;

    /// Returns the usage instructions that are sent to the model.
    fn get_description(&self) -> &str;

    /// Returns the JSON Schema of the arguments. See [`get_schema`](crate::get_schema).
    fn get_parameters(&self) -> Cow<'_, Value>;

    /// Whether another program defines the schema, and validates the arguments. They are then
    /// passed on exactly as the model sent them.
    fn has_external_schema(&self) -> bool {
        false
    }

    /// Returns a Lark grammar, if the only argument is the text `input`.
    fn get_input_grammar(&self) -> Option<&str> {
        None
    }

    /// Validates `args`, and returns the access that the policy must allow before the call runs.
    fn get_access(&self, args: &Value, project: &Project) -> Result<Access, ToolError>;

    /// Whether calls with [`Access::External`] have no side effects, and so can run concurrently.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Returns the diff that a call would apply, for the approval request.
    fn create_preview(
        &self,
        _args: &Value,
        _context: FileContext<'_>,
    ) -> Result<Option<String>, ToolError> {
        Ok(None)
    }

    /// Runs an authorized call, and writes its text to [`ToolContext::output`].
    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError>;

    /// Extracts the arguments of a call from the prompt of an offline turn.
    fn route_prompt(&self, _prompt: &str, _project: &Project) -> Result<Value, MissingArguments> {
        Err(MissingArguments {
            description: "arguments that only a model can supply; use `harness ask`",
        })
    }
}

/// The inputs from which a file tool computes its changes.
#[derive(Clone, Copy)]
pub struct FileContext<'a> {
    /// The project that relative paths are resolved in.
    pub project: &'a Project,
    /// Decides which paths an error may suggest.
    pub policy: &'a Policy,
    /// The version of each file that the model last read or wrote.
    pub file_versions: &'a FileVersionTracker,
    /// Masks diffs and excerpts.
    pub masker: &'a Masker,
    /// The editor's buffers, if the front end has them.
    pub client_files: Option<&'a ClientFiles>,
}

/// A change that a file tool is about to make.
#[derive(Clone, Copy)]
pub struct PlannedWrite<'a> {
    /// The absolute path of the file.
    pub path: &'a Path,
    /// The new content, or `None` if the file is deleted.
    pub content: Option<&'a [u8]>,
    /// The editor's buffer that `content` replaces, if it differs from the file on disk.
    pub unsaved_content: Option<&'a [u8]>,
}

/// The inputs and the output stream of one running call.
pub struct ToolContext<'a> {
    /// The project that relative paths are resolved in.
    pub project: &'a Project,
    /// Evaluates the accesses that are found only while the call runs, such as redirects.
    pub policy: &'a Policy,
    /// The confinement from the decision that authorized the call.
    pub confinement: Confinement,
    /// The sequence number of the call's record in the session log.
    pub call_seq: u64,
    /// The version of each file that the model last read or wrote.
    pub file_versions: &'a FileVersionTracker,
    /// The names of the environment variables that commands must not inherit.
    pub hidden_variables: &'a [String],
    /// The caller masks `output`. A tool that truncates text must mask it first, because part of a
    /// secret is not recognized.
    pub masker: &'a Masker,
    /// The jobs, sandbox and exported variables of the session.
    pub shell: &'a ShellSession,
    /// Long-running tools poll this, and return early when it is requested.
    pub cancellation: &'a CancellationToken,
    /// The model receives at most this much of `output`. The caller removes the middle of the rest.
    pub max_output_bytes: usize,
    /// The editor's buffers, if the front end has them.
    pub client_files: Option<&'a ClientFiles>,
    /// Receives each change of a file before a tool makes it. An error cancels the change.
    pub before_write: &'a WriteRecorder<'a>,
    /// The directory with the session's saved outputs, which stays readable in the sandbox.
    pub output_directory: Option<&'a Path>,
    /// Receives the text of the result. `flush` makes the text written so far durable.
    pub output: &'a mut dyn OutputSink,
}

/// The destination of a call's text.
pub trait OutputSink: Write {
    /// Like `flush`, but also makes `incomplete_line` durable. It is not part of the text, so the
    /// tool can still change it.
    fn flush_with_line(&mut self, _incomplete_line: &[u8]) -> io::Result<()> {
        self.flush()
    }
}

impl OutputSink for Vec<u8> {}

/// The result of a call, apart from the text in [`ToolContext::output`].
#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    /// Whether the call ran and reports a failure, such as a nonzero exit status.
    pub failed: bool,
    /// Images and PDFs that are sent to the model with the text.
    pub images: Vec<Attachment>,
    /// The final version of each file that the call read or wrote.
    pub files: Vec<FileVersion>,
    /// Describes the output for the user, as in `3 matches in 1 file`. It quotes no content.
    pub summary: Option<String>,
    /// The call's changes to files, as a unified diff.
    pub diff: Option<String>,
    /// The paths that undo recorded as changed by the call.
    pub changed_paths: Vec<String>,
    /// The usage of the model requests that the tool itself made.
    pub model_usage: Option<Box<ModelUsage>>,
}

/// The reason that a call did not run to completion.
///
/// The model receives only the `Display` text, so that includes the text of the source.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    /// The arguments do not match the schema, or have an invalid value.
    #[error("invalid arguments: {0}")]
    InvalidArguments(#[source] BoxedError),
    /// An operation on one file failed or was rejected.
    #[error("{path}: {source}")]
    File {
        /// The file, relative to the working directory.
        path: String,
        /// An I/O error, or the tool's reason for rejecting the operation.
        source: BoxedError,
    },
    /// An error of a type that the tool defines.
    #[error(transparent)]
    Failed(BoxedError),
    /// An I/O error that concerns no particular file, such as one from the output stream.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ToolError {
    /// Wraps `error` in [`Self::InvalidArguments`].
    pub fn from_invalid_arguments(error: impl Into<BoxedError>) -> Self {
        Self::InvalidArguments(error.into())
    }

    /// Wraps `error` in [`Self::Failed`].
    pub fn from_failure(error: impl Into<BoxedError>) -> Self {
        Self::Failed(error.into())
    }

    pub(crate) fn from_file(project: &Project, path: &Path, error: impl Into<BoxedError>) -> Self {
        Self::File {
            path: project.format_cwd_relative_path(path),
            source: error.into(),
        }
    }
}

/// The prompt of an offline turn does not contain the arguments of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{description}")]
pub struct MissingArguments {
    /// A noun phrase for the missing input, such as "the path of an existing file".
    pub description: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error("they are not a valid JSON object")]
struct NonObjectArguments;

/// Serde calls the type of a `&str` parameter "a borrowed string", which is not a JSON type.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.to_string().replace("a borrowed string", "a string"))]
struct SchemaMismatch(#[source] serde_path_to_error::Error<serde_json::Error>);

/// Deserializes the arguments of a call, which must be a JSON object.
pub fn parse_args<'a, T: Deserialize<'a>>(args: &'a Value) -> Result<T, ToolError> {
    if !args.is_object() {
        return Err(ToolError::from_invalid_arguments(NonObjectArguments));
    }
    serde_path_to_error::deserialize(args)
        .map_err(|error| ToolError::from_invalid_arguments(SchemaMismatch(error)))
}
