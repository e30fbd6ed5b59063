//! The read-only commands, which an offline turn can also run.

use harness_commands::list_builtin_subagents;
use harness_core::text::{format_count, truncate_to_line};
use harness_model::Endpoint;
use harness_tools::{Mode, Policy, SandboxBackend};
use itertools::Itertools;

use super::output::{CommandResult, SlashCommandError};
use super::registry::{BuiltinCommand, find_definition};
use super::review;
use super::table::format_rows;
use crate::router::{RouteKind, RouteMatch};
use crate::settings::Settings;
use crate::turn::offline::StepResult;

const MAX_DESCRIPTION_CHARACTERS: usize = 200;

/// Runs the commands in `matches` for an offline turn.
pub fn run_routed_commands(settings: &Settings, matches: &[RouteMatch]) -> Vec<StepResult> {
    let mut results = Vec::new();
    for route_match in matches {
        if route_match.kind == RouteKind::Command
            && let Some(report) = create_report(settings, &route_match.name)
        {
            results.push(StepResult {
                name: route_match.name.clone(),
                is_success: report.is_ok(),
                message: report.unwrap_or_else(|error| error.to_string()),
            });
        }
    }
    results
}

/// Returns `None` if `name` is not a routed command.
fn create_report(settings: &Settings, name: &str) -> Option<CommandResult<String>> {
    match name.parse() {
        Ok(BuiltinCommand::Review) => Some(review::describe_changes(settings)),
        Ok(BuiltinCommand::Agents) => Some(Ok(describe_agents(settings))),
        Ok(BuiltinCommand::Setup) => Some(Ok(describe_setup(settings))),
        _ => Some(Err(SlashCommandError::ModelRequired {
            name: name.into(),
            path: find_definition(&settings.library, name)?.path.clone(),
        })),
    }
}

/// Lists the subagent definitions, and the running turns of the store.
pub fn describe_agents(settings: &Settings) -> String {
    let builtin_definitions = list_builtin_subagents();
    let definitions = settings
        .library
        .subagents
        .iter()
        .chain(&builtin_definitions);
    let mut rows = Vec::new();
    for definition in definitions.unique_by(|definition| &definition.name) {
        let description = truncate_to_line(&definition.description, MAX_DESCRIPTION_CHARACTERS);
        rows.push([definition.name.clone(), description]);
    }
    let mut text = format!(
        "Subagents that the model can start:\n{}",
        format_rows("  ", &rows)
    );
    let running_turns = settings.store.list_active_turns();
    if !running_turns.is_empty() {
        let turn_count = format_count(running_turns.len(), "turn");
        text += &format!("\n{turn_count} running in this project:");
    }
    for turn in running_turns {
        text += &format!("\n  {}: {}", turn.session_id, turn.owner);
    }
    text
}

fn describe_sandbox(policy: &Policy) -> String {
    let backend = SandboxBackend::NATIVE;
    if let Some(reason) = policy.get_sandbox_unavailable_reason() {
        format!("{reason}; {}", reason.get_hint())
    } else if policy.mode == Mode::Auto || policy.sandbox.is_required {
        format!("{backend}, in use")
    } else {
        format!("not used in {} mode; auto mode uses {backend}", policy.mode)
    }
}

fn describe_endpoint(endpoint: &Endpoint) -> String {
    let mut text = format!(
        "{} ({} at {})\nkey: {}",
        endpoint.format_qualified_model_name(),
        endpoint.api,
        endpoint.base_url,
        endpoint.credential
    );
    if !endpoint.headers.is_empty() {
        text += &format!("\nheaders: {}", endpoint.headers);
    }
    if let Some(variable) = endpoint.find_proxy_variable() {
        text += &format!("\nproxy: set ({variable})");
    }
    text
}

/// Describes the model, the store, the sandbox and the policy, masked.
pub fn describe_setup(settings: &Settings) -> String {
    let model = match settings.resolve_endpoint() {
        Ok(endpoint) => describe_endpoint(&endpoint),
        Err(error) => format!("{error}\nkey: not set"),
    };
    let policy = &settings.policy;
    let sandbox = describe_sandbox(policy);
    let store_directory = settings.store.get_directory().display();
    settings.store.get_masker().to_masked(format!(
        "model: {model}\nstore: {store_directory}\nsandbox: {sandbox}\npolicy: {policy}"
    ))
}
