//! The values that events carry.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::id::SessionId;
use crate::serde_helpers::{StringVisitor, is_default, visit_strings};
use crate::text::SharedText;
use crate::usage::Usage;

/// One turn of a transcript. The order of the fields is part of the stored transcript digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TranscriptEntry {
    /// Never reused or renumbered.
    pub turn_index: u64,
    /// The prompt that started the turn.
    pub prompt: SharedText,
}

/// The content of a session's JSON files. It replaces the state that earlier records fold to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// The creation time, in Unix milliseconds.
    pub created_at_ms: u64,
    /// The time of the last update, in Unix milliseconds.
    pub updated_at_ms: u64,
    /// The turns of the transcript.
    pub entries: Vec<TranscriptEntry>,
    /// The session file's messages, if they differ from the prompts of `entries`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages: Option<Vec<SharedText>>,
    /// The total usage of the session.
    pub usage: Usage,
    /// The label that the user assigned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether the session is exempt from pruning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// The parent session of a fork.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<SessionId>,
}

impl Baseline {
    pub(crate) fn visit_content(&mut self, visit: &mut StringVisitor<'_>) {
        let prompts = self.entries.iter_mut().map(|entry| &mut entry.prompt);
        let messages = self.messages.iter_mut().flatten();
        for text in prompts
            .chain(messages)
            .map(SharedText::to_mut)
            .chain(&mut self.label)
        {
            visit(None, text);
        }
    }
}

/// The summary and the state that replace a range of records in the model's context.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    /// The sequence number of the first replaced record.
    pub from_seq: u64,
    /// The sequence number of the last replaced record.
    pub through_seq: u64,
    /// The summary that the model wrote.
    pub summary: String,
    /// User messages, verbatim, so that their instructions do not depend on the summary.
    #[serde(rename = "kept_prompts")]
    pub retained_prompts: Vec<String>,
    /// The arguments of the last `Todo` call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<serde_json::Value>,
    /// The user who owns the conversation. Other users' messages are prefixed with their names.
    #[serde(rename = "speaker", default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The files that had been read or written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileVersion>,
    /// The git `HEAD` that the model last received.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitHead>,
    /// The absolute project root that the model last received.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// The jobs whose exit the model had not received.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobRecord>,
    /// The model that wrote the summary.
    pub model: String,
    /// The usage of the summary request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
}

impl Compaction {
    pub(crate) fn visit_content(&mut self, visit: &mut StringVisitor<'_>) {
        for prompt in &mut self.retained_prompts {
            visit(None, prompt);
        }
        visit(None, &mut self.summary);
        for job in &mut self.jobs {
            visit(None, &mut job.command);
        }
        if let Some(plan) = &mut self.plan {
            visit_strings(None, plan, visit);
        }
    }
}

/// A shell command that was started in the background.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    /// Starts at 1 in each process.
    pub id: usize,
    /// The command, masked and truncated to one line.
    pub command: String,
    /// The start time, in Unix milliseconds.
    pub started_ms: u64,
}

impl JobRecord {
    /// Whether both describe one job. A redaction can change a stored `command`.
    pub fn is_same_job(&self, other: &Self) -> bool {
        self.id == other.id && self.started_ms == other.started_ms
    }
}

/// The state of the workspace, as it is reported to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    /// The current date.
    pub date: String,
    /// The absolute path of the project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// The working directory, relative to `root`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The name of the permission mode. Reading it from a log grants no permission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// `None` outside a git repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitHead>,
    /// The files that changed since the model last read or wrote them.
    #[serde(rename = "changed", default, skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<FileVersion>,
    /// `None` if git was not asked for them.
    #[serde(
        rename = "uncommitted",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub uncommitted_files: Option<UncommittedFiles>,
}

impl Workspace {
    pub(crate) fn visit_content(&mut self, visit: &mut StringVisitor<'_>) {
        for entry in self
            .uncommitted_files
            .iter_mut()
            .flat_map(|files| &mut files.entries)
        {
            visit(None, entry);
        }
    }
}

/// The files that differ from the git `HEAD`, or that git does not track.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UncommittedFiles {
    /// The status and the path of each listed file, as in `modified: src/main.rs`.
    pub entries: Vec<String>,
    /// The number of further files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_count: usize,
}

/// Identifies the content of a file at one point in time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    /// Relative to the project root if the file is inside the project.
    pub path: String,
    /// The hash of the content, or `None` if the file does not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Whether the model edited the file without having read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unread: bool,
}

