//! Sends requests to the model, and streams their progress to the front end.

use std::collections::HashSet;

use harness_core::{
    Block, CancellationToken, Event, Message, ModelUsage, Repair, Reply, ReplyEnd, RequestRepair,
    SessionId, Usage,
};
use harness_model::{Client, Error as ModelError, Progress, RepairContext, RepairedReply, Request};
use harness_secrets::Masker;

use super::compactor::{Summarizer, SummaryRequest};
use super::log::TurnLog;
use super::request_prefix::RequestPrefix;
use crate::conversation::state::Conversation;
use crate::conversation::stored_text::trim_trailing_denials;
use crate::diagnostic::Diagnostic;
use crate::event::EventKind;
use crate::event_sink::EventSink;
use crate::live_output::ReasoningStream;

pub struct ModelRequester<'a> {
    pub client: &'a mut Client,
    /// The key of the provider's prompt cache.
    pub session_id: &'a SessionId,
    pub masker: &'a Masker,
    pub events: &'a EventSink,
    pub cancellation: &'a CancellationToken,
    /// What the requests so far have left to be logged.
    pub pending_events: Vec<Event>,
}

impl ModelRequester<'_> {
    /// Returns the context window in tokens. The server is asked for it only if a request of
    /// `request_tokens` might not fit.
    pub fn get_context_window(&mut self, request_tokens: u64) -> u64 {
        self.client
            .get_context_window(request_tokens, self.cancellation)
    }

    /// Uses the context window that an overflow in `conversation` has stated, if any.
    pub fn restore_context_window(&mut self, conversation: &Conversation) {
        if let Some(window_tokens) = conversation
            .repairs
            .find_context_window(&self.format_model_name())
        {
            self.client.restore_context_window(window_tokens);
        }
    }

    pub fn format_model_name(&self) -> String {
        self.client.get_endpoint().format_qualified_model_name()
    }

    fn record_repairs(&mut self, repairs: Vec<Repair>, error: &ModelError) {
        let entry = RequestRepair {
            model: self.format_model_name(),
            error: error.to_string(),
            repairs,
        };
        self.pending_events
            .push(Event::RequestRepaired(Box::new(entry)));
    }

    /// Queues the events for the repairs or the context window in `result`.
    fn record_result(
        &mut self,
        result: Result<RepairedReply, ModelError>,
        conversation: &Conversation,
    ) -> Result<Reply, ModelError> {
        if let Err(
            error @ ModelError::ContextOverflow {
                context_window: Some(max_tokens),
                ..
            },
        ) = &result
            && conversation
                .repairs
                .find_context_window(&self.format_model_name())
                != Some(*max_tokens)
        {
            self.record_repairs(
                vec![Repair::ContextWindow {
                    max_tokens: *max_tokens,
                }],
                error,
            );
        }
        let RepairedReply { reply, repair } = result?;
        self.pending_events
            .extend(repair.map(|entry| Event::RequestRepaired(Box::new(entry))));
        Ok(reply)
    }

    /// Emits a diagnostic for each tool in `prefix` that the provider cannot accept.
    pub fn report_omitted_tools(&self, prefix: &RequestPrefix) {
        let profile = &self.client.get_endpoint().profile;
        for tool in profile.list_omitted_tools(&prefix.tools) {
            self.events.emit_diagnostic(&Diagnostic::ToolOmitted {
                name: tool.name,
                reason: tool.reason.to_string(),
            });
        }
    }

    /// Requests the next reply to the conversation in `log`.
    /// If the request is cancelled after some text has arrived, that text is the reply.
    pub fn request_reply(
        &mut self,
        prefix: &RequestPrefix,
        log: &TurnLog,
    ) -> Result<Reply, ModelError> {
        let conversation = log.get_conversation();
        let last_seq = log.get_last_seq();
        let request = Request {
            system_prompt: &prefix.system_prompt,
            tools: &prefix.tools,
            messages: conversation.get_messages(),
            cache_key: self.session_id.as_str(),
        };
        let events = self.events;
        let mut streamed_text = String::new();
        let mut reasoning = ReasoningStream::new(events, self.masker);
        let mut handle_progress = |progress: Progress<'_>| match progress {
            Progress::Text(text) => {
                reasoning.flush_text();
                streamed_text.push_str(text);
                events.emit_event(EventKind::TextDelta(text));
            }
            Progress::Reasoning(text) => reasoning.push_text(text),
            Progress::Retrying { .. } | Progress::Repairing => {
                reasoning.flush_text();
                streamed_text.clear();
                events.emit_event(EventKind::ReplyDiscarded);
                report_retry(&progress, events);
            }
        };
        events.emit_event(EventKind::RequestStarted);
        let prompts = conversation.list_prompts();
        let context = RepairContext {
            known_repairs: &conversation.repairs.list_repairs(&self.format_model_name()),
            prompts: trim_trailing_denials(&prompts),
            is_over_budget: Some(&|usages| log.get_cost_meter().is_over_budget_after(usages)),
        };
        let result = self.client.request_repaired_reply(
            request,
            context,
            self.cancellation,
            &mut handle_progress,
        );
        reasoning.flush_text();
        let mut reply = match self.record_result(result, conversation) {
            Ok(reply) => reply,
            Err(ModelError::Cancelled) if !streamed_text.is_empty() => {
                self.create_partial_reply(streamed_text)
            }
            Err(error) => {
                events.emit_event(EventKind::ReplyDiscarded);
                return Err(error);
            }
        };
        reply.last_sent_seq = Some(last_seq);
        assign_unique_call_ids(&mut reply, conversation, last_seq);
        self.remove_secret_reasoning(&mut reply);
        Ok(reply)
    }

    /// Signed reasoning cannot be masked. If it is removed before any request contains it, later
    /// signatures remain valid. A block is signed over those before it, so all are removed.
    fn remove_secret_reasoning(&self, reply: &mut Reply) {
        let has_secret = |block: &Block| matches!(block, Block::Opaque(value) if !self.masker.mask_value(&mut value.clone()).is_empty());
        if reply.blocks.iter().any(has_secret) {
            reply.remove_reasoning_blocks();
        }
    }

    fn create_partial_reply(&self, text: String) -> Reply {
        let endpoint = self.client.get_endpoint();
        Reply {
            blocks: vec![Block::from_text(text)],
            end: ReplyEnd::Interrupted,
            ..Reply::new(endpoint.format_qualified_model_name(), endpoint.api)
        }
    }
}

