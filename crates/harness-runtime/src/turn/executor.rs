//! Executes calls: authorizes each, logs its start, runs it, and logs its result.
//!
//! Invariant: a call that can change anything starts only after its `ToolInvoked` record is synced
//! to disk. So after a crash, a logged call without a result may have run, and an unlogged call
//! has not.

use harness_core::{Event, ToolCall};
use harness_session::Spool;
use harness_tools::{Access, FileSnapshot, Mode, Policy, Registry, Tool, ToolOutput};
use itertools::Itertools;

use super::authorization_hooks::CallAuthorization;
use super::authorizer::{AuthorizedCall, Authorizer, CallRejection};
use super::call_runner::{CallRunner, CompletedCall, StartedCall};
use super::checkpoint::choose_recording_scope;
use super::log::TurnLog;
use super::pending_context::PendingContext;
use super::recorded_hooks::{RecordedHooks, ToolHookInvocation};
use crate::controller::SessionController;
use crate::error::Result;
use crate::grants::GrantScope;
use crate::hooks::event::HookEvent;
use crate::hooks::notification::Notification;
use crate::hooks::prior_state::PriorState;
use crate::hooks::tool_response::{ToolResult, read_updated_output};
use crate::mode_selection::ModeSynchronizer;
use crate::skill_restrictions::SkillRestrictions;
use crate::subagent_calls::{ParentCall, SubagentCalls};

const MAX_CONCURRENT_CALLS: usize = 8;
const MIN_OUTPUT_BYTES: u64 = 4000;

/// A call at some stage of execution, or the result event of a call that does not run.
enum CallState<T> {
    Accepted(T),
    Rejected(Box<Event>),
}

/// Executes the calls of a model, the router and `@path` mentions.
pub struct ToolExecutor<'a> {
    pub tools: Registry,
    pub authorizer: Authorizer<'a>,
    pub runner: CallRunner<'a>,
    pub controller: &'a SessionController,
    pub mode_synchronizer: &'a mut ModeSynchronizer,
    pub subagent_calls: &'a SubagentCalls,
    pub skill_restrictions: SkillRestrictions,
    pub pending_context: PendingContext,
}

