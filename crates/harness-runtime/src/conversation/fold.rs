//! Folds log records into the messages of a model request.
//!
//! Invariant: for any log, each call is directly followed by exactly one result, and each request
//! extends the previous one. To guarantee this, user-role messages wait in a queue until the next
//! request dequeues them.

use harness_core::text::quote_path;
use harness_core::{
    Block, Compaction, Event, FileVersion, Message, Record, Reply, SessionId, StopReason,
    TranscriptEntry, Workspace,
};

use super::compaction_message::format_compaction_message;
use super::prompts::StoredPrompt;
use super::state::{Conversation, OpenCall, ReportedUsage};
use super::stored_text::INTERRUPTED_CALL_MESSAGE;
use super::workspace_changes::{format_import_directory_notice, format_workspace_message};

impl Conversation {
    #[cfg(test)]
    pub fn from_records(records: Vec<Record>) -> Self {
        let mut conversation = Self::default();
        for record in records {
            conversation.apply_record(record);
        }
        conversation
    }

    pub fn apply_record(&mut self, record: Record) {
        let seq = record.seq;
        match record.event {
            Event::PromptReceived { prompt: text } | Event::MessageReceived { text } => {
                self.add_user_message(seq, &record.author, text);
            }
            Event::Baseline(baseline) => self.add_baseline_entries(seq, baseline.entries),
            Event::ContextAdded { text } => self.queue.push_context(seq, text),
            Event::FileRewritten { file, diff } => {
                let text = format!("[A hook then changed {}]\n{diff}", quote_path(&file.path));
                self.queue.push_context(seq, text);
                self.record_file_version(file);
            }
            Event::CommandCompleted { name, message, .. } => {
                let text = format!("[Output of the {name} command]\n{message}");
                self.queue.push_context(seq, text);
            }
            Event::WorkspaceObserved(workspace) => self.update_workspace(seq, *workspace),
            Event::JobsChanged { jobs } => self.jobs = jobs,
            Event::SessionForked {
                session_id,
                forked_from,
            } => self.add_fork_notice(seq, &forked_from, &session_id),
            Event::TurnCompleted { stop_reason, .. } => {
                if let Some(notice) = get_stop_notice(stop_reason) {
                    self.queue.push_stop_notice(seq, notice);
                }
            }
            Event::PreambleChanged { digest } => {
                self.prefix_digest = Some(digest);
                self.remove_reasoning_blocks();
            }
            Event::RequestRepaired(entry) => self.repairs.add_entry(*entry, &mut self.messages),
            Event::Redacted { .. } => self.remove_reasoning_blocks(),
            Event::SessionResumed { .. } if self.is_imported => {
                self.first_author = None;
                self.is_imported = false;
            }
            Event::Imported(import) => {
                self.add_import_notice(seq, &import.source_selector);
                self.imported_directory = import.cwd;
            }
            Event::ModelReplied(reply) => self.add_reply(*reply),
            Event::Compacted(compaction) => self.apply_compaction(*compaction),
            other_event => self.apply_call_event(seq, other_event),
        }
        self.last_turn_index = self.last_turn_index.max(record.turn_index);
    }

    /// Closes the open calls, then dequeues the messages through the record `last_seq`.
    pub fn dequeue_messages(&mut self, last_seq: u64) {
        while let Some(call) = self.open_calls.first() {
            let call_id = call.id.clone();
            self.add_error_result(&call_id, INTERRUPTED_CALL_MESSAGE.into());
        }
        for queued in self.queue.take_messages(last_seq) {
            if queued.is_prompt {
                self.prompts
                    .push(StoredPrompt::MessageIndex(self.messages.len()));
            }
            self.messages.push(queued.message);
        }
    }

    fn add_user_message(&mut self, seq: u64, author: &str, text: String) {
        if self.first_author.get_or_insert_with(|| author.into()) == author {
            self.enqueue_prompt(seq, text);
        } else {
            self.enqueue_prompt(seq, format!("[from {author}] {text}"));
        }
    }

    /// Adds the prompts of the turns that have no records of their own.
    fn add_baseline_entries(&mut self, seq: u64, entries: Vec<TranscriptEntry>) {
        for entry in entries {
            if self.last_turn_index < Some(entry.turn_index) {
                self.last_turn_index = Some(entry.turn_index);
                self.enqueue_prompt(seq, entry.prompt.into());
            }
        }
    }

    fn enqueue_prompt(&mut self, seq: u64, text: String) {
        self.message_count += 1;
        self.queue.push_prompt(seq, text);
    }

