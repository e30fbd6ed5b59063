//! The model loop: requests a reply and executes its calls, until a reply has no calls.

mod added_context;

use harness_core::{AGENT_AUTHOR, CancellationToken, Event, Reply, ReplyEnd, StopReason, ToolCall};
use harness_model::Error as ModelError;
use harness_secrets::{ContinuationMasker, format_masking_notice};
use harness_tools::Mode;
use serde_json::{Value, json};

use super::call_preparation::CallPreparation;
use super::compactor::{CompactionTrigger, Compactor, Summarizer, can_compact};
use super::continuation::{Continuation, ContinuationCounter};
use super::executor::ToolExecutor;
use super::job_notices::{announce_job_changes, record_active_jobs};
use super::log::TurnLog;
use super::mcp_toolset::McpToolset;
use super::mode_notice::create_mode_notice;
use super::output_requirement::OutputRequirement;
use super::recorded_hooks::RecordedHooks;
use super::repeated_failure::RepeatedFailureDetector;
use super::request_prefix::RequestPrefix;
use super::requester::ModelRequester;
use crate::controller::SessionController;
use crate::diagnostic::Diagnostic;
use crate::error::{BlockedAction, Error, Result};
use crate::event_sink::EventSink;
use crate::hooks::event::HookEvent;
use crate::hooks::outcome::HookOutcome;
use crate::hooks::runner::HookInvocation;
use crate::status::ContextLimits;

/// How many times `Stop` hooks can make the model continue in one turn.
const MAX_STOP_HOOK_RETRIES: u32 = 8;
/// The minimum size of a summary and the results of one step.
const MIN_CONVERSATION_TOKENS: u64 = 1400;

/// The values that do not change during the loop.
pub struct LoopConfig<'a> {
    pub prefix: &'a RequestPrefix,
    /// The author of queued messages.
    pub user: &'a str,
    pub max_steps: Option<u64>,
    pub has_output_schema: bool,
    pub subagent_type: Option<&'a str>,
    /// The source of queued messages. `None` for a subagent, which receives none.
    pub controller: Option<&'a SessionController>,
    pub events: &'a EventSink,
    pub cancellation: &'a CancellationToken,
}

/// Coordinates the components of a model turn. A step is one reply and the calls in it.
pub struct ModelLoop<'a> {
    pub config: LoopConfig<'a>,
    pub log: TurnLog,
    pub requester: ModelRequester<'a>,
    pub executor: ToolExecutor<'a>,
    pub hooks: RecordedHooks<'a>,
    pub compactor: Compactor<'a>,
    pub mcp: McpToolset,
    pub preparation: CallPreparation,
}

