//! The events that a session log records.

use std::borrow::Cow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calls::UNRECORDED_RESULT_TEXT;
use crate::conversation::{Attachment, Block, Reply};
use crate::id::SessionId;
use crate::import::Import;
use crate::payload::{
    Baseline, Compaction, DecisionSource, FileVersion, JobRecord, SnapshotPhase, StopReason,
    TranscriptEntry, Workspace,
};
use crate::repair::RequestRepair;
use crate::role::Role;
use crate::serde_helpers::{StringVisitor, is_default, visit_strings};
use crate::usage::{ModelUsage, Usage};

/// One event in a session. The serialized names of variants and fields are the store format.
///
/// It serializes as `{"Name": {fields}}`, which [`Record`](crate::Record) flattens into a log line.
/// So no field may serialize as `seq`, `ts_ms`, `turn`, `by`, `type` or `hash`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The first record of every log.
    SessionStarted {
        /// The id that the session was created with.
        session_id: SessionId,
        /// The [`FORMAT_VERSION`](crate::FORMAT_VERSION) of the writer.
        format: u32,
        /// The project root, if the store is outside the project.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        project: Option<String>,
    },
    /// A turn after the first begins.
    SessionResumed {
        /// The id of the session at that time.
        session_id: SessionId,
        /// The index of the new turn.
        turn_index: u64,
        /// The project root, if the store is outside the project.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        project: Option<String>,
    },
    /// The session was forked.
    SessionForked {
        /// The session that the later records belong to.
        session_id: SessionId,
        /// The session that the earlier records were copied from.
        forked_from: SessionId,
    },
    /// The JSON files had diverged from the log, and their content was adopted.
    Baseline(Box<Baseline>),
    /// The label was set or removed.
    LabelChanged {
        /// `None` if it was removed.
        label: Option<String>,
    },
    /// The session was pinned or unpinned.
    PinChanged {
        /// The new state.
        pinned: bool,
    },
    /// Corrupt data was quarantined.
    DamageSetAside {
        /// Describes the data.
        #[serde(rename = "what")]
        description: String,
        /// The name of the file in the session directory that now contains it.
        #[serde(rename = "kept_in")]
        quarantine_file: String,
        /// Whether the hash chain was recomputed over a record that had been modified.
        #[serde(default, skip_serializing_if = "is_default")]
        was_altered: bool,
    },

    /// The conversation was reset to an earlier state.
    Rewound {
        /// The sequence number of the last record of that state.
        to_seq: u64,
        /// The index of its last turn, or `None` if it has no turns.
        to_turn: Option<u64>,
        /// The indexes of the turns removed from the transcript, in ascending order.
        #[serde(rename = "dropped")]
        removed_turn_indexes: Vec<u64>,
        /// The turns that an earlier rewind removed and this one restores.
        #[serde(rename = "restored")]
        restored_entries: Vec<TranscriptEntry>,
    },
    /// The project's files were saved as a git tree. Only version 0.1.0 wrote this event.
    SnapshotTaken {
        /// The object id of the tree.
        tree: String,
        /// Whether it precedes or follows the turn.
        #[serde(rename = "moment")]
        phase: SnapshotPhase,
    },

    /// Turns were copied from another session.
    Imported(Box<Import>),
    /// A user corrected a field of an audit event.
    Corrected {
        /// The id of the audit event.
        target_id: String,
        /// The name of the field, in the audit schema.
        field: String,
        /// The correct value.
        value: Value,
        /// The user's explanation.
        reason: String,
    },
    /// Text was removed from earlier records, and the hash chain was recomputed.
    Redacted {
        /// The number of records that changed.
        #[serde(rename = "events")]
        event_count: usize,
        /// Whether the session passed its integrity check before the redaction.
        was_intact: bool,
    },

    /// A user started a turn.
    PromptReceived {
        /// The text that the transcript records.
        prompt: String,
    },
    /// A user sent a message without starting a turn.
    MessageReceived {
        /// Sent to the model with its next request.
        text: String,
    },
    /// The runtime added text to the conversation that no user wrote.
    ContextAdded {
        /// For example, a diff to review or the output of a hook.
        text: String,
    },
    /// The workspace differs from the state that the model last received.
    WorkspaceObserved(Box<Workspace>),
    /// A job started, or the model received the exit of one.
    JobsChanged {
        /// All jobs whose exit the model has not received.
        jobs: Vec<JobRecord>,
    },
    /// The system prompt or the tool list changed, which invalidates earlier reasoning.
    PreambleChanged {
        /// The digest of the new system prompt and tool list.
        digest: String,
    },
    /// A provider rejected a request, and accepted it after a repair, which later requests retain.
    RequestRepaired(Box<RequestRepair>),
    /// A provider billed a reply that is not part of the conversation, such as a failed attempt.
    ReplyDiscarded(Box<ModelUsage>),
    /// The model replied.
    ModelReplied(Box<Reply>),
    /// A summary replaces the earlier records in the model's context.
    Compacted(Box<Compaction>),

    /// The router scored the prompt.
    RouteComputed {
        /// The number of commands and tools that it selected.
        match_count: usize,
    },
    /// The router selected a command.
    CommandMatched {
        /// The name of the command.
        name: String,
        /// The keyword score; higher is a better match.
        score: usize,
    },
    /// The router selected a tool.
    ToolMatched {
        /// The name of the tool.
        name: String,
        /// The keyword score; higher is a better match.
        score: usize,
    },
    /// A command starts.
    CommandInvoked {
        /// The name of the command.
        name: String,
    },
    /// A command ended.
    CommandCompleted {
        /// The name of the command.
        name: String,
        /// False if the command failed.
        #[serde(rename = "handled")]
        is_success: bool,
        /// Its report, or its error message.
        message: String,
    },

    /// A hook ran.
    HookRan {
        /// The hook event that triggered it, such as `PreToolUse`.
        #[serde(rename = "point")]
        hook_event: String,
        /// Its command line.
        command: String,
        /// Describes how its process ended.
        #[serde(rename = "ending")]
        exit_description: String,
        /// The hook's reason, if it blocked the operation.
        #[serde(rename = "blocked", default, skip_serializing_if = "Option::is_none")]
        block_reason: Option<String>,
    },
    /// A hook changed the file that a call had just written.
    FileRewritten {
        /// The version after the hook.
        file: FileVersion,
        /// The hook's change, which is sent to the model.
        diff: String,
    },
    /// A user approved all calls that match a rule. Reading this record grants no permission.
    RuleGranted {
        /// The permission rule.
        rule: String,
        /// Whether the rule was saved for later sessions.
        #[serde(rename = "always")]
        is_persistent: bool,
    },
    /// A call was denied. This event is its result.
    PermissionDenied {
        /// The name of the tool.
        #[serde(rename = "subject")]
        tool_name: String,
        /// The explanation that the model receives.
        reason: String,
        /// The id of the call.
        call_id: String,
        /// What denied it.
        decided_by: DecisionSource,
    },
    /// A call was allowed, and starts.
    ToolInvoked {
        /// The name of the tool.
        name: String,
        /// Pairs this event with its [`Self::ToolCompleted`].
        call_id: String,
        /// The arguments of the call.
        args: Value,
        /// What allowed it.
        allowed_by: DecisionSource,
    },
    /// A call ended.
    ToolCompleted {
        /// The name of the tool.
        name: String,
        /// False if the tool failed or could not run.
        #[serde(rename = "handled")]
        is_success: bool,
        /// The id of the call.
        call_id: String,
        /// The text that the model receives.
        output: String,
        /// The images that the model receives.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Attachment>,
        /// The files that the call read or wrote, in their state after it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files: Vec<FileVersion>,
        /// The change, for display. The model does not receive it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
        /// The first [`Event::MAX_CHANGED_PATHS`] paths that undo recorded as changed.
        #[serde(rename = "changed", default, skip_serializing_if = "Vec::is_empty")]
        changed_paths: Vec<String>,
        /// The usage of the model requests that the tool itself made, as `WebSearch` does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model_usage: Option<Box<ModelUsage>>,
    },

    /// A turn ended.
    TurnCompleted {
        /// Why it ended.
        #[serde(flatten, with = "crate::payload::stored_stop_reason")]
        stop_reason: StopReason,
        /// The usage of an offline turn. A model turn records its usage in each reply instead.
        #[serde(default, skip_serializing_if = "is_default")]
        estimated_usage: Usage,
        /// The message of the error that ended it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// The session file was written. Never logged, because that file refers to the last record.
    SessionPersisted {
        /// The path of the file.
        path: PathBuf,
    },
    /// The transcript file was written. Never logged.
    TranscriptPersisted {
        /// The path of the file.
        path: PathBuf,
    },
}

