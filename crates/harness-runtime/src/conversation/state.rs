//! The state that a log folds to, and the queries about it.

use std::collections::HashMap;

use harness_core::{JobRecord, Message, Workspace};
use harness_tools::FileVersionTracker;
use serde_json::Value;

use super::prompts::StoredPrompt;
use super::queue::MessageQueue;
use super::repairs::RepairHistory;
use super::tokens::estimate_message_tokens;

/// A call of the model's last reply that has no result.
#[derive(Clone, Debug)]
pub struct OpenCall {
    pub id: String,
    pub name: String,
    /// The sequence number of its `ToolInvoked` record. `None` if the call has not started.
    pub invoked_seq: Option<u64>,
}

/// The token count that the provider last reported.
#[derive(Clone, Copy, Debug)]
pub(super) struct ReportedUsage {
    /// The number of leading messages that `token_count` covers.
    pub message_count: usize,
    pub token_count: u64,
}

/// The state of a conversation after some records of its log.
#[derive(Debug, Default)]
pub struct Conversation {
    pub(super) messages: Vec<Message>,
    pub(super) queue: MessageQueue,
    pub(super) open_calls: Vec<OpenCall>,
    /// The result heading of each running call that no model made, keyed by call id.
    pub(super) result_headings: HashMap<String, String>,
    pub(super) call_ids: foldhash::HashSet<String>,
    /// The records so far were imported from another agent, and not yet resumed.
    pub(super) is_imported: bool,
    /// The working directory of an import, until the next observation of the workspace.
    pub(super) imported_directory: Option<String>,
    pub(super) last_turn_index: Option<u64>,
    pub(super) reported_usage: Option<ReportedUsage>,
    /// The author of the first prompt. Other authors' prompts are labelled with their names.
    pub first_author: Option<String>,
    /// The instructions that users have given, from which a compaction selects.
    pub(super) prompts: Vec<StoredPrompt>,
    /// The arguments of the last `Todo` call.
    pub todo_list: Option<Value>,
    /// The jobs that the model knows to be running.
    pub jobs: Vec<JobRecord>,
    /// The number of prompts, replies and tool results. Context messages are not counted.
    pub message_count: usize,
    /// The version of each file when the model last read or wrote it.
    pub read_file_versions: FileVersionTracker,
    /// Like `read_file_versions`, but also updated when the model is notified of a change.
    pub notified_file_versions: FileVersionTracker,
    /// The last observation that the model received, without its lists of files.
    pub workspace: Workspace,
    /// Whether the uncommitted files have been listed on the date of `workspace`. A later list would
    /// mostly have the model's own edits.
    pub has_listed_uncommitted_files: bool,
    /// The digest of the system prompt and tools of the last request.
    pub prefix_digest: Option<String>,
    pub repairs: RepairHistory,
}

impl Conversation {
    /// Returns the messages that are not in the queue.
    pub fn get_messages(&self) -> &[Message] {
        &self.messages
    }

    /// Lists the instructions that users have given, oldest first.
    pub fn list_prompts(&self) -> Vec<&str> {
        self.prompts
            .iter()
            .map(|prompt| prompt.get_text(&self.messages))
            .collect()
    }

    /// Returns the last user-role message, sent or queued, that starts with `prefix`.
    pub fn find_last_user_text(&self, prefix: &str) -> Option<&str> {
        let mut messages = self.messages.iter().chain(self.queue.iter_messages()).rev();
        messages.find_map(|message| match message {
            Message::User { text, .. } if text.starts_with(prefix) => Some(text.as_str()),
            _ => None,
        })
    }

    /// Returns the model of the last reply that was not imported.
    pub fn get_last_model(&self) -> Option<&str> {
        self.messages
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(reply) if reply.last_sent_seq.is_some() => Some(&*reply.model),
                _ => None,
            })
    }

    /// Returns whether any call of the last reply has succeeded.
    pub fn has_successful_result(&self) -> bool {
        let is_failure =
            |message: &&Message| matches!(message, Message::ToolResult { is_error: true, .. });
        let last_other_message = self.messages.iter().rfind(|message| !is_failure(message));
        matches!(last_other_message, Some(Message::ToolResult { .. }))
    }

    pub fn get_open_calls(&self) -> &[OpenCall] {
        &self.open_calls
    }

    pub fn contains_call_id(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    /// Returns whether a user has written a message that the model has not received.
    pub fn has_queued_prompt(&self) -> bool {
        self.queue.count_prompts() > 0
    }

    /// Returns the sequence number before that of the earliest queued message, if there is one.
    pub fn get_seq_before_queue(&self) -> Option<u64> {
        Some(self.queue.get_min_seq()?.saturating_sub(1))
    }

    /// Estimates the size of the next request from the provider's last count and later messages.
    /// Without such a count, `prefix_tokens` is the size of the system prompt and tools.
    pub fn estimate_tokens(&self, prefix_tokens: u64) -> u64 {
        let usage = self.reported_usage.unwrap_or(ReportedUsage {
            message_count: 0,
            token_count: prefix_tokens,
        });
        let later_messages = self.messages[usage.message_count..]
            .iter()
            .chain(self.queue.iter_messages());
        let later_tokens = later_messages.map(estimate_message_tokens).sum();
        usage.token_count.saturating_add(later_tokens)
    }
}
