//! Folds the events of a tool call into its one result.

use harness_core::text::truncate_to_line;
use harness_core::{Attachment, DecisionSource, Event, Message, get_primary_argument};
use serde_json::Value;

use super::prompts::StoredPrompt;
use super::state::Conversation;
use super::stored_text::{
    ATTACHMENT_CALL_ID_PREFIX, DENIAL_INSTRUCTION_PREFIX, USER_DENIAL_REASON,
};

const MAX_HEADING_ARGUMENT_CHARACTERS: usize = 200;

impl Conversation {
    /// Applies an event about a tool call, and ignores any other.
    pub(super) fn apply_call_event(&mut self, seq: u64, event: Event) {
        match event {
            Event::ToolInvoked {
                name,
                call_id,
                args,
                ..
            } => self.mark_call_started(seq, &name, call_id, args),
            Event::PermissionDenied {
                tool_name,
                call_id,
                reason,
                decided_by,
            } => {
                // A user's explanation is an instruction too, so it must survive a compaction.
                if matches!(decided_by, DecisionSource::User(_)) && reason != USER_DENIAL_REASON {
                    let text = format!("{DENIAL_INSTRUCTION_PREFIX}{tool_name} call] {reason}");
                    self.prompts.push(StoredPrompt::Text(text));
                }
                if call_id.starts_with(ATTACHMENT_CALL_ID_PREFIX) {
                    let text = format!(
                        "[A {tool_name} call that came with the prompt was denied: {reason}]"
                    );
                    self.queue.push_context(seq, text);
                }
                self.add_error_result(&call_id, format!("Permission denied: {reason}"));
            }
            Event::ToolCompleted {
                call_id,
                is_success,
                output,
                images,
                files,
                ..
            } => {
                for version in files {
                    self.record_file_version(version);
                }
                if let Some(heading) = self.result_headings.remove(&call_id) {
                    let text = format!("{heading}\n{output}");
                    self.queue.push_context_with_images(seq, text, images);
                } else {
                    let is_error = !is_success;
                    self.add_result(&call_id, output, is_error, images);
                }
            }
            _ => {}
        }
    }

    fn mark_call_started(&mut self, seq: u64, name: &str, call_id: String, args: Value) {
        if let Some(call) = self.open_calls.iter_mut().find(|call| call.id == call_id) {
            call.invoked_seq = Some(seq);
        } else {
            let argument = get_primary_argument(&args).unwrap_or_default();
            let argument = truncate_to_line(argument, MAX_HEADING_ARGUMENT_CHARACTERS);
            let heading = format!("[Output of {name} {argument}]");
            self.result_headings.insert(call_id, heading);
        }
        if name == "Todo" {
            self.todo_list = Some(args);
        }
    }

    pub(super) fn add_error_result(&mut self, call_id: &str, output: String) {
        let is_error = true;
        self.add_result(call_id, output, is_error, Vec::new());
    }

    /// Closes the open call `call_id`. A result for any other id is ignored.
    fn add_result(
        &mut self,
        call_id: &str,
        mut output: String,
        is_error: bool,
        images: Vec<Attachment>,
    ) {
        let Some(index) = self.open_calls.iter().position(|call| call.id == call_id) else {
            return;
        };
        if output.trim().is_empty() {
            output = "(no output)".into();
        }
        self.message_count += 1;
        self.messages.push(Message::ToolResult {
            call_id: self.open_calls.remove(index).id,
            output,
            is_error,
            images,
        });
    }
}