impl ModelLoop<'_> {
    /// Runs steps until the model has finished or something stops the turn.
    pub fn run_steps(&mut self) -> Result<StopReason> {
        let mut failure_detector = RepeatedFailureDetector::default();
        let mut continuation_counter = ContinuationCounter::default();
        let mut continuation_masker = ContinuationMasker::new(self.requester.masker.clone());
        let mut output_requirement = OutputRequirement::default();
        let mut announced_mode = self.executor.get_policy().mode;
        let mut step_index = 0;
        let mut stop_retry_count = 0;
        let mut is_model_finished = false;
        let mut is_reply_truncated = false;
        loop {
            // In an interactive session, a message that arrives this late starts the next turn.
            let messages = if is_model_finished && self.config.events.is_interactive() {
                Vec::new()
            } else {
                self.drain_queued_messages()?
            };
            self.log.append_events(self.config.user, messages)?;
            // Between other steps, the append of a result has just done this.
            if step_index == 0 || is_model_finished {
                self.log.apply_concurrent_records()?;
            }
            if let Some(stop_reason) = self.find_stop_reason(step_index, is_model_finished) {
                return Ok(stop_reason);
            }

            // A subagent shares its parent's jobs, and must not consume their notices.
            if self.config.subagent_type.is_none() && !is_reply_truncated {
                announce_job_changes(&self.executor.runner.shell.jobs, &mut self.log)?;
            }
            // A summary would replace the text that the model must continue.
            if !is_reply_truncated {
                self.compact_if_necessary()?;
                announced_mode = self.announce_mode(announced_mode)?;
            }
            let Some(mut reply) = self.request_next_reply()? else {
                return Ok(StopReason::MaxCost);
            };
            if let Some(message) =
                format_masking_notice(&continuation_masker.mask_reply(&mut reply))
            {
                self.config
                    .events
                    .emit_diagnostic(&Diagnostic::StoreWarning { message });
            }
            let reply_end = reply.end;
            is_reply_truncated = reply_end == ReplyEnd::OutputLimit;
            let calls: Vec<ToolCall> = reply.iter_calls().cloned().collect();
            let mut is_final_reply = reply_end == ReplyEnd::Finished && calls.is_empty();
            let continuation = continuation_counter.record_reply(&reply);
            self.log
                .append_event(Event::ModelReplied(Box::new(reply)))?;
            self.update_status();
            self.execute_calls(calls, &mut failure_detector)?;
            match continuation {
                Continuation::Unnecessary => {}
                Continuation::Requested { notice, diagnostic } => {
                    is_final_reply = false;
                    self.config.events.emit_diagnostic(&diagnostic);
                    self.log.append_event(Event::ContextAdded {
                        text: notice.into(),
                    })?;
                }
                Continuation::TooManyTruncated => return Ok(StopReason::OutputLimit),
                Continuation::TooManyEmpty => return Err(Error::EmptyReply),
            }
            match reply_end {
                ReplyEnd::Finished | ReplyEnd::Paused | ReplyEnd::OutputLimit => {}
                ReplyEnd::Refused => return Ok(StopReason::Refused),
                ReplyEnd::Interrupted => return Ok(StopReason::Interrupted),
            }
            if self.config.has_output_schema {
                is_final_reply = output_requirement.check_reply(&mut self.log, is_final_reply)?;
            }
            is_model_finished = is_final_reply && self.run_stop_hooks(&mut stop_retry_count)?;
            step_index += 1;
        }
    }

    /// Tells the model and the user if the selected mode is not `previous_mode`, and returns it.
    fn announce_mode(&mut self, previous_mode: Mode) -> Result<Mode> {
        self.executor.apply_selected_mode();
        let mode = self.executor.get_policy().mode;
        let workspace = &self.log.get_conversation().workspace;
        if let Some(event) = create_mode_notice(workspace, previous_mode, mode) {
            self.log.append_event(event)?;
        }
        if mode != previous_mode && self.config.subagent_type.is_none() {
            let diagnostic = Diagnostic::ModeChanged(mode);
            self.config.events.emit_diagnostic(&diagnostic);
        }
        Ok(mode)
    }

    /// Records the size of a top-level agent's conversation in the session's status.
    fn update_status(&mut self) {
        if let Some(controller) = self.config.controller {
            let limits = ContextLimits {
                prefix_tokens: self.config.prefix.estimated_tokens,
                window_tokens: self.requester.get_context_window(0),
            };
            let model_name = self.requester.format_model_name();
            let conversation = self.log.get_conversation();
            controller
                .status
                .record_context(conversation, model_name, limits);
        }
    }

    /// Returns the reason to end the turn instead of running the step `step_index`, if any.
    fn find_stop_reason(&self, step_index: u64, is_model_finished: bool) -> Option<StopReason> {
        if self.config.cancellation.is_requested() {
            Some(StopReason::Interrupted)
        } else if self.hooks.has_stopped_turn() {
            Some(StopReason::Refused)
        } else if is_model_finished && !self.log.get_conversation().has_queued_prompt() {
            Some(StopReason::Completed)
        } else if self.log.is_over_budget() {
            Some(StopReason::MaxCost)
        } else if self
            .config
            .max_steps
            .is_some_and(|max_steps| step_index >= max_steps)
        {
            Some(StopReason::MaxSteps)
        } else {
            None
        }
    }

    fn execute_calls(
        &mut self,
        mut calls: Vec<ToolCall>,
        failure_detector: &mut RepeatedFailureDetector,
    ) -> Result<()> {
        if calls.is_empty() {
            self.executor.runner.shell.stop_spare_sandbox();
        } else {
            self.preparation
                .log_uncommitted_files(&self.executor, &mut self.log)?;
        }
        self.mcp.resolve_calls(&mut calls, &mut self.executor);
        let window_tokens = self.requester.get_context_window(0);
        self.executor
            .allocate_output_budget(window_tokens, calls.len());
        self.executor
            .execute_calls(&calls, &mut self.log, &mut self.hooks)?;
        if !calls.is_empty() {
            self.load_pending_context()?;
            record_active_jobs(&self.executor.runner.shell.jobs, &mut self.log)?;
        }
        if calls.is_empty() || self.log.get_conversation().has_successful_result() {
            failure_detector.record_success();
            return Ok(());
        }
        failure_detector.record_failure(calls)
    }

    fn compact_if_necessary(&mut self) -> Result<()> {
        if !self.should_compact() {
            return Ok(());
        }
        match self.compact_conversation(CompactionTrigger::Automatic) {
            // A fifth of the window is still free, so the request may succeed.
            Err(error @ Error::BlockedByHook { .. }) => {
                let diagnostic = Diagnostic::ActionBlocked(error);
                self.config.events.emit_diagnostic(&diagnostic);
                Ok(())
            }
            result => result,
        }
    }

    /// Requests a reply, and logs the repairs that the request needed. If none suffices, the
    /// conversation is compacted once. Returns `None` if the cost limit forbids a further request.
    fn request_next_reply(&mut self) -> Result<Option<Reply>> {
        let mut has_compacted = false;
        loop {
            if self.log.is_over_budget() {
                return Ok(None);
            }
            self.mcp.append_notices(&self.executor, &mut self.log)?;
            self.log.dequeue_messages();
            self.update_status();
            let prefix = self.config.prefix;
            let result = self.preparation.run_request(&self.executor, || {
                self.requester.request_reply(prefix, &self.log)
            });
            self.log
                .append_events(AGENT_AUTHOR, self.requester.take_pending_events())?;
            let conversation = self.log.get_conversation();
            let max_window_tokens = match result {
                Ok(reply) => return Ok(Some(reply)),
                Err(ModelError::BudgetExhausted) => return Ok(None),
                Err(error) if has_compacted || !can_compact(conversation) => {
                    return Err(error.into());
                }
                Err(ModelError::ContextOverflow { .. }) => {
                    Some(conversation.estimate_tokens(prefix.estimated_tokens))
                }
                Err(error @ ModelError::HistoryRejected(_)) => {
                    self.config
                        .events
                        .emit_diagnostic(&Diagnostic::HistoryRejected(error));
                    None
                }
                Err(error) => return Err(error.into()),
            };
            if self.log.is_over_budget() {
                return Ok(None);
            }
            has_compacted = true;
            self.compact_conversation(CompactionTrigger::Rejection { max_window_tokens })?;
        }
    }

    /// Returns whether the next request exceeds four fifths of the window, and a compaction helps.
    fn should_compact(&mut self) -> bool {
        let prefix_tokens = self.config.prefix.estimated_tokens;
        let conversation = self.log.get_conversation();
        let request_tokens = conversation.estimate_tokens(prefix_tokens);
        let window_tokens = self.requester.get_context_window(request_tokens);
        let threshold_tokens = window_tokens / 5 * 4;
        if prefix_tokens + MIN_CONVERSATION_TOKENS <= threshold_tokens {
            return request_tokens > threshold_tokens && can_compact(conversation);
        }
        // No summary could get below the threshold, so every step would compact again.
        let is_first_request = self.log.get_report().usage.get_total_tokens() == 0;
        if is_first_request {
            let diagnostic = Diagnostic::ContextWindowTooSmall {
                prefix_tokens,
                window_tokens,
            };
            self.config.events.emit_diagnostic(&diagnostic);
        }
        false
    }

    fn compact_conversation(&mut self, trigger: CompactionTrigger<'_>) -> Result<()> {
        self.compactor.compact_conversation(
            trigger,
            self.executor.get_policy().mode,
            &mut self.requester,
            &mut self.log,
            &mut self.hooks,
        )
    }

    /// Takes the controller's queued messages, and returns those that no hook blocks.
    fn drain_queued_messages(&mut self) -> Result<Vec<Event>> {
        let mut accepted_messages = Vec::new();
        for text in self
            .config
            .controller
            .map_or_default(SessionController::take_messages)
        {
            let outcome =
                self.run_hooks(HookEvent::UserPromptSubmit, &[], &json!({"prompt": text}))?;
            match outcome.check_not_blocked(BlockedAction::Message) {
                Ok(()) => accepted_messages.push(Event::MessageReceived { text }),
                Err(error) => self
                    .config
                    .events
                    .emit_diagnostic(&Diagnostic::ActionBlocked(error)),
            }
        }
        Ok(accepted_messages)
    }

    /// Runs the `Stop` or `SubagentStop` hooks, and returns whether the model may finish. If a
    /// hook blocks, its reason is sent to the model and `retry_count` is incremented.
    fn run_stop_hooks(&mut self, retry_count: &mut u32) -> Result<bool> {
        let input = create_stop_hook_input(&self.log.get_report().answer, *retry_count > 0);
        let outcome = match self.config.subagent_type {
            Some(subagent_type) => {
                self.run_hooks(HookEvent::SubagentStop, &[subagent_type], &input)?
            }
            None => self.run_hooks(HookEvent::Stop, &[], &input)?,
        };
        let Some(block) = outcome.block else {
            return Ok(true);
        };
        if *retry_count == MAX_STOP_HOOK_RETRIES {
            let diagnostic = Diagnostic::StopHookRetryLimit {
                retry_count: *retry_count,
            };
            self.config.events.emit_diagnostic(&diagnostic);
            self.hooks.stop_turn();
            return Ok(true);
        }
        *retry_count += 1;
        let text = format!("[From a Stop hook]\n{}", block.reason);
        self.log.append_event(Event::ContextAdded { text })?;
        Ok(false)
    }

    fn run_hooks(
        &mut self,
        event: HookEvent,
        subjects: &[&str],
        input: &Value,
    ) -> Result<HookOutcome> {
        let mode = self.executor.get_policy().mode;
        let create_input = || input.clone();
        let invocation = HookInvocation::new(event, mode, subjects, &create_input);
        self.hooks.run_and_log_hooks(&invocation, &mut self.log)
    }
}

/// `is_continued` is set if a hook has already made the model continue in this turn.
pub fn create_stop_hook_input(answer: &str, is_continued: bool) -> Value {
    json!({"stop_hook_active": is_continued, "last_assistant_message": answer})
}
