//! A turn with a model, from its stored prompt to its report.

use std::time::Instant;

use harness_core::{CancellationToken, Event, StopReason, Usage};
use harness_model::Client;
use harness_session::{ExclusiveWriter, TurnTarget};
use harness_tools::Registry;

use super::call_preparation::CallPreparation;
use super::compactor::Compactor;
use super::components::TurnComponents;
use super::log::TurnLog;
use super::mcp_toolset::McpToolset;
use super::model_loop::{LoopConfig, ModelLoop};
use super::request_prefix::RequestPrefix;
use super::requester::ModelRequester;
use crate::agent_state::AgentState;
use crate::conversation::loader::PreloadedConversation;
use crate::cost::CostMeter;
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::event::EventKind;
use crate::prompt::Prompt;
use crate::report::TurnReport;

pub struct ModelTurnInput<'a> {
    /// The writer that has stored the prompt.
    pub writer: ExclusiveWriter,
    /// The target as it was before the prompt was stored.
    pub target: TurnTarget,
    pub preloaded: Option<PreloadedConversation>,
    pub prompt: Prompt,
    /// Events from before the turn. They are removed when the turn appends them.
    pub pending_events: &'a mut Vec<Event>,
    /// The tools other than those of MCP servers.
    pub tools: Registry,
    pub start_time: Instant,
}

/// Runs the turn and stores its end. A failure of the loop is returned in the report.
pub fn run_model_turn(
    agent: &mut AgentState,
    input: ModelTurnInput<'_>,
    client: &mut Client,
    cancellation: &CancellationToken,
) -> Result<TurnReport> {
    let log = open_log(agent, input.writer, &input.target, input.preloaded, client)?;
    let tools = agent.settings.retain_enabled_tools(input.tools);
    let mcp = McpToolset::new(agent, tools, client.get_endpoint());
    let prefix = RequestPrefix::new(
        &agent.settings,
        mcp.get_tools(),
        client.get_endpoint(),
        &agent.events,
    );
    let session_id = agent.session_id.clone();
    let max_steps = agent.settings.max_steps;
    let output_schema = agent.settings.output_schema.clone();
    let subagent = agent.subagent.clone();
    let TurnComponents {
        executor,
        hooks,
        checkpointer,
    } = TurnComponents::new(agent, mcp.get_tools(), &log, cancellation);
    let events = executor.runner.events;
    let mut model_loop = ModelLoop {
        config: LoopConfig {
            prefix: &prefix,
            user: executor.authorizer.user,
            max_steps,
            has_output_schema: output_schema.is_some(),
            subagent_type: subagent.as_ref().map(|subagent| &*subagent.type_name),
            controller: subagent.is_none().then_some(executor.controller),
            events,
            cancellation,
        },
        requester: ModelRequester {
            pending_events: Vec::new(),
            client,
            session_id: &session_id,
            masker: executor.runner.masker,
            events,
            cancellation,
        },
        compactor: Compactor {
            prefix: &prefix,
            events,
            attachment: Some(&*input.prompt.attachment).filter(|text| !text.is_empty()),
            runs_session_start_hooks: subagent.is_none(),
        },
        log,
        executor,
        hooks,
        mcp,
        preparation: CallPreparation::default(),
    };
    let loop_result = model_loop
        .append_turn_context(&input.prompt, input.pending_events)
        .and_then(|()| model_loop.run_steps());
    if subagent.is_none() {
        model_loop.executor.runner.shell.stop_spare_shells();
    }
    let result = checkpointer.finish_turn().and(loop_result);

    let ModelLoop {
        mut log,
        mut requester,
        ..
    } = model_loop;
    let error = store_completion(&mut log, result)?;
    let context_tokens = log
        .get_conversation()
        .estimate_tokens(prefix.estimated_tokens);
    let mut report = log.into_report();
    report.error = error;
    if let Some(schema) = &output_schema {
        report.finish_output(schema);
    }
    report.context_fraction = context_tokens as f64 / requester.get_context_window(0) as f64;
    report.elapsed = input.start_time.elapsed();
    events.emit_event(EventKind::TurnFinished(&report));
    Ok(report)
}

/// Restores the conversation, and emits the events that start the turn.
fn open_log(
    agent: &AgentState,
    writer: ExclusiveWriter,
    target: &TurnTarget,
    preloaded: Option<PreloadedConversation>,
    client: &Client,
) -> Result<TurnLog> {
    let store = &agent.settings.store;
    let events = &agent.events;
    let cost_meter = CostMeter::new(
        &agent.settings,
        client.get_endpoint(),
        agent.turn_cost.clone(),
    );
    let mut log = TurnLog::new(writer, events.clone(), store.get_masker().clone())
        .with_cost_meter(cost_meter);
    log.start_turn(target, preloaded)?;
    let conversation = log.get_conversation();
    let model = client.get_endpoint().format_qualified_model_name();
    if let Some(previous_model) = conversation.get_last_model()
        && previous_model != model
    {
        let previous_model = previous_model.into();
        events.emit_diagnostic(&Diagnostic::ModelChanged {
            previous_model,
            model,
        });
    }
    Ok(log)
}

/// Stores the `TurnCompleted` event for `loop_result`, and returns the error to report, if any.
fn store_completion(log: &mut TurnLog, loop_result: Result<StopReason>) -> Result<Option<Error>> {
    let mut error = None;
    let stop_reason = match loop_result {
        Ok(StopReason::Completed) if log.get_report().has_unapproved_call() => {
            StopReason::ApprovalNeeded
        }
        Ok(stop_reason) => stop_reason,
        Err(loop_error) if loop_error.is_cancellation() => StopReason::Interrupted,
        Err(loop_error) => {
            error = Some(loop_error);
            StopReason::Failed
        }
    };
    log.finish_turn(Event::TurnCompleted {
        stop_reason,
        estimated_usage: Usage::default(),
        error: error.as_ref().map(Error::to_string),
    })?;
    Ok(error)
}
