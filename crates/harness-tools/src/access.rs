//! The resources that a tool call needs, in the terms that the policy evaluates.

use harness_core::JobRecord;
use serde_json::Value;

use crate::project::ResolvedPath;

/// The resource that a call reads, writes or runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// The call uses only the state of the conversation.
    None,
    /// The call reads this file, or this directory recursively.
    Read(ResolvedPath),
    /// The call writes this file.
    Write(ResolvedPath),
    /// The call applies a patch, which writes or removes each of these files.
    Patch(Vec<PatchedFile>),
    /// The call runs a shell command line.
    Shell {
        /// The source text that is passed to `bash -c`.
        line: String,
        /// Whether the model asked to run `line` outside the sandbox.
        requests_unsandboxed: bool,
    },
    /// The call writes to the standard input of a job.
    JobInput(JobInput),
    /// The call waits for a command that has outlived its timeout, and may still change files.
    JobWait,
    /// The call starts a subagent, whose own calls are evaluated individually.
    Delegate {
        /// The subagent type, which `Agent(name)` rules match.
        agent: String,
    },
    /// The call loads the instructions of a skill.
    Skill {
        /// The skill's name, without a leading slash.
        name: String,
        /// The skill's other name, which rules also match.
        alias: Option<String>,
        /// The text that is substituted into the skill's template.
        arguments: String,
    },
    /// The call uses a resource other than local files, such as a web site or an MCP server.
    External {
        /// A verb phrase for the approval request, such as "fetches a web page".
        action_description: &'static str,
        /// The text that a rule's pattern must match. If it is empty, only a bare rule matches.
        subject: String,
    },
}

/// Text for the standard input of a job, which may run it as code.
#[derive(Clone, Debug, PartialEq)]
pub struct JobInput {
    /// The text that is written.
    pub text: String,
    /// The job, for the approval request.
    pub job: JobRecord,
    /// The shell line that started the job.
    pub job_line: String,
    /// Whether the job runs in the sandbox.
    pub is_sandboxed: bool,
}

/// One file of a patch, as the equivalent call that rules and hooks receive.
#[derive(Clone, Debug, PartialEq)]
pub struct PatchedFile {
    /// The file that is written or removed.
    pub path: ResolvedPath,
    /// `EditFile` or `WriteFile`.
    pub tool_name: &'static str,
    /// The arguments for that tool. For an update, they contain only the lines of its hunks.
    pub args: Value,
    /// Whether the file is deleted or moved away.
    pub is_removed: bool,
}

impl PatchedFile {
    /// Returns the access of the equivalent call.
    pub fn to_access(&self) -> Access {
        Access::Write(self.path.clone())
    }
}

impl Access {
    /// Lists the files that the call writes or removes, if it is a call of a file tool.
    pub fn list_written_paths(&self) -> Vec<&ResolvedPath> {
        match self {
            Self::Write(path) => vec![path],
            Self::Patch(files) => files.iter().map(|file| &file.path).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether the call can have side effects, and so must be logged durably before it starts.
    pub fn may_have_side_effects(&self) -> bool {
        match self {
            Self::None | Self::Read(_) | Self::Delegate { .. } | Self::Skill { .. } => false,
            Self::Write(_)
            | Self::Patch(_)
            | Self::Shell { .. }
            | Self::JobInput(_)
            | Self::JobWait
            | Self::External { .. } => true,
        }
    }
}
