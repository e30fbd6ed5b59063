//! Turns whose calls come from a log. They use no model and no network.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use harness_core::{
    Api, Block, CancellationToken, Event, Record, Reply, SessionId, StopReason, ToolCall, Usage,
};
use harness_session::{TurnRequest, TurnTarget};

use super::components::TurnComponents;
use super::log::TurnLog;
use super::model_loop::create_stop_hook_input;
use crate::agent_state::AgentState;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::event::{EventKind, RuntimeEvent};
use crate::event_sink::EventSink;
use crate::frontend::Frontend;
use crate::hooks::event::HookEvent;
use crate::hooks::runner::HookInvocation;
use crate::lifecycle::{EndReason, SessionLifecycle, run_prompt_hooks};
use crate::rerun::evaluator::CallEvaluator;
use crate::rerun::gate::RerunExecution;
use crate::settings::Settings;
use crate::skill_restrictions::remove_skill_rules;

const MODEL_NAME: &str = "rerun";
const MAX_HOOK_FAILURE_COUNT: usize = 10;

/// Approves nothing, and retains the first distinct failures of hooks.
#[derive(Default)]
struct RerunFrontend {
    hook_failures: Mutex<Vec<String>>,
}

impl Frontend for RerunFrontend {
    fn handle_event(&self, event: &RuntimeEvent<'_>) {
        if let EventKind::Diagnostic(diagnostic @ Diagnostic::HookFailed { .. }) = event.kind {
            let message = diagnostic.to_string();
            let mut messages = self
                .hook_failures
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            if messages.len() < MAX_HOOK_FAILURE_COUNT && !messages.contains(&message) {
                messages.push(message);
            }
        }
    }
}

/// A new session that receives recorded turns. Dropping it stops its jobs.
pub struct RerunSession {
    agent: AgentState,
    target: TurnTarget,
    lifecycle: SessionLifecycle,
    frontend: Arc<RerunFrontend>,
    cancellation: CancellationToken,
}

impl RerunSession {
    /// Creates the session. The project and the store of `settings` should be temporary.
    pub fn new(settings: Settings, cancellation: &CancellationToken) -> Self {
        let session_id = SessionId::generate_id();
        let frontend = Arc::new(RerunFrontend::default());
        let events = EventSink::new(frontend.clone(), session_id.clone());
        let mut agent = AgentState::new(session_id, settings, events);
        agent.confines_hooks = true;
        Self {
            agent,
            target: TurnTarget::New,
            lifecycle: SessionLifecycle::default(),
            frontend,
            cancellation: cancellation.clone(),
        }
    }

    /// Starts a turn in `directory`, which is relative to the root. Fails if a hook blocks `prompt`.
    pub fn start_turn(&mut self, prompt: &str, directory: &Path) -> Result<RerunTurn<'_>> {
        let agent = &mut self.agent;
        let cancellation = &self.cancellation;
        remove_skill_rules(&mut agent.settings.policy);
        let mut evaluator = CallEvaluator::from_session(
            &agent.settings,
            agent.session_id.clone(),
            agent.shell.jobs.clone(),
        );
        evaluator.set_working_directory(directory);
        agent.settings.policy = evaluator.policy.clone();
        agent.settings.project = evaluator.project.clone();
        self.lifecycle
            .start_session(agent, &self.target, cancellation);
        run_prompt_hooks(agent, prompt, cancellation)?;

        let store = &agent.settings.store;
        let writer = store.open_turn(TurnRequest {
            target: &self.target,
            new_id: &agent.session_id,
            label: None,
            author: &agent.settings.user,
            prompt: prompt.into(),
            cancellation_token: Some(cancellation),
        })?;
        self.target = TurnTarget::Existing(agent.session_id.clone());
        let mut log = TurnLog::new(writer, agent.events.clone(), store.get_masker().clone())
            .with_retained_records();
        log.restore_conversation(store)?;
        let components = TurnComponents::new(agent, &evaluator.tools, &log, cancellation);
        Ok(RerunTurn {
            components,
            log,
            evaluator,
            is_continued_by_hook: false,
        })
    }

    /// Runs the `SessionEnd` hooks, and returns a message for each hook that has failed.
    pub fn close_session(mut self) -> Vec<String> {
        self.lifecycle
            .end_session(&mut self.agent, EndReason::Other, &self.cancellation);
        self.frontend
            .hook_failures
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl Drop for RerunSession {
    fn drop(&mut self) {
        self.agent.hook_state.files.remove_files();
        self.agent.shell.jobs.stop_jobs();
    }
}

/// A running turn of a [`RerunSession`].
pub struct RerunTurn<'a> {
    components: TurnComponents<'a>,
    log: TurnLog,
    evaluator: CallEvaluator,
    is_continued_by_hook: bool,
}

impl RerunTurn<'_> {
    /// Returns the evaluator with the rules that apply to the next call.
    pub fn get_evaluator(&self) -> &CallEvaluator {
        &self.evaluator
    }

    /// Authorizes and executes `call`, and returns the masked records of both.
    pub fn run_call(&mut self, call: &ToolCall, execution: RerunExecution) -> Result<Vec<Record>> {
        self.append_reply(Block::Call(call.clone()))?;
        let executor = &mut self.components.executor;
        executor.tools = self.evaluator.create_registry(&call.name);
        executor.runner.rerun_execution = Some(execution);
        executor.execute_calls(
            std::slice::from_ref(call),
            &mut self.log,
            &mut self.components.hooks,
        )?;
        // A skill adds rules.
        self.evaluator.policy = executor.get_policy().clone();
        Ok(self.log.take_retained_records())
    }

    /// Runs the `Stop` hooks after `answer`, and returns the reason of one that blocks.
    pub fn run_stop_hooks(&mut self, answer: &str) -> Result<Option<String>> {
        self.append_reply(Block::from_text(answer))?;
        let create_input = || create_stop_hook_input(answer, self.is_continued_by_hook);
        let invocation = HookInvocation::new(
            HookEvent::Stop,
            self.evaluator.policy.mode,
            &[],
            &create_input,
        );
        let outcome = self
            .components
            .hooks
            .run_and_log_hooks(&invocation, &mut self.log)?;
        self.log.take_retained_records();
        self.is_continued_by_hook |= outcome.block.is_some();
        Ok(outcome.block.map(|block| block.reason))
    }

    /// Stores the end of the turn.
    pub fn finish_turn(mut self) -> Result<()> {
        self.components.checkpointer.finish_turn()?;
        self.log.finish_turn(Event::TurnCompleted {
            stop_reason: StopReason::Completed,
            estimated_usage: Usage::default(),
            error: None,
        })?;
        Ok(())
    }

    fn append_reply(&mut self, block: Block) -> Result<()> {
        let mut reply = Reply::new(MODEL_NAME, Api::Chat);
        reply.blocks.push(block);
        self.log.dequeue_messages();
        self.log.append_event(Event::ModelReplied(Box::new(reply)))
    }
}
