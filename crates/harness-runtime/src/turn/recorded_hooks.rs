//! Runs hooks during a turn, where their file changes are recorded and their results are logged.

use harness_core::{AGENT_AUTHOR, ToolCall};
use harness_tools::{Access, Mode, Policy, Registry};
use serde_json::Value;

use super::checkpoint::{Checkpointer, ValueWithChanges, create_project_scope};
use super::file_hooks::{HookedCall, run_file_hooks};
use super::log::TurnLog;
use crate::claude_call::{convert_job_input, convert_updated_input};
use crate::error::Result;
use crate::hooks::config::Hooks;
use crate::hooks::event::HookEvent;
use crate::hooks::notification::{Notification, PendingNotification};
use crate::hooks::outcome::HookOutcome;
use crate::hooks::runner::{HookInvocation, HookRunner};
use crate::hooks::tool_payload::add_call_members;

/// One occurrence of an event about a tool call.
#[derive(Clone, Copy)]
pub struct ToolHookInvocation<'a> {
    pub event: HookEvent,
    pub call: &'a ToolCall,
    pub access: &'a Access,
    /// Provides the mode, and evaluates the hooks' `if` rules.
    pub policy: &'a Policy,
    /// Returns an object with the members of the input that do not describe the call.
    pub create_input: &'a dyn Fn(&ToolCall, &Access) -> Value,
}

pub struct RecordedHooks<'a> {
    runner: HookRunner<'a>,
    checkpointer: Checkpointer,
    has_stopped_turn: bool,
}

impl<'a> RecordedHooks<'a> {
    pub fn new(runner: HookRunner<'a>, checkpointer: Checkpointer) -> Self {
        Self {
            runner,
            checkpointer,
            has_stopped_turn: false,
        }
    }

    pub fn get_config(&self) -> &Hooks {
        self.runner.hooks
    }

    pub fn get_config_mut(&mut self) -> &mut Hooks {
        self.runner.hooks
    }

    /// Returns whether a hook has ended the turn, after which no call or request may start.
    pub fn has_stopped_turn(&self) -> bool {
        self.has_stopped_turn
    }

    pub fn stop_turn(&mut self) {
        self.has_stopped_turn = true;
    }

    pub fn schedule_notification(
        &self,
        notification: Notification<'_>,
        mode: Mode,
    ) -> PendingNotification {
        self.runner.schedule_notification(notification, mode)
    }

    /// Runs the hooks of `invocation`, and logs their events.
    pub fn run_and_log_hooks(
        &mut self,
        invocation: &HookInvocation<'_>,
        log: &mut TurnLog,
    ) -> Result<HookOutcome> {
        let outcome = self.run_hooks(invocation, log.get_last_seq())?;
        self.log_outcome(outcome, log)
    }

    /// Runs the hooks about a call. The caller must pass the result to [`Self::log_outcome`].
    pub fn run_tool_hooks(
        &self,
        invocation: &ToolHookInvocation<'_>,
        last_seq: u64,
    ) -> Result<ValueWithChanges<HookOutcome>> {
        let run_hooks = |HookedCall {
                             call,
                             access,
                             original_name,
                         }: HookedCall<'_>| {
            let invocation = ToolHookInvocation {
                call,
                access,
                ..*invocation
            };
            self.run_call_hooks(&invocation, original_name, last_seq)
        };
        run_file_hooks(
            invocation.event,
            invocation.call,
            invocation.access,
            &run_hooks,
        )
    }

    /// Matchers also accept `original_name`, the tool whose call `invocation` is derived from.
    fn run_call_hooks(
        &self,
        invocation: &ToolHookInvocation<'_>,
        original_name: &str,
        last_seq: u64,
    ) -> Result<ValueWithChanges<HookOutcome>> {
        let ToolHookInvocation {
            call,
            access,
            policy,
            ..
        } = invocation;
        let bash_call = match invocation.event {
            HookEvent::PreToolUse => convert_job_input(call, access),
            _ => None,
        };
        let presented_call = bash_call.as_ref().unwrap_or(call);
        let hook_invocation = HookInvocation {
            event: invocation.event,
            mode: policy.mode,
            matcher_inputs: &[
                Registry::get_alias(&presented_call.name),
                &call.name,
                original_name,
            ],
            matches_condition: &|rule| {
                let matches_call = |call: &ToolCall| {
                    policy.matches_hook_condition(rule, &call.name, &call.args, access)
                };
                matches_call(call) || bash_call.as_ref().is_some_and(matches_call)
            },
            create_input: &|| {
                let mut input = (invocation.create_input)(call, access);
                add_call_members(
                    &mut input,
                    presented_call,
                    access,
                    self.runner.get_project(),
                );
                input
            },
        };
        let mut recorded = self.run_hooks(&hook_invocation, last_seq)?;
        if let Some(input) = &mut recorded.value.updated_input {
            convert_updated_input(input, access);
        }
        // The hooks have judged the text as a shell command, but any program may read it.
        if bash_call.is_some() {
            recorded.value.allowing_command = None;
        }
        Ok(recorded)
    }

    /// Logs the events and changes of `recorded`, and returns the rest of its outcome.
    pub fn log_outcome(
        &mut self,
        recorded: ValueWithChanges<HookOutcome>,
        log: &mut TurnLog,
    ) -> Result<HookOutcome> {
        let mut outcome = recorded.value;
        log.add_recorded_changes(&recorded.changes);
        self.has_stopped_turn |= outcome.stops_turn;
        log.append_events(AGENT_AUTHOR, std::mem::take(&mut outcome.events))?;
        Ok(outcome)
    }

    fn run_hooks(
        &self,
        invocation: &HookInvocation<'_>,
        last_seq: u64,
    ) -> Result<ValueWithChanges<HookOutcome>> {
        let run_hooks = || self.runner.run_hooks(invocation);
        if self.checkpointer.should_record_hooks(invocation.event)
            && self.runner.has_matching_hook(invocation)
        {
            self.checkpointer
                .record_changes(last_seq, create_project_scope(), |_| run_hooks())
        } else {
            Ok(ValueWithChanges::without_changes(run_hooks()))
        }
    }
}