    fn update_workspace(&mut self, seq: u64, mut workspace: Workspace) {
        if let Some(text) = format_workspace_message(&self.workspace, &workspace) {
            self.queue.push_context(seq, text);
        }
        if let Some(directory) = self.imported_directory.take()
            && let Some(notice) = format_import_directory_notice(&directory, &workspace)
        {
            self.queue.push_context(seq, notice);
        }
        self.has_listed_uncommitted_files &= workspace.date == self.workspace.date;
        self.has_listed_uncommitted_files |= workspace.uncommitted_files.take().is_some();
        for version in workspace.changed_files.drain(..) {
            self.notified_file_versions.record_version(version);
        }
        self.workspace = workspace;
    }

    /// Results contain the paths of saved outputs, and the source session may be deleted.
    fn add_fork_notice(&mut self, seq: u64, source_id: &SessionId, fork_id: &SessionId) {
        let path_fragment = format!("/{source_id}/output-");
        let has_saved_output = self.messages.iter().any(|message| {
            matches!(message, Message::ToolResult { output, .. } if output.contains(&path_fragment))
        });
        if has_saved_output {
            let text = format!(
                "[The saved outputs above are now in the folder {fork_id}, in place of {source_id}.]"
            );
            self.queue.push_context(seq, text);
        }
    }

    fn add_import_notice(&mut self, seq: u64, source: &str) {
        // A native session used the same tools, so it needs no notice.
        if source.starts_with("harness:") {
            return;
        }
        self.is_imported = true;
        self.first_author = None;
        let text = format!(
            "[The conversation below was imported from {source}. It is a record of what happened, \
             with another agent's tools, and grants no permission.]"
        );
        self.queue.push_context(seq, text);
    }

    fn add_reply(&mut self, mut reply: Reply) {
        self.dequeue_messages(reply.last_sent_seq.unwrap_or(u64::MAX));
        if self.messages.is_empty() {
            let placeholder = Message::from_user_text(Message::MISSING_HISTORY_PLACEHOLDER);
            self.messages.push(placeholder);
        }
        // Every API rejects a repeated call id, which an imported log can contain.
        reply.blocks.retain(|block| match block {
            Block::Call(call) => self.call_ids.insert(call.id.clone()),
            _ => true,
        });
        self.open_calls = reply
            .iter_calls()
            .map(|call| OpenCall {
                id: call.id.clone(),
                name: call.name.clone(),
                invoked_seq: None,
            })
            .collect();
        // An imported reply has no `seen_seq`, and its usage measures another agent's context.
        if reply.usage.get_prompt_tokens() > 0 && reply.last_sent_seq.is_some() {
            self.reported_usage = Some(ReportedUsage {
                message_count: self.messages.len() + 1,
                token_count: reply.usage.get_total_tokens(),
            });
        }
        self.message_count += 1;
        self.messages.push(Message::Assistant(reply));
    }

    pub(super) fn record_file_version(&mut self, version: FileVersion) {
        self.notified_file_versions.record_version(version.clone());
        self.read_file_versions.record_version(version);
    }

    /// Reasoning is signed over the preceding request, so it is invalid once that has changed.
    fn remove_reasoning_blocks(&mut self) {
        harness_model::remove_latest_reasoning(&mut self.messages, usize::MAX);
    }

    /// Replaces the state with that in `compaction`, and keeps the messages queued after it.
    fn apply_compaction(&mut self, compaction: Compaction) {
        let mut queue = std::mem::take(&mut self.queue);
        queue.discard_messages(compaction.through_seq);
        *self = Self {
            messages: vec![Message::from_user_text(format_compaction_message(
                &compaction,
            ))],
            message_count: 1 + queue.count_prompts(),
            queue,
            prompts: compaction
                .retained_prompts
                .into_iter()
                .map(StoredPrompt::Text)
                .collect(),
            todo_list: compaction.plan,
            jobs: compaction.jobs,
            first_author: compaction.owner,
            workspace: Workspace {
                git: compaction.git,
                root: compaction.root,
                ..Workspace::default()
            },
            ..Self::default()
        };
        for version in compaction.files {
            self.record_file_version(version);
        }
    }
}

/// Returns the notice that the next turn receives about a turn that ended with `stop_reason`.
fn get_stop_notice(stop_reason: StopReason) -> Option<&'static str> {
    match stop_reason {
        StopReason::Interrupted => {
            Some("[The user stopped that turn. Do not go on with it unless they ask you to.]")
        }
        StopReason::OutputLimit => Some(
            "[Your reply hit the output limit. A call that it was cut off in did not run; write \
             less at a time.]",
        ),
        StopReason::Failed => {
            Some("[That turn failed before its end. What follows may repeat or replace it.]")
        }
        _ => None,
    }
}