impl FileVersion {
    /// Creates a version whose content the model has read.
    pub fn new(path: String, digest: Option<String>) -> Self {
        Self {
            path,
            digest,
            is_unread: false,
        }
    }
}

/// The checked-out branch and commit of a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitHead {
    /// The branch name, or `HEAD` if detached.
    pub branch: String,
    /// The commit id.
    pub commit: String,
}

/// What allowed or denied a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum DecisionSource {
    /// The user with this name, in response to an approval request.
    #[serde(rename = "person")]
    User(String),
    /// The protocol client with this name, such as an editor, in response to an approval request.
    #[serde(skip)]
    Client(String),
    /// The permission mode with this name.
    Mode(String),
    /// A permission rule.
    Rule {
        /// The text of the rule.
        rule: String,
        /// Where the rule was configured.
        source: String,
    },
    /// The hook with this command line.
    Hook(String),
    /// The built-in guard with this description, which no setting overrides.
    Guard(String),
    /// The call needed approval, and there was no approver.
    #[serde(rename = "nobody")]
    NoApprover,
}

/// A client is stored as a `person` with this prefix, because a build that does not know a
/// decision source reports its line as corrupt.
const CLIENT_NAME_PREFIX: &str = "client:";

impl Serialize for DecisionSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Client(name) => {
                let stored_source = Self::User(Self::format_stored_client_name(name));
                Self::serialize(&stored_source, serializer)
            }
            _ => Self::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for DecisionSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let source = Self::deserialize(deserializer)?;
        if let Self::User(name) = &source
            && let Some(client_name) = name.strip_prefix(CLIENT_NAME_PREFIX)
        {
            return Ok(Self::Client(client_name.into()));
        }
        Ok(source)
    }
}

impl DecisionSource {
    /// The text that `Display` writes before the name of a [`Self::Client`].
    pub const CLIENT_LABEL: &str = "client ";

    /// Returns the stored name of the client `name`, as an approver or as the author of a record.
    pub fn format_stored_client_name(name: &str) -> String {
        format!("{CLIENT_NAME_PREFIX}{name}")
    }

    /// Visits the text that comes from the user's configuration or from a client.
    pub(crate) fn visit_content(&mut self, visit: &mut StringVisitor<'_>) {
        if let Self::Rule { rule: text, .. } | Self::Hook(text) | Self::Client(text) = self {
            visit(None, text);
        }
    }
}

impl fmt::Display for DecisionSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => formatter.write_str(name),
            Self::Client(name) => write!(formatter, "{}{name}", Self::CLIENT_LABEL),
            Self::Mode(mode) => write!(formatter, "mode {mode}"),
            Self::Rule { rule, source } => write!(formatter, "rule {rule} ({source})"),
            Self::Hook(command) => write!(formatter, "hook `{command}`"),
            Self::Guard(guard) => write!(formatter, "guard: {guard}"),
            Self::NoApprover => formatter.write_str("nobody to ask"),
        }
    }
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StopReason {
    /// The turn finished normally.
    Completed,
    /// The turn finished, but a call was denied because there was no approver.
    ApprovalNeeded,
    /// The turn reached its step limit.
    MaxSteps,
    /// The turn reached its cost limit.
    MaxCost,
    /// The reply was truncated at the output token limit.
    OutputLimit,
    /// The model, a content filter or a hook refused to continue.
    Refused,
    /// The user cancelled the turn.
    Interrupted,
    /// The provider or the store failed.
    Failed,
}

/// Stores [`StopReason::MaxCost`] as `max_steps` with a flag, because a build that does not know a
/// stop reason reports its line as corrupt.
pub(crate) mod stored_stop_reason {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{StopReason, is_default};

    #[derive(Serialize, Deserialize)]
    struct StoredFields {
        stop_reason: StopReason,
        #[serde(default, skip_serializing_if = "is_default")]
        is_cost_limit: bool,
    }

    pub fn serialize<S: Serializer>(reason: &StopReason, serializer: S) -> Result<S::Ok, S::Error> {
        let is_cost_limit = *reason == StopReason::MaxCost;
        let fields = StoredFields {
            stop_reason: if is_cost_limit {
                StopReason::MaxSteps
            } else {
                *reason
            },
            is_cost_limit,
        };
        fields.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StopReason, D::Error> {
        let fields = StoredFields::deserialize(deserializer)?;
        Ok(if fields.is_cost_limit {
            StopReason::MaxCost
        } else {
            fields.stop_reason
        })
    }
}

/// When a snapshot was taken, relative to its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotPhase {
    /// Before the turn changed any file.
    Before,
    /// At the end of the turn.
    After,
}