impl Event {
    /// The maximum number of changed paths that the result of one call lists.
    pub const MAX_CHANGED_PATHS: usize = 100;

    /// Creates a [`Self::ToolCompleted`] that has only text output.
    pub fn from_tool_result(name: &str, call_id: &str, output: String, is_success: bool) -> Self {
        Self::ToolCompleted {
            name: name.to_owned(),
            is_success,
            call_id: call_id.to_owned(),
            output,
            images: Vec::new(),
            files: Vec::new(),
            diff: None,
            changed_paths: Vec::new(),
            model_usage: None,
        }
    }

    /// Whether the event completes a call whose outcome is unknown.
    pub fn is_unrecorded_result(&self) -> bool {
        matches!(self, Self::ToolCompleted { output, .. } if output == UNRECORDED_RESULT_TEXT)
    }

    /// Frees the text, the images and the diff of a [`Self::ToolCompleted`], if the log has them.
    pub fn remove_tool_output(&mut self) {
        if !self.is_unrecorded_result()
            && let Self::ToolCompleted {
                output,
                images,
                diff,
                ..
            } = self
        {
            *output = String::new();
            *images = Vec::new();
            if let Some(diff) = diff {
                *diff = String::new();
            }
        }
    }

    /// Whether the event records that files were changed or saved for undo.
    pub fn refers_to_undo_data(&self) -> bool {
        match self {
            Self::ToolCompleted {
                changed_paths: paths,
                ..
            } => !paths.is_empty(),
            Self::SnapshotTaken { .. } => true,
            _ => false,
        }
    }

