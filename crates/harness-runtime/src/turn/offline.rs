//! A turn whose commands and tools the router has selected. It uses no model and no network.

use harness_core::{
    AGENT_AUTHOR, CancellationToken, DecisionSource, Event, Record, StopReason, ToolCall, Usage,
};
use harness_session::{ExclusiveWriter, SessionFile, SessionState};
use harness_tools::{Registry, Tool};
use serde::Serialize;
use serde_json::json;

use super::authorizer::CallRejection;
use super::components::TurnComponents;
use super::log::TurnLog;
use crate::agent_state::AgentState;
use crate::error::Result;
use crate::report::Denial;
use crate::router::{RouteKind, RouteMatch};

/// The result of one routed command or tool.
#[derive(Clone, Debug, Serialize)]
pub struct StepResult {
    /// The name of the command or tool.
    pub name: String,
    /// Whether it succeeded.
    #[serde(rename = "handled")]
    pub is_success: bool,
    /// Its output, or its error message.
    pub message: String,
}

/// The result of an offline turn.
#[derive(Debug)]
pub struct OfflineTurnReport {
    /// The session after the turn.
    pub state: SessionState,
    /// The zero-based position of the turn in its session.
    pub turn_index: u64,
    /// The commands and tools that were selected.
    pub matches: Vec<RouteMatch>,
    /// The tools that were denied.
    pub denials: Vec<Denial>,
    /// The masked results of the commands.
    pub command_results: Vec<StepResult>,
    /// The masked results of the tools that were not denied.
    pub tool_results: Vec<StepResult>,
    /// The turn's stored events, followed by `SessionPersisted` and `TranscriptPersisted`.
    pub events: Vec<Event>,
}

pub struct OfflineTurnInput<'a> {
    /// The writer that has stored `prompt`.
    pub writer: ExclusiveWriter,
    pub is_new_session: bool,
    pub prompt: &'a str,
    pub matches: Vec<RouteMatch>,
    /// The unmasked results of the commands in `matches`.
    pub command_results: Vec<StepResult>,
    pub tools: Registry,
}

/// Logs the matches and command results of `input`, runs its tools, and stores the end of the turn.
pub fn run_offline_turn(
    agent: &mut AgentState,
    input: OfflineTurnInput<'_>,
    cancellation: &CancellationToken,
) -> Result<OfflineTurnReport> {
    let store = &agent.settings.store;
    let session = store.get_session(&agent.session_id);
    let masker = store.get_masker().clone();
    let mut log = TurnLog::new(input.writer, agent.events.clone(), masker).with_retained_records();
    let turn_index = log.get_report().turn_index;
    let mut components = TurnComponents::new(agent, &input.tools, &log, cancellation);

    let mut route_events = create_match_events(&input.matches);
    let mut allowed_tools = Vec::new();
    for RouteMatch { name, .. } in input
        .matches
        .iter()
        .filter(|entry| entry.kind == RouteKind::Tool)
    {
        if let Some(denial) = components.executor.get_policy().find_tool_denial(name) {
            let rejection = CallRejection::Denied {
                decision_source: denial.decision_source,
                reason: denial.reason,
            };
            route_events.push(rejection.into_event(name, &format_call_id(turn_index, name)));
        } else {
            allowed_tools.extend(input.tools.get_tool(name));
        }
    }
    for StepResult {
        name,
        is_success,
        message,
    } in input.command_results
    {
        route_events.push(Event::CommandInvoked { name: name.clone() });
        route_events.push(Event::CommandCompleted {
            name,
            is_success,
            message,
        });
    }
    log.append_events(AGENT_AUTHOR, route_events)?;
    for tool in allowed_tools {
        run_routed_tool(tool, input.prompt, &mut components, &mut log)?;
    }
    components.checkpointer.finish_turn()?;
    let state = log.finish_turn(Event::TurnCompleted {
        stop_reason: StopReason::Completed,
        estimated_usage: Usage::from_word_count(input.prompt),
        error: None,
    })?;

    let mut events = select_turn_events(
        log.take_retained_records(),
        turn_index,
        input.is_new_session,
    );
    events.push(Event::SessionPersisted {
        path: session.get_path(SessionFile::Document),
    });
    events.push(Event::TranscriptPersisted {
        path: session.get_path(SessionFile::Transcript),
    });
    Ok(OfflineTurnReport {
        state,
        turn_index,
        matches: input.matches,
        denials: log.into_report().denials,
        command_results: events.iter().filter_map(get_command_result).collect(),
        tool_results: events.iter().filter_map(get_tool_result).collect(),
        events,
    })
}

fn format_call_id(turn_index: u64, tool_name: &str) -> String {
    format!("routed-{turn_index}-{tool_name}")
}

fn create_match_events(matches: &[RouteMatch]) -> Vec<Event> {
    let mut events = vec![Event::RouteComputed {
        match_count: matches.len(),
    }];
    for RouteMatch { kind, name, score } in matches.iter().cloned() {
        events.push(match kind {
            RouteKind::Command => Event::CommandMatched { name, score },
            RouteKind::Tool => Event::ToolMatched { name, score },
        });
    }
    events
}

/// Executes `tool` with the arguments that it finds in `prompt`, or logs that they are missing.
fn run_routed_tool(
    tool: &dyn Tool,
    prompt: &str,
    components: &mut TurnComponents<'_>,
    log: &mut TurnLog,
) -> Result<()> {
    let executor = &mut components.executor;
    let name = tool.get_name();
    let call_id = format_call_id(log.get_report().turn_index, name);
    match tool.route_prompt(prompt, executor.runner.project) {
        Ok(args) => executor.execute_calls(
            &[ToolCall::new(call_id, name, args)],
            log,
            &mut components.hooks,
        ),
        Err(missing_arguments) => {
            let message = format!("{name} did not run: it needs {missing_arguments}");
            let result = CallRejection::Invalid { message }.into_event(name, &call_id);
            let invocation = Event::ToolInvoked {
                name: name.into(),
                call_id,
                args: json!({}),
                allowed_by: DecisionSource::Mode(executor.get_policy().mode.to_string()),
            };
            log.append_events(AGENT_AUTHOR, [invocation, result])
        }
    }
}

/// Omits the records of other turns, and the `SessionStarted` of a log that was created for an
/// existing session.
fn select_turn_events(records: Vec<Record>, turn_index: u64, is_new_session: bool) -> Vec<Event> {
    let is_selected = |record: &Record| match record.event {
        Event::SessionStarted { .. } => is_new_session,
        _ => record.turn_index == Some(turn_index),
    };
    records
        .into_iter()
        .filter(is_selected)
        .map(|record| record.event)
        .collect()
}

fn get_command_result(event: &Event) -> Option<StepResult> {
    let Event::CommandCompleted {
        name,
        is_success,
        message,
    } = event
    else {
        return None;
    };
    Some(StepResult {
        name: name.clone(),
        is_success: *is_success,
        message: message.clone(),
    })
}

fn get_tool_result(event: &Event) -> Option<StepResult> {
    let Event::ToolCompleted {
        name,
        is_success,
        output,
        ..
    } = event
    else {
        return None;
    };
    Some(StepResult {
        name: name.clone(),
        is_success: *is_success,
        message: output.clone(),
    })
}