impl Summarizer for ModelRequester<'_> {
    fn get_window_tokens(&mut self) -> u64 {
        // The largest request forces the client to determine the actual window.
        self.get_context_window(u64::MAX)
    }

    fn request_summary(
        &mut self,
        request: SummaryRequest<'_>,
        conversation: &Conversation,
    ) -> Result<Reply, ModelError> {
        let request = Request {
            system_prompt: request.system_prompt,
            tools: request.tools,
            messages: request.messages,
            cache_key: self.session_id.as_str(),
        };
        // The instruction, with the transcript if it has one, must not be omitted.
        let instruction = match request.messages.last() {
            Some(Message::User { text, .. }) => Some(text.as_str()),
            _ => None,
        };
        let mut handle_progress = |progress: Progress<'_>| report_retry(&progress, self.events);
        let context = RepairContext {
            known_repairs: &conversation.repairs.list_repairs(&self.format_model_name()),
            prompts: instruction.as_slice(),
            is_over_budget: None,
        };
        let result = self.client.request_repaired_reply(
            request,
            context,
            self.cancellation,
            &mut handle_progress,
        );
        self.record_result(result, conversation)
    }

    fn omit_rejected_texts(
        &mut self,
        conversation: &Conversation,
        prompts: &[&str],
        error: &ModelError,
    ) -> Result<bool, ModelError> {
        let context = RepairContext {
            known_repairs: &conversation.repairs.list_repairs(&self.format_model_name()),
            prompts,
            is_over_budget: None,
        };
        let repairs = self.client.find_text_repairs(
            conversation.get_messages(),
            context,
            self.cancellation,
            &mut |progress| report_retry(&progress, self.events),
        )?;
        if repairs.is_empty() {
            return Ok(false);
        }
        self.record_repairs(repairs, error);
        Ok(true)
    }

    fn record_discarded_usage(&mut self, usage: Usage) {
        let model = self.format_model_name();
        self.pending_events
            .push(Event::ReplyDiscarded(Box::new(ModelUsage { model, usage })));
    }

    fn take_pending_events(&mut self) -> Vec<Event> {
        for usage in self.client.take_discarded_usages() {
            self.record_discarded_usage(usage);
        }
        std::mem::take(&mut self.pending_events)
    }
}

/// Emits a diagnostic if `progress` announces a retry.
pub fn report_retry(progress: &Progress<'_>, events: &EventSink) {
    if let Progress::Retrying {
        error,
        delay,
        retry_number,
        max_retry_count,
    } = *progress
    {
        events.emit_diagnostic(&Diagnostic::RequestRetried {
            message: error.to_string(),
            delay,
            retry_number,
            max_retry_count,
        });
    }
}

/// Replaces empty and repeated call ids. Some servers send no ids, or the same ids in each reply.
fn assign_unique_call_ids(reply: &mut Reply, conversation: &Conversation, last_seq: u64) {
    let mut reply_ids = HashSet::new();
    for (index, block) in reply.blocks.iter_mut().enumerate() {
        if let Block::Call(call) = block
            && (call.id.is_empty()
                || conversation.contains_call_id(&call.id)
                || !reply_ids.insert(call.id.clone()))
        {
            call.id = format!("call_{last_seq}_{index}");
        }
    }
}

#[cfg(test)]
mod tests {
    use harness_core::ToolCall;
    use serde_json::json;

    use super::*;
    use crate::test_support::create_reply;

    #[test]
    fn empty_and_repeated_call_ids_are_replaced() {
        let calls = ["a", "a", ""].map(|id| ToolCall::new(id, "Bash", json!({})));
        let mut reply = create_reply("text", calls);
        assign_unique_call_ids(&mut reply, &Conversation::default(), 7);
        let ids: Vec<_> = reply.iter_calls().map(|call| &call.id).collect();
        assert_eq!(ids, ["a", "call_7_2", "call_7_3"]);
    }
}