    /// Returns the tokens that this event adds to its session's total.
    pub fn get_usage(&self) -> Usage {
        match self {
            Self::TurnCompleted {
                estimated_usage, ..
            } => *estimated_usage,
            _ => self.get_model_usage().map_or_default(|(_, usage)| usage),
        }
    }

    /// Returns the model and the usage of the request that this event records, if any.
    pub fn get_model_usage(&self) -> Option<(&str, Usage)> {
        match self {
            Self::ModelReplied(reply) => Some((&reply.model, reply.usage)),
            Self::Compacted(compaction) => Some((&compaction.model, compaction.usage)),
            Self::ReplyDiscarded(model_usage)
            | Self::ToolCompleted {
                model_usage: Some(model_usage),
                ..
            } => Some((&model_usage.model, model_usage.usage)),
            _ => None,
        }
    }

    /// Returns the role and the text of a prompt, message, reply, call or result.
    pub fn get_searchable_text(&self) -> Option<(Role, Cow<'_, str>)> {
        match self {
            Self::PromptReceived { prompt: text } | Self::MessageReceived { text } => {
                Some((Role::User, text.into()))
            }
            Self::ModelReplied(reply) => match reply.blocks.as_slice() {
                [Block::Text { text, .. }] => Some((Role::Model, text.into())),
                _ => Some((Role::Model, reply.join_text().into())),
            },
            Self::ToolInvoked { args, .. } => {
                let mut strings = Vec::new();
                visit_strings(None, &mut args.clone(), &mut |_, text| {
                    strings.push(std::mem::take(text));
                });
                Some((Role::Tool, strings.join("\n").into()))
            }
            _ if self.is_unrecorded_result() => None,
            Self::ToolCompleted { output: text, .. }
            | Self::CommandCompleted { message: text, .. } => Some((Role::Tool, text.into())),
            _ => None,
        }
    }

    /// Calls `visit` for each string that could contain a secret. Opaque provider data is skipped,
    /// because it must be sent back byte for byte.
    pub fn visit_content(&mut self, visit: &mut StringVisitor<'_>) {
        match self {
            Self::PromptReceived { prompt: text }
            | Self::MessageReceived { text }
            | Self::ContextAdded { text }
            | Self::FileRewritten { diff: text, .. }
            | Self::CommandCompleted { message: text, .. }
            | Self::RuleGranted { rule: text, .. } => visit(None, text),
            Self::LabelChanged { label: text } | Self::TurnCompleted { error: text, .. } => {
                if let Some(text) = text {
                    visit(None, text);
                }
            }
            Self::HookRan {
                block_reason: optional_text,
                command: text,
                ..
            }
            | Self::ToolCompleted {
                diff: optional_text,
                output: text,
                ..
            } => {
                if let Some(optional_text) = optional_text {
                    visit(None, optional_text);
                }
                visit(None, text);
            }
            Self::PermissionDenied {
                reason, decided_by, ..
            } => {
                decided_by.visit_content(visit);
                visit(None, reason);
            }
            Self::ToolInvoked {
                args, allowed_by, ..
            } => {
                allowed_by.visit_content(visit);
                visit_strings(None, args, visit);
            }
            Self::Corrected { value, reason, .. } => {
                visit_strings(None, value, visit);
                visit(None, reason);
            }
            Self::Rewound {
                restored_entries: entries,
                ..
            } => {
                for entry in entries {
                    visit(None, entry.prompt.to_mut());
                }
            }
            Self::JobsChanged { jobs } => {
                for job in jobs {
                    visit(None, &mut job.command);
                }
            }
            Self::RequestRepaired(repair) => visit(None, &mut repair.error),
            Self::WorkspaceObserved(workspace) => workspace.visit_content(visit),
            Self::Baseline(baseline) => baseline.visit_content(visit),
            Self::Compacted(compaction) => compaction.visit_content(visit),
            Self::ModelReplied(reply) => reply.visit_content(visit),
            // No wildcard: a new variant must be classified here.
            Self::SessionStarted { .. }
            | Self::SessionResumed { .. }
            | Self::SessionForked { .. }
            | Self::PinChanged { .. }
            | Self::SnapshotTaken { .. }
            | Self::Imported(_)
            | Self::Redacted { .. }
            | Self::DamageSetAside { .. }
            | Self::PreambleChanged { .. }
            | Self::ReplyDiscarded(_)
            | Self::RouteComputed { .. }
            | Self::CommandMatched { .. }
            | Self::ToolMatched { .. }
            | Self::CommandInvoked { .. }
            | Self::SessionPersisted { .. }
            | Self::TranscriptPersisted { .. } => {}
        }
    }
}