impl ToolExecutor<'_> {
    pub fn get_policy(&self) -> &Policy {
        self.authorizer.policy
    }

    /// Applies the user's mode changes to the policy.
    pub fn apply_selected_mode(&mut self) {
        let authorizer = &mut self.authorizer;
        self.controller
            .apply_mode(self.mode_synchronizer, authorizer.policy, authorizer.user);
    }

    /// Limits the next `call_count` results, so that no compaction removes them before the model
    /// reads them. Each gets at most a quarter of `window_tokens`, and all together half.
    pub fn allocate_output_budget(&mut self, window_tokens: u64, call_count: usize) {
        // A token is about four bytes.
        let half_window_bytes = window_tokens.saturating_mul(2);
        let bytes_per_call = half_window_bytes / call_count.max(2) as u64;
        self.runner.max_output_bytes =
            bytes_per_call.clamp(MIN_OUTPUT_BYTES, Spool::MAX_INLINE_BYTES as u64) as usize;
    }

    /// Logs exactly one result for each of `calls`, in order. Adjacent read-only calls run
    /// concurrently.
    pub fn execute_calls(
        &mut self,
        calls: &[ToolCall],
        log: &mut TurnLog,
        hooks: &mut RecordedHooks<'_>,
    ) -> Result<()> {
        let calls: Vec<_> = calls
            .iter()
            .map(|call| self.tools.translate_call(call))
            .collect();
        let mut remaining_calls = calls.as_slice();
        while let Some(group) = self.find_concurrent_prefix(remaining_calls) {
            remaining_calls = &remaining_calls[group.len()..];
            for batch in group.chunks(MAX_CONCURRENT_CALLS) {
                self.execute_batch(batch, log, hooks)?;
            }
        }
        Ok(())
    }

    /// Returns the longest prefix of `calls` that may run concurrently.
    fn find_concurrent_prefix<'c>(&self, calls: &'c [ToolCall]) -> Option<&'c [ToolCall]> {
        calls
            .chunk_by(|left, right| self.is_read_only(left) && self.is_read_only(right))
            .next()
    }

    fn is_read_only(&self, call: &ToolCall) -> bool {
        let Some(tool) = self.tools.get_tool(&call.name) else {
            return false;
        };
        if tool.is_read_only() {
            return true;
        }
        match tool.get_access(&call.args, self.runner.project) {
            // The restrictions of a skill must apply to the calls after it.
            Ok(Access::Skill { .. }) | Err(_) => false,
            Ok(access) => !access.may_have_side_effects(),
        }
    }

    fn execute_batch(
        &mut self,
        calls: &[ToolCall],
        log: &mut TurnLog,
        hooks: &mut RecordedHooks<'_>,
    ) -> Result<()> {
        let tools = self.tools.clone();
        let mut started_calls = Vec::new();
        for call in calls {
            started_calls.push(self.start_call(&tools, call, log, hooks)?);
        }
        for state in self.run_calls_concurrently(started_calls, log) {
            match state {
                CallState::Accepted(call) => self.finish_call(call, log, hooks)?,
                CallState::Rejected(event) => log.append_event(*event)?,
            }
        }
        for report in self.subagent_calls.take_reports() {
            for grant in &report.grants {
                self.authorizer.add_grant(grant);
            }
            log.add_subagent_report(report);
        }
        Ok(())
    }

    /// Authorizes `call` and logs its `ToolInvoked` record. A rejection is returned unlogged, so
    /// that results stay in the order of their calls.
    fn start_call<'t>(
        &mut self,
        tools: &'t Registry,
        call: &ToolCall,
        log: &mut TurnLog,
        hooks: &mut RecordedHooks<'_>,
    ) -> Result<CallState<StartedCall<'t>>> {
        let Some(tool) = tools.get_tool(&call.name) else {
            let names = tools.iter_listed_tools().map(Tool::get_name).join(", ");
            let message = format!(
                "There is no tool named {:?}. The tools are: {names}",
                call.name
            );
            let event = CallRejection::Invalid { message }.into_event(&call.name, &call.id);
            return Ok(CallState::Rejected(event.into()));
        };
        if tool.get_name() != "Bash" {
            self.runner.shell.stop_spare_sandbox();
        }
        let authorized = match self.authorize_call(tool, call, log, hooks)? {
            Ok(authorized) => authorized,
            Err(rejection) => {
                let event = rejection.into_event(tool.get_name(), &call.id);
                return Ok(CallState::Rejected(event.into()));
            }
        };
        let recording_scope = if tool.is_read_only() {
            None
        } else {
            choose_recording_scope(
                &authorized.access,
                authorized.confinement,
                self.get_policy(),
            )
        };
        let mut prior_state = PriorState::default();
        if hooks.get_config().has_event(HookEvent::PostToolUse) {
            let todo_list = log.get_conversation().todo_list.as_ref();
            prior_state = PriorState::capture_state(&authorized.access, todo_list);
        }
        self.log_call_start(&authorized, log)?;
        let notification = (tool.get_name() == "AskUser")
            .then(|| hooks.schedule_notification(Notification::Question, self.get_policy().mode));
        let seq = log.get_last_seq();
        if matches!(authorized.access, Access::Delegate { .. }) {
            let parent_call = ParentCall {
                call_id: call.id.clone(),
                hooks: hooks.get_config().clone(),
            };
            self.subagent_calls.register_call(seq, parent_call);
        }
        Ok(CallState::Accepted(StartedCall {
            tool,
            authorized,
            seq,
            recording_scope,
            prior_state,
            notification,
        }))
    }

    /// Decides whether `call` runs. The outer error is a failure of the store.
    fn authorize_call(
        &mut self,
        tool: &dyn Tool,
        call: &ToolCall,
        log: &mut TurnLog,
        hooks: &mut RecordedHooks<'_>,
    ) -> Result<Result<AuthorizedCall, CallRejection>> {
        self.apply_selected_mode();
        if hooks.has_stopped_turn() {
            return Ok(Err(CallRejection::NotStarted));
        }
        let authorization = CallAuthorization {
            tool,
            authorizer: &mut self.authorizer,
            hooks,
            log,
        };
        authorization.authorize_call(call)
    }

    fn log_call_start(&self, authorized: &AuthorizedCall, log: &mut TurnLog) -> Result<()> {
        for grant in &authorized.grants {
            let event = Event::RuleGranted {
                rule: grant.rule.clone(),
                is_persistent: grant.scope == GrantScope::Persistent,
            };
            log.append_events(&self.authorizer.format_grant_author(), [event])?;
        }
        let event = Event::ToolInvoked {
            name: authorized.call.name.clone(),
            call_id: authorized.call.id.clone(),
            args: authorized.call.args.clone(),
            allowed_by: authorized.decision_source.clone(),
        };
        if requires_sync(&authorized.access, self.get_policy().mode) {
            log.append_synced_event(event)
        } else {
            log.append_event(event)
        }
    }

    /// The first call runs on the current thread, so a single call spawns no thread.
    fn run_calls_concurrently(
        &self,
        calls: Vec<CallState<StartedCall<'_>>>,
        log: &TurnLog,
    ) -> Vec<CallState<CompletedCall>> {
        let run_call = |state| match state {
            CallState::Accepted(call) => {
                CallState::Accepted(self.runner.run_call(call, self.get_policy(), log))
            }
            CallState::Rejected(event) => CallState::Rejected(event),
        };
        std::thread::scope(|scope| {
            let mut calls = calls.into_iter();
            let first_call = calls.next();
            let mut threads = Vec::new();
            for call in calls {
                threads.push(scope.spawn(move || run_call(call)));
            }
            let mut results = Vec::new();
            results.extend(first_call.map(run_call));
            for thread in threads {
                results.push(
                    thread
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            results
        })
    }

    /// Runs the post-call hooks of `completed`, and logs its result and then theirs.
    fn finish_call(
        &mut self,
        completed: CompletedCall,
        log: &mut TurnLog,
        hooks: &mut RecordedHooks<'_>,
    ) -> Result<()> {
        let CompletedCall {
            authorized,
            seq,
            mut output,
            spool,
            changes,
            prior_state,
            duration,
        } = completed;
        log.add_recorded_changes(&changes);
        output.changed_paths.extend(changes.paths);
        let mut text = log.close_spool(spool);
        let snapshots = self.snapshot_written_files(&authorized.access, &output, hooks);
        let event = if output.failed {
            HookEvent::PostToolUseFailure
        } else {
            HookEvent::PostToolUse
        };
        let result = ToolResult {
            text: &text,
            has_failed: output.failed,
            is_cancelled: self.runner.cancellation.is_requested(),
            images: &output.images,
            duration,
            prior_state: &prior_state,
            subagent: self.subagent_calls.find_summary(seq),
            masker: self.runner.masker,
        };
        let invocation = ToolHookInvocation {
            event,
            call: &authorized.call,
            access: &authorized.access,
            policy: self.get_policy(),
            create_input: &|call, access| result.create_input(call, access),
        };
        // The hooks run first, because a result that they replace must not enter the log.
        let recorded_outcome = hooks.run_tool_hooks(&invocation, log.get_last_seq())?;
        if let Some(updated_output) = &recorded_outcome.value.updated_output {
            let response = result.create_response(&authorized.call, &authorized.access);
            text = read_updated_output(updated_output, &response);
            output.images.clear();
            log.remove_output(seq)?;
        }
        if let Access::Skill { name, .. } = &authorized.access
            && !output.failed
        {
            self.skill_restrictions.activate_skill(
                name,
                hooks.get_config_mut(),
                self.authorizer.policy,
            );
        }
        self.pending_context.record_call(
            &authorized.access,
            &output,
            self.authorizer.policy,
            self.runner.project,
        );
        let call = &authorized.call;
        log.append_event(create_completion_event(call, text, output))?;
        let outcome = hooks.log_outcome(recorded_outcome, log)?;
        let masker = self.runner.masker;
        for change in snapshots
            .into_iter()
            .filter_map(|snapshot| snapshot.detect_change(masker))
        {
            log.append_event(Event::FileRewritten {
                file: change.version,
                diff: change.diff,
            })?;
        }
        if let Some(block) = outcome.block {
            let text = format!(
                "[From a {event} hook, after the {} call {}]\n{}",
                call.name, call.id, block.reason
            );
            log.append_event(Event::ContextAdded { text })?;
        }
        Ok(())
    }

    /// Captures the files that a call wrote, if a hook could change them and the model may read them.
    fn snapshot_written_files(
        &self,
        access: &Access,
        output: &ToolOutput,
        hooks: &RecordedHooks<'_>,
    ) -> Vec<FileSnapshot> {
        let mut snapshots = Vec::new();
        if !hooks.get_config().has_event(HookEvent::PostToolUse) {
            return snapshots;
        }
        for path in access
            .list_written_paths()
            .into_iter()
            .unique_by(|path| &path.real)
        {
            let relative_path = self.runner.project.format_root_relative_path(&path.real);
            if let Some(version) = output.files.iter().find(|file| file.path == relative_path)
                && self.get_policy().allows_reading(path)
            {
                snapshots.extend(FileSnapshot::new(path.real.clone(), version));
            }
        }
        snapshots
    }
}

/// Returns whether a call with `access` can write, directly or through a subagent.
fn requires_sync(access: &Access, mode: Mode) -> bool {
    match access {
        Access::Delegate { .. } => mode != Mode::Plan,
        _ => access.may_have_side_effects(),
    }
}

fn create_completion_event(call: &ToolCall, text: String, mut output: ToolOutput) -> Event {
    output.changed_paths.truncate(Event::MAX_CHANGED_PATHS);
    Event::ToolCompleted {
        name: call.name.clone(),
        is_success: !output.failed,
        call_id: call.id.clone(),
        output: text,
        images: output.images,
        files: output.files,
        diff: output.diff,
        changed_paths: output.changed_paths,
        model_usage: output.model_usage,
    }
}

#[cfg(test)]
mod tests;
